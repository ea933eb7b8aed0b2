"""The default front end: the constant-Q bands, and beside them short spectra in which beats can be heard."""

from functools import cache

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.inference.precision import to_device
from chordnet.recognition.frontends import bands
from chordnet.recognition.frontends.bands import Bands, random_curve

TICKS = 4  # Short spectra to a frame. Tick i is centred on sample i * TICK.
TICK = bands.HOP // TICKS
TICK_RATE = bands.RATE / TICK
MEL_BANDS = bands.BINS // TICKS
_WINDOW = 512


@cache
def _mel_weights() -> Float[Tensor, "frequency band"]:
    """Return triangles that are evenly spaced in mels, from 30 to 5,200 Hz."""
    lowest, highest = (torch.tensor([30.0, 5200.0]) / 700).log1p().tolist()
    corners = 700 * torch.linspace(lowest, highest, MEL_BANDS + 2).expm1()
    hertz = torch.fft.rfftfreq(_WINDOW, 1 / bands.RATE)[:, None]
    rising = (hertz - corners[:-2]) / (corners[1:-1] - corners[:-2])
    falling = (corners[2:] - hertz) / (corners[2:] - corners[1:-1])
    return torch.minimum(rising, falling).clamp_min(0)


def ticks_of(features: Float[Tensor, "batch time row bin"]) -> Float[Tensor, "batch tick band"]:
    return features[:, :, -1].unflatten(-1, (TICKS, MEL_BANDS)).flatten(1, 2)


class BandsAndOnsets(Bands):
    """A frame's first two rows are those of ``Bands``. The third holds four mel spectra, 23 ms apart."""

    frame_shape = (len(bands.WINDOWS) + 1, bands.BINS)

    def more_rows(self, samples: Float[Tensor, "batch sample"], centres: range) -> list[Tensor]:
        ticks = range(centres[0], centres[-1] + bands.HOP, TICK)
        weights = to_device(_mel_weights(), samples.device).to(samples.dtype)
        by_tick = bands.power_spectra(samples, ticks, _WINDOW) @ weights
        return [by_tick.reshape(len(samples), len(centres), -1)]

    def varied(self, features: Tensor, decibels: float, generator: torch.Generator) -> Tensor:
        tone = random_curve(8, generator)[:, ::TICKS].repeat(1, TICKS)
        onsets = features[..., -1:, :] * 10 ** (decibels / 20 * 1.5 * tone)
        return torch.cat([super().varied(features[..., :-1, :], decibels, generator), onsets], -2)
