"""Recordings as training data: the tracks that the settings select, and their excerpts in batches."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from chordnet.corpora import recordings
from chordnet.corpora.splits import held_out
from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.recognition import Batch, Recogniser, marks
from chordnet.recognition.frontends.notes import NotePlanes
from chordnet.theory import labels
from chordnet.theory.corpus import Skipped
from chordnet.training.batches import Data, Share, generator_of
from chordnet.training.feature_cache import Excerpt, FeatureCache, Track
from chordnet.training.processes import say
from chordnet.training.settings import AudioData, Config

_CARD_WORKERS = 4
_HELD_OUT_STRETCH = 4  # Held-out excerpts are so many times as long, and so lose less at their ends.


def _recordings(model: Recogniser, data: AudioData) -> list[recordings.Recording]:
    front_end = model.front_end
    if not data.path:
        if front_end.takes not in ("audio", NotePlanes.takes):
            raise ChordnetError(f"give a folder of labelled {front_end.takes} with --data")
        return recordings.synthesised(data.clips, data.seconds, as_midi=front_end.takes == NotePlanes.takes)
    listed, skipped = recordings.find(data.path, data.labels, data.labelled, front_end.suffixes)
    for name, reason in skipped:
        say(f"skipped {name}: {reason}")
    return listed


@dataclass
class Tracks:
    """The tracks that the ``data`` group selects, with the cache that holds them. Test tracks never get this far."""

    cache: FeatureCache
    chosen: list[Track]

    @classmethod
    def select(cls, model: Recogniser, data: AudioData) -> "Tracks":
        chosen = [recording for recording in _recordings(model, data) if recording.split != "test"][: data.tracks]
        if not data.labelled:
            chosen = [recording._replace(labels=None) for recording in chosen]
        cache = FeatureCache(model)
        tracks = []
        for result in cache.fill(chosen, data.workers):
            if isinstance(result, Skipped):
                say(f"skipped {result.name}: {result.reason}")
            else:
                tracks.append(result)
        if not tracks:
            raise ChordnetError("there are no recordings to train on")
        return cls(cache, tracks)

    @property
    def marks_validation(self) -> bool:
        return len({track.recording.split == "validation" for track in self.chosen}) == 2

    def divided(self, share: float) -> tuple[list[Track], list[Track]]:
        """Return training and validation tracks. Where no folder is named validation, whole tracks are held out."""
        is_held_out: Any = [track.recording.split == "validation" for track in self.chosen]
        if not self.marks_validation:
            is_held_out = held_out(range(len(self.chosen)), share)
        train = [track for track, marked in zip(self.chosen, is_held_out) if not marked]
        return train, [track for track, marked in zip(self.chosen, is_held_out) if marked]

    def batch(self, excerpts: Sequence[Excerpt]) -> Batch:
        features = pad_sequence([excerpt.features for excerpt in excerpts], batch_first=True)
        chords = pad_sequence([excerpt.chords for excerpt in excerpts], batch_first=True, padding_value=labels.UNKNOWN)
        beats = pad_sequence([excerpt.beats for excerpt in excerpts], batch_first=True, padding_value=marks.UNKNOWN)
        lengths = torch.tensor([len(excerpt.chords) for excerpt in excerpts])
        has_beats = bool((beats != marks.UNKNOWN).any())
        return Batch(features, chords, lengths, self.cache.keeps_samples, beats if has_beats else None)

    def whole(self, track: Track) -> Batch:
        return self.batch([self.cache.read(track)])


class _Excerpts:
    """Numbers the excerpts that cover some tracks, without listing them."""

    def __init__(self, tracks: Sequence[Track], frames: int) -> None:
        self.tracks = tracks
        self.frames = frames
        self.firsts = np.cumsum([0, *(len(range(0, track.frames, frames)) for track in tracks)])

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def __getitem__(self, index: int) -> tuple[Track, int]:
        """Return the track, and the excerpt's first frame."""
        number = int(np.searchsorted(self.firsts, index, "right")) - 1
        return self.tracks[number], int(index - self.firsts[number]) * self.frames


class TrackData(Data):
    """An example is an excerpt of up to ``data.frames`` frames. With ``data.shuffle`` it starts anywhere."""

    validation_batch_size = 8

    def __init__(self, tracks: Tracks, train: Sequence[Track], validation: Sequence[Track], config: Config) -> None:
        super().__init__(config.optimizer.batch_size, config.seed)
        self.tracks = tracks
        self.settings: AudioData = config.data
        self.train = _Excerpts(train, self.settings.frames)
        self.validation = _Excerpts(validation, _HELD_OUT_STRETCH * self.settings.frames)
        self.training_size = len(self.train)
        self.validation_size = len(self.validation)
        self.usual_length = self.settings.frames

    def _training_excerpt(self, index: int, epoch: int) -> Excerpt:
        track, start = self.train[index]
        generator = generator_of(self.seed, epoch, index)
        if self.settings.shuffle:
            start = int(torch.randint(max(1, track.frames - self.train.frames + 1), (), generator=generator))
        excerpt = self.tracks.cache.read(track, start, start + self.train.frames)
        if not self.settings.equaliser:
            return excerpt
        varied = self.tracks.cache.front_end.varied(excerpt.features, self.settings.equaliser, generator)
        return excerpt._replace(features=varied)

    def training_batch(self, indices: list[int], epoch: int) -> Batch:
        return self.tracks.batch([self._training_excerpt(index, epoch) for index in indices])

    def validation_batch(self, indices: list[int], epoch: int) -> Batch:
        places = [self.validation[index] for index in indices]
        frames = self.validation.frames
        return self.tracks.batch([self.tracks.cache.read(track, start, start + frames) for track, start in places])

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for track in (*self.train.tracks, *self.validation.tracks):
            digest.update(f"{track.content} {track.labels_sum}".encode())
        return f"{len(self.train.tracks)} {digest.hexdigest()}"

    def workers(self) -> int:
        if self.settings.workers is not None:
            return self.settings.workers
        assert self.trainer is not None
        return 0 if self.trainer.strategy.root_device.type == "cpu" else _CARD_WORKERS

    def transfer_batch_to_device(self, batch: Share, device: torch.device, dataloader_idx: int) -> Share:
        features, targets = (to_device(tensor, device) for tensor in batch.examples[:2])
        beats = None if batch.examples.beats is None else to_device(batch.examples.beats, device)
        return Share(batch.examples._replace(features=features, labels=targets, beats=beats), batch.count, batch.total)
