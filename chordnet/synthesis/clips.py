"""Labelled clips that the package makes by itself, with no data and no other program."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.random import Generator

from chordnet.synthesis import players, tones
from chordnet.synthesis.players import Span
from chordnet.synthesis.tones import Played, Timbre
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.key import Key
from chordnet.theory.notes import DEFAULT_TEMPO, Note, Score

_DIATONIC = [
    (0, "maj"),
    (1, "maj"),
    (-1, "maj"),
    (2, "min"),
    (3, "min"),
    (4, "min"),
    (1, "7"),
    (0, "maj7"),
    (2, "min7"),
]


def timed(notes: Iterable[Played], beat: float, lead: float = 0.0) -> list[Played]:
    """Move notes from beats to seconds."""
    return [
        note._replace(start=max(0, lead + note.start * beat), end=max(0.01, lead + note.end * beat)) for note in notes
    ]


def labels(spans: Sequence[Span], beat: float, seconds: float, lead: float = 0.0) -> Annotation:
    segments = [Segment(lead + start * beat, min(seconds, lead + end * beat), chord) for start, end, chord in spans]
    segments = [Segment(0, lead, NO_CHORD), *(segment for segment in segments if segment.start < seconds)]
    return Annotation.tidied([*segments, Segment(segments[-1].end, seconds, NO_CHORD)])


def at_level(sound: np.ndarray, decibels: float) -> np.ndarray:
    """Scale a part by how loud it is while it plays."""
    active = sound[np.abs(sound) > 0.02 * np.abs(sound).max(initial=0)]
    return sound * np.float32(10 ** (decibels / 20) / np.sqrt(np.mean(active**2))) if len(active) else sound


def random_chords(key: Key, beats: float, rng: Generator, qualities: Sequence[str], foreign: float) -> list[Span]:
    """Return chords of a major key, with about this share of any root and quality."""
    spans = [Span(0, 0, NO_CHORD)]
    while spans[-1].end < beats:
        fifths, quality = _DIATONIC[rng.integers(len(_DIATONIC))]
        if rng.random() < foreign:
            fifths = int(rng.integers(-5, 7))
            quality = str(rng.choice(qualities))
        chord = key.spell(Chord(key.tonic + fifths, QUALITIES[quality]))
        spans.append(Span(spans[-1].end, spans[-1].end + int(rng.choice([2, 4, 4, 8])), chord))
    return spans[1:]


def synthetic_clip(seed: int, seconds: float, rate: int) -> tuple[np.ndarray, Annotation]:
    """Return an accompaniment, mostly with a bass and a melody, after a moment of silence."""
    rng = np.random.default_rng(seed)
    key = Key.of(seed)
    beat = 60 / rng.uniform(70, 150)
    lead = rng.uniform(0.2, 1)
    spans = random_chords(key, seconds / beat, rng, list(QUALITIES)[:13], 0.2)
    scale = players.scale_of(key.tonic, False)
    parts = [(players.accompany(spans, rng, guitar=rng.random() < 0.5), 0.0)]
    parts += [
        (line(spans, scale, rng), rng.uniform(-10, 0))
        for line in (players.bass_line, players.melody)
        if rng.random() < 0.6
    ]
    sounds = [
        at_level(tones.play(timed(notes, beat, lead), seconds, rate, Timbre.random(rng)), level)
        for notes, level in parts
    ]
    return tones.normalised(np.sum(sounds, 0)), labels(spans, beat, seconds, lead)


def improvised(spans: Sequence[Span], key: Key, beats: float, rng: Generator) -> tuple[Score, Annotation]:
    """Return an accompaniment to a chart as notes, mostly with a bass and a melody, at the default tempo."""
    tensions = float(rng.choice([0, 0, 0.3]))
    scale = players.scale_of(key.tonic, key.minor)
    parts = [players.accompany(players.coloured(spans, tensions, rng), rng, guitar=rng.random() < 0.3)]
    parts += [line(spans, scale, rng) if rng.random() < 0.6 else [] for line in (players.bass_line, players.melody)]
    notes = [
        Note(note.start, min(note.end, beats), note.pitch, note.velocity, number)
        for number, part in enumerate(parts)
        for note in timed(part, 1)
        if note.start < min(note.end, beats)
    ]
    beat = 60 / DEFAULT_TEMPO
    return Score(tuple(sorted(notes))), labels(spans, beat, beats * beat)


def synthetic_score(seed: int, seconds: float) -> tuple[Score, Annotation]:
    rng = np.random.default_rng(seed)
    key = Key.of(seed)
    beats = seconds * DEFAULT_TEMPO / 60
    return improvised(random_chords(key, beats, rng, list(QUALITIES)[:13], 0.2), key, beats, rng)
