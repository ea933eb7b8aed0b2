"""The outer and middle ear, as a filter."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.inference.precision import working_type


def gain(hertz: Tensor) -> Tensor:
    """Return the ear's gain in decibels: the weighting of ITU-R BS.1387, which follows the threshold of hearing."""
    kilohertz = (hertz / 1000).clamp_min(0.01)
    return -0.6 * 3.64 * kilohertz**-0.8 + 6.5 * torch.exp(-0.6 * (kilohertz - 3.3) ** 2) - 1e-3 * kilohertz**3.6


class EarFilter(nn.Module):
    """A linear-phase filter, with its delay removed."""

    taps: Tensor

    def __init__(self, rate: int, length: int = 1023) -> None:
        super().__init__()
        response = 10 ** (gain(torch.fft.rfftfreq(length, 1 / rate)) / 20)
        taps = torch.fft.irfft(response, length).roll(length // 2) * torch.hann_window(length, periodic=False)
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, samples: Float[Tensor, "batch sample"]) -> Float[Tensor, "batch sample"]:
        length = samples.shape[-1]
        size = 1 << (length + len(self.taps)).bit_length()
        precision = working_type(samples)
        spectrum = torch.fft.rfft(samples.to(precision), size) * torch.fft.rfft(self.taps.to(precision), size)
        delay = len(self.taps) // 2
        return torch.fft.irfft(spectrum, size)[..., delay : delay + length].to(samples.dtype)
