"""The shape of a row of trees. Nodes are numbered level by level from the roots, left to right."""

import math
from dataclasses import dataclass

import numpy as np

from chordnet.errors import ChordnetError


@dataclass(frozen=True)
class Shape:
    """``branching[d]`` children to a node at depth d, in each of ``trees`` linked trees."""

    branching: tuple[int, ...]
    trees: int = 1

    def __post_init__(self) -> None:
        if not self.branching or min(self.branching) < 2 or self.trees < 1:
            raise ChordnetError(f"a tree needs two or more children to a node, not {list(self.branching)}")

    @property
    def widths(self) -> list[int]:
        """The number of nodes at each depth."""
        return [self.trees * math.prod(self.branching[:depth]) for depth in range(len(self.branching) + 1)]

    @property
    def nodes(self) -> int:
        return sum(self.widths)

    @property
    def slots(self) -> int:
        return self.widths[-1]

    @property
    def levels(self) -> list[np.ndarray]:
        """The numbers of the nodes at each depth."""
        return np.split(np.arange(self.nodes), np.cumsum(self.widths[:-1]))

    @property
    def first_slots(self) -> np.ndarray:
        return np.concatenate([np.arange(0, self.slots, self.slots // width) for width in self.widths])

    @property
    def parents(self) -> np.ndarray:
        """Each node's parent. A root's is the root before it, and the first root has -1."""
        below = [np.repeat(level, children) for level, children in zip(self.levels, self.branching)]
        return np.concatenate([np.arange(self.trees) - 1, *below])
