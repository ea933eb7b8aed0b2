"""A recogniser: a file to features, features to scores, and scores to timed chords."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from chordnet import registry
from chordnet.components import Component, Model
from chordnet.errors import ChordnetError, located
from chordnet.inference.precision import working_type
from chordnet.recognition import quarter_tones
from chordnet.recognition.frames import in_chunks
from chordnet.recognition.frontends.bands import Bands
from chordnet.recognition.hints import NO_HINTS, Hints
from chordnet.recognition.protocol import AudioFrontEnd, Batch, Decoded, Decoder, FrontEnd, Heard, Network, at_least_one
from chordnet.recognition.segments import to_annotation
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation

Audio = str | Path | np.ndarray | Tensor
Description = dict[str, Any]  # A registered ``kind``, and the arguments of its constructor.


def _part[Part: Component](
    given: Part | Description, role: type[Part], configured: bool = False, **offered: Any
) -> Part:
    """Return a part as it is, or build it. It is passed those of the ``offered`` arguments that it asks for."""
    if isinstance(given, role):
        return given
    if not isinstance(given, dict) or "kind" not in given:
        raise ChordnetError(f"a recogniser's {role.__name__} must be one, or name its kind")
    settings = dict(given)
    kind = settings.pop("kind")
    part_class = registry.class_of(kind)
    if not issubclass(part_class, role):
        raise ChordnetError(f"{kind} is not a kind of {role.__name__}")
    asked_for = inspect.signature(part_class.__init__).parameters
    settings = {name: value for name, value in offered.items() if name in asked_for} | settings
    return part_class.from_config(**settings) if configured else part_class(**settings)


class Recogniser(Model):
    """Joins any front end, network and decoder. By default the decoder is the CRF."""

    chunk_frames = 1024

    def __init__(
        self,
        front_end: FrontEnd | Description,
        network: Network | Description,
        decoder: Decoder | Description | None = None,
    ) -> None:
        super().__init__()
        self.front_end = _part(front_end, FrontEnd)  # type: ignore[type-abstract]
        self.network = _part(network, Network, frame_shape=self.front_end.frame_shape)  # type: ignore[type-abstract]
        self.decoder = _part(decoder or {"kind": "stay_or_switch"}, Decoder)  # type: ignore[type-abstract]

    @classmethod
    def from_config(cls, **config: Any) -> Self:
        if "front_end" in config and "network" in config:
            front_end = _part(config["front_end"], FrontEnd, configured=True)  # type: ignore[type-abstract]
            shape = front_end.frame_shape
            network = _part(config["network"], Network, True, frame_shape=shape)  # type: ignore[type-abstract]
            config |= {"front_end": front_end, "network": network}
        return cls(**config)

    @property
    def vocabularies(self) -> tuple[str, ...]:
        """Those that it can name chords in. The last is the default, and the one that training uses."""
        return labels.VOCABULARIES[: labels.VOCABULARIES.index(self.network.vocabulary) + 1]

    @property
    def trains_front_end(self) -> bool:
        return any(parameter.requires_grad for parameter in self.front_end.parameters())

    @property
    def ear(self) -> AudioFrontEnd:
        """The front end, which must be one for audio."""
        if not isinstance(self.front_end, AudioFrontEnd):
            raise ChordnetError(f"a model of kind {self.kind} takes {self.front_end.takes}, not audio")
        return self.front_end

    @property
    def rate(self) -> int:
        return self.ear.rate

    @property
    def hop(self) -> int:
        return self.ear.hop

    def listen(self, audio: Audio, sample_rate: int | None = None) -> Float[Tensor, "sample"]:
        """Return a file, an array or a tensor as one channel at the model's rate."""
        from chordnet.formats.audio import conform

        if isinstance(audio, str | Path):
            with located(audio):
                return self.ear.listen(Path(audio).expanduser())
        if sample_rate is None:
            raise ChordnetError("samples need their sample_rate")
        if isinstance(audio, Tensor):
            audio = (audio.float() if audio.is_floating_point() else audio).numpy(force=True)
        return at_least_one(conform(np.asarray(audio), sample_rate, self.rate))

    def features(self, samples: Float[Tensor, "*batch sample"]) -> Tensor:
        """Return [*batch, time, *frame], in the samples' type. Gradients reach the samples."""
        features = self.ear(samples.reshape(-1, samples.shape[-1]).to(self.device))
        return features.reshape(*samples.shape[:-1], *features.shape[1:])

    def hear(self, source: Audio, sample_rate: int | None = None, tuning: float | None = None) -> Heard:
        """``tuning`` is the pitch of A in hertz, for a front end that would otherwise measure it."""
        if tuning is not None:
            if not isinstance(self.front_end, Bands):
                raise ChordnetError(f"a model of kind {self.kind} cannot be given a tuning")
            samples = self.listen(source, sample_rate).to(self.device)
            return self.front_end.hear_samples(samples, quarter_tones.semitones(tuning))
        if not isinstance(source, str | Path):
            samples = self.listen(source, sample_rate)
            return self.ear.hear_samples(samples.to(self.device, self.front_end.dtype))
        with located(source):
            return self.front_end.hear(Path(source).expanduser(), self.device)

    def forward(self, features: Float[Tensor, "batch time *frame"]) -> Tensor:
        """Return the network's scores for each frame."""
        return self.network(features.to(self.dtype))

    def features_of(self, batch: Batch) -> Float[Tensor, "batch time *frame"]:
        if not batch.holds_samples:
            return batch.features
        return self.features(batch.features.flatten(1).to(self.dtype))[:, : batch.features.shape[1]]

    def loss(self, batch: Batch) -> Tensor:
        """Return the decoder's loss, summed over the batch."""
        scores = self(self.features_of(batch))
        return self.decoder.loss(scores.to(working_type(scores)), batch.labels, batch.lengths)

    def _scores(self, features: Tensor) -> Tensor:
        if self.network.reach is None:
            scores = self(features[None])
        else:
            scores = in_chunks(self, features[None], 1, self.chunk_frames, self.network.reach)
        return scores[0].to(working_type(scores))

    def decode(self, features: Float[Tensor, "time *frame"], vocabulary: str) -> Decoded:
        return self.decode_each(features, [vocabulary])[0]

    @torch.no_grad()
    def decode_each(self, features: Float[Tensor, "time *frame"], vocabularies: Sequence[str]) -> list[Decoded]:
        """Decode in several vocabularies, with one pass through the network."""
        features = features.to(self.device)
        silent = ~features.flatten(1).any(1)
        scores = self._scores(features)
        return [self.decoder.decode(scores, silent, self.network.vocabulary, name) for name in vocabularies]

    def checked_vocabulary(self, vocabulary: str | None) -> str:
        vocabulary = vocabulary or self.vocabularies[-1]
        if vocabulary not in self.vocabularies:
            raise ChordnetError(f"this model's vocabulary is {' or '.join(self.vocabularies)}, not {vocabulary}")
        return vocabulary

    def annotate(
        self, heard: Heard, vocabulary: str | None = None, title: str = "", hints: Hints = NO_HINTS
    ) -> Annotation:
        vocabulary = self.checked_vocabulary(vocabulary)
        frames = hints.frames(heard.edges)
        decoded = self.decode(heard.features[frames.start : frames.stop], vocabulary)
        edges = heard.edges[frames.start : frames.stop + 1]
        annotation = to_annotation(decoded, edges, vocabulary, title, heard.signature, hints.key)
        return replace(annotation, tuning=None if heard.detuning is None else quarter_tones.hertz(heard.detuning))

    @torch.no_grad()
    def recognize(
        self, source: Audio, sample_rate: int | None = None, vocabulary: str | None = None, hints: Hints = NO_HINTS
    ) -> Annotation:
        """Return the chords in a file, or in samples at ``sample_rate``."""
        title = Path(source).stem if isinstance(source, str | Path) else ""
        return self.annotate(self.hear(source, sample_rate, hints.tuning), vocabulary, title, hints)
