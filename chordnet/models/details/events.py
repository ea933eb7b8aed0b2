"""What a chart says beyond its slots' families: each chord's colour and bass, and the chords between the slots."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from chordnet.theory.chord import Chord
from chordnet.theory.progression import Metre, Progression

# Where in a slot a chord may come in: between beats, on a beat, or on the last one.
OFF_BEAT, BEAT, LAST_BEAT = POINTS = range(3)


@lru_cache(256)
def inner_beats(metre: Metre, per_bar: int) -> dict[Fraction, int]:
    """Return the beats of a slot after its first, by how far into it they are, each with its kind of point."""
    length = metre.beats / per_bar
    offsets = [beat * metre.pulse for beat in range(1, int(length / metre.pulse))]
    return {offset: LAST_BEAT if offset == offsets[-1] else BEAT for offset in offsets}


class Entrance(NamedTuple):
    """A chord of a chart, in C. ``slot`` is the one that it comes in during, or -1 in a pickup."""

    chord: Chord
    slot: int
    offset: Fraction
    has_slot: bool  # Whether any slot starts on it.

    @property
    def is_between_slots(self) -> bool:
        return bool(self.offset) or self.slot < 0


def entrances(chart: Progression, per_bar: int) -> Iterator[Entrance]:
    """Yield one for each of the chart's chords."""
    length = chart.metre.beats / per_bar
    tonic = chart.tonality.tonic
    owners = chart.slot_chords(per_bar)
    heard = set(owners)
    slot = -1
    index = 0
    for bar in chart.bars:
        first_slot = slot + 1
        beat = Fraction(0)
        for chord, beats in bar:
            starts_slot = index in heard and (slot < 0 or beat == (slot + 1 - first_slot) * length)
            at = slot + starts_slot
            yield Entrance(chord.transposed(-tonic), at, beat - (at - first_slot) * length, index in heard)
            while slot + 1 < len(owners) and owners[slot + 1] == index:
                slot += 1
            beat += beats
            index += 1
