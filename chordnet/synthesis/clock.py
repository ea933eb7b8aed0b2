"""When each beat of a performance falls: like a machine, like a band, or freely."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from chordnet.synthesis.players import Span
from chordnet.synthesis.tones import Played
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.key import Key
from chordnet.theory.progression import Metre


@dataclass(frozen=True)
class Clock:
    """``times`` has the second of each beat, and may start below 0. ``swing`` is where a beat's second half starts."""

    times: np.ndarray
    bar: int = 4
    swing: float = 0.5

    @classmethod
    def random(cls, seconds: float, bar: int, freedom: float, rng: Generator, tempo: float | None = None) -> Self:
        """``freedom`` is about the share by which the tempo wanders: 0 to a click, 0.02 in a band, 0.1 in rubato."""
        tempo = tempo or float(np.clip(rng.lognormal(np.log(116 if bar == 4 else 128), 0.3), 56, 210))
        count = bar * int(np.ceil(1.25 * seconds * tempo / 60 / bar + 2))
        knots = rng.normal(0, freedom, count // 6 + 2)
        wander = np.interp(np.arange(count) / 6, np.arange(len(knots)), knots)
        ends_phrase = np.arange(count) % (4 * bar) >= 4 * bar - 2
        lengths = 60 / tempo * np.exp(wander + rng.normal(0, 0.4 * freedom, count) + 1.5 * freedom * ends_phrase)
        start = rng.choice([0, rng.uniform(0, 2), -rng.uniform(0, bar) * 60 / tempo])
        swing = rng.uniform(0.58, 0.7) if rng.random() < 0.2 else 0.5
        return cls(start + np.append(0, lengths.cumsum()), bar, swing)

    @property
    def beats(self) -> int:
        return len(self.times) - 1

    def at(self, beat: float) -> float:
        whole = min(max(0, int(beat)), self.beats - 1)
        part = beat - whole
        if 0 < part < 1:
            part = 2 * part * self.swing if part < 0.5 else 1 - 2 * (1 - part) * (1 - self.swing)
        return float(self.times[whole] + part * (self.times[whole + 1] - self.times[whole]))

    def timed(self, notes: Iterable[Played]) -> list[Played]:
        """Move notes from beats to seconds, less those that begin before the clip does."""
        moved = (note._replace(start=self.at(note.start), end=self.at(note.end)) for note in notes)
        return [note._replace(start=max(0, note.start)) for note in moved if note.start > -0.03]

    def labels(self, spans: Sequence[Span], key: Key | None, seconds: float) -> Annotation:
        segments = [Segment(max(0, self.at(start)), min(seconds, self.at(end)), chord) for start, end, chord in spans]
        inside = [segment for segment in segments if segment.start < segment.end]
        padded = [Segment(0, inside[0].start, NO_CHORD), *inside, Segment(inside[-1].end, seconds, NO_CHORD)]
        played = self.times[: int(spans[-1].end) + 1].tolist()
        beats, downbeats = ([time for time in played[::step] if 0 <= time < seconds] for step in (1, self.bar))
        grid = BeatGrid(tuple(beats), tuple(downbeats), Metre(self.bar, 4))
        return Annotation(Annotation.tidied(padded).segments, key, grid=grid)
