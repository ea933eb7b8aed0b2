"""Plain statistics of progressions, for comparing samples with real tunes. Rows are slots in C."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import fmean

from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class
from chordnet.theory.voicing import voicing

Rows = Sequence[Sequence[Chord]]


def _is_tonic(chord: Chord) -> bool:
    return Key().is_tonic(chord) or Key(0, True).is_tonic(chord)


def _changes(row: Sequence[Chord]) -> list[Chord]:
    return [next(run) for _, run in groupby(row, lambda chord: chord.simplified().sound)]


def _falls_a_fifth(first: Chord, second: Chord) -> bool:
    return bool(first and second) and pitch_class(second.root - first.root) == 5


def ends_on_tonic(rows: Rows) -> float:
    return fmean(_is_tonic(row[-1]) for row in rows)


def voice_movement(rows: Rows) -> float:
    """Return the mean semitones that an upper voice moves when the notes change."""
    pairs = [(voicing(a), voicing(b)) for row in rows for a, b in pairwise(row) if a and b]
    return fmean([abs(x - y) for a, b in pairs if a != b for x, y in zip(a[:0:-1], b[:0:-1])] or [0])


def change_rate(rows: Rows) -> float:
    """Return the share of slots at which the root or the family changes."""
    return sum(len(_changes(row)) - 1 for row in rows) / sum(len(row) - 1 for row in rows)


def two_fives(rows: Rows) -> float:
    """Return the ii-V pairs, in any key, in an average row."""
    return fmean(
        sum(
            a.family in ("min7", "hdim7") and b.family == "7" and _falls_a_fifth(a, b)
            for a, b in pairwise(_changes(row))
        )
        for row in rows
    )


def cadences(rows: Rows) -> float:
    """Return the V7-I cadences in the home key in an average row."""
    return fmean(
        sum(a.family == "7" and _is_tonic(b) and _falls_a_fifth(a, b) for a, b in pairwise(_changes(row)))
        for row in rows
    )
