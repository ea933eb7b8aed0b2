"""The values of ABC's fields: keys, metres, tempos, playing orders, text and words."""

import html
import re
import unicodedata
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache

from chordnet.errors import ChordnetError
from chordnet.theory.key import Key, mode_named
from chordnet.theory.pitch import parse_pitch
from chordnet.theory.progression import MAX_BARS, Metre

ACCIDENTALS = {"^": 1, "^^": 2, "_": -1, "__": -2, "=": 0}
_ACCENTS = dict(zip("`'^~\"cuvH", "\u0300\u0301\u0302\u0303\u0308\u0327\u0306\u030c\u030b"))
_LIGATURES = {"ss": "ß", "AE": "Æ", "ae": "æ", "OE": "Œ", "oe": "œ", "AA": "Å", "aa": "å", "/O": "Ø", "/o": "ø"}
_ESCAPE = re.compile(rf"\\(?:u([0-9a-fA-F]{{4}})|({'|'.join(_LIGATURES)})|([`'^~\"cuvH])([A-Za-z])|([%\\&]))")


def _unescaped(match: re.Match[str]) -> str:
    if match[1]:
        return chr(int(match[1], 16)).encode(errors="replace").decode()
    if match[3]:
        return unicodedata.normalize("NFC", match[4] + _ACCENTS[match[3]])
    return _LIGATURES.get(match[2], match[5])


def text(value: str) -> str:
    with_entities = re.sub(r"(?<!\\)&#?\w{1,10};", lambda match: html.unescape(match[0]), value)
    return _ESCAPE.sub(_unescaped, with_entities)


@lru_cache(1024)
def length(written: str) -> Fraction:
    """Read ``3``, ``3/2``, ``/`` or ``//``."""
    top = written.partition("/")[0]
    bottom = written.rpartition("/")[2] if "/" in written else ""
    if not int(top or 1) or not int(bottom or 1):
        raise ChordnetError(f"{written!r} is not the length of a note")
    return Fraction(int(top or 1), int(bottom) if bottom else 2 ** written.count("/"))


def metre(value: str) -> Metre | None:
    """Return None for free metre, and for one that cannot be read, as the bars then show their own lengths."""
    if match := re.match(r"\(?(\d\d?(?:\s*\+\s*\d\d?)*)\)?\s*/\s*(1|2|4|8|16|32|64)(?!\d)", value):
        top = sum(map(int, match[1].split("+")))
        return Metre(top, int(match[2])) if 0 < top < 100 else None
    return {"C": Metre(4, 4), "C|": Metre(2, 2)}.get(value.upper().replace(" ", ""))


def tempo(value: str, unit: Fraction) -> float | None:
    """Return quarter notes a minute. The beat may be a sum of lengths, and an old bare number counts unit notes."""
    unlabelled = re.sub(r'"[^"]*"', "", value).strip()
    match = re.fullmatch(r"(?:((?:\d{1,2}/[1-9]\d?\s*)+)=|[CL](\d?)\s*=)?\s*(\d{1,3}(?:\.\d*)?)\D*", unlabelled)
    if not match:
        return None
    beat = 4 * sum(map(Fraction, re.findall(r"\d+/[1-9]\d*", match[1]))) if match[1] else unit * int(match[2] or 1)
    is_bare = match[1] is None and match[2] is None  # Programs take it for quarter notes, as its writers do.
    quarters = float(match[3]) * (1 if is_bare else float(beat))
    return quarters if 4 <= quarters <= 1000 else None


def order(value: str) -> tuple[str, ...]:
    """Read ``A(BC)2D3``. Anything else, such as a remark on how to play the tune, gives no order."""
    plain = re.sub(r"[.\s]", "", value)
    if not re.fullmatch(r"(?:[A-Z()]\d{0,3})+", plain):
        return ()
    while match := re.search(r"([A-Z])(\d+)|\(([A-Z]*)\)(\d*)", plain):
        repeated = (match[1] or match[3]) * int(match[2] or match[4] or 1)
        plain = plain[: match.start()] + repeated + plain[match.end() :]
        if len(plain) > MAX_BARS:
            raise ChordnetError(f"the playing order comes to more than {MAX_BARS:,} bars")
    return tuple(plain) if plain.isalpha() else ()


@dataclass(frozen=True)
class Staff:
    """What a ``K:`` or ``V:`` field sets. ``accidentals`` are those that it adds to the key's, by letter."""

    key: Key | None = None
    signature: int = 0
    accidentals: dict[str, int] = field(default_factory=dict)
    semitones: int = 0
    octaves: int = 0
    clef_octaves: int = 0

    def sharps(self, letter: str) -> int:
        return self.accidentals.get(letter, (self.signature + 6 - "FCGDAEB".index(letter)) // 7)

    def with_options(self, value: str) -> "Staff":
        staff = self
        if match := re.search(r"\b(?:transpose|t)=([-+]?\d{1,2})", value):
            staff = replace(staff, semitones=int(match[1]))
        if match := re.search(r"\boctave=([-+]?\d)", value):
            staff = replace(staff, octaves=int(match[1]))
        if match := re.search(r"(?:\b(?:treble|bass|alto|tenor)|clef=[GFC])\d?([-+]8)?", value):
            staff = replace(staff, clef_octaves=int(match[1] or 0) // 8)
        return staff

    def with_key(self, value: str) -> "Staff":
        """A field that names only a clef leaves the key as it is."""
        staff = self.with_options(value)
        rest = re.sub(
            r'(?<!\S)\S[^\s=]*=\S*[\w"]|\b(?:treble|bass|alto|tenor|baritone|perc)\S*',
            "",
            re.sub(r"(?<=\s)=", "♮", value),
        )
        rest = rest.replace("♮", "=").strip()
        if match := re.match(r"(?i)none|hp", rest):
            is_pipes = match[0].lower() == "hp"
            key = Key.in_mode(3, "mixolydian") if is_pipes else None
            staff = replace(staff, key=key, signature=2 if is_pipes else 0, accidentals={})
        elif match := re.match(r"([A-Ha-g][#b♯♭]?)\s*([A-Za-z]*)", rest):
            tonic = parse_pitch(match[1].replace("H", "B").replace("♯", "#").replace("♭", "b"))
            key = Key.in_mode(tonic, mode_named(match[2].lower()) or "major")
            is_explicit = re.search(r"(?i)\bexp", rest[len(match[1]) :])
            staff = replace(staff, key=key.playable(), signature=0 if is_explicit else key.signature, accidentals={})
        added = {letter.upper(): ACCIDENTALS[sign] for sign, letter in re.findall(r"(\^\^?|__?|=)([A-Ga-g])", rest)}
        return replace(staff, accidentals=staff.accidentals | added)
