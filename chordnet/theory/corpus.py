"""A collection of named tunes, and the excerpts that models learn from."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from chordnet.theory.chord import Chord
from chordnet.theory.progression import Metre, Progression

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Tune:
    name: str
    progression: Progression
    split: str | None = None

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
