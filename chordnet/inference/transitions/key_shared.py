"""Transitions over a key and a function in it, with the same moves between functions in every key."""

import math
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.inference.semiring import LOG, Semiring, peak, pick, pick_and_rest
from chordnet.inference.transitions.base import Place, Rows, Schedule, Tables, Transitions

ByKey = Float[Tensor, "... row*key function"]


class _OverKeys(Transitions):
    own_axes = 2

    @property
    def functions(self) -> int:
        return self.tables[0].shape[-1]

    @property
    def keys(self) -> int:
        return self.tables[2].shape[-1]

    @property
    def states(self) -> int:
        return self.keys * self.functions

    def balanced(self) -> tuple[Self, Tensor]:
        within, across, shift = self.tables
        shift_top = peak(shift, (-3, -2, -1))
        across = across + shift_top[..., 0]
        top = peak(torch.maximum(within, across), (-2, -1))
        return self.holding([within - top, across - top, shift - shift_top]), top[..., 0, 0]

    def _by_key(self, messages: Rows) -> ByKey:
        return messages.unflatten(-1, (self.keys, self.functions)).flatten(-3, -2)

    def _by_row(self, messages: ByKey) -> Rows:
        return messages.unflatten(-2, (-1, self.keys)).flatten(-2)

    def _by_function(self, messages: ByKey) -> Float[Tensor, "... function row key"]:
        return messages.mT.contiguous().unflatten(-1, (-1, self.keys))

    def _shifted(self, ring: Semiring, messages: ByKey, shift: Tensor) -> ByKey:
        return ring.matmul(self._by_function(messages), shift).flatten(-2).mT


class KeyShared(_OverKeys):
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
        functions = log_within.shape[-1]
        keys = log_shift.shape[-1]
        shapes = [(functions, functions), (functions, functions), (functions, keys, keys)]
        super().__init__((log_within, log_across, log_shift), shapes, schedule)
        within, across, shift = self.tables
        same_key = torch.eye(keys, dtype=torch.bool, device=shift.device)
        self.tables = (within, across, shift.masked_fill(same_key, -math.inf))

    def reversed(self) -> Transitions:
        return KeySharedReversed.of([table.mT for table in self.tables], self.schedule)

    def push(self, ring: Semiring, before: Rows, *table: Tensor) -> Rows:
        within, across, shift = table
        by_key = self._by_key(before)
        stayed = ring.matmul(by_key, within)
        moved = ring.matmul(self._shifted(ring, by_key, shift), across)
        return self._by_row(ring.plus(stayed, moved))

    def slopes(self, ring: Semiring, before: Rows, after: Rows, *table: Tensor) -> Tables:
        _, across, shift = table
        leaving = self._by_key(before)
        arriving = self._by_key(after)
        crossing = ring.matmul(arriving, across.mT)
        return (
            ring.matmul(leaving.mT, arriving),
            ring.matmul(self._shifted(ring, leaving, shift).mT, arriving),
            ring.matmul(self._by_function(leaving).mT, self._by_function(crossing)),
        )

    def between(self, place: Place, before: Tensor, after: Tensor) -> Tensor:
        within, across, shift = self.tables
        key, function = before // self.functions, before % self.functions
        next_key, next_function = after // self.functions, after % self.functions
        staying = within[(*place, function, next_function)]
        moving = shift[(*place, function, key, next_key)] + across[(*place, function, next_function)]
        return torch.where(key == next_key, staying, moving)

    def back(self, place: Place, log_message: Rows, state: Tensor, uniform: Tensor | None) -> Tensor:
        """Many draws share one sum over keys, and then each chooses a function and a key in turn."""
        if uniform is None or state.shape[-1] < self.keys:
            return super().back(place, log_message, state, uniform)
        chosen = tuple(index.flatten() for index in place)
        within, across, shift = (table[chosen] for table in self.tables)
        message = log_message.unflatten(-1, (self.keys, self.functions))
        shifted = LOG.sum(message.mT[..., None] + shift[:, None], -2).squeeze(-2).mT.contiguous()

        sets = torch.arange(state.shape[0], device=state.device)[:, None, None]
        rows = torch.arange(state.shape[1], device=state.device)[:, None]
        next_key, next_function = state // self.functions, state % self.functions
        staying = message[sets, rows, next_key] + within.mT.contiguous()[sets, next_function]
        moving = shifted[sets, rows, next_key] + across.mT.contiguous()[sets, next_function]
        route, rest = pick_and_rest(torch.cat([staying, moving], -1), uniform)

        function = route % self.functions
        other_key = pick(message.mT[sets, rows, function] + shift.mT[sets, function, next_key], rest)
        key = torch.where(route < self.functions, next_key, other_key)
        return key * self.functions + function


class KeySharedReversed(_OverKeys):
    """``KeyShared`` backwards in time, where the function changes first and the key after it."""

    def reversed(self) -> Transitions:
        return KeyShared.of([table.mT for table in self.tables], self.schedule)

    def push(self, ring: Semiring, before: Rows, *table: Tensor) -> Rows:
        within, across, shift = table
        by_key = self._by_key(before)
        stayed = ring.matmul(by_key, within)
        moved = self._shifted(ring, ring.matmul(by_key, across), shift)
        return self._by_row(ring.plus(stayed, moved))

    def slopes(self, ring: Semiring, before: Rows, after: Rows, *table: Tensor) -> Tables:
        forwards = self.reversed().slopes(ring, after, before, *(part.mT for part in table))
        return tuple(slope.mT for slope in forwards)

    def between(self, place: Place, before: Tensor, after: Tensor) -> Tensor:
        return self.reversed().between(place, after, before)
