"""The ways that people name chords, one of which is chosen for a whole file.

``B`` is B flat in a German file, and ``Do`` is C in a Latin one but D diminished in an English one. So no single
symbol is read until all of them have been seen.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

from chordnet.errors import ChordnetError, remark
from chordnet.theory import numerals
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.symbols import is_no_chord, plain_glyphs

_GERMAN_NOTE = r"(?:[AEae]s(?!us)|[A-Ha-h](?:is|es|#|b)?)"
_GERMAN = re.compile(rf"(?P<root>{_GERMAN_NOTE})(?P<quality>.*?)(?:/(?P<bass>{_GERMAN_NOTE}))?")
_SYLLABLES = {"do": "C", "ut": "C", "re": "D", "mi": "E", "fa": "F", "sol": "G", "la": "A", "si": "B"}
_LATIN_NOTE = rf"(?ai:{'|'.join(_SYLLABLES)})[#b]?"
_LATIN = re.compile(rf"(?P<root>{_LATIN_NOTE})(?P<quality>.*?)(?:/(?P<bass>{_LATIN_NOTE}))?")
_BRAZILIAN = re.compile(r"7M|[(/](?:5|9|11|13)[-+][)/]")
_SEVEN_PLUS = re.compile(r"(?<=7)\+(?!\d)")
_LONGEST = 40


class Names(StrEnum):
    LETTERS = "letters"
    GERMAN = "german"
    LATIN = "latin"
    ROMAN = "roman"
    NASHVILLE = "nashville"


def _german_note(name: str) -> str:
    letter = name[0].upper()
    accidental = {"is": "#", "es": "b", "s": "b"}.get(name[1:], name[1:])
    if letter == "B" and not accidental:
        return "Bb"
    return letter.replace("H", "B") + accidental


def _latin_note(name: str) -> str:
    syllable = name[:3] if name.lower().startswith("sol") else name[:2]
    return _SYLLABLES[syllable.lower()] + name.removeprefix(syllable)


def _unaccented(text: str) -> str:
    return "".join(sign for sign in unicodedata.normalize("NFD", text) if not unicodedata.combining(sign))


@dataclass(frozen=True)
class Dialect:
    names: Names = Names.LETTERS
    small_is_minor: bool = False  # As in "C a F G".
    seven_plus_is_major: bool = False  # As in Brazil and Italy.
    figured: bool = False  # Then I6 is an inversion, and no sixth chord.
    has_minor_one: bool = True  # If not, numbers in a minor key count from its relative major.

    @property
    def needs_key(self) -> bool:
        return self.names in (Names.ROMAN, Names.NASHVILLE)

    def _in_letters(self, text: str) -> str:
        """Translate the names of the root and the bass."""
        if self.names == Names.LETTERS:
            return text
        pattern, note = (_GERMAN, _german_note) if self.names == Names.GERMAN else (_LATIN, _latin_note)
        match = pattern.fullmatch(_unaccented(plain_glyphs(text)))
        if not match:
            raise ChordnetError(f"{text!r} is not a chord")
        root = note(match["root"])
        root = root.lower() if self.names == Names.GERMAN and text[0].islower() else root
        quality = f"({match['quality']})" if match["quality"][:1] in ("b", "#") else match["quality"]
        return root + quality + (f"/{note(match['bass'])}" if match["bass"] else "")

    def _lettered(self, text: str) -> Chord:
        symbol = self._in_letters(text)
        if self.seven_plus_is_major:
            symbol = re.sub(r"^([A-G][#b]?m?)/(?=4|9)", r"\1add", _SEVEN_PLUS.sub("M", symbol))
        try:
            chord = parse_chord(symbol)
        except ChordnetError:
            if symbol == text:
                raise
            raise ChordnetError(f"{text!r} is not a chord") from None
        if self.small_is_minor and symbol[0].islower() and "3" in chord.degrees and not chord.notes:
            return Chord(chord.root, chord.degrees - {"3"} | {"b3"}, chord.bass)
        is_foreign = self.names != Names.LETTERS or self.seven_plus_is_major or text.endswith("/4")
        return replace(chord, typed="") if is_foreign else chord

    def chord(self, text: str, key: Key | None = None) -> Chord:
        if is_no_chord(text):
            return NO_CHORD
        key = key or Key()
        if self.names == Names.ROMAN:
            return numerals.parse_roman(text, key, self.figured)
        if self.names == Names.NASHVILLE:
            return numerals.parse_nashville(text, key.tonic if self.has_minor_one else key.signature)
        return self._lettered(text)

    def accepts(self, text: str) -> bool:
        return _accepts(self, text)

    def key(self, text: str) -> Key:
        """Read a key, whose tonic may be named as the chords are."""
        plain = re.sub(r"(?i) ?\b(?:menor|mineur|minore)$", "m", " ".join(text.split()))
        plain = re.sub(r"(?i) ?\b(?:mayor|maior|majeur|maggiore)$", "", plain)
        for dialect in (Dialect() if self.needs_key else self, Dialect(Names.LATIN), Dialect(Names.GERMAN)):
            if dialect.names != Names.LETTERS and dialect.accepts(symbol := plain.replace(" ", "")):
                chord = dialect.chord(symbol)
                return Key(chord.root, "b3" in chord.degrees).playable()
            try:
                return Key.parse(plain)
            except ChordnetError:
                continue
        return Key.parse(text)


@lru_cache(16384)
def _accepts(dialect: Dialect, text: str) -> bool:
    if not 0 < len(text) <= _LONGEST:
        return False
    try:
        dialect.chord(text)
    except ChordnetError:
        return False
    return True


PLAIN = tuple(Dialect(names) for names in Names)
_LETTERS, _GERMAN_NAMES, _LATIN_NAMES, _ROMAN, _NASHVILLE = PLAIN


def is_any_chord(text: str) -> bool:
    return any(dialect.accepts(text) for dialect in PLAIN)


def _german(symbols: list[str]) -> Dialect:
    notes = [note for symbol in symbols if (match := _GERMAN.fullmatch(symbol)) for note in match.group("root", "bass")]
    names = {note.capitalize() for note in notes if note}
    if {"H", "B", "Bb"} <= names:
        raise ChordnetError("the chords have H, B and Bb, so B could be German or English; write H or Bb for each B")
    says_minor = any(symbol[0].islower() and re.match(r"m(?!aj)", symbol[1:].lstrip("#bise")) for symbol in symbols)
    return Dialect(Names.GERMAN, small_is_minor=not says_minor and any(symbol[0].isupper() for symbol in symbols))


def _small_means_minor(symbols: list[str]) -> bool:
    """Small letters among capitals are minor chords, if minor chords are not written in any other way."""
    chords = {symbol: parse_chord(symbol) for symbol in symbols if _LETTERS.accepts(symbol)}
    cases = {symbol[0].islower() for symbol, chord in chords.items() if chord and not chord.notes}
    return len(cases) == 2 and not any("b3" in chord.degrees for chord in chords.values())


def _names_of(symbols: list[str]) -> Names:
    """Return the names that account for the most symbols. Letters win a tie, and numbers need a clear majority."""
    counts = {dialect.names: sum(map(dialect.accepts, symbols)) for dialect in PLAIN}
    lettered = [symbol for symbol in symbols if _LETTERS.accepts(symbol) or _GERMAN_NAMES.accepts(symbol)]
    counts[Names.GERMAN] = min(counts[Names.GERMAN], len(lettered))
    if any(symbol[0].isupper() for symbol in lettered) and 3 * len(lettered) > counts[Names.NASHVILLE]:
        counts[Names.NASHVILLE] = 0
    return max(counts, key=lambda names: counts[names])


def decide(tokens: Iterable[str], declared: Names | None = None, in_song: bool = False) -> Dialect:
    """Return the dialect of a file, given the tokens that stand where its chords do."""
    symbols = [token for token in dict.fromkeys(map(plain_glyphs, tokens)) if token and not is_no_chord(token)]
    names = declared or _names_of(symbols)
    if names == Names.ROMAN:
        return Dialect(names, figured=any(map(numerals.has_figures, symbols)))
    if names == Names.NASHVILLE:
        return Dialect(names, has_minor_one=any(re.match(r"1(-|m(?!aj))", symbol) for symbol in symbols))
    dialect = _german(symbols) if names == Names.GERMAN else Dialect(names)
    if names == Names.LETTERS and not declared and symbols and all(map(_LATIN_NAMES.accepts, symbols)):
        remark(
            f"{symbols[0]} could be a Latin name, and was read in letters, as {parse_chord(symbols[0]).simplified()}"
        )
    if names == Names.LETTERS and in_song and _small_means_minor(symbols):
        remark("chords in small letters were read as minor")
        dialect = replace(dialect, small_is_minor=True)
    if names == Names.LATIN or any(map(_BRAZILIAN.search, symbols)):
        if any(map(_SEVEN_PLUS.search, symbols)) and any("7M" in symbol or "maj7" in symbol for symbol in symbols):
            remark("7+ could be a major or an augmented seventh, and was read as major")
        dialect = replace(dialect, seven_plus_is_major=True)
    return dialect
