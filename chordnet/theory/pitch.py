"""Spelled pitches and chord degrees.

A pitch is its place on the line of fifths (F = -1, C = 0, G = 1, F♯ = 6, G♭ = -6), so transposing is adding,
and keeps the spelling right. A degree is written as in Harte's notation: ``"b3"``, ``"5"``, ``"#11"``.
"""

import re
from functools import cache

from chordnet.errors import ChordnetError

_LETTERS = "FCGDAEB"
_DEGREE_FIFTHS = (0, 2, 4, -1, 1, 3, 5)
DEGREE = r"(?:b{0,2}|#{1,2})(?:1[0-3]|[1-9])"
DEGREE_OF_SEMITONES = ("1", "b2", "2", "b3", "3", "4", "b5", "5", "b6", "6", "b7", "7")


def accidentals(sharps: int) -> str:
    return "#" * sharps + "b" * -sharps


def sharps(text: str) -> int:
    return text.count("#") - text.count("b")


def parse_pitch(name: str) -> int:
    """Return the place of ``"Bb"`` or ``"f#"`` on the line of fifths."""
    if not re.fullmatch(r"[A-Ga-g][#b]*", name):
        raise ChordnetError(f"{name!r} is not a note name")
    return _LETTERS.index(name[0].upper()) - 1 + 7 * sharps(name[1:])


def pitch_name(pitch: int) -> str:
    return _LETTERS[(pitch + 1) % 7] + accidentals((pitch + 1) // 7)


def pitch_class(pitch: int) -> int:
    """Return semitones above C. The map is its own inverse, so it also spells a pitch class with sharps."""
    return pitch * 7 % 12


def respell(pitch: int, flattest: int) -> int:
    """Return the same sound, spelled within the twelve fifths that start at ``flattest``."""
    return (pitch - flattest) % 12 + flattest


def degree_number(degree: str) -> int:
    return int(degree.lstrip("b#"))


@cache
def degree_fifths(degree: str) -> int:
    return _DEGREE_FIFTHS[(degree_number(degree) - 1) % 7] + 7 * sharps(degree)


def degree_semitones(degree: str) -> int:
    """Return semitones above the root, within the octave."""
    return pitch_class(degree_fifths(degree))


def degree_of_fifths(fifths: int) -> str:
    """Return the degree, from 1 to 7, that lies so many fifths above the root."""
    if abs((fifths + 1) // 7) > 2:
        fifths = respell(fifths, -5)
    return accidentals((fifths + 1) // 7) + "4152637"[(fifths + 1) % 7]


def in_order(degrees: frozenset[str]) -> list[str]:
    return sorted(degrees, key=lambda degree: (degree_number(degree), sharps(degree)))
