"""ChordPro: grids, embedded ABC, and lyrics with ``[chords]``, which having no bars get one bar each."""

import re
import warnings
from dataclasses import dataclass, field
from math import lcm

from chordnet.errors import ChordnetError, ChordnetWarning, located
from chordnet.formats import abc, chart
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class, respell
from chordnet.theory.progression import MAX_BARS, Bar, Held, Metre, Progression
from chordnet.theory.repeats import Signs
from chordnet.theory.symbols import write_symbol

_DIRECTIVE = re.compile(r"\{\s*(?:meta[:\s]\s*)?([\w-]+)[:\s]*(.*?)\s*\}")
_SHORT = {"t": "title", "ns": "new_song", "soc": "start_of_chorus", "eoc": "end_of_chorus", "sog": "start_of_grid"}
_SHORT |= {"eog": "end_of_grid", "sot": "start_of_tab", "eot": "end_of_tab"}
_NO_CHORDS = ("tab", "ly", "svg", "textblock")
_BAR_LINE = re.compile(r"(:?\|+[:.]?\d?>?)")


def _grid_line(line: str) -> str:
    """Rewrite a grid's line as a chart's: drop the margins, and give every cell as many parts as ``~`` makes."""
    pieces = _BAR_LINE.split(line)
    for index in range(2, len(pieces) - 1, 2):
        cells = [[part or "." for part in cell.split("~")] for cell in pieces[index].split()]
        size = lcm(*map(len, cells))
        if size > 64:
            raise ChordnetError("a cell of the grid has too many parts")
        pieces[index] = " ".join(part + " ." * (size // len(cell) - 1) for cell in cells for part in cell)
    times = re.search(r"(?i)\bx\s?(\d+)|(\d+)\s?(?:x|times)\b", pieces[-1]) if pieces[-2].startswith(":") else None
    # The bar after %% is only room for the second of the two that it repeats.
    text = re.sub(r"(%%[ .]*)\|[ .]+(?=[:|])", r"\1", " ".join(pieces[1:-1]).replace(">", ""))
    return text + (f" x{times[1] or times[2]}" if times else "")


@dataclass
class _Song:
    grid: chart.Grid = field(default_factory=chart.Grid)
    meta: dict[str, str] = field(default_factory=dict)
    inside: list[str] = field(default_factory=list)
    chorus: slice = field(default_factory=lambda: slice(0, 0))
    embedded: list[str] = field(default_factory=list)
    shifts: dict[int, int] = field(default_factory=dict)
    unbarred: bool = False

    def _extend(self, bars: list[Bar], signs: list[Signs]) -> None:
        self.grid.bars += bars
        self.grid.signs += signs
        if len(self.grid.bars) > MAX_BARS:
            raise ChordnetError(f"more than {MAX_BARS:,} bars")

    def directive(self, name: str, value: str) -> None:
        here = len(self.grid.bars)
        self.meta.setdefault(name, value)
        if name == "time":
            self.grid.metre = Metre.parse(value)
        elif name == "transpose":
            self.shifts[here] = int(steps[0]) if (steps := re.match(r"[-+]?\d\d?", value)) else 0
        elif name == "chorus":
            self._extend(self.grid.bars[self.chorus], self.grid.signs[self.chorus])
        elif name.startswith("start_of_"):
            self.inside.append(name[9:])
            self.chorus = slice(here, here) if name[9:] == "chorus" else self.chorus
            self.embedded = []
            self.grid.coming.opens = True
        elif name.startswith("end_of_"):
            self.inside = self.inside[:-1]
            self.chorus = slice(self.chorus.start, here) if name[7:] == "chorus" else self.chorus
            if name[7:] == "abc" and '"' in (text := "\n".join(self.embedded)):
                tune = abc.read(text)[0]
                if "time" not in self.meta:
                    self.directive("time", str(tune.metre))
                self._extend(list(tune.bars), [Signs() for _ in tune.bars])

    def line(self, line: str) -> None:
        kind = self.inside[-1] if self.inside else ""
        if kind == "abc":
            self.embedded.append(line)
        elif kind == "grid" and "|" in line and not re.match(r"[^|]*\|[sS]\s", line):  # |s begins a strum pattern.
            self.grid.add_line(_grid_line(line))
        elif kind not in (*_NO_CHORDS, "grid"):
            tokens = [match[1] or match[0] for match in re.finditer(r"\[([^\]*][^\]]*)\]|:?\|+:?", line)]
            tokens = [re.sub(r"^\((.*)\)$", r"\1", token.strip()) for token in tokens if not chart.is_section(token)]
            barred = any("|" in token for token in tokens)
            self.unbarred |= bool(tokens) and not barred
            self.grid.add_line((" " if barred else "|").join(tokens))

    def finished(self) -> Progression:
        shift = 0
        key = Key.parse(self.meta["key"]) if self.meta.get("key") else None
        for index, bar in enumerate(self.grid.bars):
            shift = respell(pitch_class(self.shifts[index]), -5) if index in self.shifts else shift
            self.grid.bars[index] = tuple(Held(chord.transposed(shift), beats) for chord, beats in bar)
            key = Key.parse(str(Key(key.tonic + shift, key.minor))) if key and not index else key
        tempo = re.match(r"\d+(\.\d+)?", self.meta.get("tempo", ""))
        metre = Metre.parse(self.meta.get("time", "4/4"))
        progression = Progression(
            self.grid.played(), key, metre, self.meta.get("title", ""), float(tempo[0]) if tempo else None
        )
        if self.unbarred:
            warnings.warn("chords over lyrics have no bars, so each was given one bar", ChordnetWarning, stacklevel=3)
        return progression


def read(text: str) -> list[Progression]:
    songs = [_Song()]
    for number, raw in enumerate(text.splitlines(), 1):
        with located(f"line {number}"):
            if directive := _DIRECTIVE.fullmatch(raw.strip()):
                name = _SHORT.get(directive[1].lower(), directive[1].lower())
                if name == "new_song":
                    songs.append(_Song())
                songs[-1].directive(name, directive[2])
            elif not raw.lstrip().startswith("#"):
                songs[-1].line(raw.strip())
    return [song.finished() for song in [song for song in songs if song.grid.bars] or songs]


def write(progression: Progression) -> str:
    """Write one grid."""
    key = progression.key and str(progression.key).replace(" major", "").replace(" minor", "m")
    metre = progression.metre
    meta = {
        "title": " ".join(progression.title.split()),
        "key": key,
        "time": metre,
        "tempo": progression.tempo and f"{progression.tempo:g}",
    }
    cells = [
        chart.bar_text(bar, metre, [write_symbol(held.chord) for held in bar], dotted=True) for bar in progression.bars
    ]
    lines = [f"{{{name}: {value}}}" for name, value in meta.items() if value]
    return "\n".join([*lines, f"{{start_of_grid 4x{metre.top}}}", *chart.rows(cells), "{end_of_grid}"]) + "\n"
