"""The likeliest beats, as a chain whose state is the time of a beat and the length of the one before it."""

import math
from typing import NamedTuple

import numpy as np

from chordnet import kernel_cache

kernel_cache.ensure_writable()

from numba import njit  # noqa: E402


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz", "reassoc"})
def _best_beats(
    shortest: int, gains: np.ndarray, by_length: np.ndarray, changes: np.ndarray
) -> tuple[np.ndarray, float]:
    """``changes[next, last]`` weighs one length after another, and ``by_length`` each length by itself."""
    ticks = len(gains)
    lengths = len(by_length)
    scores = np.empty((ticks, lengths), np.float32)
    for tick in range(ticks):
        for length in range(lengths):
            before = tick - shortest - length
            best = np.float32(0)  # Any beat may be the first, if the one before it would precede the recording.
            if before >= 0:
                best = np.float32(-1e30)
                for last in range(lengths):
                    best = max(best, scores[before, last] + changes[length, last])
            scores[tick, length] = best + by_length[length] + gains[tick]

    tick = ticks - 1
    length = 0
    best = np.float32(-1e30)
    for ending in range(lengths):
        for candidate in range(max(0, ticks - shortest - ending), ticks):
            if scores[candidate, ending] > best:
                best, tick, length = scores[candidate, ending], candidate, ending
    backwards = [tick]
    while tick - shortest - length >= 0:
        tick -= shortest + length
        length = int(np.argmax(scores[tick] + changes[length]))
        backwards.append(tick)
    return np.array(backwards[::-1]), float(best)


class Beats(NamedTuple):
    ticks: np.ndarray
    score: float


def changes_of_length(lengths: range, rigidity: float, jump: float) -> np.ndarray:
    """Return log P(next length | last), which falls by ``rigidity`` for each factor of e, but by no more than ``jump``.

    Lengths are whole ticks, so a steady tempo wavers between two of them, and half a tick is free.
    """
    sizes = np.array(lengths, float)
    differences = (np.abs(sizes[:, None] - sizes) - 0.5).clip(0) / np.sqrt(sizes[:, None] * sizes)
    weights = -np.minimum(rigidity * differences, jump)
    return weights - np.log(np.exp(weights).sum(0))


def best_beats(gains: np.ndarray, lengths: range, by_length: np.ndarray, changes: np.ndarray) -> Beats:
    """Return the ticks of the beats, given what each tick gains by being one. Takes O(tick * length**2)."""
    single = (np.ascontiguousarray(values, np.float32) for values in (gains, by_length, changes))
    return Beats(*_best_beats(lengths.start, *single))


def refined(ticks: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Place each beat between the ticks, at the centre of the probability around it."""
    around = (ticks[:, None] + np.arange(-1, 2)).clip(0, len(gains) - 1)
    weights = 1 / (1 + np.exp(-gains[around].clip(-math.log(1e9), None)))
    return (weights * around).sum(1) / weights.sum(1)
