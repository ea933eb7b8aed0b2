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
        signal = functional.fftconvolve(signal, torch.from_numpy(room).float())[: len(signal)]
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
