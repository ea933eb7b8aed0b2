"""The CRF's front end: constant-Q bands from two lengths of window, tuned to the recording and to its level.

Every band is pooled from the same long FFT frames. A literal CQT would hear only a few milliseconds of each
frame in its top octaves, and takes several times as long.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from chordnet.recognition.recogniser import silent

RATE, HOP = 11_025, 1024
WINDOWS = (4096, 1536)
LOWEST_NOTE, OCTAVES, BINS_PER_SEMITONE = 24, 7, 3
BINS = 12 * OCTAVES * BINS_PER_SEMITONE
_CHUNK, _TUNING_FRAMES, _LEVEL_REACH = 128, 160, 16
_FLATTEST = -0.45  # Players tune above 440 Hz more often than below, so a quarter tone is taken to be sharp.


def _power(samples: Tensor, centres: range, size: int) -> Float[Tensor, "frame frequency"]:
    begin, end = centres[0] - size // 2, centres[-1] + size // 2
    piece = samples[max(0, begin) : end]
    if len(piece) < end - begin:
        piece = functional.pad(piece, (max(0, -begin), end - max(0, begin) - len(piece)))
    window = torch.hann_window(size, device=samples.device) * (4 / size)
    spectrum = torch.view_as_real(torch.fft.rfft(piece.unfold(0, size, centres.step) * window)).square()
    return spectrum[..., 0] + spectrum[..., 1]


def tuning(samples: Float[Tensor, "sample"]) -> Tensor:
    """Return how far the recording is from A = 440 Hz, from -0.45 to 0.55 semitones, by its spectral peaks."""
    size, step = WINDOWS[0], max(HOP, len(samples) // _TUNING_FRAMES)
    first, last = round(100 * size / RATE), round(2000 * size / RATE)
    level = (_power(samples.detach(), range(0, len(samples), step), size)[:, first - 1 : last + 1] + 1e-20).log()
    before, here, after = level[:, :-2], level[:, 1:-1], level[:, 2:]
    bins = torch.arange(first, last, device=samples.device) + (after - before) / (
        2 * (2 * here - before - after)
    ).clamp_min(1e-6)
    is_peak = (here > before) & (here >= after)
    angle = 2 * math.pi * 12 * torch.log2(torch.where(is_peak, bins, 1) * RATE / size / 440)
    weight = ((here - here.max()) / 2).exp() * is_peak
    turns = torch.atan2((weight * angle.sin()).sum(), (weight * angle.cos()).sum()) / (2 * math.pi)
    return (turns - _FLATTEST) % 1 + _FLATTEST


def _bands(size: int, detuning: Tensor) -> list[tuple[slice, Tensor]]:
    """Return, an octave at a time, triangular weights on the FFT's bins, never narrower than one of those."""
    per_octave = 12 * BINS_PER_SEMITONE
    ratios = 2 ** ((torch.arange(per_octave, device=detuning.device) - 1) / per_octave + detuning / 12)
    bins = torch.arange(size // 2 + 1, device=detuning.device)[:, None]
    bands = []
    for octave in range(OCTAVES):
        lowest = 440 * 2 ** ((LOWEST_NOTE - 69) / 12 + octave) * size / RATE
        reach = slice(max(0, int(0.9 * lowest) - 1), int(2.1 * lowest) + 2)
        centres = lowest * ratios
        half_widths = (centres * (2 ** (1 / per_octave) - 1)).clamp_min(1)
        bands.append((reach, (1 - (bins[reach] - centres).abs() / half_widths).clamp_min(0)))
    return bands


def spectrogram(samples: Float[Tensor, "sample"]) -> Float[Tensor, "time window bin"]:
    """Return magnitudes relative to the loudest frame within a second and a half, and 0 in silence."""
    centres, detuning = range(0, len(samples), HOP), tuning(samples)
    bands, chunks = {size: _bands(size, detuning) for size in WINDOWS}, []
    # On the CPU a chunk stays in the cache. On a card it costs launches, so there it is longer.
    frames = _CHUNK if samples.is_cpu else 32 * _CHUNK
    for first in range(0, len(centres), frames):
        powers = {size: _power(samples, centres[first : first + frames], size) for size in WINDOWS}
        chunks.append(
            torch.cat([powers[size][:, reach] @ weights for size in WINDOWS for reach, weights in bands[size]], 1)
        )
    power = torch.cat(chunks).unflatten(1, (len(WINDOWS), BINS)).float()
    level = (power[:, -1].sum(-1) + 1e-24).sqrt()
    nearby = functional.max_pool1d(level[None], 2 * _LEVEL_REACH + 1, 1, _LEVEL_REACH)[0]
    scale = ~silent(level) / torch.maximum(nearby, 0.02 * level.max())
    return (power + 1e-24).sqrt() * scale[:, None, None]
