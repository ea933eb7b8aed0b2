"""The kinds of transition that a chain takes.

Each holds its tables with a leading ``table`` axis, which may be left out where there is one. ``schedule[t]``
names the table for the step from slot t to slot t + 1; it repeats, and by default takes the tables in turn.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.semiring import LOG, Semiring, finite, pick, pick_and_rest

Tables = tuple[Tensor, ...]
Schedule = Sequence[int] | Tensor | np.ndarray | None


class Transitions(ABC):
    """A structure says how to take one step, in any semiring. Messages are [row, state]."""

    states: int

    def __init__(self, tables: Tables, shapes: Sequence[tuple[int, ...]], schedule: Schedule) -> None:
        self.tables = tuple(t if t.ndim > len(shape) else t[None] for t, shape in zip(tables, shapes))
        count = self.tables[0].shape[0]
        if any(table.shape != (count, *shape) for table, shape in zip(self.tables, shapes)):
            found = ", ".join(str(list(table.shape)) for table in tables)
            raise ChordnetError(f"{type(self).__name__} cannot take tables of shape {found}")
        self.schedule = np.arange(count) if schedule is None else np.array(torch.as_tensor(schedule).tolist(), int)
        if schedule is not None and ((self.schedule < 0) | (self.schedule >= count)).any():
            raise ChordnetError(f"the schedule must name tables from 0 to {count - 1}")

    def holding(self, tables: Tables) -> Self:
        other = copy(self)
        other.tables = tables
        return other

    def steps(self, time: int) -> np.ndarray:
        """Return the table for each of the ``time - 1`` steps."""
        if len(self.schedule) == 1:
            return self.schedule.repeat(time - 1)
        if time > 1 and not len(self.schedule):
            raise ChordnetError("there is no transition table")
        return np.resize(self.schedule, time - 1)

    def dense(self) -> Float[Tensor, "table state state"]:
        """Return the same transitions as full matrices of logarithms."""
        every = torch.arange(self.states, device=self.tables[0].device)
        return torch.stack([self.into(every, *table).T for table in zip(*self.tables)])

    def for_best_path(self) -> Tables:
        """Return tables in which the best route between two states carries their whole weight."""
        return self.tables

    @abstractmethod
    def balanced(self) -> tuple[Tables, Float[Tensor, "table"]]:
        """Return tables with no entry above 0, and what was taken off each step to get them."""

    @abstractmethod
    def push(self, ring: Semiring, before: Tensor, *table: Tensor) -> Tensor:
        """Multiply messages by the matrix."""

    @abstractmethod
    def pull(self, ring: Semiring, after: Tensor, *table: Tensor) -> Tensor:
        """Multiply messages by its transpose."""

    @abstractmethod
    def slopes(self, ring: Semiring, before: Tensor, after: Tensor, *table: Tensor) -> Tables:
        """Return the derivative of ``sum(push(before) * after)`` by each table."""

    @abstractmethod
    def into(self, state: Tensor, *table: Tensor) -> Tensor:
        """Return the log-weight of reaching each given state, from every state: [row, state]."""

    def back(self, log_message: Tensor, state: Tensor, uniform: Tensor | None, *table: Tensor) -> Tensor:
        """Choose the state before each of ``state`` [row, draw], as ``pick`` does."""
        return pick(log_message[:, None] + self.into(state.flatten(), *table).view(*state.shape, self.states), uniform)


class Dense(Transitions):
    """``log_table[i, j]`` is log P(h[t + 1] = j | h[t] = i). A step takes O(state**2)."""

    def __init__(self, log_table: Float[Tensor, "*table state state"], schedule: Schedule = None) -> None:
        self.states = log_table.shape[-1]
        super().__init__((log_table,), [(self.states, self.states)], schedule)

    def dense(self) -> Tensor:
        return self.tables[0]

    def balanced(self) -> tuple[Tables, Tensor]:
        top = finite(self.tables[0].amax((1, 2), keepdim=True))
        return (self.tables[0] - top,), top.view(-1)

    def push(self, ring: Semiring, before: Tensor, *table: Tensor) -> Tensor:
        return ring.matmul(before, table[0])

    def pull(self, ring: Semiring, after: Tensor, *table: Tensor) -> Tensor:
        return ring.matmul(after, table[0].T)

    def slopes(self, ring: Semiring, before: Tensor, after: Tensor, *table: Tensor) -> Tables:
        return (ring.matmul(before.T, after),)

    def into(self, state: Tensor, *table: Tensor) -> Tensor:
        return table[0].T[state]


class StayOrSwitch(Transitions):
    """From i to j weighs ``leave[i] * enter[j]``, plus ``stay[i]`` where j is i. A step takes O(state)."""

    def __init__(
        self,
        log_stay: Float[Tensor, "*table state"],
        log_leave: Float[Tensor, "*table state"],
        log_enter: Float[Tensor, "*table state"],
        schedule: Schedule = None,
    ) -> None:
        self.states = log_stay.shape[-1]
        super().__init__((log_stay, log_leave, log_enter), [(self.states,)] * 3, schedule)

    def for_best_path(self) -> Tables:
        stay, leave, enter = self.tables
        return LOG.plus(stay, leave + enter), leave, enter

    def balanced(self) -> tuple[Tables, Tensor]:
        stay, leave, enter = self.tables
        moved = finite(enter.amax(1, keepdim=True))
        top = finite(torch.maximum(stay, leave + moved).amax(1, keepdim=True))
        return (stay - top, leave + moved - top, enter - moved), top.view(-1)

    def push(self, ring: Semiring, before: Tensor, *table: Tensor) -> Tensor:
        stay, leave, enter = table
        return ring.plus(ring.times(before, stay), ring.times(ring.matmul(before, leave[:, None]), enter))

    def pull(self, ring: Semiring, after: Tensor, *table: Tensor) -> Tensor:
        stay, leave, enter = table
        return self.push(ring, after, stay, enter, leave)

    def slopes(self, ring: Semiring, before: Tensor, after: Tensor, *table: Tensor) -> Tables:
        _, leave, enter = table
        return (
            ring.sum(ring.times(before, after), 0)[0],
            ring.matmul(before.T, ring.matmul(after, enter[:, None]))[:, 0],
            ring.matmul(after.T, ring.matmul(before, leave[:, None]))[:, 0],
        )

    def into(self, state: Tensor, *table: Tensor) -> Tensor:
        stay, leave, enter = table
        same = state[:, None] == torch.arange(self.states, device=state.device)
        return torch.where(same, LOG.plus(stay, leave + enter), leave + enter[state, None])


class KeyShared(Transitions):
    """State ``key * functions + function``, with the same moves between functions in every key.

    From (k, f) to (k, g) weighs ``within[f, g]``, and to another key's (l, g) ``shift[f, k, l] * across[f, g]``;
    the diagonal of ``shift`` is not used. A step takes O(state * (function + key)).
    """

    def __init__(
        self,
        log_within: Float[Tensor, "*table function function"],
        log_across: Float[Tensor, "*table function function"],
        log_shift: Float[Tensor, "*table function key key"],
        schedule: Schedule = None,
    ) -> None:
        self.functions, self.keys = log_within.shape[-1], log_shift.shape[-1]
        self.states = self.keys * self.functions
        same_key = torch.eye(self.keys, dtype=torch.bool, device=log_shift.device)
        square = (self.functions, self.functions)
        tables = (log_within, log_across, log_shift.masked_fill(same_key, -math.inf))
        super().__init__(tables, [square, square, (self.functions, self.keys, self.keys)], schedule)

    def balanced(self) -> tuple[Tables, Tensor]:
        within, across, shift = self.tables
        moved = finite(shift.amax((1, 2, 3)))[:, None, None]
        top = finite(torch.maximum(within, across + moved).amax((1, 2), keepdim=True))
        return (within - top, across + moved - top, shift - moved[..., None]), top.view(-1)

    def _by_function(self, messages: Tensor) -> Float[Tensor, "function row key"]:
        return messages.reshape(-1, self.functions).T.contiguous().view(self.functions, -1, self.keys)

    def _shifted(self, ring: Semiring, by_function: Tensor, shift: Tensor) -> Float[Tensor, "row*key function"]:
        return ring.matmul(by_function, shift).flatten(1).T

    def _pulled_across(self, ring: Semiring, after: Tensor, across: Tensor) -> Float[Tensor, "function row key"]:
        return ring.matmul(across, after.reshape(-1, self.functions).T).view(self.functions, -1, self.keys)

    def push(self, ring: Semiring, before: Tensor, *table: Tensor) -> Tensor:
        within, across, shift = table
        stayed = ring.matmul(before.reshape(-1, self.functions), within)
        moved = ring.matmul(self._shifted(ring, self._by_function(before), shift), across)
        return ring.plus(stayed, moved).view(before.shape)

    def pull(self, ring: Semiring, after: Tensor, *table: Tensor) -> Tensor:
        within, across, shift = table
        stayed = ring.matmul(after.reshape(-1, self.functions), within.T)
        moved = self._shifted(ring, self._pulled_across(ring, after, across), shift.mT)
        return ring.plus(stayed, moved).reshape(after.shape)

    def slopes(self, ring: Semiring, before: Tensor, after: Tensor, *table: Tensor) -> Tables:
        _, across, shift = table
        by_function, arrived = self._by_function(before), after.reshape(-1, self.functions)
        return (
            ring.matmul(by_function.flatten(1), arrived),
            ring.matmul(self._shifted(ring, by_function, shift).T, arrived),
            ring.matmul(by_function.mT, self._pulled_across(ring, after, across)),
        )

    def into(self, state: Tensor, *table: Tensor) -> Tensor:
        within, across, shift = table
        key, function = state // self.functions, state % self.functions
        column = shift.permute(2, 1, 0).contiguous()[key] + across.T[function, None]
        column[torch.arange(len(state), device=state.device), key] = within.T[function]
        return column.flatten(1)

    def back(self, log_message: Tensor, state: Tensor, uniform: Tensor | None, *table: Tensor) -> Tensor:
        """Many draws share one sum over keys, and then each chooses a function and a key in turn."""
        if uniform is None or state.shape[1] < self.keys:
            return super().back(log_message, state, uniform, *table)
        (within, across, shift), key, function = table, state // self.functions, state % self.functions
        message = log_message.unflatten(1, (self.keys, self.functions))
        moved = LOG.sum(message.mT[..., None] + shift, 2)[:, :, 0].mT.contiguous()
        row = torch.arange(len(state), device=state.device)[:, None]
        routes = [
            message[row, key] + within.T.contiguous()[function],
            moved[row, key] + across.T.contiguous()[function],
        ]
        route, rest = pick_and_rest(torch.cat(routes, -1), uniform)
        before = route % self.functions
        other = pick(message.mT[row, before] + shift.mT[before, key], rest)
        return torch.where(route < self.functions, key, other) * self.functions + before
