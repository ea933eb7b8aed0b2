"""From drawn rows of slots to bars of chords in a key."""

import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise

import torch
from jaxtyping import Int
from torch import Tensor

from chordnet.composing.charting import shared_bars
from chordnet.composing.detailing import Detailer, following_families, preceding_families
from chordnet.composing.slots import chance_from, written
from chordnet.models.details.terms import Change
from chordnet.models.protocol import ProgressionModel
from chordnet.theory.chord import NO_FAMILY, Chord
from chordnet.theory.gap import FREE
from chordnet.theory.key import Key
from chordnet.theory.progression import Bar, Held, Metre, Progression
from chordnet.theory.sections import Section
from chordnet.theory.spelling import by_region

Entry = tuple[int, Fraction | int, int]  # A slot, how far into it, and a family.


class _Arranger:
    """Within a tune, one change is always played in one way, and so repeats and loops stay alike."""

    def __init__(self, detailer: Detailer, key: Key, sections: Sequence[Section], chance: random.Random) -> None:
        self.detailer = detailer
        self.key = key
        self.chance = chance
        self.per_bar = detailer.per_bar
        self.openings = {section.first * self.per_bar for section in sections}
        self._in_key: dict[Chord, Chord] = {}
        self._bars: dict[tuple, Bar] = {}  # By the identity of the chords that they hold.

    def _entries(self, slots: Sequence[int], palette: int) -> list[Entry]:
        """Only a bar of one chord may get a passing one."""
        entries: list[Entry] = []
        passing: dict[tuple, tuple[Fraction, int] | None] = {}
        for slot, change in enumerate(pairwise(slots)):
            entries.append((slot, 0, change[0]))
            ends_bar = slot % self.per_bar == self.per_bar - 1
            if ends_bar and slots[slot - self.per_bar + 1] == slots[slot]:
                if change not in passing:
                    passing[change] = self.detailer.draw_passing(change, palette, self.chance)
                if between := passing[change]:
                    entries.append((slot, *between))
        return [*entries, (len(slots) - 1, 0, slots[-1])]

    def _moved(self, chord: Chord) -> Chord:
        if chord not in self._in_key:
            self._in_key[chord] = self.key.spell(chord.transposed(self.key.tonic))
        return self._in_key[chord]

    def _chords(self, entries: list[Entry], palette: int) -> list[Chord]:
        """A change keeps its colour, but its bass only after the same chord. A last chord off the tonic is plain.

        A section comes after several chords, so its first takes no bass line from any.
        """
        families = [family for *_, family in entries]
        earlier = [
            NO_FAMILY if slot in self.openings else family
            for (slot, *_), family in zip(entries, preceding_families(families))
        ]
        for index in range(1, len(entries)):
            if families[index] == families[index - 1] and earlier[index - 1] == NO_FAMILY:
                earlier[index] = NO_FAMILY
        places = list(zip(earlier, families, following_families(families)))
        colours: dict[Change, Chord] = {}
        ways = {}
        for before, this, following in dict.fromkeys(places):
            chord = self.detailer.draw(before, (this, following), FREE, palette, self.chance)
            if following == NO_FAMILY and chord.root:
                chord = self.detailer.usual(this)
            if chord.bass == "1":
                chord = colours.setdefault((this, following), chord)
            ways[before, this, following] = self._moved(chord)
        return by_region([ways[place] for place in places], self.key)

    def _bar(self, entries: list[tuple[int, Fraction | int, Chord]]) -> Bar:
        key = tuple((half, offset, id(chord)) for half, offset, chord in entries)
        if key not in self._bars:
            length = self.detailer.metre.beats
            starts = [half * length / self.per_bar + offset for half, offset, _ in entries]
            lengths = [stop - start for start, stop in pairwise([*starts, length])]
            self._bars[key] = tuple(Held(chord, beats) for (*_, chord), beats in zip(entries, lengths))
        return self._bars[key]

    def __call__(self, slots: Sequence[int]) -> list[Bar]:
        palette = self.detailer.palettes.draw(self.chance)
        entries = self._entries(slots, palette)
        by_bar: list[list] = [[] for _ in range(len(slots) // self.per_bar)]
        for (slot, offset, _), chord in zip(entries, self._chords(entries, palette)):
            bar, half = divmod(slot, self.per_bar)
            if not by_bar[bar] or (by_bar[bar][-1][2] is not chord and by_bar[bar][-1][2] != chord):
                by_bar[bar].append((half, offset, chord))
        return [self._bar(bar) for bar in by_bar]


def bars_of_rows(
    model: ProgressionModel,
    detailer: Detailer | None,
    drawn: Int[Tensor, "row time"],
    key: Key,
    metre: Metre,
    sections: Sequence[Section],
    generator: torch.Generator,
) -> Iterator[list[Bar]]:
    if detailer:
        arrange = _Arranger(detailer, key, sections, chance_from(generator))
        return map(arrange, drawn.tolist())
    rows = (by_region(row, key) for row in written(model, drawn, key, generator))
    return (list(Progression.from_slots(row, key, metre, model.slots_per_bar).bars) for row in rows)


def make_repeats_alike(bars: list[Bar], slots_by_bar: Sequence, sections: Sequence[Section]) -> None:
    """Where a section has the slots of its next namesake, give it that one's chords too."""
    later: dict[str, int] = {}
    for name, first, count in reversed(sections):
        if name in later:
            start = later[name]
            shared = shared_bars(slots_by_bar[first : first + count], slots_by_bar[start : start + count])
            bars[first : first + shared] = bars[start : start + shared]
        later[name] = first
