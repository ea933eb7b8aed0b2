"""A model's door: cutting a chart into slots, and putting chosen chords back as a player would write them."""

import math
import random
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import backends
from chordnet.inference.precision import to_device
from chordnet.inference.semiring import pick
from chordnet.models.colours import Colours, describe
from chordnet.models.protocol import Outline, Passage, ProgressionModel
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.progression import Bar, Held, Progression, bar_beats, merged
from chordnet.theory.rewriting import Rewriter
from chordnet.theory.sections import playings, sections_of
from chordnet.theory.styles import style_named

MAX_MODEL_BARS = 2048
MAX_DRAWN_SLOTS = 2_000_000


@contextmanager
def composing() -> Iterator[None]:
    """Mark a question about one chart. It needs no gradients, and may be all that a process asks of its model."""
    with torch.no_grad(), backends.briefly():
        yield


def generator_for(seed: int | None) -> torch.Generator:
    generator = torch.Generator()
    if seed is None:
        generator.seed()
        return generator
    if not 0 <= seed < 2**63:
        raise ChordnetError(f"the seed must be a whole number from 0 up, not {seed}")
    return generator.manual_seed(seed)


def chance_from(generator: torch.Generator) -> random.Random:
    """Return randomness for choices that are made one at a time."""
    return random.Random(int(torch.randint(2**62, (), generator=generator)))


def check_bars(bars: int) -> None:
    if not 1 <= bars <= MAX_MODEL_BARS:
        raise ChordnetError(f"a model takes 1 to {MAX_MODEL_BARS:,} bars, not {bars:,}")


def check_draws(draws: int, slots: int) -> int:
    """Return the most that may be drawn at once."""
    most = MAX_DRAWN_SLOTS // max(slots, 32)
    if not 1 <= draws <= most:
        raise ChordnetError(f"ask for 1 to {most:,} progressions of this length, not {draws:,}")
    return most


def sounding(model: ProgressionModel) -> Float[Tensor, "chord"]:
    """Return log-weights that rule out ``N``, which nobody wants composed for them."""
    return torch.where(model.sounding > 0, 0, -math.inf)


def _drawn_colours(
    model: ProgressionModel, colours: Colours, drawn: Int[Tensor, "row time"], minor: bool, generator: torch.Generator
) -> Int[Tensor, "row time"]:
    """A chord keeps one colour for as long as it is held: the one that its last slot draws."""
    rows, time = drawn.shape
    ends_chord = torch.cat([drawn[:, 1:] != drawn[:, :-1], torch.ones(rows, 1, dtype=torch.bool)], 1)
    last_slots = torch.where(ends_chord, torch.arange(time), time).flip(1).cummin(1).values.flip(1)
    following = drawn.gather(1, (last_slots + 1).clamp_max(time - 1))
    described = describe(model.vocabulary)
    pairs = [to_device(described[chords], model.device) for chords in (drawn, following)]
    log_probs = colours(*pairs, int(minor)).cpu()
    return pick(log_probs, torch.rand(drawn.shape, generator=generator)).gather(1, last_slots)


def written(
    model: ProgressionModel, drawn: Int[Tensor, "row time"], key: Key, generator: torch.Generator | None
) -> list[list[Chord]]:
    """Turn indices into chords in a key. Given a generator, a model that knows colours adds one to each chord."""
    numbers = drawn.cpu()
    palette: Sequence[Chord] = ()
    if model.colours and generator:
        palette = model.colours.chords
        numbers = numbers + len(model.vocabulary) * _drawn_colours(model, model.colours, numbers, key.minor, generator)

    chords = {}
    for number in numbers.unique().tolist():
        colour, index = divmod(number, len(model.vocabulary))
        chord = model.vocabulary[index]
        if palette and chord:
            chord = replace(chord, degrees=palette[colour].degrees)
        chords[number] = key.spell(chord.transposed(key.tonic))
    return [[chords[number] for number in row] for row in numbers.tolist()]


def vocabulary_in(model: ProgressionModel, key: Key) -> list[Chord]:
    return written(model, torch.arange(len(model.vocabulary))[None], key, None)[0]


class Span(NamedTuple):
    """The slots that start on one written chord, which is ``chart.chords[chord]``."""

    chord: int
    start: int
    stop: int


class Slotted:
    """A chart as a model sees it: in C, in the chart's mode and metre, a chord to a slot. A gap's slots hold N."""

    def __init__(self, model: ProgressionModel, tune: LeadSheet | Progression, key: Key | None = None) -> None:
        self.sheet = LeadSheet.of(tune)
        chart = self.sheet.outline
        self.key = key or chart.tonality
        self.chart = replace(chart, key=self.key)
        model = model.conditioned(self.key.minor, chart.metre)
        self.per_bar = model.slots_per_bar
        self.slot_beats = chart.metre.beats / self.per_bar
        check_bars(len(chart.bars))
        self.owners = self.chart.slot_chords(self.per_bar)
        check_bars(math.ceil(len(self.owners) / self.per_bar))
        self.slots = self.chart.slots(self.per_bar)
        self.chords = self.chart.chords
        self.gaps = {index: gap.transposed(-self.key.tonic) for index, gap in self.sheet.gaps.items()}
        self.bar_of = [number for number, bar in enumerate(chart.bars, 1) for _ in bar]
        self._new_bars: dict[tuple, Bar] = {}

        outline = self._outline()
        is_whole = bool(outline.sections) or self.sheet.has_melody
        self.model = model.for_tunes(style_named(self.sheet.style), is_whole).following(outline)

    def _first_slot(self, bar: int) -> int:
        return self._slots_by_bar[bar][0].start if bar < len(self.chart.bars) else len(self.slots)

    def _outline(self) -> Outline:
        """A gap under repeat signs gets one answer, and so is tied to its first playing."""
        passages = [
            Passage(section.material, self._first_slot(section.first), self._first_slot(section.stop), section.part)
            for section in sections_of(self.sheet)
        ]
        ties = [first if owner in self.gaps else -1 for first, owner in zip(self.written_originals, self.owners)]
        sections = tuple(passage for passage in passages if passage.start < passage.stop)
        return Outline(sections, tuple(ties) if max(ties) >= 0 else ())

    @cached_property
    def written_originals(self) -> list[int]:
        """For each slot that repeat signs bring round again, its first playing, and otherwise -1."""
        originals = [-1] * len(self.slots)
        cells = self.sheet.chords
        first_playings: dict[tuple, int] = {}
        for index, bar, start in playings(self.sheet):
            slots = self._slots_by_bar[bar][0]
            for place, slot in enumerate(range(slots.start, slots.stop)):
                beat = place * self.slot_beats - start
                if 0 <= beat < self.sheet.measures[index].beats:
                    first = first_playings.setdefault((index, beat, cells[self.owners[slot]].chord), slot)
                    originals[slot] = first if first < slot else -1
        return originals

    def place_of_slot(self, slot: int) -> tuple[int, float]:
        """Return its bar and its beat, which count from 1."""
        bar = self.bar_of[self.owners[slot]]
        return bar, 1 + float((slot - self._first_slot(bar - 1)) * self.slot_beats)

    def place_of_chord(self, index: int) -> tuple[int, float]:
        bar = self.bar_of[index]
        return bar, 1 + float(bar_beats(self.chords[bisect_left(self.bar_of, bar) : index]))

    @property
    def spans(self) -> list[Span]:
        spans = []
        start = 0
        for owner, run in groupby(self.owners):
            stop = start + len(list(run))
            spans.append(Span(owner, start, stop))
            start = stop
        return spans

    @cached_property
    def _rewriter(self) -> Rewriter:
        return Rewriter(self.sheet)

    def _divided(self, held: Held, start: Fraction, replacements: Sequence[Chord | None]) -> list[Held]:
        """Cut a chord, which begins so far into its bar, at its slots."""
        if all(chord is None for chord in replacements):
            return [held]
        first_slot = math.ceil(start / self.slot_beats)
        inner_cuts = [(first_slot + later) * self.slot_beats for later in range(1, len(replacements))]
        cuts = [start, *inner_cuts, start + held.beats]
        chords = [held.chord if chord is None else chord for chord in replacements]
        return list(merged(Held(chord, end - begin) for chord, begin, end in zip(chords, cuts, cuts[1:])))

    def _new_bar(self, bar: Bar, owners: Sequence[int], replacements: Sequence[Chord | None]) -> Bar:
        """``owners`` says which of the bar's chords each of its slots starts on."""
        new_bar: list[Held] = []
        beat = Fraction(0)
        for place, held in enumerate(bar):
            new_bar += self._divided(held, beat, [new for owner, new in zip(owners, replacements) if owner == place])
            beat += held.beats
        return tuple(new_bar)

    @cached_property
    def _slots_by_bar(self) -> list[tuple[slice, list[int]]]:
        """Return each bar's slots, and which of its chords they start on."""
        result = []
        first_chord = 0
        for bar in self.chart.bars:
            slots = slice(bisect_left(self.owners, first_chord), bisect_left(self.owners, first_chord + len(bar)))
            result.append((slots, [owner - first_chord for owner in self.owners[slots]]))
            first_chord += len(bar)
        return result

    def rewritten(self, replacements: Sequence[Chord | None], between: Mapping[int, Chord] | None = None) -> LeadSheet:
        """Return the sheet with a new chord in each slot that is not None. All else stays as it was typed.

        ``between`` replaces chords that no slot starts on, by their places in the chart.
        """
        bars = []
        first = 0
        for number, (bar, (slots, owners)) in enumerate(zip(self.chart.bars, self._slots_by_bar)):
            passing = [between.get(first + place) for place in range(len(bar))] if between else []
            choice = (number, *replacements[slots], *passing)
            if choice not in self._new_bars:
                with_passing = tuple(held if new is None else Held(new, held.beats) for held, new in zip(bar, passing))
                self._new_bars[choice] = self._new_bar(with_passing or bar, owners, replacements[slots])
            bars.append(self._new_bars[choice])
            first += len(bar)
        return self._rewriter(replace(self.chart, bars=tuple(bars)))
