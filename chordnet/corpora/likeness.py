"""How much of a tune is found in others, in any key: for keeping test tunes out of training, and spotting copies."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from chordnet.theory.chord import FAMILIES, FAMILY_CHORDS, NO_FAMILY, Chord, family_number

WINDOW = 32
_COMPARED_AT_ONCE = 1 << 19
Windows = Int[np.ndarray, "window slot"]


def windows(slots: Sequence[Chord], hop: int) -> Windows:
    """Return the last 32 slots, and those that start every ``hop`` slots, by their roots and families."""
    numbers = np.array([family_number(chord) for chord in slots])
    last = len(slots) - WINDOW
    starts = sorted({*range(0, last, hop), last}) if last >= 0 else []
    return numbers[np.array(starts, dtype=int)[:, None] + np.arange(WINDOW)]


def most_shared(tunes: Sequence[Windows], others: Sequence[Windows]) -> list[int]:
    """Return, for each tune, the most slots that one of its windows shares with one of the others', in some key."""
    known = np.unique(np.concatenate(others), axis=0)
    moved = [np.where(known == NO_FAMILY, known, (known + len(FAMILIES) * up) % NO_FAMILY) for up in range(12)]
    in_every_key = np.concatenate(moved).T
    has_chord = (in_every_key[:, None] == np.arange(len(FAMILY_CHORDS))[:, None]).view(np.uint8)

    queries = np.concatenate(tunes)
    best = np.zeros(len(queries), int)
    at_once = max(1, _COMPARED_AT_ONCE // max(1, in_every_key.shape[1]))
    for first in range(0, len(queries), at_once):
        part = queries[first : first + at_once]
        shared = np.zeros((len(part), in_every_key.shape[1]), np.uint8)
        for slot in range(WINDOW):
            shared += has_chord[slot, part[:, slot]]
        best[first : first + at_once] = shared.max(1, initial=0)
    by_tune = np.split(best, np.cumsum([len(tune) for tune in tunes])[:-1])
    return [int(counts.max(initial=0)) for counts in by_tune]
