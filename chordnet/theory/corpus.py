"""A collection of named tunes, and the excerpts that models learn from."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from chordnet.theory.chord import Chord
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.progression import Metre, Progression
from chordnet.theory.sections import Section, sections_of
from chordnet.theory.styles import is_twelve_bar_blues, style_named

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Tune:
    name: str
    progression: Progression
    split: str | None = None
    style: str = ""
    sections: tuple[Section, ...] = ()

    @classmethod
    def of(cls, name: str, sheet: LeadSheet, split: str | None = None) -> "Tune":
        style = "blues" if is_twelve_bar_blues(sheet.progression) else style_named(sheet.style)
        return cls(name, sheet.progression, split, style, sections_of(sheet))

    @cached_property
    def slots(self) -> list[Chord]:
        return self.progression.slots()

    def excerpts(self, bars: int | None, hop: int | None = None, per_bar: int | None = None) -> list[list[Chord]]:
        """Return the last so many bars, as the paper takes, and then those that end every ``hop`` bars earlier."""
        size = per_bar or self.progression.metre.slots
        slots = self.slots if size == self.progression.metre.slots else self.progression.slots(size)
        length = min(len(slots), bars * size if bars else len(slots))
        return [
            slots[end - length : end] for end in range(len(slots), length - 1, -(hop * size if hop else len(slots)))
        ]

    def parts(self, per_bar: int) -> list[int]:
        """Return each slot's number in PARTS."""
        by_bar = [0] * len(self.progression.bars)
        for section in self.sections:
            by_bar[section.first : section.stop] = [section.part] * section.bars
        by_chord = [part for part, bar in zip(by_bar, self.progression.bars) for _ in bar]
        return [by_chord[index] for index in self.progression.slot_chords(per_bar)]

    @property
    def ends_on_tonic(self) -> bool:
        return replace(self.progression.tonality, tonic=0).is_tonic(self.slots[-1])


class Skipped(NamedTuple):
    name: str
    reason: str


@dataclass(frozen=True)
class Corpus:
    """Where ``families`` is set, a label such as ``C:7`` stands for every chord of its family."""

    tunes: tuple[Tune, ...]
    skipped: tuple[Skipped, ...] = ()
    families: bool = False

    def split(self, name: str) -> list[Tune]:
        return [tune for tune in self.tunes if tune.split == name]

    @property
    def metre(self) -> Metre:
        """The commonest metre."""
        return Counter(tune.progression.metre for tune in self.tunes).most_common(1)[0][0]
