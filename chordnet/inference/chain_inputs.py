"""A chain as the operators take it: checked, in one floating-point type, and with every leading axis present."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import backends
from chordnet.inference.precision import working_type
from chordnet.inference.transitions import Dense, Transitions

Start = Float[Tensor, "*batch state"]
Transition = Float[Tensor, "*table state state"] | Transitions
Emission = Float[Tensor, "batch time state"]
Lengths = Int[Tensor, "batch"] | Sequence[int] | None

PARAMETERS = (
    "Tensor log_start, Tensor[] tables, Tensor log_emission, Tensor? schedule, Tensor? lengths, "
    "str structure, str backend"
)


class Chain(NamedTuple):
    """Only shapes have been checked. The values of ``schedule`` and ``lengths`` are checked when an operator runs."""

    log_start: Float[Tensor, "#batch state"]
    tables: list[Tensor]  # Each [set, table, ...], as in a Problem.
    log_emission: Emission
    schedule: Int[Tensor, "period"] | None
    lengths: Int[Tensor, "batch"] | None
    structure: str
    backend: str

    @property
    def transitions(self) -> Transitions:
        return Transitions.by_name[self.structure].of(self.tables, self.schedule)

    @property
    def tensors(self) -> list[Tensor]:
        """Those that may have gradients."""
        return [self.log_start, self.log_emission, *self.tables]

    def changed(self, log_start: Tensor, transitions: Transitions, log_emission: Tensor) -> "Chain":
        tables = list(transitions.tables)
        return Chain(
            log_start, tables, log_emission, transitions.schedule, self.lengths, transitions.name, self.backend
        )

    def to(self, dtype: torch.dtype) -> "Chain":
        tables = [table.to(dtype) for table in self.tables]
        return self.changed(self.log_start.to(dtype), self.transitions.holding(tables), self.log_emission.to(dtype))

    def detached(self) -> "Chain":
        tables = [table.detach() for table in self.tables]
        return self.changed(self.log_start.detach(), self.transitions.holding(tables), self.log_emission.detach())


def as_transitions(log_transition: Transition) -> Transitions:
    return log_transition if isinstance(log_transition, Transitions) else Dense(log_transition)


def checked(log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths) -> Chain:
    transitions = as_transitions(log_transition)
    _check_shapes(log_start, transitions, log_emission)
    batch, time, _ = log_emission.shape
    tables = _by_set(transitions, batch, time)
    chain = Chain(
        log_start if log_start.ndim == 2 else log_start.unsqueeze(0),
        tables,
        log_emission,
        transitions.schedule,
        as_lengths(lengths, batch),
        transitions.name,
        backends.current(),
    )
    dtype, device = log_emission.dtype, log_emission.device
    is_ready = dtype in (torch.float32, torch.float64)
    for tensor in (log_start, *tables):
        is_ready = is_ready and tensor.dtype == dtype
        if tensor.device != device:
            raise ChordnetError(f"a chain's tensors must be on one device, not on {tensor.device} and {device}")
    return chain if is_ready else chain.to(working_type(*chain.tensors))


def as_lengths(lengths: Lengths, batch: int) -> Tensor | None:
    if lengths is None:
        return None
    tensor = lengths.long() if isinstance(lengths, Tensor) else torch.tensor(lengths, dtype=torch.long, device="cpu")
    if tensor.shape != (batch,):
        raise ChordnetError(f"lengths must be {batch} numbers, one for each row, not {list(tensor.shape)}")
    return tensor


def _check_shapes(log_start: Tensor, transitions: Transitions, log_emission: Tensor) -> None:
    states = transitions.states
    shape = log_emission.shape
    if len(shape) == 3 and shape[1] and shape[2] == states and states:
        start_rows = log_start.shape[0] if log_start.ndim == 2 else 1
        if log_start.ndim in (1, 2) and log_start.shape[-1] == states and (start_rows == 1 or start_rows == shape[0]):
            return
    raise ChordnetError(
        f"with {states} states, log_start must be [{states}] or [batch, {states}] and log_emission "
        f"[batch, time, {states}], not {list(log_start.shape)} and {list(shape)}"
    )


def _by_set(transitions: Transitions, batch: int, time: int) -> list[Tensor]:
    leading, schedule = transitions.leading, transitions.schedule
    count = leading[-1]
    if len(leading) == 1:
        tables = [table.unsqueeze(0) for table in transitions.tables]
    elif (leading[0] == batch or leading[0] == 1) and (count == 1 or count == time - 1 or schedule is not None):
        tables = list(transitions.tables)
    else:
        raise ChordnetError(
            f"transitions for each row must be [{batch}, {time - 1} or 1, ...]: a table for each step, or one for all; "
            f"these are [{leading[0]}, {count}, ...]"
        )
    if time > 1 and (count == 0 or (schedule is not None and (schedule.ndim != 1 or len(schedule) == 0))):
        raise ChordnetError("there is no transition table for the first step")
    if count == 0:  # One slot takes no step, but the backends expect a table.
        return [table.sum(1, keepdim=True) for table in tables]
    return tables
