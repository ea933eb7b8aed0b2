"""Keys: reading them, spelling chords in them, and inferring them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from chordnet.errors import ChordnetError
from chordnet.theory.chord import Chord
from chordnet.theory.pitch import degree_of_fifths, parse_pitch, pitch_class, pitch_name, respell
from chordnet.theory.symbols import plain_glyphs, write_quality


@dataclass(frozen=True)
class Key:
    """A tonic on the line of fifths, and a mode."""

    tonic: int = 0
    minor: bool = False

    @classmethod
    def parse(cls, text: "str | Key") -> "Key":
        """Read ``"Bb"``, ``"F#m"``, ``"c minor"``, ``"E flat major"`` or ``"A:min"``."""
        if isinstance(text, Key):
            return text
        plain = re.sub(r"(?i)[ -]?sharp", "#", re.sub(r"(?i)[ -]?flat", "b", plain_glyphs(text.strip())))
        match = re.fullmatch(r"([A-Ga-g][#b]?)[\s:]*(?:(m|-|(?i:min|minor))|M|(?i:maj|major))?", plain)
        if not match:
            raise ChordnetError(f"{text!r} is not a key; write it like Bb, F#m or 'C minor'")
        key = cls(parse_pitch(match[1]), bool(match[2]))
        return key if abs(key.signature) <= 7 else cls.of(pitch_class(key.tonic), key.minor)

    @classmethod
    def of(cls, semitones: int, minor: bool = False) -> "Key":
        """Return the key on this pitch class that has the fewest accidentals."""
        return cls(respell(pitch_class(semitones), -3 if minor else -6), minor)

    @property
    def signature(self) -> int:
        """Sharps in the key signature, or minus the flats."""
        return self.tonic - 3 * self.minor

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
            numeral, quality = numeral.lower(), re.sub(r"^m(?!aj)", "", quality)
        return degree[:-1] + numeral + quality + ("" if chord.bass == "1" else f"/{chord.bass}")

    def is_tonic(self, chord: Chord) -> bool:
        """Say whether a piece in this key could come to rest on the chord."""
        families = ("min7", "min6") if self.minor else ("maj7", "maj6")
        return pitch_class(chord.root - self.tonic) == 0 and chord.family in families


_SCALES = {False: {0, 2, 4, 5, 7, 9, 11}, True: {0, 2, 3, 5, 7, 8, 10, 11}}


def infer_key(chords: Sequence[tuple[Chord, float]]) -> Key:
    """Return the likeliest key of chords with their durations: by scale, time on the tonic, and the two ends."""
    sounding = [(chord, float(beats)) for chord, beats in chords if chord]
    if not sounding:
        return Key()
    total = sum(beats for _, beats in sounding)
    shares: dict[Chord, float] = {}
    for chord, beats in sounding:
        shares[chord] = shares.get(chord, 0) + beats / total

    def fit(key: Key) -> float:
        def above(chord: Chord) -> int:
            return pitch_class(chord.root - key.tonic)

        def home(chord: Chord) -> float:
            blues = above(chord) == 0 and chord.family == "7" and not key.minor
            return 0.6 if blues else float(key.is_tonic(chord))

        def dominant(chord: Chord) -> bool:
            return above(chord) == 7 and (chord.family in ("7", "sus4") or chord.intervals == {0, 4, 7})

        score = 0.0
        for chord, share in shares.items():
            foreign = sum((above(chord) + step) % 12 not in _SCALES[key.minor] for step in chord.simplified().intervals)
            score += share * (home(chord) + 0.6 * dominant(chord) - 0.5 * min(foreign, 2))
        closing = [chord for chord, _ in sounding[-4:]]
        score += 0.12 * home(sounding[0][0]) + 0.2 * max(home(closing[-1]), dominant(closing[-1]))
        return score + 0.15 * max(map(home, closing)) - 0.12 * key.minor

    key = max((Key.of(tonic, minor) for minor in (False, True) for tonic in range(12)), key=fit)
    # Between F sharp and G flat, follow the chart.
    written = Key(next((c.root for c in shares if pitch_class(c.root - key.tonic) == 0), key.tonic), key.minor)
    return written if abs(written.signature) <= 7 else key
