"""Bar lines and metre: a chain over each beat's place in its bar, and the choice among ways of counting a song."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from chordnet.inference import chain
from chordnet.theory.beat_grid import BeatGrid, beats_in_bar

_ODD_BAR = -9.0  # A bar that is cut short, or has a beat too many, in nats.
_HALF_BAR = -7.0
_FACTS = 17
_PRIOR_FACTS = [2, 3, -2]  # The pace, its square, and being in three.


class Pulse(NamedTuple):
    """One way of tapping along, with what was heard at each of its beats."""

    beats: np.ndarray
    odds: Float[Tensor, "beat 2"]  # The network's log-odds of a beat, and of a downbeat.
    change: Float[Tensor, "beat"]  # The chance of a new chord.
    changes: np.ndarray  # The seconds at which the triads change, whatever the beats.

    @property
    def evidence(self) -> Float[Tensor, "beat 3"]:
        nearby = functional.avg_pool1d(self.change[None], 9, 1, 4)[0]
        return torch.stack([self.odds[:, 1], self.change, self.change - nearby], -1)


class Count(NamedTuple):
    """A pulse in bars of so many beats. ``places`` are from 0, and ``facts`` say how well it fits."""

    beats: np.ndarray
    places: np.ndarray
    length: int
    facts: Float[Tensor, "fact"]


def _moves(length: int) -> Float[Tensor, "place place"]:
    moves = torch.full((length, length), -math.inf)
    moves[1:, 0] = _ODD_BAR
    moves[-1, -1] = _ODD_BAR
    if length % 2 == 0:
        moves[length // 2 - 1, 0] = _HALF_BAR
    places = torch.arange(length)
    moves[places, (places + 1) % length] = 0
    return moves


def _facts(pulse: Pulse, places: np.ndarray, length: int, score: float, tempos: Sequence[Pulse]) -> Tensor:
    """Return how strong the beats and the bar lines are, how fast they go, and how the chords keep to them.

    A slow count has only strong beats, so it is also asked how many it misses of those that the others have.
    """

    def sureness(own: Pulse) -> np.ndarray:
        """Return the chance of each beat, and of its being a downbeat."""
        return own.odds.sigmoid().cumprod(1).numpy().T

    period = float(np.diff(pulse.beats).mean())
    pace = math.log2(period / 0.5)
    starts = places == 0
    bars = len(places) / length
    beat, downbeat = sureness(pulse)
    most_beats, most_downbeats = np.max([(sureness(other) ** 2).sum(1) for other in tempos], 0) + 1e-3
    of_beats = [4 * beat.mean(), 4 * (beat**2).sum() / most_beats, pace, pace**2]
    unevenness = [20 * np.log(np.diff(pulse.beats)).std(), 10 * ((np.diff(places) - 1) % length > 0).sum() / (bars + 1)]
    found = (downbeat[starts] ** 2).sum() / most_downbeats
    of_bars = [score / (period * len(places)), 4 * downbeat[starts].sum() / bars, 4 * found]
    changes_in_bar = math.log2((len(pulse.changes) + 0.5) / (bars + 0.5))
    # However early the players come in, true bars have their changes at one or two places.
    turns = np.exp(2j * np.pi * np.interp(pulse.changes, pulse.beats, starts.cumsum() + places / length))
    regularity = [4 * abs((turns**times).sum()) / (len(turns) + 1) for times in (1, 2, length)]
    of_chords = [changes_in_bar, changes_in_bar**2 / 4, 2 * turns.real.sum() / (len(turns) + 1), *regularity]
    facts = [*of_beats, *of_bars, *of_chords, *unevenness, length == 3, pulse is tempos[0]]
    return torch.tensor(facts, dtype=torch.float32)


def _log_prior(grids: Sequence[BeatGrid]) -> Float[Tensor, "3"]:
    """Return how these songs' tempos and metres are spread, as weights for the facts that bear on that."""
    paces = np.log2([120 / grid.tempo for grid in grids])
    variance = paces.var() + 1 / len(paces)
    waltzes = sum(beats_in_bar(grid.metre) == 3 for grid in grids)
    odds_of_waltz = (waltzes + 1) / (len(grids) - waltzes + 1)
    return torch.tensor([paces.mean() / variance, -0.5 / variance, math.log(odds_of_waltz)], dtype=torch.float32)


class Bars(nn.Module):
    """Until it is fitted, it keeps the tracker's first pulse, in the metre whose bar lines fit that best."""

    def __init__(self) -> None:
        super().__init__()
        self.downbeat = nn.Linear(3, 1)
        self.downbeat.weight.data = torch.tensor([[1.0, 0.0, 2.0]])
        self.downbeat.bias.data.zero_()
        self.preference = nn.Parameter(torch.zeros(_FACTS))
        self.preference.data[[4, -2, -1]] = torch.tensor([1.0, -0.1, 5.0])

    @torch.no_grad()
    def expect(self, real: Sequence[BeatGrid], fitted_to: Sequence[BeatGrid]) -> None:
        """Rendered music has more waltzes and extreme tempos than real music, so exchange one prior for the other."""
        self.preference[_PRIOR_FACTS] += _log_prior(real) - _log_prior(fitted_to)

    def counts(self, pulses: Sequence[Pulse], lengths: Sequence[int]) -> list[Count]:
        """Return each pulse with its best bar lines, for each of these numbers of beats in a bar."""
        ways = []
        for pulse in pulses:
            odds = self.downbeat(pulse.evidence).clamp(-4, 4)
            for length in lengths:
                best = chain.viterbi(torch.zeros(length), _moves(length), functional.pad(odds[None], (0, length - 1)))
                ways.append((pulse, length, best))
        scores = torch.cat([best.score for *_, best in ways]).tolist()
        counts = []
        for (pulse, length, best), score in zip(ways, scores):
            places = best.path[0].numpy()
            counts.append(Count(pulse.beats, places, length, _facts(pulse, places, length, score, pulses)))
        return counts

    def decode(self, pulses: Sequence[Pulse], lengths: Sequence[int]) -> Count:
        counts = self.counts(pulses, lengths)
        return counts[int((torch.stack([count.facts for count in counts]) @ self.preference).argmax())]
