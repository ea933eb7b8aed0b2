"""Improvised parts for training audio: a guitarist, a pianist, a bass player, a singer and a drummer.

Each takes chords on a grid of beats and gives notes in beats. They add what players add and labels leave out:
tensions, passing notes, anticipations and rests.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from chordnet.synthesis.tones import Played
from chordnet.theory.chord import QUALITIES, Chord
from chordnet.theory.pitch import degree_semitones, pitch_class, respell
from chordnet.theory.voicing import voicings

_STRINGS = (40, 45, 50, 55, 59, 64)
_TENSIONS = {
    QUALITIES[name]: options
    for name, options in {
        "maj": ["9", "9", "6", "7"],
        "min": ["9", "11", "b7"],
        "7": ["9", "9", "13", "13", "b9", "#9", "b13"],
        "maj7": ["9", "9", "13"],
        "min7": ["9", "11"],
        "maj6": ["9"],
        "sus4": ["b7", "b7", "9"],
    }.items()
}


# Of a major chord and of a minor one: fifths above its root, the quality, and the bass.
_NEIGHBOURS = (
    [(-1, "maj", "5"), (-1, "maj", "5"), (-1, "maj", "1"), (0, "sus4", "1"), (0, "maj6", "1"), (1, "maj", "3")],
    [(-1, "min", "5"), (-1, "maj", "5"), (-2, "maj", "1"), (0, "sus4", "1"), (0, "sus2", "1"), (-3, "maj", "1")],
)


class Span(NamedTuple):
    start: float
    end: float
    chord: Chord


def coloured(spans: Sequence[Span], share: float, rng: Generator) -> list[Span]:
    """Add a tension to about this share of the chords."""

    def colour(chord: Chord) -> Chord:
        if chord.degrees not in _TENSIONS or rng.random() >= share:
            return chord
        return Chord(chord.root, chord.degrees | {str(rng.choice(_TENSIONS[chord.degrees]))}, chord.bass)

    return [span._replace(chord=colour(span.chord)) for span in spans]


def embellished(spans: Sequence[Span], share: float, rng: Generator) -> list[Span]:
    """In about this share of the long chords, visit a neighbour for a beat or two, or slide into the next chord."""
    played = []
    for span, following in zip(spans, [*spans[1:], *spans[:1]]):
        at, chord = span.start, span.chord
        while chord and span.end - at >= 4:
            length = 2 if span.end - span.start >= 8 and rng.random() < 0.3 else 1
            start = at + int(rng.integers(1 + (at == span.start), 5 - length))
            fifths, quality, bass = _NEIGHBOURS[3 in chord.intervals][rng.integers(6)]
            visit = Chord(chord.root + fifths, QUALITIES[quality], bass)
            if start + length == span.end and following.chord and rng.random() < 0.3:
                visit = following.chord.transposed(int(rng.choice([-5, 0, 5])))
            if rng.random() < share:
                played += [Span(at, start, chord), Span(start, start + length, visit)]
                at = start + length
            else:
                played.append(Span(at, at := at + 4, chord))
        if at < span.end:
            played.append(Span(at, span.end, chord))
    return played


def without_thirds(spans: Sequence[Span]) -> list[Span]:
    """Play power chords, so that only the tune and the key tell major from minor."""
    return [s._replace(chord=Chord(s.chord.root, frozenset("15"))) if "5" in s.chord.degrees else s for s in spans]


@cache
def guitar_shapes(chord: Chord) -> list[tuple[int, ...]]:
    """Return the grips that one hand can hold, with the right bass and every note but perhaps the fifth."""
    needed = (
        chord.pitch_classes - {(pitch_class(chord.root) + 7) % 12} if len(chord.degrees) > 3 else chord.pitch_classes
    )
    bass = pitch_class(chord.bass_pitch)
    shapes = set()
    for position in range(1, 10):
        frets = [*([0] if position < 3 else []), *range(position, position + 4)]
        options = [
            [string + fret for fret in frets if (string + fret) % 12 in chord.pitch_classes] for string in _STRINGS
        ]
        for lowest in range(3):
            bottoms = [note for note in options[lowest] if note % 12 == bass]
            for notes in product(bottoms, *([*on_string, 0] for on_string in options[lowest + 1 :])):
                played = tuple(sorted({note for note in notes if note}))
                if len(played) >= 4 and played[0] % 12 == bass and needed <= {note % 12 for note in played}:
                    shapes.add(played)
    return sorted(shapes) or [tuple(note + 12 * (note < 40) for note in notes) for notes in voicings(chord, 5)]


def grip(rng: Generator) -> Callable[[Chord], Sequence[int]]:
    size = rng.choice([4, 4, 5, 6])
    position = rng.uniform(50, 62)

    @cache
    def voice(chord: Chord) -> Sequence[int]:
        shapes = guitar_shapes(chord)
        costs = [4 * abs(len(shape) - size) + abs(sum(shape) / len(shape) - position) for shape in shapes]
        return shapes[int(np.argmin(costs + rng.uniform(0, 3, len(shapes))))]

    return voice


def hands(rng: Generator) -> Callable[[Chord], Sequence[int]]:
    low = int(rng.integers(29, 50))
    high = int(rng.integers(50, 67))
    left = [[0], [0, 12], [0, 7], [0, 7, 12]][rng.integers(4)]
    rootless = rng.random() < 0.4

    def voice(chord: Chord) -> Sequence[int]:
        bass = respell(pitch_class(chord.bass_pitch), low)
        bottom = high + int(rng.integers(-2, 3))
        right = voicings(chord, 5)[0][1:] if rootless and len(chord.degrees) > 3 else chord.pitch_classes
        below = [bass + step for step in left if (bass + step) % 12 in chord.pitch_classes]
        return sorted({*below, *(respell(note, max(bottom, bass + 1)) for note in right)})

    return voice


def rhythm(rng: Generator, step: float, density: float, bar: int = 4) -> list[float]:
    """Return a bar's onsets: the downbeat, and some of the other multiples of ``step``."""
    later = np.arange(step, bar, step).tolist()
    return [0.0, *(at for at in later if rng.random() < density * (1.4 if at % 1 == 0 else 0.8))]


def accompany(spans: Sequence[Span], rng: Generator, guitar: bool, bar: int = 4) -> list[Played]:
    """Strum, comp, pick or arpeggiate the chords, in a pattern that changes now and then."""
    voice = grip(rng) if guitar else hands(rng)
    notes: list[Played] = []
    pattern: list[float] = []
    for span in (span for span in spans if span.chord):
        if not pattern or rng.random() < 0.08:
            style = str(rng.choice(["strum", "comp", "stride", "arpeggio", "held"], p=[0.3, 0.2, 0.2, 0.22, 0.08]))
            density = {"arpeggio": 1.2, "held": 0.05, "comp": 0.3}.get(style, rng.uniform(0.4, 0.9))
            pattern = rhythm(rng, float(rng.choice([0.5, 0.5, 0.5, 1, 0.25, 1 / 3])), density, bar)
            gate = rng.choice([0.35, 0.7, 1, 1, 1])
            spread = rng.uniform(0.005, 0.04) * (guitar or rng.random() < 0.2)
        chord = voice(span.chord)
        bars = range(int(span.start // bar), int(span.end // bar) + 1)
        onsets = [at for count in bars for at in np.add(pattern, bar * count)]
        early = 0.5 * (style == "comp" and rng.random() < 0.25)
        onsets = [span.start - early, *(at for at in onsets if span.start + 0.1 < at < span.end - 0.1)]
        for number, (at, following) in enumerate(zip(onsets, [*onsets[1:], span.end])):
            played = list(chord)
            until = at + gate * (following - at)
            if style == "arpeggio":
                played = [chord[number % len(chord) if rng.random() < 0.8 else int(rng.integers(len(chord)))]]
                if number == 0 and rng.random() < 0.4:
                    played.append(chord[-1])
                until = span.end if gate > 0.5 else following
            elif style == "stride" and number % 2 == 0:
                fifth = number % 4 == 2 and span.chord.bass == "1" and 7 in span.chord.intervals
                played = [chord[0] + (7 if chord[0] < 45 else -5) * fifth]
                until = min(span.end, at + 2)
                played += chord[1:] if len(onsets) == 1 or rng.random() < 0.3 else []
            elif style == "stride" or (number and style == "strum" and at % 1):
                played = played[:0:-1][: rng.integers(3, 6)]
            if number and rng.random() < 0.06:
                played[-1] += int(rng.choice([-2, -1, 2]))
            force = rng.normal(85 - 12 * bool(at % 1), 8)
            for order, pitch in enumerate(played):
                start = at + order * spread + rng.normal(0, 0.01)
                notes.append(Played(start, max(until, start + 0.1), pitch, int(np.clip(rng.normal(force, 8), 30, 127))))
    return notes


def _scale(chord: Chord, scale: Sequence[int]) -> list[int]:
    """Return the key's scale, bent to the chord."""
    foreign = chord.pitch_classes - set(scale)
    return sorted(chord.pitch_classes | {note for note in scale if not {(note + 1) % 12, (note - 1) % 12} & foreign})


def bass_line(spans: Sequence[Span], scale: Sequence[int], rng: Generator) -> list[Played]:
    notes = []
    low = int(rng.integers(28, 34))
    step = rng.choice([0.5, 1, 1, 2, 4])
    wander = rng.uniform(0, 0.8)
    for span in (span for span in spans if span.chord):
        for at in np.arange(span.start, span.end - 0.01, step).tolist():
            choices = _scale(span.chord, scale) if rng.random() < 0.3 else sorted(span.chord.pitch_classes)
            pitch = (
                rng.choice(choices) if at > span.start and rng.random() < wander else pitch_class(span.chord.bass_pitch)
            )
            notes.append(
                Played(at, min(span.end, at + 0.9 * step), respell(int(pitch), low), int(rng.integers(80, 110)))
            )
    return notes


def melody(spans: Sequence[Span], scale: Sequence[int], rng: Generator, consonance: float = 0.8) -> list[Played]:
    """Move mostly by step, and rest on chord tones more often than not where the note is long or strong."""
    notes = []
    centre = int(rng.integers(52, 77))
    at = float(rng.integers(4))
    pitch = centre
    pace = rng.choice([0.5, 1, 1])
    for span in spans:
        while at < span.end:
            length = pace * float(rng.choice([0.5, 1, 1.5, 2, 4], p=[0.35, 0.35, 0.1, 0.15, 0.05]))
            if rng.random() < 0.08:
                at += 4 * rng.random() // 0.5 * 0.5 + 0.5
                continue
            consonant = span.chord and rng.random() < consonance * (1 if length >= 1 or at % 2 == 0 else 0.5)
            allowed = (
                span.chord.pitch_classes
                if consonant
                else _scale(span.chord, scale)
                if rng.random() < 0.94
                else range(12)
            )
            near = np.array([note for note in range(centre - 9, centre + 10) if note % 12 in allowed])
            weights = np.exp(-np.abs(near - pitch) / 2.2 - np.abs(near - centre) / 8)
            pitch = int(rng.choice(near, p=weights / weights.sum()))
            notes.append(Played(at, min(at + 0.95 * length, span.end + 0.5), pitch, int(rng.integers(70, 115))))
            at += length
    return notes


def drums(beats: float, rng: Generator) -> list[Played]:
    """Return a repeating bar, with fills, as General MIDI percussion."""
    colour = int(rng.choice([42, 42, 44, 46, 51, 53, 54, 56, 69, 70]))
    bar = [(at, 36) for at in rhythm(rng, 0.5, 0.3)] + [(at, int(rng.choice([37, 38, 38, 39, 40]))) for at in (1, 3)]
    bar += [(at, colour) for at in rhythm(rng, float(rng.choice([0.25, 0.5])), 1.2)]
    bar += [(at, int(rng.integers(60, 65))) for at in rhythm(rng, 0.25, 0.3) if rng.random() < 0.3]
    hits = []
    for start in range(0, int(beats), 4):
        fill = [(at, int(rng.choice([38, 41, 43, 45, 47, 48, 49, 50]))) for at in rhythm(rng, 0.25, 0.6)]
        hits += [(start + at, key) for at, key in bar + fill * (rng.random() < 0.2)]
    return [Played(at, at + 0.2, key, int(rng.integers(60, 120))) for at, key in hits]


def scale_of(tonic: int, minor: bool) -> list[int]:
    degrees = "1 2 b3 4 5 b6 b7" if minor else "1 2 3 4 5 6 7"
    return [(pitch_class(tonic) + degree_semitones(degree)) % 12 for degree in degrees.split()]
