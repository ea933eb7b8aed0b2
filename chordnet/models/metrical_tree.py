"""The paper's model: a tree of states that follows the metre, over an HMM (Figure 2)."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from chordnet.components import check_sizes
from chordnet.errors import ChordnetError
from chordnet.inference import tree
from chordnet.inference.tree import Shape, Symbols, Tree
from chordnet.models.latent import LatentModel, cloned_emissions
from chordnet.models.table import random_table
from chordnet.models.vocabulary import Encoded

_MAX_SPAN = 1 << 22


def _factors(number: int) -> list[int]:
    """Return the prime factors, largest first: a blues is three lines of two pairs of bars."""
    smallest = next((factor for factor in range(2, number + 1) if number % factor == 0), None)
    return [*_factors(number // smallest), smallest] if smallest else []


class MetricalTree(LatentModel):
    """One tree spans ``bars`` bars, and a longer piece takes a row of them.

    Level 1 has a table per depth and side if ``tied``, and otherwise one per node. Level 2 has one per place in
    the bar. If ``linked``, each root depends on the root before; otherwise only level 2 joins the trees.
    """

    def __init__(
        self,
        tree_states: int = 2,
        states: int = 64,
        bars: int = 16,
        branching: Sequence[int] | None = None,
        tied: bool = True,
        linked: bool = False,
        prior: float = 14.0,
        emission_prior: float = 0.3,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        check_sizes(tree_states=tree_states, states=states, bars=bars)
        if tree_states * states * max(states, tree_states) > _MAX_SPAN:
            raise ChordnetError(f"{tree_states} x {states} states are too many for a tree")
        self.states = states
        self.period = bars * self.slots_per_bar
        self.usual_bars = 2 * bars if linked else bars
        self.branching = tuple(branching or _factors(bars) + _factors(self.slots_per_bar))
        if Shape(self.branching).slots != self.period:
            raise ChordnetError(f"branching {list(self.branching)} does not give {self.period} slots")
        self.tables_by_depth = self.branching if tied else Shape(self.branching).widths[1:]
        self.root = random_table(tree_states, prior=prior)
        self.link = random_table(tree_states, tree_states, prior=prior) if linked else None
        self.branch = random_table(sum(self.tables_by_depth), tree_states, tree_states, prior=prior, spread=1.0)
        self.branch.logits.data = (self.branch.logits.data + torch.eye(tree_states)).log_softmax(-1)
        self.start = random_table(tree_states, states, prior=prior)
        self.transition = random_table(self.slots_per_bar, tree_states, states, states, prior=prior)
        self.intended = random_table(states, len(self.vocabulary), prior=emission_prior)

    def start_from(self, frequencies: Tensor) -> None:
        self.intended.logits.data = cloned_emissions(frequencies, self.states).log_softmax(-1)

    def log_intended(self) -> Tensor:
        return self.intended()

    def _level_1(self, shape: Shape) -> tuple[Tensor, np.ndarray]:
        """Return the tables, of which the first two are for the first root and for later ones, and each node's."""
        first_root = self.root().expand(len(self.root.logits), -1)
        later_root = self.link() if self.link else first_root
        tables = torch.cat([first_root[None], later_root[None], self.branch()])
        table_of = [np.arange(shape.trees).clip(max=1)]
        first_table = 2
        for nodes, count in zip(shape.widths[1:], self.tables_by_depth):
            table_of.append(first_table + np.arange(nodes) % count)
            first_table += count
        return self.at_temperature(tables), np.concatenate(table_of)

    def _level_2(self, shape: Shape) -> tuple[Tensor, np.ndarray]:
        """Return the tables, of which the last is the start whatever came before, and each slot's."""
        start = self.start()[None, :, None].expand(-1, -1, self.states, -1)
        tables = torch.cat([self.transition(), start])
        table_of = np.arange(shape.slots) % self.slots_per_bar
        table_of[0] = len(tables) - 1
        return self.at_temperature(tables), table_of

    def tree(self, slots: int) -> Tree:
        """Return the tables laid over enough trees for so many slots."""
        shape = Shape(self.branching, math.ceil(slots / self.period))
        return Tree(shape, *self._level_1(shape), *self._level_2(shape))

    def state_log_likelihood(self, evidence: Symbols, lengths: Tensor) -> Tensor:
        return tree.log_likelihood(self.tree(evidence.ids.shape[1]), evidence, lengths)

    def state_marginals(self, evidence: Tensor) -> Tensor:
        return tree.marginals(self.tree(evidence.shape[1]), evidence).chain

    def draw_states(self, evidence: Tensor, draws: int, generator: torch.Generator | None) -> Tensor:
        return tree.sample(self.tree(evidence.shape[1]), evidence, draws=draws, generator=generator).chain

    @classmethod
    def together(cls, models: Sequence[Self], rows: Sequence[Encoded]) -> list[Tensor]:
        """Stack the models' tables, and point each row at those of its model."""
        time = max(part.ids.shape[1] for part in rows)
        sizes = [len(part) for part in rows]
        trees = [model.tree(time) for model in models]
        model_of_row = np.repeat(np.arange(len(models)), sizes)[:, None]
        first = trees[0]
        stacked = Tree(
            first.shape,
            torch.cat([member.log_branch for member in trees]),
            first.branch_of + model_of_row * len(first.log_branch),
            torch.cat([member.log_transition for member in trees]),
            first.transition_of + model_of_row * len(first.log_transition),
        )
        tables: list[Tensor] = []
        ids = []
        for model, part in zip(models, rows):
            table, part_ids = model.evidence(part)
            symbols_before = sum(map(len, tables))
            ids.append(functional.pad(part_ids + symbols_before, (0, time - part_ids.shape[1])))
            tables.append(table)
        evidence = Symbols(torch.cat(tables), torch.cat(ids))
        lengths = torch.cat([part.lengths for part in rows])
        return list(tree.log_likelihood(stacked, evidence, lengths).split(sizes))
