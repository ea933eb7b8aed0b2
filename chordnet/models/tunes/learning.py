"""Learning a library of forms: find those of each training row, and weigh each by how well it serves the other rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.models.protocol import Excerpts
from chordnet.models.tunes.forms import SHORTEST_COPY, Copy, Form
from chordnet.models.tunes.guide import COPY_SCORES, Guide, Row, slot_costs
from chordnet.models.tunes.library import ENDING_BARS, FITS, MOST_COPIES, NO_REPEATS, Library, Template, fitted
from chordnet.theory.corpus import Tune
from chordnet.theory.styles import METRES, slots_in

_GRID = 2  # Copies start and stop on these slots.
_LONGEST_ROW = 320
_MOST_ROWS = 6000
_PRICES = (2, 5, 10, 20)  # Of a copy, in nats. Each gives a form, from the most detailed to the plainest.
_NEVER = 1e9
_STEPS = 60
_DECAY = 0.15
# What copying saves up to each point of the grid, by fidelity, shift and distance on the grid.
Savings = Float[np.ndarray, "fidelity shift distance point"]


class _Example(NamedTuple):
    chords: Row
    whole: bool
    per_bar: int
    tune: int


def _savings(row: Row, costs: np.ndarray, moved: np.ndarray) -> Savings:
    time = len(row) // _GRID * _GRID
    slots = np.arange(time)
    originals = row[(slots - np.arange(0, time, _GRID)[:, None]).clip(0)]
    matches = (moved[:, originals] == row[:time]).astype(np.intp)
    by_slot = COPY_SCORES.astype(np.float32)[:, matches] + slot_costs(costs, row)[:time].astype(np.float32)
    return np.pad(by_slot.cumsum(-1)[..., _GRID - 1 :: _GRID], ((0, 0), (0, 0), (0, 0), (1, 0)))


def _oddness(slots: np.ndarray | int) -> np.ndarray:
    """Return, in nats, how much rarer a start or a distance of so many slots is than one of whole phrases."""
    return 0.7 * (slots % 8 > 0) + 1.2 * (slots % 4 > 0)  # type: ignore[return-value]


def best_form(savings: Savings, price: float) -> Form:
    """Return the copies that save most, less their prices, by dynamic programming over where each stops."""
    _, shifts, points, _ = savings.shape
    distances = _GRID * np.arange(points)
    prices = price + np.array([0, 0.7])[:, None, None] + 2.5 * (np.arange(shifts) > 0)[:, None]
    prices = prices + _oddness(distances) + 0.7 * (distances % 16 > 0) - 1e-3 * distances  # The furthest wins a tie.
    prices[..., 0] = _NEVER
    prices[:, 0, 1:2] = _NEVER  # The chain itself can hold a chord, or rock between two.

    best: list[tuple[float, Form]] = [(0, ())]
    under_way = np.full(prices.shape, -_NEVER)
    starts = np.zeros(prices.shape, int)
    for point in range(points):
        slot = _GRID * point
        beginning = np.where(distances <= slot, best[-1][0] - prices - savings[..., point] - _oddness(slot), -_NEVER)
        starts[beginning > under_way] = point
        under_way = np.maximum(beginning, under_way)
        totals = under_way + savings[..., point + 1] - 0.7 * ((slot + _GRID) % 4 > 0)
        fidelity, shift, distance = choice = tuple(map(int, np.unravel_index(totals.argmax(), totals.shape)))
        copy = Copy(_GRID * int(starts[choice]), slot + _GRID, _GRID * distance, shift, fidelity)
        is_better = totals[choice] > best[-1][0] and copy.stop - copy.start >= SHORTEST_COPY
        best.append((totals[choice], (*best[starts[choice]][1], copy)) if is_better else best[-1])
    return best[-1][1]


class _Trial(NamedTuple):
    """Rows of one kind, and how likely each is in each form that the templates give them, up to a factor."""

    likelihoods: Float[Tensor, "row candidate"]
    template: Tensor
    fit: Tensor
    unlikeness: Float[Tensor, "candidate 2"]


def _gains(forms: Sequence[Form], savings: Sequence[Savings]) -> Float[Tensor, "row form"]:
    numbers: dict[Copy, int] = {}
    members = [numbers.setdefault(copy, len(numbers)) for form in forms for copy in form]
    owners = [number for number, form in enumerate(forms) for _ in form]
    start, stop, distance, shift, fidelity = np.array(list(numbers), dtype=int).reshape(-1, len(Copy._fields)).T
    way = (fidelity, shift, distance // _GRID)
    by_copy = torch.tensor(np.array([row[(*way, stop // _GRID)] - row[(*way, start // _GRID)] for row in savings]))
    return torch.zeros(len(savings), len(forms)).index_add(1, torch.tensor(owners).long(), by_copy[:, members])


class _Learner:
    def __init__(self, examples: list[_Example], costs: np.ndarray, moved: np.ndarray) -> None:
        self.examples = examples
        self.costs = costs
        self.moved = moved
        self.finders: dict[Template, set[int]] = defaultdict(set)
        self.kinds: dict[tuple[int, bool, int], list[int]] = defaultdict(list)
        for number, (chords, whole, per_bar, tune) in enumerate(examples):
            self.kinds[len(chords), whole, per_bar].append(number)
            savings = self._savings(number)
            for form in {best_form(savings, price) for price in _PRICES}:
                if len(form) <= MOST_COPIES:
                    self.finders[Template(form, len(chords), whole, per_bar)].add(tune)
        self.templates = list(self.finders)

    def _savings(self, number: int) -> Savings:
        return _savings(self.examples[number].chords, self.costs, self.moved)

    def trial(self, time: int, whole: bool, per_bar: int) -> _Trial:
        """A template that just one tune has is no evidence for itself, and is left out for that tune."""
        rows = self.kinds[time, whole, per_bar]
        candidates = [
            (form, n, fit) for n, template in enumerate(self.templates) for form, fit in fitted(template, time)
        ]
        forms, numbers, fits = zip(*candidates, ((), len(self.templates), NO_REPEATS))
        gains = _gains(forms, [self._savings(row) for row in rows])
        origins = [self.templates[number] for number in numbers[:-1]]
        only_finder = [min(self.finders[origin]) if len(self.finders[origin]) == 1 else -1 for origin in origins]
        tunes = torch.tensor([self.examples[row].tune for row in rows])
        gains[tunes[:, None] == torch.tensor([*only_finder, -1])] = -torch.inf
        unlikeness = [(origin.whole != whole, origin.per_bar != per_bar) for origin in origins]
        likelihoods = (gains - gains.amax(1, keepdim=True)).clamp_min(-50).exp()
        return _Trial(
            likelihoods, torch.tensor(numbers), torch.tensor(fits), torch.tensor([*unlikeness, (0, 0)]).float()
        )


@torch.enable_grad()
def _weighed(trials: Sequence[_Trial], templates: int) -> list[Tensor]:
    by_template, by_fit, by_unlikeness = logits = [torch.zeros(n, requires_grad=True) for n in (templates, FITS, 2)]
    optimiser = torch.optim.Adam(logits, 0.25)
    for _ in range(_STEPS):
        loss = _DECAY * sum(values.square().sum() for values in logits)
        with_plain_form = torch.nn.functional.pad(by_template, (0, 1))
        for trial in trials:
            prior = (with_plain_form[trial.template] + by_fit[trial.fit] + trial.unlikeness @ by_unlikeness).softmax(0)
            loss = loss - (trial.likelihoods @ prior).log().sum()
        optimiser.zero_grad()
        loss.backward()  # type: ignore[union-attr]
        optimiser.step()
    return [values.detach() for values in logits]


def learn_forms(library: Library, guide: Guide, train: Excerpts, moved: np.ndarray) -> None:
    chords = train.rows.ids.clamp_max(moved.shape[1] - 1).numpy()
    known = zip(chords, *(values.tolist() for values in (train.lengths, train.whole, train.metre, train.tune)))
    examples = [_Example(row[:time], bool(whole), slots_in(METRES[metre]), n) for row, time, whole, metre, n in known]
    guide.learn([example.chords for example in examples if example.whole] or [example.chords for example in examples])
    usable = [example for example in examples if 2 * SHORTEST_COPY <= len(example.chords) <= _LONGEST_ROW]
    if not usable:
        return
    learner = _Learner(usable[:_MOST_ROWS], guide.costs(), moved)
    by_template, by_fit, by_unlikeness = _weighed(
        [learner.trial(*kind) for kind in learner.kinds], len(learner.templates)
    )
    kept = by_template.argsort(descending=True, stable=True)[: len(library.origins)]
    library.hold([learner.templates[number] for number in kept], by_template[kept], by_fit, by_unlikeness)


def count_endings(tunes: Sequence[Tune]) -> list[int]:
    """Count the marked sections that repeat their latest namesake but for an ending of each of ENDING_BARS."""
    counts = [0] * len(ENDING_BARS)
    for tune in tunes:
        bars = [[chord.simplified().sound for chord, _ in bar] for bar in tune.progression.bars]
        latest: dict[str, list] = {}
        for section in tune.sections:
            playing = bars[section.first : section.stop]
            before = latest.get(section.material, [])
            latest[section.material] = playing
            if len(before) == len(playing) >= 2 * ENDING_BARS[-1]:
                fitting = [
                    playing[: section.bars - ending] == before[: section.bars - ending] for ending in ENDING_BARS
                ]
                if any(fitting):
                    counts[fitting.index(True)] += 1
    return counts


def count_changes(train: Excerpts, chords: int) -> Int[Tensor, "mode chord chord"]:
    before = train.rows.ids[:, :-1]
    after = train.rows.ids[:, 1:]
    steps = (train.minor[:, None] * chords + before) * chords + after
    is_known = (before < chords) & (after < chords)
    return steps[is_known].bincount(minlength=2 * chords**2).view(2, chords, chords)
