"""Other chords for those in a chart: the ones that an arranger would think of, by how well they fit their place."""

import math
from collections.abc import Collection
from itertools import groupby
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.composing.detailing import Detailer
from chordnet.composing.filling import Melody
from chordnet.composing.slots import Slotted, Span, check_draws, composing, generator_for, sounding, vocabulary_in
from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device
from chordnet.models.details.events import entrances
from chordnet.models.protocol import CONTEXT, ExactModel, Outline, exact
from chordnet.theory.chord import NO_FAMILY, Chord, family_number
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.rewriting import without_echoes
from chordnet.theory.substitutions import Substitution, substitutions

# The λ of the paper's Table 2. A model's own λ is tuned for smoothing, and is too strict to suggest anything.
LIKENESS = 1.3
_UNNAMED = -3.0  # The log-weight of a chord of no named kind, before its likeness.
_SIMILAR = "similar sound"
# Arrangers want what charts seldom have, so a probability in context counts only to this power.
_CONTEXT_POWER = 0.3
_GRID = 7  # Three passes over so many rewards find the right one to within 0.1 nats.


class Substitute(NamedTuple):
    """``context`` is the chord's probability among its neighbours, and ``share`` is what the list is ranked by."""

    chord: Chord
    share: float
    context: float
    distance: float
    kind: str


class Substitutes(NamedTuple):
    bar: int
    chord: Chord
    ranked: list[Substitute]


class _Alternatives:
    """What may stand for each of a chart's chords, by the entries of the model's vocabulary."""

    def __init__(self, slotted: Slotted) -> None:
        self.slotted = slotted
        self.model = slotted.model
        self.originals = self.model.originals(slotted.slots)
        self.chords = [held.chord for held in slotted.chords]
        distinct = list(dict.fromkeys(self.chords))
        distances = self.model.distances([chord.transposed(-slotted.key.tonic) for chord in distinct]).T.cpu()
        self.distances = dict(zip(distinct, distances))
        self.families = [chord.simplified().sound for chord in self.model.vocabulary]
        self.names = vocabulary_in(self.model, slotted.key)
        if self.model.details:
            self.detailer = Detailer(
                self.model.details, slotted.key.minor, slotted.chart.metre, slotted.per_bar, slotted.chart
            )
            plain = [self.detailer.usual(family) for family in range(NO_FAMILY)]
            self.names[:NO_FAMILY] = [slotted.key.spell(chord.transposed(slotted.key.tonic)) for chord in plain]
        self._sounding = sounding(self.model).cpu()
        self._parallels: dict[int, list[int]] = {}
        for slot, original in enumerate(self.originals):
            if original >= 0:
                self._parallels.setdefault(slotted.owners[slot], []).append(slotted.owners[original])
                self._parallels.setdefault(slotted.owners[original], []).append(slotted.owners[slot])

    def _neighbour(self, index: int, step: int) -> Chord | None:
        family = self.chords[index].simplified().sound
        others = (self.chords[other] for other in range(index, len(self.chords) if step > 0 else -1, step))
        return next((chord for chord in others if chord.simplified().sound != family), None) or None

    def _named(self, index: int) -> dict[int, Substitution]:
        """To an arranger's usual choices, add what the tune itself has there another time round."""
        listed = substitutions(
            self.chords[index], self._neighbour(index, -1), self._neighbour(index, 1), self.slotted.key
        )
        for other in self._parallels.get(index, []):
            listed.append(Substitution(self.chords[other], f"as in bar {self.slotted.bar_of[other]}", 1.0))
        named: dict[int, Substitution] = {}
        for substitution in listed:
            for entry in self.model.vocabulary.matches(substitution.chord.transposed(-self.slotted.key.tonic)):
                earlier = named.get(entry, substitution)
                named[entry] = earlier._replace(weight=max(earlier.weight, substitution.weight))
        return named

    def of(self, index: int) -> tuple[Float[Tensor, "chord"], dict[int, Substitution]]:
        """Return log-weights on the chords that are really other than this one, and those that have a name."""
        chord = self.chords[index]
        named = self._named(index)
        weights = _UNNAMED - LIKENESS * self.distances[chord]
        weights[list(named)] = torch.tensor([substitution.weight for substitution in named.values()]).to(weights).log()
        own_family = chord.transposed(-self.slotted.key.tonic).simplified().sound
        is_same = torch.tensor([family == own_family for family in self.families])
        return (weights + self._sounding).masked_fill(is_same, -math.inf), named


def _contexts(model: ExactModel, slotted: Slotted, spans: list[Span]) -> dict[int, Float[Tensor, "chord"]]:
    """Return each chord's probability in each span, given the chart around it."""
    weights = model.weights([slotted.slots])[0]
    contexts: list[Tensor] = []
    for first, neighbours in groupby(spans, lambda span: model.context_start(span.start)):
        starts, stops = torch.tensor([span[1:] for span in neighbours]).T[..., None]
        window = weights[first : int(stops[-1]) + CONTEXT]
        slots = first + torch.arange(len(window))
        hidden = to_device((starts <= slots) & (slots < stops), model.device)[..., None]
        posterior = model.marginals(window.masked_fill(hidden, 0))
        contexts += ((posterior * hidden).sum(1) / hidden.sum(1)).cpu()
    return {span.chord: context for span, context in zip(spans, contexts)}


def _passing_contexts(slotted: Slotted, detailer: Detailer) -> dict[int, Float[Tensor, "chord"]]:
    families = [*map(family_number, slotted.slots), NO_FAMILY]
    return {
        index: torch.from_numpy(detailer.passing([families[entrance.slot]], [families[entrance.slot + 1]])[0])
        for index, entrance in enumerate(entrances(slotted.chart, slotted.per_bar))
        if not entrance.has_slot
    }


def _ranked(
    alternatives: _Alternatives, index: int, context: Tensor, heard: Tensor | float, top: int
) -> list[Substitute]:
    """The voicings of one chord are added up."""
    weights, named = alternatives.of(index)
    shares = (weights + _CONTEXT_POWER * context.clamp_min(1e-30).log() + heard).softmax(0)
    distances = alternatives.distances[alternatives.chords[index]]
    by_chord: dict[tuple, Substitute] = {}
    for entry, (share, in_context, distance) in enumerate(zip(shares.tolist(), context.tolist(), distances.tolist())):
        if share:
            chord, kind, _ = named.get(entry) or (alternatives.names[entry], _SIMILAR, 0)
            so_far = by_chord.get(chord.sound[:3], Substitute(chord, 0, 0, distance, kind))
            by_chord[chord.sound[:3]] = so_far._replace(share=so_far.share + share, context=so_far.context + in_context)
    return sorted(by_chord.values(), key=lambda substitute: -substitute.share)[:top]


@composing()
def substitutes(slotted: Slotted, bars: Collection[int], top: int = 5, melody: Melody = None) -> list[Substitutes]:
    """Rank replacements for the chords of these bars."""
    if top < 1:
        raise ChordnetError(f"ask for one or more chords, not {top}")
    model = exact(slotted.model.through_composed(), "rank substitutes")
    alternatives = _Alternatives(slotted)
    asked = {index for index, chord in enumerate(alternatives.chords) if chord and slotted.bar_of[index] in bars}
    spans = [span for span in slotted.spans if span.chord in asked]
    contexts = _contexts(model, slotted, spans)
    if model.details:
        contexts |= _passing_contexts(slotted, alternatives.detailer)
    heard = {} if melody is None else {index: melody[start:stop].mean(0).cpu() for index, start, stop in spans}
    return [
        Substitutes(
            slotted.bar_of[n], alternatives.chords[n], _ranked(alternatives, n, contexts[n], heard.get(n, 0.0), top)
        )
        for n in sorted(asked & set(contexts))
    ]


def _slots_of(slotted: Slotted, bars: Collection[int]) -> list[bool]:
    """Mark the slots of these bars. A bar under repeat signs is written once, so all its playings go together."""
    written = [slot if first < 0 else first for slot, first in enumerate(slotted.written_originals)]
    asked = {first for first, owner in zip(written, slotted.owners) if slotted.bar_of[owner] in bars}
    return [first in asked for first in written]


def _ties(slotted: Slotted, originals: list[int], asked: list[bool]) -> list[int]:
    """Tie each slot to its original where they have one chord, so that a section's repeats change alike."""
    ties = []
    for slot, (written, heard) in enumerate(zip(slotted.written_originals, originals)):
        is_repeat = heard >= 0 and slotted.slots[heard] == slotted.slots[slot] and asked[heard] == asked[slot]
        ties.append(written if written >= 0 else heard if is_repeat else -1)
    return ties if slotted.model.knows_form else originals


def _with_changes(model: ExactModel, weights: Tensor, is_change: Tensor, counts: Tensor, wanted: float) -> Tensor:
    """Return the weights with a reward for changing. The expected changes rise with it, so close in on a grid."""
    lowest = weights.new_full((), -15.0)
    step = 60 / _GRID
    for _ in range(3):
        rewards = lowest + step * torch.arange(1, _GRID, device=weights.device)
        marginals = model.marginals(weights + rewards[:, None, None] * is_change)
        lowest = lowest + step * ((marginals * is_change).sum(2) @ counts < wanted).sum()
        step /= _GRID
    return (weights + (lowest + step * _GRID / 2) * is_change)[None]


@composing()
def reharmonise(
    slotted: Slotted, bars: Collection[int], amount: float, n: int = 1, seed: int | None = None, melody: Melody = None
) -> list[LeadSheet]:
    """Return charts in which, on average, this share of these bars' slots has changed. The last chord stays."""
    if not 0 <= amount <= 1:
        raise ChordnetError(f"the amount must be between 0 and 1, not {amount}")
    check_draws(n, len(slotted.slots))
    exact(slotted.model, "reharmonise")
    generator = generator_for(seed)
    asked = _slots_of(slotted, bars)
    free = [
        is_asked and bool(chord) and owner != slotted.owners[-1]
        for is_asked, chord, owner in zip(asked, slotted.slots, slotted.owners)
    ]
    if not amount or not any(free):
        return [slotted.rewritten([])] * n

    alternatives = _Alternatives(slotted)
    ties = _ties(slotted, alternatives.originals, asked)
    first_playing = list(range(len(ties)))
    for slot, original in enumerate(ties):
        if original >= 0:
            first_playing[slot] = first_playing[original]
            free[first_playing[slot]] &= free[slot]
    by_chord = {owner: alternatives.of(owner) for owner, is_free in zip(slotted.owners, free) if is_free}
    model = exact(slotted.model.through_composed().following(Outline(ties=tuple(ties))), "reharmonise")
    weights = model.weights([slotted.slots])[0]
    is_change = torch.zeros_like(weights, dtype=torch.bool)
    for slot, owner in enumerate(slotted.owners):
        if first_playing[slot] != slot:
            weights[slot] = 0
        elif free[slot]:
            others = to_device(by_chord[owner][0], model.device)
            is_change[slot] = others.isfinite()
            weights[slot] = others.where(is_change[slot], weights[slot]) + (0 if melody is None else melody[slot])

    playings = to_device(torch.tensor(first_playing).bincount(minlength=len(ties)), model.device).to(weights)
    wanted = amount * float(playings @ is_change.any(1).to(weights))
    drawn = model.draw(_with_changes(model, weights, is_change, playings, wanted), n, generator)[0].tolist()
    changes = is_change.tolist()

    def replacement(slot: int, entry: int) -> Chord | None:
        if not changes[first_playing[slot]][entry]:
            return None
        named = by_chord[slotted.owners[first_playing[slot]]][1].get(entry)
        return named.chord if named and not model.vocabulary.voiced else alternatives.names[entry]

    versions = [slotted.rewritten([replacement(slot, entry) for slot, entry in enumerate(row)]) for row in drawn]
    return [without_echoes(version, slotted.sheet) for version in versions]
