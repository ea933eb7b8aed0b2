"""A chart's gaps among its fixed chords, for a model that knows details: what they ask, and how they are written."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from chordnet.composing.detailing import Detailer, Lottery, following_families, is_plain, preceding_families
from chordnet.composing.slots import Slotted
from chordnet.models.details import Details
from chordnet.models.details.events import entrances
from chordnet.theory.chord import FAMILY_CHORDS, NO_FAMILY, Chord, family_number
from chordnet.theory.gap import FREE, Gap
from chordnet.theory.pitch import pitch_class

ByFamily = Float[np.ndarray, "family"]
_SMALLEST = 1e-30


class Item(NamedTuple):
    """A fixed chord, one slot of a gap, or a gap between slots. ``index`` is among the chart's chords."""

    cell: Chord | Gap
    index: int  # type: ignore[assignment]
    slot: int
    is_between_slots: bool


def _allows(gap: Gap, chord: Chord) -> bool:
    """Say whether a chord of a family that the gap allows has a detail that it allows too."""
    if gap.candidates():
        return chord.sound in {candidate.sound for candidate in gap.candidates()}
    return gap.bass is None or not pitch_class(gap.bass - chord.bass_pitch)


class OpenChords:
    def __init__(self, slotted: Slotted, details: Details) -> None:
        self.slotted = slotted
        self.detailer = Detailer(details, slotted.key.minor, slotted.chart.metre, slotted.per_bar, slotted.chart)
        self.detailer.adds_tensions = not slotted.sheet.has_melody  # They know nothing of it, and might clash.
        slots_of = {span.chord: range(span.start, span.stop) for span in slotted.spans}
        self.items: list[Item] = []
        for index, entrance in enumerate(entrances(slotted.chart, slotted.per_bar)):
            if gap := slotted.gaps.get(index):
                slots = slots_of.get(index, [entrance.slot])
                self.items += [Item(gap, index, slot, not entrance.has_slot) for slot in slots]
            else:
                self.items.append(Item(entrance.chord, index, entrance.slot, entrance.is_between_slots))
        fixed = [family_number(item.cell) if isinstance(item.cell, Chord) else NO_FAMILY for item in self.items]
        self._next_fixed = [*fixed[1:], NO_FAMILY]
        self.open = {place: item.cell for place, item in enumerate(self.items) if isinstance(item.cell, Gap)}
        self._weights = {place: self._limits(place) * self._hint(place) for place in self.open}
        self._between: dict[tuple[int, int, int], ByFamily] = {}

    def _limits(self, place: int) -> ByFamily:
        """A gap's bass or colours speak for the families that often have them."""
        gap = self.open[place]
        weights = np.zeros(len(FAMILY_CHORDS))
        weights[list(self.slotted.model.vocabulary.matches(gap))] = 1
        weights[NO_FAMILY] *= any(not option for option in gap.options)
        if gap.candidates() or gap.bass is not None:
            for family in np.flatnonzero(weights[:NO_FAMILY]).tolist():
                weights[family] = self.detailer.probability((family, self._next_fixed[place]), gap) + _SMALLEST
        return weights

    def _hint(self, place: int) -> ByFamily:
        """The chord before a gap may say where it leads: by a tension, by its bass, or by coming in between slots."""
        hint = np.ones(len(FAMILY_CHORDS))
        before = self.items[place - 1]
        if not place or not isinstance(before.cell, Chord) or not before.cell:
            return hint
        family = family_number(before.cell)
        if not is_plain(before.cell):
            hint = self.detailer.given_next(before.cell)
            hint[family] = hint[NO_FAMILY]  # If it is held, what follows is not known.
        if before.is_between_slots and before.slot >= 0 and not self.items[place].is_between_slots:
            own_slot = family_number(self.slotted.slots[before.slot])
            hint = hint * self.detailer.passing([own_slot] * len(hint), range(len(hint)))[:, family]
        return hint

    def slot_weights(self) -> dict[int, ByFamily]:
        return {
            self.items[n].slot: weights for n, weights in self._weights.items() if not self.items[n].is_between_slots
        }

    def between(self, place: int, slots: Sequence[int]) -> ByFamily:
        """Return the probabilities for a gap between slots. A plain ``?`` there asks for a change of chord."""
        slot = self.items[place].slot
        this = slots[slot] if slot >= 0 else NO_FAMILY
        following = slots[slot + 1] if slot + 1 < len(slots) else NO_FAMILY
        if (place, this, following) not in self._between:
            weights = self.detailer.passing([this], [following])[0] * self._weights[place]
            if self.open[place] == FREE:
                weights[this] = 0
            self._between[place, this, following] = weights / weights.sum()
        return self._between[place, this, following]

    def named(self, place: int, family: int) -> list[tuple[Chord, float]]:
        if family == NO_FAMILY:
            return [(FAMILY_CHORDS[family], 1.0)]
        return self.detailer.named((family, self._next_fixed[place]), self.open[place])

    def _held(self, place: int, families: Sequence[int], chords: Sequence[Chord | Gap]) -> Chord | None:
        """Return the chord that goes on into this place, or that comes early to it, if there is one."""
        later = place
        while later < len(chords) - 1 and isinstance(chords[later], Gap) and families[later + 1] == families[place]:
            later += 1
        for neighbour in (max(0, place - 1), later):
            chord = chords[neighbour]
            if isinstance(chord, Chord) and families[neighbour] == families[place] and _allows(self.open[place], chord):
                return chord
        return None

    def draw(self, slots: Sequence[int], chance: random.Random) -> dict[int, Chord]:
        """Return a chord for each open item, given the family of every slot. One change is played in one way."""
        families = [family_number(cell) if isinstance(cell, Chord) else slots[slot] for cell, _, slot, _ in self.items]
        for place in self.open:
            if self.items[place].is_between_slots:
                families[place] = Lottery(self.between(place, slots)).draw(chance)
        following = following_families(families)
        preceding = preceding_families(families)
        palette = self.detailer.palettes.draw(chance)
        chords = [item.cell for item in self.items]
        ways: dict[tuple, Chord] = {}
        drawn = {}
        for place, gap in self.open.items():
            change = (families[place], following[place])
            chord = FAMILY_CHORDS[NO_FAMILY] if change[0] == NO_FAMILY else self._held(place, families, chords)
            if chord is None:
                chord = ways.get((preceding[place], change, gap)) or self.detailer.draw(
                    preceding[place], change, gap, palette, chance
                )
            chords[place] = drawn[place] = ways[preceding[place], change, gap] = chord
        return drawn
