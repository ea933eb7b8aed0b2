"""Putting new chords on a lead sheet, and keeping all else."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from chordnet.theory.lead_sheet import LeadSheet, changes_in
from chordnet.theory.measure import START, Change, Measure
from chordnet.theory.progression import Bar, Progression
from chordnet.theory.sections import playings


def _spelled_out(measure: Measure, bar: tuple, start: Fraction) -> list[Change]:
    """Return the changes of a measure that is so far into a played bar. Those that stay put keep their words."""
    old = {change.at: change for change in measure.changes}
    new = {change.at - start: change.chord for change in changes_in(bar)}
    changes: list[Change] = []
    for at in sorted({START, *old, *(at for at in new if 0 < at < measure.beats)}):
        chord = new[max(onset for onset in new if onset <= at)]
        if at in old:
            changes.append(old[at] if old[at].chord == chord else old[at]._replace(chord=chord))
        elif not changes or changes[-1].chord != chord:
            changes.append(Change(at, chord))
    return changes


def without_echoes(sheet: LeadSheet, original: LeadSheet) -> LeadSheet:
    """Where new chords have made a bar name one chord twice running, name it once. One that carries words stays."""
    measures = []
    for measure, before in zip(sheet.measures, original.measures):
        if measure.changes != before.changes:
            later = [b for a, b in pairwise(measure.changes) if b.chord != a.chord or b.words]
            measure = replace(measure, changes=[*measure.changes[:1], *later])
        measures.append(measure)
    return replace(sheet, measures=tuple(measures))


class _Version(NamedTuple):
    """One measure under new chords: with a symbol at its start, and without."""

    bar: Bar
    is_as_before: bool
    stated: Measure
    carried_over: Measure


class Rewriter:
    """Puts the chords of progressions, which have a sheet's bars as played, on that sheet.

    A bar that is played more than once gets the chords of its first time, so that the repeats stay.
    """

    def __init__(self, sheet: LeadSheet) -> None:
        self.sheet = sheet
        self.places: dict[int, tuple[int, Fraction]] = {}  # The played bar that each measure is first in, and where.
        for index, bar, start in playings(sheet):
            self.places.setdefault(index, (bar, start))
        self.ways_in: dict[int, set[int]] = {index: set() for index in self.places}
        for before, index in pairwise(sheet.played.order):
            self.ways_in[index].add(before)
        self.versions: dict[tuple[int, int], _Version] = {}  # Samples share most of their bars.

    def _version(self, index: int, bar: Bar) -> _Version:
        if (index, id(bar)) not in self.versions:
            measure = self.sheet.measures[index]
            number, start = self.places[index]
            changes = _spelled_out(measure, bar, start)
            is_as_before = changes == _spelled_out(measure, self.sheet.bars[number], start)
            stated = replace(measure, changes=changes)
            had_symbol = bool(measure.changes) and not measure.changes[0].at
            carried_over = stated if had_symbol else replace(measure, changes=changes[1:])
            self.versions[index, id(bar)] = _Version(bar, is_as_before, stated, carried_over)
        return self.versions[index, id(bar)]

    def _measure(self, index: int, versions: dict[int, _Version]) -> Measure:
        """A bar that starts with no symbol stays so if, however it is reached, the right chord is sounding."""
        version = versions[index]
        earlier = [versions[other] for other in self.ways_in[index]]
        if version.is_as_before and all(other.is_as_before for other in earlier):
            return self.sheet.measures[index]
        chord = version.stated.changes[0].chord
        is_sounding = all(other.stated.changes[-1].chord == chord for other in earlier) if index else not chord
        return version.carried_over if is_sounding else version.stated

    def __call__(self, progression: Progression) -> LeadSheet:
        versions = {index: self._version(index, progression.bars[bar]) for index, (bar, _) in self.places.items()}
        measures = (self._measure(n, versions) if n in versions else old for n, old in enumerate(self.sheet.measures))
        return replace(self.sheet, measures=tuple(measures), key=progression.key)
