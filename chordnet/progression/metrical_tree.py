"""The paper's model: a tree of states that follows the metre, over an HMM (Figure 2)."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import tree
from chordnet.inference.tree import Shape, Symbols, Tree
from chordnet.progression.model import ProgressionModel, check_sizes, cloned_emissions
from chordnet.progression.table import random_table
from chordnet.progression.vocabulary import Encoded

_MAX_SPAN = 1 << 22


def _factors(number: int) -> list[int]:
    """Return the prime factors, largest first: a blues is three lines of two pairs of bars."""
    smallest = next((factor for factor in range(2, number + 1) if number % factor == 0), None)
    return [*_factors(number // smallest), smallest] if smallest else []


class MetricalTree(ProgressionModel):
    """One tree spans ``bars`` bars, and a longer piece takes a row of them.

    Level 1 has a table per depth and side if ``tied``, and otherwise one per node. Level 2 has one per place in
    the bar. If ``linked``, each root depends on the root before; otherwise only level 2 joins the trees.
    """

    kind = "tree"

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
        self.branching = tuple(branching or _factors(bars) + _factors(self.slots_per_bar))
        if Shape(self.branching).slots != bars * self.slots_per_bar:
            raise ChordnetError(f"branching {list(self.branching)} does not give {bars * self.slots_per_bar} slots")
        self.settings |= {"tree_states": tree_states, "states": states, "bars": bars, "branching": list(self.branching)}
        self.settings |= {"tied": tied, "linked": linked, "prior": prior, "emission_prior": emission_prior}
        self.states, self.period = states, bars * self.slots_per_bar
        self.usual_bars = 2 * bars if linked else bars
        self.periods = self.branching if tied else Shape(self.branching).widths[1:]
        self.root = random_table(tree_states, prior=prior)
        self.link = random_table(tree_states, tree_states, prior=prior) if linked else None
        self.branch = random_table(sum(self.periods), tree_states, tree_states, prior=prior, spread=1.0)
        self.branch.logits.data = (self.branch.logits.data + torch.eye(tree_states)).log_softmax(-1)
        self.start = random_table(tree_states, states, prior=prior)
        self.transition = random_table(self.slots_per_bar, tree_states, states, states, prior=prior)
        self.intended = random_table(states, len(self.vocabulary), prior=emission_prior)

    def start_from(self, frequencies: Tensor) -> None:
        self.intended.logits.data = cloned_emissions(frequencies, self.states).log_softmax(-1)

    def log_intended(self) -> Tensor:
        return self.intended()

    def tree(self, slots: int) -> Tree:
        """Return the tables laid over enough trees for so many slots."""
        shape = Shape(self.branching, -(-slots // math.prod(self.branching)))
        root = self.root().expand(len(self.root.logits), -1)
        branch = torch.cat([root[None], (self.link() if self.link else root)[None], self.branch()])
        firsts = 2 + np.cumsum([0, *self.periods])
        below = [
            first + np.arange(width) % period for first, width, period in zip(firsts, shape.widths[1:], self.periods)
        ]
        branch_of = np.concatenate([np.arange(shape.trees).clip(max=1), *below])
        transition = torch.cat([self.transition(), self.start()[None, :, None].expand(-1, -1, self.states, -1)])
        transition_of = np.arange(shape.slots) % self.slots_per_bar
        transition_of[0] = self.slots_per_bar
        return Tree(shape, branch, branch_of, transition, transition_of)

    def state_log_likelihood(self, evidence: Symbols, lengths: Tensor) -> Tensor:
        return tree.log_likelihood(self.tree(evidence.ids.shape[1]), evidence, lengths)

    def state_marginals(self, evidence: Tensor) -> Tensor:
        return tree.marginals(self.tree(evidence.shape[1]), evidence).chain

    def draw_states(self, evidence: Tensor, draws: int, generator: torch.Generator | None) -> Tensor:
        return tree.sample(self.tree(evidence.shape[1]), evidence, draws=draws, generator=generator).chain

    @classmethod
    def together(cls, models: Sequence[Self], rows: Sequence[Encoded]) -> list[Tensor]:
        time, sizes = max(own.ids.shape[1] for own in rows), [len(own) for own in rows]
        trees, evidence = [model.tree(time) for model in models], [m.evidence(own) for m, own in zip(models, rows)]
        member, first = np.repeat(np.arange(len(models)), sizes)[:, None], trees[0]
        stacked = Tree(
            first.shape,
            torch.cat([own.log_branch for own in trees]),
            first.branch_of + member * len(first.log_branch),
            torch.cat([own.log_transition for own in trees]),
            first.transition_of + member * len(first.log_transition),
        )
        offsets = np.cumsum([0, *(len(table) for table, _ in evidence)]).tolist()
        ids = [torch.nn.functional.pad(own + at, (0, time - own.shape[1])) for (_, own), at in zip(evidence, offsets)]
        symbols = Symbols(torch.cat([table for table, _ in evidence]), torch.cat(ids))
        return list(tree.log_likelihood(stacked, symbols, torch.cat([own.lengths for own in rows])).split(sizes))
