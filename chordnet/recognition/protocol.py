"""What the three parts of a recogniser are, and what passes between them."""

import math
from abc import abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from chordnet.components import Component
from chordnet.theory.key import Key

Features = Float[Tensor, "batch time *frame"]


class Heard(NamedTuple):
    """A file's features. Frame i runs from ``edges[i]`` to ``edges[i + 1]``, in seconds."""

    features: Float[Tensor, "time *frame"]
    edges: np.ndarray
    signature: Key | None = None  # The key that the file itself names.
    detuning: float | None = None  # The semitones above A = 440 Hz to which the features are tuned.


class Batch(NamedTuple):
    """Features, and for each frame an index into the vocabulary or ``labels.UNKNOWN``. Lengths stay on the host."""

    features: Features
    labels: Int[Tensor, "batch time"]
    lengths: Int[Tensor, "batch"]
    holds_samples: bool = False  # For a front end that learns, each frame's "features" are its hop of samples.
    beats: Int[Tensor, "batch time tick"] | None = None  # As ``marks`` gives them, if any row has its beats labelled.


class Decoded(NamedTuple):
    """For each frame, an index into the vocabulary, and that chord's posterior probability."""

    chords: Int[Tensor, "time"]
    confidence: Float[Tensor, "time"]
    key: Key | None = None


class FrontEnd(Component):
    """Turns a file into frames. A frame of zeros is silence, and is named ``N``."""

    frame_shape: tuple[int, ...]
    takes: str  # What it hears, in words.
    survives_half_precision = False  # If so, the cache of its features takes half the room.

    @property
    @abstractmethod
    def suffixes(self) -> Collection[str]:
        """The endings of the files that it takes."""

    @abstractmethod
    def hear(self, path: Path, device: torch.device) -> Heard:
        """Return a file's features, on the device."""

    def centres(self, edges: np.ndarray) -> np.ndarray:
        """Return the moment at which each frame takes its label."""
        return (edges[:-1] + edges[1:]) / 2

    @property
    def can_vary(self) -> bool:
        return type(self).varied is not FrontEnd.varied

    def varied(self, features: Tensor, decibels: float, generator: torch.Generator) -> Tensor:
        """Return an excerpt's features as another recording might have given them. ``data.equaliser`` asks for this."""
        raise NotImplementedError


class AudioFrontEnd(FrontEnd):
    """A subclass sets ``rate``, ``hop`` and ``frame_shape``, and gives ``forward``.

    Training caches its features on disk. If it has parameters to learn, the samples are cached instead.
    """

    takes = "audio"
    rate: int
    hop: int

    @abstractmethod
    def forward(self, samples: Float[Tensor, "batch sample"]) -> Features:
        """Return a frame centred on every ``hop``-th sample, from the first."""

    @property
    def suffixes(self) -> Collection[str]:
        from chordnet.formats import audio

        return audio.SUFFIXES

    def listen(self, path: Path) -> Float[Tensor, "sample"]:
        from chordnet.formats import audio

        return at_least_one(audio.read(path, self.rate))

    def edges(self, samples: int) -> np.ndarray:
        frames = math.ceil(samples / self.hop)
        starts = (np.arange(frames) - 0.5).clip(0) * self.hop
        return np.append(starts, samples) / self.rate

    def centres(self, edges: np.ndarray) -> np.ndarray:
        return np.arange(len(edges) - 1) * self.hop / self.rate

    def hear_samples(self, samples: Float[Tensor, "sample"]) -> Heard:
        edges = self.edges(len(samples))
        # A centred STFT has one frame more when the hop divides the length.
        return Heard(self(samples[None])[0, : len(edges) - 1], edges)

    def hear(self, path: Path, device: torch.device) -> Heard:
        return self.hear_samples(self.listen(path).to(device, self.dtype))


def at_least_one(samples: np.ndarray) -> Float[Tensor, "sample"]:
    """The resampler can swallow a sound of a few samples whole."""
    return torch.from_numpy(samples if len(samples) else np.zeros(1, np.float32))


class Network(Component):
    """Scores each frame. If its constructor takes ``frame_shape``, a recogniser passes it the front end's."""

    vocabulary = "full"  # Or majmin or sevenths: ``labels.chords(vocabulary)`` lists the chords in order.
    reach: int | None = None  # The frames each way that a score depends on. If known, long files go in chunks.

    @abstractmethod
    def forward(self, features: Features) -> Float[Tensor, "batch time chord"]:
        """Return each frame's log-probabilities over the vocabulary."""


class Decoder(Component):
    """Joins the frames' scores, which are over the ``scored`` vocabulary, into a sequence."""

    @abstractmethod
    def loss(self, scores: Tensor, labels: Int[Tensor, "batch time"], lengths: Int[Tensor, "batch"]) -> Tensor:
        """Return the sum over the batch."""

    @abstractmethod
    def decode(self, scores: Tensor, silent: Bool[Tensor, "time"], scored: str, vocabulary: str) -> Decoded:
        """Name one recording's chords in ``vocabulary``."""
