"""Chords as loudness vectors: Equations 1 and 2 of Paiement, Eck and Bengio."""

from collections.abc import Sequence
from functools import cache

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.inference.precision import working_type
from chordnet.theory.chord import Chord
from chordnet.theory.notation import parse_chord
from chordnet.theory.voicing import voicing

HIGHEST_NOTE = 135  # About 20 kHz.
KEYS = 128
NO_NOTE = KEYS
_HEARD = 144  # Whole octaves, to fold.
_SILENT = 1 << 20


@cache
def _lowest_harmonics() -> Int[Tensor, "fundamental heard"]:
    """Return the lowest harmonic of each MIDI note that lands on each note. The last row is for no note."""
    harmonics = torch.arange(1, 2600, device="cpu")
    semitones_up = (12 * harmonics.double().log2()).round().long()
    landed = torch.arange(KEYS, device="cpu")[:, None] + semitones_up
    table = torch.full((KEYS + 1, _HEARD), _SILENT, device="cpu")
    table[:KEYS].scatter_reduce_(1, landed.clamp_max(_HEARD - 1), harmonics.expand_as(landed), "amin")
    table[:, HIGHEST_NOTE + 1 :] = _SILENT
    return table


def _notes_of(chords: Sequence[Chord]) -> Int[Tensor, "chord voice"]:
    """Return the MIDI notes that voice each chord, padded with NO_NOTE."""
    voicings = [voicing(chord) for chord in chords]
    voices = max(map(len, voicings), default=0) + 1
    padded = [[*notes, *[NO_NOTE] * (voices - len(notes))] for notes in voicings]
    return torch.tensor(padded, dtype=torch.long, device="cpu").view(-1, voices).clamp(0, NO_NOTE)


def winning_harmonics(chords: Sequence[Chord]) -> Int[Tensor, "chord heard"]:
    """Return the harmonic that wins each note in Equation 1. At full strength it is the lowest, whatever ρ is."""
    return _lowest_harmonics()[_notes_of(chords)].amin(1)


def is_sounding(harmonics: Int[Tensor, "chord heard"]) -> Tensor:
    return (harmonics == 1).any(1)  # Each note is its own first harmonic.


def piano_roll(chords: Sequence[str | Chord]) -> Float[Tensor, "chord 128"]:
    """Return 1 at each MIDI note that a chord sounds, and 0 elsewhere."""
    notes = _notes_of([parse_chord(chord) for chord in chords])
    return torch.zeros(len(notes), KEYS + 1).scatter_(1, notes, 1.0)[:, :KEYS]


class Loudness(nn.Module):
    """The strength of each pitch class in a chord, where harmonic h of a note has ρ^(h - 1) of the note's strength."""

    harmonics: Tensor

    def __init__(self, rho: float = 0.97, learn: bool = True) -> None:
        super().__init__()
        if not 0 < rho < 1:
            raise ChordnetError(f"rho must be between 0 and 1, not {rho}")
        self.logit_rho = nn.Parameter(torch.tensor(rho, dtype=torch.float64).logit().float(), requires_grad=learn)
        self.register_buffer("harmonics", _lowest_harmonics().clone(), persistent=False)

    @property
    def rho(self) -> Tensor:
        return self.logit_rho.to(working_type(self.logit_rho)).clamp(-15, 15).sigmoid()

    def _spectra(self, harmonics: Tensor) -> Tensor:
        return ((harmonics - 1) * self.rho.log()).exp() * (harmonics < _SILENT)

    def forward(self, roll: Float[Tensor, "*batch 128"]) -> Float[Tensor, "*batch 12"]:
        """Take a strength from 0 up for each MIDI note. The result is differentiable in it, and has its type."""
        if roll.shape[-1:] != (KEYS,):
            raise ChordnetError(f"a piano roll is [..., {KEYS}], with a strength for each note, not {list(roll.shape)}")
        partials = roll[..., None] * self._spectra(self.harmonics[:KEYS])
        loudness = _folded(partials.amax(-2))  # Equation 1
        return loudness.to(roll.dtype) if roll.is_floating_point() else loudness

    def of_harmonics(self, harmonics: Int[Tensor, "*batch heard"]) -> Float[Tensor, "*batch 12"]:
        """A shortcut for chords at full strength, which takes their ``winning_harmonics``."""
        return _folded(self._spectra(harmonics))


def _folded(loudness: Float[Tensor, "*batch heard"]) -> Float[Tensor, "*batch 12"]:
    return loudness.unflatten(-1, (-1, 12)).sum(-2)  # Equation 2


def distances(first: Float[Tensor, "first 12"], second: Float[Tensor, "second 12"]) -> Float[Tensor, "first second"]:
    # The direct form gives exactly 0 between equal chords, and a gradient of 0 there.
    return torch.cdist(first, second, compute_mode="donot_use_mm_for_euclid_dist")


def chord_distance(first: str | Chord, second: str | Chord, rho: float = 0.97) -> float:
    """Return the Euclidean distance between the loudness vectors of two voicings or chord symbols."""
    chords = [parse_chord(first), parse_chord(second)]
    if not all(chords):
        raise ChordnetError("N.C. has no loudness, and so no distance")
    vectors = Loudness(rho, learn=False).double().of_harmonics(winning_harmonics(chords))
    return float((vectors[0] - vectors[1]).norm())
