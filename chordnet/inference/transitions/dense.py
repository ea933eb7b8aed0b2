"""A full matrix of transitions."""

from typing import Self

from jaxtyping import Float
from torch import Tensor

from chordnet.inference.semiring import Semiring, peak
from chordnet.inference.transitions.base import Place, Rows, Schedule, Tables, Transitions


class Dense(Transitions):
    """``log_table[i, j]`` is log P(h[t + 1] = j | h[t] = i). A step takes O(state**2)."""

    own_axes = 2

    def __init__(self, log_table: Float[Tensor, "*table state state"], schedule: Schedule = None) -> None:
        states = log_table.shape[-1]
        super().__init__((log_table,), [(states, states)], schedule)

    def dense(self) -> Tensor:
        return self.tables[0]

    def reversed(self) -> Self:
        return self.holding([self.tables[0].mT])

    def balanced(self) -> tuple[Self, Tensor]:
        (table,) = self.tables
        top = peak(table, (-2, -1))
        return self.holding([table - top]), top[..., 0, 0]

    def push(self, ring: Semiring, before: Rows, *table: Tensor) -> Rows:
        return ring.matmul(before, table[0])

    def slopes(self, ring: Semiring, before: Rows, after: Rows, *table: Tensor) -> Tables:
        return (ring.matmul(before.mT, after),)

    def between(self, place: Place, before: Tensor, after: Tensor) -> Tensor:
        return self.tables[0][(*place, before, after)]
