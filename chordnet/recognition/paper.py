"""The recognisers of Pesek and Marolt: an HMM on chroma or on the CHM's features, and the stack of both."""

from collections.abc import Sequence
from typing import Any, Self

from torch import Tensor, nn

from chordnet.recognition.decoders.gaussian import GaussianDecoder
from chordnet.recognition.decoders.stacking import StackedDecoder
from chordnet.recognition.frontends.chm import Chm
from chordnet.recognition.frontends.cqt import ConstantQ
from chordnet.recognition.frontends.part_learning import parts_from_keys
from chordnet.recognition.frontends.profiles import STREAMS, PitchProfiles
from chordnet.recognition.protocol import Batch, Network
from chordnet.recognition.recogniser import Recogniser


class _Unchanged(Network):
    """The paper has no network: its HMMs emit the features themselves."""

    vocabulary = "majmin"

    def forward(self, features: Tensor) -> Tensor:
        return features


class GaussianHmm(Recogniser):
    front_end: PitchProfiles
    decoder: GaussianDecoder
    decoder_class = GaussianDecoder

    def __init__(
        self,
        streams: Sequence[str] = ("chroma",),
        parts: Sequence[Sequence[Sequence[int]]] = (),
        cqt: dict[str, Any] | None = None,
        tied: bool = True,
        evidence_weight: float = 0.3,
    ) -> None:
        decoder = self.decoder_class(len(streams), tied, evidence_weight)
        super().__init__(PitchProfiles(streams, parts, cqt), _Unchanged(), decoder)

    @classmethod
    def from_config(cls, layers: Sequence[int] = (), keys: str | None = None, **config: Any) -> Self:
        return cls(parts=parts_from_keys(layers, keys, config.get("cqt")), **config)

    @property
    def cqt(self) -> ConstantQ:
        return self.front_end.cqt

    @property
    def chm(self) -> Chm:
        return self.front_end.chm

    def em_parameters(self) -> list[nn.Parameter]:
        return list(self.decoder.parameters())

    def count(self, batch: Batch) -> list[Tensor]:
        return self.decoder.count(self(batch.features), batch.labels, batch.lengths)

    def maximise(self, counts: Sequence[Tensor]) -> None:
        self.decoder.maximise(counts)


class Stacked(GaussianHmm):
    decoder: StackedDecoder
    decoder_class = StackedDecoder

    def __init__(self, **settings: Any) -> None:
        settings["streams"] = STREAMS
        super().__init__(**settings)
