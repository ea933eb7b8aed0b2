"""Probabilities of playing one chord for another: Equation 3 of Paiement, Eck and Bengio."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.inference.precision import full_precision, to_device, working_type
from chordnet.inference.semiring import peak, safe_log
from chordnet.models.loudness import Loudness, distances, is_sounding, winning_harmonics
from chordnet.theory.chord import Chord
from chordnet.theory.notation import parse_chord


class Substitution(nn.Module):
    """P(played | intended) ∝ exp(-λ distance**exponent), over a vocabulary. ``N`` stands only for itself.

    Equation 3 has exponent 2, and the paper's Table 2 has exponent 1. When not ``enabled``, every chord of the
    vocabulary stands only for itself, and distances serve just to score chords from outside it.
    """

    harmonics: Tensor

    def __init__(
        self,
        chords: Sequence[str | Chord],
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
        self.enabled = enabled
        self.exponent = exponent
        self.loudness = Loudness(rho, learn_rho and enabled)
        self.log_lam = nn.Parameter(torch.tensor(math.log(lam)), requires_grad=learn_lam and enabled)
        self.register_buffer("harmonics", winning_harmonics([parse_chord(chord) for chord in chords]), persistent=False)

    @property
    def sounding(self) -> Tensor:
        return is_sounding(self.harmonics)

    @property
    def lam(self) -> Tensor:
        """λ: the larger it is, the rarer a substitution."""
        return self.log_lam.to(working_type(self.log_lam)).clamp(-15, 15).exp()

    @property
    def rho(self) -> Tensor:
        """ρ: the strength of each harmonic, as a share of the one below."""
        return self.loudness.rho

    def distances(self, others: Sequence[Chord] | None = None) -> Float[Tensor, "chord other"]:
        """Return the distance from each chord of the vocabulary to each of ``others``, by default the same."""
        known = self.loudness.of_harmonics(self.harmonics)
        if others is None:
            return distances(known, known)
        return distances(known, self.loudness.of_harmonics(to_device(winning_harmonics(others), known.device)))

    def _log_affinity(self, others: Sequence[Chord] | None = None) -> Tensor:
        return -self.lam * self.distances(others) ** self.exponent

    def forward(self, log_intended: Float[Tensor, "*batch chord"] | None = None) -> Tensor:
        """Turn log P(intended) into log P(played). With no argument, return the table log P(played | intended)."""
        sounding = self.sounding
        same = torch.eye(len(sounding), dtype=torch.bool, device=sounding.device)
        allowed = same | (sounding[:, None] & sounding & self.enabled)
        table = self._log_affinity().masked_fill(~allowed, -math.inf).log_softmax(1)
        if log_intended is None:
            return table
        precision = working_type(table, log_intended)
        top = peak(log_intended, -1)
        with full_precision(table.device):
            played = (log_intended.to(precision) - top).exp() @ table.to(precision).exp()
        return (safe_log(played) + top).to(log_intended.dtype)

    def outside(self, chords: Sequence[Chord], temperature: float = 1.0) -> Float[Tensor, "intended played"]:
        """Return the log-probability that each of these chords would have, were it alone added to level 4."""
        inside = (self._log_affinity() / temperature).masked_fill(~self.sounding, -1e30)
        log_odds = self._log_affinity(chords) / temperature - inside.logsumexp(1, keepdim=True)
        return nn.functional.logsigmoid(log_odds).masked_fill(~self.sounding[:, None], -math.inf)


def smoothing_parameters(model: nn.Module) -> dict[str, nn.Parameter]:
    """Return the λ and ρ of every substitution layer in a model, by name."""
    layers = [(name, module) for name, module in model.named_modules() if isinstance(module, Substitution)]
    return {name: parameter for prefix, layer in layers for name, parameter in layer.named_parameters(prefix)}
