"""From the ``data`` and ``model`` groups to a fresh recogniser, and to tracks of features and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from chordnet import checkpoint
from chordnet.corpora import recordings
from chordnet.corpora.splits import held_out
from chordnet.display.progress import progress
from chordnet.errors import ChordnetError
from chordnet.formats import audio
from chordnet.inference.precision import to_device
from chordnet.recognition import labels
from chordnet.recognition.cqt import ConstantQ
from chordnet.recognition.gaussian_hmm import Batch
from chordnet.recognition.part_learning import learn_parts, loud_frames
from chordnet.recognition.recogniser import Recogniser
from chordnet.synthesis.tones import Timbre
from chordnet.theory.annotation import Annotation
from chordnet.training.run import plain, say


@dataclass(frozen=True)
class Track:
    features: Tensor
    labels: Tensor
    album: str = "."
    split: str | None = None

    def __getitem__(self, frames: slice) -> "Track":
        return replace(self, features=self.features[frames], labels=self.labels[frames])


def batch_of(tracks: Sequence[Track], device: torch.device | str = "cpu") -> Batch:
    device = torch.device(device)
    features = to_device(pad_sequence([one.features for one in tracks], True), device).float()
    targets = to_device(pad_sequence([one.labels for one in tracks], True, labels.UNKNOWN), device)
    return Batch(features, targets, torch.tensor([len(one.labels) for one in tracks]))


def _parts(sizes: Sequence[int], keys: str | None, cqt: ConstantQ) -> list[Any]:
    """Learn parts from a folder of single notes or, with none, from the 88 keys of a synthesised piano."""
    if keys:
        notes = [audio.read(one.path, cqt.rate) for one in recordings.find(keys, labelled=False)[0]]
    else:
        notes = [Timbre(slope=1.0).tone(pitch, 1.2, cqt.rate) for pitch in range(21, 109)]
    return learn_parts(
        loud_frames(cqt, (torch.from_numpy(np.float32(note)) for note in notes)), sizes, cqt.bins_per_octave
    )


def build(config: DictConfig) -> Recogniser:
    if config.start_from:
        model = checkpoint.load(config.start_from)
        if not isinstance(model, Recogniser):
            raise ChordnetError(f"{config.start_from} is not a recogniser")
        return model.requires_grad_()
    settings = plain(config.model)
    kind, sizes, keys = settings.pop("kind"), settings.pop("layers"), settings.pop("keys")
    try:
        parts = _parts(sizes, keys, ConstantQ(**settings.get("cqt", {}))) if sizes else []
        return checkpoint.model_class(kind)(parts=parts, **settings)
    except TypeError as error:
        raise ChordnetError(f"bad model settings: {error}") from error


def load(model: Recogniser, data: DictConfig) -> list[Track]:
    """Return every track but those in a folder named test."""
    if "labelled" not in data:
        raise ChordnetError(f"data={data.name} holds progressions, and this model learns from audio; use data=audio")
    found, skipped = (
        recordings.find(data.path, data.labels, data.labelled)
        if data.path
        else (recordings.synthesised(data.clips, data.seconds), [])
    )
    tracks = []
    chosen = [one for one in found if one.split != "test"][: data.tracks]
    for one in progress(chosen, "Computing features"):
        try:
            features = recordings.cached_features(model, one.path)
        except ChordnetError as error:
            say(f"skipped {error}")
            continue
        times = model.times(len(features))
        truth = one.annotation if data.labelled and one.annotation else Annotation(())
        targets = labels.frame_labels(truth, times, model.vocabularies[-1])
        tracks.append(Track(features, torch.from_numpy(targets), one.album, one.split))
    for name, reason in skipped:
        say(f"skipped {name}: {reason}")
    if not tracks:
        raise ChordnetError("there are no recordings to train on")
    return tracks


def divide(tracks: Sequence[Track], share: float) -> tuple[list[Track], list[Track]]:
    """Return training and validation tracks. Where no folder is named validation, whole tracks are held out."""
    marked: Any = [one.split == "validation" for one in tracks]
    if not any(marked) or all(marked):
        marked = held_out(range(len(tracks)), share)
    return [one for one, held in zip(tracks, marked) if not held], [one for one, held in zip(tracks, marked) if held]
