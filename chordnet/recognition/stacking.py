"""Stacking: a binary decision tree that names the chord from what the two HMMs say."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.recognition.gaussian_hmm import STATES, STREAMS, GaussianHmm

_MOST_NODES = 2 * STATES**2  # A leaf for every pair of predictions.


def _questions(pairs: Int[Tensor, "2 example"]) -> Tensor:
    """Return the answers to "does HMM i say chord j?". Chords have no order for a threshold to cut."""
    return nn.functional.one_hot(pairs.T, STATES).flatten(1)


class DecisionTree(nn.Module):
    """Each row of ``nodes`` is a question, the nodes for no and for yes, and a chord. A leaf leads to itself."""

    nodes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("nodes", torch.zeros(_MOST_NODES, 4, dtype=torch.long))
        self.nodes[0, 3] = -1

    def fit(self, paths: Int[Tensor, "2 time"], truth: Int[Tensor, "time"], min_frames: int, transposed: bool) -> None:
        """Learn from predictions for frames that the HMMs did not train on, and if asked in all twelve keys."""
        from sklearn.tree import DecisionTreeClassifier

        frames = torch.cat([paths, truth[None]])[:, (truth >= 0) & (truth < STATES)].cpu()
        if not frames.numel():
            raise ChordnetError("stacking needs labelled major or minor chords")
        frames = torch.cat([frames // 12 * 12 + (frames + shift) % 12 for shift in range(12 if transposed else 1)], 1)
        kinds, counts = (frames.T @ torch.tensor([STATES**2, STATES, 1])).unique(return_counts=True)
        *pair, chords = torch.unravel_index(kinds, (STATES,) * 3)
        learner = DecisionTreeClassifier(
            min_weight_fraction_leaf=min(0.5, min_frames / frames.shape[1]), random_state=0
        )
        tree = learner.fit(_questions(torch.stack(pair)).numpy(), chords.numpy(), counts.numpy()).tree_
        own = np.arange(tree.node_count)
        children = [np.where(side < 0, own, side) for side in (tree.children_left, tree.children_right)]
        rows = np.stack([tree.feature.clip(0), *children, learner.classes_[tree.value[:, 0].argmax(1)]], 1)
        self.nodes.zero_()[: len(rows)] = torch.from_numpy(rows)

    def forward(self, paths: Int[Tensor, "2 time"]) -> Int[Tensor, "time"]:
        """Until it is fitted, the tree repeats the first HMM."""
        every = torch.arange(STATES**2, device=paths.device)
        answers, node = _questions(torch.stack([every // STATES, every % STATES])), torch.zeros_like(every)
        for _ in range(2 * STATES):  # No path asks a question twice.
            node = self.nodes[node, 1 + answers[every, self.nodes[node, 0]]]
        chords = self.nodes[node, 3][paths[0] * STATES + paths[1]]
        return torch.where(chords < 0, paths[0], chords)


class Stacked(GaussianHmm):
    kind = "stacked"

    def __init__(self, **settings: Any) -> None:
        settings["streams"] = STREAMS
        super().__init__(**settings)
        self.tree = DecisionTree()

    def combine(self, paths: Tensor) -> Tensor:
        return self.tree(paths)
