"""A place in a chart that is left open: ``?``, ``D?``, ``?m7``, ``?/B`` or ``{Dm7,F6}``."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from chordnet.errors import ChordnetError
from chordnet.theory.chord import Chord
from chordnet.theory.notation import parse_chord
from chordnet.theory.pitch import degree_of_fifths, parse_pitch, pitch_class, pitch_name
from chordnet.theory.symbols import plain_glyphs, write_quality


@dataclass(frozen=True)
class Gap:
    """It may be limited to a list of chords; or to a root or a quality, and to a bass."""

    root: int | None = None
    quality: frozenset[str] | None = None
    options: tuple[Chord, ...] = ()
    bass: int | None = None
    typed: str = field(default="", compare=False)

    def candidates(self) -> tuple[Chord, ...]:
        """Return the chords that a quality or a list allows."""
        if not self.quality:
            return self.options
        return tuple(self.over_bass(Chord(root, self.quality)) for root in range(-5, 7))

    def over_bass(self, chord: Chord) -> Chord:
        """Return the chord with the gap's bass, if it names one."""
        if self.bass is None:
            return chord
        fifths = self.bass - chord.root
        if not pitch_class(fifths):
            return replace(chord, root=self.bass, bass="1", typed="")
        return replace(chord, bass=degree_of_fifths(fifths), typed="")

    def transposed(self, fifths: int) -> "Gap":
        if not fifths:
            return self
        root, bass = (None if pitch is None else pitch + fifths for pitch in (self.root, self.bass))
        return Gap(root, self.quality, tuple(chord.transposed(fifths) for chord in self.options), bass)

    def __str__(self) -> str:
        if self.typed:
            return self.typed
        if self.options:
            return "{" + ",".join(map(str, self.options)) + "}"
        root = "" if self.root is None else pitch_name(self.root)
        quality = write_quality(self.quality) or "maj" if self.quality else ""
        return f"{root}?{quality}" + ("" if self.bass is None else f"/{pitch_name(self.bass)}")


FREE = Gap()
Cell = Chord | Gap


def parse_cell(text: str, read_chord: Callable[[str], Chord] = parse_chord) -> Cell:
    """Read a chord or a gap."""
    if text.startswith("{") and text.endswith("}"):
        names = re.findall(r"(?:\([^()]*\)|[^\s,;])+", text[1:-1])
        if not names:
            raise ChordnetError(f"{text!r} lists no chords")
        options = tuple(map(read_chord, names))
        return Gap(options=options, typed=text if all(option.typed for option in options) else "")
    if "?" not in text:
        return read_chord(text)
    upper, bass = _apart(plain_glyphs(text))
    root, _, quality = upper.partition("?")
    try:
        if (root and quality) or "?" not in upper or upper.count("/") > upper.count("6/9"):
            raise ChordnetError(text)
        bass_pitch = _root(bass, read_chord) if bass else None
        if root:
            return Gap(root=_root(root, read_chord), bass=bass_pitch)
        degrees = parse_chord(f"C{quality}").degrees if quality else None
        return Gap(quality=degrees, bass=bass_pitch, typed="" if bass else text)
    except ChordnetError:
        raise ChordnetError(f"{text!r} is not a gap; write ?, D?, ?m7, ?/B or {{Dm7,F6}}") from None


def _apart(text: str) -> tuple[str, str]:
    """Return a gap without its bass, and the bass. The 9 of ``?6/9`` is none."""
    upper, slash, bass = text.rpartition("/")
    is_six_nine = upper.endswith("6") and bass == "9"
    return (upper, bass) if slash and not is_six_nine else (text, "")


def _root(name: str, read_chord: Callable[[str], Chord]) -> int:
    chord = read_chord(name)
    if chord.typed:  # It is in plain letters, and must be a note's name alone.
        return parse_pitch(name)
    return chord.root
