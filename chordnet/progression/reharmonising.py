"""Other chords for those in a chart: ones that sound like them (Equation 3), and that fit the context."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.progression.slots import CONTEXT, Slotted, check_size, generator_for, sounding, written
from chordnet.theory.chord import Chord
from chordnet.theory.progression import Progression

# The λ of the paper's Table 2. A model's own λ is tuned for smoothing, and is too strict to suggest anything.
LIKENESS = 1.3


class Substitute(NamedTuple):
    """``context`` is the chord's probability there given the rest, and ``share`` that weighed by likeness."""

    chord: Chord
    share: float
    context: float
    distance: float


class Substitutes(NamedTuple):
    bar: int
    chord: Chord
    ranked: list[Substitute]


def _alternatives(slotted: Slotted) -> tuple[Float[Tensor, "slot chord"], Float[Tensor, "slot chord"]]:
    """Return distances from each slot's chord, and log-weights on the chords that are really other than it."""
    model, distinct = slotted.model, list(dict.fromkeys(slotted.slots))
    distances = model.substitution.distances(distinct).T.detach()
    families = [chord.simplified().sound for chord in model.vocabulary]
    same = torch.tensor([[own == other for other in families] for own in (c.simplified().sound for c in distinct)])
    rows = [distinct.index(chord) for chord in slotted.slots]
    return distances[rows], (sounding(model) - LIKENESS * distances).masked_fill(same.to(model.device), -math.inf)[rows]


def substitutes(slotted: Slotted, top: int = 5, bar: int | None = None) -> list[Substitutes]:
    """Rank replacements for every chord, or for those of one bar."""
    if top < 1 or (bar is not None and not 1 <= bar <= len(slotted.chart.bars)):
        raise ChordnetError(f"ask for one or more chords, in a bar from 1 to {len(slotted.chart.bars)}")
    model, (distances, alternatives) = slotted.model, _alternatives(slotted)
    weights, found = model.weights([slotted.slots])[0], []
    named = written(model, torch.arange(len(model.vocabulary))[None], slotted.key, None)[0]
    spans = [span for span in slotted.spans if slotted.slots[span[1]] and bar in (None, slotted.bar_of[span[0]])]
    for first in sorted({slotted.context_start(start) for _, start, _ in spans}):
        group = [span for span in spans if slotted.context_start(span[1]) == first]
        rows = weights[first : group[-1][2] + CONTEXT].repeat(len(group), 1, 1)
        for row, (_, start, stop) in zip(rows, group):
            row[start - first : stop - first] = 0
        for posterior, (owner, start, stop) in zip(model.marginals(rows), group):
            context = posterior[start - first : stop - first].mean(0)
            shares = (context.log() + alternatives[start]).softmax(0)
            best: dict[str, Substitute] = {}
            for i in shares.argsort(descending=True)[: 20 * top].tolist():
                best.setdefault(
                    str(named[i]), Substitute(named[i], shares[i].item(), context[i].item(), distances[start, i].item())
                )
            ranked = [one for one in best.values() if one.share > 0][:top]
            found.append(Substitutes(slotted.bar_of[owner], slotted.chords[owner].chord, ranked))
    return found


def reharmonise(slotted: Slotted, amount: float, n: int = 1, seed: int | None = None) -> list[Progression]:
    """Return charts in which, on average, this share of the slots has changed. The last chord stays."""
    if not 0 <= amount <= 1:
        raise ChordnetError(f"the amount must be between 0 and 1, not {amount}")
    check_size(1, len(slotted.slots), n)
    model, generator = slotted.model, generator_for(seed)
    free = torch.tensor(
        [bool(chord) and owner != slotted.owners[-1] for chord, owner in zip(slotted.slots, slotted.owners)]
    )
    if not amount or not free.any():
        return [slotted.chart] * n
    free = free.to(model.device)
    original, alternatives = (
        model.weights([slotted.slots])[0],
        _alternatives(slotted)[1].masked_fill(~free[:, None], -math.inf),
    )
    other = alternatives.isfinite()
    low, high = -15.0, 45.0
    for _ in range(11):  # The expected change rises with the reward for changing.
        reward = (low + high) / 2
        weights = torch.where(other, alternatives + reward, original)[None]
        low, high = (
            (reward, high) if (model.marginals(weights)[0] * other).sum() < amount * free.sum() else (low, reward)
        )
    drawn = model.draw(weights, n, generator)[0]
    changed = other.T.gather(0, drawn).tolist()
    rows = written(model, drawn, slotted.key, generator)
    return [slotted.rewritten([chord if new else None for chord, new in zip(*pair)]) for pair in zip(rows, changed)]
