"""Label files: a start, an end and a chord on each line, parted by tabs, spaces, commas or semicolons."""

import csv
import io
import json
import re
from typing import Any

from chordnet.errors import ChordnetError, located
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.notation import parse_chord

_NUMBER = r"""["']?([-+]?(?:\d+[{0}]?\d*|[{0}]\d+)(?:[eE][-+]?\d+)?)["']?"""
_LABEL = r"""["']?((?:\([^()]*\)|[^\s,;"'(])+)["']?(?:[\s,;].*)?"""
# A comma parts the fields, unless something else does and the numbers use it for a decimal point.
_ROWS = [
    re.compile(f"{number}{gap}{number}{gap}{_LABEL}")
    for number, gap in [(_NUMBER.format(".,"), r"[\s;|]+"), (_NUMBER.format("."), r"[\s,]+")]
]


def read(text: str) -> Annotation:
    """Skip comments, and any title or header above the first row."""
    segments: list[Segment] = []
    heading = None
    for number, raw in enumerate(text.splitlines(), 1):
        line = raw.strip(" \t\xa0,;")
        if not line.strip('",; \t') or line.startswith(("#", "//")):
            continue
        with located(f"line {number}"):
            if row := _ROWS[0].fullmatch(line) or _ROWS[1].fullmatch(line):
                start, end = (float(time.replace(",", ".")) for time in row.group(1, 2))
                segments.append(Segment(start, end, None if row[3] in ("X", "x") else parse_chord(row[3])))
            elif segments or re.match(r'"?\d+([.,:]\d+)+"?[\s,;]|\d+[\s,;]+\d', line):
                raise ChordnetError(f"{line[:40]!r} is not a start, an end and a chord")
            else:
                heading = line
    if heading and not segments:
        raise ChordnetError("no line has a start, an end and a chord")
    return Annotation.tidied(segments)


def write(annotation: Annotation) -> str:
    return "".join(f"{segment.start:.6f}\t{segment.end:.6f}\t{segment.label}\n" for segment in annotation)


def to_plain(annotation: Annotation) -> dict[str, Any]:
    segments = [
        {
            "start": round(segment.start, 6),
            "end": round(segment.end, 6),
            "chord": segment.label,
            "confidence": segment.confidence and round(segment.confidence, 4),
        }
        for segment in annotation
    ]
    return {"title": annotation.title, "key": annotation.key and str(annotation.key), "segments": segments}


def write_json(annotation: Annotation) -> str:
    return json.dumps(to_plain(annotation), ensure_ascii=False, indent=1) + "\n"


def write_csv(annotation: Annotation) -> str:
    """Only numbers and Harte labels are written, so no cell can be a spreadsheet's formula."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, ["start", "end", "chord", "confidence"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(to_plain(annotation)["segments"])
    return buffer.getvalue()
