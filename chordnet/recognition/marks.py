"""Beats as labels to train on: one mark for each quarter of a frame."""

import numpy as np

from chordnet.theory.beat_grid import BeatGrid

PER_FRAME = 4
UNKNOWN, NO_BEAT, DOWNBEAT, LATER_BEAT, SOME_BEAT = range(-1, 4)


def frame_marks(grid: BeatGrid | None, centres: np.ndarray) -> np.ndarray:
    """Return [frame, tick], for evenly spaced frames. A gap of several beats is a stretch that is not labelled."""
    marks = np.full(len(centres) * PER_FRAME, UNKNOWN, np.int16)
    if grid is None or len(centres) < 2:
        return marks.reshape(-1, PER_FRAME)
    ticks = np.rint((np.array(grid.beats) - centres[0]) / (centres[1] - centres[0]) * PER_FRAME).astype(int).clip(0)
    gaps = np.diff(ticks)
    too_long = 2.5 * np.median(gaps)
    for start, gap in zip(ticks[:-1], gaps):
        if gap < too_long:
            marks[start : start + gap] = NO_BEAT
    kinds = np.where(np.isin(grid.beats, grid.downbeats), DOWNBEAT, LATER_BEAT if grid.downbeats else SOME_BEAT)
    inside = ticks < len(marks)
    marks[ticks[inside]] = kinds[inside]
    return marks.reshape(-1, PER_FRAME)
