"""How like its source a harmonisation is, by time as played."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Held, Progression, bar_beats

STALL_BARS = 8


class Scores(NamedTuple):
    root: float  # The share of the time under the sources' chords that has their root.
    root_by_tune: float  # The same, with each tune counting alike.
    stalls: float  # The share of tunes that stay on one root for ``STALL_BARS``.


def _signature_of(key: Key | None) -> Key | None:
    return key and Key(key.signature)


def bare_melody(sheet: LeadSheet) -> LeadSheet:
    """Return the sheet with no chords, and with only the signatures of its keys."""
    measures = (replace(bar, changes=[], alternatives=[], key=_signature_of(bar.key)) for bar in sheet.measures)
    return replace(sheet, measures=tuple(measures), key=_signature_of(sheet.key))


def _root(held: Held) -> int | None:
    return pitch_class(held.chord.root) if held.chord else None


def _roots_at(chart: Progression, times: Sequence[Fraction]) -> list[int | None]:
    ends = list(accumulate(held.beats for held in chart.chords))
    roots = [*map(_root, chart.chords), None]
    return [roots[bisect_right(ends, time)] for time in times]


def root_agreement(source: Progression, harmonised: Progression) -> tuple[Fraction, Fraction]:
    """Return the beats in which the roots agree, and those in which the source has a chord."""
    changes = {end for chart in (source, harmonised) for end in accumulate(held.beats for held in chart.chords)}
    cuts = sorted({Fraction(0), *changes})
    agreeing = sounding = Fraction(0)
    for (start, stop), wanted, given in zip(pairwise(cuts), _roots_at(source, cuts), _roots_at(harmonised, cuts)):
        if wanted is not None:
            sounding += stop - start
            agreeing += (stop - start) * (wanted == given)
    return agreeing, sounding


def stalls(chart: Progression) -> bool:
    runs = (bar_beats(run) for root, run in groupby(chart.chords, _root) if root is not None)
    return max(runs, default=0) >= STALL_BARS * chart.metre.beats


def scores(sources: Sequence[Progression], harmonised: Sequence[Progression]) -> Scores:
    agreements = [root_agreement(*pair) for pair in zip(sources, harmonised, strict=True)]
    agreeing, sounding = map(sum, zip(*agreements))
    by_tune = fmean(right / whole for right, whole in agreements)
    return Scores(float(agreeing / sounding), by_tune, fmean(map(stalls, harmonised)))
