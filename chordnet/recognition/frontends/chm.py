"""The compositional hierarchical model of Pesek and Marolt: parts made of pairs of parts, at any pitch."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from chordnet.errors import ChordnetError
from chordnet.inference.precision import working_type

THRESHOLD, SOFTNESS = 0.2, 0.02


class Part(NamedTuple):
    """Two parts of the layer below, the second so many bins above the first. A0 has the one part 0."""

    low: int
    high: int
    offset: int


def peaks(spectrum: Float[Tensor, "*batch bin"]) -> Float[Tensor, "*batch 1 bin"]:
    """Return A0: the local maxima, as square roots of their share of the frame's highest."""
    padded = functional.pad(spectrum, (1, 1), value=torch.inf)
    is_peak = (spectrum > padded[..., :-2]) & (spectrum >= padded[..., 2:])
    magnitudes = spectrum.to(working_type(spectrum))
    shares = magnitudes / magnitudes.amax(-1, keepdim=True).clamp_min(1e-9)
    return ((shares + 1e-12).sqrt() * is_peak).unsqueeze(-2).to(spectrum.dtype)


def widened(activations: Tensor) -> Tensor:
    """Let an activation count one bin either side, as real partials are not quite in tune."""
    padded = functional.pad(activations, (1, 1))
    return torch.maximum(activations, torch.maximum(padded[..., :-2], padded[..., 2:]))


class Layer(nn.Module):
    """A part fires at a location if both its halves do, with the sum of their magnitudes.

    The threshold is soft, and it and a weight on each half are parameters, so that gradients can refine them.
    """

    def __init__(self, parts: Sequence[Sequence[int]], below: int) -> None:
        super().__init__()
        self.parts = [Part(*part) for part in parts]
        in_range = all(min(part) >= 0 and max(part[:2]) < below and part.offset < 2048 for part in self.parts)
        if not 0 < len(parts) <= 256 or not in_range:
            raise ChordnetError("a layer needs 1 to 256 parts, each made of parts of the layer below")
        self.weights = nn.Parameter(torch.ones(2, len(parts), 1))
        self.thresholds = nn.Parameter(torch.full((len(parts), 1), THRESHOLD))

    def forward(self, below: Float[Tensor, "*batch lower bin"]) -> Float[Tensor, "*batch part bin"]:
        bins = below.shape[-1]
        above = functional.pad(widened(below), (0, max(part.offset for part in self.parts)))
        low = torch.stack([below[..., part.low, :] for part in self.parts], -2)
        high = torch.stack([above[..., part.high, part.offset : part.offset + bins] for part in self.parts], -2)
        both = torch.sigmoid((torch.minimum(low, high) - self.thresholds) / SOFTNESS)
        return torch.addcmul(self.weights[0] * low, self.weights[1], high) * both


class Chm(nn.Module):
    """A stack of layers of any depth. The paper has two, Lr0 and Lr1."""

    def __init__(self, parts: Sequence[Sequence[Sequence[int]]], bins_per_octave: int = 48) -> None:
        super().__init__()
        self.bins_per_octave = bins_per_octave
        self.layers = nn.ModuleList(Layer(layer, below) for layer, below in zip(parts, [1, *map(len, parts)]))
        self.parts = [[Part(*part) for part in layer] for layer in parts]

    def activations(self, spectrum: Float[Tensor, "*batch bin"]) -> list[Float[Tensor, "*batch part bin"]]:
        """Return A0, and then each layer."""
        activations = [peaks(spectrum)]
        for layer in self.layers:
            activations.append(layer(activations[-1]))
        return activations

    def forward(self, spectrum: Float[Tensor, "*batch bin"]) -> Float[Tensor, "*batch bins_per_octave"]:
        """Return Lior: at each place in the octave, the strongest activation of the top layer in any octave."""
        strongest = self.activations(spectrum)[-1].amax(-2)
        whole = functional.pad(strongest, (0, -strongest.shape[-1] % self.bins_per_octave))
        return whole.unflatten(-1, (-1, self.bins_per_octave)).amax(-2)

    def partials(self) -> list[list[tuple[int, ...]]]:
        """Return, for each part of each layer, the offsets of the A0 peaks that it is made of."""
        by_layer: list[list[tuple[int, ...]]] = [[(0,)]]
        for layer in self.parts:
            by_layer.append([combined(part, by_layer[-1]) for part in layer])
        return by_layer[1:]


def combined(part: Part, below: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """Return a part's partials, counting two within a bin of each other as one."""
    offsets = sorted({*below[part.low], *(offset + part.offset for offset in below[part.high])})
    return tuple(offset for offset in offsets if offset - 1 not in offsets)
