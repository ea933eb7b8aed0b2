"""Choosing the details of chords whose roots and families are settled: their colours and basses, and passing chords.

Chords here are in C, and a family is a number among the 97.
"""

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property
from itertools import accumulate

import numpy as np
import torch
from jaxtyping import Bool, Float

from chordnet.models.details import PALETTES, UNKNOWN_COLOUR, Details
from chordnet.models.details.events import LAST_BEAT, entrances, inner_beats
from chordnet.models.details.terms import Change, sounding_changes
from chordnet.theory.chord import FAMILIES, FAMILY_CHORDS, NO_FAMILY, QUALITIES, Chord, family_number
from chordnet.theory.gap import FREE, Gap
from chordnet.theory.key import SCALES
from chordnet.theory.pitch import degree_semitones, pitch_class
from chordnet.theory.progression import Metre, Progression
from chordnet.theory.styles import metre_number

# Among triads, a composed colour counts again by this power of its probability. And since the model knows only the next
# chord, an inversion there is so many times likelier if it is reached by step.
_SHARPENING = 0.5
_FOR_A_BASS_LINE = 4
_RAREST_DETAIL = 0.02  # Beside the likeliest. Nobody wants a rarer one composed for them.
_RAREST_PASSING_CHORD = 0.4
_ROOT_POSITION = (1.0, *[0.0] * 11)
_APPROACHES = {("7", 7), ("7", 1), ("min7", 1), ("dim7", 11)}  # With their semitones above the next root.
_RAREST_PALETTE = 0.2
_PLAIN = {QUALITIES[name] for name in ("maj", "min", "dim")} | {chord.degrees for chord in FAMILY_CHORDS}


class Lottery:
    """Draws a number by its weight, from among those that are at least ``rarest`` times the largest."""

    def __init__(self, weights: np.ndarray, rarest: float = 0.0) -> None:
        self.numbers = np.flatnonzero((weights > 0) & (weights >= rarest * weights.max())).tolist()
        self.running = list(accumulate(weights[self.numbers].tolist()))

    def draw(self, chance: random.Random) -> int:
        return self.numbers[bisect_right(self.running, chance.random() * self.running[-1], hi=len(self.running) - 1)]


def is_plain(chord: Chord) -> bool:
    return chord.bass == "1" and chord.degrees in _PLAIN


def _is_near(first: int, second: int) -> bool:
    """Say whether two pitch classes are a tone apart or less."""
    return (first - second + 2) % 12 <= 4


@cache
def _bass_sense(earlier: int, root: int, later: int, for_a_line: float) -> tuple[float, ...]:
    """Weigh each bass above the root. It must be reached and left by step, or else be the dominant, under ii or IV.

    A chord over its fifth is unstable, and must lean on the next chord's root.
    """
    weights = [1.0]
    for interval in range(1, 12):
        bass = (root + interval) % 12
        is_left_well = bass == later if interval == 7 else _is_near(bass, later)
        is_suspended_dominant = bass == 7 and root in (2, 5) and later in (0, 7)
        weights.append(for_a_line if _is_near(bass, earlier) and is_left_well else float(is_suspended_dominant))
    return tuple(weights)


def following_families(families: Sequence[int]) -> list[int]:
    """Return, for each, the next that differs from it."""
    following = [NO_FAMILY] * len(families)
    for index in range(len(families) - 2, -1, -1):
        is_held = families[index + 1] == families[index]
        following[index] = following[index + 1] if is_held else families[index + 1]
    return following


def preceding_families(families: Sequence[int]) -> list[int]:
    return following_families(families[::-1])[::-1]


class Detailer:
    """The details for a new tune or, given a chart, for more chords in that chart."""

    def __init__(self, details: Details, minor: bool, metre: Metre, per_bar: int, chart: Progression | None = None):
        self.details = details
        self.device = details.palette.device
        self.minor = torch.tensor(int(minor), device=self.device)
        self.metre = metre
        self.per_bar = per_bar
        self.adds_tensions = True
        self.is_new_tune = chart is None
        self.novelty = float(details.log_novelty.exp())
        self.played: dict[Change, list[Chord]] = defaultdict(list)
        if chart:
            self.shares = details.palettes(chart, per_bar).numpy()
            for _, chord, change in sounding_changes(list(entrances(chart, per_bar))):
                self.played[change].append(chord)
        else:
            self.shares = details.palette.softmax(0).cpu().numpy()
        self.palettes = Lottery(self.shares, _RAREST_PALETTE)
        self._lotteries: dict[tuple, Lottery] = {}
        self._scale = SCALES[minor]
        self._sensible: dict[int, np.ndarray] = {}
        self._chords: dict[tuple[int, int], Chord] = {}

    def _tensor(self, numbers: int | Sequence[int]) -> torch.Tensor:
        return torch.tensor(numbers, device=self.device)

    @cached_property
    def _tables(
        self,
    ) -> tuple[Float[np.ndarray, "this next palette colour"], Float[np.ndarray, "this next palette 12"]]:
        """The probabilities of the colours and the basses of a change that has not been played yet."""
        families = self._tensor(range(len(FAMILY_CHORDS)))
        context = (*torch.meshgrid(families[:NO_FAMILY], families, indexing="ij"), self.minor)
        colours = self.details.colour_log_probs(*context).exp().cpu().numpy()
        basses = self.details.bass_log_probs(*context).exp().cpu().numpy()
        if self.is_new_tune:  # Some palettes stand for transcribers who never write a bass.
            basses[:] = (self.shares @ basses)[:, :, None]
        return colours, basses

    def _ways(self, change: Change) -> Float[np.ndarray, "palette colour bass"]:
        colours, basses = (table[change] for table in self._tables)
        ways = self.novelty * colours[:, :, None] * basses[:, None]
        before = self.played.get(change, [])
        for chord in before:
            ways[:, self.details.colour_of(chord)[0], degree_semitones(chord.bass)] += 1
        return ways / (self.novelty + len(before))

    def _chord(self, family: int, way: int) -> Chord:
        if (family, way) not in self._chords:
            colour, bass = divmod(way, 12)
            coloured = replace(FAMILY_CHORDS[family], degrees=self.details.colours.chords[colour].degrees)
            self._chords[family, way] = coloured.over(bass)
        return self._chords[family, way]

    def listed(self, gap: Gap, family: int) -> list[Chord]:
        return list({chord.sound: chord for chord in gap.candidates() if family_number(chord) == family}.values())

    def options(self, change: Change, gap: Gap) -> Float[np.ndarray, "palette option"]:
        """Return the probability of each chord of the family that the gap lists, or else of each colour and bass."""
        ways = self._ways(change)
        if gap.candidates():
            columns = []
            for chord in self.listed(gap, change[0]):
                colour, is_known = self.details.colour_of(chord)
                columns.append(ways[:, colour, degree_semitones(chord.bass)] * (1 if is_known else UNKNOWN_COLOUR))
            return np.array(columns).reshape(-1, PALETTES).T
        if gap.bass is not None:
            ways *= np.arange(12) == pitch_class(gap.bass - FAMILY_CHORDS[change[0]].root)
        return ways.reshape(PALETTES, -1)

    def probability(self, change: Change, gap: Gap) -> float:
        """Return the probability that a chord of this family has a detail that the gap allows."""
        return float(self.shares @ self.options(change, gap).sum(1))

    def given_next(self, chord: Chord) -> Float[np.ndarray, "next"]:
        """Return the probability of the chord's detail before each family."""
        colours, basses = (table[family_number(chord)] for table in self._tables)
        colour, _ = self.details.colour_of(chord)
        return (colours[..., colour] * basses[..., degree_semitones(chord.bass)]) @ self.shares

    def named(self, change: Change, gap: Gap = FREE) -> list[tuple[Chord, float]]:
        """Return what stands for a family, with its share: the gap's own chords, or the likeliest plain one."""
        weights = self.shares @ self.options(change, gap)
        if gap.candidates():
            return list(zip(self.listed(gap, change[0]), (weights / weights.sum()).tolist()))
        by_colour = weights.reshape(-1, 12).sum(1) * self._is_plain_colour
        return [(gap.over_bass(self._chord(change[0], 12 * int(by_colour.argmax()))), 1.0)]

    def usual(self, family: int) -> Chord:
        """Return the plain chord that a family is most often played as."""
        ((chord, _),) = self.named((family, NO_FAMILY))
        return chord

    @cached_property
    def _is_plain_colour(self) -> list[bool]:
        return [is_plain(chord) for chord in self.details.colours.chords]

    @cached_property
    def _is_of_triads(self) -> bool:
        return len(self.usual(0).degrees) == 3

    def _sensible_colours(self, family: int) -> Bool[np.ndarray, "colour 1"]:
        """Among sevenths there are no bare triads, and among triads none gains a note outside the key."""
        if family not in self._sensible:
            usual = self.usual(family)
            fewest_notes = 3 if self._is_of_triads else 4
            allowed = usual.pitch_classes | self._scale if self._is_of_triads else set(range(12))
            coloured = (replace(usual, degrees=colour.degrees) for colour in self.details.colours.chords)
            fits = [len(chord.degrees) >= fewest_notes and chord.pitch_classes <= allowed for chord in coloured]
            self._sensible[family] = (np.array(fits) & (self.adds_tensions | np.array(self._is_plain_colour)))[:, None]
        return self._sensible[family]

    def _lottery(self, basses: tuple[float, ...], change: Change, gap: Gap, palette: int) -> Lottery:
        weights = self.options(change, gap)[palette]
        if gap.candidates():
            return Lottery(weights)
        ways = weights.reshape(-1, 12) * self._sensible_colours(change[0])
        if self._is_of_triads:
            ways *= (ways.sum(1, keepdims=True) / ways.sum()) ** _SHARPENING
        if gap.bass is None:
            ways *= basses
        return Lottery(ways.ravel(), _RAREST_DETAIL)

    def draw(self, before: int, change: Change, gap: Gap, palette: int, chance: random.Random) -> Chord:
        """Return a chord of the first family of the change, which comes after the family ``before``."""
        basses = _ROOT_POSITION
        if NO_FAMILY not in (before, change[1]):
            roots = (family // len(FAMILIES) for family in (before, *change))
            basses = _bass_sense(*roots, _FOR_A_BASS_LINE if self._is_of_triads else 1)
        key = (basses, change, palette, None if gap is FREE else gap)
        if key not in self._lotteries:
            self._lotteries[key] = self._lottery(basses, change, gap, palette)
        option = self._lotteries[key].draw(chance)
        return self.listed(gap, change[0])[option] if gap.options or gap.quality else self._chord(change[0], option)

    def passing(self, slots: Sequence[int], following: Sequence[int]) -> Float[np.ndarray, "pair family"]:
        """Return the probability of each family between each of these slots and the next."""
        return (
            self.details.passing_log_probs(self._tensor(slots), self._tensor(following), self.minor).exp().cpu().numpy()
        )

    @cached_property
    def _last_beat(self) -> Fraction | None:
        return max(inner_beats(self.metre, self.per_bar), default=None)

    @cached_property
    def _coming_in(self) -> list[float]:
        """For each palette, the probability of a passing chord on a bar's last beat, before a change."""
        logits = self.details.coming_in_logits(metre_number(self.metre), self.per_bar - 1, LAST_BEAT, 1)
        return logits.sigmoid().tolist()

    @cached_property
    def _is_triad_in_key(self) -> list[bool]:
        chords = map(self.usual, range(NO_FAMILY))
        return [self._is_of_triads and chord.pitch_classes <= self._scale for chord in chords]

    def _leads_on(self, family: int, change: Change) -> bool:
        """A passing chord has a root of its own. It is a usual way into the next chord or, among triads, in the key."""
        root, earlier, later = (number // len(FAMILIES) for number in (family, *change))
        approach = (FAMILY_CHORDS[family].family, (root - later) % 12)
        return root not in (earlier, later) and (approach in _APPROACHES or self._is_triad_in_key[family])

    def draw_passing(self, change: Change, palette: int, chance: random.Random) -> tuple[Fraction, int] | None:
        """Perhaps return a family for a bar's last beat, with how far into the slot that is."""
        if not self._last_beat or change[0] == change[1] or chance.random() >= self._coming_in[palette]:
            return None
        if change not in self._lotteries:
            weights = self.passing([change[0]], [change[1]])[0, :NO_FAMILY]
            leads_on = [self._leads_on(family, change) for family in range(NO_FAMILY)]
            self._lotteries[change] = Lottery(weights * leads_on, _RAREST_PASSING_CHORD)
        return self._last_beat, self._lotteries[change].draw(chance)
