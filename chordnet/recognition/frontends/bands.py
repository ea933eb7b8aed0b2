"""The CRF's front end: constant-Q bands from two lengths of window, tuned to the recording and to its level.

Every band is pooled from the same long FFT frames. A literal CQT would hear only a few milliseconds of each
frame in its top octaves, and takes several times as long.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from chordnet.inference.precision import full_precision, working_type
from chordnet.recognition.frames import silent
from chordnet.recognition.protocol import AudioFrontEnd, Heard

RATE, HOP = 11_025, 1024
WINDOWS = (4096, 1536)
LOWEST_NOTE, OCTAVES, BINS_PER_SEMITONE = 24, 7, 3
BINS = 12 * OCTAVES * BINS_PER_SEMITONE
_CHUNK, _TUNING_FRAMES, _LEVEL_REACH = 128, 160, 16
_FLATTEST = -0.45  # Players tune above 440 Hz more often than below, so a quarter tone is taken to be sharp.
Samples = Float[Tensor, "*batch sample"]


def power_spectra(samples: Samples, centres: range, size: int) -> Float[Tensor, "*batch frame frequency"]:
    begin, end = centres[0] - size // 2, centres[-1] + size // 2
    piece = samples[..., max(0, begin) : end]
    if piece.shape[-1] < end - begin:
        piece = functional.pad(piece, (max(0, -begin), end - max(0, begin) - piece.shape[-1]))
    window = torch.hann_window(size, dtype=samples.dtype, device=samples.device) * (4 / size)
    squares = torch.view_as_real(torch.fft.rfft(piece.unfold(-1, size, centres.step) * window)).square()
    return squares[..., 0] + squares[..., 1]


def tuning(samples: Samples) -> Float[Tensor, "*batch"]:
    """Return how far the recording is from A = 440 Hz, from -0.45 to 0.55 semitones, by its spectral peaks."""
    size = WINDOWS[0]
    length = samples.shape[-1]
    centres = range(0, length, max(HOP, length // _TUNING_FRAMES))
    first, last = round(100 * size / RATE), round(2000 * size / RATE)
    level = (power_spectra(samples, centres, size)[..., first - 1 : last + 1] + 1e-20).log()
    below = level[..., :-2]
    here = level[..., 1:-1]
    above = level[..., 2:]
    is_peak = (here > below) & (here >= above)
    # The top of a parabola through three bins.
    offsets = (above - below) / (2 * (2 * here - below - above)).clamp_min(1e-6)
    bins = torch.where(is_peak, torch.arange(first, last, device=samples.device) + offsets, 1)
    angles = 2 * math.pi * 12 * torch.log2(bins * RATE / size / 440)
    weights = ((here - here.amax((-2, -1), keepdim=True)) / 2).exp() * is_peak
    sine, cosine = ((weights * part).sum((-2, -1)) for part in (angles.sin(), angles.cos()))
    turns = torch.atan2(sine, cosine.where(weights.any((-2, -1)), 1)) / (2 * math.pi)
    return (turns - _FLATTEST) % 1 + _FLATTEST


def _bands(size: int, detuning: Float[Tensor, "batch"]) -> list[tuple[slice, Float[Tensor, "batch frequency band"]]]:
    """Return, an octave at a time, triangular weights on the FFT's bins, never narrower than one of those."""
    per_octave = 12 * BINS_PER_SEMITONE
    steps = torch.arange(per_octave, dtype=detuning.dtype, device=detuning.device) - 1
    ratios = 2 ** (steps / per_octave + detuning[:, None, None] / 12)
    bins = torch.arange(size // 2 + 1, device=detuning.device)[:, None]
    bands = []
    for octave in range(OCTAVES):
        lowest = 440 * 2 ** ((LOWEST_NOTE - 69) / 12 + octave) * size / RATE
        reach = slice(max(0, int(0.8 * lowest) - 1), int(2.3 * lowest) + 2)
        centres = lowest * ratios
        half_widths = (centres * (2 ** (1 / per_octave) - 1)).clamp_min(1)
        bands.append((reach, (1 - (bins[reach] - centres).abs() / half_widths).clamp_min(0)))
    return bands


def chroma(features: Float[Tensor, "*batch window bin"]) -> Float[Tensor, "*batch 2 12"]:
    """Fold the long window's bands from C1 to B2 as the bass, and from C3 to B6 as the treble."""
    in_tune = features[..., 0, 1::BINS_PER_SEMITONE].unflatten(-1, (OCTAVES, 12))
    loudness = (20 * in_tune).log1p()
    return torch.stack([loudness[..., :2, :].mean(-2), loudness[..., 2:6, :].mean(-2)], -2)


def random_curve(knots: int, generator: torch.Generator) -> Float[Tensor, "1 bin"]:
    heights = torch.randn(1, 1, knots, generator=generator)
    return functional.interpolate(heights, BINS, mode="linear", align_corners=True)[0]


class Bands(AudioFrontEnd):
    """Magnitudes relative to the loudest frame within a second and a half, and 0 in silence."""

    rate = RATE
    hop = HOP
    survives_half_precision = True
    frame_shape: tuple[int, ...] = (len(WINDOWS), BINS)

    def more_rows(self, samples: Float[Tensor, "batch sample"], centres: range) -> list[Tensor]:
        """Return the powers of any rows that a subclass adds to these frames."""
        return []

    def _magnitudes(self, samples: Tensor, detuning: Tensor) -> tuple[Tensor, Float[Tensor, "batch time"]]:
        """Return the frames, and the level of each."""
        bands = {size: _bands(size, detuning) for size in WINDOWS}
        centres = range(0, samples.shape[1], HOP)
        magnitudes = samples.new_empty(len(samples), len(centres), *self.frame_shape)
        level = samples.new_empty(len(samples), len(centres))
        # On the CPU a chunk stays in the cache. On a card it costs launches, so there it is longer.
        frames = _CHUNK if samples.is_cpu else 32 * _CHUNK
        for chunk in (slice(first, first + frames) for first in range(0, len(centres), frames)):
            octaves = []
            for size in WINDOWS:
                spectra = power_spectra(samples, centres[chunk], size)
                octaves += [spectra[..., reach] @ weights for reach, weights in bands[size]]
            power = torch.cat([*octaves, *self.more_rows(samples, centres[chunk])], -1).unflatten(-1, (-1, BINS))
            magnitudes[:, chunk] = (power + 1e-24).sqrt()
            level[:, chunk] = (power[:, :, len(WINDOWS) - 1].sum(-1) + 1e-24).sqrt()
        return magnitudes, level

    def forward(
        self, samples: Float[Tensor, "batch sample"], detuning: Float[Tensor, "batch"] | None = None
    ) -> Float[Tensor, "batch time row bin"]:
        """``detuning`` is in semitones from A = 440 Hz, from -3 to 2.3. By default it is measured."""
        precise = samples.to(working_type(samples))
        with full_precision(samples.device):
            magnitudes, level = self._magnitudes(precise, tuning(precise) if detuning is None else detuning)
        nearby = functional.max_pool1d(level, 2 * _LEVEL_REACH + 1, 1, _LEVEL_REACH)
        scale = ~silent(level) / torch.maximum(nearby, 0.02 * level.amax(1, keepdim=True))
        return magnitudes.mul_(scale[..., None, None]).to(samples.dtype)

    def hear_samples(self, samples: Float[Tensor, "sample"], detuning: float | None = None) -> Heard:
        precise = samples[None].to(working_type(samples))
        used = tuning(precise) if detuning is None else precise.new_full((1,), detuning)
        return Heard(self(samples[None], used)[0], self.edges(len(samples)), detuning=float(used))

    def varied(self, features: Tensor, decibels: float, generator: torch.Generator) -> Tensor:
        """Give it a random intonation, tone and resonances, so that no two epochs hear a clip alike."""
        lean = (0.2 * random_curve(6, generator)).clamp(-0.5, 0.5)
        tone = random_curve(10, generator)
        resonances = random_curve(60, generator) / 2
        gain = 10 ** (decibels / 20 * (tone + resonances))
        varied = features * (gain * (1 - lean.abs()))
        varied[..., :-1].addcmul_(features[..., 1:], (gain * lean.clamp_min(0))[..., :-1])
        varied[..., 1:].addcmul_(features[..., :-1], (gain * -lean.clamp_max(0))[..., 1:])
        return varied
