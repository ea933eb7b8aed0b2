"""The chords that an arranger would put in the place of another, each with the name of its kind.

The weights are a musician's ordering, and are not fitted to data.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chordnet.theory.chord import QUALITIES, Chord
from chordnet.theory.key import Key
from chordnet.theory.pitch import DEGREE_OF_SEMITONES, degree_fifths, parse_pitch, pitch_class


class Substitution(NamedTuple):
    """``weight``, in (0, 1], is how readily an arranger reaches for this kind in this place."""

    chord: Chord
    kind: str
    weight: float


class _Rule(NamedTuple):
    """A chord so far above some pitch, with its weight in the place of a seventh chord and in that of a triad.

    With a weight of 0 it is not offered.
    """

    degree: str
    quality: str
    kind: str
    for_seventh: float
    for_triad: float


_DEGREES = QUALITIES | {"7sus4": QUALITIES["sus4"] | {"b7"}}
_TRIADS = {"maj7": "maj", "7": "maj", "min7": "min", "min6": "min", "hdim7": "dim", "dim7": "dim", "7sus4": "sus4"}
_TRITONE = "tritone substitute"
_CHROMATIC = "chromatic approach"
_BORROWED = "borrowed from the minor"

# Above the tonic, for the chord on each degree of a key, by its triad.
_IN_MAJOR = {
    ("1", "maj"): (
        _Rule("6", "min7", "relative minor", 0.9, 1.0),
        _Rule("3", "min7", "mediant", 1.0, 0.7),
        _Rule("#4", "hdim7", "half-diminished on the sharp fourth", 0.35, 0),
        _Rule("b6", "maj7", _BORROWED, 0.3, 0.2),
        _Rule("4", "maj7", "subdominant for the tonic", 0.2, 0.35),
        _Rule("1", "dim7", "common-tone diminished", 0.25, 0.05),
    ),
    ("2", "min"): (
        _Rule("4", "maj7", "subdominant for ii", 0.8, 1.0),
        _Rule("2", "hdim7", _BORROWED, 0.7, 0.2),
        _Rule("4", "min6", _BORROWED, 0.4, 0.4),
        _Rule("b7", "maj7", "flat seventh", 0.2, 0.35),
    ),
    ("3", "min"): (
        _Rule("1", "maj7", "tonic for iii", 0.8, 0.9),
        _Rule("5", "7", "relative major", 0.2, 0.7),
        _Rule("3", "hdim7", "half-diminished", 0.5, 0),
        _Rule("b3", "maj7", _BORROWED, 0.25, 0.2),
    ),
    ("4", "maj"): (
        _Rule("2", "min7", "relative minor", 1.0, 1.0),
        _Rule("4", "min6", _BORROWED, 0.7, 0.7),
        _Rule("6", "min7", "mediant", 0.5, 0.5),
        _Rule("#4", "hdim7", "half-diminished on the sharp fourth", 0.45, 0),
        _Rule("b7", "7", "flat seventh", 0.35, 0.35),
    ),
    ("5", "maj"): (_Rule("3", "min7", "relative minor", 0.15, 0.7), _Rule("5", "min7", _BORROWED, 0.1, 0.25)),
    ("6", "min"): (
        _Rule("1", "maj7", "relative major", 0.8, 0.9),
        _Rule("4", "maj7", "subdominant for vi", 0.5, 0.8),
        _Rule("#4", "hdim7", "half-diminished on the sharp fourth", 0.4, 0),
        _Rule("b6", "maj7", _BORROWED, 0.3, 0.3),
        _Rule("3", "min7", "iii for vi", 0.25, 0.45),
        _Rule("6", "7", "parallel major", 0.2, 0.25),
    ),
    ("4", "min"): (
        _Rule("b7", "7", "backdoor dominant", 0.9, 0.7),
        _Rule("2", "hdim7", _BORROWED, 0.8, 0.4),
        _Rule("b6", "maj7", "relative major", 0.6, 0.8),
        _Rule("b2", "maj7", "Neapolitan", 0.4, 0.2),
    ),
}
_IN_MINOR = {
    ("1", "min"): (
        _Rule("b3", "maj7", "relative major", 0.9, 0.9),
        _Rule("b6", "maj7", "submediant", 0.8, 0.9),
        _Rule("6", "hdim7", "half-diminished on the sixth", 0.6, 0),
        _Rule("4", "min7", "subdominant for the tonic", 0.2, 0.3),
    ),
    ("2", "dim"): (
        _Rule("4", "min7", "subdominant for ii", 0.9, 1.0),
        _Rule("b6", "maj7", "submediant", 0.6, 0.7),
        _Rule("b2", "maj7", "Neapolitan", 0.5, 0.5),
    ),
    ("b3", "maj"): (
        _Rule("1", "min7", "relative minor", 0.9, 1.0),
        _Rule("5", "min7", "mediant", 0.8, 0.7),
        _Rule("b6", "maj7", "submediant", 0.3, 0.4),
    ),
    ("4", "min"): (
        _Rule("2", "hdim7", "ii for the subdominant", 0.9, 0.5),
        _Rule("b6", "maj7", "relative major", 0.8, 1.0),
        _Rule("4", "7", "Dorian fourth", 0.5, 0.6),
        _Rule("b2", "maj7", "Neapolitan", 0.45, 0.35),
    ),
    ("5", "min"): (
        _Rule("5", "7", "major dominant", 1.0, 1.0),
        _Rule("b7", "7", "relative major", 0.7, 0.9),
        _Rule("b3", "maj7", "mediant", 0.5, 0.5),
    ),
    ("5", "maj"): (_Rule("5", "min7", "minor dominant", 0.3, 0.7),),
    ("b6", "maj"): (
        _Rule("4", "min7", "relative minor", 1.0, 1.0),
        _Rule("2", "hdim7", "ii for the submediant", 0.6, 0.3),
        _Rule("1", "min7", "tonic for the submediant", 0.4, 0.5),
        _Rule("b2", "maj7", "Neapolitan", 0.35, 0.25),
    ),
    ("b7", "maj"): (
        _Rule("5", "min7", "relative minor", 0.5, 1.0),
        _Rule("5", "7", "major dominant", 0.4, 0.6),
        _Rule("2", "hdim7", "ii for the subtonic", 0.3, 0.2),
    ),
}
# Above the tonic, for a last chord that is the tonic, by whether the key is minor.
_ENDINGS = {
    False: (_Rule("b6", "maj7", "deceptive ending", 0.5, 0.3), _Rule("b2", "maj7", "Neapolitan", 0.45, 0.1)),
    True: (_Rule("1", "maj7", "Picardy third", 0.9, 0.9),),
}

# Above the tonic, for the IV7 of a blues.
_IN_THE_BLUES = (_Rule("#4", "dim7", "passing diminished", 0.9, 0), _Rule("4", "min7", _BORROWED, 0.5, 0))

# Above the chord's own root, by its triad, where the key has nothing to say.
_IN_ANY_KEY = {
    "maj": (
        _Rule("6", "min7", "relative minor", 0.8, 0.9),
        _Rule("3", "min7", "mediant", 0.7, 0.5),
        _Rule("1", "min7", "parallel minor", 0.3, 0.4),
        _Rule("#4", "hdim7", "half-diminished on the sharp fourth", 0.2, 0),
    ),
    "min": (
        _Rule("b3", "maj7", "relative major", 0.7, 0.9),
        _Rule("b6", "maj7", "submediant", 0.4, 0.5),
        _Rule("6", "hdim7", "half-diminished on the sixth", 0.35, 0),
        _Rule("1", "maj7", "parallel major", 0.2, 0.4),
    ),
    "dim": (
        _Rule("b6", "7", "dominant a third below", 0.7, 0.9),
        _Rule("b3", "min6", "minor a third above", 0.6, 0.6),
        _Rule("7", "7", "dominant a half step below", 0.3, 0),
        _Rule("1", "min7", "minor for diminished", 0.4, 0.4),
        _Rule("1", "hdim7", "half-diminished", 0.4, 0),
        _Rule("1", "dim7", "diminished", 0.3, 0.2),
    ),
    "sus4": (
        _Rule("5", "min7", "related ii", 0.8, 0.5),
        _Rule("b7", "maj7", "major a step below", 0.5, 0.4),
        _Rule("4", "maj7", "major a fourth above", 0.2, 0.6),
        _Rule("b5", "7", _TRITONE, 0.4, 0.05),
    ),
}
# Above the chord's own root, by its family, in every key.
_COLOURS = {
    "maj7": (_Rule("1", "maj6", "added sixth", 0.2, 0.1), _Rule("1", "sus4", "suspension", 0.05, 0.25)),
    "maj6": (_Rule("1", "maj7", "major seventh", 0.25, 0.25),),
    "min7": (_Rule("1", "sus4", "suspension", 0.05, 0.15),),
    "min6": (_Rule("4", "7", "dominant a fourth above", 0.5, 0.5), _Rule("1", "min7", "minor seventh", 0.3, 0.3)),
}
# Above the root of the ii in a ii-V, in whichever key that is.
_FOR_TWO = (
    _Rule("1", "7", "secondary dominant", 0.9, 0.8),
    _Rule("b5", "7", _TRITONE, 0.6, 0.1),
    _Rule("4", "7sus4", "suspended dominant", 0.55, 0.5),
    _Rule("1", "hdim7", _BORROWED, 0.5, 0.1),
    _Rule("1", "min7", "borrowed from the major", 0.7, 0.5),
    _Rule("b5", "min7", "ii of the tritone substitute", 0.3, 0.05),
)

# Above the root of the chord that a dominant resolves to, by that chord's triad.
_TO_EITHER = (
    _Rule("7", "dim7", "leading-tone diminished", 0.6, 0.35),
    _Rule("5", "7sus4", "suspended dominant", 0.5, 0.8),
    _Rule("b6", "min7", "ii of the tritone substitute", 0.2, 0.05),
)
_RESOLVING = {
    "maj": (
        *_TO_EITHER,
        _Rule("b7", "7", "backdoor dominant", 0.65, 0.55),
        _Rule("4", "min6", _BORROWED, 0.4, 0.4),
        _Rule("4", "maj7", "plagal", 0.15, 0.7),
        _Rule("2", "min7", "related ii", 0.4, 0.4),
        _Rule("7", "hdim7", "leading-tone half-diminished", 0.25, 0),
    ),
    "min": (
        *_TO_EITHER,
        _Rule("b7", "7", "subtonic", 0.35, 0.75),
        _Rule("4", "min6", "plagal", 0.3, 0.6),
        _Rule("2", "hdim7", "related ii", 0.4, 0.15),
    ),
}
# Above the root of the next chord, whatever the chord before it is.
_APPROACHES = (
    _Rule("5", "7", "secondary dominant", 0.7, 0.6),
    _Rule("7", "dim7", "leading-tone diminished", 0.5, 0.3),
    _Rule("b2", "7", _CHROMATIC, 0.45, 0.1),
)
_INTO_A_DOMINANT = (_Rule("5", "min7", "related ii", 0.7, 0.5),)

_HALF_STEP = 1
_WHOLE_STEP = 2
_FOURTH = 5
_FIFTH = 7
_SCALES = {False: frozenset({0, 2, 4, 5, 7, 9, 11}), True: frozenset({0, 2, 3, 5, 7, 8, 10})}


def _semitones_above(chord: Chord, pitch: int) -> int:
    return pitch_class(chord.root - pitch)


def _has_minor_third(root: int, key: Key) -> bool:
    """Say whether the key's own chord on this root is minor."""
    step = pitch_class(root - key.tonic)
    scale = _SCALES[key.minor]
    return step in scale and (step + 4) % 12 not in scale


def _triad_of(chord: Chord, key: Key) -> str:
    """Return ``maj``, ``min``, ``dim`` or ``sus4``. A bare fifth or a sus2 takes its third from the key."""
    if chord.intervals <= {0, 2, 7}:
        return "min" if _has_minor_third(chord.root, key) else "maj"
    return {"maj6": "maj", "sus4": "sus4"}.get(chord.family) or _TRIADS[chord.family]


def _is_triad(chord: Chord) -> bool:
    return not chord.intervals & {9, 10, 11}


def _identity(chord: Chord) -> tuple[int, str]:
    return pitch_class(chord.root), chord.family


def _is_dominant(chord: Chord, after: Chord | None, key: Key) -> bool:
    """A major triad is one on the fifth degree, or where it has a note outside the key and falls a fifth."""
    if chord.family == "7":
        return True
    if not _is_triad(chord) or _triad_of(chord, key) != "maj":
        return False
    degree = _semitones_above(chord, key.tonic)
    falls_a_fifth = after is not None and _semitones_above(chord, after.root) == _FIFTH
    return degree == _FIFTH or (falls_a_fifth and _has_minor_third(chord.root, key))


@dataclass(frozen=True)
class _Place:
    """A chord, the sounding one after it, and their key."""

    chord: Chord
    after: Chord | None
    key: Key

    @property
    def triad(self) -> str:
        return _triad_of(self.chord, self.key)

    @property
    def is_dominant(self) -> bool:
        return _is_dominant(self.chord, self.after, self.key)

    @property
    def fall(self) -> int | None:
        """The semitones by which the root falls to the next, within the octave."""
        return _semitones_above(self.chord, self.after.root) if self.after else None

    @property
    def leads_to_dominant(self) -> bool:
        return self.after is not None and (self.after.family == "sus4" or _is_dominant(self.after, None, self.key))

    def offers(self, rules: Iterable[_Rule], above: int, scale: float = 1.0) -> Iterator[Substitution]:
        """Yield the chords of these rules, counted from the pitch ``above``."""
        for rule in rules:
            weight = rule.for_triad if _is_triad(self.chord) else rule.for_seventh
            if weight:
                yield Substitution(self._chord_of(rule, above), rule.kind, scale * weight)

    def _chord_of(self, rule: _Rule, above: int) -> Chord:
        """A triad gets a triad, unless it is the seventh that makes the substitute."""
        root = above + degree_fifths(rule.degree)
        seventh = Chord(root, _DEGREES[rule.quality])
        triad = Chord(root, _DEGREES[_TRIADS.get(rule.quality, rule.quality)])
        needs_seventh = rule.kind in (_TRITONE, _CHROMATIC) or _identity(triad) == _identity(self.chord)
        chord = triad if _is_triad(self.chord) and not needs_seventh else seventh
        flattest = parse_pitch("Db" if "b3" in chord.degrees else "Gb")
        has_plain_name = flattest <= root <= parse_pitch("A#")
        return chord if has_plain_name else self.key.spell(chord)


def _by_degree(place: _Place) -> Iterator[Substitution]:
    """Yield chords that have the same function in the key or, for a stranger to it, that share its notes."""
    chord, key = place.chord, place.key
    degree = DEGREE_OF_SEMITONES[_semitones_above(chord, key.tonic)]
    rules = (_IN_MINOR if key.minor else _IN_MAJOR).get((degree, place.triad), ())
    # A seventh on I or IV is a dominant, or else the blues, and only partly the key's own chord.
    is_altered = chord.family == "7" and degree not in ("5", "b7")
    yield from place.offers(rules, key.tonic, 0.4 if is_altered else 1.0)
    is_stranger = not rules or (degree, place.triad) == ("5", "maj")
    if is_stranger and not place.is_dominant:
        yield from place.offers(_IN_ANY_KEY[place.triad], chord.root)


def _for_dominant(place: _Place) -> Iterator[Substitution]:
    """Yield other ways to the chord that a dominant resolves to, or to the one that it promises."""
    chord, after, key = place.chord, place.after, place.key
    is_backdoor = _semitones_above(chord, key.tonic + degree_fifths("b7")) == 0 and place.fall == 12 - _WHOLE_STEP
    if after and (place.fall in (_FIFTH, _HALF_STEP) or is_backdoor):
        goal = after.root
        is_minor = _triad_of(after, key) in ("min", "dim")
        scale = 1.0
    else:
        goal = chord.root + degree_fifths("4")
        is_minor = _has_minor_third(goal, key)
        scale = 0.8 if pitch_class(goal - key.tonic) == 0 else 0.5
    tritone = _Rule("b5", "7", _TRITONE, 0.4 if is_backdoor else 1.0, 0.2)
    yield from place.offers([tritone], chord.root, scale)
    yield from place.offers(_RESOLVING["min" if is_minor else "maj"], goal, scale)
    if _has_minor_third(chord.root, key) and _semitones_above(chord, key.tonic) != _FIFTH:
        yield from place.offers([_diatonic_minor(chord.root, key)], chord.root)


def _diatonic_minor(root: int, key: Key) -> _Rule:
    """Return the rule that takes a secondary dominant back to the key's own chord."""
    has_fifth = (pitch_class(root - key.tonic) + _FIFTH) % 12 in _SCALES[key.minor]
    return _Rule("1", "min7" if has_fifth else "hdim7", "diatonic chord", 0.55, 0.8)


def _resolved(place: _Place) -> Iterator[Substitution]:
    """Yield a suspended chord with the third that the key gives it, and with the other."""
    root, key = place.chord.root, place.key
    is_minor = _has_minor_third(root, key) and pitch_class(root - key.tonic) != _FIFTH
    for quality, scale in (("min7", 1.0 if is_minor else 0.2), ("7", 0.6 if is_minor else 1.0)):
        yield from place.offers([_Rule("1", quality, "resolved suspension", 0.9, 1.0)], root, scale)


def _approaching(place: _Place, after: Chord) -> Iterator[Substitution]:
    """Yield chords that lead to the next, the more readily the more notes they keep. A tonic is seldom given up."""
    rules = _APPROACHES + _INTO_A_DOMINANT if place.leads_to_dominant else _APPROACHES
    for chord, kind, weight in place.offers(rules, after.root, 0.7 if place.key.is_tonic(place.chord) else 1.0):
        kept_notes = len(chord.pitch_classes & place.chord.pitch_classes)
        is_primary = kind == "secondary dominant" and _semitones_above(after, place.key.tonic) == 0
        yield Substitution(chord, "dominant" if is_primary else kind, weight * min(1.0, 0.4 + 0.3 * kept_notes))


def _candidates(place: _Place) -> Iterator[Substitution]:
    chord, after, key = place.chord, place.after, place.key
    yield from _by_degree(place)
    yield from place.offers(_COLOURS.get(chord.family, ()), chord.root)
    if place.is_dominant:
        yield from _for_dominant(place)
    if chord.family == "sus4":
        yield from _resolved(place)
    if chord.family == "7" and _semitones_above(chord, key.tonic) == _FOURTH and place.fall != _FIFTH:
        yield from place.offers(_IN_THE_BLUES, key.tonic)
    if place.triad in ("min", "dim") and place.fall == _FIFTH and place.leads_to_dominant:
        yield from place.offers(_FOR_TWO, chord.root)
    if after and _triad_of(after, key) != "dim":
        yield from _approaching(place, after)
    if not after and key.is_tonic(chord):
        yield from place.offers(_ENDINGS[key.minor], key.tonic)


def substitutions(chord: Chord, before: Chord | None, after: Chord | None, key: Key) -> list[Substitution]:
    """Return the substitutes for a chord between two others, the readiest first. N.C. has none.

    No two share a root and a family, and none shares both with the chord. Nor does any with a neighbour, since that
    would only leave the chord out.
    """
    if not chord:
        return []
    taken = {_identity(written) for written in (before, chord, after) if written}
    candidates = _candidates(_Place(chord, after or None, key))
    distinct = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.weight):
        if _identity(candidate.chord) not in taken:
            taken.add(_identity(candidate.chord))
            distinct.append(candidate)
    return distinct
