"""Exact answers for the gaps in a chart."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.composing.open_chords import OpenChords
from chordnet.composing.slots import (
    Slotted,
    chance_from,
    check_draws,
    composing,
    generator_for,
    sounding,
    vocabulary_in,
    written,
)
from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.models.protocol import ChordWeights, exact
from chordnet.theory.chord import Chord
from chordnet.theory.gap import FREE
from chordnet.theory.lead_sheet import LeadSheet

_DRAWS_OF_NEIGHBOURS = 4000
Melody = Float[Tensor, "slot chord"] | None


class Candidate(NamedTuple):
    chord: Chord
    probability: float


class Choices(NamedTuple):
    """The likeliest chords for an open slot or a gap between slots, given all that is fixed. Beats count from 1."""

    bar: int
    beat: float
    candidates: list[Candidate]


class _Gaps(Protocol):
    def weights(self) -> dict[int, Tensor]:
        """Return the log-weights of each open slot."""

    def filled(self, drawn: Tensor, generator: torch.Generator) -> Iterator[LeadSheet]: ...

    def choices(self, weights: ChordWeights, posterior: Tensor, top: int) -> Iterator[Choices]: ...


def _in_key(slotted: Slotted, index: int, chord: Chord) -> Chord:
    """Return a chord in C as it is written in a gap: as the gap lists it, or else spelled for the key."""
    gap = slotted.sheet.gaps[index]
    moved = chord.transposed(slotted.key.tonic)
    typed = [option for option in gap.options if option.sound == moved.sound]
    return typed[0] if typed else gap.over_bass(slotted.key.spell(moved))


class _InVocabulary:
    """For a model with no details, whose chords are all that it can tell apart."""

    def __init__(self, slotted: Slotted) -> None:
        self.slotted = slotted
        if between_slots := set(slotted.gaps) - set(slotted.owners):
            index = min(between_slots)
            raise ChordnetError(
                f"bar {slotted.bar_of[index]}: '{slotted.sheet.gaps[index]}' falls between this model's slots, which "
                f"are {float(slotted.slot_beats):g} beats apart; jazz, pop and folk take a gap on any beat"
            )
        self.listed = {slot: self._listed(owner) for slot, owner in enumerate(slotted.owners) if owner in slotted.gaps}

    def _listed(self, index: int) -> dict[int, list[Chord]]:
        """Return the chords that a gap lists, by the entry of the vocabulary that each counts as."""
        listed: dict[int, list[Chord]] = {}
        for chord in {chord.sound: chord for chord in self.slotted.gaps[index].candidates()}.values():
            for entry in self.slotted.model.vocabulary.matches(chord):
                listed.setdefault(entry, []).append(_in_key(self.slotted, index, chord))
        return listed

    def weights(self) -> dict[int, Tensor]:
        """Where the model cannot tell two listed chords apart, each is as likely as the entry that they share."""
        model = self.slotted.model
        weights = {}
        for slot, listed in self.listed.items():
            gap = self.slotted.gaps[self.slotted.owners[slot]]
            counts = torch.tensor([len(listed.get(entry, [])) for entry in range(len(model.vocabulary))])
            weights[slot] = counts.log() if gap.candidates() else (model.weights([[gap]])[0, 0] + sounding(model)).cpu()
        return weights

    def _named(self, slot: int, entry: int, chord: Chord) -> list[Chord]:
        return self.listed[slot].get(entry) or [self.slotted.sheet.gaps[self.slotted.owners[slot]].over_bass(chord)]

    def filled(self, drawn: Tensor, generator: torch.Generator) -> Iterator[LeadSheet]:
        chance = chance_from(generator)
        for chords, entries in zip(written(self.slotted.model, drawn, self.slotted.key, generator), drawn.tolist()):
            chosen = {slot: chance.choice(self._named(slot, entries[slot], chords[slot])) for slot in self.listed}
            yield self.slotted.rewritten([chosen.get(slot) for slot in range(len(chords))])

    def choices(self, weights: ChordWeights, posterior: Tensor, top: int) -> Iterator[Choices]:
        """The voicings of one chord are added up."""
        names = vocabulary_in(self.slotted.model, self.slotted.key)
        for slot in self.listed:
            by_symbol: dict[str, Candidate] = {}
            for entry, probability in enumerate(posterior[slot].tolist()):
                chords = self._named(slot, entry, names[entry]) if probability else []
                for chord in chords:
                    so_far = by_symbol.get(str(chord), Candidate(chord, 0))
                    by_symbol[str(chord)] = Candidate(so_far.chord, so_far.probability + probability / len(chords))
            yield Choices(*self.slotted.place_of_slot(slot), _ranked(list(by_symbol.values()), top))


class _WithDetails:
    """The slots' families are drawn first, and then the details given those."""

    def __init__(self, slotted: Slotted, chords: OpenChords) -> None:
        self.slotted = slotted
        self.chords = chords
        self._written: dict[tuple[int, Chord], Chord] = {}

    def weights(self) -> dict[int, Tensor]:
        return {slot: torch.from_numpy(weights).log() for slot, weights in self.chords.slot_weights().items()}

    def _in_key(self, place: int, chord: Chord) -> Chord:
        index = self.chords.items[place].index
        if (index, chord) not in self._written:
            self._written[index, chord] = _in_key(self.slotted, index, chord)
        return self._written[index, chord]

    def _sheet(self, slots: Sequence[int], chance: random.Random) -> LeadSheet:
        by_slot: list[Chord | None] = [None] * len(slots)
        between = {}
        for place, chord in self.chords.draw(slots, chance).items():
            item = self.chords.items[place]
            if item.is_between_slots:
                between[item.index] = self._in_key(place, chord)
            else:
                by_slot[item.slot] = self._in_key(place, chord)
        return self.slotted.rewritten(by_slot, between)

    def filled(self, drawn: Tensor, generator: torch.Generator) -> Iterator[LeadSheet]:
        chance = chance_from(generator)
        return (self._sheet(slots, chance) for slots in drawn.tolist())

    def _neighbours(self, weights: ChordWeights) -> list[list[int]]:
        """Return rows of slots for the gaps between them to be averaged over: the one row, or many if some are open."""
        if not self.chords.slot_weights():
            return weights.argmax(2).tolist()
        return self.slotted.model.draw(weights, _DRAWS_OF_NEIGHBOURS, generator_for(0))[0].tolist()

    def choices(self, weights: ChordWeights, posterior: Tensor, top: int) -> Iterator[Choices]:
        rows: list[list[int]] = []
        for place in self.chords.open:
            item = self.chords.items[place]
            if item.is_between_slots:
                rows = rows or self._neighbours(weights)
                by_family = np.mean([self.chords.between(place, slots) for slots in rows], 0)
                where = self.slotted.place_of_chord(item.index)
            else:
                by_family = posterior[item.slot].numpy()
                where = self.slotted.place_of_slot(item.slot)
            possible = [family for family in (-by_family).argsort().tolist() if by_family[family]]
            candidates = [
                Candidate(self._in_key(place, chord), float(by_family[family]) * share)
                for family in (possible if self.chords.open[place].options else possible[:top])
                for chord, share in self.chords.named(place, family)
            ]
            yield Choices(*where, _ranked(candidates, top))


def _ranked(candidates: list[Candidate], top: int) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -candidate.probability)[:top]


def _gaps(slotted: Slotted) -> _Gaps:
    if not slotted.gaps:
        raise ChordnetError("there is nothing to fill; put ? where a chord should go")
    details = slotted.model.details
    return _WithDetails(slotted, OpenChords(slotted, details)) if details else _InVocabulary(slotted)


def _weights(slotted: Slotted, gaps: _Gaps, melody: Melody) -> ChordWeights:
    open_slots = gaps.weights()
    weights = slotted.model.weights(
        [[FREE if slot in open_slots else chord for slot, chord in enumerate(slotted.slots)]]
    )
    for slot, slot_weights in open_slots.items():
        if slot_weights.max().isinf():
            owner = slotted.owners[slot]
            raise ChordnetError(
                f"bar {slotted.bar_of[owner]}: the model knows no chord that fits {slotted.sheet.gaps[owner]}"
            )
        weights[0, slot] = to_device(slot_weights, weights.device) + (0 if melody is None else melody[slot])
    return weights


@composing()
def fill(slotted: Slotted, n: int = 1, seed: int | None = None, melody: Melody = None) -> list[LeadSheet]:
    """Return n exact samples of the chart with every gap filled. ``melody`` is what any melody says of each slot."""
    model = exact(slotted.model, "fill gaps")
    gaps = _gaps(slotted)
    generator = generator_for(seed)
    check_draws(n, len(slotted.slots))
    drawn = model.draw(_weights(slotted, gaps, melody), n, generator)[0].cpu()
    if (drawn < 0).any():
        raise ChordnetError("the model has no progression that fits this chart; raise the temperature")
    return list(gaps.filled(drawn, generator))


@composing()
def likeliest(slotted: Slotted, top: int = 5, melody: Melody = None) -> list[Choices]:
    """Return the most probable chords for each gap's slots, summed over all the ways to fill the others."""
    if top < 1:
        raise ChordnetError(f"ask for one or more chords, not {top}")
    model = exact(slotted.model, "fill gaps")
    gaps = _gaps(slotted)
    weights = _weights(slotted, gaps, melody)
    return list(gaps.choices(weights, model.marginals(weights)[0].cpu(), top))
