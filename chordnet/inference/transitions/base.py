"""What every structure of transitions has: its tables, their schedule, and a step in any semiring."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.semiring import Semiring, pick

Tables = tuple[Tensor, ...]
Schedule = Sequence[int] | Tensor | np.ndarray | None
Rows = Float[Tensor, "... row state"]
# Indices for the leading axes of the tables, which broadcast with the states that they are given with.
Place = tuple[Tensor, ...]


class Transitions(ABC):
    """A structure is its tables and nothing more, so that an operator can be handed it as a name and tensors."""

    by_name: ClassVar[dict[str, type["Transitions"]]] = {}
    name: ClassVar[str]
    own_axes: ClassVar[int]  # Of the first table.
    tables: Tables
    schedule: Int[Tensor, "period"] | None  # On the host.

    def __init_subclass__(cls) -> None:
        package = cls.__module__.partition(".")[0]
        cls.name = f"{package}.{cls.__qualname__}"
        Transitions.by_name[cls.name] = cls

    def __init__(self, tables: Tables, shapes: Sequence[tuple[int, ...]], schedule: Schedule) -> None:
        leading = _leading_shape(tables, shapes)
        if leading is None:
            given = ", ".join(str(list(table.shape)) for table in tables)
            raise ChordnetError(f"{type(self).__name__} cannot take tables of shape {given}")
        self.tables = tuple([_broadcast(table, (*leading, *shape)) for table, shape in zip(tables, shapes)])
        self.schedule = None if schedule is None else torch.as_tensor(schedule, dtype=torch.long, device="cpu")

    @classmethod
    def of(cls, tables: Sequence[Tensor], schedule: Tensor | None) -> Self:
        """Return a structure around tables that are known to fit it."""
        structure = object.__new__(cls)
        structure.tables = tuple(tables)
        structure.schedule = schedule
        return structure

    def holding(self, tables: Sequence[Tensor]) -> Self:
        return self.of(tables, self.schedule)

    @property
    def states(self) -> int:
        return self.tables[0].shape[-1]

    @property
    def leading(self) -> tuple[int, ...]:
        """The sizes of the ``table`` axis, and of the ``batch`` axis before it if there is one."""
        return self.tables[0].shape[: -self.own_axes]

    @property
    def count(self) -> int:
        """The number of tables that the schedule chooses among."""
        return self.leading[-1]

    def steps(self, time: int) -> Int[Tensor, "step"]:
        """Return the table for each of the ``time - 1`` steps, on the host."""
        steps = torch.arange(time - 1, device="cpu")
        if self.schedule is None:
            return steps % self.count
        return self.schedule[steps % len(self.schedule)]

    def dense(self) -> Float[Tensor, "... table state state"]:
        """Return the same transitions as full matrices of logarithms."""
        device = self.tables[0].device
        grid = torch.meshgrid([torch.arange(size, device=device) for size in self.leading], indexing="ij")
        place = tuple([axis[..., None, None] for axis in grid])
        all_states = torch.arange(self.states, device=device)
        return self.between(place, all_states[:, None], all_states)

    def factored(self) -> Self:
        """Return tables in which a move has one route, whose entries add up to its whole log-weight."""
        return self

    @abstractmethod
    def reversed(self) -> "Transitions":
        """Return the structure of the transposed matrices, on the same schedule."""

    @abstractmethod
    def balanced(self) -> tuple[Self, Float[Tensor, "... table"]]:
        """Return tables with no entry above 0, and what was taken off each step to get them. NaN shows in that."""

    @abstractmethod
    def push(self, ring: Semiring, before: Rows, *table: Tensor) -> Rows:
        """Multiply messages by the matrix. The messages' leading axes broadcast with those of the tables."""

    @abstractmethod
    def slopes(self, ring: Semiring, before: Rows, after: Rows, *table: Tensor) -> Tables:
        """Return the derivative of ``sum(push(before) * after)`` by each table."""

    def factor_slopes(self, ring: Semiring, before: Rows, after: Rows, *table: Tensor) -> Tables:
        """Return the same for the tables that ``factored`` gives."""
        return self.slopes(ring, before, after, *table)

    @abstractmethod
    def between(self, place: Place, before: Tensor, after: Tensor) -> Tensor:
        """Return the log-weight of moving between two states. All the indices broadcast."""

    def back(
        self, place: Place, log_message: Rows, state: Int[Tensor, "set row draw"], uniform: Tensor | None
    ) -> Int[Tensor, "set row draw"]:
        """Choose the state before each of ``state``, as ``pick`` does. ``place`` is [set, 1, 1, 1]."""
        all_states = torch.arange(self.states, device=state.device)
        log_weight = log_message[:, :, None] + self.between(place, all_states, state[..., None])
        return pick(log_weight, uniform)


def _broadcast(table: Tensor, shape: tuple[int, ...]) -> Tensor:
    return table if table.shape == shape else table.expand(shape)


def _leading_shape(tables: Tables, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...] | None:
    """Return (table,) or (batch, table) for all the tables together, or None if they do not fit."""
    leading: tuple[int, ...] = (1,)
    for table, shape in zip(tables, shapes):
        extra = table.ndim - len(shape)
        if not 0 <= extra <= 2 or table.shape[extra:] != shape:
            return None
        if not extra:
            continue
        sizes = (1, *table.shape[:extra])[-2:]
        so_far = (1, *leading)[-2:]
        if any(a != b and a != 1 and b != 1 for a, b in zip(sizes, so_far)):
            return None
        both = tuple([b if a == 1 else a for a, b in zip(sizes, so_far)])
        leading = both[-max(extra, len(leading)) :]
    return leading
