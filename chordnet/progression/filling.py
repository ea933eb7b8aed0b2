"""Exact answers for the gaps in a chart."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.progression.slots import Slotted, check_size, composing, generator_for, sounding, written
from chordnet.theory.chord import Chord
from chordnet.theory.gap import Gap
from chordnet.theory.progression import Progression


class Candidate(NamedTuple):
    chord: Chord
    probability: float


class Choices(NamedTuple):
    """The likeliest chords for one open slot, given all that is fixed. Beats count from 1."""

    bar: int
    beat: float
    candidates: list[Candidate]


class _Gaps:
    def __init__(self, slotted: Slotted) -> None:
        self.slotted, self.model = slotted, slotted.model
        heard = set(slotted.owners)
        for index, (chord, _) in enumerate(slotted.chords):
            if isinstance(chord, Gap) and index not in heard:
                every = float(slotted.chart.metre.beats / slotted.per_bar)
                raise ChordnetError(
                    f"bar {slotted.bar_of[index]}: no slot starts on {chord.typed!r}; they are {every:g} beats apart"
                )
        self.open = {slot: gap for slot, gap in enumerate(slotted.slots) if isinstance(gap, Gap)}
        if not self.open:
            raise ChordnetError("there is nothing to fill; put ? where a chord should go")
        self.options = cache(self._options)
        self.weights = self.model.weights([slotted.slots])
        choices = torch.zeros(self.weights.shape[1:])
        any_chord = sounding(self.model).cpu()
        for slot, gap in self.open.items():
            choices[slot] = self._multiplicities(slot).log() if gap.candidates() else any_chord
        self.weights += to_device(choices, self.model.device)
        for slot in self.weights[0].amax(1).isinf().cpu().nonzero()[:1, 0].tolist():
            owner = slotted.owners[slot]
            raise ChordnetError(
                f"bar {slotted.bar_of[owner]}: the model knows no chord that fits {slotted.chords[owner].chord}"
            )

    def _options(self, slot: int) -> dict[int, list[Chord]]:
        """Return, by the entry of the vocabulary that each counts as, the chords that a gap lists."""
        gap, key, found = (
            self.slotted.chords[self.slotted.owners[slot]].chord,
            self.slotted.key,
            dict[int, list[Chord]](),
        )
        assert isinstance(gap, Gap)
        for option in {option.sound: option for option in gap.candidates()}.values():
            for index in self.model.vocabulary.matches(option.transposed(-key.tonic)):
                found.setdefault(index, []).append(option if gap.options else key.spell(option))
        return found

    def _multiplicities(self, slot: int) -> Tensor:
        """Where the model cannot tell two listed chords apart, each is as likely as the entry that they share."""
        counts = torch.zeros(len(self.model.vocabulary))
        counts[list(self.options(slot))] = torch.tensor([float(len(chords)) for chords in self.options(slot).values()])
        return counts


@composing()
def fill(slotted: Slotted, n: int = 1, seed: int | None = None) -> list[Progression]:
    """Return n exact samples of the chart with every open slot filled."""
    gaps, generator = _Gaps(slotted), generator_for(seed)
    check_size(1, len(slotted.slots), n)
    drawn = slotted.model.draw(gaps.weights, n, generator)[0].cpu()
    if (drawn < 0).any():
        raise ChordnetError("the model has no progression that fits this chart; raise the temperature")
    rows, filled = written(slotted.model, drawn, slotted.key, generator), []
    for chords, indices, chances in zip(rows, drawn.tolist(), torch.rand(drawn.shape, generator=generator).tolist()):
        new: list[Chord | None] = [None] * len(chords)
        for slot in gaps.open:
            listed = gaps.options(slot).get(indices[slot])
            new[slot] = listed[int(chances[slot] * len(listed))] if listed else chords[slot]
        filled.append(slotted.rewritten(new))
    return filled


@composing()
def likeliest(slotted: Slotted, top: int = 5) -> list[Choices]:
    """Return the most probable chords for each open slot, summed over all the ways to fill the others."""
    if top < 1:
        raise ChordnetError(f"ask for one or more chords, not {top}")
    gaps, model, found = _Gaps(slotted), slotted.model, []
    posterior = model.marginals(gaps.weights)[0].tolist()
    named = written(model, torch.arange(len(model.vocabulary))[None], slotted.key, None)[0]
    bars = [slotted.bar_of[owner] for owner in slotted.owners]
    for slot in gaps.open:
        totals: dict[str, Candidate] = {}
        for index, probability in enumerate(posterior[slot]):
            chords = gaps.options(slot).get(index, [named[index]]) if probability else []
            for chord in chords:  # Voicings of one chord are added up.
                sofar = totals.get(str(chord), Candidate(chord, 0))
                totals[str(chord)] = Candidate(sofar.chord, sofar.probability + probability / len(chords))
        beat = 1 + float((slot - bars.index(bars[slot])) * slotted.chart.metre.beats / slotted.per_bar)
        found.append(Choices(bars[slot], beat, sorted(totals.values(), key=lambda c: -c.probability)[:top]))
    return found
