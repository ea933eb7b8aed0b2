"""A tune as an accompanist counts it: how long each chord lasts, and the plain bars that its metre falls into."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from chordnet.theory.chord import Chord
from chordnet.theory.progression import Metre, Progression, bar_beats

TWO_FOUR = Metre(2, 4)
THREE_FOUR = Metre(3, 4)
FOUR_FOUR = Metre(4, 4)
SIX_EIGHT = Metre(6, 8)
_DOTTED_BEAT = Fraction(3, 2)


class Stretch(NamedTuple):
    """A chord, for as many bars as it lasts."""

    start: Fraction
    end: Fraction
    chord: Chord


class Count(NamedTuple):
    """One bar of 2/4, 3/4, 4/4 or 6/8, perhaps cut short. A bar of 5/4 is counted as two: 3/4, and then 2/4."""

    start: Fraction
    end: Fraction
    metre: Metre


class Timeline(NamedTuple):
    """No count covers a pickup. ``ending`` is where the last chord is struck for the last time."""

    stretches: list[Stretch]
    counts: list[Count]
    ending: Fraction


def _plain_metre(beats_left: Fraction, metre: Metre) -> Metre:
    """Return the metre in which to count on, with so much of the bar to go."""
    if metre.pulse == _DOTTED_BEAT or beats_left == _DOTTED_BEAT:
        return SIX_EIGHT
    is_in_threes = metre.unit == 4 and metre.top % 3 == 0 and beats_left % 3 == 0
    if is_in_threes or beats_left in (3, 5):
        return THREE_FOUR
    return FOUR_FOUR if beats_left >= 4 else TWO_FOUR


def _counts(start: Fraction, end: Fraction, metre: Metre) -> Iterator[Count]:
    """Divide a bar. One with an odd eighth note, as in 7/8, ends on a dotted beat."""
    has_odd_eighth = metre.pulse != _DOTTED_BEAT and (end - start) % 1 == Fraction(1, 2)
    stops = [end - _DOTTED_BEAT, end] if has_odd_eighth else [end]
    for stop in stops:
        while start < stop:
            plain = _plain_metre(stop - start, metre)
            count = Count(start, min(stop, start + plain.beats), plain)
            yield count
            start = count.end


def timeline_of(tune: Progression) -> Timeline:
    stretches: list[Stretch] = []
    counts: list[Count] = []
    at = ending = Fraction(0)
    for number, bar in enumerate(tune.bars):
        follows_a_count = bool(counts)
        is_pickup = number == 0 and len(tune.bars) > 1 and bar_beats(bar) < tune.metre.beats
        if not is_pickup:
            counts += _counts(at, at + bar_beats(bar), tune.metre)
        for place, (chord, beats) in enumerate(bar):
            if place == 0 and follows_a_count and stretches[-1].chord == chord:
                stretches[-1] = stretches[-1]._replace(end=at + beats)
            else:
                stretches.append(Stretch(at, at + beats, chord))
            if chord:
                ending = at
            at += beats
    return Timeline([part for stretch in stretches for part in _cut(stretch, ending)], counts, ending)


def _cut(stretch: Stretch, at: Fraction) -> list[Stretch]:
    if stretch.start < at < stretch.end:
        return [stretch._replace(end=at), stretch._replace(start=at)]
    return [stretch]
