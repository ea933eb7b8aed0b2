"""The paper's front end: the ear's filter, a constant-Q transform with capped windows, and chroma."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.inference.precision import full_precision, to_device, working_type
from chordnet.recognition.frontends.ear import EarFilter


def _kernels(cycles_per_sample: Tensor, bins_per_octave: int, longest: float) -> tuple[Tensor, Tensor]:
    """Return the real and imaginary parts, each [bin, sample]."""
    quality = 1 / (2 ** (1 / bins_per_octave) - 1)
    half_lengths = ((quality / cycles_per_sample).clamp_max(longest) / 2).floor()[:, None]
    offsets = torch.arange(-int(half_lengths.max()), int(half_lengths.max()) + 1)
    windows = (0.54 + 0.46 * torch.cos(math.pi * offsets / half_lengths)) * (offsets.abs() <= half_lengths)
    windows = 2 * windows / windows.sum(1, keepdim=True)
    phases = 2 * math.pi * cycles_per_sample[:, None] * offsets
    return windows * phases.cos(), windows * phases.sin()


class ConstantQ(nn.Module):
    """Bin k has frequency ``lowest * 2**(k / bins_per_octave)`` and a Hamming window of Q periods, or the cap.

    A sinusoid of amplitude 1 on a bin has magnitude 1 there. nnAudio does the convolution; it has no cap on
    the window, so it is given these kernels in place of its own.
    """

    def __init__(
        self,
        rate: int = 20_000,
        bins_per_octave: int = 48,
        lowest: float = 55.0,
        highest: float = 8000.0,
        hop_seconds: float = 0.05,
        window_seconds: float = 0.1,
        ear: bool = True,
    ) -> None:
        from nnAudio.features import CQT1992v2

        super().__init__()
        if not 0 < 2 * lowest < highest < rate / 2 <= 96_000:
            raise ChordnetError("a CQT needs an octave or more below half its rate")
        if not 12 <= bins_per_octave <= 192 or bins_per_octave % 12:
            raise ChordnetError("a CQT needs a multiple of 12 bins to an octave, up to 192")
        if not (0.001 <= hop_seconds <= 1 and 0.001 <= window_seconds <= 2):
            raise ChordnetError("a CQT's hop must be 0.001 to 1 s, and its window 0.001 to 2 s")
        self.rate = rate
        self.hop = round(hop_seconds * rate)
        self.bins_per_octave = bins_per_octave
        self.lowest = lowest
        bins = int(bins_per_octave * math.log2(highest / lowest)) + 1
        hertz = lowest * 2 ** (torch.arange(bins).double() / bins_per_octave)
        real, imaginary = _kernels(hertz / rate, bins_per_octave, window_seconds * rate)
        width = real.shape[1]
        self.ear = EarFilter(rate) if ear else nn.Identity()
        self.reach = width // 2 + 512  # The samples each way that a frame depends on.
        self.transform = CQT1992v2(rate, self.hop, rate / 4, n_bins=1, pad_mode="constant", verbose=False)
        self.transform.kernel_width = width
        buffers = {"cqt_kernels_real": real[:, None], "cqt_kernels_imag": imaginary[:, None], "lenghts": hertz**0}
        for name, values in buffers.items():
            self.transform.register_buffer(name, values.float(), persistent=False)

    def forward(self, samples: Float[Tensor, "batch sample"]) -> Float[Tensor, "batch time bin"]:
        precision = working_type(samples)
        kernels = {name: values.to(precision) for name, values in self.transform.named_buffers()}
        options = {"output_format": "Complex", "normalization_type": "convolutional"}
        with full_precision(samples.device):
            heard = self.ear(samples.to(precision))[:, None]
            parts = torch.func.functional_call(self.transform, kernels, heard, options)
        # nnAudio's magnitude has a NaN gradient on silence.
        magnitudes = (parts[..., 0].square() + parts[..., 1].square() + 1e-24).sqrt()
        return magnitudes.mT.to(samples.dtype)

    def pitch_classes(self, spectrum: Float[Tensor, "*batch bin"]) -> Float[Tensor, "*batch 12"]:
        """Add each bin to the nearest pitch class, from C upwards. A bin midway between two is shared."""
        semitones = 12 * math.log2(self.lowest / 440) + 9 + torch.arange(spectrum.shape[-1]) * 12 / self.bins_per_octave
        distance = ((semitones[:, None] - torch.arange(12) + 6) % 12 - 6).abs()
        shares = (0.5 + (0.5 - distance) * self.bins_per_octave / 12).clamp(0, 1)
        return spectrum @ to_device(shares, spectrum.device).to(spectrum)
