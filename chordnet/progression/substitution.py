"""Probabilities of playing one chord for another: Equation 3 of Paiement, Eck and Bengio."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.progression.loudness import Loudness, winning_harmonics
from chordnet.theory.chord import Chord


class Substitution(nn.Module):
    """P(played | intended) ∝ exp(-λ distance**exponent), over a vocabulary. ``N`` stands only for itself.

    Equation 3 has exponent 2, and the paper's Table 2 has exponent 1. When not ``enabled``, every chord of the
    vocabulary stands only for itself, and distances serve just to score chords from outside it.
    """

    harmonics: Tensor
    sounding: Tensor

    def __init__(
        self,
        chords: Sequence[Chord],
        enabled: bool = True,
        lam: float = 2.5,
        rho: float = 0.97,
        exponent: int = 1,
        learn_lam: bool = True,
        learn_rho: bool = True,
    ) -> None:
        super().__init__()
        if not 0 < lam < math.inf or exponent not in (1, 2):
            raise ChordnetError(f"lam must be above 0 and exponent 1 or 2, not {lam} and {exponent}")
        self.enabled, self.exponent = enabled, exponent
        self.loudness = Loudness(rho, learn_rho and enabled)
        self.log_lam = nn.Parameter(torch.tensor(math.log(lam)), requires_grad=learn_lam and enabled)
        self.register_buffer("harmonics", winning_harmonics(chords), persistent=False)
        self.register_buffer("sounding", torch.tensor([bool(chord) for chord in chords]), persistent=False)

    @property
    def lam(self) -> Tensor:
        return self.log_lam.clamp(-15, 15).exp()

    @property
    def rho(self) -> Tensor:
        return self.loudness.rho

    def distances(self, others: Sequence[Chord] | None = None) -> Float[Tensor, "chord other"]:
        """Return the distance from each chord of the vocabulary to each of ``others``, by default the same."""
        own = self.loudness(self.harmonics)
        theirs = own if others is None else self.loudness(to_device(winning_harmonics(others), own.device))
        # The direct form gives exactly 0 between equal chords, and a gradient of 0 there.
        return torch.cdist(own, theirs, compute_mode="donot_use_mm_for_euclid_dist")

    def _log_affinity(self, others: Sequence[Chord] | None = None) -> Tensor:
        return -self.lam * self.distances(others) ** self.exponent

    def forward(self) -> Float[Tensor, "intended played"]:
        """Return log P(played | intended)."""
        same = torch.eye(len(self.sounding), dtype=torch.bool, device=self.sounding.device)
        allowed = same | (self.sounding[:, None] & self.sounding & self.enabled)
        return self._log_affinity().masked_fill(~allowed, -math.inf).log_softmax(1)

    def outside(self, chords: Sequence[Chord]) -> Float[Tensor, "intended played"]:
        """Return the log-probability that each of these chords would have, were it alone added to level 4."""
        inside = self._log_affinity().masked_fill(~self.sounding, -1e30).logsumexp(1, keepdim=True)
        return nn.functional.logsigmoid(self._log_affinity(chords) - inside).masked_fill(
            ~self.sounding[:, None], -math.inf
        )
