"""Table 1 of Pesek and Marolt, for any labelled collection, with the folds drawn both ways."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig
from torch import Tensor

from chordnet.corpora.splits import folds
from chordnet.errors import ChordnetError
from chordnet.recognition.gaussian_hmm import STATES, GaussianHmm
from chordnet.recognition.stacking import DecisionTree
from chordnet.training import tracks
from chordnet.training.recognition import fitted, out_of_fold
from chordnet.training.run import Run
from chordnet.training.tracks import Track


def _rounds(
    model: GaussianHmm, every: Sequence[Track], config: DictConfig
) -> Iterator[tuple[list[Tensor], Sequence[Track]]]:
    """Yield held-out paths and their tracks: once from song-wise folds, or once for each album as the training set."""
    if config.protocol == "songs":
        yield out_of_fold(model, every, config.stacking.folds, config.seed), every
        return
    albums = sorted({one.album for one in every})
    if config.protocol != "albums" or len(albums) < 2:
        raise ChordnetError("the protocol must be songs or, with audio in two or more folders, albums")
    for album in albums:
        trained, rest = (
            fitted(model, [one for one in every if one.album == album]),
            [one for one in every if one.album != album],
        )
        yield [trained.paths(one.features.float())[0] for one in rest], rest


def _five_by_two(paths: Tensor, truth: Tensor, groups: np.ndarray | None, config: DictConfig) -> Tensor:
    """Return how often each frame is named right in five runs of two-fold cross-validation."""
    right = torch.zeros(len(truth))
    for seed in range(config.seed, config.seed + 5):
        halves = np.random.default_rng(seed).permutation(len(truth)) % 2 if groups is None else folds(groups, 2, seed)
        for half in map(torch.from_numpy, (halves == 0, halves == 1)):
            tree = DecisionTree()
            tree.fit(paths[:, ~half], truth[~half], config.stacking.min_frames, config.stacking.transposed)
            right[half] += (tree(paths[:, half]) == truth[half]) / 5
    return right


def main(run: Run) -> dict[str, Any]:
    config = run.config
    model = tracks.build(config)
    if not isinstance(model, GaussianHmm) or len(model.streams) != 2:
        raise ChordnetError("this experiment needs model=stacked")
    every, by_song = tracks.load(model, config.data), dict[str, list[tuple[float, int]]]()
    run.begin()
    for own, held_out in _rounds(model, every, config):
        paths, truth = torch.cat(own, 1), torch.cat([one.labels for one in held_out])
        song = np.repeat(np.arange(len(held_out)), [len(one.labels) for one in held_out])
        judged = ((truth >= 0) & (truth < STATES)).numpy()
        paths, truth, song = paths[:, judged], truth[judged], song[judged]
        right = {
            "HMM on CHM features": paths[1] == truth,
            "HMM on chroma": paths[0] == truth,
            "Decision tree, song-wise folds": _five_by_two(paths, truth, song, config),
            "Decision tree, frame-wise folds": _five_by_two(paths, truth, None, config),
        }
        for name, frames in right.items():
            by_song.setdefault(name, []).extend(zip(np.bincount(song, frames.double().numpy()), np.bincount(song)))
    table = []
    for name, songs in by_song.items():
        hits, sizes = np.array([one for one in songs if one[1]]).T
        table.append(
            {
                "model": name,
                "accuracy": float(hits.sum() / sizes.sum()),
                "deviation_over_songs": float(np.std(hits / sizes)),
            }
        )
    return {"table": table, "tracks": len(every), "protocol": config.protocol}
