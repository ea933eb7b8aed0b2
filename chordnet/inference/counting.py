"""Summing over the steps that share a table, in a fixed number of products."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.precision import to_device
from chordnet.inference.semiring import Semiring
from chordnet.inference.transitions import Tables, Transitions

BySteps = Float[Tensor, "batch step state"]


class Groups(NamedTuple):
    """Steps in groups of one table each. Spare places hold the number of the step after the last."""

    steps: Int[Tensor, "group place"] | None  # None for one group of them all.
    tables: Int[Tensor, "group"] | None  # None for a group to each table, in order.

    @classmethod
    def of(cls, transitions: Transitions, time: int) -> "Groups":
        count = transitions.count
        device = transitions.tables[0].device
        if count == 1:
            return cls(None, None)
        places = max(1, math.ceil((time - 1) / count))
        if transitions.schedule is None:
            in_turn = torch.arange(places * count, device=device).view(places, count).T
            return cls(in_turn.clamp_max(time - 1), None)
        steps, tables = _scheduled_groups(transitions.steps(time), count, places)
        return cls(to_device(steps, device), to_device(tables, device))

    def gathered(self, messages: BySteps, sets: int, nothing: float) -> Float[Tensor, "set group row state"]:
        """Return the messages of each set's rows at each group's steps."""
        by_set = messages.unflatten(0, (sets, len(messages) // sets if sets else 1))
        if self.steps is None:
            return by_set.flatten(1, 2)[:, None]
        padded = torch.nn.functional.pad(by_set, (0, 0, 0, 1), value=nothing)
        return padded.transpose(1, 2)[:, self.steps].flatten(2, 3)

    def chosen(self, tables: Tables) -> Tables:
        """Return each group's tables."""
        if self.tables is None:
            return tables
        return tuple([table[:, self.tables] for table in tables])


def _scheduled_groups(table_of_step: Int[Tensor, "step"], count: int, places: int) -> tuple[Tensor, Tensor]:
    """A table with many steps takes several groups, so twice as many groups as tables always suffice."""
    steps = len(table_of_step)
    uses = table_of_step.new_zeros(count).index_add(0, table_of_step, torch.ones_like(table_of_step))
    spare_places = -uses % places
    spare_before = spare_places.cumsum(0) - spare_places
    tables, order = table_of_step.sort(stable=True)
    positions = torch.arange(steps, device="cpu") + spare_before[tables]
    members = order.new_full((2 * count * places,), steps).scatter(0, positions, order)
    table_of_group = tables.new_zeros(2 * count).scatter(0, positions // places, tables)
    return members.view(2 * count, places), table_of_group


def counts(
    ring: Semiring, transitions: Transitions, filtered: BySteps, predicted: BySteps, flows: BySteps, signed: bool
) -> Tables:
    """Return the flow through each entry of each table.

    The transitions and the first two messages are in the ring: ``predicted`` is ``filtered`` after its step. The
    ``flows`` are those that arrive by the step, as plain numbers, and are 0 where there is no step.
    """
    if not flows.shape[1]:
        return tuple(torch.zeros_like(table) for table in transitions.tables)
    sets = len(transitions.tables[0])
    groups = Groups.of(transitions, flows.shape[1] + 1)
    tables = groups.chosen(transitions.tables)
    before = groups.gathered(filtered, sets, ring.zero)
    totals: list[Tensor] = []
    for sign, part in ring.signed_parts(flows, signed):
        after = groups.gathered(ring.over(part, predicted), sets, ring.zero)
        slopes = transitions.slopes(ring, before, after, *tables)
        uses = [ring.linear(ring.times(table, slope)) for table, slope in zip(tables, slopes)]
        totals = uses if sign > 0 else [total - negative for total, negative in zip(totals, uses)]
    if groups.tables is None:
        return tuple(totals)
    return tuple(
        torch.zeros_like(table).index_add_(1, groups.tables, total) for table, total in zip(transitions.tables, totals)
    )
