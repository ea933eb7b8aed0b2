"""Carrying out a plan: the sum over the chords and states of every case, from its last slot back to its first."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.inference.precision import to_device, widest
from chordnet.inference.semiring import SCALED, peak, safe_log
from chordnet.inference.tree import Symbols
from chordnet.models.tunes import planning
from chordnet.models.tunes.cases import Cases
from chordnet.models.tunes.chain import PlacedChain, stepped_back
from chordnet.models.tunes.places import places_of
from chordnet.models.tunes.planning import MANNERS, NONE, Step


class Slot(NamedTuple):
    """What a draw needs of one slot: its beliefs, and how well each state of each node explains all that follows."""

    beliefs: Float[Tensor, "belief chord"]
    nodes: Float[Tensor, "node state"]


class Sweep:
    """``log_evidence`` is for each case, without its prior. With ``keeps_slots``, it can then be drawn from."""

    def __init__(self, model: PlacedChain, cases: Cases, weights: Symbols, keeps_slots: bool = False) -> None:
        self.cases = cases
        self.device = model.device
        places = places_of(cases)
        self.tables = model.tables(places)
        self.log_weights = weights.log_table.to(self.tables.pull.dtype)
        only_chord = torch.where(
            self.log_weights.isneginf().logical_not().sum(1) == 1, self.log_weights.argmax(1), NONE
        )
        symbols = weights.ids.numpy()[cases.row, : cases.parts.shape[1]]
        self.fixed_chord = only_chord.cpu().numpy()[symbols]
        self.plan = planning.plan(cases, symbols, self.fixed_chord != NONE, places.numbers)
        steps = self.plan.steps[::-1]
        continuing = [step.node_place[step.continuing] for step in steps]
        self._pulls = self._in_turn(self.tables.pull, [step.node_place for step in steps])
        self._holds = self._in_turn(self.tables.hold, continuing)
        self._step_totals = self._in_turn(self.tables.step_totals, continuing)
        self.slots: dict[int, Slot] = {}
        self._inboxes: dict[int, list[tuple[np.ndarray, Tensor]]] = defaultdict(list)
        self.log_evidence = self._run(keeps_slots)

    def rows(self, table: Tensor, numbers: np.ndarray) -> Tensor:
        return table.index_select(0, self.indices(numbers))

    def indices(self, numbers: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(numbers), self.device)

    def _in_turn(self, table: Tensor, by_slot: list[np.ndarray]) -> Iterator[Tensor]:
        """Yield each slot's rows. Taking them all at once costs memory, but saves a whole gradient for each slot."""
        if table.requires_grad:
            return iter(self.rows(table, np.concatenate(by_slot)).split([len(numbers) for numbers in by_slot]))
        return (self.rows(table, numbers) for numbers in by_slot)

    def _beliefs(self, slot: int, step: Step) -> tuple[Tensor, Tensor]:
        """Return them with a peak of one, and the logarithm of what that took out."""
        log_beliefs = self.rows(self.log_weights, step.symbols)
        if inbox := self._inboxes.pop(slot, None):
            receivers, messages = zip(*inbox)
            log_beliefs = log_beliefs.index_add(0, self.indices(np.concatenate(receivers)), torch.cat(messages))
        top = peak(log_beliefs, 1)
        return (log_beliefs - top).exp(), top[:, 0]

    def _nodes(self, step: Step, beliefs: Tensor, onward: Tensor) -> tuple[Tensor, Tensor]:
        """The last row of ``onward`` is all ones, for the nodes that nothing follows."""
        emitted = self.rows(self.rows(beliefs, step.heard) @ self.tables.emission, step.node_heard)
        nodes = emitted * self.rows(onward, step.node_next % len(onward)) * next(self._pulls)
        totals = nodes.sum(1, keepdim=True)
        return SCALED.over(nodes, totals), safe_log(totals[:, 0])

    def _onward(self, slot: int, step: Step, nodes: Tensor) -> Tensor:
        """Return what the nodes that continue the chain make of each state of the slot before."""
        hold = next(self._holds)
        totals = next(self._step_totals)
        ending = nodes.new_ones(1, nodes.shape[1])
        if not len(step.continuing):
            return ending
        sums = stepped_back(self.tables.moves_into(slot), hold, self.rows(nodes, step.continuing))
        return torch.cat([sums / totals, ending])

    def _messages(self, step: Step, beliefs: Tensor, nodes: Tensor) -> Float[Tensor, "message chord"]:
        """Return the log-weight that each copy, and each node that follows a copy, puts on its parent's chord."""
        tables = self.tables
        messages = [beliefs[:0]]
        if len(step.copy_belief):
            shift, fidelity, left = np.unravel_index(step.copy_manner, MANNERS)
            departure = self.rows(tables.departure.flatten(), fidelity * MANNERS[2] + left)[:, None]
            copies = self.rows(beliefs, step.copy_belief)
            varied = (1 - departure) * copies + departure * (copies @ tables.variation.T)
            messages.append(varied.gather(1, self.rows(tables.moved, shift)))
        if len(step.entering):
            totals = self.rows(tables.entry_totals, step.node_place[step.entering])
            messages.append(self.rows(nodes, step.entering) @ tables.entry.T / totals)
        return safe_log(torch.cat(messages))

    def _started(self, step: Step, nodes: Tensor) -> Float[Tensor, "node"]:
        start = self.tables.start
        return safe_log(nodes @ start / (self.rows(self.tables.pull, step.node_place) @ start))

    def _gathered(self, by_slot: list[Tensor], numbers: np.ndarray) -> Float[Tensor, "case"]:
        """Add up, for each case, the terms that it has at each slot. The terms come from the last slot to the first."""
        sizes = np.array([len(terms) for terms in by_slot])
        offsets = (sizes.cumsum() - sizes)[::-1]
        terms = torch.cat([*by_slot, by_slot[0].new_zeros(1)]).to(widest(self.device))
        places = np.where(numbers == NONE, sizes.sum(), numbers + offsets)
        return self.rows(terms, places.ravel()).view(places.shape).sum(1)

    def _run(self, keeps_slots: bool) -> Float[Tensor, "case"]:
        plan = self.plan
        belief_scales = []
        node_scales = []
        all_messages = []
        onward = self.tables.pull.new_ones(1, self.tables.pull.shape[1])
        for slot, step in reversed(list(enumerate(plan.steps))):
            beliefs, belief_scale = self._beliefs(slot, step)
            nodes, node_scale = self._nodes(step, beliefs, onward)
            messages = self._messages(step, beliefs, nodes)
            for delivery in step.deliveries:
                self._inboxes[delivery.slot].append((delivery.beliefs, self.rows(messages, delivery.messages)))
            if slot:
                onward = self._onward(slot, step, nodes)
            else:
                node_scale = node_scale + self._started(step, nodes)
            belief_scales.append(belief_scale)
            node_scales.append(node_scale)
            all_messages.append(messages.flatten())
            if keeps_slots:
                self.slots[slot] = Slot(beliefs, nodes)

        parents_chord = np.take_along_axis(self.fixed_chord, plan.parent, 1)
        is_stopped = (plan.message != NONE) & (parents_chord != NONE)
        stopped = np.where(is_stopped, plan.message * self.log_weights.shape[1] + parents_chord, NONE)
        scales = self._gathered(belief_scales, plan.belief) + self._gathered(node_scales, plan.node)
        return scales + self._gathered(all_messages, stopped)
