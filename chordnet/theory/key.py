"""Keys: reading them, spelling chords in them, and inferring them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from math import sqrt

from chordnet.errors import ChordnetError
from chordnet.theory.chord import Chord
from chordnet.theory.pitch import degree_of_fifths, parse_pitch, pitch_class, pitch_name, respell
from chordnet.theory.symbols import plain_glyphs, write_quality

# Each mode's signature beside that of the major key on the same tonic, in fifths.
MODES = {"lydian": 1, "major": 0, "mixolydian": -1, "dorian": -2, "minor": -3, "phrygian": -4, "locrian": -5}
_MODE_NAMES = {name[:3]: name for name in MODES} | {"ion": "major", "dur": "major", "aeo": "minor", "mol": "minor"}


def mode_named(text: str) -> str | None:
    """Return the mode that a word or its first three letters name."""
    if text in ("m", "-", "mi"):
        return "minor"
    return "major" if text in ("", "M") else _MODE_NAMES.get(text[:3].lower())


@dataclass(frozen=True)
class Key:
    """A tonic on the line of fifths, major or minor. A church ``mode`` changes only the signature."""

    tonic: int = 0
    minor: bool = False
    mode: str = field(default="", compare=False, repr=False)

    @classmethod
    def parse(cls, text: "str | Key") -> "Key":
        """Read ``"Bb"``, ``"F#m"``, ``"c minor"``, ``"E flat major"``, ``"A:min"`` or ``"D dorian"``."""
        if isinstance(text, Key):
            return text
        plain = re.sub(r"(?i)[ -]?sharp", "#", re.sub(r"(?i)[ -]?flat", "b", plain_glyphs(text.strip())))
        match = re.fullmatch(r"([A-Ga-g][#b]?)(?:[\s:]*|-(?=\w))(-|[A-Za-z]*)", plain)
        mode = match and mode_named(match[2])
        if not match or not mode:
            raise ChordnetError(f"{text!r} is not a key; write it like Bb, F#m or 'C minor'")
        return cls.in_mode(parse_pitch(match[1]), mode).playable()

    @classmethod
    def in_mode(cls, tonic: int, mode: str) -> "Key":
        return cls(tonic, MODES[mode] < -1, "" if mode in ("major", "minor") else mode)

    def playable(self) -> "Key":
        """Return this key or, if it would need more than seven accidentals, the same one by its other name."""
        if abs(self.signature) <= 7:
            return self
        return replace(self, tonic=self.tonic + respell(self.signature, -6) - self.signature)

    @classmethod
    def of(cls, semitones: int, minor: bool = False) -> "Key":
        """Return the key on this pitch class that has the fewest accidentals."""
        return cls(respell(pitch_class(semitones), -3 if minor else -6), minor)

    @property
    def number(self) -> int:
        """Its place in KEYS: the major keys from C upwards, and then the minor ones."""
        return 12 * self.minor + pitch_class(self.tonic)

    @property
    def signature(self) -> int:
        """Sharps in the key signature, or minus the flats."""
        return self.tonic + MODES[self.mode_name]

    @property
    def mode_name(self) -> str:
        return self.mode or ("minor" if self.minor else "major")

    @property
    def name(self) -> str:
        """As ``str`` gives it, but with any church mode."""
        return f"{pitch_name(self.tonic)} {self.mode_name}"

    @property
    def symbol(self) -> str:
        """The tonic chord's, such as ``F#m``."""
        return pitch_name(self.tonic) + ("m" if self.minor else "")

    def __str__(self) -> str:
        return f"{pitch_name(self.tonic)} {'minor' if self.minor else 'major'}"

    def spell(self, chord: Chord) -> Chord:
        """Spell a root as players in this key would.

        Chromatic roots are flattened degrees (♭III, ♭VI), but diminished chords lead upwards, so theirs are
        sharpened (♯i, ♯iv). C♭, F♭, E♯ and B♯ appear only where the key signature has them.
        """
        if not chord:
            return chord
        flattest = self.signature - 2 if chord.family in ("dim7", "hdim7") else self.tonic - 6
        root = respell(chord.root, flattest + (chord.family in ("min7", "min6")))
        if not -1 <= root - self.signature <= 5 and not -6 <= root <= 10:
            root = respell(root, -6 if root < 0 else -1)
        return chord if root == chord.root else replace(chord, root=root, typed="")

    def numeral(self, chord: Chord) -> str:
        """Return a Roman numeral such as ``ii7`` or ``bVImaj7``, counted along the major scale."""
        if not chord:
            return "N.C."
        degree = degree_of_fifths(self.spell(chord).root - self.tonic)
        numeral = ("I", "II", "III", "IV", "V", "VI", "VII")[int(degree[-1]) - 1]
        quality = write_quality(chord.degrees).replace("m7b5", "ø7").replace("dim", "°")
        if "b3" in chord.degrees:
            numeral = numeral.lower()
            quality = re.sub(r"^m(?!aj)", "", quality)
        return degree[:-1] + numeral + quality + ("" if chord.bass == "1" else f"/{chord.bass}")

    def is_tonic(self, chord: Chord) -> bool:
        """Say whether a piece in this key could come to rest on the chord."""
        families = ("min7", "min6") if self.minor else ("maj7", "maj6")
        return pitch_class(chord.root - self.tonic) == 0 and chord.family in families

    def is_dominant(self, chord: Chord) -> bool:
        """Say whether the chord is a seventh, a suspension or a major triad on the fifth degree."""
        has_quality = chord.family in ("7", "sus4") or chord.intervals == {0, 4, 7}
        return pitch_class(chord.root - self.tonic) == 7 and has_quality


SCALES = {False: {0, 2, 4, 5, 7, 9, 11}, True: {0, 2, 3, 5, 7, 8, 10, 11}}
# For each role that a chord can have in a key: what its share of the time is worth as evidence for that key, and
# its coming first, last, and among the last four. Rounded from a logistic regression on the training splits of
# iRb and Billboard, whole and in fragments.
_WEIGHTS = {
    "tonic": (4.1, 1.7, 0.2, 0.7),
    "blues tonic": (1.1, 1.0, 0.2, 0.0),
    "dominant": (-0.8, -0.3, 0.1, 0.4),
    "subdominant": (0.4, -0.1, 0.0, 0.4),
    "diatonic": (1.1, -0.7, -0.1, 0.0),
    "borrowed": (-2.8, -0.7, -0.1, -0.2),
    "foreign": (-3.2, -1.0, -0.3, -0.1),
}
_MOVES = {("dominant", "tonic"): 3.2, ("subdominant", "dominant"): 0.8}  # The second is set, not fitted.
_MINOR = -1.8


@lru_cache(maxsize=8192)
def _role(chord: Chord, key: Key) -> str:
    above = pitch_class(chord.root - key.tonic)
    if key.is_tonic(chord):
        return "tonic"
    if above == 0 and chord.family in ("7", "sus4") and not key.minor:
        return "blues tonic"
    if key.is_dominant(chord):
        return "dominant"
    outside = sum((above + step) % 12 not in SCALES[key.minor] for step in chord.intervals)
    return "subdominant" if above in (2, 5) and not outside else ("diatonic", "borrowed", "foreign")[min(outside, 2)]


KEYS = tuple(Key.of(tonic, minor) for minor in (False, True) for tonic in range(12))


def infer_key(chords: Sequence[tuple[Chord, float]], among: Sequence[Key] = KEYS) -> Key:
    """Return the likeliest key of chords with their durations."""
    numbers: dict[Chord, int] = {}
    sounding = [(numbers.setdefault(chord, len(numbers)), beats) for chord, beats in chords if chord]
    if not sounding:
        return Key()
    time = [0.0] * len(numbers)
    for number, beats in sounding:
        time[number] += beats
    moves = Counter(pairwise(number for number, _ in sounding))
    total = sum(time) or 1

    def fit(key: Key) -> float:
        role = [_role(chord, key) for chord in numbers]
        score = sum(_WEIGHTS[name][0] * beats for name, beats in zip(role, time)) / total
        score += _WEIGHTS[role[sounding[0][0]]][1] + _WEIGHTS[role[sounding[-1][0]]][2]
        score += sum(_WEIGHTS[name][3] for name in {role[number] for number, _ in sounding[-4:]})
        for roles, weight in _MOVES.items():
            score += weight * sqrt(sum(n for (a, b), n in moves.items() if (role[a], role[b]) == roles) / len(sounding))
        return score + _MINOR * key.minor

    key = max(among, key=fit)
    # Between F sharp and G flat, follow the chart.
    written = Key(next((c.root for c in numbers if pitch_class(c.root - key.tonic) == 0), key.tonic), key.minor)
    return written if abs(written.signature) <= 7 else key
