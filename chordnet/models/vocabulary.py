"""The chords that a model knows, and turning rows of slots into indices."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.theory.chord import FAMILY_CHORDS, NO_CHORD, QUALITIES, Chord
from chordnet.theory.gap import FREE, Cell, Gap, parse_cell
from chordnet.theory.harte import parse_harte, write_harte
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.pitch import degree_number, pitch_class, respell

# A slot holds a chord, a gap (None or "?"), a limited gap ("D?", "?m7"), or a collection of chords.
Slot = str | Cell | None | Collection[str | Chord]
MAX_CHORDS = 6000


@dataclass(frozen=True)
class Encoded:
    """``ids`` index the vocabulary, then the ``sets`` of its chords, then the chords from ``outside`` it."""

    ids: Int[Tensor, "batch time"]
    lengths: Int[Tensor, "batch"]
    sets: Float[Tensor, "set chord"]
    outside: tuple[Chord, ...]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Tensor | slice) -> "Encoded":
        lengths = self.lengths[rows]
        return replace(self, ids=self.ids[rows, : max(lengths.tolist(), default=1)], lengths=lengths)

    def frequencies(self) -> Float[Tensor, "chord"]:
        """Return how often each chord of the vocabulary occurs."""
        size = self.sets.shape[1]
        return self.ids.flatten().bincount(minlength=size)[:size].float()

    def without(self, start: int, stop: int) -> "Encoded":
        """Return the rows with a gap in these slots. The first set is always the whole vocabulary."""
        ids = self.ids.clone()
        ids[:, start:stop] = self.sets.shape[1]
        return replace(self, ids=ids)


def plainer(chord: Chord) -> Iterator[Chord]:
    """Yield the chord without its voicing, its bass, its tensions and its seventh in turn, and its family."""
    yield from (replace(chord, notes=()), Chord(chord.root, chord.degrees))
    yield Chord(chord.root, frozenset(d for d in chord.degrees if degree_number(d) <= 7))
    if chord.intervals <= {0, 7}:
        yield Chord(chord.root, QUALITIES["maj"])
    yield chord.simplified()
    yield Chord(chord.root, frozenset(d for d in chord.simplified().degrees if degree_number(d) <= 5))


class Vocabulary(Sequence[Chord]):
    """Chords in C, told apart by sound and not by spelling."""

    def __init__(self, chords: Iterable[Chord]) -> None:
        by_sound = {chord.sound: Key().spell(replace(chord, typed="")) for chord in chords}
        self.chords = tuple(by_sound.values())
        if not 2 <= len(self.chords) <= MAX_CHORDS:
            raise ChordnetError(f"a model takes 2 to {MAX_CHORDS} chords, not {len(self.chords)}; raise data.min_count")
        self.voiced = any(chord.notes for chord in self.chords)
        self._index = {chord.sound: index for index, chord in enumerate(self.chords)}
        self._matches: dict[Cell, tuple[int, ...]] = {}

    @classmethod
    def of(cls, slots: Iterable[Chord], min_count: int = 1) -> "Vocabulary":
        """Return the chords of a corpus and, unless it is voiced, the 97 plain chords of every root and family."""
        counts = Counter(slots)
        sounds: Counter[Any] = Counter()
        for chord, count in counts.items():
            sounds[chord.sound] += count
        seen = [chord for chord in counts if sounds[chord.sound] >= min_count]
        voiced = any(chord.notes for chord in counts)
        always = [NO_CHORD] if voiced else FAMILY_CHORDS
        return cls([*always, *seen])

    @classmethod
    def on_all_roots(cls, qualities: Sequence[str]) -> "Vocabulary":
        """Return the qualities on C, then on each semitone above it, and last ``N``."""
        for name in qualities:
            if name not in QUALITIES:
                raise ChordnetError(f"{name!r} is not one of Harte's qualities")
        roots = [respell(pitch_class(semitones), -6) for semitones in range(12)]
        vocabulary = cls([*(Chord(root, QUALITIES[name]) for root in roots for name in qualities), NO_CHORD])
        if len(vocabulary) != 12 * len(qualities) + 1:
            raise ChordnetError("two of the qualities sound the same")
        return vocabulary

    @classmethod
    def from_plain(cls, plain: Sequence[Sequence[Any]]) -> "Vocabulary":
        return cls(replace(parse_harte(label), notes=tuple(notes)) for label, *notes in plain)

    def to_plain(self) -> list[list[Any]]:
        return [[write_harte(chord), *chord.notes] for chord in self.chords]

    def __getitem__(self, index: Any) -> Any:
        return self.chords[index]

    def __len__(self) -> int:
        return len(self.chords)

    def matches(self, chord: Cell) -> tuple[int, ...]:
        """Return the entries that count as this chord, or that fit this gap.

        An unknown symbol counts as the nearest plainer chord. Among voicings a symbol counts as all of its own,
        and an unknown voicing as none.
        """
        if chord not in self._matches:
            self._matches[chord] = tuple(self._find(chord))
        return self._matches[chord]

    def _find(self, chord: Cell) -> Iterable[int]:
        if isinstance(chord, Gap):
            return self._fitting(chord)
        if chord.sound in self._index:
            return [self._index[chord.sound]]
        if self.voiced:
            return [] if chord.notes else self._voicings_of(chord)
        known = [self._index[plain.sound] for plain in plainer(chord) if plain.sound in self._index]
        return known[:1]

    def _fitting(self, gap: Gap) -> list[int]:
        if gap.candidates():
            return sorted({index for option in gap.candidates() for index in self.matches(option)})
        fitting = list(range(len(self)))
        if gap.root is not None:
            fitting = [index for index in fitting if self[index] and not pitch_class(self[index].root - gap.root)]
        if gap.bass is None or all(chord.bass == "1" for chord in self.chords):  # Then any chord may stand over it.
            return fitting
        return [index for index in fitting if self[index] and not pitch_class(self[index].bass_pitch - gap.bass)]

    def _voicings_of(self, symbol: Chord) -> list[int]:
        for plain in plainer(symbol):
            compared = 2 if plain.bass == "1" else 3  # The root and the intervals, and any bass that is named.
            wanted = plain.sound[:compared]
            voicings = [index for index, chord in enumerate(self.chords) if chord.sound[:compared] == wanted]
            if voicings:
                return voicings
        return []

    def numbered(self, rows: Int[Tensor, "batch time"]) -> Encoded:
        """Encode rows of one length that are given as indices."""
        return Encoded(rows, torch.full((len(rows),), rows.shape[1]), torch.ones(1, len(self)), ())

    def encode(self, rows: Sequence[Sequence[Slot]]) -> Encoded:
        """Return rows as ``forward`` takes them. A slot is a chord, a collection of them, or None for a gap."""
        if isinstance(rows, str) or any(isinstance(row, str) or not len(row) for row in rows):
            raise ChordnetError("give a list of rows, each a list of one or more slots")
        cells = [[_cell(slot) for slot in row] for row in rows]
        matched = {cell: self.matches(cell) for row in cells for cell in row}
        outside = [cell for cell, entries in matched.items() if isinstance(cell, Chord) and cell and not entries]
        everything = tuple(range(len(self)))
        groups = list(dict.fromkeys([everything, *(entries for entries in matched.values() if len(entries) != 1)]))
        sets = torch.zeros(len(groups), len(self))
        for place, group in enumerate(groups):
            sets[place, list(group)] = 1

        group_ids = {group: len(self) + place for place, group in enumerate(groups)}
        id_of = {cell: entries[0] if len(entries) == 1 else group_ids[entries] for cell, entries in matched.items()}
        id_of |= {cell: len(self) + len(groups) + place for place, cell in enumerate(outside)}
        lengths = [len(row) for row in cells]
        time = max(lengths, default=1)
        padded = [[id_of[cell] for cell in row] + [group_ids[everything]] * (time - len(row)) for row in cells]
        ids = torch.tensor(padded, dtype=torch.long).view(-1, time)
        return Encoded(ids, torch.tensor(lengths, dtype=torch.long), sets, tuple(outside))


def _cell(slot: Slot) -> Cell:
    if isinstance(slot, Cell):
        return slot
    if slot is None or isinstance(slot, str):
        return FREE if slot is None else parse_cell(slot)
    if not slot:
        raise ChordnetError("a slot allows no chord at all")
    return Gap(options=tuple(map(parse_chord, slot)))
