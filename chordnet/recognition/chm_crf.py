"""The default recogniser: constant-Q bands, two layers of parts, an octave fold, and the CRF."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from chordnet.progression.model import check_sizes
from chordnet.recognition import labels, spectrogram
from chordnet.recognition.chm import Chm, Part
from chordnet.recognition.crf import Crf, Mix, Planes
from chordnet.recognition.recogniser import Recogniser

_LOCATIONS = 72  # C1 to B6.
_REGISTERS = (12, 30, 48)  # Where the three streams start out listening, in semitones above C1.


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
        under, over = -self.offsets[0], max(0, self.offsets[-1] + _LOCATIONS - planes.shape[1])
        padded = functional.pad(planes, (0, 0, 0, 0, under, over))
        return self.mix(
            torch.cat([padded[:, under + offset : under + offset + _LOCATIONS] for offset in self.offsets])
        ).relu()


class ChmCrf(Crf, Recogniser):
    """``parts`` are two layers learnt without labels, with offsets in 48ths of an octave."""

    kind = "crf"
    vocabularies = labels.VOCABULARIES
    rate, hop = spectrogram.RATE, spectrogram.HOP
    chunk_frames = 1024

    def __init__(self, parts: Sequence[Sequence[Sequence[int]]], size: int = 16, **context: Any) -> None:
        check_sizes(size=size)
        context["channels"] = len(_REGISTERS) * size + 2
        super().__init__(**context)
        self.settings |= {"parts": [list(map(list, layer)) for layer in parts], "size": size}
        first, second = (
            [part._replace(offset=round(part.offset / 4)) for part in own[:size]] for own in Chm(parts).parts
        )
        # The input's channels are three bins a semitone for each window. Channel 1 is the long window, in tune.
        inputs = len(spectrogram.WINDOWS) * spectrogram.BINS_PER_SEMITONE
        self.first = RefinedLayer(
            [Part(1, 1, pair.offset) for pair in first], inputs, size, (-19, -12, -1, 1, 19, 24, 28)
        )
        self.second = RefinedLayer(second[: size // 2], size, size, (-19, -12, 12, 19))
        heights = torch.arange(_LOCATIONS).view(-1, 12).T - torch.tensor(_REGISTERS)[:, None, None]
        self.registers = nn.Parameter((-0.5 * (heights / 12) ** 2).exp().transpose(0, 1).repeat(size, 1, 1, 1))
        self.salience = Mix(size, 2)
        self.salience.bias.data -= 3

    @property
    def feature_settings(self) -> dict[str, Any]:
        return {"spectrogram": [spectrogram.RATE, spectrogram.HOP, *spectrogram.WINDOWS, spectrogram.BINS]}

    def features(self, samples: Tensor) -> Tensor:
        return spectrogram.spectrogram(samples.to(self.device))

    def allowed(self, targets: Tensor, states: int) -> Tensor:
        """A label's edge is not exact to the frame, so beside one either chord will do."""
        nearby = torch.cat([targets[:, :1], targets, targets[:, -1:]], 1).unfold(1, 3, 1)
        return (
            super()
            .allowed(targets, states)
            .scatter(2, torch.where(nearby < 0, targets[..., None], nearby).clamp_min(0), 0)
        )

    def activations(self, features: Tensor) -> tuple[Planes, Planes]:
        """Return both layers of parts, at each semitone from C1."""
        compressed = 0.5 * (60 * features).log1p().unflatten(-1, (-1, spectrogram.BINS_PER_SEMITONE))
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
