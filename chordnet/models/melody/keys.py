"""Naming the key that is heard in a melody, with respect for the signature that it is written in."""

from chordnet.theory.key import MODES, Key
from chordnet.theory.notes import Score
from chordnet.theory.pitch import pitch_class

_USUAL_MODES = ("major", "minor", "dorian", "mixolydian", "phrygian")


def stated_key(melody: Score) -> Key | None:
    """Return the file's key if it names a mode. Programs call every signature major unless they are told otherwise."""
    return melody.key if melody.key and melody.key.mode_name != "major" else None


def _beats_outside(melody: Score, signature: int) -> float:
    scale = {pitch_class(signature + fifths) for fifths in range(-1, 6)}
    return sum(note.end - note.start for note in melody.notes if note.pitch % 12 not in scale)


def as_written(heard: Key, melody: Score) -> Key:
    """Return the key to write a melody in: the one that was heard, as a mode of its signature if it can be.

    A signature always stays, unless it is the empty one that programs write by default and the notes belie it.
    """
    if not melody.key:
        return heard
    signature = melody.key.signature
    if not signature and _beats_outside(melody, heard.signature) < _beats_outside(melody, signature):
        return heard
    modes = [Key.in_mode(signature - MODES[mode], mode) for mode in _USUAL_MODES]
    same_sound = (key for key in modes if (key.tonic - heard.tonic) % 12 == 0 and key.minor == heard.minor)
    return next(same_sound, melody.key if signature else heard)
