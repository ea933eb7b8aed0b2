"""A melody as the encoder hears it: the notes of each slot, and where the slot lies in the tune.

The first row is the slot before the first bar line, which holds any pickup. Pitch classes are those that sound.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.theory.key import Key
from chordnet.theory.notes import Note, Score
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Progression, bar_beats

NOTE_FEATURES = 32
PLACE_FEATURES = 28
IS_MADE_UP = 0  # The feature of a place that marks a melody which was put together for training.
DENSITY = 1  # And the one that says how many notes a tune has to a slot.
KEY_FEATURES = 3
PROFILE_FEATURES = 3
_MOST_NOTES = 8  # In a slot. The longest are kept.
_INSTANT = 0.02  # In beats.
_INTERVAL_BOUNDS = (-4, -2, -1, 0, 1, 2, 3, 5)  # In semitones, between leaps, thirds, tones and semitones either way.


class Heard(NamedTuple):
    """A note's first feature is its share of the slot, which is 0 where a slot has fewer notes than others."""

    notes: Float[Tensor, "*batch slot note feature"]
    pitch_classes: Int[Tensor, "*batch slot note"]
    places: Float[Tensor, "*batch slot feature"]
    keys: Float[Tensor, "*batch slot 12 feature"]  # The signature's major tonic; a stated major tonic; a minor one.
    profile: Float[Tensor, "*batch 12 feature"]  # Each pitch class's share of the tune; its first note; its last.

    @property
    def shares(self) -> Float[Tensor, "*batch slot note"]:
        return self.notes[..., 0]


class Place(NamedTuple):
    """A slot's bar, its number in that bar, and its start in beats."""

    bar: int
    number: int
    start: float


def slot_places(chart: Progression, per_bar: int) -> list[Place]:
    bar_of = [number for number, bar in enumerate(chart.bars) for _ in bar]
    slots_in = Counter(bar_of[owner] for owner in chart.slot_chords(per_bar))
    bar_lines = [0.0, *accumulate(float(bar_beats(bar)) for bar in chart.bars)]
    length = float(chart.metre.beats / per_bar)
    return [
        Place(bar, number, bar_lines[bar] + length * number)
        for bar, count in slots_in.items()
        for number in range(count)
    ]


def _one_hot(index: int | None, size: int) -> list[float]:
    return [index == other for other in range(size)]


def _interval(first: Note | None, second: Note | None) -> list[float]:
    kind = bisect_right(_INTERVAL_BOUNDS, second.pitch - first.pitch) if first and second else None
    return _one_hot(kind, len(_INTERVAL_BOUNDS) + 1)


def _in_its_line(notes: list[Note], pulse: float) -> list[list[float]]:
    """Describe each note by its length and height, and by how it is reached and left."""
    middle = fmean(note.pitch for note in notes) if notes else 0
    return [
        [
            math.log2(max(note.end - note.start, _INSTANT) / pulse) / 2,
            (note.pitch - middle) / 12,
            not before or note.start - before.end > pulse / 2,
            not after or after.start - note.end > pulse / 2,
            *_interval(before, note),
            *_interval(note, after),
        ]
        for before, note, after in zip([None, *notes], notes, [*notes[1:], None])
    ]


def _in_its_slot(begins: float, ends: float, length: float, pulse: float) -> list[float]:
    """Describe a note that begins and ends so many beats after the start of a slot."""
    first = max(begins, 0)
    last = min(ends, length)
    pulses_covered = math.ceil(last / pulse - _INSTANT) - math.ceil(first / pulse - _INSTANT)
    return [
        (last - first) / length,
        (last - first) / (ends - begins),
        first / length,
        last / length,
        pulses_covered * pulse / length,
        abs(begins) < _INSTANT,
        begins < -_INSTANT,
        abs(ends - length) < _INSTANT,
        ends > length + _INSTANT,
        abs(math.remainder(begins, pulse)) < _INSTANT,
    ]


def _slot_notes(notes: list[Note], starts: list[float], length: float, pulse: float) -> tuple[Tensor, Tensor]:
    """Return the features and the pitch classes of each slot's notes."""
    stops = [min(start + length, following) for start, following in zip(starts, [*starts[1:], math.inf])]
    slots: list[list[list[float]]] = [[] for _ in starts]
    for note, in_line in zip(notes, _in_its_line(notes, pulse)):
        for slot in range(bisect_right(stops, note.start + _INSTANT), bisect_left(starts, note.end - _INSTANT)):
            in_slot = _in_its_slot(note.start - starts[slot], note.end - starts[slot], length, pulse)
            slots[slot].append([*in_slot, *in_line, note.pitch % 12])
    silence = [[0.0] * (NOTE_FEATURES + 1)] * _MOST_NOTES
    table = torch.tensor([[*sorted(rows, reverse=True), *silence][:_MOST_NOTES] for rows in slots])
    return table[..., :-1], table[..., -1].long()


def _place_features(chart: Progression, places: list[Place], per_bar: int, notes: int) -> Float[Tensor, "slot feature"]:
    metre = chart.metre
    whole_tune = [
        False,
        math.log2(1 + notes / len(places)) - 2,
        metre.pulse > 1,
        metre.top % 3 == 0 and metre.top % 2 == 1,
        metre.top == 2,
        math.log2(metre.beats / metre.pulse / per_bar) - 1,
    ]
    first_bar = places[1].bar
    last_bar = places[-1].bar
    rows = []
    for bar, number, _ in places:
        bars_before = bar - first_bar
        bars_after = last_bar - bar
        in_bar = [number == 0, 2 * number == per_bar, number == per_bar - 1]
        from_start = [bars_before == 0, bars_before % 2, bars_before // 8 % 4 == 2, *_one_hot(bars_before % 8, 8)]
        from_end = [*_one_hot(bars_after, 4), *_one_hot(bars_after % 4, 4)]
        rows.append([*whole_tune, *in_bar, *from_start, *from_end])
    return torch.tensor(rows, dtype=torch.float32)


def _key_features(melody: Score, starts: list[float], stated: Key | None) -> Float[Tensor, "slot 12 feature"]:
    features = torch.zeros(len(starts), 12, KEY_FEATURES)
    opening = stated or melody.key
    for beat, key in [(-math.inf, opening), *melody.key_changes]:
        slot = bisect_left(starts, beat - _INSTANT)
        if key:
            features[slot:] = 0
            features[slot:, pitch_class(key.signature), 0] = 1
        if stated and key == stated:
            features[slot:, pitch_class(stated.tonic), 1 + stated.minor] = 1
    return features


def profile_of(
    shares: Float[Tensor, "slot note"], pitch_classes: Int[Tensor, "slot note"]
) -> Float[Tensor, "12 feature"]:
    """A slot's longest note comes first, and stands for the slot at either end of the tune."""
    profile = torch.zeros(12, PROFILE_FEATURES)
    longest = pitch_classes[shares[:, 0] > 0, 0]
    if len(longest):
        held = pitch_classes.flatten().bincount(shares.flatten(), minlength=12)
        profile[:, 0] = 2 * (held / held.sum()).sqrt()
        profile[longest[0], 1] = 1
        profile[longest[-1], 2] = 1
    return profile


def hear(melody: Score, chart: Progression, per_bar: int, stated: Key | None = None) -> Heard:
    """Cut a melody at the slots of its chart. Of the melody's own key only the signature is used."""
    length = float(chart.metre.beats / per_bar)
    places = slot_places(chart, per_bar)
    places.insert(0, Place(places[0].bar - 1, per_bar - 1, places[0].start - length))
    starts = [place.start for place in places]
    notes = sorted(note for note in melody.notes if note.end > note.start)
    features, pitch_classes = _slot_notes(notes, starts, length, float(chart.metre.pulse))
    return Heard(
        features,
        pitch_classes,
        _place_features(chart, places, per_bar, len(notes)),
        _key_features(melody, starts, stated),
        profile_of(features[..., 0], pitch_classes),
    )
