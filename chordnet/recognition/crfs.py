"""The two recognisers that decode with the CRF: the default one for audio, and the one for MIDI."""

from collections.abc import Sequence
from typing import Any, Self

from chordnet.recognition.decoders.crf import CrfDecoder
from chordnet.recognition.frontends.bands import Bands
from chordnet.recognition.frontends.notes import NotePlanes
from chordnet.recognition.frontends.part_learning import parts_from_keys
from chordnet.recognition.networks.parts import PartsNetwork, RefinedLayer
from chordnet.recognition.networks.pitch_classes import PitchClassNetwork
from chordnet.recognition.recogniser import Recogniser


class ChmCrf(Recogniser):
    """Constant-Q bands, two layers of parts, an octave fold, and the CRF."""

    network: PartsNetwork

    def __init__(
        self,
        parts: Sequence[Sequence[Sequence[int]]],
        size: int = 16,
        width: int = 32,
        distances: Sequence[int] = (1, 2, 4, 8),
        switch: float = -7.0,
    ) -> None:
        super().__init__(Bands(), PartsNetwork(parts, size, width, distances), CrfDecoder(switch, loose_edges=True))

    @classmethod
    def from_config(cls, layers: Sequence[int] = (4, 4), keys: str | None = None, **config: Any) -> Self:
        return cls(parts_from_keys(layers, keys), **config)

    @property
    def first(self) -> RefinedLayer:
        return self.network.first

    @property
    def second(self) -> RefinedLayer:
        return self.network.second


class NoteCrf(Recogniser):
    """The notes of each beat of a MIDI file, and the CRF."""

    def __init__(self, width: int = 48, distances: Sequence[int] = (1, 2, 4), switch: float = -2.0) -> None:
        super().__init__(NotePlanes(), PitchClassNetwork(NotePlanes.frame_shape, width, distances), CrfDecoder(switch))
