"""Fitting the decision tree of a stacked recogniser, on what its HMMs say of tracks that they did not train on."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from chordnet.corpora.splits import folds
from chordnet.recognition.decoders.gaussian import STATES
from chordnet.recognition.decoders.stacking import outcomes_of
from chordnet.recognition.paper import GaussianHmm, Stacked
from chordnet.training.feature_cache import Track
from chordnet.training.settings import Stacking
from chordnet.training.tracks import Tracks

Prediction = tuple[Int[Tensor, "stream time"], Int[Tensor, "time"]]  # Each HMM's path, and the labels.


def fitted(model: GaussianHmm, tracks: Tracks, train: Sequence[Track]) -> GaussianHmm:
    """Return a copy fitted to labelled tracks, which takes one M-step."""
    totals: list[Tensor] = []
    for track in train:
        _, *counts = model.count(tracks.whole(track))
        totals = [total + count for total, count in zip(totals, counts)] if totals else counts
    twin = copy.deepcopy(model)
    twin.decoder.requires_grad_()
    twin.maximise(totals)
    return twin


def predicted(model: GaussianHmm, tracks: Tracks, track: Track) -> Prediction:
    features, truth, _ = tracks.cache.read(track)
    return model.decoder.paths(features)[0], truth


def out_of_fold(
    model: GaussianHmm, tracks: Tracks, train: Sequence[Track], count: int, seed: int
) -> Iterator[Prediction]:
    fold_of = folds(np.arange(len(train)), min(count, len(train)), seed)
    models = []
    for fold in range(fold_of.max() + 1):
        others = [track for track, its_fold in zip(train, fold_of) if its_fold != fold]
        models.append(fitted(model, tracks, others))
    for track, fold in zip(train, fold_of):
        yield predicted(models[fold], tracks, track)


def fit_tree(model: Stacked, tracks: Tracks, train: Sequence[Track], settings: Stacking, seed: int) -> None:
    outcomes = torch.zeros(STATES, STATES, STATES, dtype=torch.long)
    for paths, truth in out_of_fold(model, tracks, train, settings.folds, seed):
        outcomes += outcomes_of(paths, truth)
    model.decoder.tree.fit(outcomes, settings.min_frames, settings.transposed)
