"""The chords that recognisers can name, and the nearest of them to any chord."""

from functools import cache

import numpy as np

from chordnet.theory.annotation import Annotation
from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.key import Key
from chordnet.theory.pitch import degree_semitones, pitch_class

# Each quality, with the degrees that may be in its bass.
BASSES = {
    "maj": "1 3 5",
    "min": "1 b3 5",
    "7": "1 3 5 b7",
    "maj7": "1 3 5 7",
    "min7": "1 b3 5 b7",
    "dim": "1 b3",
    "aug": "1",
    "sus2": "1",
    "sus4": "1",
    "maj6": "1",
    "min6": "1",
    "dim7": "1",
    "hdim7": "1 b3",
}
VOCABULARIES = ("majmin", "sevenths", "full")
_QUALITIES = {"majmin": list(BASSES)[:2], "sevenths": list(BASSES)[:5], "full": list(BASSES)}
_QUALITIES["triads"] = [name for name in BASSES if len(QUALITIES[name]) == 3]
UNKNOWN = -1


@cache
def chords(vocabulary: str) -> tuple[Chord, ...]:
    """Return each kind of chord on the twelve roots from C upwards, and then N."""
    names = _QUALITIES[vocabulary]
    kinds = [(name, bass) for name in names for bass in BASSES[name].split()[: None if vocabulary == "full" else 1]]
    return (
        *(Key().spell(Chord(pitch_class(root), QUALITIES[name], bass)) for name, bass in kinds for root in range(12)),
        NO_CHORD,
    )


def _quality(chord: Chord) -> str | None:
    third = next((degree for degree in ("3", "b3", "4", "2") if degree in chord.degrees), None)
    has = chord.degrees.__contains__
    perfect = "5" in chord.degrees
    if third == "3":
        seventh = "7" if has("b7") else "maj7" if has("7") else "maj6" if has("6") else "maj"
        return "aug" if has("#5") and not perfect and not has("b7") else seventh
    if third == "b3" and has("b5") and not perfect:
        return "hdim7" if has("b7") else "dim7" if 9 in chord.intervals else "dim"
    if third == "b3":
        return "min7" if has("b7") else "min6" if has("6") else "min"
    return third and f"sus{third}"


@cache
def _places(vocabulary: str) -> dict[object, int]:
    return {chord.sound: place for place, chord in enumerate(chords(vocabulary))}


@cache
def index(chord: Chord | None, vocabulary: str) -> int:
    """Return the place of the nearest chord, or UNKNOWN for ``X`` and for a chord with no third or suspension."""
    known = chords(vocabulary)
    if chord is None or not chord:
        return UNKNOWN if chord is None else len(known) - 1
    if not (name := _quality(chord)):
        return UNKNOWN
    plain = QUALITIES[name]
    places = _places(vocabulary)
    third = "min" if "b3" in plain else "maj"
    plainer = [plain, plain - {"b7", "bb7"}, QUALITIES["min7" if name == "hdim7" else third], QUALITIES[third]]
    options = [(plain, degree_semitones(chord.bass)), *((degrees, 0) for degrees in plainer)]
    sounds = [(pitch_class(chord.root), Chord(0, degrees).intervals, bass, ()) for degrees, bass in options]
    return next(places[sound] for sound in sounds if sound in places)


def frame_labels(annotation: Annotation, times: np.ndarray, vocabulary: str) -> np.ndarray:
    """Return the index of the chord at each time, and UNKNOWN outside the labelled span."""
    return np.array([*(index(segment.chord, vocabulary) for segment in annotation), UNKNOWN])[annotation.indices(times)]
