"""Reading a chord in any of the three notations."""

import re
from dataclasses import replace
from functools import lru_cache

from chordnet.errors import ChordnetError
from chordnet.theory.chord import Chord
from chordnet.theory.harte import parse_harte
from chordnet.theory.symbols import parse_symbol, plain_glyphs
from chordnet.theory.voicing import parse_voicing

_LONGEST = 80


@lru_cache(maxsize=8192)
def parse_chord(text: str | Chord) -> Chord:
    """Read a symbol (``F#m7b5``), a Harte label (``F#:hdim7``) or a voicing (``f#0e2a2c3``)."""
    if isinstance(text, Chord):
        return text
    text = text.strip()
    if len(text) > _LONGEST:
        raise ChordnetError(f"{text[:20]!r}... is too long to be a chord")
    plain = plain_glyphs(text)
    if ":" in plain or re.fullmatch(r"[A-Ga-g][#b]*/[#b]*\d+", plain):
        return parse_harte(plain)
    if voiced := parse_voicing(plain):
        return replace(voiced, typed=text)
    return parse_symbol(text)
