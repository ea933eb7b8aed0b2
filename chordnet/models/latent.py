"""Models with hidden states, which emit through levels 3 and 4 of the paper.

A state gives an intended chord, and the substitution layer gives the chord that is played for it.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.inference import chain
from chordnet.inference.precision import full_precision, to_device, uniform_numbers
from chordnet.inference.registration import may_differentiate
from chordnet.inference.semiring import peak, pick, safe_log
from chordnet.inference.tree import Symbols
from chordnet.models import em
from chordnet.models.protocol import ChordWeights, ExactModel, Excerpts
from chordnet.models.substitution import Substitution
from chordnet.models.vocabulary import Encoded, Vocabulary
from chordnet.theory.chord import Chord

_ROWS_AT_ONCE = 1 << 23  # In elements of evidence.
_CHOICES_AT_ONCE = 1 << 19  # In weights of chords.
StateEvidence = Float[Tensor, "batch time state"]


class LatentModel(ExactModel):
    """A subclass says how it moves between states. EM can train it if all its parameters are in ``Table``s."""

    def __init__(
        self,
        vocabulary: Vocabulary | Sequence[Sequence[Any]],
        metre: str = "4/4",
        slots_per_bar: int | None = None,
        substitution: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(vocabulary, metre, slots_per_bar)
        self.substitution = Substitution(self.vocabulary, **(substitution or {}))

    @abstractmethod
    def log_intended(self) -> Float[Tensor, "state chord"]:
        """Return level 3: log P(intended chord | state)."""

    @abstractmethod
    def state_log_likelihood(self, evidence: Symbols, lengths: Tensor) -> Float[Tensor, "batch"]:
        """Return each row's log-probability, summed over the states."""

    @abstractmethod
    def state_marginals(self, evidence: StateEvidence) -> Float[Tensor, "batch time state"]:
        """Return each state's probability in each slot, given log-weights on them."""

    @abstractmethod
    def draw_states(
        self, evidence: StateEvidence, draws: int, generator: torch.Generator | None
    ) -> Int[Tensor, "batch draw time"]:
        """Return exact samples of the states, given log-weights on them."""

    def _intended(self) -> Float[Tensor, "state chord"]:
        return self.at_temperature(self.log_intended()).exp()

    def emission(self) -> Float[Tensor, "state chord"]:
        """Return P(played chord | state), which is levels 3 and 4 folded into one table."""
        with full_precision(self.device):
            played = self._intended()
            if self.substitution.enabled:
                played = played @ self.at_temperature(self.substitution()).exp()
        return played.clamp_min(1e-30)

    def outside_weights(self, chords: Sequence[Chord]) -> Float[Tensor, "outside chord"]:
        return self.substitution.outside(chords, self.temperature).T

    def distances(self, chords: Sequence[Chord]) -> Float[Tensor, "chord other"]:
        return self.substitution.distances(chords)

    def evidence(self, rows: Encoded) -> Symbols:
        """Return each state's log-probability of each symbol: the chords, the sets of them, and those outside."""
        by_chord = self.emission().T
        with full_precision(self.device):
            by_set = to_device(rows.sets, self.device).to(by_chord) @ by_chord
            table = safe_log(torch.cat([by_chord, by_set]))
            if rows.outside:
                log_weights = self.outside_weights(rows.outside)
                top = peak(log_weights, 1)
                by_outside_chord = (log_weights - top).exp() @ self._intended().T
                table = torch.cat([table, safe_log(by_outside_chord) + top])
        return Symbols(table, rows.ids)

    def forward(self, rows: Encoded) -> Float[Tensor, "batch"]:
        table, ids = self.evidence(rows)
        states = table.shape[1]
        rows_at_once = max(1, _ROWS_AT_ONCE // (ids.shape[1] * states))
        parts = zip(ids.split(rows_at_once), rows.lengths.split(rows_at_once))
        return torch.cat([self.state_log_likelihood(Symbols(table, part), lengths) for part, lengths in parts])

    @classmethod
    def together(cls, models: Sequence[Self], rows: Sequence[Encoded]) -> list[Float[Tensor, "batch"]]:
        """Score each model on its rows. Models of one shape may share a pass through the engine."""
        return [model(its_rows) for model, its_rows in zip(models, rows)]

    def log_prior(self) -> Tensor | float:
        return sum(table.log_prior() for table in em.tables_of([self]))

    def em_parameters(self) -> list[nn.Parameter]:
        return [table.logits for table in em.tables_of([self])]

    def count(self, batch: Excerpts) -> list[Tensor]:
        log_likelihoods, counts = em.expectation([self], [batch.rows])
        return [-log_likelihoods[0], *counts]

    def maximise(self, counts: Sequence[Tensor]) -> None:
        em.maximisation([self], counts)

    def _state_evidence(self, log_weights: ChordWeights) -> tuple[Tensor, Tensor, Tensor]:
        """Return the emission table, the weights with a peak of one in each slot, and each state's mean of those."""
        emission = self.emission()
        weights = (log_weights - peak(log_weights, -1)).exp().to(emission.dtype)
        with full_precision(self.device):
            return emission, weights, weights @ emission.T

    def log_evidence(self, log_weights: ChordWeights) -> Float[Tensor, "batch"]:
        batch, time, _ = log_weights.shape
        _, _, evidence = self._state_evidence(log_weights)
        symbols = Symbols(safe_log(evidence).flatten(0, 1), torch.arange(batch * time).view(batch, time))
        return self.state_log_likelihood(symbols, torch.full((batch,), time)) + peak(log_weights, -1).sum((1, 2))

    def marginals(self, log_weights: ChordWeights) -> Float[Tensor, "batch time chord"]:
        emission, weights, evidence = self._state_evidence(log_weights)
        posterior = self.state_marginals(safe_log(evidence))
        evidence = evidence.clamp_min(1e-37)
        ratio = posterior / evidence.detach()
        if may_differentiate([evidence]):
            # This divides by 1. The gradient of one plain division would square the evidence, and underflow.
            ratio = ratio / (evidence / evidence.detach())
        with full_precision(self.device):
            return weights * (ratio @ emission)

    @torch.no_grad()
    def draw(
        self, log_weights: ChordWeights, draws: int = 1, generator: torch.Generator | None = None
    ) -> Int[Tensor, "batch draw time"]:
        emission, _, evidence = self._state_evidence(log_weights)
        states = self.draw_states(evidence.log(), draws, generator)
        uniforms = uniform_numbers(states.shape, emission, generator)
        log_emission = emission.log()
        slots_at_once = max(1, _CHOICES_AT_ONCE // max(1, len(states) * draws * len(self.vocabulary)))
        parts = (tensor.split(slots_at_once, 2) for tensor in (states, log_weights[:, None], uniforms))
        chords = [pick(log_emission[state] + weights, uniform) for state, weights, uniform in zip(*parts)]
        return torch.cat(chords, 2).masked_fill(states < 0, -1)


class ChainModel(LatentModel):
    """A hidden Markov model, whose three distributions may come from anything, such as a network."""

    @abstractmethod
    def log_start(self) -> Float[Tensor, "state"]:
        """Return log P(the first state)."""

    @abstractmethod
    def log_transition(self) -> Float[Tensor, "*table state state"]:
        """Return log P(next state | state): one table, or several that the steps take in turn."""

    def _chain(self) -> tuple[Tensor, Tensor]:
        return self.at_temperature(self.log_start()), self.at_temperature(self.log_transition())

    def state_log_likelihood(self, evidence: Symbols, lengths: Tensor) -> Tensor:
        return chain.log_likelihood(*self._chain(), evidence.expanded(), lengths)

    def state_marginals(self, evidence: Tensor) -> Tensor:
        return chain.marginals(*self._chain(), evidence)

    def draw_states(self, evidence: Tensor, draws: int, generator: torch.Generator | None) -> Tensor:
        return chain.sample(*self._chain(), evidence, draws=draws, generator=generator)


def cloned_emissions(frequencies: Float[Tensor, "chord"], states: int) -> Float[Tensor, "state chord"]:
    """Return logits in which each state leans to one chord, and commoner chords have more states.

    EM finds far better optima from here than from noise, as states need only learn their contexts.
    """
    claims = frequencies**0.6
    sorted_claims, commonest_first = claims.sort(descending=True, stable=True)
    boundaries = (sorted_claims / claims.sum()).cumsum(0)
    ranks = torch.searchsorted(boundaries, (torch.arange(states) + 0.5) / states)
    leaning = nn.functional.one_hot(commonest_first[ranks], len(frequencies))
    background = (frequencies + 0.1) / (frequencies + 0.1).sum()
    return (0.7 * leaning + 0.3 * background).log() + 0.3 * torch.randn(states, len(frequencies))
