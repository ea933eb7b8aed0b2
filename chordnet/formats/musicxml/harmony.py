"""MusicXML's ``<harmony>``, to and from a chord."""

from functools import cache
from xml.etree.ElementTree import Element

from chordnet.errors import ChordnetError
from chordnet.formats.musicxml.document import number, quoted
from chordnet.theory import numerals
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.key import MODES, Key
from chordnet.theory.pitch import (
    accidentals,
    degree_fifths,
    degree_number,
    degree_of_fifths,
    in_order,
    parse_pitch,
    pitch_name,
    sharps,
)
from chordnet.theory.symbols import parse_quality, plain_glyphs, write_quality

_SUFFIXES = {
    **{"major": "", "minor": "m", "augmented": "aug", "diminished": "dim", "dominant": "7", "major-seventh": "maj7"},
    **{"minor-seventh": "m7", "diminished-seventh": "dim7", "augmented-seventh": "7#5", "half-diminished": "m7b5"},
    **{"major-minor": "m(maj7)", "major-sixth": "6", "minor-sixth": "m6", "dominant-ninth": "9", "major-ninth": "maj9"},
    **{"minor-ninth": "m9", "dominant-11th": "11", "major-11th": "maj11", "minor-11th": "m11", "dominant-13th": "13"},
    **{
        "major-13th": "maj13",
        "minor-13th": "m13",
        "suspended-second": "sus2",
        "suspended-fourth": "sus4",
        "power": "5",
    },
}
_KINDS = {kind: degrees for kind, suffix in _SUFFIXES.items() if (degrees := parse_quality(suffix))}
# Kinds that are not in the standard, or that name a function, but that programs write.
_OTHER_SUFFIXES = {
    "dominant-seventh": "7",
    "augmented-ninth": "9#5",
    "minor-major": "m(maj7)",
    "minor-major-seventh": "m(maj7)",
}
_OTHER_SUFFIXES |= {
    "half-diminished-seventh": "m7b5",
    "suspended-fourth-seventh": "7sus4",
    "maj69": "69",
    "pedal": "5(no5)",
}
_OTHER_SUFFIXES |= {"Neapolitan": "", "Italian": "7(no5)", "French": "7b5", "German": "7", "Tristan": "m7b5"}
_MOST_SHARPS = 3


def _sharps(element: Element, tag: str) -> int:
    count = round(number(element, tag))
    if abs(count) > _MOST_SHARPS:
        raise ChordnetError(f"<{tag}> is more than {_MOST_SHARPS} sharps or flats")
    return count


def _pitch(element: Element, prefix: str) -> int:
    natural = parse_pitch((element.findtext(f"{prefix}-step") or "").strip())
    return natural + 7 * _sharps(element, f"{prefix}-alter")


def _changed(degrees: frozenset[str], degree: Element) -> frozenset[str]:
    value = int(number(degree, "degree-value"))
    alter = int(number(degree, "degree-alter"))
    action = (degree.findtext("degree-type") or "").strip()
    same = {known for known in degrees if degree_number(known) == value}
    if action == "subtract":
        return degrees - same
    if action == "alter" and len(same) == 1:
        # It is measured from the chord's own degree, though some programs repeat a flat that the kind already has.
        present = sharps(*same)
        steps = present if present * alter > 0 else present + alter
    else:
        # An added seventh is measured from the dominant's, though some programs flatten it again.
        steps = max(-1, alter - 1) if value == 7 else alter
    if not 1 <= value <= 13 or abs(steps) > 2:
        raise ChordnetError(f"a chord has no degree {value} altered by {alter}")
    return (degrees - same if action == "alter" else degrees) | {accidentals(steps) + str(value)}


def _degrees(harmony: Element, name: str, shown: str) -> frozenset[str]:
    text = _OTHER_SUFFIXES.get(name, plain_glyphs(shown if name in ("", "other") else name))
    degrees = _KINDS.get(name) or parse_quality(text)
    changes = harmony.findall("degree")
    if name == "other" and changes and not (shown and degrees):
        degrees = frozenset({"1"})
    if not degrees:
        raise ChordnetError(f"{shown or name!r} is not a kind of chord")
    for change in changes:
        degrees = _changed(degrees, change)
    return degrees


def _numeral_root(numeral: Element, key: Key) -> int:
    """The degree counts along the scale of the numeral's own key, or else the staff's."""
    mode = ""
    if (own_key := numeral.find("numeral-key")) is not None:
        mode = own_key.findtext("numeral-mode") or "major"
        minor = "minor" in mode
        key = Key(int(number(own_key, "numeral-fifths")) - MODES["minor"] * minor, minor)
    degree = int(number(numeral, "numeral-root"))
    if not 1 <= degree <= 7:
        raise ChordnetError(f"a scale has no degree {degree}")
    root = key.tonic + degree_fifths(str(degree))
    is_raised = (degree == 7 and mode.startswith(("harmonic", "melodic"))) or (
        degree == 6 and mode.startswith("melodic")
    )
    in_scale = root if is_raised else (root - key.signature + 1) % 7 + key.signature - 1
    return in_scale + 7 * _sharps(numeral, "numeral-alter")


def is_analysis(harmony: Element) -> bool:
    """Say whether the chord is given by its place in the key. Under a symbol, that is only a gloss on it."""
    return harmony.find("root") is None


def read(harmony: Element, key: Key) -> Chord:
    kind = harmony.find("kind")
    name = "" if kind is None else (kind.text or "").strip()
    shown = "" if kind is None else kind.get("text", "")
    function = (harmony.findtext("function") or "").strip()
    if function and name in ("", "none", "other"):
        return numerals.parse_roman(function, key, figured=True)
    if name == "none":
        return NO_CHORD
    if (root_element := harmony.find("root")) is not None:
        root = _pitch(root_element, "root")
    elif (numeral := harmony.find("numeral")) is not None:
        root = _numeral_root(numeral, key)
    else:
        root = numerals.parse_roman(function, key, figured=True).root
    degrees = _degrees(harmony, name, shown)
    bass_element = harmony.find("bass")
    bass = "1" if bass_element is None else degree_of_fifths(_pitch(bass_element, "bass") - root)
    if bass == "1" and 0 < (inversion := int(number(harmony, "inversion"))) < len(degrees):
        bass = in_order(degrees)[inversion]
    return Chord(root, degrees, bass)


def _pitch_element(tag: str, pitch: int) -> str:
    name = pitch_name(pitch)
    alter = f"<{tag}-alter>{sharps(name[1:])}</{tag}-alter>" if name[1:] else ""
    return f"<{tag}><{tag}-step>{name[0]}</{tag}-step>{alter}</{tag}>"


def _nearest_kind(degrees: frozenset[str]) -> str:
    """Programs disagree on what an added seventh is, so take a kind that has the right one."""
    sevenths = degrees & {"7", "b7", "bb7"}

    def distance(kind: str) -> tuple[int, float]:
        return len(sevenths - _KINDS[kind]), 1.5 * len(_KINDS[kind] - degrees) + len(degrees - _KINDS[kind])

    return min(_KINDS, key=distance)


def _degree_element(degree: str, action: str) -> str:
    """The kind's text already shows it, so it is not printed."""
    alter = 0 if action == "subtract" else sharps(degree) + (degree_number(degree) == 7)
    values = f"<degree-value>{degree_number(degree)}</degree-value><degree-alter>{alter}</degree-alter>"
    return f'<degree print-object="no">{values}<degree-type>{action}</degree-type></degree>'


@cache
def write(chord: Chord) -> str:
    """Return what goes inside ``<harmony>``."""
    if not chord:
        return '<root><root-step text="">C</root-step></root><kind text="N.C.">none</kind>'
    kind = _nearest_kind(chord.degrees)
    parts = [_pitch_element("root", chord.root), f"<kind text={quoted(write_quality(chord.degrees))}>{kind}</kind>"]
    if chord.bass != "1":
        parts.append(_pitch_element("bass", chord.bass_pitch))
    parts += [_degree_element(degree, "subtract") for degree in in_order(_KINDS[kind] - chord.degrees)]
    parts += [_degree_element(degree, "add") for degree in in_order(chord.degrees - _KINDS[kind])]
    return "".join(parts)


def as_text(name: str) -> str:
    """Return a symbol that an engraver prints exactly as it is given."""
    return f'<root><root-step text="">C</root-step></root><kind text={quoted(name)}>none</kind>'
