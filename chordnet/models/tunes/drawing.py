"""Exact samples after a sweep: from the first slot to the last, each given its parent."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.precision import uniform_numbers
from chordnet.models.key_sharing import KEYS
from chordnet.models.tunes.forms import LITERAL, NEW
from chordnet.models.tunes.sweeping import Sweep

Draws = Int[np.ndarray, "draw"]


class _Drawing:
    def __init__(self, sweep: Sweep, cases: Draws, generator: torch.Generator | None) -> None:
        self.sweep = sweep
        self.tables = sweep.tables
        self.emission = sweep.tables.emission.T.contiguous()
        self.cases = cases
        self.generator = generator
        self.source = sweep.cases.forms.source[cases]
        self.chords = torch.zeros(self.source.shape, dtype=torch.long, device=sweep.device)
        self.states = torch.zeros(len(cases), dtype=torch.long, device=sweep.device)

    def _choose(self, weights: Float[Tensor, "row option"], draws_a_row: int = 1) -> Int[Tensor, "draw"]:
        running = weights.cumsum(1)
        # The uniform number is taken from above 0 up to 1, so that an option of no weight is never the one.
        target = (1 - uniform_numbers((len(weights), draws_a_row), weights, self.generator)) * running[:, -1:]
        return torch.searchsorted(running, target).flatten().clamp_max(weights.shape[1] - 1)

    def _beliefs(self, slot: int, draws: Draws) -> Float[Tensor, "draw chord"]:
        return self.sweep.rows(self.sweep.slots[slot].beliefs, self.sweep.plan.belief[self.cases[draws], slot])

    def copy(self, slot: int, draws: Draws) -> None:
        indices = self.sweep.indices
        forms = self.sweep.cases.forms
        shift, fidelity, left = (indices(by_slot[self.cases[draws], slot]) for by_slot in forms[2:])
        original = self.tables.moved[shift, self.chords[indices(draws), indices(self.source[draws, slot])]]
        if (forms.fidelity[self.cases[draws], slot] == LITERAL).all():
            self.chords[indices(draws), slot] = original
            return
        departure = self.tables.departure[fidelity, left][:, None]
        weights = (departure * self.tables.variation[original]).scatter_add(1, original[:, None], 1 - departure)
        self.chords[indices(draws), slot] = self._choose(weights * self._beliefs(slot, draws))

    def start(self) -> None:
        """The draws of one node share their weights, and so their running sums."""
        nodes = self.sweep.plan.node[self.cases, 0]
        for node in np.unique(nodes).tolist():
            draws = self.sweep.indices(np.flatnonzero(nodes == node))
            weights = self.tables.start * self.sweep.slots[0].nodes[node]
            self.states[draws] = self._choose(weights[None], len(draws))

    def enter(self, slot: int, draws: Draws) -> None:
        """Here and in ``go_on``, the key is chosen first, which takes far shorter sums than all the states would."""
        chosen = self.sweep.indices(draws)
        nodes = self.sweep.rows(self.sweep.slots[slot].nodes, self.sweep.plan.node[self.cases[draws], slot])
        weights = nodes.mul_(self.tables.entry[self.chords[chosen, slot - 1]]).unflatten(1, (KEYS, -1))
        key = self._choose(weights.sum(2))
        function = self._choose(weights.take_along_dim(key[:, None, None], 1)[:, 0])
        self.states[chosen] = key * weights.shape[2] + function

    def go_on(self, slot: int, draws: Draws) -> None:
        indices = self.sweep.indices
        within, across, shift = self.tables.moves_into(slot).tables
        used, numbers = np.unique(self.sweep.plan.node[self.cases[draws], slot], return_inverse=True)
        nodes = self.sweep.rows(self.sweep.slots[slot].nodes, used).unflatten(1, (KEYS, -1))
        node = indices(numbers)
        place = indices(self.sweep.plan.steps[slot].node_place[used][numbers])
        state = self.states[indices(draws)]
        key = state // len(within)
        function = state % len(within)

        holding = self.tables.hold[place, 0, function]
        staying = within[function].scatter(1, function[:, None], holding[:, None])
        by_key = shift[function, key] * (nodes @ across.T)[node, :, function]
        by_key = by_key.scatter(1, key[:, None], (staying * nodes[node, key]).sum(1, keepdim=True))
        next_key = self._choose(by_key)
        moves = torch.where((next_key == key)[:, None], staying, across[function])
        self.states[indices(draws)] = next_key * len(within) + self._choose(moves * nodes[node, next_key])

    def emit(self, slot: int, draws: Draws) -> None:
        chosen = self.sweep.indices(draws)
        emission = self.emission.index_select(0, self.states[chosen])
        self.chords[chosen, slot] = self._choose(emission * self._beliefs(slot, draws))


def drawn(sweep: Sweep, cases: Draws, generator: torch.Generator | None) -> Int[Tensor, "draw time"]:
    """Return a row of chords for each of these cases."""
    drawing = _Drawing(sweep, cases, generator)
    is_new = drawing.source == NEW
    follows_new = np.pad(is_new[:, :-1], ((0, 0), (1, 0)))
    follows_copy = np.pad(~is_new[:, :-1], ((0, 0), (1, 0)))
    drawing.start()
    stages = (
        (drawing.copy, ~is_new),
        (drawing.enter, is_new & follows_copy),
        (drawing.go_on, is_new & follows_new),
        (drawing.emit, is_new),
    )
    for slot in range(is_new.shape[1]):
        for stage, applies in stages:
            draws = np.flatnonzero(applies[:, slot])
            if len(draws):
                stage(slot, draws)
    return drawing.chords
