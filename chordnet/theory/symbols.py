"""Chord symbols as musicians type them: ``Cmaj7``, ``CΔ7``, ``C-7``, ``Bø``, ``Bb7(#11)``, ``C6/9``, ``D/F#``."""

import re
from functools import cache

from chordnet.errors import ChordnetError
from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.pitch import DEGREE, degree_number, degree_of_fifths, in_order, parse_pitch, pitch_name

_GLYPHS = str.maketrans(
    {"♭": "b", "♯": "#", "𝄫": "bb", "𝄪": "##", "△": "^", "Δ": "^", "∆": "^", "Ø": "h", "ø": "h", "°": "o", "º": "o"}
    | dict.fromkeys("−–—", "-")
    | dict(zip("⁰¹²³⁴⁵⁶⁷⁹", "o12345679"))
)
_PITCH = r"[A-Ga-g](?:##?|bb?)?"
_SYMBOL = re.compile(rf"(?P<root>{_PITCH})(?P<quality>.*?)(?:/(?P<bass>{_PITCH}))?")
_BODY = re.compile(
    r"(?P<triad>(?ai:minor|min|mi|dim|aug)|m(?!(?ai:aj|a(?!dd|lt)))|[-+oh])?[(/]?"
    r"(?P<major>(?ai:major|maj|ma(?!dd))|[M^j])?"
    r"(?P<dominant>(?ai:dom))?"
    r"(?P<size>6/?9|13|11|[245679])?"
)
_CHANGE = re.compile(
    rf"[(),/\s]+|(?P<sus>sus[24]?)|(?P<alt>alt\.?)|(?P<major>maj7|\^7|j7)|add(?P<add>{DEGREE})"
    rf"|(?:omit|no)(?P<omit>{DEGREE})|(?P<alter>[-+b#](?:1[13]|[24569]))|(?P<aug>\+|aug)|(?P<plain>1[13]|[24679])"
)
# Other ways of writing a quality, each of which has one meaning anywhere.
_SYNONYMS = [
    (re.compile(pattern), meaning)
    for pattern, meaning in {
        r"(?<![\d#b])(7|9|13)M(?![a-z7])": r"M\1",  # F7M
        r"(?:(?<=[(/,7])|^)(4|6|9|11|13)([-+])(?=[)/,])|(?<=[(/,7])(9|11|13)([-+])$": r"\2\1\4\3",  # A7(9-)
        r"(?<!1)5([-+])(?!\d)": r"(\g<1>5)",  # A7(5+)
        r"^(7|9|13)/?4(?!\d)|^(7|9|13)\(4\)|^4/?(7)": r"\1\2\3sus4",  # D7/4
        r"^sus(7|9|13)$": r"\1sus4",
        r"^(m|min)[/(]?[+#]7\)?$": "mM7",
        r"(?<=\d)(aug|dim)5?$|(aug|dim)5$": r"(\1\g<2>5)",
        r"\(aug5": "(#5",
        r"\(dim5": "(b5",
        r"(?i)(no|omit)\s?(3|5)(?:rd|th)?": r"\1\2",
        r"(?<=\d)th$": "",
        r"(?i)^-?moll": "m",
        r"(?i)^-?dur": "",
    }.items()
]
_TRIADS = {"minor": "min", "mi": "min", "m": "min", "-": "min", "+": "aug", "o": "dim", "h": "hdim7"}
_STACKS = {"2": "9", "6": "6", "69": "6 9", "9": "9", "11": "9 11", "13": "9 11 13"}
_ALTERED = {"b7", "b9", "#9", "#11", "b13"}
_SUFFIXES = (
    *("", "m", "7", "maj7", "m7", "6", "m6", "dim", "dim7", "m7b5", "aug", "sus4", "sus2", "7sus4", "m(maj7)"),
    *("9", "maj9", "m9", "6/9", "m6/9", "9sus4", "11", "m11", "13", "maj13", "m13", "13sus4", "7sus2", "7alt", "5"),
)


def plain_glyphs(text: str) -> str:
    """Replace ♭, ♯, Δ, ø, ° and their look-alikes with ASCII."""
    return text.translate(_GLYPHS)


def _body(match: re.Match[str]) -> set[str]:
    triad = (match["triad"] or "maj").lower()
    triad = _TRIADS.get(triad, triad)
    size = (match["size"] or "").replace("/", "")
    if size == "5":
        return set(QUALITIES["5" if triad == "maj" else "aug" if triad == "aug" else "dim"])
    if size == "4":
        return set(QUALITIES["sus4"] if triad == "maj" else QUALITIES[triad] | {"11"})
    degrees = set(QUALITIES[triad]) | set(_STACKS.get(size, "").split())
    implied = match["major"] == "^" or (match["major"] and match["triad"]) or match["dominant"]
    if size in ("7", "9", "11", "13") or (implied and not size):
        degrees.add("7" if match["major"] else "bb7" if triad == "dim" else "b7")
    return degrees


def _change(degrees: set[str], match: re.Match[str]) -> set[str]:
    if match["sus"] or (match["plain"] == "4" and "3" in degrees):
        return degrees - {"3", "b3", "11"} | {"2" if match["sus"] == "sus2" else "4"}
    if match["alt"]:
        return degrees - {"5", "9"} | _ALTERED
    if match["major"]:
        return degrees - {"b7", "bb7"} | {"7"}
    if match["add"]:
        return degrees | {match["add"]}
    if match["omit"]:
        same_number = {degree for degree in degrees if degree_number(degree) == degree_number(match["omit"])}
        return degrees - ({match["omit"]} & degrees or same_number)
    if altered := "#5" if match["aug"] else (match["alter"] or "").replace("+", "#").replace("-", "b"):
        return degrees - {altered[1:]} | {altered}
    return degrees | {"b7" if match["plain"] == "7" else match["plain"]} if match["plain"] else degrees


@cache
def parse_quality(text: str) -> frozenset[str] | None:
    """Return the degrees that the text after a root stands for, or None if it is not a quality."""
    for pattern, meaning in _SYNONYMS:
        text = pattern.sub(meaning, text)
    body = _BODY.match(text)
    assert body is not None  # Every part of the pattern is optional.
    # A bracket opens a list of changes, as in C(9) and Cm(b5), unless it holds the seventh.
    if "(" in body[0] and not body["major"]:
        body = _BODY.match(text[: text.index("(")]) or body
    degrees = _body(body)
    rest = text[body.end() :].replace("M7", "maj7").lower()
    while rest:
        if not (change := _CHANGE.match(rest)):
            return None
        degrees = _change(degrees, change)
        rest = rest[change.end() :]
    return frozenset(degrees)


def is_no_chord(text: str) -> bool:
    return text.upper().replace(".", "") in ("N", "NC", "N/C")


def parse_symbol(text: str) -> Chord:
    plain = plain_glyphs(text)
    if is_no_chord(plain):
        return NO_CHORD
    match = _SYMBOL.fullmatch(plain)
    balanced = plain.count("(") == plain.count(")") and not plain.endswith(("/", ","))
    degrees = parse_quality(match["quality"]) if match and balanced else None
    if not match or not degrees:
        raise ChordnetError(f"{text!r} is not a chord")
    root = parse_pitch(match["root"])
    bass = degree_of_fifths(parse_pitch(match["bass"]) - root) if match["bass"] else "1"
    return Chord(root, degrees, bass, typed="".join(text.split()))


def _spell_out(suffix: str, degrees: frozenset[str]) -> str:
    """Return ``suffix`` with the changes that turn it into ``degrees``."""
    written = parse_quality(suffix) or frozenset()
    extra = in_order(degrees - written)
    altered = [d for d in extra if d in ("b5", "#5", "b6", "b9", "#9", "#11", "b13") and d[1:] not in degrees]
    changes = [f"no{d}" for d in in_order(written - degrees - {d[1:] for d in altered})]
    changes += [f"add{d}" for d in extra if d not in altered]
    # Straight after the root, the flat of C(b5) would read as C flat.
    bracketed = changes or (altered and not suffix[-1:].isdigit())
    if bracketed and (altered or len(changes) > 1 or changes[0].startswith("no")):
        return f"{suffix}({','.join(altered + changes)})"
    return suffix + "".join(altered + changes)


@cache
def write_quality(degrees: frozenset[str]) -> str:
    """Return the plainest text that ``parse_quality`` reads as these degrees."""

    def cost(suffix: str) -> tuple[int, int]:
        text = _spell_out(suffix, degrees)
        changes = text[len(suffix) :]
        oddities = changes.count("no") + ("6b6" in text)
        return len(re.findall(r"\d+", changes)) + changes.count("add") + 3 * oddities, len(text)

    return _spell_out(min(_SUFFIXES, key=cost), degrees)


def write_symbol(chord: Chord) -> str:
    if not chord:
        return "N.C."
    bass = "" if chord.bass == "1" else f"/{pitch_name(chord.bass_pitch)}"
    return pitch_name(chord.root) + write_quality(chord.degrees) + bass
