"""A chart's details as tables of numbers, a row for each choice that the model of details makes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from chordnet.models.details.events import OFF_BEAT, Entrance, entrances, inner_beats
from chordnet.theory.chord import NO_FAMILY, Chord, family_number
from chordnet.theory.pitch import degree_semitones
from chordnet.theory.progression import Progression
from chordnet.theory.styles import metre_number

Change = tuple[int, int]  # The family numbers of a chord and of the next.


class Terms(NamedTuple):
    """Each table's first two columns are the chord of the chart that the row belongs to, and the mode."""

    points: Tensor  # The metre, the half of the bar, the point, whether the next slot differs, whether a chord comes.
    passing: Tensor  # The families of the slot, of the next slot, and of the chord between.
    restating: Tensor  # The half of the bar, and whether a family that goes on gets another colour or bass.
    # The family and the next chord's; the colour, whether it is a known one, and the bass; how often that change has
    # been played so before, and how often at all.
    chords: Tensor


def sounding_changes(entered: Sequence[Entrance]) -> list[tuple[int, Chord, Change]]:
    """Return each chord that differs from the one before, with its index, and the change from it to the next."""
    sounds = [entrance.chord.sound[:3] for entrance in entered]
    firsts = [index for index, sound in enumerate(sounds) if not index or sound != sounds[index - 1]]
    families = [*(family_number(entered[index].chord) for index in firsts), NO_FAMILY]
    changes = zip(firsts, families, families[1:])
    return [(index, entered[index].chord, (this, following)) for index, this, following in changes if this != NO_FAMILY]


def _chord_rows(entered: Sequence[Entrance], colour_of: Callable[[Chord], tuple[int, bool]]) -> list[tuple]:
    rows = []
    seen: dict[Change, Counter] = defaultdict(Counter)
    for index, chord, change in sounding_changes(entered):
        ways = seen[change]
        rows.append((index, *change, *colour_of(chord), degree_semitones(chord.bass), ways[chord.sound], ways.total()))
        ways[chord.sound] += 1
    return rows


def _restating_rows(entered: Sequence[Entrance], owners: Sequence[int], per_bar: int) -> list[tuple]:
    rows = []
    for slot, owner in enumerate(owners[1:], 1):
        chord = entered[owner].chord
        comes_in_here = entered[owner].slot == slot
        before = entered[owner - comes_in_here].chord
        if chord and family_number(before) == family_number(chord):
            rows.append((owner, slot % per_bar, before.sound != chord.sound))
    return rows


def terms_of(chart: Progression, per_bar: int, colour_of: Callable[[Chord], tuple[int, bool]]) -> Terms:
    entered = list(entrances(chart, per_bar))
    owners = chart.slot_chords(per_bar)
    families = [*(family_number(entered[owner].chord) for owner in owners), NO_FAMILY]  # Slot -1 has none either.
    beats = inner_beats(chart.metre, per_bar)
    metre = metre_number(chart.metre)

    def point(slot: int, kind: int, index: int, is_taken: bool) -> tuple:
        return index, metre, slot % per_bar, kind, families[slot] != families[slot + 1], is_taken

    points = []
    passing = []
    taken = set()
    for index, (chord, slot, offset, _) in enumerate(entered):
        is_new = chord.sound != entered[index - 1].chord.sound if index else bool(chord)
        if entered[index].is_between_slots and is_new:
            taken.add((slot, offset if offset in beats else None))
            points.append(point(slot, beats.get(offset, OFF_BEAT), index, True))
            passing.append((index, families[slot], families[slot + 1], family_number(chord)))
    for slot, owner in enumerate(owners):
        places = [*beats.items(), (None, OFF_BEAT)]
        points += [point(slot, kind, owner, False) for offset, kind in places if (slot, offset) not in taken]

    minor = chart.tonality.minor
    tables = (points, passing, _restating_rows(entered, owners, per_bar), _chord_rows(entered, colour_of))
    with_mode = [[(index, minor, *rest) for index, *rest in rows] for rows in tables]
    return Terms(*(torch.tensor(rows, dtype=torch.long).view(-1, size) for rows, size in zip(with_mode, (7, 5, 4, 9))))
