"""Double cross-validation: inner folds choose the settings, and outer folds score that choice."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from chordnet.corpora.splits import folds
from chordnet.evaluation.infill import score
from chordnet.models import em
from chordnet.models.latent import LatentModel
from chordnet.models.vocabulary import Encoded

Settings = dict[str, Any]
# Given settings and the rows that it will learn from, return a fresh model.
Builder = Callable[[Settings, Encoded], LatentModel]


class Validated(NamedTuple):
    """Each row's infill NLL from the model that did not see it, and each outer fold's settings."""

    infill_nll: Tensor
    chosen: list[Settings]


def _held_out_scores(
    build: Builder, settings: Settings, rows: Encoded, splits: Sequence[tuple[np.ndarray, np.ndarray]], iterations: int
) -> list[Tensor]:
    """Fit one model per split, all in one batch."""
    training = [rows[torch.from_numpy(train)] for train, _ in splits]
    models = [build(settings, part) for part in training]
    em.fit(models, training, iterations)
    return [score(model, rows[torch.from_numpy(test)]).infill_nll for model, (_, test) in zip(models, splits)]


def double_cross_validate(
    build: Builder,
    grid: Sequence[Settings],
    rows: Encoded,
    groups: np.ndarray,
    outer: int = 5,
    inner: int = 4,
    iterations: int = 20,
    seed: int = 0,
) -> Validated:
    """Rows with the same group stay in one fold, at both levels."""
    outer_fold = folds(groups, outer, seed)
    infill_nll = torch.zeros(len(rows), dtype=torch.float64)
    chosen = []
    for fold in range(outer):
        train, test = np.flatnonzero(outer_fold != fold), np.flatnonzero(outer_fold == fold)
        inner_fold = folds(groups[train], inner, seed)
        splits = [(train[inner_fold != part], train[inner_fold == part]) for part in range(inner)]
        inner_scores = [_held_out_scores(build, settings, rows, splits, iterations) for settings in grid]
        losses = [float(torch.cat(scores).mean()) for scores in inner_scores]
        chosen.append(grid[int(np.argmin(losses))])
        infill_nll[test] = _held_out_scores(build, chosen[-1], rows, [(train, test)], iterations)[0]
    return Validated(infill_nll, chosen)
