"""A MIDI file that was played with no click, whose own beats and bars mean nothing. They are found by ear instead."""

from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from chordnet.errors import remark
from chordnet.recognition.hints import NO_HINTS, Hints
from chordnet.recognition.song import SongCrf
from chordnet.synthesis import tones
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.charting import TimedBar, whole_bars
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.notes import Note, Score

_LONGEST = 3600  # Seconds.
_RINGING = 0.5


class InTime(NamedTuple):
    """``score`` keeps each note's time, counted from ``origin`` seconds into the file. ``written`` is for a page."""

    score: Score
    written: Score
    origin: float = 0.0


def _heard_grid(notes: list[tones.Played], tracker: SongCrf, hints: Hints) -> BeatGrid | None:
    sound = tones.play(notes, max(note.end for note in notes) + _RINGING, tracker.rate)
    (scored,) = tracker.scored_each([tracker.hear(tones.normalised(sound), tracker.rate, tuning=440)])
    hints.check_inside(scored.edges[-1])
    return tracker.barred(scored, hints).grid


def _bars_from(first_note: float, end: float, grid: BeatGrid) -> list[TimedBar]:
    """Start at the bar, or else the beat, that the first note belongs to."""
    bars = whole_bars(Annotation((Segment(0, end, NO_CHORD),), grid=grid))
    slack = 15 / grid.tempo
    first, *rest = (bar for bar in bars if bar.times[-1] > first_note + slack or bar is bars[-1])
    silent = sum(time <= first_note + slack for time in first.times[1:-1])
    return [TimedBar(first.times[silent:], first.chords[silent:]), *rest]


def _barred(score: Score, bars: list[TimedBar], grid: BeatGrid) -> Score:
    """Each beat gets its own tempo, so that every note stays at its time."""
    times = np.array([bars[0].times[0], *(time for bar in bars for time in bar.times[1:])])
    places = np.arange(len(times)) * float(grid.metre.pulse)

    def moved(beats: list[float]) -> list[float]:
        return np.interp(score.seconds(beats), times, places).tolist()

    starts = moved([note.start for note in score.notes])
    ends = moved([note.end for note in score.notes])
    releases = moved([note.end + note.pedal for note in score.notes])
    notes = [
        Note(start, end, note.pitch, note.velocity, note.part, release - end)
        for note, start, end, release in zip(score.notes, starts, ends, releases)
        if end > start
    ]
    lengths = [len(bar.chords) * grid.metre.pulse for bar in bars]
    bar_metres = [*map(grid.metre.fitted, lengths[:-1]), grid.metre]
    bar_lines = accumulate(lengths, initial=Fraction(0))
    return replace(
        score,
        notes=tuple(notes),
        metres=tuple((at, new) for at, new, old in zip(bar_lines, bar_metres, [None, *bar_metres]) if new != old),
        tempos=tuple(zip(places.tolist(), (60 * np.diff(places) / np.diff(times).clip(0.06)).clip(4).tolist())),
        texts=(),
        lyrics=tuple(zip(moved([at for at, _ in score.lyrics]), (words for _, words in score.lyrics))),
        key_changes=tuple(zip(moved([at for at, _ in score.key_changes]), (key for _, key in score.key_changes))),
    )


def in_time(score: Score, tracker: SongCrf, hints: Hints = NO_HINTS) -> InTime:
    """Return the score on the beats that were played. If none are heard, it stays as it is."""
    if score.seconds([score.end])[0] > _LONGEST:
        return InTime(score, score)
    starts = score.seconds([note.start for note in score.notes])
    ends = score.seconds([note.end + note.pedal for note in score.notes]).clip(max=_LONGEST)
    notes = [tones.Played(start, end, note.pitch, note.velocity) for start, end, note in zip(starts, ends, score.notes)]
    grid = _heard_grid(notes, tracker, hints)
    if grid is None:
        return InTime(score, score)
    remark(f"the notes do not keep to the file's beat, so the bars were found by ear: {grid.metre} at {grid.tempo:.0f}")
    bars = _bars_from(starts.min(), ends.max(), grid)
    barred = _barred(score, bars, grid)
    steady = replace(barred, tempos=((0.0, round(grid.tempo * grid.metre.pulse)),))
    return InTime(barred, steady, bars[0].times[0])
