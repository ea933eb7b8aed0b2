"""A tune as it is written, which every reader returns and every writer takes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from chordnet.errors import ChordnetError
from chordnet.theory import transposing
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.directions import settle_signs
from chordnet.theory.gap import Cell, Gap
from chordnet.theory.key import Key, infer_key
from chordnet.theory.measure import START, Change, Line, Measure
from chordnet.theory.melody import Voice
from chordnet.theory.pitch import pitch_class, respell
from chordnet.theory.playing import Played, laid_out, play_out, written_out
from chordnet.theory.progression import Held, Metre, Progression, bar_beats, check_size, check_tempo


@dataclass(frozen=True)
class LeadSheet:
    """A tune as it is written: bars, chords or gaps, melody, words, sections, repeats, and changes of key and metre.

    Chords and notes are at the pitch that sounds. ``capo`` and ``part`` say how they are written for a player. ``key``
    and ``tempo`` are those at the start. ``order`` names sections in playing order, where a tune gives one.
    """

    measures: tuple[Measure, ...]
    key: Key | None = None
    title: str = ""
    tempo: float | None = None
    composer: str = ""
    style: str = ""
    capo: int = 0
    part: str = "C"
    voices: tuple[Voice, ...] = ()
    order: tuple[str, ...] = ()
    below: tuple[Line, ...] = ()  # Lines after the last bar, such as more verses.
    left_out: frozenset[str] = frozenset()  # What the file had that a lead sheet does not hold.
    keyless: bool = False  # It was written in numbers with no key, and stands in C until it is given one.

    def __post_init__(self) -> None:
        check_size(len(self.measures))
        check_tempo(self.tempo)
        if not 0 <= self.capo <= transposing.MAX_CAPO:
            raise ChordnetError(f"a capo goes on a fret from 0 to {transposing.MAX_CAPO}, not {self.capo}")

    @classmethod
    def as_read(cls, measures: list[Measure], **details: Any) -> "LeadSheet":
        """Return the sheet of bars as a file has them: with directions still in words, and at written pitch."""
        settle_signs(measures)
        sheet = cls(tuple(measures), **details)
        return sheet.moved(-sheet.written_above)

    @classmethod
    def of(cls, tune: "Progression | LeadSheet") -> "LeadSheet":
        """Write a progression out, bar for bar."""
        if isinstance(tune, LeadSheet):
            return tune
        measures = []
        for number, bar in enumerate(tune.bars):
            beats = bar_beats(bar)
            is_pickup = number == 0 and len(tune.bars) > 1 and beats < tune.metre.beats
            measures.append(Measure(tune.metre if is_pickup else tune.metre.fitted(beats), beats, changes_in(bar)))
        return cls(tuple(measures), tune.key, tune.title, tune.tempo)

    @cached_property
    def played(self) -> Played:
        return play_out(self.measures, self.order)

    @property
    def bars(self) -> tuple[tuple[Held[Cell], ...], ...]:
        """The chords and gaps of each bar, as played."""
        return self.played.bars

    @property
    def chords(self) -> list[Held[Cell]]:
        """Every chord or gap as played, with its length."""
        return [held for bar in self.bars for held in bar]

    @cached_property
    def metre(self) -> Metre:
        """The commonest metre. Where three or more bars of notes mostly have some other length, that length decides."""
        by_length = len(self.measures) > 2 and self.has_melody
        metres = Counter(bar.metre.fitted(bar.beats) if by_length else bar.metre for bar in self.measures)
        return metres.most_common(1)[0][0]

    @property
    def has_chords(self) -> bool:
        return any(measure.changes for measure in self.measures)

    @cached_property
    def has_melody(self) -> bool:
        return any(measure.voices for measure in self.measures)

    @property
    def has_pickup(self) -> bool:
        return len(self.measures) > 1 and self.measures[0].is_short

    @cached_property
    def gaps(self) -> dict[int, Gap]:
        """The gaps, by their places in ``chords``."""
        return {index: held.chord for index, held in enumerate(self.chords) if isinstance(held.chord, Gap)}

    @cached_property
    def outline(self) -> Progression:
        """The bars as played, with no chord in a gap."""
        bars: Any = self.bars
        if self.gaps:
            bars = tuple(tuple(Held(NO_CHORD, b) if isinstance(c, Gap) else Held(c, b) for c, b in bar) for bar in bars)
        return Progression(bars, self.key, self.metre, self.title, self.tempo)

    def with_chords(self) -> "LeadSheet":
        """Return the sheet, having checked that it has chords."""
        if not self.has_chords:
            raise ChordnetError("there are no chord symbols; chordnet harmonize can put chords under a melody")
        return self

    def complete(self) -> "LeadSheet":
        """Return the sheet, having checked that it has no gaps."""
        for number, measure in enumerate(self.measures, 1):
            for change in measure.changes:
                if isinstance(change.chord, Gap):
                    raise ChordnetError(f"bar {number}: '{change.chord}' is a gap, which only fill can take")
        return self

    @property
    def progression(self) -> Progression:
        """The bars as played, which must all have their chords."""
        return self.with_chords().complete().outline

    def slots(self, per_bar: int | None = None) -> list[Chord]:
        """Return the chord on which each slot starts, moved to C, as a model hears the tune."""
        return self.progression.slots(per_bar)

    @cached_property
    def tonality(self) -> Key:
        """The written key, or else the inferred one."""
        return self.key or self.outline.tonality

    def keys(self) -> Iterator[Key]:
        """Yield the key of each written bar."""
        key = self.tonality
        for measure in self.measures:
            key = measure.key or key
            yield key

    def in_relative_minor_if_meant(self) -> "LeadSheet":
        """Notation programs call every signature major unless they are told otherwise, so ask the chords."""
        if not self.key or self.key.minor or self.key.mode or not self.has_chords:
            return self
        chords = [(held.chord, float(held.beats)) for held in self.outline.chords]
        relative = Key(self.key.signature + 3, True)
        if not infer_key(chords, among=[self.key, relative]).minor:
            return self
        inferred = infer_key(chords)
        return replace(self, key=relative) if inferred.minor and not (inferred.tonic - relative.tonic) % 12 else self

    def _transposed(self, key: Key, semitones: int) -> "LeadSheet":
        measures = transposing.transposed(self.measures, self.tonality, key, semitones)
        return replace(self, measures=measures, key=key, keyless=False)

    def in_key(self, key: Key | str) -> "LeadSheet":
        """Transpose to the tonic of ``key``. The mode stays, and the notes move the short way."""
        old = self.tonality
        new = replace(old, tonic=Key.parse(key).tonic).playable()
        return self._transposed(new, respell(pitch_class(new.tonic - old.tonic), -6))

    def moved(self, semitones: int) -> "LeadSheet":
        """Transpose by so many semitones, to the key with the fewest accidentals."""
        if not semitones:
            return self
        return self._transposed(transposing.key_above(self.tonality, semitones), semitones)

    def for_part(self, instrument: str) -> "LeadSheet":
        """Return the sheet to be written for an instrument in C, Bb, Eb or F, which has no capo."""
        return replace(self, part=transposing.parse_part(instrument), capo=0)

    def with_capo(self, fret: int) -> "LeadSheet":
        """Return the sheet to be written in the shapes behind a capo. It sounds as it did."""
        return replace(self, capo=fret)

    @property
    def written_above(self) -> int:
        """How many semitones above its sound the player's page is."""
        return transposing.PARTS[self.part] - self.capo

    def on_the_page(self) -> "LeadSheet":
        """Return the sheet as its player reads it: for their instrument, or in the shapes behind the capo."""
        return self.moved(self.written_above)

    def laid_out(self) -> "LeadSheet":
        """Return the sheet with its sections written out in playing order, for formats that cannot name an order."""
        if not self.order:
            return self
        return replace(self, measures=laid_out(self.measures, self.order, self.tonality), order=())

    def written_out(self) -> "LeadSheet":
        """Return the sheet with all its bars in playing order, for formats that cannot follow its signs."""
        return replace(self, measures=written_out(self.measures, self.played.order, self.tonality), order=())


def changes_in(bar: tuple[Held, ...]) -> list[Change]:
    changes = []
    at = START
    for chord, beats in bar:
        changes.append(Change(at, chord))
        at = at + beats if at else beats
    return changes
