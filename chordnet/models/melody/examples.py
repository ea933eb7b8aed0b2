"""What the melody encoder learns from: lead sheets, and charts under melodies that are made up from their bars."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.models.melody import kind_of
from chordnet.models.melody.features import DENSITY, IS_MADE_UP, Heard, hear, profile_of, slot_places
from chordnet.models.melody.keys import as_written
from chordnet.models.melody.network import KINDS
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.notating import score_of
from chordnet.theory.notes import Score
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Metre, Progression

_ENOUGH_BARS = 5  # To choose among. With fewer, a made-up melody would give its chords away by rote.


class Example(NamedTuple):
    """A tune, moved to C. ``heard`` knows its signature, and ``keys_if_stated`` its tonic and mode too."""

    heard: Heard
    keys_if_stated: Float[Tensor, "slot 12 feature"]
    chords: Float[Tensor, "slot root kind"]  # Each chord's share of the slot.
    minor: bool
    metre: Metre


def _chord_shares(chart: Progression, per_bar: int) -> Float[Tensor, "slot root kind"]:
    """The pickup's row is empty."""
    ends = torch.tensor(list(accumulate(float(held.beats) for held in chart.chords)))
    begins = torch.cat([torch.zeros(1), ends[:-1]])
    lines = torch.tensor([0.0, *(place.start for place in slot_places(chart, per_bar)), float(ends[-1])])
    overlaps = (ends.minimum(lines[1:, None]) - begins.maximum(lines[:-1, None])).clamp_min(0)
    overlaps[0] = 0
    classes = torch.zeros(len(ends), 12, len(KINDS))
    for row, (chord, _) in zip(classes, chart.chords):
        if chord:
            row[pitch_class(chord.root), kind_of(chord)] = 1
    return torch.tensordot(overlaps / float(chart.metre.beats / per_bar), classes, 1)


def _example(melody: Score, chart: Progression, key: Key, per_bar: int) -> Example:
    down = -pitch_class(key.tonic)
    heard = hear(melody, chart, per_bar)
    moved = heard._replace(
        pitch_classes=(heard.pitch_classes + down) % 12,
        keys=heard.keys.roll(down, -2),
        profile=heard.profile.roll(down, -2),
    )
    named = as_written(key, melody)
    keys_if_stated = hear(replace(melody, notes=()), chart, per_bar, named if named == key else key).keys
    chords = _chord_shares(chart, per_bar)
    return Example(moved, keys_if_stated.roll(down, -2), chords.roll(down, -2), key.minor, chart.metre)


def true_key(sheet: LeadSheet) -> Key:
    """Sources give a wrong or a bare signature at times, so the chords decide if the melody ends on their tonic."""
    melody = score_of(sheet).melody()
    inferred = replace(sheet.outline, key=None).tonality
    ends_on_it = max(melody.notes).pitch % 12 == pitch_class(inferred.tonic)
    return inferred if not sheet.key or (ends_on_it and not melody.key_changes) else sheet.key


def example_of(sheet: LeadSheet, per_bar: int) -> Example:
    return _example(score_of(sheet).melody(), sheet.outline, true_key(sheet), per_bar)


class _Bar(NamedTuple):
    """The melody of a bar of two slots, and the root that it was first heard over."""

    notes: Float[Tensor, "2 note feature"]
    pitch_classes: Int[Tensor, "2 note"]
    root: int


def _contexts(example: Example) -> list[tuple[int, list[tuple]]]:
    """Describe each bar's chords, from the most to the least closely, beside the number of its first slot."""
    alike = {"maj": "maj7", "maj6": "maj7", "min": "min7", "min6": "min7"}
    numbers = example.chords.flatten(1).argmax(1).tolist()
    roots = [number // len(KINDS) for number in [*numbers, numbers[-1]]]
    kinds = [KINDS[number % len(KINDS)] for number in numbers]
    families = [alike.get(kind, kind) for kind in kinds]
    contexts = []
    for first, second in list(pairwise(range(1, len(numbers))))[::2]:
        on_any_root = (families[first], (roots[second] - roots[first]) % 12, families[second])
        in_key = (*on_any_root, roots[first], example.minor)
        contexts.append((first, [(*in_key, roots[second + 1]), in_key, on_any_root, on_any_root[:1], ()]))
    return contexts


def _root_at(example: Example, slot: int) -> int:
    return int(example.chords[slot].sum(1).argmax())


class Patchwork:
    """Makes up melodies for charts, from bars that real tunes have over like chords.

    Charts are ten times as plentiful as lead sheets, so this shows the encoder far more progressions.
    """

    def __init__(self, tunes: Sequence[Example]) -> None:
        """The tunes have two slots to a bar."""
        bars: dict[tuple, dict[tuple, _Bar]] = defaultdict(dict)
        for tune in tunes:
            for slot, contexts in _contexts(tune):
                both = slice(slot, slot + 2)
                bar = _Bar(tune.heard.notes[both], tune.heard.pitch_classes[both], _root_at(tune, slot))
                identity = (bar.root, *bar.pitch_classes.flatten().tolist())
                for context in contexts:
                    bars[context][identity] = bar
        self.bars = {context: list(distinct.values()) for context, distinct in bars.items()}

    def _choices(self, contexts: list[tuple]) -> list[_Bar]:
        plentiful = (context for context in contexts if len(self.bars.get(context, ())) >= _ENOUGH_BARS)
        return self.bars[next(plentiful, ())]

    def __call__(self, chart: Example) -> Example:
        notes = chart.heard.notes.clone()
        pitch_classes = chart.heard.pitch_classes.clone()
        for slot, contexts in _contexts(chart):
            bar = random.choice(self._choices(contexts))
            notes[slot : slot + 2] = bar.notes
            pitch_classes[slot : slot + 2] = (bar.pitch_classes + _root_at(chart, slot) - bar.root) % 12
        places = chart.heard.places.clone()
        places[:, IS_MADE_UP] = 1
        places[:, DENSITY] = 0
        heard = Heard(notes, pitch_classes, places, chart.heard.keys, profile_of(notes[..., 0], pitch_classes))
        return chart._replace(heard=heard)


def without_melody(chart: Progression) -> Example:
    """Return a chart in two slots to a bar, for a ``Patchwork`` to give it a melody."""
    return _example(Score((), key=chart.tonality), chart, chart.tonality, 2)
