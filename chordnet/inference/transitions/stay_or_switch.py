"""Transitions that are a diagonal plus a matrix of rank one."""

import math
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.inference.semiring import LOG, Semiring, peak, safe_log
from chordnet.inference.transitions.base import Place, Rows, Schedule, Tables, Transitions


class StayOrSwitch(Transitions):
    """From i to j weighs ``leave[i] * enter[j]``, plus ``stay[i]`` where j is i. A step takes O(state)."""

    own_axes = 1

    def __init__(
        self,
        log_stay: Float[Tensor, "*table state"],
        log_leave: Float[Tensor, "*table state"],
        log_enter: Float[Tensor, "*table state"],
        schedule: Schedule = None,
    ) -> None:
        states = log_stay.shape[-1]
        super().__init__((log_stay, log_leave, log_enter), [(states,)] * 3, schedule)

    def factored(self) -> Self:
        """Give ``stay`` both ways of staying, which leaves the other two tables for moves to another state."""
        stay, leave, enter = self.tables
        return self.holding([LOG.plus(stay, leave + enter), leave, enter])

    def reversed(self) -> Self:
        stay, leave, enter = self.tables
        return self.holding([stay, enter, leave])

    def balanced(self) -> tuple[Self, Tensor]:
        stay, leave, enter = self.tables
        enter_top = peak(enter, -1)
        leave = leave + enter_top
        top = peak(torch.maximum(stay, leave), -1)
        return self.holding([stay - top, leave - top, enter - enter_top]), top[..., 0]

    def push(self, ring: Semiring, before: Rows, *table: Tensor) -> Rows:
        stay, leave, enter = table
        stayed = ring.times(before, stay[..., None, :])
        leaving = ring.matmul(before, leave[..., None])
        return ring.plus(stayed, ring.times(leaving, enter[..., None, :]))

    def slopes(self, ring: Semiring, before: Rows, after: Rows, *table: Tensor) -> Tables:
        _, leave, enter = table
        leaving = ring.matmul(before, leave[..., None])
        entering = ring.matmul(after, enter[..., None])
        return _summed_over_rows(ring, (before, after), (before, entering), (after, leaving))

    def factor_slopes(self, ring: Semiring, before: Rows, after: Rows, *table: Tensor) -> Tables:
        _, leave, enter = table
        leaving = _sum_of_others(ring.log(ring.times(before, leave[..., None, :])))
        entering = _sum_of_others(ring.log(ring.times(after, enter[..., None, :])))
        return _summed_over_rows(ring, (before, after), (before, ring.lift(entering)), (after, ring.lift(leaving)))

    def between(self, place: Place, before: Tensor, after: Tensor) -> Tensor:
        stay, leave, enter = self.tables
        switching = leave[(*place, before)] + enter[(*place, after)]
        staying = LOG.plus(stay[(*place, after)], leave[(*place, after)] + enter[(*place, after)])
        return torch.where(before == after, staying, switching)


def _summed_over_rows(ring: Semiring, *pairs: tuple[Rows, Rows]) -> Tables:
    return tuple([ring.sum(ring.times(a, b), -2).squeeze(-2) for a, b in pairs])


def _sum_of_others(log_weight: Rows) -> Rows:
    """Return, for each state, the log of the total weight of all the other states.

    Taking a state from the total is safe for all but the heaviest, which could be nearly the whole of it.
    """
    all_states = torch.arange(log_weight.shape[-1], device=log_weight.device)
    is_heaviest = all_states == log_weight.argmax(-1, keepdim=True)
    without_heaviest = LOG.sum(log_weight.masked_fill(is_heaviest, -math.inf), -1)
    top = peak(log_weight, -1)
    weight = (log_weight - top).exp()
    others = weight.sum(-1, keepdim=True) - weight.masked_fill(is_heaviest, 0)
    return torch.where(is_heaviest, without_heaviest, safe_log(others) + top)
