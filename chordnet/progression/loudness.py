"""Chords as loudness vectors: Equations 1 and 2 of Paiement, Eck and Bengio."""

from collections.abc import Sequence
from functools import cache

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.theory.chord import Chord
from chordnet.theory.notation import parse_chord
from chordnet.theory.voicing import voicing

HIGHEST_NOTE = 135  # About 20 kHz.
_NOTES = 144  # Whole octaves, to fold.
_SILENT = 1 << 20


@cache
def _lowest_harmonics() -> Int[Tensor, "fundamental note"]:
    """Return the lowest harmonic of each MIDI note that lands on each note. The last row is for no note."""
    harmonics = torch.arange(1, 2600, device="cpu")
    landed = torch.arange(128, device="cpu")[:, None] + (12 * harmonics.double().log2()).round().long()
    table = torch.full((129, _NOTES), _SILENT, device="cpu")
    table[:128].scatter_reduce_(1, landed.clamp_max(_NOTES - 1), harmonics.expand_as(landed), "amin")
    table[:, HIGHEST_NOTE + 1 :] = _SILENT
    return table


def winning_harmonics(chords: Sequence[Chord]) -> Int[Tensor, "chord note"]:
    """Return the harmonic that wins each note in Equation 1. It is the lowest one, whatever ρ is."""
    notes = [voicing(chord) for chord in chords]
    most = max(map(len, notes), default=0) + 1
    padded = torch.tensor([[*played, *[128] * (most - len(played))] for played in notes], device="cpu")
    return _lowest_harmonics()[padded.long().view(-1, most).clamp(0, 128)].amin(1)


class Loudness(nn.Module):
    """The strength of each pitch class in a chord, where harmonic h has loudness ρ^(h - 1)."""

    def __init__(self, rho: float = 0.97, learn: bool = True) -> None:
        super().__init__()
        if not 0 < rho < 1:
            raise ChordnetError(f"rho must be between 0 and 1, not {rho}")
        self.logit_rho = nn.Parameter(torch.tensor(rho, dtype=torch.float64).logit().float(), requires_grad=learn)

    @property
    def rho(self) -> Tensor:
        return self.logit_rho.clamp(-15, 15).sigmoid()

    def forward(self, harmonics: Int[Tensor, "chord note"]) -> Float[Tensor, "chord 12"]:
        loudness = ((harmonics - 1) * self.rho.log()).exp() * (harmonics < _SILENT)  # Equation 1
        return loudness.unflatten(-1, (-1, 12)).sum(-2)  # Equation 2


def chord_distance(first: str | Chord, second: str | Chord, rho: float = 0.97) -> float:
    """Return the Euclidean distance between the loudness vectors of two voicings or chord symbols."""
    chords = [parse_chord(first), parse_chord(second)]
    if not all(chords):
        raise ChordnetError("N.C. has no loudness, and so no distance")
    vectors = Loudness(rho, learn=False).double()(winning_harmonics(chords))
    return float((vectors[0] - vectors[1]).norm())
