"""What the studio plays from: charts, songs and the sound of a real piano."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.random import Generator

from chordnet.synthesis import clips
from chordnet.synthesis.players import Span
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation
from chordnet.theory.chord import QUALITIES, Chord
from chordnet.theory.corpus import Corpus
from chordnet.theory.key import Key
from chordnet.theory.pitch import in_order
from chordnet.theory.progression import Progression

Shares = Mapping[str, float]
POP909_SPLITS = {"train": range(1, 651), "validation": range(651, 701), "test": range(701, 910)}


def any_of[Option](options: Sequence[Option], rng: Generator) -> Option:
    return options[int(rng.integers(len(options)))]


def by_share(shares: Shares, rng: Generator) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def nameable(chord: Chord) -> Chord:
    """Return the nearest chord that a recogniser can name."""
    place = labels.index(Chord(chord.root, chord.degrees, chord.bass), "full")
    return Chord(chord.root, QUALITIES["maj"]) if place == labels.UNKNOWN else labels.chords("full")[place]


def _sometimes_inverted(chord: Chord, rng: Generator) -> Chord:
    if rng.random() < 0.3:
        return Chord(chord.root, chord.degrees, any_of(in_order(chord.degrees), rng))
    return chord


@dataclass
class Repertoire:
    charts: dict[str, Corpus]  # By style: irb, billboard and chorales.
    songs: dict[int, tuple[bytes, Annotation]]  # POP909's MIDI files and labels, by number.
    piano_keys: dict[int, np.ndarray]  # By MIDI note.
    drums: dict[str, list[np.ndarray]] = field(default_factory=dict)  # Single strokes, by the kind of drum.
    cabinets: list[np.ndarray] = field(default_factory=list)  # The impulse responses of guitar speakers.

    def songs_of(self, split: str) -> list[int]:
        return [number for number in POP909_SPLITS[split] if number in self.songs]

    def stretch(
        self, beats: float, styles: Shares, split: str, rng: Generator, chart: Progression | None = None
    ) -> tuple[list[Span], Key]:
        """Return a stretch of a chart in some key, in the recogniser's vocabulary, with changes on the beats."""
        style = by_share(styles, rng)
        key = Key.of(int(rng.integers(12)))
        if style == "random":
            spans = clips.random_chords(key, beats, rng, list(labels.BASSES), 0.5)
            return [span._replace(chord=nameable(_sometimes_inverted(span.chord, rng))) for span in spans], key
        chart = (chart or any_of(self.charts[style].split(split), rng).progression).in_key(key)
        pace = any_of([1, 2, 2, 4], rng) if style == "chorales" else 1
        written = chart.chords
        by_beat = [nameable(written[index].chord) for index in chart.slot_chords(4) for _ in range(pace)]
        start = 4 * int(rng.integers(max(1, int((len(by_beat) - beats) // 4))))
        looped = (by_beat * 40)[start : start + 4 * int(beats // 4 + 1)]
        spans = []
        beat = 0
        for chord, run in groupby(looped):
            length = len(list(run))
            spans.append(Span(beat, beat + length, chord))
            beat += length
        return spans, chart.tonality
