"""Deciding, on the host and before any arithmetic, which products a batch needs.

The node over slots i..j keeps the *span* ``M[z, h_in, h_out]`` = P(x[i..j-1], h[j] = h_out | z, h[i-1] = h_in).
Leaving out the last slot's evidence keeps the entries within range of one another, and makes more spans identical.
Each distinct span is computed once. On the left spine ``h_in`` has one value, and on the right spine ``h_out`` has,
so those spans are vectors.

Each step sums out one variable of each column. Variables are numbered with the nodes first and then the slots, and
``NO_VARIABLE`` stands for an axis of one value.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from chordnet.inference.tree.shape import Shape

LEFT, RIGHT = 2, 3  # The axes of h_in and h_out.
NO_VARIABLE = -1
# The values that there are before the first step, which makes the next.
TRANSITIONS, FIRST_TRANSITIONS, ENDING = range(3)


class Entries(NamedTuple):
    """Which entry of each table a row's nodes or slots use."""

    branch: np.ndarray  # [row, node]
    transition: np.ndarray  # [row, slot]
    evidence: np.ndarray  # [row, slot]


@dataclass(frozen=True)
class Spans:
    """A run of nodes. ``ids[row, column]`` says which of the distinct spans in value ``value`` a node has."""

    value: int
    ids: np.ndarray
    variables: np.ndarray  # [3, column]: those of the axes z, h_in and h_out.

    def __getitem__(self, columns: slice) -> "Spans":
        return Spans(self.value, self.ids[:, columns], self.variables[:, columns])

    def with_variables(self, axes: dict[int, np.ndarray | int]) -> "Spans":
        variables = self.variables.copy()
        for axis, numbers in axes.items():
            variables[axis - 1] = numbers
        return replace(self, variables=variables)


class Join(NamedTuple):
    """Put spans side by side: weigh the slot where they meet, and sum over its state."""

    left: Spans
    right: Spans
    symbols: np.ndarray  # [row, column]
    operands: list[np.ndarray]  # For each distinct result: its left span, its symbol and its right span.


class Mix(NamedTuple):
    """Sum over the state of each column's node, given its parent's."""

    spans: Spans
    branches: np.ndarray  # [row, column]
    parents: np.ndarray  # [column]
    operands: list[np.ndarray]  # For each distinct result: its span and its branch table.


class Widen(NamedTuple):
    """Move a spine's z to its axis of one value, and make room for the state of another node."""

    value: int
    side: int


class Narrow(NamedTuple):
    """Undo that, once the other node has been mixed and so depends on the same z."""

    value: int
    side: int


Step = Join | Mix | Widen | Narrow


class Plan(NamedTuple):
    steps: list[Step]
    kept: list[np.ndarray]  # For each table, the entries that the rows use.
    entries: Entries  # Indices into those. One more stands for what lies past a row's end.
    wholes: np.ndarray  # Each row's span in the last value.


def plan(shape: Shape, entries: Entries, passes_under: bool) -> Plan:
    """``entries`` are -1 past a row's end. ``passes_under`` says that z has no more states than h."""
    kept = [np.unique(used[used >= 0]) for used in entries]
    local = [np.where(used < 0, len(known), np.searchsorted(known, used)) for used, known in zip(entries, kept)]
    planner = _Planner(shape, Entries(*local))
    whole = planner.whole(passes_under)
    return Plan(planner.steps, kept, planner.entries, whole.ids[:, 0])


def _distinct(*keys: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Number the distinct combinations of keys, and return the keys of each."""
    sizes = [int(key.max(initial=0)) + 1 for key in keys]
    combined, ids = np.unique(np.ravel_multi_index(keys, sizes), return_inverse=True)
    return ids.reshape(keys[0].shape), list(np.unravel_index(combined, sizes))


class _Planner:
    def __init__(self, shape: Shape, entries: Entries) -> None:
        self.shape, self.entries = shape, entries
        self.nodes, self.parents = shape.nodes, shape.parents
        self.steps: list[Step] = []

    def _added(self, step: Step) -> int:
        self.steps.append(step)
        return ENDING + len(self.steps)

    def join(self, left: Spans, right: Spans) -> Spans:
        symbols = self.entries.evidence[:, left.variables[RIGHT - 1] - self.nodes]
        ids, operands = _distinct(left.ids, symbols, right.ids)
        joined = Spans(self._added(Join(left, right, symbols, operands)), ids, left.variables)
        return joined.with_variables({RIGHT: right.variables[RIGHT - 1]})

    def mix(self, spans: Spans) -> Spans:
        nodes = spans.variables[0]
        branches = self.entries.branch[:, nodes]
        parents = self.parents[nodes]
        ids, operands = _distinct(spans.ids, branches)
        mixed = Spans(self._added(Mix(spans, branches, parents, operands)), ids, spans.variables)
        return mixed.with_variables({1: parents})

    def under(self, spine: Spans, side: int, children: list[Spans]) -> Spans:
        """Lengthen a spine by a node, given its children from left to right, without making the node's matrix."""
        wide = replace(spine, value=self._added(Widen(spine.value, side)))
        wide = wide.with_variables({1: children[0].variables[0], side: spine.variables[0]})
        for child in children if side == LEFT else reversed(children):
            wide = self.join(wide, child) if side == LEFT else self.join(child, wide)
        mixed = self.mix(wide)
        return replace(mixed, value=self._added(Narrow(mixed.value, side))).with_variables({side: NO_VARIABLE})

    def _leaves(self) -> tuple[Spans, Spans, Spans]:
        """Return the first leaf, those between, and the last, whose own evidence and state are summed out at once."""
        slots = self.nodes + np.arange(self.shape.slots)
        leaves = Spans(TRANSITIONS, self.entries.transition, np.stack([self.shape.levels[-1], slots - 1, slots]))
        first = replace(leaves[:1], value=FIRST_TRANSITIONS).with_variables({LEFT: NO_VARIABLE})
        last = leaves[-1:]
        ending = Spans(ENDING, np.zeros_like(last.ids), last.variables).with_variables({RIGHT: NO_VARIABLE})
        return first, leaves[1:-1], self.join(last, ending)

    def whole(self, passes_under: bool) -> Spans:
        """Work up from the leaves a level at a time: the two spines, and the inner nodes between them."""
        left, inner, right = self._leaves()
        widths = self.shape.widths
        unjoined: list[Spans] = []  # The children of the inner nodes, by place, if those nodes have no matrices.
        for depth, children in reversed(list(enumerate(self.shape.branching))):
            inner_nodes = widths[depth + 1] - 2
            left, right = self.mix(left), self.mix(right)
            if inner_nodes and not unjoined:
                inner = self.mix(inner)
            if not depth:
                break
            for child in range(children - 1):
                first = slice(child, child + 1)
                last = slice(inner_nodes - 1 - child, inner_nodes - child)
                if unjoined:
                    left = self.under(left, LEFT, [place[first] for place in unjoined])
                    right = self.under(right, RIGHT, [place[last] for place in unjoined])
                else:
                    left = self.join(left, inner[first])
                    right = self.join(inner[last], right)
            if widths[depth] > 2:
                stop = inner_nodes + 1 - children
                siblings = [inner[children - 1 + child : stop : children] for child in range(children)]
                # Under two spines, every node of depth 2 lies against one of them. These are the least often shared.
                if depth == 2 and widths[1] == 2 and passes_under:
                    unjoined = siblings
                else:
                    inner = reduce(self.join, siblings)
        return self._across_roots(left, inner, right)

    def _across_roots(self, left: Spans, inner: Spans, right: Spans) -> Spans:
        """The roots need no matrices: one vector passes under their children, from right to left."""
        for child in reversed(range(self.shape.widths[1] - 1)):
            if (child + 1) % self.shape.branching[0] == 0:
                right = self.mix(right)
            right = self.join(inner[child - 1 : child] if child else left, right)
        return self.mix(right)
