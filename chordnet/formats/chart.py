"""Text charts: ``| Dm7 G7 | Cmaj7 | % |``, under optional ``title:``, ``key:``, ``metre:`` and ``tempo:`` lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from math import lcm

from chordnet.errors import ChordnetError, located
from chordnet.theory.gap import parse_cell
from chordnet.theory.key import Key
from chordnet.theory.progression import MAX_BARS, Bar, Held, Metre, Progression, bar_beats
from chordnet.theory.repeats import Signs, playing_order

_HEADER = re.compile(
    r"(?i)(title|key|metre|meter|time|time signature|tempo|bpm|composer|artist|style|form)\s*[:=]\s*(.*)"
)
_LABEL = re.compile(r"\[[^\[\]|]*[^\W\d][^\[\]|]*\]|^[^\W\d][\w ']*:(?=\s|$)")
_COMMENT = re.compile(r"^\s*(?:#|//).*|\s(?:#(?!\d)|//(?=\s*\w[^|]*$)).*")
_TOKEN = re.compile(
    r"(?P<line>:?\|+[\].]?:?)(?P<ending>\s*\[?\d{1,2}(?:,\d{1,2})*(?:[.\]]|(?=\s)))?"
    r"|(?P<cell>(?:\{[^{}|]*\}|\([^()|]*\)|:(?!\|)|[^\s,;|:])+)|[^\s,;]"
)
_BEATS = re.compile(r"(.+)\*(\d{1,4}(?:[.]\d{1,6}|/[1-9]\d{0,5})?)")


def shares(count: int, metre: Metre) -> list[Fraction]:
    """Divide a bar among cells: evenly, or in whole beats with the spare ones first, as in 2 + 1 + 1."""
    pulses = metre.top // 3 if metre.top in (6, 9, 12) and count <= metre.top // 3 else metre.top
    if count > pulses:
        return [metre.beats / count] * count
    return [metre.beats * (pulses // count + (cell < pulses % count)) / pulses for cell in range(count)]


@dataclass
class Grid:
    """Collects bars, one line at a time. ChordPro's grids are read with it too."""

    metre: Metre = field(default_factory=Metre)
    bars: list[Bar] = field(default_factory=list)
    signs: list[Signs] = field(default_factory=list)
    coming: Signs = field(default_factory=Signs)

    def _bar(self, cells: list[str]) -> Bar:
        timed = [_BEATS.fullmatch(cell) for cell in cells]
        beats = [Fraction(match[2]) if match else None for match in timed]
        given = sum(filter(None, beats), Fraction(0))
        free = beats.count(None)
        if 0 in beats or (given and free and given >= self.metre.beats):
            raise ChordnetError(f"there is no time for every chord of {' '.join(cells)!r}")
        spare = iter([(self.metre.beats - given) / free] * free if given and free else shares(len(cells), self.metre))
        bar: list[Held] = []
        for cell, match, length in zip(cells, timed, beats):
            name = match[1] if match else cell
            length = length or next(spare)
            if name not in (".", "/", "-", "%"):
                bar.append(Held(parse_cell(name), length))
            elif bar:
                bar[-1] = Held(bar[-1].chord, bar[-1].beats + length)
            elif self.bars:
                bar.append(Held(self.bars[-1][-1].chord, length))
            else:
                raise ChordnetError(f"there is no chord before {name!r}")
        return tuple(bar)

    def add_bar(self, cells: list[str]) -> None:
        if cells and re.fullmatch(r"\d+/\d+", cells[0]):
            self.metre = Metre.parse(cells[0])
            cells = cells[1:]
        if cells and self.signs and (times := re.fullmatch(r"\(?(?:[x×](\d{1,6})|(\d{1,6})[x×])\)?", cells[0].lower())):
            if not self.signs[-1].times:
                raise ChordnetError(f"{cells[0]!r} must follow a repeat sign, :|")
            self.signs[-1].times = max(1, int(times[1] or times[2]))
            cells = cells[1:]
        if not cells:
            return
        again = len(cells[0]) if cells[0] in ("%", "%%") and set(cells[1:]) <= {"."} else 0
        if again > len(self.bars):
            raise ChordnetError(f"there is no bar before {cells[0]!r}")
        with located(f"bar {len(self.bars) + 1}"):
            new = self.bars[-again:] if again else [self._bar(cells)]
        for bar in new:
            self.bars.append(bar)
            self.signs.append(self.coming)
            self.coming = Signs(endings=self.coming.endings)
        if len(self.bars) > MAX_BARS:
            raise ChordnetError(f"more than {MAX_BARS:,} bars")

    def add_line(self, line: str) -> None:
        cells: list[str] = []
        for token in _TOKEN.finditer(line):
            if not token["line"]:
                cells += re.findall(r"/|\.", token[0]) if re.fullmatch(r"[/.]+", token[0]) else [token[0]]
                continue
            self.add_bar(cells)
            cells = []
            if token["line"].startswith(":") and self.signs:
                self.signs[-1].times = 2
            if token["line"] != "|":
                self.coming.endings = frozenset()
            self.coming.opens |= token["line"].endswith(":")
            if token["ending"]:
                self.coming.endings = frozenset(map(int, re.findall(r"\d+", token["ending"])))
        self.add_bar(cells)

    def played(self) -> tuple[Bar, ...]:
        return tuple(self.bars[index] for index in playing_order(self.signs))


def is_section(text: str) -> bool:
    return bool(
        re.fullmatch(r"(?i)(intro|verse|(pre-?)?chorus|bridge|coda|outro|solo|interlude|head|ending|tag)\s*\d*", text)
    )


def _cells(line: str) -> list[str]:
    return [token[0] for token in _TOKEN.finditer(line)]


def _is_chord(cell: str) -> bool:
    try:
        parse_cell(cell)
    except ChordnetError:
        return cell in ("%", ".", "/")
    return True


@dataclass
class _Tune:
    headers: dict[str, str] = field(default_factory=dict)
    grid: Grid = field(default_factory=Grid)
    key: Key | None = None
    metre: Metre | None = None
    tempo: float | None = None

    def set(self, name: str, value: str) -> None:
        self.headers[name] = value
        if name == "key":
            self.key = self.key or Key.parse(value)
        elif name in ("metre", "meter", "time", "time signature"):
            self.grid.metre = Metre.parse(value)
        elif name in ("tempo", "bpm") and (number := re.search(r"\d+(?:[.,]\d+)?", value)):
            self.tempo = self.tempo or float(number[0].replace(",", "."))
        if not self.grid.bars:
            self.metre = self.grid.metre

    def add(self, line: str, barred: bool) -> None:
        if "|" in line:
            self.grid.add_line(line)
            return
        cells = _cells(line)
        # A line that is nearly all chords is more likely a slip than a title.
        chordlike = all(_is_chord(cell) or re.fullmatch(r"[A-Z][#b]?[a-z]{0,3}\d+\S*|H[#bm]?", cell) for cell in cells)
        heading = not self.grid.bars and not chordlike and 2 * sum(map(_is_chord, cells)) <= len(cells) + barred
        if heading:
            self.headers.setdefault("title", line.strip(" ,;\t"))
        elif barred and re.fullmatch(r"[A-G]\d?", line):
            raise ChordnetError(f"{line!r} could be a section or a chord; write [{line}] or | {line} |")
        elif is_section(line):
            return
        else:
            self.grid.add_line(line if barred else "|".join(cells))

    def finished(self) -> Progression:
        if not self.grid.bars and "title" in self.headers:
            raise ChordnetError(f"there are no chords in or after {self.headers['title'][:60]!r}")
        return Progression(
            self.grid.played(), self.key, self.metre or Metre(), self.headers.get("title", ""), self.tempo
        )


def read(text: str) -> list[Progression]:
    """Return every tune in the text: a ``title:`` line after some bars starts the next."""
    tunes = [_Tune()]
    lines = text.lstrip("\ufeff").splitlines()
    barred = any("|" in _COMMENT.sub("", line) and not _HEADER.match(line.strip()) for line in lines)
    for number, raw in enumerate(lines, 1):
        with located(f"line {number}" if len(lines) > 1 else None):
            line = _COMMENT.sub("", raw).strip(' \t\xa0,;"')
            if header := _HEADER.fullmatch(line):
                name = header[1].lower()
                value = header[2]
                if name == "title":
                    tunes += [_Tune()] if tunes[-1].grid.bars else []
                    value = re.split("[:=]", raw, maxsplit=1)[1].strip()
                tunes[-1].set(name, value)
            elif re.search(r"[\w%?|]", line := _LABEL.sub("", line).strip()):
                tunes[-1].add(line, barred)
    return [tune.finished() for tune in tunes]


def parse_chart(text: str) -> Progression:
    """Return the one tune in the text."""
    tunes = read(text)
    if len(tunes) > 1:
        raise ChordnetError(f"expected one tune, and found {len(tunes)}")
    return tunes[0]


def bar_text(bar: Bar, metre: Metre, names: list[str], dotted: bool = False) -> str:
    """Write a bar so that it reads back with the same durations."""
    beats = [held.beats for held in bar]
    if beats == shares(len(bar), metre) and len(set(beats)) == 1 and not dotted:
        return " ".join(names)
    cells = lcm(metre.top, *((length / metre.beats).denominator for length in beats))
    if bar_beats(bar) == metre.beats and cells <= max(16 if dotted else 8, metre.top):
        return " ".join(name + " ." * int(length * cells / metre.beats - 1) for name, length in zip(names, beats))
    return " ".join(f"{name}*{length}" for name, length in zip(names, beats))


def rows(cells: list[str], per_line: int = 4) -> Iterator[str]:
    """Lay out bars in aligned lines."""
    widths = [max(map(len, cells[column::per_line])) for column in range(min(per_line, len(cells)))]
    for start in range(0, len(cells), per_line):
        yield (
            "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells[start : start + per_line], widths)) + " |"
        )


def write(progression: Progression, numerals: bool = False) -> str:
    headers = {
        "title": " ".join(progression.title.split()),
        "key": progression.key,
        "metre": progression.metre,
        "tempo": progression.tempo and f"{progression.tempo:g}",
    }
    lines = [f"{name}: {value}" for name, value in headers.items() if value]
    name = progression.tonality.numeral if numerals else str
    cells = [bar_text(bar, progression.metre, [name(held.chord) for held in bar]) for bar in progression.bars]
    return "\n".join([*lines, *rows(cells)]) + "\n"
