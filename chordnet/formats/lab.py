"""Label files: a start, an end and a chord on each line, parted by tabs, spaces, commas or semicolons."""

import csv
import io
import json
import re
from dataclasses import dataclass
from typing import Any

from chordnet.errors import ChordnetError, located
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.notation import parse_chord

_NUMBER = r"""["']?([-+]?(?:\d+[{0}]?\d*|[{0}]\d+)(?:[eE][-+]?\d+)?)["']?"""
_LABEL = r"""["']?((?:\([^()]*\)|[^\s,;"'(])+)["']?(?:[\s,;].*)?"""
_CELL = r"""((?:"[^"]*"|\([^()]*\)|[^"({0}])*){0}"""
_COLUMNS = [
    ("start", "onset", "begin", "time"),
    ("end", "stop", "offset", "dur", "length"),
    ("chord", "label", "value"),
]
# A comma parts the fields, unless something else does and the numbers use it for a decimal point.
_ROWS = [
    re.compile(f"{number}{gap}{number}{gap}{_LABEL}")
    for number, gap in [(_NUMBER.format(".,"), r"[\s;|]+"), (_NUMBER.format("."), r"[\s,]+")]
]


@dataclass
class _Header:
    """Where a line of column names puts the start, the end or the duration, and the chord."""

    delimiter: str
    places: list[int]
    durations: bool

    @classmethod
    def parse(cls, line: str) -> "_Header | None":
        for delimiter in ",;\t":
            names = [name.strip(" \"'").lower() for name in line.split(delimiter)]
            places = [
                next((n for word in words for n, name in enumerate(names) if name.startswith(word)), -1)
                for words in _COLUMNS
            ]
            if min(places) >= 0:
                return cls(delimiter, places, names[places[1]].startswith(("dur", "length")))
        return None

    def reordered(self, line: str) -> str:
        """A row that does not fit the header is left to be read as it stands."""
        cells = re.findall(_CELL.format(self.delimiter), line + self.delimiter) if len(line) < 1000 else []
        return "\t".join(cells[place] for place in self.places) if len(cells) > max(self.places) else line


def read(text: str) -> Annotation:
    """Skip comments, and any title above the first row. A header may put the columns in another order."""
    segments: list[Segment] = []
    heading, header = None, None
    for number, raw in enumerate(text.splitlines(), 1):
        line = raw.strip(" \t\xa0,;")
        if not line.strip('",; \t') or line.startswith(("#", "//")):
            continue
        line = header.reordered(raw).strip(" \t\xa0,;") if header else line
        with located(f"line {number}"):
            if row := _ROWS[0].fullmatch(line) or _ROWS[1].fullmatch(line):
                start, end = (float(time.replace(",", ".")) for time in row.group(1, 2))
                end += start if header and header.durations else 0
                segments.append(Segment(start, end, None if row[3] in ("X", "x") else parse_chord(row[3])))
            elif segments or re.match(r'"?\d+([.,:]\d+)+"?[\s,;]|\d+[\s,;]+\d', line):
                raise ChordnetError(f"{line[:40]!r} is not a start, an end and a chord")
            else:
                heading = line
                header = _Header.parse(raw)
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
