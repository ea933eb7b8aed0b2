"""What every recogniser does: samples to features, features to a chord a frame, frames to segments."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from chordnet.errors import ChordnetError, located
from chordnet.recognition import labels
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.key import Key, infer_key

Audio = str | Path | np.ndarray | Tensor
_SILENT_BELOW_LOUDEST, _SILENT = 10 ** (-60 / 20), 1e-6


class Decoded(NamedTuple):
    """For each frame, an index into the vocabulary, and that chord's posterior probability."""

    chords: Int[Tensor, "time"]
    confidence: Float[Tensor, "time"]
    key: Key | None = None


def silent(level: Float[Tensor, "*batch time"]) -> Bool[Tensor, "*batch time"]:
    return level < (_SILENT_BELOW_LOUDEST * level.amax(-1, keepdim=True)).clamp_min(_SILENT)


def in_chunks(function: Callable[[Tensor], Tensor], signal: Tensor, step: int, frames: int, margin: int) -> Tensor:
    """Apply a function that gives one frame per ``step`` of the first axis, and looks ``margin`` frames each way."""
    total, whole = -(-len(signal) // step), signal[:0]
    for first in range(0, total, frames):
        begin, stop = max(0, first - margin), min(total, first + frames)
        part = function(signal[begin * step : (first + frames + margin) * step])[first - begin : stop - begin]
        # A list of small results would lie among the large temporaries, and keep their memory from being reused.
        whole = whole if first else part.new_empty(total, *part.shape[1:])
        whole[first:stop] = part
    return whole


def to_annotation(
    decoded: Decoded, edges: Sequence[float] | np.ndarray, vocabulary: str, title: str = ""
) -> Annotation:
    """Join frames into segments. Frame i runs from ``edges[i]`` to ``edges[i + 1]``."""
    known, (runs, counts) = labels.chords(vocabulary), decoded.chords.cpu().unique_consecutive(return_counts=True)
    stops = counts.cumsum(0).numpy()
    starts = stops - counts.numpy()
    confidence = (
        (np.add.reduceat(decoded.confidence.cpu().double().numpy(force=True), starts) / counts.numpy())
        .clip(0, 1)
        .tolist()
    )
    found = [
        Segment(float(edges[a]), float(edges[b]), known[i], c)
        for a, b, i, c in zip(starts, stops, runs.tolist(), confidence)
    ]
    held = [(s.chord, s.end - s.start) for s in found if s.chord]
    key = (decoded.key or infer_key(held)) if held else None
    return Annotation(tuple(s._replace(chord=key.spell(s.chord)) if key and s.chord else s for s in found), key, title)


class Recogniser(nn.Module, ABC):
    kind: ClassVar[str]
    vocabularies: ClassVar[tuple[str, ...]]  # The last is the default, and the one that training uses.
    rate: int
    hop: int
    settings: dict[str, Any]

    @abstractmethod
    def features(self, samples: Float[Tensor, "sample"]) -> Float[Tensor, "time ..."]:
        """Return a frame centred on every ``hop``-th sample. Training caches these, and does not change them."""

    @property
    @abstractmethod
    def feature_settings(self) -> dict[str, Any]:
        """Everything but the audio that the features depend on."""

    @abstractmethod
    def decode(self, features: Tensor, vocabulary: str) -> Decoded: ...

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def times(self, frames: int) -> np.ndarray:
        return np.arange(frames) * self.hop / self.rate

    def listen(self, audio: Audio, sample_rate: int | None = None) -> Float[Tensor, "sample"]:
        """Return a file, an array or a tensor as one channel at the model's rate."""
        from chordnet.formats.audio import conform, read

        if isinstance(audio, str | Path):
            with located(audio):
                samples = read(Path(audio).expanduser(), self.rate)
        elif sample_rate is None:
            raise ChordnetError("samples need their sample_rate")
        else:
            if isinstance(audio, Tensor):
                audio = (audio.float() if audio.is_floating_point() else audio).numpy(force=True)
            samples = conform(np.asarray(audio), sample_rate, self.rate)
        # The resampler can swallow a sound of a few samples whole.
        return torch.from_numpy(samples if len(samples) else np.zeros(1, np.float32))

    def annotate(self, features: Tensor, seconds: float, vocabulary: str | None = None, title: str = "") -> Annotation:
        vocabulary = vocabulary or self.vocabularies[-1]
        if vocabulary not in self.vocabularies:
            raise ChordnetError(f"this model's vocabulary is {' or '.join(self.vocabularies)}, not {vocabulary}")
        edges = np.append((self.times(len(features)) - self.hop / self.rate / 2).clip(0), seconds)
        return to_annotation(self.decode(features.to(self.device).float(), vocabulary), edges, vocabulary, title)

    @torch.no_grad()
    def recognize(self, audio: Audio, sample_rate: int | None = None, vocabulary: str | None = None) -> Annotation:
        """Return the chords in a file, or in samples at ``sample_rate``."""
        samples, title = self.listen(audio, sample_rate), Path(audio).stem if isinstance(audio, str | Path) else ""
        return self.annotate(self.features(samples), len(samples) / self.rate, vocabulary, title)


def allowing(indices: Int[Tensor, "batch time"], states: int) -> Float[Tensor, "batch time state"]:
    """Return evidence that allows only the labelled state, or any state where there is no label for one."""
    every, index = torch.arange(states, device=indices.device), indices[..., None]
    return torch.where((index == every) | (index < 0) | (index >= states), 0, -math.inf)
