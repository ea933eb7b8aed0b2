"""What happens to music between the player and the file: rooms, tone controls, noise, overdrive and tape speed."""

from typing import Any

import numpy as np
import torch

from chordnet.errors import ChordnetError


def _functional() -> Any:
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:
        raise ChordnetError("torchaudio does not load; install the build of it that matches your torch") from error
    return torchaudio.functional


def noise(samples: int, rng: np.random.Generator) -> np.ndarray:
    """Return noise of any colour from white to brown."""
    size = 1 << samples.bit_length()
    spectrum = np.fft.rfft(rng.standard_normal(size, np.float32))
    shaped = np.fft.irfft(spectrum * np.linspace(0.004, 1, len(spectrum), dtype=np.float32) ** -rng.uniform(0, 1))[
        :samples
    ]
    return (shaped / shaped.std()).astype(np.float32)


def chorus(sound: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Double a sound with a copy whose pitch wavers by up to 25 cents, as a second player's would."""
    time = np.arange(len(sound))
    hertz = rng.uniform(0.3, 3)
    delay = 0.02 + rng.uniform(0.003, 0.015) * np.sin(2 * np.pi * hertz * time / rate) / (2 * np.pi * hertz)
    return sound + np.interp(time - delay * rate, time, sound).astype(np.float32)


def amplified(sound: np.ndarray, cabinet: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Play through a valve amplifier, from crunch to metal, and a speaker with this impulse response."""
    functional = _functional()
    signal = torch.from_numpy(sound)
    tight = functional.highpass_biquad(0.1 * signal / signal.abs().max().clamp_min(1e-9), rate, rng.uniform(60, 400))
    bias = rng.uniform(0, 0.3)  # A valve clips one side first, which adds the even harmonics.
    clipped = torch.tanh(10 ** rng.uniform(1.6, 3.3) * tight + bias) - np.tanh(bias)
    return _convolved(clipped, torch.from_numpy(cabinet)).numpy()


def compressed(sound: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Even out the level, as mastering does, which softens the attacks and raises the tails."""
    from scipy.ndimage import uniform_filter1d

    power = uniform_filter1d(np.square(sound), int(rng.uniform(0.02, 0.2) * rate)).clip(0)
    return (sound / (power + 0.02 * power.mean() + 1e-12) ** rng.uniform(0.1, 0.35)).astype(np.float32)


def _convolved(signal: torch.Tensor, response: torch.Tensor) -> torch.Tensor:
    """An FFT of an awkward length is many times slower, so the signal is padded to make it a power of two."""
    size = 1 << (len(signal) + len(response)).bit_length()
    padded = torch.nn.functional.pad(signal, (0, size + 1 - len(signal) - len(response)))
    return _functional().fftconvolve(padded, response)[: len(signal)]


def augment(sound: np.ndarray, rate: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return the sound as some recording might have it, and the factor by which it now lasts longer."""
    functional = _functional()
    signal = torch.from_numpy(sound)
    stretch = 1.0

    def level() -> torch.Tensor:
        return signal / signal.abs().max().clamp_min(1e-9)

    if rng.random() < 0.15:
        signal = functional.overdrive(0.5 * level(), rng.uniform(5, 25), rng.uniform(0, 20))
    if rng.random() < 0.7:
        seconds = rng.uniform(0.2, 2.0)
        room = rng.standard_normal(int(seconds * rate)) * np.exp(-7 * np.arange(int(seconds * rate)) / (seconds * rate))
        room *= 10 ** rng.uniform(-0.8, 0.2) / np.linalg.norm(room)
        room[0] = 1
        signal = _convolved(signal, torch.from_numpy(room).float())
    # The filters clip at full scale, hence the headroom.
    for _ in range(rng.integers(3)):
        signal = functional.equalizer_biquad(
            0.1 * level(), rate, 10 ** rng.uniform(1.9, 3.6), rng.uniform(-12, 12), 0.8
        )
    if rng.random() < 0.25:
        signal = functional.highpass_biquad(0.1 * level(), rate, rng.uniform(60, 300))
    if rng.random() < 0.25:
        signal = functional.lowpass_biquad(0.1 * level(), rate, rng.uniform(1200, 5000))
    if rng.random() < 0.3:
        stretch = int(rng.integers(197, 204)) / 200  # Up to 26 cents either way.
        signal = functional.resample(signal, 200, round(200 * stretch))
    if rng.random() < 0.6 and signal.any():
        signal = functional.add_noise(
            signal, torch.from_numpy(noise(len(signal), rng)), torch.tensor(rng.uniform(8, 45))
        )
    return (0.9 * level()).float().numpy(), stretch
