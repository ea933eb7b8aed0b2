"""Between chords and notes: the paper's notation (``c1e2a#2d3``, where ``c1`` is MIDI 36), and jazz voicings."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.pitch import (
    DEGREE_OF_SEMITONES,
    degree_number,
    degree_semitones,
    in_order,
    parse_pitch,
    pitch_class,
    pitch_name,
    respell,
)

_NOTE = r"([a-g][#b]?)(-[12]|[0-8])"
_C0 = 24
_LOWEST_BASS, _LOWEST_HAND = 33, 50  # a0 and d2, as in Table 1
_TENSIONS = ("1", "b9", "9", "#9", "3", "11", "#11", "5", "b13", "13", "b7", "7")


def parse_voicing(text: str) -> Chord | None:
    """Read three or more rising notes. Anything else, such as the symbol ``c7b9``, gives None."""
    if not re.fullmatch(f"(?:{_NOTE}){{3,}}", text):
        return None
    notes = [
        _C0 + 12 * int(octave) + pitch_class(parse_pitch(name[0])) + {"#": 1, "b": -1, "": 0}[name[1:]]
        for name, octave in re.findall(_NOTE, text)
    ]
    rising = all(low < high for low, high in pairwise(notes))
    return name_notes(notes) if rising and 0 <= notes[0] <= notes[-1] <= 127 else None


def write_voicing(notes: Iterable[int]) -> str:
    return "".join(f"{pitch_name(respell(pitch_class(n), -1)).lower()}{(n - _C0) // 12}" for n in notes)


@cache
def _name_intervals(intervals: frozenset[int]) -> tuple[float, frozenset[str]]:
    """Return how far-fetched it is to hear these semitones above a root as a chord, and its degrees."""
    readings = []
    for rank, degrees in enumerate(list(QUALITIES.values())[:14]):
        present = {degree for degree in degrees if degree_semitones(degree) in intervals}
        tensions = {_TENSIONS[i] for i in intervals - set(map(degree_semitones, degrees))}
        has_seventh = bool(present & {"b7", "7", "6"})
        cost = 3 * len(degrees - present - {"5"}) + 0.4 * ("5" in degrees - present) + 0.01 * rank
        cost += (1 if has_seventh else 1.5) * len(tensions) + 2 * len(tensions & {"3", "5", "b7", "7"})
        cost += 2 * ("#9" in tensions and "3" not in present) + 2 * ("b9" in tensions and "b7" not in present)
        # Players leave out the fifth without changing the chord's name.
        readings.append((cost, frozenset(present | tensions | (degrees & {"5"}))))
    return min(readings, key=lambda reading: reading[0])


def name_notes(notes: Iterable[int]) -> Chord:
    """Return the chord that these MIDI notes voice. The bass is taken for the root where that is plausible."""
    voiced = tuple(sorted(set(notes)))
    if not voiced:
        return NO_CHORD

    def reading(root: int) -> tuple[float, frozenset[str]]:
        cost, degrees = _name_intervals(frozenset((note - root) % 12 for note in voiced))
        return cost + 1.6 * (root != voiced[0] % 12), degrees

    root = min(sorted({note % 12 for note in voiced}), key=lambda root: reading(root)[0])
    degrees = reading(root)[1]
    interval = (voiced[0] - root) % 12
    bass = next((d for d in degrees if degree_semitones(d) == interval and degree_number(d) < 8), None)
    return Chord(respell(pitch_class(root), -5), degrees, bass or DEGREE_OF_SEMITONES[interval], voiced)


def _hand(chord: Chord) -> list[int]:
    """Return the semitones above the root that say most about the chord, the most telling first."""

    def rank(degree: str) -> int:
        if degree_number(degree) in (2, 3, 4, 7):
            return 0
        if degree in ("1", "5"):
            return 7 if degree == "1" and chord.bass == "1" else 6 if degree == "5" else 3
        if degree == "11":
            return 8 if "13" in chord.degrees else 4
        return 1 if degree[0] in "b#" or degree == "6" else 4 if degree == "13" else 5

    degrees = chord.degrees - {"3"} if {"3", "11"} <= chord.degrees and "13" not in chord.degrees else chord.degrees
    ranked = list(dict.fromkeys(map(degree_semitones, sorted(in_order(degrees), key=rank))))
    return sorted(ranked, key=lambda interval: interval == degree_semitones(chord.bass))


@cache
def voicings(chord: Chord, size: int = 4) -> tuple[tuple[int, ...], ...]:
    """Return ways to play a chord: a bass note, and above it a close hand in each inversion, lowest first.

    The hand has the third, the seventh and the most telling colour, as in Table 1. A chord that came as notes
    has only those.
    """
    if chord.notes or not chord:
        return (chord.notes,)
    bass = respell(pitch_class(chord.bass_pitch), _LOWEST_BASS)
    hand = [pitch_class(chord.root) + interval for interval in _hand(chord)[: size - 1]]
    inversions = []
    for bottom in sorted(respell(note, _LOWEST_HAND) for note in hand):
        notes = sorted(respell(note, bottom) for note in hand)
        notes += [note + 12 for note in notes[: size - 1 - len(notes)]]
        inversions.append((bass, *notes))
    # A semitone at the top of the hand blurs the top voice.
    return tuple(notes for notes in inversions if notes[-1] - notes[-2] > 1) or tuple(inversions)


def voicing(chord: Chord) -> tuple[int, ...]:
    """Return the four notes that stand for a chord."""
    return voicings(chord)[0]
