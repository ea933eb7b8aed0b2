"""A model's door: cutting a chart into slots, and putting chosen chords back as a player would write them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import backends
from chordnet.inference.precision import to_device
from chordnet.inference.semiring import pick
from chordnet.progression.colours import describe
from chordnet.progression.model import ProgressionModel
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.progression import Held, Progression, merged

MAX_MODEL_BARS = 2048
MAX_DRAWN_SLOTS = 2_000_000
CONTEXT = 32


@contextmanager
def composing() -> Iterator[None]:
    """Mark a question about one chart. It needs no gradients, and may be all that a process asks of its model."""
    with torch.no_grad(), backends.briefly():
        yield


def generator_for(seed: int | None) -> torch.Generator:
    generator = torch.Generator()
    if seed is None:
        generator.seed()
    elif not 0 <= seed < 2**63:
        raise ChordnetError(f"the seed must be a whole number from 0 up, not {seed}")
    return generator if seed is None else generator.manual_seed(seed)


def check_size(bars: int, slots: int, draws: int = 1) -> None:
    if not 1 <= bars <= MAX_MODEL_BARS:
        raise ChordnetError(f"a model takes 1 to {MAX_MODEL_BARS:,} bars, not {bars:,}")
    if not 1 <= draws <= MAX_DRAWN_SLOTS // max(slots, 32):
        raise ChordnetError(
            f"ask for 1 to {MAX_DRAWN_SLOTS // max(slots, 32):,} progressions of this length, not {draws:,}"
        )


def sounding(model: ProgressionModel) -> Float[Tensor, "chord"]:
    """Return log-weights that rule out ``N``, which nobody wants composed for them."""
    return torch.where(model.substitution.sounding, 0, -math.inf)


def written(
    model: ProgressionModel, drawn: Int[Tensor, "row time"], key: Key, generator: torch.Generator | None
) -> list[list[Chord]]:
    """Turn indices into chords in a key. Given a generator, a model that knows colours adds one to each chord."""
    drawn, count = drawn.cpu(), 1
    if model.colours and generator:
        described, time = describe(model.vocabulary), drawn.shape[1]
        changes = torch.cat([drawn[:, 1:] != drawn[:, :-1], torch.ones(len(drawn), 1, dtype=torch.bool)], 1)
        # A chord keeps one colour for as long as it is held: the one that its last slot draws.
        last = torch.where(changes, torch.arange(time), time).flip(1).cummin(1)[0].flip(1)
        own, following = (
            to_device(described[row], model.device) for row in (drawn, drawn.gather(1, (last + 1).clamp_max(time - 1)))
        )
        log_probs, count = model.colours(own, following, int(key.minor)).cpu(), len(model.colours.chords)
        drawn = drawn * count + pick(log_probs, torch.rand(drawn.shape, generator=generator)).gather(1, last)

    def chord(number: int) -> Chord:
        plain = model.vocabulary[number // count]
        if model.colours and generator and plain:
            plain = replace(plain, degrees=model.colours.chords[number % count].degrees)
        return key.spell(plain.transposed(key.tonic))

    chords = {number: chord(number) for number in drawn.unique().tolist()}
    return [[chords[number] for number in row] for row in drawn.tolist()]


class Slotted:
    """A chart as a model sees it: in C, in the chart's mode and metre, a chord to a slot."""

    def __init__(self, model: ProgressionModel, chart: Progression, key: Key | None = None) -> None:
        self.key = key or chart.tonality
        self.chart, self.model = replace(chart, key=self.key), model.conditioned(self.key.minor, chart.metre)
        self.per_bar = self.model.slots_per_bar
        check_size(len(chart.bars), 1)
        self.owners = self.chart.slot_chords(self.per_bar)
        check_size(-(-len(self.owners) // self.per_bar), 1)
        self.slots = self.chart.slots(self.per_bar)
        self.chords = self.chart.chords
        self.bar_of = [number for number, bar in enumerate(chart.bars, 1) for _ in bar]

    @property
    def spans(self) -> list[tuple[int, int, int]]:
        """For each written chord that a slot starts on: its index, its first slot, and the slot after its last."""
        runs = [
            (owner, [slot for slot, _ in run]) for owner, run in groupby(enumerate(self.owners), lambda pair: pair[1])
        ]
        return [(owner, slots[0], slots[-1] + 1) for owner, slots in runs]

    def context_start(self, slot: int) -> int:
        """Return where to begin a row that has at least 32 slots before this one, and the model's phase."""
        return max(0, slot - CONTEXT) // self.model.period * self.model.period

    def rewritten(self, replacements: Sequence[Chord | None]) -> Progression:
        """Return the chart with a new chord in each slot that is not None. All else stays as it was typed."""
        length, new = self.chart.metre.beats / self.per_bar, dict[int, list[Chord | None]]()
        for owner, chord in zip(self.owners, replacements):
            new.setdefault(owner, []).append(chord)
        bars, index = [], 0
        for bar in self.chart.bars:
            held, at = list[Held](), 0 * length
            for chord, beats in bar:
                if any(other is not None for other in new.get(index, ())):
                    cuts = [at, *((math.ceil(at / length) + n) * length for n in range(1, len(new[index]))), at + beats]
                    chords = [chord if other is None else other for other in new[index]]
                    held += merged(Held(c, stop - start) for c, start, stop in zip(chords, cuts, cuts[1:]))
                else:
                    held.append(Held(chord, beats))
                at, index = at + beats, index + 1
            bars.append(tuple(held))
        return replace(self.chart, bars=tuple(bars))
