"""A progression as played: bars of chords, with durations in quarter-note beats."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, groupby
from typing import NamedTuple

from chordnet.errors import ChordnetError
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.key import Key, infer_key
from chordnet.theory.spelling import spelled

MAX_BARS = 20_000


def check_size(bars: int) -> None:
    if not bars:
        raise ChordnetError("there are no chords")
    if bars > MAX_BARS:
        raise ChordnetError(f"more than {MAX_BARS:,} bars")


def check_tempo(tempo: float | None) -> None:
    if tempo is not None and not 4 <= tempo <= 1000:
        raise ChordnetError(f"a tempo of {tempo:g} is not between 4 and 1000 beats a minute")


@lru_cache(256)
def _bar_length(top: int, unit: int) -> Fraction:
    return Fraction(4 * top, unit)


class Metre(NamedTuple):
    top: int = 4
    unit: int = 4

    @classmethod
    def parse(cls, text: "str | Metre") -> "Metre":
        if isinstance(text, Metre):
            return text
        plain = {"C": "4/4", "C|": "2/2"}.get(text.strip(), text.strip())
        match = re.fullmatch(r"([1-9]\d?)\s*/\s*(1|2|4|8|16|32|64)", plain)
        if not match:
            raise ChordnetError(f"{text!r} is not a metre; write it like 3/4")
        return cls(int(match[1]), int(match[2]))

    @property
    def beats(self) -> Fraction:
        """The length of a bar in quarter notes."""
        return _bar_length(self.top, self.unit)

    @property
    def pulse(self) -> Fraction:
        """The length of the beat that one would tap: dotted in 6/8, and a quarter note in 2/2."""
        if self.unit >= 8 and self.top % 3 == 0:
            return Fraction(12, self.unit)
        return min(Fraction(1), Fraction(4, self.unit))

    @property
    def slots(self) -> int:
        """The slots that a model cuts a bar into: two where it has two halves (4/4, 12/8), otherwise one."""
        return 2 if self.top % 2 == 0 and self.beats >= 4 else 1

    def fitted(self, beats: Fraction) -> "Metre":
        """Return this metre or, for a bar of another length, the nearest plain one."""
        if beats == self.beats:
            return self
        unit = next((unit for unit in (4, 8, 16, 32) if (beats * unit / 4).denominator == 1), 32)
        return Metre(min(99, max(1, round(beats * unit / 4))), unit)

    def __str__(self) -> str:
        return f"{self.top}/{self.unit}"


@lru_cache(256)
def shares(count: int, metre: Metre) -> tuple[Fraction, ...]:
    """Divide a bar among cells: evenly, or in whole beats with the spare ones first, as in 2 + 1 + 1."""
    if count == 1:
        return (metre.beats,)
    pulses = metre.top // 3 if metre.top in (6, 9, 12) and count <= metre.top // 3 else metre.top
    if count > pulses:
        return (metre.beats / count,) * count
    return tuple(metre.beats * (pulses // count + (cell < pulses % count)) / pulses for cell in range(count))


class Held[Content](NamedTuple):
    """A chord, or on a lead sheet perhaps a gap, and how long it lasts."""

    chord: Content
    beats: Fraction


Bar = tuple[Held[Chord], ...]


def bar_beats(bar: Iterable[Held]) -> Fraction:
    first, *others = [held.beats for held in bar] or [Fraction(0)]
    return sum(others, first)


def merged(chords: Iterable[Held]) -> Bar:
    """Join neighbours that are the same chord."""
    return tuple(Held(chord, bar_beats(tuple(run))) for chord, run in groupby(chords, lambda held: held.chord))


@lru_cache(1024)
def _sounding_at_slots(rhythm: tuple[tuple[int, int], ...], metre: Metre, per_bar: int) -> tuple[int, ...]:
    """Return which of a bar's chords each slot starts on. Their lengths come as ratios, which are quick to look up."""
    ends = list(accumulate(Fraction(*beats) for beats in rhythm))
    slot_beats = metre.beats / per_bar
    slots = max(1, round(ends[-1] / slot_beats))
    return tuple(bisect_right(ends, slot * slot_beats) for slot in range(slots))


@dataclass(frozen=True)
class Progression:
    """Bars in playing order. A bar may be longer or shorter than the metre says, as a pickup is."""

    bars: tuple[Bar, ...]
    key: Key | None = None
    metre: Metre = Metre()  # noqa: RUF009
    title: str = ""
    tempo: float | None = None

    def __post_init__(self) -> None:
        check_size(len(self.bars))
        check_tempo(self.tempo)

    @classmethod
    def from_slots(cls, slots: Sequence[Chord], key: Key, metre: Metre, per_bar: int) -> "Progression":
        """Put a chord for each slot into bars."""
        lengths = [count * metre.beats / per_bar for count in range(per_bar + 1)]
        bars = [groupby(slots[start : start + per_bar]) for start in range(0, len(slots), per_bar)]
        return cls(tuple(tuple(Held(chord, lengths[len(list(run))]) for chord, run in bar) for bar in bars), key, metre)

    @property
    def chords(self) -> list[Held[Chord]]:
        """Every chord in turn, with its length."""
        return [held for bar in self.bars for held in bar]

    @property
    def tonality(self) -> Key:
        """The written key, or else the inferred one."""
        return self.key or infer_key([(held.chord, float(held.beats)) for held in self.chords])

    def spelled(self) -> "Progression":
        """Return the progression with its chords spelled for their places in its key."""
        chords = [held.chord for held in self.chords]
        respelled = iter(spelled(chords, [self.tonality] * len(chords)))
        return replace(self, bars=tuple(tuple(Held(next(respelled), beats) for _, beats in bar) for bar in self.bars))

    def in_key(self, key: Key) -> "Progression":
        """Transpose to the tonic of ``key``. The mode stays."""
        old = self.tonality
        new = replace(old, tonic=key.tonic).playable()
        fifths = new.tonic - old.tonic
        bars = tuple(tuple(Held(chord.transposed(fifths), beats) for chord, beats in bar) for bar in self.bars)
        return replace(self, bars=bars, key=new).spelled()

    def slot_chords(self, per_bar: int | None = None) -> list[int]:
        """Return, for each slot, the index into ``chords`` of the one that sounds as the slot starts.

        Every bar line starts a slot. A pickup takes none, unless it is all that there is.
        """
        indices = []
        chords_before = 0
        for number, bar in enumerate(self.bars):
            is_pickup = number == 0 and len(self.bars) > 1 and bar_beats(bar) < self.metre.beats
            if not is_pickup:
                rhythm = tuple(held.beats.as_integer_ratio() for held in bar)
                places = _sounding_at_slots(rhythm, self.metre, per_bar or self.metre.slots)
                indices += [chords_before + place for place in places]
            chords_before += len(bar)
        return indices

    def slots(self, per_bar: int | None = None) -> list[Chord]:
        """Return the chord at the start of each slot, moved to C."""
        chords = self.chords
        tonic = self.tonality.tonic
        moved = {chord: chord.transposed(-tonic) for chord in {held.chord for held in chords}}
        return [moved[chords[index].chord] for index in self.slot_chords(per_bar)]

    def between_slots(self, per_bar: int | None = None) -> list[tuple[int, Chord]]:
        """Return the chords that no slot starts on, each with the number of its bar."""
        heard = set(self.slot_chords(per_bar))
        numbered = [(number, held.chord) for number, bar in enumerate(self.bars, 1) for held in bar]
        return [(number, chord) for index, (number, chord) in enumerate(numbered) if chord and index not in heard]


def into_bars(changes: Iterable[tuple[Fraction, Chord]], lengths: Iterable[Fraction]) -> tuple[Bar, ...]:
    """Cut chords, each with the beat that it starts on, into bars of the given lengths."""
    ordered = sorted(dict(changes).items())
    starts = [start for start, _ in ordered]
    bars = []
    begin = Fraction(0)
    for length in lengths:
        end = begin + length
        first, last = bisect_right(starts, begin), bisect_right(starts, end)
        inside = [(begin, ordered[first - 1][1] if first else NO_CHORD)]
        inside += [change for change in ordered[first:last] if change[0] < end]
        stops = [start for start, _ in inside[1:]] + [end]
        bars.append(merged(Held(chord, stop - start) for (start, chord), stop in zip(inside, stops)))
        begin = end
    return tuple(bars)
