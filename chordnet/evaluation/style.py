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


def ends_on_tonic(rows: Rows) -> float:
    return fmean(_is_tonic(row[-1]) for row in rows)


def voice_movement(rows: Rows) -> float:
    """Return the mean semitones that an upper voice moves when the notes change."""
    pairs = [(voicing(a), voicing(b)) for row in rows for a, b in pairwise(row) if a and b]
    return fmean([abs(x - y) for a, b in pairs if a != b for x, y in zip(a[:0:-1], b[:0:-1])] or [0])


def change_rate(rows: Rows) -> float:
    """Return the share of slots at which the root or the family changes."""
    return sum(len(_changes(row)) - 1 for row in rows) / sum(len(row) - 1 for row in rows)


def starts_on_tonic(rows: Rows) -> float:
    return fmean(bool(row[0]) and not pitch_class(row[0].root) for row in rows)


def _phrases(row: Sequence[Chord], slots: int) -> list[tuple]:
    sounds = [chord.simplified().sound for chord in row]
    return [tuple(sounds[start : start + slots]) for start in range(0, len(row) - slots + 1, slots)]


def repetition(rows: Rows, per_bar: int) -> float:
    """Return the share of four-bar phrases that their tune has had before."""
    tunes = [phrases for row in rows if (phrases := _phrases(row, 4 * per_bar))]
    return fmean(1 - len(set(phrases)) / len(phrases) for phrases in tunes)


def arrivals(rows: Rows, per_bar: int) -> float:
    """Return the share of eight-bar phrases that come to the tonic, from V or IV, in their last two bars."""

    def arrives(slots: Sequence[Chord]) -> bool:
        roots = [pitch_class(chord.root) if chord else None for chord in slots]
        return any(before in (5, 7) and after == 0 for before, after in pairwise(roots))

    ends = [(row, stop) for row in rows for stop in range(8 * per_bar, len(row) + 1, 8 * per_bar)]
    return fmean(arrives(row[stop - 2 * per_bar - 1 : stop]) for row, stop in ends)


def stalls(rows: Rows, per_bar: int) -> float:
    """Return the share of tunes that stay on one root for more than four bars."""
    longest = (max(len(list(run)) for _, run in groupby(row, lambda chord: chord.sound[0])) for row in rows)
    return fmean(slots > 4 * per_bar for slots in longest)
