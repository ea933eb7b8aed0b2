"""Table 1 of Pesek and Marolt, for any labelled collection, with the folds drawn both ways."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from chordnet.corpora.splits import folds
from chordnet.errors import ChordnetError
from chordnet.recognition.decoders.gaussian import STATES
from chordnet.recognition.decoders.stacking import DecisionTree, outcomes_of
from chordnet.recognition.paper import Stacked
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import NO_TRAINER, Config, Stacking
from chordnet.training.stacking import Prediction, fitted, out_of_fold, predicted
from chordnet.training.targets import build_model
from chordnet.training.tracks import Tracks


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = (*NO_TRAINER, "start_from", "data.frames", "data.shuffle", "data.validation")

    protocol: str = "songs"  # With albums, each folder in turn trains the HMMs, as in the paper.


def _rounds(model: Stacked, tracks: Tracks, config: Settings, stacking: Stacking) -> Iterator[list[Prediction]]:
    """Yield held-out predictions: once from song-wise folds, or once for each album as the training set."""
    if config.protocol == "songs":
        yield list(out_of_fold(model, tracks, tracks.chosen, stacking.folds, config.seed))
        return
    albums = sorted({track.recording.album for track in tracks.chosen})
    if config.protocol != "albums" or len(albums) < 2:
        raise ChordnetError("the protocol must be songs or, with audio in two or more folders, albums")
    for album in albums:
        trained = fitted(model, tracks, [track for track in tracks.chosen if track.recording.album == album])
        yield [predicted(trained, tracks, track) for track in tracks.chosen if track.recording.album != album]


def _five_by_two(paths: Tensor, truth: Tensor, songs: np.ndarray | None, stacking: Stacking, first_seed: int) -> Tensor:
    """Return how often each frame is named right in five runs of two-fold cross-validation."""
    right = torch.zeros(len(truth))
    for seed in range(first_seed, first_seed + 5):
        halves = np.random.default_rng(seed).permutation(len(truth)) % 2 if songs is None else folds(songs, 2, seed)
        for half in range(2):
            tested = torch.from_numpy(halves == half)
            tree = DecisionTree()
            tree.fit(outcomes_of(paths[:, ~tested], truth[~tested]), stacking.min_frames, stacking.transposed)
            right[tested] += (tree(paths[:, tested]) == truth[tested]) / 5
    return right


def _by_song(predictions: list[Prediction], stacking: Stacking, seed: int) -> dict[str, np.ndarray]:
    """Return, for each method, [song, (frames right, frames judged)]."""
    paths = torch.cat([paths for paths, _ in predictions], 1)
    truth = torch.cat([truth for _, truth in predictions])
    songs = np.repeat(np.arange(len(predictions)), [len(truth) for _, truth in predictions])
    judged = ((truth >= 0) & (truth < STATES)).numpy()
    paths = paths[:, judged]
    truth = truth[judged]
    songs = songs[judged]
    right = {
        "HMM on CHM features": paths[1] == truth,
        "HMM on chroma": paths[0] == truth,
        "Decision tree, song-wise folds": _five_by_two(paths, truth, songs, stacking, seed),
        "Decision tree, frame-wise folds": _five_by_two(paths, truth, None, stacking, seed),
    }
    sizes = np.bincount(songs)
    return {name: np.c_[np.bincount(songs, hits.double().numpy()), sizes][sizes > 0] for name, hits in right.items()}


def main(run: Run) -> Metrics:
    config = run.config
    model = build_model(config.model)
    if not isinstance(model, Stacked):
        raise ChordnetError("this experiment needs model=stacked")
    stacking = config.stacking or Stacking()
    tracks = Tracks.select(model, config.data)
    run.begin()
    rounds = [_by_song(predictions, stacking, config.seed) for predictions in _rounds(model, tracks, config, stacking)]
    table = []
    for name in rounds[0]:
        hits, sizes = np.concatenate([scores[name] for scores in rounds]).T
        accuracy = float(hits.sum() / sizes.sum())
        table.append({"model": name, "accuracy": accuracy, "deviation_over_songs": float(np.std(hits / sizes))})
    return {"table": table, "tracks": len(tracks.chosen), "protocol": config.protocol}
