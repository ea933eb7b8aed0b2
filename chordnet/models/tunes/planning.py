"""Planning one backward sweep for all the terms of a mixture, so that what they share is computed once.

Every slot has one parent. A copy's is the chord of its original. A new slot's is the hidden state before it or, just
after a copy, the chord before it. So each form is a tree, and a sweep from the last slot to the first sums over it.

A slot's *belief* is its weights times the messages from its children. A *node* is a new slot with all that follows it
in the chain. A fixed chord stops messages, as they can only scale it, and that is why forms have so much in common.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from chordnet.models.tunes.cases import Cases
from chordnet.models.tunes.forms import LAST_SLOTS, LITERAL, NEW, BySlot

NONE = -1
MANNERS = (12, LITERAL + 1, LAST_SLOTS + 1)  # Of copying: the shift, the fidelity, and the slots that are left.
_MANNER_COUNT = math.prod(MANNERS)
Numbers = Int[np.ndarray, "item"]


class Delivery(NamedTuple):
    """These messages of one slot go to these beliefs of an earlier one."""

    slot: int
    messages: Numbers
    beliefs: Numbers


class Step(NamedTuple):
    """One slot's work. Its messages are those of its copies, and then those of its ``entering`` nodes."""

    symbols: Numbers  # For each belief.
    heard: Numbers  # The beliefs that nodes have.
    node_heard: Numbers  # For each node: its place among those,
    node_place: Numbers
    node_next: Numbers  # and its successor among the next slot's ``continuing``, or NONE.
    continuing: Numbers  # The nodes that follow a new slot,
    entering: Numbers  # and those that follow a copy.
    copy_belief: Numbers
    copy_manner: Numbers
    deliveries: list[Delivery]


class Plan(NamedTuple):
    """The steps, and for each case and slot the number of its belief, its node and its message there, or NONE."""

    steps: list[Step]
    belief: BySlot
    node: BySlot
    message: BySlot
    parent: BySlot  # The slot that a message goes to.


def _distinct(keys: np.ndarray) -> tuple[Numbers, Numbers]:
    """Return a place where each distinct key is, and each key's number among them."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    places = np.empty(len(distinct), int)
    places[numbers] = np.arange(len(keys))
    return places, numbers


def _used(numbers: Numbers) -> tuple[Numbers, Numbers]:
    """Return the distinct ones of some small numbers, and each one's place among them. It needs no sorting."""
    is_used = np.bincount(numbers) > 0
    return np.flatnonzero(is_used), is_used.cumsum()[numbers] - 1


class _Planner:
    def __init__(self, cases: Cases, symbols: BySlot, is_fixed: np.ndarray, places: BySlot) -> None:
        forms = cases.forms
        by_slot = np.asfortranarray  # Each step reads one slot of every case.
        self.symbols = symbols
        self.is_fixed = is_fixed
        self.places = by_slot(places)
        self.place_count = places.max() + 1
        self.is_sounded = by_slot(cases.is_sounded)
        self.is_copy = by_slot(forms.source != NEW)
        self.manner = by_slot(np.ravel_multi_index((forms.shift, forms.fidelity, forms.left), MANNERS))
        self.follows_copy = np.pad(self.is_copy[:, :-1], ((0, 0), (1, 0)))
        self.parent = by_slot(np.where(self.is_copy, forms.source, np.arange(symbols.shape[1]) - 1))
        self.belief, self.node, self.message = (np.full(symbols.shape, NONE, order="F") for _ in range(3))
        self.successor = np.full(len(symbols), NONE)
        # Each message has a random name of 64 bits. A belief is known by its symbol plus the names of those it gets.
        self.names = np.random.default_rng(0)
        self.signature = symbols.astype(np.uint64, order="F")
        self.speaks_for_belief = np.zeros(symbols.shape, bool)

    def _beliefs(self, slot: int, cases: Numbers) -> Numbers:
        firsts, self.belief[cases, slot] = _distinct(self.signature[cases, slot])
        self.speaks_for_belief[cases[firsts], slot] = True
        return self.symbols[cases[firsts], slot]

    def _nodes(self, slot: int, cases: Numbers) -> Numbers:
        """Number the nodes, and return a case of each."""
        keys = self.belief[cases, slot] * self.place_count + self.places[cases, slot]
        firsts, self.node[cases, slot] = _distinct(keys * (len(self.successor) + 1) + self.successor[cases])
        return cases[firsts]

    def _send(self, slot: int, senders: Numbers, messages: int) -> None:
        """Add the messages' names to their parents' signatures."""
        names = self.names.integers(2**64, size=messages, dtype=np.uint64)
        senders = senders[~self.is_fixed[senders, self.parent[senders, slot]]]
        self.signature[senders, self.parent[senders, slot]] += names[self.message[senders, slot]]

    def step(self, slot: int) -> Step:
        sounded = np.flatnonzero(self.is_sounded[:, slot])
        symbols = self._beliefs(slot, sounded)
        copying = sounded[self.is_copy[sounded, slot]]
        new = sounded[~self.is_copy[sounded, slot]]

        of_nodes = self._nodes(slot, new)
        heard, node_heard = _used(self.belief[of_nodes, slot])
        node_next = self.successor[of_nodes]
        after_copy = new[self.follows_copy[new, slot]]
        after_new = new[~self.follows_copy[new, slot]]
        self.successor[:] = NONE
        continuing, self.successor[after_new] = _used(self.node[after_new, slot])

        copy_keys = self.belief[copying, slot] * _MANNER_COUNT + self.manner[copying, slot]
        copies, self.message[copying, slot] = _used(copy_keys)
        entering, numbers = _used(self.node[after_copy, slot])
        self.message[after_copy, slot] = len(copies) + numbers
        self._send(slot, np.concatenate([copying, after_copy]), len(copies) + len(entering))
        return Step(
            symbols=symbols,
            heard=heard,
            node_heard=node_heard,
            node_place=self.places[of_nodes, slot],
            node_next=node_next,
            continuing=continuing,
            entering=entering,
            copy_belief=copies // _MANNER_COUNT,
            copy_manner=copies % _MANNER_COUNT,
            deliveries=[],
        )

    def deliver(self, steps: list[Step]) -> None:
        """A belief gets the messages of the one case that speaks for it, as the others' are the same."""
        case, slot = np.nonzero(self.message != NONE)
        parent = self.parent[case, slot]
        is_heard = self.speaks_for_belief[case, parent] & ~self.is_fixed[case, parent]
        case, slot, parent = (values[is_heard] for values in (case, slot, parent))
        routes = slot * len(steps) + parent
        order = routes.argsort(kind="stable")
        starts = np.unique(routes[order], return_index=True)[1]
        for group in np.split(order, starts)[1:]:
            sender = slot[group[0]]
            receiver = parent[group[0]]
            cases = case[group]
            steps[sender].deliveries.append(
                Delivery(receiver, self.message[cases, sender], self.belief[cases, receiver])
            )


def plan(cases: Cases, symbols: BySlot, is_fixed: np.ndarray, places: BySlot) -> Plan:
    """Slots with one symbol have the same weights. ``is_fixed`` marks those that allow just one chord."""
    planner = _Planner(cases, symbols, is_fixed, places)
    steps = [planner.step(slot) for slot in reversed(range(symbols.shape[1]))][::-1]
    planner.deliver(steps)
    return Plan(steps, planner.belief, planner.node, planner.message, planner.parent)
