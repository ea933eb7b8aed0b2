"""Beats that are certain enough to train on: those of a long stretch that a metronome would keep time with."""

import numpy as np

from chordnet.theory.beat_grid import BeatGrid, beats_in_bar

_STRETCH = 48  # Beats.
_STRAY = 0.025  # Seconds.
_FITTING = 0.9  # The share of a stretch's beats that must be so near the metronome's.
_SLOWEST, _FASTEST = 72, 176  # Beyond these, half or double the tempo is as likely to be meant.


def steady_part(grid: BeatGrid) -> BeatGrid | None:
    """Return the metronome's beats, in the stretches that keep to the usual tempo. Bars are kept if all are regular."""
    if not _SLOWEST <= grid.tempo <= _FASTEST:
        return None
    beats = np.array(grid.beats)
    is_downbeat = np.isin(beats, grid.downbeats)
    counts = np.arange(_STRETCH)
    kept: list[float] = []
    downbeats: list[float] = []
    has_odd_bars = False
    for first in range(0, len(beats) - _STRETCH + 1, _STRETCH):
        here = slice(first, first + _STRETCH)
        period, start = np.polyfit(counts, beats[here], 1)
        metronome = (start + period * counts).clip(0)
        if np.mean(np.abs(metronome - beats[here]) < _STRAY) >= _FITTING and abs(period * grid.tempo / 60 - 1) < 0.02:
            kept += metronome.tolist()
            downbeats += metronome[is_downbeat[here]].tolist()
            has_odd_bars |= bool((np.diff(np.flatnonzero(is_downbeat[here])) != beats_in_bar(grid.metre)).any())
    if 2 * len(kept) < len(beats):
        return None
    return BeatGrid(tuple(kept), () if has_odd_bars else tuple(downbeats), grid.metre)
