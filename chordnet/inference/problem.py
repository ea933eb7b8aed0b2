"""A checked chain, and what is asked of it: the common ground of the ways to sweep one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.exactness import checked_lengths, working_type
from chordnet.inference.transitions import Dense, Transitions


@dataclass
class Problem:
    """The log-likelihood is always found. ``weights`` scale each row's marginals and counts."""

    log_start: Float[Tensor, "state"]
    transitions: Transitions
    log_emission: Float[Tensor, "batch time state"]
    lengths: Int[Tensor, "batch"] | None
    marginals: bool = False
    counts: bool = False
    weights: Float[Tensor, "batch"] | None = None
    uniforms: Float[Tensor, "batch draw time"] | None = None

    @classmethod
    def checked(
        cls,
        log_start: Tensor,
        log_transition: Tensor | Transitions,
        log_emission: Tensor,
        lengths: Tensor | Sequence[int] | None,
    ) -> "Problem":
        transitions = log_transition if isinstance(log_transition, Transitions) else Dense(log_transition)
        shape, states = log_emission.shape, transitions.states
        if log_start.shape != (states,) or len(shape) != 3 or shape[2] != states or not shape[1]:
            raise ChordnetError(
                f"with {states} states, log_start must be [{states}] and log_emission [batch, time, {states}], "
                f"not {list(log_start.shape)} and {list(shape)}"
            )
        problem = cls(log_start, transitions, log_emission, checked_lengths(lengths, shape[0], shape[1]))
        return problem.part(None, working_type(*problem.tensors))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.log_start, self.log_emission, *self.transitions.tables

    def part(self, rows: Tensor | slice | None, dtype: torch.dtype) -> "Problem":
        """Return some rows, or all of them, in the given precision."""
        if rows is None and all(tensor.dtype == dtype for tensor in self.tensors):
            return self
        chosen = slice(None) if rows is None else rows
        return replace(
            self,
            log_start=self.log_start.to(dtype),
            transitions=self.transitions.holding(tuple(table.to(dtype) for table in self.transitions.tables)),
            log_emission=self.log_emission[chosen].to(dtype),
            lengths=None if self.lengths is None else self.lengths[chosen],
            weights=None if self.weights is None else self.weights[chosen].to(dtype),
            uniforms=None if self.uniforms is None else self.uniforms[chosen].to(dtype),
        )
