"""A lead sheet as it is written, with its repeats, and the progression and melody that it gives when played."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import accumulate

from chordnet.errors import ChordnetError
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key, infer_key
from chordnet.theory.notes import Note, Score
from chordnet.theory.progression import Metre, Progression, into_bars
from chordnet.theory.repeats import Signs, playing_order


@dataclass
class Measure:
    """Times are quarter notes from the measure's start."""

    metre: Metre
    beats: Fraction = Fraction(0)
    chords: list[tuple[Fraction, Chord]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    signs: Signs = field(default_factory=Signs)


@dataclass
class Sheet:
    measures: list[Measure] = field(default_factory=list)
    key: Key | None = None
    title: str = ""
    tempo: float | None = None

    @cached_property
    def _played(self) -> list[tuple[Fraction, Measure]]:
        order = [self.measures[index] for index in playing_order([measure.signs for measure in self.measures])]
        return list(zip(accumulate((measure.beats for measure in order), initial=Fraction(0)), order))

    @property
    def metre(self) -> Metre:
        """The commonest metre. Where three or more bars mostly have some other length, that length decides."""
        fitted = len(self.measures) > 2
        metres = Counter(
            measure.metre.fitted(measure.beats) if fitted and measure.beats else measure.metre
            for measure in self.measures
        )
        return metres.most_common(1)[0][0] if metres else Metre()

    def _bar_lengths(self) -> list[Fraction]:
        """A repeat sign may cut a bar in two, and those halves are joined again."""
        lengths: list[Fraction] = []
        for _, measure in self._played:
            if len(lengths) > 1 and lengths[-1] + measure.beats == measure.metre.beats:
                lengths[-1] += measure.beats
            elif measure.beats:
                lengths.append(measure.beats)
        return lengths

    @property
    def progression(self) -> Progression:
        changes = [(start + at, chord) for start, measure in self._played for at, chord in measure.chords]
        if not changes:
            raise ChordnetError("there are no chord symbols; chordnet harmonize can put chords under a melody")
        bars = into_bars(changes, self._bar_lengths())
        key = self.key
        # Notation programs call every signature major unless they are told otherwise.
        inferred = infer_key([(held.chord, float(held.beats)) for bar in bars for held in bar])
        if key and not key.minor and inferred.minor and (inferred.signature - key.signature) % 12 == 0:
            key = Key(key.signature + 3, True)
        return Progression(bars, key, self.metre, self.title, self.tempo)

    @property
    def score(self) -> Score:
        notes = [
            note._replace(start=float(start) + note.start, end=float(start) + note.end)
            for start, measure in self._played
            for note in measure.notes
        ]
        lengths = self._bar_lengths()
        metres = [
            (at, self.metre.fitted(length)) for at, length in zip(accumulate(lengths, initial=Fraction(0)), lengths)
        ]
        return Score(tuple(notes), tuple(metres), ((0.0, self.tempo),) if self.tempo else (), (), self.key, self.title)
