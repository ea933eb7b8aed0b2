"""Humdrum ``**jazz``, as in the iRb corpus. A ``-`` after a root is a flat, and ``(...)`` is an alternative chord."""

import re
from fractions import Fraction

from chordnet.errors import ChordnetError, located
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.pitch import parse_pitch
from chordnet.theory.progression import MAX_BARS, Bar, Held, Metre, Progression, bar_beats

_EVENT = re.compile(r"(?P<length>[1-9]\d?)?(?P<dots>\.{0,3})(?P<root>[A-Ga-g][-#]?|r)(?P<rest>[^(]*)(?:\(.*\).*)?")
# Slips in iRb 1.0, each of which has one possible meaning.
_SLIPS = {"7u": "7sus", "*7+*": "7#5", "769": "69", "minD7": "min7"}


def _chord(root: str, rest: str) -> Chord:
    if root == "r":
        return NO_CHORD
    quality, _, bass = re.sub("[:;]", "", rest).partition("/")
    quality = _SLIPS.get(quality, quality)
    symbol = root.replace("-", "b") + (f"({quality})" if quality[:1] in ("b", "#") else quality)
    chord = parse_chord(symbol + (f"/{bass.replace('-', 'b')}" if bass else ""))
    return Chord(chord.root, chord.degrees, chord.bass)


class _Spine:
    """What has been read of a tune so far."""

    def __init__(self) -> None:
        self.title = ""
        self.key: Key | None = None
        self.metres: list[Metre] = []
        self.order: list[str] = []
        self.sections: list[tuple[str, list[Bar]]] = [("", [])]
        self.bar: list[Held] = []

    def close_bar(self) -> None:
        """A bar whose durations do not add up is still one bar."""
        if self.bar:
            scale = (self.metres[-1] if self.metres else Metre()).beats / bar_beats(tuple(self.bar))
            _, bars = self.sections[-1]
            bars.append(tuple(Held(chord, beats * scale) for chord, beats in self.bar))
            self.bar = []

    def interpret(self, line: str) -> None:
        if line.startswith("**") and line != "**jazz":
            raise ChordnetError(f"only a single **jazz spine can be read, not {line!r}")
        if line.startswith("*>["):
            self.order = [name.strip() for name in line[3:].rstrip("]").split(",")]
        elif line.startswith("*>"):
            self.sections.append((line[2:], []))
        elif match := re.match(r"\*M(\d+/\d+)", line):
            self.metres.append(Metre.parse(match[1]))
        elif match := re.fullmatch(r"\*([A-Ga-g][-#]?):", line):
            self.key = self.key or Key(parse_pitch(match[1].replace("-", "b")), match[1].islower())

    def take(self, line: str) -> None:
        if line.startswith(("=", "*>")):
            self.close_bar()
        if line.startswith("!!!OTL:"):
            self.title = line[7:].strip()
        elif line.startswith("*"):
            self.interpret(line)
        elif event := _EVENT.fullmatch(line):
            beats = Fraction(4, int(event["length"] or 1)) * (2 - Fraction(1, 2 ** len(event["dots"])))
            self.bar.append(Held(_chord(event["root"], event["rest"]), beats))
        elif line and line[0] not in "!.=":
            raise ChordnetError(f"{line[:40]!r} is not a duration and a chord")


def read(text: str) -> list[Progression]:
    """Return the tune with its sections in playing order, or as written where the file gives no order."""
    spine = _Spine()
    for number, line in enumerate(text.splitlines(), 1):
        with located(f"line {number}"):
            spine.take(line.strip())
    spine.close_bar()
    metre = spine.metres[0] if spine.metres else Metre()
    return [Progression(_played(spine.sections, spine.order), spine.key, metre, spine.title)]


def _played(written: list[tuple[str, list[Bar]]], order: list[str]) -> tuple[Bar, ...]:
    """A section that is defined twice is played from each definition in turn."""
    played = [bars for name, bars in written if not order or not name]
    for place, name in enumerate(order):
        namesakes = [bars for other, bars in written if other == name]
        definitions = [bars for bars in namesakes if bars] or namesakes
        if not definitions:
            raise ChordnetError(f"the playing order names a section {name!r} that is not there")
        played.append(definitions[min(order[:place].count(name), len(definitions) - 1)])
        if sum(map(len, played)) > MAX_BARS:
            raise ChordnetError(f"the playing order comes to more than {MAX_BARS:,} bars")
    return tuple(bar for bars in played for bar in bars)
