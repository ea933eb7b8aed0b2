"""What every progression model does, given how it moves between hidden states.

Slots are in C. A model emits from its level-2 states through levels 3 and 4 of the paper: an intended chord,
and then the chord that is played for it.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.inference.precision import full_precision, to_device, uniform_numbers
from chordnet.inference.registration import may_differentiate
from chordnet.inference.semiring import peak, pick, safe_log
from chordnet.inference.tree import Symbols
from chordnet.progression.colours import Colours
from chordnet.progression.substitution import Substitution
from chordnet.progression.table import Table
from chordnet.progression.vocabulary import Encoded, Slot, Vocabulary
from chordnet.theory.chord import Chord
from chordnet.theory.progression import Metre

MAX_STATES = 4096
_ROWS_AT_ONCE = 1 << 23  # In elements of evidence.
_CHOICES_AT_ONCE = 1 << 19  # In weights of chords.
ChordWeights = Float[Tensor, "batch time chord"]


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int) or not 1 <= size <= MAX_STATES:
            raise ChordnetError(f"{name} must be a whole number from 1 to {MAX_STATES}, not {size!r}")


class ProgressionModel(nn.Module, ABC):
    kind: ClassVar[str]
    states: int
    period: int  # The slots after which the model's structure repeats.
    usual_bars = 16  # The length of a sample, where none is asked for.

    def __init__(
        self,
        vocabulary: Vocabulary | Sequence[Sequence[Any]],
        metre: str = "4/4",
        slots_per_bar: int | None = None,
        substitution: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary if isinstance(vocabulary, Vocabulary) else Vocabulary.from_plain(vocabulary)
        self.metre = Metre.parse(metre)
        self.slots_per_bar = self.metre.slots if slots_per_bar is None else slots_per_bar
        check_sizes(slots_per_bar=self.slots_per_bar)
        self.substitution = Substitution(self.vocabulary, **(substitution or {}))
        self.colours: Colours | None = None
        self.settings: dict[str, Any] = {
            "vocabulary": self.vocabulary.to_plain(),
            "metre": metre,
            "slots_per_bar": slots_per_bar,
            "substitution": dict(substitution or {}),
        }

    @abstractmethod
    def log_intended(self) -> Float[Tensor, "state chord"]:
        """Return level 3: log P(intended chord | state)."""

    @abstractmethod
    def state_log_likelihood(self, evidence: Symbols, lengths: Tensor) -> Float[Tensor, "batch"]: ...

    @abstractmethod
    def state_marginals(self, evidence: Float[Tensor, "batch time state"]) -> Float[Tensor, "batch time state"]: ...

    @abstractmethod
    def draw_states(
        self, evidence: Float[Tensor, "batch time state"], draws: int, generator: torch.Generator | None
    ) -> Int[Tensor, "batch draw time"]: ...

    def start_from(self, frequencies: Float[Tensor, "chord"]) -> None:
        """Choose starting values for training, given how often each chord occurs."""

    def conditioned(self, minor: bool, metre: Metre) -> "ProgressionModel":
        """Return the model for pieces in this mode and metre. Most models hear the mode only through chords."""
        if metre.slots != self.metre.slots:
            raise ChordnetError(f"this model was trained in {self.metre}, and cannot take {metre}")
        return self

    @property
    def device(self) -> torch.device:
        return self.substitution.log_lam.device

    def tables(self) -> list[Table]:
        return [module for module in self.modules() if isinstance(module, Table)]

    def emission(self) -> Float[Tensor, "state chord"]:
        """Return P(played chord | state), which is levels 3 and 4 folded into one table."""
        with full_precision(self.device):
            intended = self.log_intended().exp()
            played = intended @ self.substitution().exp() if self.substitution.enabled else intended
        return played.clamp_min(1e-30)

    def evidence(self, rows: Encoded) -> Symbols:
        emission = self.emission()
        with full_precision(self.device):
            parts = [safe_log(torch.cat([emission.T, to_device(rows.sets, self.device).to(emission) @ emission.T]))]
            if rows.outside:
                outside = self.substitution.outside(rows.outside)
                top = peak(outside, 0)
                parts.append((safe_log(self.log_intended().exp() @ (outside - top).exp()) + top).T)
        return Symbols(torch.cat(parts), rows.ids)

    def forward(self, rows: Encoded) -> Float[Tensor, "batch"]:
        """Return the log-probability of each encoded row."""
        table, ids = self.evidence(rows)
        step = max(1, _ROWS_AT_ONCE // (ids.shape[1] * self.states))
        parts = zip(ids.split(step), rows.lengths.split(step))
        return torch.cat([self.state_log_likelihood(Symbols(table, part), lengths) for part, lengths in parts])

    def joint(self, rows: Encoded, minor: Tensor) -> Float[Tensor, "batch"]:
        """Return what training maximises, given each row's mode. Most models take no notice of the mode."""
        return self(rows)

    def log_prior(self) -> Tensor | float:
        return sum(table.log_prior() for table in self.tables())

    @classmethod
    def together(cls, models: Sequence[Self], rows: Sequence[Encoded]) -> list[Float[Tensor, "batch"]]:
        """Score each model's own rows. Models of one shape may share a pass through the engine."""
        return [model(own) for model, own in zip(models, rows)]

    def log_prob(self, rows: Sequence[Sequence[Slot]]) -> Float[Tensor, "batch"]:
        """Return log P of each row of slots. A gap, or a collection of chords, is summed over."""
        return self(self.vocabulary.encode(rows))

    def weights(self, rows: Sequence[Sequence[Slot]]) -> ChordWeights:
        """Return rows of equal length as a log-weight per slot and chord, for ``marginals`` and ``draw``.

        A chord from outside the vocabulary stands for the chords that might have been intended by it.
        """
        encoded = self.vocabulary.encode(rows)
        ids, inverse = encoded.ids.unique(return_inverse=True)
        size = len(self.vocabulary)
        known = nn.functional.one_hot(ids[ids < size], size)
        table = to_device(torch.cat([known, encoded.sets]), self.device).to(self.substitution.log_lam).log()
        if encoded.outside:
            table = torch.cat([table, self.substitution.outside(encoded.outside).T.detach()])
        places = torch.cat([torch.arange(len(known)), ids[ids >= size] - size + len(known)])
        return table[to_device(places[inverse], self.device)]

    def _state_evidence(self, log_weights: ChordWeights) -> tuple[Tensor, Tensor, Tensor]:
        """Return the emission table, the weights with a peak of one in each slot, and each state's mean of those."""
        emission = self.emission()
        weights = (log_weights - peak(log_weights, -1)).exp().to(emission.dtype)
        with full_precision(self.device):
            return emission, weights, weights @ emission.T

    def log_evidence(self, log_weights: ChordWeights) -> Float[Tensor, "batch"]:
        """Return the log of the expected product of the weights. Its gradient by them is ``marginals``."""
        batch, time, _ = log_weights.shape
        _, _, evidence = self._state_evidence(log_weights)
        symbols = Symbols(safe_log(evidence).flatten(0, 1), torch.arange(batch * time).view(batch, time))
        return self.state_log_likelihood(symbols, torch.full((batch,), time)) + peak(log_weights, -1).sum((1, 2))

    def marginals(self, log_weights: ChordWeights) -> Float[Tensor, "batch time chord"]:
        """Return the exact probability of each chord in each slot, given all the weights. It is differentiable."""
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
        """Return exact samples given all the weights, as indices into the vocabulary; -1 if there are none."""
        emission, _, evidence = self._state_evidence(log_weights)
        states = self.draw_states(evidence.log(), draws, generator)
        uniforms = uniform_numbers(states.shape, emission, generator)
        log_emission = emission.log()
        slots_at_once = max(1, _CHOICES_AT_ONCE // max(1, len(states) * draws * len(self.vocabulary)))
        parts = (tensor.split(slots_at_once, 2) for tensor in (states, log_weights[:, None], uniforms))
        chords = [pick(log_emission[state] + weights, uniform) for state, weights, uniform in zip(*parts)]
        return torch.cat(chords, 2).masked_fill(states < 0, -1)

    def sample(self, slots: int | Sequence[Slot], n: int = 1, seed: int | None = None) -> list[list[Chord]]:
        """Return n rows of so many slots, or n ways to complete a row."""
        weights = self.weights([[None] * slots if isinstance(slots, int) else slots])
        drawn = self.draw(weights, n, None if seed is None else torch.Generator().manual_seed(seed))[0]
        if (drawn < 0).any():
            raise ChordnetError("the model has no progression that fits these slots")
        return [[self.vocabulary[index] for index in row] for row in drawn.tolist()]

    def tempered(self, temperature: float) -> Self:
        """Return a model with each conditional distribution raised to the power 1 / temperature."""
        if not 0.01 <= temperature <= 100:
            raise ChordnetError(f"the temperature must be between 0.01 and 100, not {temperature}")
        if temperature == 1:
            return self
        model = copy.deepcopy(self, {id(self.vocabulary): self.vocabulary})
        for name, parameter in model.named_parameters():
            if "substitution." not in name:
                parameter.data /= temperature
            elif name.endswith("log_lam"):
                parameter.data -= math.log(temperature)
        return model


def cloned_emissions(frequencies: Float[Tensor, "chord"], states: int) -> Float[Tensor, "state chord"]:
    """Return logits in which each state leans to one chord, and commoner chords have more states.

    EM finds far better optima from here than from noise, as states need only learn their contexts.
    """
    share = frequencies**0.6
    favourite = torch.searchsorted(
        (share.sort(descending=True)[0] / share.sum()).cumsum(0), (torch.arange(states) + 0.5) / states
    )
    leaning = nn.functional.one_hot(share.argsort(descending=True, stable=True)[favourite], len(share))
    background = (frequencies + 0.1) / (frequencies + 0.1).sum()
    return (0.7 * leaning + 0.3 * background).log() + 0.3 * torch.randn(states, len(share))
