"""Fitting a recogniser to excerpts of tracks."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig
from torch import Tensor
from torch.nn import functional

from chordnet import checkpoint
from chordnet.corpora.splits import folds
from chordnet.errors import ChordnetError
from chordnet.recognition import labels
from chordnet.recognition.gaussian_hmm import Batch, GaussianHmm
from chordnet.recognition.stacking import Stacked
from chordnet.training import tracks
from chordnet.training.run import MONITORED, Run, say
from chordnet.training.task import Task
from chordnet.training.tracks import Track, batch_of


def recoloured(track: Track, decibels: float, generator: torch.Generator) -> Track:
    """Give a spectrogram a random tone, resonances and intonation, so that no two epochs hear a clip alike."""

    def curve(knots: int) -> Tensor:
        heights = torch.randn(1, 1, knots, generator=generator)
        return functional.interpolate(heights, track.features.shape[-1], mode="linear", align_corners=True)[0]

    features, lean = track.features.float(), (0.2 * curve(6)).clamp(-0.5, 0.5)
    padded = functional.pad(features, (1, 1))
    detuned = torch.lerp(features, torch.where(lean > 0, padded[..., 2:], padded[..., :-2]), lean.abs())
    return replace(track, features=detuned * 10 ** (decibels / 20 * (curve(10) + curve(60) / 2)))


class RecognitionTask(Task):
    """An example is an excerpt of up to ``data.frames`` frames. With ``data.shuffle`` it starts anywhere."""

    def __init__(self, model: Any, train: Sequence[Track], validation: Sequence[Track], config: DictConfig) -> None:
        self.frames, self.equaliser, self.shuffle = config.data.frames, config.data.equaliser, config.data.shuffle
        self.excerpts = [(one, start) for one in train for start in range(0, len(one.labels), self.frames)]
        super().__init__(model, len(self.excerpts), config)
        self.held_out = [
            one[at : at + 4 * self.frames] for one in validation for at in range(0, len(one.labels), 4 * self.frames)
        ]

    def _batch(self, indices: Tensor) -> Batch:
        chosen = []
        for index in indices.tolist():
            (one, start), generator = self.excerpts[index], self.generator(index)
            if self.shuffle:
                start = int(torch.randint(max(1, len(one.labels) - self.frames + 1), (), generator=generator))
            excerpt = one[start : start + self.frames]
            chosen.append(recoloured(excerpt, self.equaliser, generator) if self.equaliser else excerpt)
        return batch_of(chosen, self.device)

    def loss(self, indices: Tensor) -> Tensor:
        return self.model.loss(self._batch(indices)) / self.frames

    def count(self, indices: Tensor) -> Sequence[Tensor]:
        if not isinstance(self.model, GaussianHmm):
            return super().count(indices)
        loss, *counts = self.model.count(self._batch(indices))
        return loss / self.frames, *counts

    def maximise(self, counts: Sequence[Tensor]) -> None:
        self.model.maximise(counts)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        losses = [
            self.model.loss(batch_of(self.held_out[at : at + 8], self.device)) for at in range(0, len(self.held_out), 8)
        ]
        return {MONITORED: float(sum(losses)) / sum(len(one.labels) for one in self.held_out)}


def fitted(model: GaussianHmm, train: Sequence[Track]) -> GaussianHmm:
    """Return a copy fitted to labelled tracks, which takes one M-step."""
    other = copy.deepcopy(model)
    other.maximise([sum(counts) for counts in zip(*(other.count(batch_of([one]))[1:] for one in train))])  # type: ignore[misc]
    return other


def out_of_fold(model: GaussianHmm, train: Sequence[Track], count: int, seed: int) -> list[Tensor]:
    """Return both HMMs' paths for each track, from models that did not train on it."""
    fold_of = folds(np.arange(len(train)), min(count, len(train)), seed)
    models = [
        fitted(model, [one for one, own in zip(train, fold_of) if own != fold]) for fold in range(fold_of.max() + 1)
    ]
    return [models[fold].paths(one.features.float())[0] for one, fold in zip(train, fold_of)]


@torch.no_grad()
def frame_accuracy(model: Any, held_out: Sequence[Track], vocabulary: str, trained_on: str) -> float | None:
    coarser = torch.tensor([*(labels.index(chord, vocabulary) for chord in labels.chords(trained_on)), labels.UNKNOWN])
    truth = coarser[torch.cat([one.labels for one in held_out])]
    found = torch.cat([model.decode(one.features.float(), vocabulary).chords for one in held_out])
    return float((found == truth)[truth >= 0].float().mean()) if (truth >= 0).any() else None


def main(run: Run) -> dict[str, Any]:
    config = run.config
    model = tracks.build(config)
    train, validation = tracks.divide(tracks.load(model, config.data), config.data.validation)
    if not config.data.labelled and model.kind != "gaussian_hmm":
        raise ChordnetError("only model=chroma and model=chm can learn without labels")
    say(f"{len(train)} tracks to train on, {len(validation)} held out")
    best = run.fit(RecognitionTask(model, train, validation, config))
    if isinstance(best, Stacked) and run.leads:
        paths = torch.cat(out_of_fold(best, train, config.stacking.folds, config.seed), 1)
        best.tree.fit(
            paths, torch.cat([one.labels for one in train]), config.stacking.min_frames, config.stacking.transposed
        )
        checkpoint.save(best, run.folder / "model.ckpt")
    scores = {
        f"{name}_frames": frame_accuracy(best, validation, name, best.vocabularies[-1]) for name in best.vocabularies
    }
    return {"split": "validation", **scores, "train_tracks": len(train), "validation_tracks": len(validation)}
