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
        """Convolve by overlap-save. Many short transforms stay in the cache, where one long one does not."""
        length = samples.shape[-1]
        overlap = len(self.taps) - 1
        size = 8 << overlap.bit_length()
        step = size - overlap
        precision = working_type(samples)
        padding = (overlap // 2, overlap // 2 + step - length % step)
        blocks = nn.functional.pad(samples.to(precision), padding).unfold(-1, size, step)
        spectra = torch.fft.rfft(blocks) * torch.fft.rfft(self.taps.to(precision), size)
        return torch.fft.irfft(spectra, size)[..., overlap:].flatten(-2)[..., :length].to(samples.dtype)
