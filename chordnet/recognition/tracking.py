"""From the odds of a beat at each tick to the times of the beats."""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.inference import chain
from chordnet.recognition.decoders.bars import Count, Pulse
from chordnet.recognition.decoders.crf import Switches
from chordnet.recognition.frontends.onsets import TICK_RATE, TICKS
from chordnet.recognition.hints import Hints
from chordnet.recognition.spans import averaged

CLEAR_BEAT = 1.0  # The log-odds above which a beat shows that there is music.
_SLOWEST, _FASTEST = 45, 225  # Beats a minute.
_USUAL_TEMPO = 115
# These are set by judgement. Values to either side did no better on the validation clips.
_BONUS = 2.0  # A beat is worth taking at odds of less than even, as a pulse must go on somewhere.
_CHANGE = 2.0  # What a tick gains where the chord is sure to change.
_ODD_TEMPO = 1.0  # The cost of a second at twice or half the usual tempo.
_RIGIDITIES = (150.0, 25.0)  # Of a band, and of a singer with a pianist.
_JUMP = 20.0
_HOLD = 2.0  # The cost of a beat at twice or half the song's own usual length.
_SWITCH = -7.0  # The log-weight of a change of triad from one frame to the next.
_SOONEST = 1e-3  # A beat is never at 0, so that a span comes before it.
_SLACK = 0.08  # How far a band may stray from a tempo that is given.


def ticks_at(seconds: np.ndarray, ticks: int) -> np.ndarray:
    return np.rint(seconds * TICK_RATE).astype(int).clip(0, ticks - 1)


def _lengths(slowest: float, fastest: float) -> range:
    return range(math.floor(60 * TICK_RATE / fastest), math.ceil(60 * TICK_RATE / slowest) + 1)


def _tracked(gains: np.ndarray, bpm: float | None) -> list[np.ndarray]:
    """Return the likeliest beats, and then those at tempos that a musician might count instead.

    A first pass finds the song's usual tempo. A second keeps it from doubling or halving, and allows for rubato.
    """
    from chordnet.recognition.decoders.beats import best_beats, changes_of_length

    def best(lengths: range, by_length: np.ndarray, rigidities: tuple[float, ...]) -> np.ndarray:
        tried = [best_beats(gains, lengths, by_length, changes_of_length(lengths, own, _JUMP)) for own in rigidities]
        return max(tried, key=lambda beats: beats.score).ticks

    def near(tempo: float, slack: float) -> np.ndarray:
        lengths = _lengths(tempo / (1 + slack), tempo * (1 + slack))
        return best(lengths, -4 * np.abs(np.log(np.array(lengths) * tempo / 60 / TICK_RATE)), _RIGIDITIES)

    if bpm is not None:
        return [near(bpm, _SLACK)]
    lengths = _lengths(_SLOWEST, _FASTEST)
    seconds = np.array(lengths) / TICK_RATE
    by_tempo = -_ODD_TEMPO * seconds * np.log2(seconds * _USUAL_TEMPO / 60) ** 2
    ticks = best(lengths, by_tempo, _RIGIDITIES[:1])
    if len(ticks) < 4:
        return [ticks]
    gaps = np.diff(ticks)
    usual = np.median(gaps.repeat(gaps))
    octaves = np.abs(np.log2(np.array(lengths) / usual))
    likeliest = best(lengths, by_tempo - _HOLD * ((octaves - 0.3) / 0.7).clip(0, 1), _RIGIDITIES)
    others = (60 * TICK_RATE / usual * ratio for ratio in (2, 1 / 2, 3 / 2, 2 / 3))
    return [likeliest, *(near(tempo, 1.5 * _SLACK) for tempo in others if 1.1 * _SLOWEST < tempo < _FASTEST / 1.05)]


def _changes(triads: np.ndarray, ticks: int) -> np.ndarray:
    """Return how much the chords' probabilities move at each tick."""
    moved = np.abs(np.diff(triads, axis=0, prepend=triads[:1])).sum(1) / 2
    return np.interp(np.arange(ticks), TICKS * (np.arange(len(moved)) - 0.5), moved)


def _pulse(beats: np.ndarray, odds: Tensor, triads: Tensor, edges: np.ndarray, changes: np.ndarray) -> Pulse:
    cuts = np.concatenate([[0], beats, edges[-1:]])
    shapes = averaged(triads, edges, cuts).sqrt()
    return Pulse(beats, odds[ticks_at(beats, len(odds))], 1 - (shapes[1:] * shapes[:-1]).sum(-1), changes)


def pulses(
    odds: Float[Tensor, "tick 2"], triads: Float[Tensor, "time triad"], edges: np.ndarray, hints: Hints
) -> list[Pulse]:
    """Return ways of tapping along, from where the music starts to just after it ends. Silence has none."""
    from chordnet.recognition.decoders.beats import refined

    end = float(edges[-1])
    of_beat = odds[:, 0].numpy()
    music = np.concatenate([edges[:-1][triads[:, -1].numpy() < 0.5], np.flatnonzero(of_beat > CLEAR_BEAT) / TICK_RATE])
    if not len(music):
        return []
    ways = []
    for ticks in _tracked(of_beat + _BONUS + _CHANGE * _changes(triads.numpy(), len(odds)), hints.bpm):
        beats = refined(ticks, of_beat) / TICK_RATE
        first = max(0, np.searchsorted(beats, music.min() + 0.2) - 1)
        beats = beats[first : np.searchsorted(beats, music.max()) + 1]
        ways.append(beats[beats < end].clip(min(_SOONEST, end / 2)))
    path = chain.viterbi(*Switches(torch.tensor(_SWITCH)).chain(triads.clamp_min(1e-9).log()[None])).path[0]
    changes = edges[1:-1][path.diff().numpy() != 0]
    return [_pulse(beats, odds, triads, edges, changes) for beats in ways if len(beats) > 1]


def starting_at(count: Count, downbeat: float, end: float) -> Count:
    """Start the first bar at this time. If it is far from every beat, the off-beats were tracked, and all of them move.

    The later bar lines move too, until they are found anew after an odd bar. Earlier beats are counted back from it.
    """
    period = float(np.median(np.diff(count.beats)))
    before = np.arange(count.beats[0], downbeat - 2 * period, -period)[:0:-1]
    after = np.arange(count.beats[-1], downbeat + 2 * period, period)[1:]
    beats = np.concatenate([before, count.beats, after])
    numbers = np.arange(len(beats))
    heard = (numbers - len(before)).clip(0, len(count.beats) - 1)
    places = (count.places[heard] + numbers - len(before) - heard) % count.length
    offset = float(np.interp(downbeat, beats, numbers)) % 1
    if 0.25 < offset < 0.75:
        beats = np.interp(numbers + offset, [*numbers, len(beats)], [*beats, beats[-1] + period])
    first = int(np.abs(beats - downbeat).argmin())
    beats[first] = max(downbeat, _SOONEST)
    odd_bars = np.flatnonzero(((places[first] + numbers - first) % count.length != places)[first:])
    stop = first + odd_bars[0] if len(odd_bars) else len(places)
    places[:stop] = (numbers[:stop] - first) % count.length
    inside = (beats >= _SOONEST) & (beats < end)
    return count._replace(beats=beats[inside], places=places[inside]) if inside.sum() > 1 else count
