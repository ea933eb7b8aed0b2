"""Label files: a start, an end and a chord on each line, parted by tabs, spaces, commas or semicolons."""

import csv
import io
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from chordnet.errors import ChordnetError, located, remark
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.chord import Chord
from chordnet.theory.dialects import Dialect
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.progression import Metre

_NUMBER = r"""["']?([-+]?(?:\d+[{0}]?\d*|[{0}]\d+)(?:[eE][-+]?\d+)?)["']?"""
_LABEL = r"""["']?((?:\([^()]*\)|[^\t,;"'(])+)["']?((?:[\s,;].*)?)"""
_CELL = r"""((?:"[^"]*"|\([^()]*\)|[^"({0}])*){0}"""
_LONGEST_LINE = 1000  # Also the most lines that may come before the first row.
_CONFIDENCE = re.compile(r"0|1|0?[.,]\d+(?:[eE]-\d+)?|1[.,]0*")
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
                places += [n for n, name in enumerate(names) if name.startswith(("quality", "confidence"))]
                return cls(delimiter, places, names[places[1]].startswith(("dur", "length")))
        return None

    def reordered(self, line: str) -> str:
        """A row that does not fit the header is left to be read as it stands."""
        cells = re.findall(_CELL.format(self.delimiter), line + self.delimiter) if len(line) < _LONGEST_LINE else []
        return (
            "\t".join(cells[place] for place in self.places if place < len(cells))
            if len(cells) > max(self.places[:3])
            else line
        )


def _label_and_confidence(cell: str, later_cells: str) -> tuple[str, float | None, str]:
    """Return a chord whose name may have spaces, as "A minor" has, then any confidence, and then what else there is."""
    words = re.split(r"\s#\s", cell)[0].split()
    later = [part for part in re.split(r"[\s,;\"']+", re.sub(r"^(\s*[;\t]\s*\d),(?=\d)", r"\1.", later_cells)) if part]
    if len(words) > 1 and _CONFIDENCE.fullmatch(words[-1]):
        later.insert(0, words.pop().replace(",", "."))
    elif later and not _CONFIDENCE.fullmatch(later[0]) and Dialect().accepts("".join([*words, later[0]])):
        words.append(later.pop(0))  # The quality has a column of its own.
    confidence = float(later.pop(0)) if later and _CONFIDENCE.fullmatch(later[0]) else None
    spaced = re.sub(r"(?i)(?<=^[a-g]) (sharp|flat)", lambda m: "#" if m[1].lower() == "sharp" else "b", " ".join(words))
    label = re.sub(r"(?i)(dim|aug|sus|dom)(?:inished|mented|pended|inant)", r"\1", spaced).replace(" ", "")
    return "N" if label.lower() == "nochord" else label, confidence, " ".join(later)


def _chord(label: str) -> Chord | None:
    return None if label in ("X", "x") else replace(parse_chord(label), typed="")


def read(text: str) -> Annotation:
    """Skip comments, and any title above the first row. A header may put the columns in another order."""
    segments: list[Segment] = []
    heading = None
    header = None
    unread = ""
    for number, raw in enumerate(text.splitlines(), 1):
        line = raw.strip(" \t\xa0,;")
        if not line.strip('",; \t') or line.startswith(("#", "//")):
            continue
        line = header.reordered(raw).strip(" \t\xa0,;") if header else line
        with located(f"line {number}"):
            if len(line) > _LONGEST_LINE or (not segments and number > _LONGEST_LINE):
                raise ChordnetError(f"{line[:40]!r} is not a start, an end and a chord")
            if row := _ROWS[0].fullmatch(line) or _ROWS[1].fullmatch(line):
                start, end = (float(time.replace(",", ".")) for time in row.group(1, 2))
                end += start if header and header.durations else 0
                label, confidence, more = _label_and_confidence(row[3], row[4])
                segments.append(Segment(start, end, _chord(label), confidence))
                unread = unread or (f"line {number}: {more!r}" if more else "")
            elif (
                segments
                or header
                or re.search(r"\d[\s,;\"]+[A-GN][#b]?(:\S*)?$", line)
                or re.match(r'"?\d+([.,:]\d+)+"?[\s,;]|\d+[\s,;]+\d', line)
            ):
                raise ChordnetError(f"{line[:40]!r} is not a start, an end and a chord")
            else:
                heading = line
                header = _Header.parse(raw)
    if heading and not segments:
        raise ChordnetError("no line has a start, an end and a chord")
    if unread:
        remark(f"columns after the chord were not read, as in {unread}")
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
    return {
        "title": annotation.title,
        "key": annotation.key and str(annotation.key),
        "tuning": annotation.tuning,
        "metre": annotation.metre and str(annotation.metre),
        "tempo": annotation.tempo,
        "segments": segments,
        "beats": [round(time, 6) for time in annotation.beats],
        "downbeats": [round(time, 6) for time in annotation.downbeats],
        **({"songs": [_song_to_plain(song) for song in annotation.songs]} if annotation.songs else {}),
    }


def _song_to_plain(song: Annotation) -> dict[str, Any]:
    """Its chords and beats are the recording's, so that there is one place to correct them."""
    plain = to_plain(song)
    extent = {"start": plain["segments"][0]["start"], "end": plain["segments"][-1]["end"]}
    return {name: plain[name] for name in ("title", "key", "metre", "tempo")} | extent


def _song(song: dict[str, Any], whole: Annotation) -> Annotation:
    start = float(song["start"])
    end = float(song["end"])
    segments = tuple(segment for segment in whole if segment.end > start and segment.start < end)
    if not segments:
        raise ChordnetError(f"there are no segments in the song from {start:g} to {end:g} s")
    times = {name: [time for time in getattr(whole, name) if start <= time < end] for name in ("beats", "downbeats")}
    key = Key.parse(str(song["key"])) if song.get("key") else None
    annotation = Annotation(segments, key, str(song.get("title") or ""), _grid(song | times), whole.tuning)
    return annotation.covering(max(start, segments[0].start), min(end, segments[-1].end))


def _songs(plain: dict[str, Any], whole: Annotation) -> tuple[Annotation, ...]:
    try:
        return tuple(_song(song, whole) for song in plain.get("songs") or ())
    except ChordnetError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ChordnetError("each of the 'songs' needs a 'start' and an 'end'") from error


def _grid(plain: dict[str, Any]) -> BeatGrid | None:
    if not plain.get("beats"):
        return None
    metre = Metre.parse(str(plain["metre"])) if plain.get("metre") else None
    try:
        beats, downbeats = ([float(time) for time in plain.get(name) or ()] for name in ("beats", "downbeats"))
    except (TypeError, ValueError, OverflowError) as error:
        raise ChordnetError("'beats' and 'downbeats' must be lists of seconds") from error
    return BeatGrid.tidied(beats, downbeats, metre)


def from_plain(plain: dict[str, Any]) -> Annotation:
    try:
        segments = [
            Segment(
                float(row["start"]),
                float(row["end"]),
                _chord(str(row["chord"])),
                None if row.get("confidence") is None else float(row["confidence"]),
            )
            for row in plain["segments"]
        ]
        key = Key.parse(str(plain["key"])) if plain.get("key") else None
    except ChordnetError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise ChordnetError("each of the 'segments' needs a 'start', an 'end' and a 'chord'") from error
    annotation = Annotation.tidied(segments, key, str(plain.get("title") or ""))
    tuning = plain.get("tuning")
    whole = replace(annotation, grid=_grid(plain), tuning=tuning if isinstance(tuning, int | float) else None)
    return replace(whole, songs=_songs(plain, whole))


def write_json(annotation: Annotation) -> str:
    return json.dumps(to_plain(annotation), ensure_ascii=False, indent=1) + "\n"


def write_csv(annotation: Annotation) -> str:
    """Only numbers and Harte labels are written, so no cell can be a spreadsheet's formula."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, ["start", "end", "chord", "confidence"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(to_plain(annotation)["segments"])
    return buffer.getvalue()
