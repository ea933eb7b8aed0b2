"""Rhythms written as text, and laid over a tune's chords.

A figure such as ``"X-.x-... | ..x.x-.>"`` goes round bar by bar, and the signs of a bar share its time evenly.
``-`` holds a note, also over the bar line, and ``.`` is a rest. Any other sign is a strike, whose meaning is up to the
player, but for ``>``: that takes the next chord early if it comes within an eighth note.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from chordnet.synthesis.timeline import Stretch, Timeline
from chordnet.theory.chord import Chord
from chordnet.theory.progression import Metre

ACCENT = "X"
PUSH = ">"
_EIGHTH = Fraction(1, 2)


class Strike(NamedTuple):
    start: Fraction
    end: Fraction
    sign: str


class Passage(NamedTuple):
    """A sounding chord and its strikes, of which there is at least one."""

    chord: Chord
    end: Fraction
    strikes: list[Strike]


class Rhythm(NamedTuple):
    """A figure for each plain metre. A new chord is struck at once, unless the figure does so within ``wait`` beats."""

    figures: Mapping[Metre, str]
    wait: float = 0


@cache
def _bars_of(figure: str, metre: Metre) -> list[list[Strike]]:
    """Return the strikes of each bar, timed from its start."""
    bars = figure.split(" | ")
    steps = len(bars[0])
    step = metre.beats / steps
    strikes: list[list[Strike]] = [[] for _ in bars]
    for note in re.finditer(r"[^-.]-*", "".join(bars)):
        bar, place = divmod(note.start(), steps)
        strikes[bar].append(Strike(place * step, (place + len(note[0])) * step, note[0][0]))
    return strikes


def _strikes(rhythm: Rhythm, timeline: Timeline) -> Iterator[Strike]:
    """Yield the figures' strikes, up to the last chord."""
    for number, count in enumerate(timeline.counts):
        bars = _bars_of(rhythm.figures[count.metre], count.metre)
        for start, end, sign in bars[number % len(bars)]:
            if count.start + start < min(count.end, timeline.ending):
                yield Strike(count.start + start, count.start + end, sign)


def _owner(strike: Strike, timeline: Timeline) -> int:
    """Return the number of the stretch whose chord a strike plays."""
    number = bisect_right(timeline.stretches, strike.start, key=lambda stretch: stretch.start) - 1
    start, change, chord = timeline.stretches[number]
    is_early = strike.sign == PUSH and start < strike.start and change <= strike.start + _EIGHTH
    if is_early and chord and change < timeline.ending and timeline.stretches[number + 1].chord:
        return number + 1
    return number


def _passage(stretch: Stretch, strikes: list[Strike], wait: float) -> Passage:
    """See that the chord is heard in time, and that each strike ends by the next, or with the chord."""
    if not strikes or strikes[0].start - stretch.start > wait:
        strikes = [Strike(stretch.start, stretch.end, ACCENT), *strikes]
    stops = [*(strike.start for strike in strikes[1:]), stretch.end]
    fitted = [strike._replace(end=min(strike.end, stop)) for strike, stop in zip(strikes, stops)]
    return Passage(stretch.chord, stretch.end, fitted)


def passages(rhythm: Rhythm, timeline: Timeline) -> list[Passage]:
    """Return each sounding chord with its strikes. Those of a pickup and the last one are struck once, and held."""
    owned: list[list[Strike]] = [[] for _ in timeline.stretches]
    for strike in _strikes(rhythm, timeline):
        owned[_owner(strike, timeline)].append(strike)
    sounding = []
    for stretch, strikes, following in zip(timeline.stretches, owned, [*owned[1:], []]):
        if stretch.chord:
            end = min(stretch.end, following[0].start) if following else stretch.end
            sounding.append(_passage(stretch._replace(end=end), strikes, rhythm.wait))
    return sounding
