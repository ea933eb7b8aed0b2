"""The one chord type, behind symbols, Harte labels and voicings."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from chordnet.theory.pitch import (
    DEGREE_OF_SEMITONES,
    degree_fifths,
    degree_of_fifths,
    degree_semitones,
    in_order,
    pitch_class,
    respell,
)

QUALITIES = {
    name: frozenset(degrees.split())
    for name, degrees in {
        "maj": "1 3 5",
        "min": "1 b3 5",
        "7": "1 3 5 b7",
        "maj7": "1 3 5 7",
        "min7": "1 b3 5 b7",
        "dim": "1 b3 b5",
        "aug": "1 3 #5",
        "sus4": "1 4 5",
        "sus2": "1 2 5",
        "maj6": "1 3 5 6",
        "min6": "1 b3 5 6",
        "dim7": "1 b3 b5 bb7",
        "hdim7": "1 b3 b5 b7",
        "minmaj7": "1 b3 5 7",
        "9": "1 3 5 b7 9",
        "maj9": "1 3 5 7 9",
        "min9": "1 b3 5 b7 9",
        "11": "1 3 5 b7 9 11",
        "min11": "1 b3 5 b7 9 11",
        "13": "1 3 5 b7 9 11 13",
        "maj13": "1 3 5 7 9 11 13",
        "min13": "1 b3 5 b7 9 11 13",
        "5": "1 5",
        "1": "1",
    }.items()
}
FAMILIES = ("maj7", "maj6", "min7", "min6", "7", "hdim7", "dim7", "sus4")

Sound = tuple[int, frozenset[int], int, tuple[int, ...]]


@dataclass(frozen=True)
class Chord:
    """A root on the line of fifths, and degrees above it. With no degrees it is no chord (``N``).

    ``notes`` holds MIDI notes where the chord came as a voicing, and ``typed`` the symbol as the user wrote it.
    """

    root: int
    degrees: frozenset[str]
    bass: str = "1"
    notes: tuple[int, ...] = ()
    typed: str = field(default="", compare=False)

    def __bool__(self) -> bool:
        return bool(self.degrees)

    @cached_property
    def intervals(self) -> frozenset[int]:
        """Semitones above the root, within the octave."""
        return frozenset(map(degree_semitones, self.degrees))

    @property
    def bass_pitch(self) -> int:
        return self.root + degree_fifths(self.bass)

    @cached_property
    def pitch_classes(self) -> frozenset[int]:
        """The notes that it has, from 0 for C to 11 for B."""
        if not self:
            return frozenset()
        root = pitch_class(self.root)
        return frozenset({(root + interval) % 12 for interval in self.intervals} | {pitch_class(self.bass_pitch)})

    @cached_property
    def sound(self) -> Sound:
        """What is left of the chord when spelling is ignored."""
        return pitch_class(self.root), self.intervals, degree_semitones(self.bass), self.notes

    @cached_property
    def family(self) -> str:
        """One of the eight FAMILIES, or ``"N"``. Triads count as seventh chords, and the bass is ignored."""
        degrees, intervals = self.degrees, self.intervals
        if not self:
            return "N"
        if "b3" in degrees and "3" not in degrees:
            if 6 in intervals and 7 not in intervals:
                return "hdim7" if 10 in intervals else "dim7"
            return "min6" if intervals & {9, 11} and 10 not in intervals else "min7"
        if "4" in degrees or (4 not in intervals and intervals & {2, 5}):
            return "sus4"
        if 10 in intervals or ("#5" in degrees and 11 not in intervals):
            return "7"
        return "maj6" if 9 in intervals and 11 not in intervals else "maj7"

    def simplified(self) -> "Chord":
        """Return the plain chord of this one's root and family."""
        return Chord(self.root, QUALITIES[self.family]) if self else self

    def over(self, semitones: int) -> "Chord":
        """Return the chord over a bass so far above its root, spelled as its own note if it has one there."""
        own_notes = [degree for degree in in_order(self.degrees) if degree_semitones(degree) == semitones]
        bass = degree_of_fifths(degree_fifths(own_notes[0])) if own_notes else DEGREE_OF_SEMITONES[semitones]
        return replace(self, bass=bass, typed="")

    def transposed(self, fifths: int) -> "Chord":
        """Move along the line of fifths. A voicing moves the short way, down by a tritone at most."""
        if not self or not fifths:
            return self
        semitones = respell(pitch_class(fifths), -6)
        return replace(self, root=self.root + fifths, notes=tuple(n + semitones for n in self.notes), typed="")

    def __str__(self) -> str:
        from chordnet.theory.symbols import write_symbol

        return self.typed or write_symbol(self)


NO_CHORD = Chord(0, frozenset())
FAMILY_CHORDS = (
    *(Chord(respell(pitch_class(root), -6), QUALITIES[family]) for root in range(12) for family in FAMILIES),
    NO_CHORD,
)
NO_FAMILY = len(FAMILY_CHORDS) - 1
_FAMILY_NUMBERS = {chord.sound: number for number, chord in enumerate(FAMILY_CHORDS)}


@lru_cache(4096)
def family_number(chord: Chord) -> int:
    """Return the place of a chord's root and family among the 97."""
    return _FAMILY_NUMBERS[chord.simplified().sound]
