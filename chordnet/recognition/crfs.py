"""The recognisers that decode with the CRF alone: one for the frames of audio, and one for the beats of MIDI."""

from collections.abc import Sequence
from typing import Any, Self

from chordnet.recognition.decoders.crf import CrfDecoder
from chordnet.recognition.frontends.bands import Bands
from chordnet.recognition.frontends.notes import NotePlanes
from chordnet.recognition.frontends.part_learning import parts_from_keys
from chordnet.recognition.networks.parts import PartsNetwork, RefinedLayer
from chordnet.recognition.networks.pitch_classes import PitchClassNetwork
from chordnet.recognition.recogniser import Recogniser


class HasParts(Recogniser):
    """A recogniser whose network starts from two layers of the CHM's parts."""

    network: PartsNetwork

    @classmethod
    def from_config(cls, layers: Sequence[int] = (4, 4), keys: str | None = None, **config: Any) -> Self:
        return cls(parts_from_keys(layers, keys), **config)  # type: ignore[arg-type]

    @property
    def first(self) -> RefinedLayer:
        return self.network.first

    @property
    def second(self) -> RefinedLayer:
        return self.network.second


class ChmCrf(HasParts):
    """Constant-Q bands, two layers of parts, an octave fold, and the CRF. Its chords may change at any frame."""

    def __init__(
        self,
        parts: Sequence[Sequence[Sequence[int]]],
        size: int = 16,
        width: int = 32,
        distances: Sequence[int] = (1, 2, 4, 8),
        switch: float = -7.0,
    ) -> None:
        super().__init__(Bands(), PartsNetwork(parts, size, width, distances), CrfDecoder(switch, loose_edges=True))


class NoteCrf(Recogniser):
    """The notes of each beat of a MIDI file, and the CRF."""

    def __init__(self, width: int = 48, distances: Sequence[int] = (1, 2, 4), switch: float = -2.0) -> None:
        super().__init__(NotePlanes(), PitchClassNetwork(NotePlanes.frame_shape, width, distances), CrfDecoder(switch))
