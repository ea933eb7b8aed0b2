"""The style of a new chorale: a plain hymn, with a tonic start, an arching tune, and a held cadence every two bars.

These log-weights are not learnt, but set by comparing samples with the validation chorales. Those on moves depend on
the place in the phrase, and those on voicings on the slot.
"""

from enum import IntEnum

import numpy as np
from jaxtyping import Bool, Float, Int

from chordnet.models.four_parts_phrases import Place, piece_places
from chordnet.theory.part_writing import BASS, RANGES, SOPRANO, Moves, Quality, Role, Voicings

# The cost of leaving the style. It is finite, so that a row is impossible only if it breaks a rule of part writing.
_OUT_OF_STYLE = -30.0
_UNWANTED = -10.0  # Gives way to a constraint, such as an ending on the dominant.
_LEAPS = (-0.6, -0.2, -0.2, -0.2)  # For each voice.
_WIDE_LEAP = -0.4
_REPEATED_NOTE = -0.8
_MARKING_TIME = -1.5  # Neither the harmony nor the bass changes.
_REPEATED_AGAIN = -1.5
_TURN = -1.5
_SECOND_LEAP = -1.5  # The tune leaps on the way that it was going.
_EARLY_CLOSE = -1.5  # The tune rests on the tonic before the end.

_STEP, _FOURTH = 2, 5  # In semitones.
_TONIC, _DOMINANT = 0, 1  # Roots are places on the line of fifths, in C.
# For major and then minor: the roots on which each quality belongs to the key or to its neighbours,
_ROOTS = {
    Quality.MAJOR: ((-1, 0, 1, 2, 3, 4), (-4, -3, -2, -1, 0, 1, 2)),
    Quality.MINOR: ((2, 3, 4), (-1, 0, 1)),
    Quality.DIMINISHED: ((4, 5, 6, 7, 8), (1, 2, 3, 4, 5, 6)),
    Quality.DOMINANT_SEVENTH: ((0, 1, 2, 3, 4), (-3, -2, -1, 0, 1, 2)),
    Quality.MINOR_SEVENTH: ((1, 2, 3), (-2, -1, 0)),
    Quality.HALF_DIMINISHED: ((4, 5), (1, 2, 3)),
    Quality.DIMINISHED_SEVENTH: ((7,), (5, 6)),
    Quality.SUSPENDED: ((0, 1, 2, 3, 4), (-3, -2, -1, 0, 1, 2)),
}
# and those of the major and minor triads that a phrase may rest on.
_MAJOR_RESTS = ((-1, 0, 1, 4), (-3, 1))
_MINOR_RESTS = ((2, 3), (-1, 0, 1))
# For each of four phrases, of which the last is that of the close: weights on resting on I, on V and elsewhere.
_RESTS = ((0, -1.5, -2), (_UNWANTED, -0.5, 0), (_UNWANTED, -2.5, 0), (0, -3, -5))
# The notes of the major and the minor scale, and the weight on a chord with any other: in the first and the last
# phrase, which set the key, and in those between.
_SCALES = ((-1, 0, 1, 2, 3, 4, 5), (-4, -3, -2, -1, 0, 1, 2, 5))
_CHROMATIC_OUTSIDE, _CHROMATIC_INSIDE = -1.5, -0.5

_EASY_RANGES = ((43, 57), (52, 65), (58, 70), (62, 77))
_STRAIN = -0.25  # For each semitone outside the easy range.
# The soprano's note at the start, the middle and the end of each of four phrases. The last is that of the close.
_CONTOURS = ((67, 73, 71), (74, 73, 67), (69, 77, 73), (73, 74, 67))
_CONTOUR_WIDTH = 3.8  # In semitones: how far the tune is expected to stray.

_TRIADS = (Quality.MAJOR, Quality.MINOR)
_MILD_SEVENTHS = (Quality.MINOR_SEVENTH, Quality.HALF_DIMINISHED)
_STRONG_PLACES = [Place.OPENING, Place.STRONG, Place.TWO_TO_GO]
_WEAK_PLACES = [Place.WEAK, Place.THREE_TO_GO, Place.ONE_TO_GO]

ChordFlags = Bool[np.ndarray, "chord"]
MoveFlags = Bool[np.ndarray, "move"]


class Direction(IntEnum):
    """The way that the tune last moved."""

    DOWN = 0
    LEVEL = 1
    UP = 2


def _has(chords: Voicings, quality: Quality, roots: tuple[int, ...]) -> ChordFlags:
    return (chords.quality == quality) & np.isin(chords.root, roots)


def _is_tonic(chords: Voicings, minor: bool) -> ChordFlags:
    return _has(chords, Quality.MINOR if minor else Quality.MAJOR, (_TONIC,))


def _is_dominant(chords: Voicings) -> ChordFlags:
    return _has(chords, Quality.MAJOR, (_DOMINANT,))


def _is_six_four(chords: Voicings) -> ChordFlags:
    return np.isin(chords.quality, _TRIADS) & (chords.roles[:, BASS] == Role.FIFTH)


def _resolves(moves: Moves, minor: bool) -> MoveFlags:
    """Say whether a chord that points somewhere goes there."""
    before, after = moves
    fifths = after.root - before.root
    falls_a_fifth = fifths == -1
    holds_bass = after.in_root_position & (moves.steps[:, BASS] % 12 == 0)
    reaches_submediant = np.where(after.quality == Quality.MINOR, fifths == 2, fifths == -5)
    is_deceptive = reaches_submediant & before.in_root_position & after.in_root_position
    gains_seventh = (fifths == 0) & (after.quality == Quality.DOMINANT_SEVENTH)
    leads_up = (fifths == -5) & np.isin(after.quality, _TRIADS)
    reaches_dominant = falls_a_fifth & after.leads.any(1)
    reaches_six_four = (fifths == -2) & _is_six_four(after)
    is_chromatic = ~np.isin(before.root, (-4, -3, -2, _DOMINANT) if minor else (-1, _TONIC, _DOMINANT))
    is_applied = (before.quality == Quality.MAJOR) & is_chromatic
    resolutions = [
        (_is_six_four(before), holds_bass & (fifths == 1) & (after.quality != Quality.MINOR)),
        (before.quality == Quality.SUSPENDED, holds_bass & (fifths == 0) & (after.quality != Quality.MINOR)),
        (before.quality == Quality.DOMINANT_SEVENTH, falls_a_fifth | is_deceptive),
        (is_applied, falls_a_fifth | is_deceptive | gains_seventh | leads_up),
        (before.quality == Quality.DIMINISHED_SEVENTH, leads_up),
        (before.quality == Quality.DIMINISHED, leads_up | reaches_dominant | reaches_six_four),
        (np.isin(before.quality, _MILD_SEVENTHS), reaches_dominant | reaches_six_four),
    ]
    points, resolves = zip(*resolutions)
    return np.select(points, resolves, default=True)


def _fits(moves: Moves, minor: bool) -> Bool[np.ndarray, "place move"]:
    before, after = moves
    comes_to_rest = after.in_root_position & np.isin(after.quality, _TRIADS) & (abs(moves.steps[:, SOPRANO]) <= _STEP)
    is_from_dominant = np.isin(before.quality, (Quality.MAJOR, Quality.DOMINANT_SEVENTH)) & before.in_root_position
    is_authentic = comes_to_rest & is_from_dominant & (before.root == after.root + 1)
    is_perfect = is_authentic & (after.roles[:, SOPRANO] == Role.ROOT)
    is_half = comes_to_rest & _is_dominant(after) & (before.root != _DOMINANT) & ~_is_six_four(before)
    wants_accent = _is_six_four(after) | (after.quality == Quality.SUSPENDED)

    fits = np.tile(~moves.is_repeat & _resolves(moves, minor), (len(Place), 1))
    fits[_STRONG_PLACES] &= before.root != after.root
    fits[_WEAK_PLACES] &= ~wants_accent
    fits[Place.OPENING] = ~moves.is_repeat & np.isin(after.quality, _TRIADS) & ~wants_accent
    fits[Place.CADENCE] &= is_authentic | is_half
    fits[Place.CLOSE] &= is_perfect | is_half
    fits[Place.HELD] = moves.is_repeat
    return fits


def move_weights(moves: Moves, minor: bool) -> Float[np.ndarray, "place move"]:
    """Return weights that keep the harmony and the tune moving, and close each phrase with a held cadence."""
    distances = abs(moves.steps)
    leaps = (distances > _STEP) @ np.array(_LEAPS) + _WIDE_LEAP * (distances > _FOURTH).sum(1)
    melodic = leaps + _REPEATED_NOTE * (distances[:, SOPRANO] == 0)
    marks_time = moves.keeps_harmony & (distances[:, BASS] % 12 == 0)
    return np.where(_fits(moves, minor), melodic + _MARKING_TIME * marks_time, _OUT_OF_STYLE)


def directions(moves: Moves) -> Int[np.ndarray, "move"]:
    return Direction.LEVEL + np.sign(moves.steps[:, SOPRANO])


def turn_weights(moves: Moves) -> Float[np.ndarray, "place direction move"]:
    """Return weights on each move after each direction, which make the tune run in lines and not see-saw or stick."""
    earlier = np.array(Direction)[:, None]
    later = directions(moves)
    sticks = (earlier == Direction.LEVEL) & (later == Direction.LEVEL)
    turns = abs(later - earlier) == Direction.UP - Direction.DOWN
    leaps_on = (earlier == later) & (abs(moves.steps[:, SOPRANO]) >= _FOURTH)
    weights = np.tile(_REPEATED_AGAIN * sticks + _TURN * turns + _SECOND_LEAP * leaps_on, (len(Place), 1, 1))
    weights[[Place.HELD, Place.OPENING]] = 0
    return weights


def suits_key(chords: Voicings, minor: bool, semitones: int) -> ChordFlags:
    """Say which voicings belong to the key or its neighbours, and are in range when C is moved by ``semitones``."""
    notes = chords.notes + semitones
    lowest, highest = np.transpose(RANGES)
    is_singable = ((lowest <= notes) & (notes <= highest)).all(1)
    belongs = np.any([_has(chords, quality, roots[minor]) for quality, roots in _ROOTS.items()], axis=0)
    is_bare_tritone = (chords.quality == Quality.DIMINISHED) & (chords.roles[:, BASS] != Role.THIRD)
    return is_singable & belongs & ~is_bare_tritone


def _cadence_weights(chords: Voicings, minor: bool, phrase: int, phrases: int) -> Float[np.ndarray, "chord"]:
    is_tonic = _is_tonic(chords, minor)
    if phrase == phrases - 1:
        return np.where(is_tonic, 0, _UNWANTED)
    on_tonic, on_dominant, elsewhere = _RESTS[(phrase - phrases) % len(_RESTS)]
    is_closed = chords.roles[:, SOPRANO] == Role.ROOT
    is_near = _has(chords, Quality.MAJOR, _MAJOR_RESTS[minor]) | _has(chords, Quality.MINOR, _MINOR_RESTS[minor])
    choices = [
        (is_tonic, on_tonic + _EARLY_CLOSE * is_closed),
        (_is_dominant(chords), on_dominant),
        (is_near, elsewhere if phrase else _UNWANTED),  # The first phrase sets the key.
    ]
    kinds, weights = zip(*choices)
    return np.select(kinds, weights, default=2 * _UNWANTED)


def _contour(cadences: list[int], slots: int) -> Float[np.ndarray, "time"]:
    """Return the note that the soprano is drawn towards in each slot."""
    turning_slots: list[float] = []
    notes: list[int] = []
    start = 0
    for phrase, cadence in enumerate(cadences):
        turning_slots += [start, (start + cadence) / 2, cadence]
        notes += _CONTOURS[(phrase - len(cadences)) % len(_CONTOURS)]
        start = cadence + 2
    return np.interp(np.arange(slots), turning_slots, notes)


def _chromatic_weights(
    chords: Voicings, minor: bool, cadences: list[int], slots: int
) -> Float[np.ndarray, "time chord"]:
    by_slot = np.full(slots, _CHROMATIC_OUTSIDE)
    if len(cadences) > 2:
        by_slot[cadences[0] + 2 : cadences[-2] + 2] = _CHROMATIC_INSIDE
    is_chromatic = ~np.isin(chords.spellings, _SCALES[minor]).all(1)
    return by_slot[:, None] * is_chromatic


def voicing_weights(chords: Voicings, slots: int, minor: bool, semitones: int) -> Float[np.ndarray, "time chord"]:
    """Return weights for the start, the cadences, the tune and the ranges, where C is moved by ``semitones``."""
    notes = chords.notes + semitones
    cadences = [slot for slot, place in enumerate(piece_places(slots)) if place in (Place.CADENCE, Place.CLOSE)]
    straying = (notes[:, SOPRANO] - _contour(cadences, slots)[:, None]) / _CONTOUR_WIDTH
    strain = abs(notes - notes.clip(*np.transpose(_EASY_RANGES))).sum(1)
    weights = _STRAIN * strain - straying**2 / 2
    weights += _chromatic_weights(chords, minor, cadences, slots)
    weights[0] += np.where(_is_tonic(chords, minor) & chords.in_root_position, 0, _OUT_OF_STYLE)
    for phrase, slot in enumerate(cadences):
        weights[slot] += _cadence_weights(chords, minor, phrase, len(cadences))
    return weights
