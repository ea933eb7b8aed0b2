"""The rules of four-part writing, as tests on a voicing and on a move from one voicing to the next.

A voicing is four rising MIDI notes, in C: bass, tenor, alto and soprano. No two voices cross or share a note, so the
voices can be read back from the notes alone. Roots and spellings are places on the line of fifths.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from chordnet.theory.chord import Chord
from chordnet.theory.pitch import degree_of_fifths, pitch_class

BASS, TENOR, ALTO, SOPRANO = VOICES = range(4)
RANGES = ((40, 62), (48, 69), (55, 74), (60, 79))  # E2 to D4, C3 to A4, G3 to D5, and C4 to G5.
_WIDEST_GAPS = (19, 12, 12)
_WIDEST_LEAPS = (12, 7, 7, 9)
_OCTAVE, _FIFTH = 0, 7  # In semitones, within an octave.
_CHROMATIC = 7  # The fifths between a note and its sharp.


class Role(IntEnum):
    """What a note is in its chord. A dissonance is a seventh, or a suspended fourth."""

    ROOT = 0
    THIRD = 1
    FIFTH = 2
    DISSONANCE = 3


class Quality(IntEnum):
    MAJOR = 0
    MINOR = 1
    DIMINISHED = 2
    DOMINANT_SEVENTH = 3
    MINOR_SEVENTH = 4
    MAJOR_SEVENTH = 5
    HALF_DIMINISHED = 6
    DIMINISHED_SEVENTH = 7
    SUSPENDED = 8


# The fifths from the root to the note of each role, and the roots that a quality is spelled on.
_CHORDS: dict[Quality, tuple[tuple[int | None, ...], range]] = {
    Quality.MAJOR: ((0, 4, 1, None), range(-5, 7)),
    Quality.MINOR: ((0, -3, 1, None), range(-4, 8)),
    Quality.DIMINISHED: ((0, -3, -6, None), range(-1, 11)),
    Quality.DOMINANT_SEVENTH: ((0, 4, 1, -2), range(-5, 7)),
    Quality.MINOR_SEVENTH: ((0, -3, 1, -2), range(-4, 8)),
    Quality.MAJOR_SEVENTH: ((0, 4, 1, 5), range(-5, 7)),
    Quality.HALF_DIMINISHED: ((0, -3, -6, -2), range(-1, 11)),
    Quality.DIMINISHED_SEVENTH: ((0, -3, -6, -9), range(5, 8)),
    Quality.SUSPENDED: ((0, None, 1, -1), range(-5, 7)),
}
_LEADING_CHORDS = (Quality.DIMINISHED, Quality.HALF_DIMINISHED, Quality.DIMINISHED_SEVENTH)


class Harmony(NamedTuple):
    root: int
    quality: Quality

    @property
    def spellings(self) -> dict[Role, int]:
        intervals, _ = _CHORDS[self.quality]
        return {role: self.root + fifths for role, fifths in zip(Role, intervals) if fifths is not None}

    @property
    def roles(self) -> dict[int, Role]:
        """The role of each of the chord's pitch classes."""
        return {pitch_class(spelling): role for role, spelling in self.spellings.items()}

    @property
    def leading_role(self) -> Role | None:
        """The role of the leading note, if the chord has one. Major triads from G sharpwards count as dominants."""
        if self.quality in _LEADING_CHORDS:
            return Role.ROOT
        is_dominant = self.quality == Quality.DOMINANT_SEVENTH or (self.quality == Quality.MAJOR and self.root >= 1)
        return Role.THIRD if is_dominant else None


@cache
def _harmonies() -> dict[tuple[int, frozenset[int]], Harmony]:
    """Return the harmony of each bass and set of pitch classes. Only root position may lack a perfect fifth."""
    harmonies = {}
    for quality, (_, roots) in _CHORDS.items():
        for root in roots:
            harmony = Harmony(root, quality)
            tones = frozenset(harmony.roles)
            basses = [pitch_class(root)] if quality == Quality.SUSPENDED else tones
            for bass in basses:
                harmonies[bass, tones] = harmony
            if quality != Quality.SUSPENDED:
                harmonies.setdefault((pitch_class(root), tones - {pitch_class(root + 1)}), harmony)
    return harmonies


def harmony_of(notes: Sequence[int]) -> Harmony | None:
    """Return the triad, seventh chord or suspension that the notes make, if they make one."""
    return _harmonies().get((min(notes) % 12, frozenset(note % 12 for note in notes)))


def is_well_voiced(notes: Sequence[int]) -> bool:
    """Say whether four notes make a chord, well spaced, with no leading note or dissonance doubled."""
    harmony = harmony_of(notes) if len(notes) == len(VOICES) else None
    if harmony is None:
        return False
    gaps = [upper - lower for lower, upper in pairwise(notes)]
    is_well_spaced = all(0 < gap <= widest for gap, widest in zip(gaps, _WIDEST_GAPS))
    role_of = harmony.roles
    roles = [role_of[note % 12] for note in notes]
    doubled = {role for role in roles if roles.count(role) > 1}
    return is_well_spaced and not doubled & {Role.DISSONANCE, harmony.leading_role}


def named(notes: Sequence[int]) -> Chord:
    """Return well-voiced notes as a harmony book names them: G7/B, where ``name_notes`` hears a chord on B."""
    harmony = harmony_of(notes)
    assert harmony is not None
    degrees = {role: degree_of_fifths(spelling - harmony.root) for role, spelling in harmony.spellings.items()}
    bass_role = harmony.roles[notes[BASS] % 12]
    return Chord(harmony.root, frozenset(degrees.values()), degrees[bass_role], tuple(notes))


class Voicings(NamedTuple):
    """Well-voiced chords as arrays, with a row to each."""

    notes: Int[np.ndarray, "chord voice"]
    spellings: Int[np.ndarray, "chord voice"]
    roles: Int[np.ndarray, "chord voice"]
    leads: Bool[np.ndarray, "chord voice"]  # Whether the voice has the chord's leading note.
    root: Int[np.ndarray, "chord"]
    quality: Int[np.ndarray, "chord"]

    @classmethod
    def of(cls, chords: Sequence[Sequence[int]]) -> "Voicings":
        notes = np.array(chords, np.int16).reshape(-1, len(VOICES))
        spellings, roles = np.zeros_like(notes), np.zeros_like(notes)
        leads = np.zeros(notes.shape, bool)
        root, quality = np.zeros((2, len(notes)), np.int16)
        for row, chord in enumerate(chords):
            harmony = harmony_of(chord)
            assert harmony is not None
            role_of, spelling_of = harmony.roles, harmony.spellings
            chord_roles = [role_of[note % 12] for note in chord]
            roles[row] = chord_roles
            spellings[row] = [spelling_of[role] for role in chord_roles]
            leads[row] = [role == harmony.leading_role for role in chord_roles]
            root[row], quality[row] = harmony
        return cls(notes, spellings, roles, leads, root, quality)

    def at(self, rows: Int[np.ndarray, "row"]) -> "Voicings":
        return Voicings(*(field.take(rows, axis=0) for field in self))

    @property
    def in_root_position(self) -> Bool[np.ndarray, "chord"]:
        return self.roles[:, BASS] == Role.ROOT


class Moves(NamedTuple):
    before: Voicings
    after: Voicings

    def at(self, rows: Int[np.ndarray, "row"]) -> "Moves":
        return Moves(self.before.at(rows), self.after.at(rows))

    @property
    def steps(self) -> Int[np.ndarray, "move voice"]:
        """The semitones that each voice rises."""
        return self.after.notes - self.before.notes

    @property
    def keeps_harmony(self) -> Bool[np.ndarray, "move"]:
        return (self.before.root == self.after.root) & (self.before.quality == self.after.quality)

    @property
    def is_repeat(self) -> Bool[np.ndarray, "move"]:
        return np.count_nonzero(self.steps, axis=1) == 0


Faults = Bool[np.ndarray, "move"]


def _interval(chords: Voicings, lower: int, upper: int) -> Int[np.ndarray, "chord"]:
    return (chords.notes[:, upper] - chords.notes[:, lower]) % 12


def _is_perfect(interval: Int[np.ndarray, "chord"]) -> Bool[np.ndarray, "chord"]:
    return (interval == _OCTAVE) | (interval == _FIFTH)


def consecutives(moves: Moves) -> Faults:
    """Two voices go from fifth to fifth or from octave to octave, in parallel or by contrary motion."""
    moving = moves.steps != 0
    faults = np.zeros(len(moving), bool)
    for lower, upper in combinations(VOICES, 2):
        interval = _interval(moves.before, lower, upper)
        is_kept = interval == _interval(moves.after, lower, upper)
        faults |= is_kept & _is_perfect(interval) & moving[:, lower] & moving[:, upper]
    return faults


def exposed_perfects(moves: Moves) -> Faults:
    """As the harmony changes, the soprano leaps to a fifth or an octave with the bass, which goes the same way."""
    steps = moves.steps
    is_similar = steps[:, BASS] * steps[:, SOPRANO] > 0
    soprano_leaps = abs(steps[:, SOPRANO]) > 2
    return is_similar & soprano_leaps & _is_perfect(_interval(moves.after, BASS, SOPRANO)) & ~moves.keeps_harmony


def awkward_intervals(moves: Moves) -> Faults:
    """A voice sings a seventh, or any augmented or diminished interval but the chromatic semitone."""
    semitones = abs(moves.steps)
    fifths = abs(moves.after.spellings - moves.before.spellings)
    is_chromatic_step = (fifths == _CHROMATIC) & (semitones == 1)
    is_seventh = (semitones == 10) | (semitones == 11)
    return (is_seventh | ((fifths > 5) & ~is_chromatic_step)).any(1)


def false_relations(moves: Moves) -> Faults:
    """A note is followed by its sharp or its flat, and no one voice sings both."""
    clashes = abs(moves.before.spellings[:, :, None] - moves.after.spellings[:, None, :]) == _CHROMATIC
    return clashes.any((1, 2)) & ~clashes.diagonal(axis1=1, axis2=2).any(1)


def unresolved_dissonances(moves: Moves) -> Faults:
    """A seventh or a suspended fourth is neither held nor falls by a step."""
    steps = moves.steps
    resolves = (steps >= -2) & (steps <= 0)
    return ((moves.before.roles == Role.DISSONANCE) & ~resolves).any(1)


def unprepared_dissonances(moves: Moves) -> Faults:
    """A suspended fourth is not held over, or a seventh is leapt to. That of a dominant is free."""
    quality = moves.after.quality
    widest_approach = np.where(quality == Quality.SUSPENDED, 0, 2)
    is_abrupt = (moves.after.roles == Role.DISSONANCE) & (abs(moves.steps) > widest_approach[:, None])
    return is_abrupt.any(1) & (quality != Quality.DOMINANT_SEVENTH)


def unresolved_leading_notes(moves: Moves) -> Faults:
    """A leading note does not rise to the root that follows. In an inner voice it may instead fall a third."""
    steps = moves.steps
    points_to_root = moves.before.spellings - 5 == moves.after.root[:, None]
    is_inner = np.isin(VOICES, (TENOR, ALTO))
    resolves = (steps == 1) | (is_inner & (steps == -4))
    return (moves.before.leads & points_to_root & ~resolves).any(1)


def loose_six_fours(moves: Moves) -> Faults:
    """The bass leaps, by other than an octave, from the fifth of a chord."""
    leap = abs(moves.steps[:, BASS]) % 12
    return (moves.before.roles[:, BASS] == Role.FIFTH) & (leap > 2)


RULES = (
    consecutives,
    awkward_intervals,
    unresolved_dissonances,
    unprepared_dissonances,
    unresolved_leading_notes,
    exposed_perfects,
    loose_six_fours,
    false_relations,
)


def allowed_moves(voicings: Voicings) -> tuple[Int[np.ndarray, "move"], Int[np.ndarray, "move"]]:
    """Return the rows before and after each move that leaps no further than a voice may, and breaks no rule."""
    in_reach = np.ones((len(voicings.notes),) * 2, bool)
    for line, widest in zip(voicings.notes.T, _WIDEST_LEAPS):
        in_reach &= abs(line[:, None] - line) <= widest
    before, after = in_reach.nonzero()
    for rule in RULES:
        is_kept = ~rule(Moves(voicings.at(before), voicings.at(after)))
        before, after = before[is_kept], after[is_kept]
    return before, after
