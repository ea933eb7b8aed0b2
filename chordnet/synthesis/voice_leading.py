"""Choosing among a chord's voicings so that the voices move least, by the engine's Viterbi."""

import math
import random
from collections.abc import Sequence

from chordnet.theory.chord import Chord
from chordnet.theory.voicing import voicings

_CENTRE = 58  # The hand is drawn back towards this note, lest it wander to one end of its range.


def lead_voices(chords: Sequence[Chord], size: int = 4, rng: random.Random | None = None) -> list[tuple[int, ...]]:
    """Return notes for each chord, and none for ``N``. With ``rng``, the first inversion is left to chance."""
    # Imported here, so that a command can list the styles without loading PyTorch.
    import torch

    from chordnet.inference import backends, chain

    choices = [voicings(chord, size) for chord in chords if chord]
    if not choices:
        return [() for _ in chords]
    if rng:
        choices[0] = (rng.choice(choices[0]),)
    most = max(map(len, choices))
    hands = torch.tensor([_hands(options, most, size) for options in choices], dtype=torch.float32)
    movement = (hands[:-1, :, None] - hands[1:, None]).abs().sum(-1)
    absent = torch.arange(most) >= torch.tensor([len(options) for options in choices])[:, None]
    comfort = (-0.1 * (hands.mean(-1) - _CENTRE).abs()).masked_fill(absent, -math.inf)
    with backends.briefly():
        path = chain.viterbi(torch.zeros(most), -movement, comfort[None]).path
    voiced = (options[index] for options, index in zip(choices, path[0].tolist()))
    return [next(voiced) if chord else () for chord in chords]


def _hands(options: Sequence[tuple[int, ...]], count: int, size: int) -> list[tuple[int, ...]]:
    """Return the upper voices of so many voicings. Missing voices repeat the bass, and missing voicings the first."""
    padded = [*options, *[options[0]] * (count - len(options))]
    return [(notes[:1] * size + notes)[1 - size :] for notes in padded]
