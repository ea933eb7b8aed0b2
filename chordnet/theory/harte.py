"""Harte's labels, such as ``Bb:min7(9,*5)/b3`` (Harte, Sandler, Abdallah and Gómez, ISMIR 2005)."""

import re
from functools import cache

from chordnet.errors import ChordnetError
from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.pitch import DEGREE, in_order, parse_pitch, pitch_name

_LABEL = re.compile(
    rf"(?P<root>[A-Ga-g](?:b{{0,2}}|#{{1,2}}))"
    rf"(?::?(?P<quality>(?<=:)\w+)?(?:\((?P<changes>\*?{DEGREE}(?:,\*?{DEGREE})*)\))?)?(?:/(?P<bass>{DEGREE}))?"
)


def parse_harte(label: str) -> Chord:
    """Read a label. A quality that Harte does not list, such as ``aug7``, is read as in a chord symbol."""
    from chordnet.theory.symbols import parse_quality

    if label == "N":
        return NO_CHORD
    match = _LABEL.fullmatch(label.replace(" ", ""))
    if not match or label.endswith(":"):
        raise ChordnetError(f"{label!r} is not a chord")
    quality = match["quality"] or ("1" if match["changes"] and ":" in label else "maj")
    degrees = QUALITIES.get(quality.lower()) or parse_quality(quality)
    changes = match["changes"].split(",") if match["changes"] else []
    if degrees:
        degrees |= {change for change in changes if change[0] != "*"}
        degrees -= {change[1:] for change in changes if change[0] == "*"}
    if not degrees:
        raise ChordnetError(f"{label!r} is not a chord")
    return Chord(parse_pitch(match["root"]), degrees, match["bass"] or "1")


@cache
def _write_quality(degrees: frozenset[str]) -> str:
    def cost(name: str) -> int:
        lacking = QUALITIES[name] - degrees
        # Scores go by the shorthand, so it may lack a fifth, but should not claim a third that is not there.
        return len(degrees - QUALITIES[name]) + len(lacking) + 2 * len(lacking - {"1", "5"}) + 2 * (name in ("1", "5"))

    name = min(QUALITIES, key=lambda name: (QUALITIES[name] != degrees, cost(name), -len(QUALITIES[name] & {"b7"})))
    changes = [f"*{degree}" for degree in in_order(QUALITIES[name] - degrees)]
    changes += in_order(degrees - QUALITIES[name])
    return name + (f"({','.join(changes)})" if changes else "")


def write_harte(chord: Chord) -> str:
    if not chord:
        return "N"
    bass = "" if chord.bass == "1" else f"/{chord.bass}"
    return f"{pitch_name(chord.root)}:{_write_quality(chord.degrees)}{bass}"
