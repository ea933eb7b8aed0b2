"""Layers whose weights are shared by all pitches.

Their tensors are [channel, pitch, batch, time], so that each is one large matrix product.
"""

import math
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.inference.precision import working_type
from chordnet.recognition.networks.shifts import AcrossTime, in_autocast_type

Planes = Float[Tensor, "channel pitch batch time"]
Frames = Float[Tensor, "time row channel"]


class Mix(nn.Module):
    """A linear map of the channels, the same at every pitch and time."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(gain * torch.randn(outputs, inputs) / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(outputs, 1))

    def forward(self, planes: Planes) -> Planes:
        return torch.addmm(self.bias, self.weight, planes.flatten(1)).unflatten(1, planes.shape[1:])


def _waves(like: Tensor) -> tuple[Float[Tensor, "14 12"], Float[Tensor, "12 14"]]:
    """Return the cosine and sine of each of the seven frequencies round the twelve pitch classes, and their inverse."""
    pitch_classes = torch.arange(12, dtype=working_type(like), device=like.device)
    frequencies = pitch_classes[:7, None]
    angles = 2 * math.pi / 12 * frequencies * pitch_classes
    waves = torch.stack([angles.cos(), angles.sin()], 1)
    twins = 1 + (frequencies % 6 > 0)  # All but the lowest and the highest also stand for their negatives.
    inverse = waves * twins[..., None] / 12
    return waves.flatten(0, 1).to(like.dtype), inverse.flatten(0, 1).T.to(like.dtype)


class Intervals(nn.Module):
    """A linear map in which each pitch class hears all twelve, with weights by interval.

    That is a circular correlation, which as a product of Fourier transforms takes a quarter of the arithmetic.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 12) / math.sqrt(12 * inputs))
        self.bias = nn.Parameter(torch.zeros(outputs, 1, 1, 1))

    def forward(self, planes: Planes) -> Planes:
        waves, inverse = _waves(self.weight)
        cosines, sines = (self.weight @ waves.T).unflatten(-1, (7, 2)).permute(3, 2, 0, 1)
        by_frequency = torch.cat([torch.cat([cosines, sines], 2), torch.cat([-sines, cosines], 2)], 1)
        spectrum = waves @ planes.transpose(0, 1).flatten(1)
        mixed = by_frequency @ spectrum.view(7, 2 * len(planes), -1)
        by_pitch_class = (inverse @ mixed.view(14, -1)).view(12, -1, *planes.shape[2:])
        return by_pitch_class.transpose(0, 1) + self.bias


class Neighbours(nn.Module):
    """A residual step that hears the frames so far before and after."""

    def __init__(self, width: int, distance: int) -> None:
        super().__init__()
        self.distance = distance
        self.mix = Mix(3 * width, width, gain=0.5)

    def forward(self, frames: Frames) -> Frames:
        weights = self.mix.weight.unflatten(1, (3, -1))
        return frames + AcrossTime.apply(*in_autocast_type(frames, weights, self.mix.bias[:, 0]), self.distance)


class _Transposed(torch.autograd.Function):
    """A permutation that also lays out its gradient anew, which would otherwise stay scattered all the way back."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: Tensor) -> Tensor:
        return tensor.transpose(0, -1).clone(memory_format=torch.contiguous_format)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return gradient.transpose(0, -1).contiguous()


def along_time(steps: nn.Module, planes: Planes) -> Planes:
    """Apply some ``Neighbours`` to planes."""
    frames = _Transposed.apply(planes.flatten(1, 2))
    return _Transposed.apply(steps(frames)).unflatten(1, planes.shape[1:3])
