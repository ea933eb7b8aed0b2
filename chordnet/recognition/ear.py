"""The outer and middle ear, as a filter."""

import torch
from jaxtyping import Float
from torch import Tensor, nn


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
        size, delay = 1 << (samples.shape[-1] + len(self.taps)).bit_length(), len(self.taps) // 2
        filtered = torch.fft.irfft(torch.fft.rfft(samples, size) * torch.fft.rfft(self.taps, size), size)
        return filtered[..., delay : delay + samples.shape[-1]]
