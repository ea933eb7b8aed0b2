"""The sections of a tune as it is played, and the bars that its repeat signs tie together."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from chordnet.errors import ChordnetError
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import START
from chordnet.theory.progression import bar_beats

PARTS = ("", "verse", "chorus", "bridge")
_NO_SECTION = re.compile(r"N\d.*|ToCod.*|Sign")  # Humdrum marks endings and jumps as it does sections.


class Section(NamedTuple):
    """``first`` counts played bars from 0."""

    name: str
    first: int
    bars: int

    @property
    def stop(self) -> int:
        return self.first + self.bars

    @property
    def material(self) -> str:
        """What sections with the same music have in common: A, A2 and A' are all "a", and Verse 2 is "verse"."""
        return re.sub(r"[\s\d'′.:]+$", "", self.name.casefold()) or self.name

    @property
    def part(self) -> int:
        """Its number in PARTS, or 0."""
        name = {"refrain": "chorus", "middle": "bridge"}.get(self.material, self.material)
        return PARTS.index(name) if name in PARTS else 0


class Playing(NamedTuple):
    """A written measure, the played bar that it is in, and how far into that bar it starts."""

    measure: int
    bar: int
    start: Fraction


def playings(sheet: LeadSheet) -> Iterator[Playing]:
    bar = 0
    start = START
    for index in sheet.played.order:
        yield Playing(index, bar, start)
        start += sheet.measures[index].beats
        if start >= bar_beats(sheet.bars[bar]):
            bar += 1
            start = START


def sections_of(sheet: LeadSheet) -> tuple[Section, ...]:
    """Return the marked sections in playing order. One that is marked on an upbeat starts at the next bar line."""
    names = {}
    for index, bar, start in playings(sheet):
        name = sheet.measures[index].section
        if name and not _NO_SECTION.fullmatch(name):
            is_upbeat = bool(start) or (not bar and sheet.has_pickup)
            names[bar + is_upbeat] = name
    firsts = [first for first in sorted(names) if first < len(sheet.bars)]
    stops = [*firsts[1:], len(sheet.bars)]
    return tuple(Section(names[first], first, stop - first) for first, stop in zip(firsts, stops))


def _named(sections: tuple[Section, ...], name: str) -> list[Section]:
    """A name takes in its variants, as A does A2. Where sections have letters, the bridge is B."""
    wanted = name.strip().casefold()
    for candidate in (wanted, "b") if wanted == "bridge" else (wanted,):
        if found := [section for section in sections if candidate in (section.name.casefold(), section.material)]:
            return found
    names = ", ".join(dict.fromkeys(section.name for section in sections))
    raise ChordnetError(f"there is no section {name!r}; the chart has {names or 'none marked, so name the bars'}")


def bars_asked_for(sheet: LeadSheet, bar: int | range | None = None, section: str | None = None) -> set[int]:
    """Return the numbers, from 1 and as played, of some bars, of every playing of a section, or else of all."""
    every_bar = range(1, len(sheet.bars) + 1)
    if section is not None and bar is not None:
        raise ChordnetError("name a section or some bars, not both")
    if section is not None:
        return {
            number for found in _named(sections_of(sheet), section) for number in every_bar[found.first : found.stop]
        }
    bars = every_bar if bar is None else bar if isinstance(bar, range) else range(bar, bar + 1)
    if not bars or bars[0] not in every_bar or bars[-1] not in every_bar:
        raise ChordnetError(f"ask for a bar from 1 to {every_bar[-1]}")
    return set(bars)
