"""Stacking: a binary decision tree that names the chord from what the two HMMs say."""

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.recognition.decoders.gaussian import STATES, GaussianDecoder

_MOST_NODES = 2 * STATES**2  # A leaf for every pair of predictions.
Outcomes = Int[Tensor, "first_says second_says truth"]


def outcomes_of(paths: Int[Tensor, "2 time"], truth: Int[Tensor, "time"]) -> Outcomes:
    """Count the frames that are labelled major or minor, by what each HMM said and by what was right."""
    judged = (truth >= 0) & (truth < STATES)
    numbers = (paths[0] * STATES + paths[1]) * STATES + truth
    return numbers[judged].cpu().bincount(minlength=STATES**3).view(STATES, STATES, STATES)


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

    def fit(self, outcomes: Outcomes, min_frames: int, transposed: bool) -> None:
        """Learn from predictions for frames that the HMMs did not train on, and if asked in all twelve keys."""
        from sklearn.tree import DecisionTreeClassifier

        if not outcomes.any():
            raise ChordnetError("stacking needs labelled major or minor chords")
        if transposed:
            by_root = outcomes.view(2, 12, 2, 12, 2, 12)
            shifted = [by_root.roll((shift,) * 3, (1, 3, 5)) for shift in range(12)]
            outcomes = torch.stack(shifted).sum(0).view_as(outcomes)
        first, second, chords = outcomes.nonzero().T
        frames = outcomes[first, second, chords].numpy()
        smallest_leaf = min(0.5, min_frames / frames.sum())
        learner = DecisionTreeClassifier(min_weight_fraction_leaf=smallest_leaf, random_state=0)
        tree = learner.fit(_questions(torch.stack([first, second])).numpy(), chords.numpy(), frames).tree_
        nodes = np.arange(tree.node_count)
        children = [np.where(side < 0, nodes, side) for side in (tree.children_left, tree.children_right)]
        rows = np.stack([tree.feature.clip(0), *children, learner.classes_[tree.value[:, 0].argmax(1)]], 1)
        self.nodes.zero_()[: len(rows)] = torch.from_numpy(rows)

    def forward(self, paths: Int[Tensor, "2 time"]) -> Int[Tensor, "time"]:
        """Until it is fitted, the tree repeats the first HMM."""
        pairs = torch.arange(STATES**2, device=paths.device)
        answers = _questions(torch.stack([pairs // STATES, pairs % STATES]))
        node = torch.zeros_like(pairs)
        for _ in range(2 * STATES):  # No path asks a question twice.
            node = self.nodes[node, 1 + answers[pairs, self.nodes[node, 0]]]
        chords = self.nodes[node, 3][paths[0] * STATES + paths[1]]
        return torch.where(chords < 0, paths[0], chords)


class StackedDecoder(GaussianDecoder):
    def __init__(self, streams: int = 2, tied: bool = True, evidence_weight: float = 0.3) -> None:
        super().__init__(streams, tied, evidence_weight)
        self.tree = DecisionTree()

    def combine(self, paths: Tensor) -> Tensor:
        return self.tree(paths)
