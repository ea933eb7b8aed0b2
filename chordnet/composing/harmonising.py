"""Chords under a melody, whose notes are evidence for the chord of each slot."""

from itertools import accumulate

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.composing.slots import Slotted, check_draws, composing, generator_for, sounding, written
from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.models.protocol import ProgressionModel, exact
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.key import Key
from chordnet.theory.notes import Score
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Held, Progression

# How often a melody rests on a note, beside a chord tone: one a tone above a chord tone is a usable tension.
_TENSION, _SEVENTH, _CLASH = 0.15, 0.2, 0.03
_STRENGTH = 1.2  # The independent notes that a slot's worth of melody counts as.
# Untempered, a model explains any pentatonic tune as one long modal vamp.
_TEMPERATURE = 1.4
_HOME = 2.3  # In nats, the reward for starting on the tonic, and for ending there.


def _note_log_probs(chord: Chord) -> list[float]:
    def weight(note: int) -> float:
        if note in chord.pitch_classes:
            return _SEVENTH if (note - pitch_class(chord.root)) % 12 > 9 else 1.0
        if (note - 2) % 12 in chord.pitch_classes and (note - 1) % 12 not in chord.pitch_classes:
            return _TENSION
        return _CLASH

    weights = np.array([weight(note) for note in range(12)])
    return np.log(weights / weights.sum()).tolist()


def empty_chart(melody: Score) -> Progression:
    if not melody.notes:
        raise ChordnetError("the melody has no notes")
    bars = tuple((Held(NO_CHORD, length),) for length in melody.bar_lengths(melody.end - 0.02))
    return Progression(bars, Key(), melody.metre, melody.title, melody.tempos[0][1] if melody.tempos else None)


def slot_chroma(melody: Score, slotted: Slotted) -> Float[Tensor, "slot 12"]:
    """Return how much of each slot each pitch class takes. The note at the slot's start counts for more."""
    length = float(slotted.slot_beats)
    bar_lines = [0.0, *accumulate(float(held.beats) for held in slotted.chords)]
    starts = np.concatenate([bar_lines[bar] + length * np.arange(stop - first) for bar, first, stop in slotted.spans])
    chroma = np.zeros((len(starts), 12), np.float32)
    for note in melody.notes:
        near = slice(max(0, np.searchsorted(starts, note.start) - 1), np.searchsorted(starts, note.end))
        beats_shared = np.minimum(note.end, starts[near] + length) - np.maximum(note.start, starts[near])
        overlap = beats_shared.clip(0) / length
        opens_slot = (overlap > 0.1) & (note.start <= starts[near] + 0.05)
        chroma[near, note.pitch % 12] += overlap + 0.3 * opens_slot
    return torch.from_numpy(chroma / np.maximum(1, chroma.sum(1, keepdims=True) / 1.3))


def evidence(model: ProgressionModel, chroma: Tensor, key: Key) -> Float[Tensor, "slot chord"]:
    table = torch.tensor([_note_log_probs(chord) for chord in model.vocabulary])
    return to_device(_STRENGTH * chroma.roll(-pitch_class(key.tonic), 1) @ table.T, model.device) + sounding(model)


def _likeliest(model: ProgressionModel, posterior: Float[Tensor, "slot chord"]) -> Int[Tensor, "slot"]:
    """Choose the root and the third first, as their probability is spread over several chords."""
    numbers = [2 * pitch_class(chord.root) + (3 in chord.intervals) for chord in model.vocabulary]
    triads = to_device(torch.tensor(numbers), model.device)
    best = posterior.new_zeros(len(posterior), 24).index_add_(1, triads, posterior).argmax(1, keepdim=True)
    return (posterior * (triads == best)).argmax(1)


def melody_key(model: ProgressionModel, melody: Score, chroma: Tensor) -> Key:
    """Return the key in which the model best explains the melody, and it comes to rest.

    A file's signature narrows the choice to two keys, unless it is the empty one that programs write by default.
    """
    keys = [Key.of(tonic, minor) for minor in (False, True) for tonic in range(12)]
    if melody.key and melody.key.signature:
        keys = [Key(melody.key.signature), Key(melody.key.signature + 3, True)]
    scores = []
    for minor in (False, True):
        view = exact(model.conditioned(minor, melody.metre), "harmonise a melody")
        weights = torch.stack([evidence(view, chroma[-64:], key) for key in keys if key.minor == minor])
        scores += view.log_evidence(weights).tolist()
    last_pitch = max(melody.notes, key=lambda note: (note.end, note.pitch)).pitch
    rests_on_tonic = [pitch_class(key.tonic) == last_pitch % 12 for key in keys]
    fits = [score + 3 * rests - 1.5 * key.minor for key, score, rests in zip(keys, scores, rests_on_tonic)]
    return keys[int(np.argmax(fits))]


@composing()
def harmonise(
    model: ProgressionModel, melody: Score, key: Key | None = None, n: int | None = None, seed: int | None = None
) -> list[Progression]:
    """Return n exact samples given the melody or, if n is None, the most probable chord for each slot."""
    chart = empty_chart(melody)
    chroma = slot_chroma(melody, Slotted(model, chart))
    slotted = Slotted(model.tempered(_TEMPERATURE), chart, key or melody_key(model, melody, chroma))
    view = exact(slotted.model, "harmonise a melody")
    home = Key(0, slotted.key.minor)
    weights = evidence(view, chroma, slotted.key)[None]
    reward = to_device(_HOME * torch.tensor([home.is_tonic(chord) for chord in view.vocabulary]), view.device)
    for slot in {0, len(chroma) - 1}:
        weights[0, slot] += reward
    if n is None:
        drawn = _likeliest(view, view.marginals(weights)[0])[None]
    else:
        check_draws(n, len(chroma))
        drawn = view.draw(weights, n, generator_for(seed))[0]
    # No colours, as they know nothing of the melody and might clash with it.
    return [slotted.rewritten(row) for row in written(view, drawn, slotted.key, None)]
