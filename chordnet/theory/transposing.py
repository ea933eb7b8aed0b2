"""Moving written bars to another key, with their chords, gaps and notes spelled as a musician would."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from chordnet.errors import ChordnetError
from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.gap import Cell, Gap
from chordnet.theory.key import Key
from chordnet.theory.measure import Change, Measure
from chordnet.theory.melody import Head, Tone
from chordnet.theory.pitch import pitch_class, respell
from chordnet.theory.spelling import spelled
from chordnet.theory.symbols import plain_glyphs

# How many semitones above its sound each instrument's part is written.
PARTS = {"C": 0, "Bb": 2, "Eb": 9, "F": 7}
MAX_CAPO = 12


def parse_part(text: str) -> str:
    name = plain_glyphs(text).lower().replace("flat", "b").replace("-", "").replace(" ", "").capitalize()
    if name not in PARTS:
        raise ChordnetError(f"a part is for an instrument in {', '.join(PARTS)}, not {text!r}")
    return name


def key_above(key: Key, semitones: int) -> Key:
    """Return the key so many semitones higher that has the fewest accidentals."""
    signature = respell(key.signature + pitch_class(semitones), -6)
    return replace(key, tonic=key.tonic + signature - key.signature)


class _Move(NamedTuple):
    """How the bars under one key signature move."""

    key: Key
    fifths: int
    semitones: int


def _moves(measures: Sequence[Measure], old: Key, new: Key, semitones: int) -> list[_Move]:
    first = _Move(new, new.tonic - old.tonic, semitones)
    moves = []
    move = first
    for measure in measures:
        if measure.key:
            same_interval = replace(measure.key, tonic=measure.key.tonic + first.fifths)
            plain = abs(same_interval.signature) <= max(6, abs(new.signature))
            key = same_interval if plain else key_above(measure.key, semitones)
            move = _Move(key, key.tonic - measure.key.tonic, semitones)
        moves.append(move)
    return moves


def _as_chord(cell: Cell) -> Chord:
    """A gap on a root is spelled among its neighbours as a dominant would be."""
    if isinstance(cell, Chord):
        return cell
    return NO_CHORD if cell.root is None else Chord(cell.root, QUALITIES["7"])


def _respelled(cell: Cell, chord: Chord, key: Key) -> Cell:
    if isinstance(cell, Chord):
        return chord
    return Gap(chord.root if chord else None, cell.quality, tuple(map(key.spell, cell.options)), cell.bass)


def _moved_changes(by_measure: Sequence[Sequence[Change]], moves: Sequence[_Move]) -> list[list[Change]]:
    cells = [change.chord.transposed(move.fifths) for changes, move in zip(by_measure, moves) for change in changes]
    keys = [move.key for changes, move in zip(by_measure, moves) for _ in changes]
    chords = spelled([_as_chord(cell) for cell in cells], keys)
    finished = map(_respelled, cells, chords, keys)
    return [[change._replace(chord=next(finished)) for change in changes] for changes in by_measure]


class _Notes:
    """Moves notes. One outside the key follows its chord into another spelling, and none gets a double accidental."""

    def __init__(self) -> None:
        self.chord = NO_CHORD
        self.respelled_by = 0  # Twelve fifths either way, or none.
        self.tied: dict[int, int] = {}  # The spelling of each pitch that is tied over.

    def _head(self, head: Head, move: _Move) -> Head:
        spelling = head.spelling + move.fifths
        other = spelling + self.respelled_by
        in_key = -1 <= spelling - move.key.signature <= 5
        if not in_key and abs(other - self.chord.root - 1) < abs(spelling - self.chord.root - 1):
            spelling = other
        if not -8 <= spelling <= 12:
            spelling = respell(spelling, -8 if spelling < 0 else 1)
        midi = head.midi + move.semitones
        spelling = self.tied.pop(midi, spelling)
        if head.tied:
            self.tied[midi] = spelling
        return Head(midi, spelling, head.tied)

    def _hear(self, old: Change, new: Change, move: _Move) -> None:
        self.chord = _as_chord(new.chord)
        self.respelled_by = self.chord.root - _as_chord(old.chord).root - move.fifths if self.chord else 0

    def moved(self, tones: list[Tone], old: list[Change], new: list[Change], move: _Move) -> list[Tone]:
        onsets = [change.at for change in old]
        result = []
        for tone in tones:
            if sounded := bisect_right(onsets, tone.at):
                self._hear(old[sounded - 1], new[sounded - 1], move)
            graces = tuple(self._head(head, move) for head in tone.graces)
            result.append(tone._replace(heads=tuple(self._head(head, move) for head in tone.heads), graces=graces))
        if old:
            self._hear(old[-1], new[-1], move)
        return result


def transposed(measures: Sequence[Measure], old: Key, new: Key, semitones: int) -> tuple[Measure, ...]:
    """Return bars that were in the key ``old`` in the key ``new``, with their notes so many semitones higher."""
    moves = _moves(measures, old, new, semitones)
    changes = _moved_changes([measure.changes for measure in measures], moves)
    alternatives = _moved_changes([measure.alternatives for measure in measures], moves)
    movers: dict[int, _Notes] = {}
    result = []
    for measure, move, new_changes, others in zip(measures, moves, changes, alternatives):
        voices = {
            voice: movers.setdefault(voice, _Notes()).moved(tones, measure.changes, new_changes, move)
            for voice, tones in measure.voices.items()
        }
        key = measure.key and move.key
        result.append(replace(measure, changes=new_changes, alternatives=others, voices=voices, key=key))
    return tuple(result)
