"""The colours that players give a plain chord: 7♭9 before a minor chord, 13 or 9 before a major one."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.theory.chord import FAMILIES, Chord
from chordnet.theory.harte import parse_harte
from chordnet.theory.pitch import pitch_class

_KINDS = (*FAMILIES, "N")


def describe(chords: Sequence[Chord]) -> Int[Tensor, "chord 2"]:
    """Return each chord's root in semitones, and the number of its family."""
    return torch.tensor([[pitch_class(chord.root), _KINDS.index(chord.family)] for chord in chords])


class Colours(nn.Module):
    """Log-linear P(colour | family, mode, root in the key, interval to the next chord, its family)."""

    families: Tensor

    def __init__(self, qualities: Sequence[str]) -> None:
        super().__init__()
        self.chords = [parse_harte(f"C:{quality}") for quality in qualities]
        self.register_buffer("families", describe(self.chords)[:, 1], persistent=False)
        size = len(qualities)
        self.base = nn.Parameter(torch.zeros(size))
        self.by_root = nn.Parameter(torch.zeros(2, 12, size))
        self.by_next = nn.Parameter(torch.zeros(12, len(_KINDS), size))

    def forward(
        self, described: Int[Tensor, "*batch 2"], following: Int[Tensor, "*batch 2"], minor: Tensor | int
    ) -> Float[Tensor, "*batch colour"]:
        interval = (following[..., 0] - described[..., 0]) % 12
        logits = self.base + self.by_root[minor, described[..., 0]] + self.by_next[interval, following[..., 1]]
        return logits.masked_fill(self.families != described[..., 1, None], -math.inf).log_softmax(-1)
