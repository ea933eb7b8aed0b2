"""From chords in seconds to chords in bars."""

import warnings
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import ceil

from chordnet.errors import ChordnetError, ChordnetWarning
from chordnet.theory.annotation import Annotation
from chordnet.theory.beat_grid import BeatGrid, beats_in_bar
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.notes import DEFAULT_TEMPO
from chordnet.theory.progression import MAX_BARS, Metre, Progression, into_bars


def pickup(changes: Sequence[Fraction], metre: Metre) -> Fraction:
    """Return the beats before the first bar line, going by where in the bar the chords mostly change."""
    counts = Counter(change % metre.beats for change in changes)
    best = max(sorted(counts), key=lambda place: counts[place], default=Fraction(0))
    return best if counts[best] > 1.3 * counts[Fraction(0)] + 1 else Fraction(0)


def bar_lengths(end: Fraction, metre: Metre, first: Fraction = Fraction(0)) -> list[Fraction]:
    if end / metre.beats > MAX_BARS:
        raise ChordnetError(f"more than {MAX_BARS:,} bars")
    whole_bars = [metre.beats] * max(1, ceil((end - first) / metre.beats))
    return [first, *whole_bars] if first else whole_bars


def check_bpm(bpm: float) -> None:
    if not 20 <= bpm <= 400:
        raise ChordnetError(f"a tempo of {bpm:g} is not between 20 and 400 beats a minute")


def steady_grid(annotation: Annotation, bpm: float, metre: Metre, downbeat: float | None = None) -> BeatGrid:
    """Return beats at this tempo. With no downbeat, the beats and the bar lines fall where the chords change."""
    import numpy as np

    check_bpm(bpm)
    period = 60 / bpm
    length = beats_in_bar(metre)
    if downbeat is None:
        changes = annotation.intervals[1:, 0] / period
        phase = float(np.angle(np.exp(2j * np.pi * changes).sum())) / (2 * np.pi)
        places = Counter(np.rint(changes - phase).astype(int) % length)
        downbeat = (phase + max(places, key=lambda place: places[place], default=0)) % length * period
    before = int(downbeat / period)
    beats = downbeat + period * np.arange(-before, max(2, ceil((annotation.end - downbeat) / period)))
    return BeatGrid(tuple(beats.tolist()), tuple(beats[before::length].tolist()), metre)


def barred(annotation: Annotation, bpm: float | None = None) -> Progression:
    """Lay a label file over bars of 4/4, to the nearest sixteenth note."""
    if not len(annotation):
        raise ChordnetError("there are no chords")
    if bpm is None:
        warnings.warn(
            "a label file has no bars, so it was laid over 4/4 at 120 beats a minute", ChordnetWarning, stacklevel=2
        )
    bpm = DEFAULT_TEMPO if bpm is None else bpm
    check_bpm(bpm)
    changes = [(Fraction(round(segment.start * bpm / 15), 4), segment.chord or NO_CHORD) for segment in annotation]
    end = Fraction(round(annotation.end * bpm / 15), 4)
    return Progression(
        into_bars([*changes, (end, NO_CHORD)], bar_lengths(end, Metre())),
        annotation.key,
        Metre(),
        annotation.title,
        bpm,
    )
