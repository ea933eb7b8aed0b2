"""The default recogniser's network: two layers of parts on the bands, an octave fold, and then the context."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from chordnet.components import check_sizes
from chordnet.errors import ChordnetError
from chordnet.recognition.frontends import bands, onsets
from chordnet.recognition.frontends.chm import Chm, Part
from chordnet.recognition.frontends.part_learning import parts_from_keys
from chordnet.recognition.networks.layers import Mix, Planes
from chordnet.recognition.networks.pitch_classes import PitchClassNetwork
from chordnet.recognition.networks.shifts import AcrossPitch, in_autocast_type

_LOCATIONS = 72  # C1 to B6.
_REGISTERS = (12, 30, 48)  # Where the three streams start out listening, in semitones above C1.
_FRAME_SHAPES = (bands.Bands.frame_shape, onsets.BandsAndOnsets.frame_shape)


class RefinedLayer(nn.Module):
    """Parts that start as the CHM's pairs, and may come to weigh any lower part at any of the layer's offsets.

    ``besides`` are offsets that the pairs lack. Those below a part are there so that it can stay quiet where
    it would only be hearing the overtones of a lower note.
    """

    def __init__(self, pairs: Sequence[Part], lower: int, size: int, besides: Sequence[int]) -> None:
        super().__init__()
        self.offsets = sorted({0, *(pair.offset for pair in pairs), *besides})
        self.mix = Mix(len(self.offsets) * lower, size, gain=0.5)
        for weights, pair in zip(self.weights.detach(), pairs):
            weights *= 0.3
            weights[self.offsets.index(0), pair.low] += 0.5
            weights[self.offsets.index(pair.offset), pair.high] += 0.5
        self.mix.bias.data[: len(pairs)] = -0.3

    @property
    def weights(self) -> Tensor:
        """[part, offset in semitones, lower part]."""
        return self.mix.weight.unflatten(1, (len(self.offsets), -1))

    def forward(self, planes: Planes) -> Planes:
        inputs = in_autocast_type(planes.flatten(2).contiguous(), self.weights.transpose(0, 1), self.mix.bias)
        return AcrossPitch.apply(*inputs, self.offsets, _LOCATIONS).unflatten(2, planes.shape[2:])


def _in_semitones(parts: Sequence[Part]) -> list[Part]:
    return [part._replace(offset=round(part.offset / 4)) for part in parts]


class PartsNetwork(PitchClassNetwork):
    """It follows ``Bands``. ``parts`` are two layers learnt without labels, with offsets in 48ths of an octave."""

    def __init__(
        self,
        parts: Sequence[Sequence[Sequence[int]]],
        size: int = 16,
        width: int = 32,
        distances: Sequence[int] = (1, 2, 4, 8),
        frame_shape: Sequence[int] = bands.Bands.frame_shape,
    ) -> None:
        check_sizes(size=size)
        if tuple(frame_shape) not in _FRAME_SHAPES or len(parts) != 2:
            raise ChordnetError("the network of parts needs the front end of bands, and two layers")
        super().__init__((len(_REGISTERS) * size + 2, 12), width, distances)
        lower, upper = (_in_semitones(layer[:size]) for layer in Chm(parts).parts)
        # The input's channels are three bins a semitone for each window. Channel 1 is the long window, in tune.
        inputs = len(bands.WINDOWS) * bands.BINS_PER_SEMITONE
        in_tune = [Part(1, 1, pair.offset) for pair in lower]
        self.first = RefinedLayer(in_tune, inputs, size, (-19, -12, -1, 1, 19, 24, 28))
        of_kept_parts = [pair for pair in upper if max(pair.low, pair.high) < size]
        self.second = RefinedLayer(of_kept_parts[: size // 2], size, size, (-19, -12, 12, 19))
        heights = torch.arange(_LOCATIONS).view(-1, 12).T - torch.tensor(_REGISTERS)[:, None, None]
        bells = (-0.5 * (heights / 12) ** 2).exp()
        self.registers = nn.Parameter(bells.transpose(0, 1).repeat(size, 1, 1, 1))  # [part, class, register, octave]
        self.salience = Mix(size, 2)
        self.salience.bias.data -= 3

    @classmethod
    def from_config(cls, layers: Sequence[int] = (4, 4), keys: str | None = None, **config: Any) -> Self:
        return cls(parts_from_keys(layers, keys), **config)

    def activations(self, features: Tensor) -> tuple[Planes, Planes]:
        """Return both layers of parts, at each semitone from C1."""
        windows = features[:, :, : len(bands.WINDOWS)]
        compressed = 0.5 * (60 * windows).log1p().unflatten(-1, (-1, bands.BINS_PER_SEMITONE))
        first = self.first(compressed.permute(2, 4, 3, 0, 1).flatten(0, 1).contiguous())
        return first, first + self.second(first)

    def fold(self, features: Tensor) -> Planes:
        parts = self.activations(features)[1]
        by_class = parts.flatten(2).unflatten(1, (-1, 12)).transpose(1, 2)
        streams = (self.registers @ by_class).transpose(1, 2).flatten(0, 1).unflatten(2, parts.shape[2:])
        # The bass stream: the chance that a note sounds here, and none below it.
        salience = functional.softplus(self.salience(parts))
        quiet_below = (salience - salience.cumsum(1)).exp()
        bass = (quiet_below * -torch.expm1(-salience)).unflatten(1, (-1, 12)).sum(1)
        return torch.cat([streams.relu().log1p(), 3 * bass])
