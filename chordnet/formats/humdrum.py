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


def read(text: str) -> list[Progression]:
    """Return the tune with its sections in playing order, or as written where the file gives no order."""
    title, key, metres, order = "", None, list[Metre](), list[str]()
    written: list[tuple[str, list[Bar]]] = [("", [])]
    bar: list[Held] = []
    for number, raw in enumerate([*text.splitlines(), "="], 1):
        line = raw.strip()
        if bar and line.startswith(("=", "*>")):
            # A bar whose durations do not add up is still one bar.
            scale = (metres[-1] if metres else Metre()).beats / bar_beats(tuple(bar))
            written[-1][1].append(tuple(Held(chord, beats * scale) for chord, beats in bar))
            bar = []
        with located(f"line {number}"):
            if line.startswith("!!!OTL:"):
                title = line[7:].strip()
            elif line.startswith("**") and line != "**jazz":
                raise ChordnetError(f"only a single **jazz spine can be read, not {line!r}")
            elif line.startswith("*>["):
                order = [name.strip() for name in line[3:].rstrip("]").split(",")]
            elif line.startswith("*>"):
                written.append((line[2:], []))
            elif match := re.match(r"\*M(\d+/\d+)", line):
                metres.append(Metre.parse(match[1]))
            elif match := re.fullmatch(r"\*([A-Ga-g][-#]?):", line):
                key = key or Key(parse_pitch(match[1].replace("-", "b")), match[1].islower())
            elif event := _EVENT.fullmatch(line):
                beats = Fraction(4, int(event["length"] or 1)) * (2 - Fraction(1, 2 ** len(event["dots"])))
                bar.append(Held(_chord(event["root"], event["rest"]), beats))
            elif line and line[0] not in "!*.=":
                raise ChordnetError(f"{line[:40]!r} is not a duration and a chord")
    return [Progression(_played(written, order), key, metres[0] if metres else Metre(), title)]


def _played(written: list[tuple[str, list[Bar]]], order: list[str]) -> tuple[Bar, ...]:
    """A section that is defined twice is played from each definition in turn."""
    played = [bars for name, bars in written if not order or not name]
    for place, name in enumerate(order):
        definitions = [bars for other, bars in written if other == name and bars] or [
            bars for other, bars in written if other == name
        ]
        if not definitions:
            raise ChordnetError(f"the playing order names a section {name!r} that is not there")
        played.append(definitions[min(order[:place].count(name), len(definitions) - 1)])
        if sum(map(len, played)) > MAX_BARS:
            raise ChordnetError(f"the playing order comes to more than {MAX_BARS:,} bars")
    return tuple(bar for bars in played for bar in bars)
