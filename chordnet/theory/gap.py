"""A chord that is left open in a chart: ``?``, ``D?``, ``?m7`` or ``{Dm7,F6}``."""

import re
from dataclasses import dataclass, replace

from chordnet.errors import ChordnetError
from chordnet.theory.chord import Chord
from chordnet.theory.notation import parse_chord
from chordnet.theory.pitch import parse_pitch
from chordnet.theory.symbols import plain_glyphs


@dataclass(frozen=True)
class Gap(Chord):
    """Stands where a chord would, and like ``N`` has no notes. It may be limited in one of three ways."""

    rooted: bool = False
    quality: frozenset[str] | None = None
    options: tuple[Chord, ...] = ()

    def candidates(self) -> tuple[Chord, ...]:
        """Return the chords that a quality or a list allows."""
        return tuple(Chord(root, self.quality) for root in range(-5, 7)) if self.quality else self.options

    def transposed(self, fifths: int) -> "Gap":
        return replace(self, root=self.root + fifths, options=tuple(c.transposed(fifths) for c in self.options))


def parse_cell(text: str) -> Chord:
    """Read a chord or a gap."""
    nothing: frozenset[str] = frozenset()
    if text.startswith("{") and text.endswith("}"):
        names = re.findall(r"(?:\([^()]*\)|[^\s,;])+", text[1:-1])
        if not names:
            raise ChordnetError(f"{text!r} lists no chords")
        return Gap(0, nothing, typed=text, options=tuple(map(parse_chord, names)))
    if "?" not in text:
        return parse_chord(text)
    root, _, quality = plain_glyphs(text).partition("?")
    try:
        if root and quality:
            raise ChordnetError(text)
        degrees = parse_chord(f"C{quality}").degrees if quality else None
        return Gap(parse_pitch(root) if root else 0, nothing, typed=text, rooted=bool(root), quality=degrees)
    except ChordnetError:
        raise ChordnetError(f"{text!r} is not a gap; write ?, D?, ?m7 or {{Dm7,F6}}") from None
