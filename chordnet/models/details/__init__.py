"""The detail of a chart given its slots: triads or sevenths, tensions, basses, and chords on the other beats.

A chart keeps to one of a few *palettes*, such as plain triads. It also tends to play a change as it did before.
"""

import math
from collections.abc import Sequence
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.inference.precision import to_device
from chordnet.models.colours import Colours, describe
from chordnet.models.details.events import POINTS
from chordnet.models.details.terms import Terms, terms_of
from chordnet.models.vocabulary import plainer
from chordnet.theory.chord import FAMILIES, FAMILY_CHORDS, Chord
from chordnet.theory.progression import Progression
from chordnet.theory.styles import METRES, slots_in

PALETTES = 4
UNKNOWN_COLOUR = 1e-3  # The probability of one, beside that of the nearest known colour.
_KINDS = len(FAMILIES) + 1
# The qualities, in Harte's notation, that a dozen or more of the public charts have.
COLOURS = """
    maj maj7 maj9 maj13 maj(9) maj7(#11) maj9(#11) aug(7) 5 maj6 maj6(9)
    min min7 min9 min11 min(9) min(b6) min6 min6(9) minmaj7 hdim7 dim dim7
    7 9 11 13 7(b9) 7(#9) 7(#11) 7(b13) 9(#11) 9(#11,13) 7(b9,11,13) 7(*5,b5) 7(*5,b5,b9) 7(*5,b9,#9,#11,b13)
    aug aug(b7) aug(b7,b9) aug(b7,#9) 9(*5,#5) sus2 sus4 sus4(b7) sus4(b7,9) sus4(b7,9,13) sus4(b7,b9)
""".split()
_STEPS = 120
Families = Int[Tensor, "*batch"]  # Numbers among the 97.


def _bernoulli(logits: Tensor, happens: Tensor) -> Tensor:
    return functional.logsigmoid(logits * (2 * happens[:, None] - 1))


class Details(nn.Module):
    described: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("described", describe(FAMILY_CHORDS), persistent=False)
        self.colours = Colours(COLOURS)
        self._colour_numbers = {chord.intervals: number for number, chord in enumerate(self.colours.chords)}
        is_seventh = torch.tensor([len(chord.degrees) > 3 for chord in self.colours.chords])
        self.palette = nn.Parameter(torch.zeros(PALETTES))
        self.colour_by_palette = nn.Parameter(torch.linspace(-2, 2, PALETTES)[:, None] * is_seventh)
        self.bass = nn.Parameter(torch.zeros(_KINDS, 12))
        self.bass_by_chord = nn.Parameter(torch.zeros(2, len(FAMILY_CHORDS), 12))
        self.bass_by_next = nn.Parameter(torch.zeros(_KINDS, 12, 12))
        self.bass_by_step = nn.Parameter(torch.zeros(12))  # From a bass that is not the root, to the next root.
        self.inverting = nn.Parameter(torch.full((PALETTES, 1), -5.0))
        self.coming_in = nn.Parameter(torch.full((len(METRES), 2, len(POINTS), 2), -4.0))
        self.coming_in_by_palette = nn.Parameter(torch.zeros(PALETTES))
        self.passing = nn.Parameter(torch.zeros(2, len(FAMILY_CHORDS)))
        self.passing_by_slot = nn.Parameter(torch.zeros(2, 12, _KINDS, _KINDS))  # By this slot, and by the next.
        self.restating = nn.Parameter(torch.full((2, PALETTES), -3.0))
        self.log_novelty = nn.Parameter(torch.zeros(()))  # How many earlier playings of a change the model is worth.

    def colour_of(self, chord: Chord) -> tuple[int, bool]:
        """Return the number of the chord's colour, or else of the nearest plainer one, and whether it is its own."""
        for plain in plainer(chord):
            number = self._colour_numbers.get(plain.intervals)
            if number is not None and self.colours.chords[number].family == chord.family:
                return number, plain.intervals == chord.intervals
        raise AssertionError("every family's plain chord is a colour")

    def colour_log_probs(self, this: Families, following: Families, minor: Tensor) -> Float[Tensor, "*batch palette _"]:
        by_context = self.colours(self.described[this], self.described[following], minor)
        return (by_context[..., None, :] + self.colour_by_palette).log_softmax(-1)

    def bass_log_probs(self, this: Families, following: Families, minor: Tensor) -> Float[Tensor, "*batch palette 12"]:
        """A bass is counted in semitones above the root."""
        root, kind = self.described[this].unbind(-1)
        next_root, next_kind = self.described[following].unbind(-1)
        interval = (next_root - root) % 12
        basses = torch.arange(12, device=this.device)
        onwards = self.bass_by_next[kind, interval] + self.bass_by_step[(interval[..., None] - basses) % 12]
        logits = self.bass[kind] + self.bass_by_chord[minor, this] + onwards * (next_kind < len(FAMILIES))[..., None]
        return ((logits[..., None, :] + self.inverting) * (basses > 0)).log_softmax(-1)

    def passing_log_probs(self, this: Families, following: Families, minor: Tensor) -> Float[Tensor, "*batch family"]:
        """Return the probability of each family for a chord that comes in between two slots."""
        roots, kinds = self.described.T
        logits = self.passing[minor]
        for table, neighbour in zip(self.passing_by_slot, (this, following)):
            root, kind = self.described[neighbour][..., None].unbind(-2)
            logits = logits + table[(roots - root) % 12, kind, kinds]
        return logits.log_softmax(-1)

    def coming_in_logits(self, *where: Tensor | int) -> Tensor:
        """Return the log-odds of a chord between slots in each palette, by metre, half, point and change of slot."""
        return self.coming_in[where][..., None] + self.coming_in_by_palette

    def _chord_scores(self, minor: Tensor, this: Tensor, following: Tensor, *detail: Tensor) -> Tensor:
        """Each change has a Pólya urn of the ways in which it has been played."""
        colour, is_known, bass, same, times = detail
        rows = torch.arange(len(this), device=this.device)
        afresh = self.colour_log_probs(this, following, minor)[rows, :, colour]
        afresh = afresh + self.bass_log_probs(this, following, minor)[rows, :, bass]
        afresh = afresh + (1 - is_known[:, None]) * math.log(UNKNOWN_COLOUR)
        total = (times + self.log_novelty.exp()).log()
        return torch.logaddexp(afresh + self.log_novelty, same[:, None].to(afresh).log()) - total[:, None]

    def scores(self, terms: Terms, owners: int) -> Float[Tensor, "owner palette"]:
        """Return the log-probability of the terms in each palette, added up by their first column."""
        points, passing, restating, chords = (to_device(table, self.palette.device).T for table in terms)
        of_passing = self.passing_log_probs(passing[2], passing[3], passing[1]).gather(1, passing[4, :, None])
        by_term = [
            _bernoulli(self.coming_in_logits(*points[2:6]), points[6]),
            of_passing.expand(-1, PALETTES),
            _bernoulli(self.restating[restating[2]], restating[3]),
            self._chord_scores(*chords[1:]),
        ]
        owner = torch.cat([table[0] for table in (points, passing, restating, chords)])
        return self.palette.new_zeros(owners, PALETTES).index_add(0, owner, torch.cat(by_term))

    def _running_scores(self, chart: Progression, per_bar: int) -> Float[Tensor, "chord palette"]:
        by_chord = self.scores(terms_of(chart, per_bar, self.colour_of), len(chart.chords))
        return by_chord.cpu().double().cumsum(0) + self.palette.cpu().log_softmax(0)

    def surprises(self, chart: Progression, per_bar: int) -> list[float]:
        """Return -ln P(each chord's detail | the slots, and the detail before it)."""
        running = self._running_scores(chart, per_bar).logsumexp(1)
        return (-running.diff(prepend=running.new_zeros(1))).tolist()

    def palettes(self, chart: Progression, per_bar: int) -> Float[Tensor, "palette"]:
        """Return the probability that the chart has each palette."""
        return self._running_scores(chart, per_bar)[-1].softmax(0)

    @torch.enable_grad()
    def learn(self, charts: Sequence[Progression]) -> Self:
        by_chart = [terms_of(chart, slots_in(chart.metre), self.colour_of) for chart in charts]
        for number, terms in enumerate(by_chart):
            for table in terms:
                table[:, 0] = number
        all_terms = Terms(*map(torch.cat, zip(*by_chart)))
        sparse = [
            self.colours.by_root,
            self.colours.by_next,
            self.bass_by_chord,
            self.bass_by_next,
            self.passing_by_slot,
        ]
        optimiser = torch.optim.Adam(self.requires_grad_().parameters(), 0.2)
        for _ in range(_STEPS):
            log_likelihood = (self.scores(all_terms, len(charts)) + self.palette.log_softmax(0)).logsumexp(1).sum()
            penalty = 0.5 * sum(table.square().sum() for table in sparse) + 0.2 * self.colour_by_palette.square().sum()
            optimiser.zero_grad()
            (penalty - log_likelihood).backward()
            optimiser.step()
        return self.requires_grad_(False)
