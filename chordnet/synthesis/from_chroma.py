"""Sound made from the chroma of a real record, whose audio cannot be shared.

The timbre is invented. Which notes sound, and how strongly, is the record's own: the singer's, the passing ones, and
those that differ each time round. So a network can learn from the labels that people gave to that record.
"""

import numpy as np
from numpy.random import Generator

from chordnet.synthesis import drumming, tones
from chordnet.synthesis.clock import Clock
from chordnet.synthesis.players import rhythm
from chordnet.synthesis.studio import RATE, mixed
from chordnet.synthesis.tones import Played, Timbre
from chordnet.theory.beat_grid import BeatGrid, beats_in_bar
from chordnet.theory.pitch import respell

_BLOCK = 256  # Levels move in steps of so many samples.
_STRETCH = 1024  # Every so many blocks, the voicing changes.


def _held(pitches: list[int], timbre: Timbre, rng: Generator) -> np.ndarray:
    """Return a stretch of some notes, [block, sample]. Each partial is a narrow band, as several players' would be."""
    size = _BLOCK * _STRETCH // 4
    spectrum = np.zeros(size // 2 + 1, np.complex64)
    for pitch in pitches:
        numbers = np.arange(1, 13)
        levels = rng.uniform(0.4, 1) * numbers**-timbre.slope * rng.lognormal(0, timbre.unevenness, len(numbers))
        for cents, share in [(0, 1), (rng.normal(0, 7), 0.35), (rng.normal(0, 12), 0.2)]:
            bins = np.rint(numbers * tones.frequency(pitch + cents / 100) * size / RATE).astype(int)
            audible = bins < len(spectrum)
            spectrum[bins[audible]] += share * levels[audible] * np.exp(2j * np.pi * rng.random(audible.sum()))
    loop = np.fft.irfft(spectrum)
    return np.tile(loop / loop.std(), 4).reshape(_STRETCH, _BLOCK)


def _voices(levels: np.ndarray, lowest: int, octaves: int, rng: Generator) -> np.ndarray:
    """Play [block, pitch class] levels, each pitch class in some of the octaves above the lowest note."""
    timbre = Timbre(slope=rng.uniform(0.9, 1.8), unevenness=0.5)
    sound = np.zeros((len(levels), _BLOCK), np.float32)
    ramp = np.linspace(0, 1, _BLOCK, endpoint=False, dtype=np.float32)
    slopes = np.diff(levels, axis=0, append=levels[-1:])
    for first in range(0, len(levels), _STRETCH):
        here = slice(first, first + _STRETCH)
        for pitch_class in range(12):
            chosen = [octave for octave in range(octaves) if rng.random() < 0.6] or [int(rng.integers(octaves))]
            held = _held([respell(pitch_class, lowest) + 12 * octave for octave in chosen], timbre, rng)
            level = levels[here, pitch_class, None] + slopes[here, pitch_class, None] * ramp
            sound[here] += level * held[: len(level)]
    return sound.ravel()


def _struck(onsets: list[float], times: np.ndarray, rng: Generator) -> np.ndarray:
    """Return a level that jumps at each onset, and then falls."""
    starts = np.array([-9.0, *sorted(onsets)])
    age = times - starts[np.searchsorted(starts, times, "right") - 1]
    sustain = rng.uniform(0.3, 0.8)
    return (sustain + (1 - sustain) * np.exp(-age / rng.uniform(0.08, 0.3))).astype(np.float32)[:, None]


def _in_bars(part: list[Played], grid: BeatGrid, swing: float) -> list[Played]:
    """Time a part that is written in whole bars, though some of the record's are shorter."""
    bar = 3 if beats_in_bar(grid.metre) == 3 else 4
    starts = [*grid.bar_starts, len(grid.beats) - 1]
    placed = []
    for note in part:
        count = int((note.start + 0.1) // bar)
        if count + 1 < len(starts) and (beat := starts[count] + note.start - bar * count) < starts[count + 1] - 0.1:
            placed.append(note._replace(start=beat, end=beat + 0.2))
    return Clock(np.array(grid.beats), bar, swing).timed(placed)


def resynthesised(
    chroma: np.ndarray, hop: float, grid: BeatGrid, drums: drumming.Drums | None, rng: Generator
) -> np.ndarray:
    """Play [frame, bass or treble, pitch class] chroma. With no drums, every beat is struck alike."""
    seconds = len(chroma) * hop
    times = np.arange(int(seconds * RATE / _BLOCK)) * _BLOCK / RATE
    by_class = chroma.reshape(len(chroma), -1).T
    levels = np.stack([np.interp(times, np.arange(len(chroma)) * hop, row) for row in by_class], 1).astype(np.float32)
    bar = 3 if beats_in_bar(grid.metre) == 3 else 4
    beats = bar * len(grid.downbeats)
    swing = 2 / 3 if grid.metre.unit == 8 or rng.random() < 0.1 else 0.5

    def onsets() -> list[float]:
        if drums is None:
            return list(grid.beats)
        pattern = rhythm(rng, 0.5, rng.uniform(0.3, 0.9), bar)
        part = [Played(start + at, 0, 0) for start in range(0, beats, bar) for at in pattern]
        return [note.start for note in _in_bars(part, grid, swing)]

    bass = _voices(levels[:, :12] * _struck(onsets(), times, rng), int(rng.integers(28, 38)), 1, rng)
    treble = _voices(levels[:, 12:] * _struck(onsets(), times, rng), int(rng.integers(48, 56)), 3, rng)
    sound = mixed(treble, bass, rng.uniform(-5, 2))
    if drums is not None and rng.random() < 0.85:
        strokes = _in_bars(drumming.drum_part(beats, bar, rng), grid, swing)
        kit = drumming.on_kit(strokes, drums, seconds + 1, RATE, rng)
        sound = mixed(sound, kit[: len(sound)], rng.uniform(-10, 2))
    return sound
