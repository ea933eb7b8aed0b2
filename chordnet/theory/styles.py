"""The styles that a model tells apart. A waltz is no style here, but a metre."""

import re

from chordnet.theory.chord import QUALITIES, Chord
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Metre, Progression

STYLES = ("", "swing", "bossa", "ballad", "blues")
METRES = (Metre(4, 4), Metre(3, 4), Metre(2, 4), Metre(6, 8))
_WORDS = {"bossa": "bossa|samba|latin", "ballad": "ballad", "blues": "blues", "swing": "swing"}


def style_named(text: str) -> str:
    """Return the style in a description such as "Medium Up Swing", or none."""
    return next((style for style, words in _WORDS.items() if re.search(words, text.casefold())), "")


def _is_jazz_chord(chord: Chord) -> bool:
    return bool(chord.intervals & {9, 10, 11}) and chord.degrees != QUALITIES["7"]


def has_jazz_chords(progression: Progression) -> bool:
    """Say whether sixths and sevenths abound. Folk tunes have dominant sevenths too, but not all the time."""
    sounding = [held for held in progression.chords if held.chord]
    beats = sum(held.beats for held in sounding)
    jazz_beats = sum(held.beats for held in sounding if _is_jazz_chord(held.chord))
    dominant_beats = sum(held.beats for held in sounding if held.chord.degrees == QUALITIES["7"])
    return 4 * jazz_beats > beats or 4 * (jazz_beats + dominant_beats) > 3 * beats


def is_twelve_bar_blues(progression: Progression) -> bool:
    """Say whether it has choruses of twelve bars, from the tonic, with the subdominant in the fifth."""
    roots = [pitch_class(chord.root) for chord in progression.slots(1)]
    return len(roots) in (12, 24) and roots[0] == 0 and roots[4] == 5


def slots_in(metre: Metre) -> int:
    """A model of whole tunes cuts a bar in half wherever the half falls on a beat."""
    return 1 if metre.top % 2 else 2


def metre_number(metre: Metre) -> int:
    """Return the place in METRES of the one that this metre is most like."""
    if slots_in(metre) == 1:
        return METRES.index(Metre(3, 4))
    if metre.top == 6:
        return METRES.index(Metre(6, 8))
    return METRES.index(Metre(2, 4) if metre.beats < 4 else Metre(4, 4))
