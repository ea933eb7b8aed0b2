"""The two styles that take no notice of the metre: block chords, and plain comping over chord tones in the bass."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate

from chordnet.synthesis.voice_leading import lead_voices
from chordnet.theory.chord import Chord
from chordnet.theory.notes import BASS_PART, CHORD_PART, Note
from chordnet.theory.pitch import pitch_class, respell
from chordnet.theory.progression import Held

_HELD_VELOCITY = 76


def _walk(chord: Chord, bass: int, start: float, beats: float, target: int) -> list[Note]:
    """Take the bass through chord tones, a beat each, to the one nearest the next chord's bass."""
    tones = sorted(respell(note, bass - 4) for note in chord.pitch_classes)
    others = [note for note in tones if note != bass] or [bass]
    count = max(1, int(beats))
    line = [bass, *(others[step % len(others)] for step in range(count - 1))]
    if count > 1:
        line[-1] = min([n for n in tones if n not in (target, line[-2])] or [bass], key=lambda note: abs(note - target))
    return [
        Note(start + i, start + (i + 0.95 if i < count - 1 else beats), note, 90 - 8 * bool(i), BASS_PART)
        for i, note in enumerate(line)
    ]


def _hits(beats: float, number: int) -> list[tuple[float, float]]:
    """Return when the hand plays, and until when: a Charleston figure in every other bar of a long chord."""
    if beats < 3:
        return [(0, beats)]
    return [(0, 1.25), (1.5, beats)] if number % 2 == 0 else [(0, beats - 1.25), (beats - 1, beats)]


def _starts(chords: Sequence[Held[Chord]]) -> list[float]:
    return [float(start) for start in accumulate((held.beats for held in chords), initial=Fraction(0))]


def block(chords: Sequence[Held[Chord]]) -> list[Note]:
    """Hold four notes for each chord, or those that it came with."""
    voiced = lead_voices([held.chord for held in chords], 4)
    return [
        Note(start, start + float(held.beats), pitch, _HELD_VELOCITY, CHORD_PART)
        for start, held, pitches in zip(_starts(chords), chords, voiced)
        for pitch in pitches
    ]


def comping(chords: Sequence[Held[Chord]]) -> list[Note]:
    voiced = lead_voices([held.chord for held in chords], 5)
    notes = []
    for number, (start, (chord, length), pitches) in enumerate(zip(_starts(chords), chords, voiced)):
        if not chord:
            continue
        bass, *hand = pitches
        beats = float(length)
        if number == len(chords) - 1:
            notes.append(Note(start, start + beats, bass, _HELD_VELOCITY, BASS_PART))
            notes += [Note(start, start + beats, pitch, _HELD_VELOCITY, CHORD_PART) for pitch in hand]
            continue
        target = respell(pitch_class(chords[number + 1].chord.bass_pitch), bass - 6)
        notes += _walk(chord, bass, start, beats, target)
        for on, off in _hits(beats, number):
            notes += [Note(start + on, start + off, pitch, 70, CHORD_PART) for pitch in hand]
    return notes
