"""Additive synthesis of struck, plucked, held and sung notes, with nothing but NumPy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np


class Played(NamedTuple):
    """A note in seconds."""

    start: float
    end: float
    pitch: int
    velocity: int = 80


def frequency(pitch: np.ndarray | float) -> np.ndarray:
    return 440 * 2 ** ((np.asarray(pitch) - 69) / 12)


@dataclass(frozen=True)
class Timbre:
    """By default, something like an electric piano."""

    slope: float = 1.4  # Harmonic h has amplitude h**-slope,
    pluck: float = 0.13  # less where the string is struck at its node,
    decay: float = 0.9  # and fades at this rate a second,
    damping: float = 0.35  # and this much faster for each harmonic number.
    stiffness: float = 1e-4
    attack: float = 0.004
    unevenness: float = 0.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Timbre":
        held = rng.random() < 0.2
        decay, damping = (0.0, 0.0) if held else (rng.uniform(0.4, 3), rng.uniform(0.05, 0.6))
        attack = rng.uniform(0.02, 0.15) if held else 0.003
        return cls(
            rng.uniform(0.4, 1.8), rng.uniform(0.06, 0.35), decay, damping, 10 ** rng.uniform(-5.5, -3.5), attack, 0.6
        )

    def tone(self, pitch: float, seconds: float, rate: int) -> np.ndarray:
        time = np.arange(int(seconds * rate), dtype=np.float32) / rate
        numbers = np.arange(1.0, 21)
        hertz = frequency(pitch) * numbers * np.sqrt(1 + self.stiffness * numbers**2)
        uneven = np.exp(self.unevenness * np.random.default_rng(round(pitch)).normal(size=len(numbers)))
        levels = numbers**-self.slope * (0.15 + np.abs(np.sin(np.pi * numbers * self.pluck))) * uneven
        audible = hertz < 0.45 * rate
        turns, fading = (
            np.float32(values[audible, None]) for values in (hertz, self.decay + self.damping * (numbers - 1))
        )
        cycles = turns * time
        partials = np.sin(2 * np.pi * (cycles - np.floor(cycles))) * np.exp(-fading * time)
        return np.float32(levels[audible] / np.linalg.norm(levels)) @ partials * np.minimum(1, time / self.attack)


PLUCKED = Timbre(slope=1.1, pluck=0.2, decay=1.8, damping=0.6, stiffness=1e-5, attack=0.002)


def mix(notes: Iterable[Played], tone: Callable[[int], np.ndarray], seconds: float, rate: int) -> np.ndarray:
    """Play each note by cutting its pitch's ``tone`` to length."""
    sound = np.zeros(int(seconds * rate), np.float32)
    release = int(0.06 * rate)
    tone = cache(tone)
    for note in notes:
        start = max(0, int(note.start * rate))
        piece = tone(note.pitch)[: max(0, min(int((note.end - note.start) * rate) + release, len(sound) - start))]
        fade = np.minimum(1, np.arange(len(piece), 0, -1, dtype=np.float32) / release)
        sound[start : start + len(piece)] += (note.velocity / 127) ** 1.5 * piece * fade
    return sound


def play(notes: list[Played], seconds: float, rate: int, timbre: Timbre | None = None) -> np.ndarray:
    longest = min(8.0, max((note.end - note.start for note in notes), default=0) + 0.1)
    return mix(notes, lambda pitch: (timbre or Timbre()).tone(pitch, longest, rate), seconds, rate)


def sing(notes: list[Played], seconds: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Sing a line, with glides, drift, vibrato, breath and a new vowel on each note. Controls move at 200 Hz."""
    from scipy.ndimage import gaussian_filter1d

    frames = int(seconds * 200) + 2
    samples = int(seconds * rate)
    pitch = np.full(frames, float(notes[0].pitch if notes else 60))
    level = np.zeros(frames)
    age = np.zeros(frames)
    formants = np.tile([500.0, 1500, 2700], (frames, 1))
    for note in notes:
        start, end = max(0, int(note.start * 200)), max(0, int(note.end * 200))
        pitch[start:], level[start:end] = note.pitch + rng.normal(0, 0.12), note.velocity / 100
        formants[start:] = rng.uniform([280, 800, 2400], [850, 2300, 3200])
        age[start:] = np.arange(len(age[start:])) / 200
    wobble = np.sin(2 * np.pi * rng.uniform(4.5, 7) * np.arange(frames) / 200) * np.minimum(1, age / 0.25)
    pitch = gaussian_filter1d(pitch, rng.uniform(2, 8)) + rng.uniform(0.1, 0.9) * wobble
    pitch += gaussian_filter1d(rng.normal(0, 0.8, frames), 15)
    numbers = np.arange(1, 25)[:, None]
    level = gaussian_filter1d(level, 4)
    hertz = numbers * frequency(pitch)
    peaks = (1 / (1 + ((hertz[..., None] - gaussian_filter1d(formants, 6, axis=0)) / [90, 130, 220]) ** 2)).sum(-1)
    levels = numbers ** -rng.uniform(0.5, 1.4) * (0.08 + peaks) * (hertz < 0.42 * rate)
    levels = (levels * level / (np.linalg.norm(levels, axis=0) + 1e-9)).astype(np.float32)
    at = np.arange(samples) * 200 / rate
    phase = np.float32(2 * np.pi * (np.cumsum(np.interp(at, np.arange(frames), hertz[0])) / rate % 1))
    index = at.astype(int)
    sound = 0.02 * level.astype(np.float32)[index] * rng.standard_normal(samples, np.float32)
    for number, level in enumerate(levels, 1):
        sound += level[index] * np.sin(number * phase)
    return sound


def normalised(sound: np.ndarray, peak: float = 0.8) -> np.ndarray:
    return sound * np.float32(peak / max(float(np.abs(sound).max(initial=0)), 1e-9))
