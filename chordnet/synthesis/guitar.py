"""The guitarist: the grip that a chord book would give first, and strokes across it."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import product

from chordnet.synthesis.figures import ACCENT, Passage, Strike
from chordnet.theory.chord import Chord
from chordnet.theory.notes import CHORD_PART, Note
from chordnet.theory.pitch import pitch_class
from chordnet.theory.voicing import voicing, voicings

STRINGS = (40, 45, 50, 55, 59, 64)
_UP = "u"
_VELOCITIES = {ACCENT: 68, _UP: 50}
_DOWN_VELOCITY = 60
_STRING_TO_STRING = Fraction(1, 60)  # In beats.

Frets = tuple[int | None, ...]  # From the lowest string. None is a string that does not sound.


def _pitches(frets: Frets) -> list[int]:
    return sorted({string + fret for string, fret in zip(STRINGS, frets) if fret is not None})


def _fingers(frets: Frets) -> int:
    """Count the fingers that a grip takes. One bars the lowest fret, if no open string is in its way."""
    stopped = [fret for fret in frets if fret]
    if len(stopped) <= 4:
        return len(stopped)
    lowest = min(stopped)
    can_bar = 0 not in frets[frets.index(lowest) :]
    return len(stopped) - (stopped.count(lowest) - 1) * can_bar


def _grips(chord: Chord) -> Iterator[Frets]:
    """Yield the ways to stop chord tones within four frets, with the bass on one of the three lowest strings."""
    bass = pitch_class(chord.bass_pitch)
    tones = {note % 12 for note in voicings(chord, len(STRINGS))[0]}
    for position, lowest in product(range(1, 11), range(3)):
        reach = [0, *range(position, position + 4)] if position == 1 else range(position, position + 4)
        bottoms = [fret for fret in reach if (STRINGS[lowest] + fret) % 12 == bass]
        above = [[*(fret for fret in reach if (string + fret) % 12 in tones), None] for string in STRINGS[lowest + 1 :]]
        for frets in product(bottoms, *above):
            yield (*[None] * lowest, *frets)


def _difficulty(frets: Frets, chord: Chord) -> float:
    """A good grip is near the nut, needs no stretch, sounds many strings, and damps none between them."""
    stopped = [fret for fret in frets if fret] or [0]
    sounding = [string for string, fret in enumerate(frets) if fret is not None]
    damped = len(STRINGS) - sounding[0] - len(sounding)
    missing = chord.pitch_classes - {pitch % 12 for pitch in _pitches(frets)}
    span = max(stopped) - min(stopped)
    is_contorted = len(stopped) >= 4 and span >= 2 and bool(frets[-1])
    needs_a_bar = 0 in frets and (max(stopped) > 3 or is_contorted)
    effort = max(stopped) + 0.2 * _fingers(frets) + 3 * (span > 2) + 3 * needs_a_bar
    return effort + 0.8 * sounding[0] + 5 * damped + len(missing)


@cache
def grip(chord: Chord) -> Frets | None:
    """Return the easiest grip that has the bass lowest, and the chord's most telling notes, if a hand can hold one."""
    telling = {note % 12 for note in voicing(chord)}
    if len(chord.pitch_classes) > 3 and "5" in chord.degrees and chord.bass != "5":
        telling.discard(pitch_class(chord.root + 1))

    def is_playable(frets: Frets) -> bool:
        pitches = _pitches(frets)
        has_the_notes = pitches[0] % 12 == pitch_class(chord.bass_pitch) and telling <= {note % 12 for note in pitches}
        return has_the_notes and _fingers(frets) <= 4

    return min(filter(is_playable, _grips(chord)), key=lambda frets: _difficulty(frets, chord), default=None)


def _stroke(strike: Strike, pitches: Sequence[int]) -> Iterator[Note]:
    """An upstroke catches only the top strings."""
    crossed = pitches[::-1][:4] if strike.sign == _UP else pitches
    delay = min(_STRING_TO_STRING, (strike.end - strike.start) / (2 * len(crossed)))
    velocity = _VELOCITIES.get(strike.sign, _DOWN_VELOCITY)
    for place, pitch in enumerate(crossed):
        yield Note(float(strike.start + place * delay), float(strike.end), pitch, velocity, CHORD_PART)


def strummed(passages: Sequence[Passage]) -> list[Note]:
    """``X`` and ``x`` are downstrokes, and ``u`` is an upstroke. A chord that has no grip is played over its bass."""
    notes: list[Note] = []
    for chord, _, strikes in passages:
        frets = grip(chord)
        pitches = _pitches(frets) if frets else voicing(chord)[1:]
        first, *others = strikes
        for strike in (first._replace(sign=ACCENT), *others):
            notes += _stroke(strike, pitches)
    return notes
