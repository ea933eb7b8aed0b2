"""Writing a new tune as a player would: with its sections named, and a repeated one under first and second endings."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby
from string import ascii_uppercase

from chordnet.theory.lead_sheet import changes_in
from chordnet.theory.measure import Change, Measure
from chordnet.theory.progression import Bar, Metre
from chordnet.theory.sections import Section

_SECTION_BARS = 8


def shared_bars(first: Sequence, second: Sequence) -> int:
    """Return how many bars two sections open with alike."""
    return next((count for count, (one, other) in enumerate(zip(first, second)) if one != other), len(first))


def sections_heard(bars: Sequence) -> tuple[Section, ...]:
    """Cut a tune into eights, and give one letter to those that share their first half."""
    if len(bars) % _SECTION_BARS or len(bars) < 2 * _SECTION_BARS:
        return ()
    letters: dict[tuple, str] = {}
    sections = []
    for first in range(0, len(bars), _SECTION_BARS):
        opening = tuple(bars[first : first + _SECTION_BARS // 2])
        letter = letters.setdefault(opening, ascii_uppercase[len(letters) % 26] + "'" * (len(letters) // 26))
        sections.append(Section(letter, first, _SECTION_BARS))
    return tuple(sections)


class Charter:
    """Turns bars as played into measures. The tunes of one call have most of their bars in common."""

    def __init__(self, metre: Metre) -> None:
        self.metre = metre
        self.beats: Fraction = metre.beats
        self._changes: dict[int, tuple[Bar, list[Change]]] = {}  # By the identity of a bar, which is kept alive here.

    def _measures(self, bars: Sequence[Bar]) -> list[Measure]:
        for bar in bars:
            if id(bar) not in self._changes:
                self._changes[id(bar)] = (bar, changes_in(bar))
        return [Measure(self.metre, self.beats, self._changes[id(bar)][1].copy()) for bar in bars]

    def _repeated(self, first: Sequence[Bar], second: Sequence[Bar]) -> list[Measure] | None:
        """Return the two as one with repeat signs, if they share at least their first half."""
        shared = shared_bars(first, second)
        if 2 * shared < len(first):
            return None
        measures = self._measures(first)
        measures[0].signs.opens = True
        measures[-1].signs.times = 2
        second_ending = self._measures(second[shared:])
        for number, ending in enumerate((measures[shared:], second_ending), 1):
            for measure in ending:
                measure.signs.endings = frozenset({number})
        return measures + second_ending

    def _run(self, name: str, playings: list[Sequence[Bar]]) -> list[Measure]:
        """Write sections of one name that follow each other."""
        measures = []
        while playings:
            both = self._repeated(*playings[:2]) if len(playings) > 1 else None
            written = both or self._measures(playings[0])
            written[0].section = name
            written[-1].signs.double = not written[-1].signs.times
            measures += written
            playings = playings[2 if both else 1 :]
        return measures

    def __call__(self, bars: Sequence[Bar], sections: Sequence[Section]) -> tuple[Measure, ...]:
        if len(sections) < 2:
            return tuple(self._measures(bars))
        measures = []
        for name, run in groupby(sections, lambda section: section.name):
            measures += self._run(name, [bars[first : first + count] for _, first, count in run])
        measures[-1].signs.double = False
        return tuple(measures)
