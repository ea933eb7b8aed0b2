"""Four voices that keep the rules of part writing: a Markov chain over voicings, one to a beat.

The moves that the rules allow have log-linear probabilities, which depend on the mode and on the place in the bar or
the phrase. So that any music can be scored, each step keeps a probability of ``lapse`` for going to any chord at all,
by its frequency. New pieces come from ``composing_in``, whose model has no lapses: breaking a rule has probability 0.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.inference import chain
from chordnet.inference.precision import to_device, working_type
from chordnet.inference.transitions import Dense
from chordnet.models.four_parts_features import LogLinear, Mode, move_features, voicing_features
from chordnet.models.four_parts_lattice import log_sum_by
from chordnet.models.four_parts_phrases import BEATS, IN_BAR
from chordnet.models.four_parts_writer import Writer
from chordnet.models.protocol import ChordWeights, ExactModel, Excerpts
from chordnet.models.substitution import Substitution
from chordnet.models.vocabulary import Encoded, Vocabulary
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.part_writing import Moves, Voicings, allowed_moves, is_well_voiced


class FourParts(ExactModel):
    """``caution`` is the temperature at which new pieces are written: below 1, they keep to what is most usual.

    A chord of the vocabulary that is not a well-spaced voicing of four notes is reached only by a lapse.
    """

    entries: Tensor  # The place in the vocabulary of each of ``voicings``.
    sources: Tensor  # The rows of ``voicings`` before and after each of ``moves``.
    targets: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary | Sequence[Sequence[Any]],
        metre: str = "4/4",
        slots_per_bar: int | None = None,
        lapse: float = 1e-4,
        caution: float = 0.75,
    ) -> None:
        super().__init__(vocabulary, metre, slots_per_bar or BEATS)
        if self.slots_per_bar != BEATS:
            raise ChordnetError(f"four_parts takes {BEATS} slots to a bar, not {self.slots_per_bar}")
        if not 0 < lapse < 1 or not 0 < caution < math.inf:
            raise ChordnetError(f"lapse must be between 0 and 1 and caution above 0, not {lapse} and {caution}")
        entries = [index for index, chord in enumerate(self.vocabulary) if is_well_voiced(chord.notes)]
        if not entries:
            raise ChordnetError("four_parts learns from voicings of four notes, such as those of data=chorales")
        self.lapse = lapse
        self.caution = caution
        self.voicings = Voicings.of([self.vocabulary[index].notes for index in entries])
        sources, targets = allowed_moves(self.voicings)
        self.moves = Moves(self.voicings.at(sources), self.voicings.at(targets))
        for name, indices in {"entries": entries, "sources": sources, "targets": targets}.items():
            self.register_buffer(name, torch.tensor(indices), persistent=False)

        self.voicing_scores = LogLinear(voicing_features(self.voicings))
        self.move_scores = LogLinear(move_features(self.moves))
        self.frequency_logits = nn.Parameter(torch.zeros(len(Mode), len(self.vocabulary)))
        self.substitution = Substitution(self.vocabulary, enabled=False)

    def composing_in(self, key: Key) -> Writer:
        """Return the model that writes new pieces in this key."""
        return Writer(self, key)

    def log_frequencies(self, mode: Mode) -> Float[Tensor, "chord"]:
        """Return log P of each chord at the start of a row, or after a lapse."""
        return self.at_temperature(self.frequency_logits[mode].log_softmax(0))

    def log_moves(self, mode: Mode, places: slice = slice(None)) -> Float[Tensor, "place move"]:
        """Return log P(the voicing after | the voicing before, and no lapse) for each allowed move."""
        scores = self.move_scores(mode, places) + self.voicing_scores(mode, places).index_select(1, self.targets)
        scores = scores.to(working_type(scores)) / self.temperature
        return scores - log_sum_by(scores, self.sources, len(self.entries)).index_select(1, self.sources)

    def _chain(self) -> tuple[Float[Tensor, "chord"], Dense]:
        mode = Mode.of(self.minor)
        log_frequencies = self.log_frequencies(mode)
        log_lapse = torch.zeros_like(log_frequencies).index_fill(0, self.entries, math.log(self.lapse))
        by_lapse = log_lapse[:, None] + log_frequencies
        by_rule = math.log1p(-self.lapse) + self.log_moves(mode, IN_BAR)
        before, after = self.entries[self.sources], self.entries[self.targets]
        tables = by_lapse.repeat(BEATS, 1, 1)
        tables[:, before, after] = by_rule.logaddexp(by_lapse[before, after])
        arrivals = [(step + 1) % BEATS for step in range(BEATS)]
        return log_frequencies, Dense(tables, arrivals)

    def encoded_weights(self, rows: Encoded) -> ChordWeights:
        """Return encoded rows as a log-weight for each slot and chord."""
        single_chords = torch.eye(len(self.vocabulary), device=self.device)
        by_symbol = torch.cat([single_chords, to_device(rows.sets, self.device)]).log()
        if rows.outside:
            by_symbol = torch.cat([by_symbol, self.outside_weights(rows.outside)])
        return by_symbol[to_device(rows.ids, self.device)]

    def forward(self, rows: Encoded) -> Float[Tensor, "batch"]:
        return chain.log_likelihood(*self._chain(), self.encoded_weights(rows), rows.lengths)

    def outside_weights(self, chords: Sequence[Chord]) -> Float[Tensor, "outside chord"]:
        """A known voicing under another name counts as itself, and any other chord as those that sound like it."""
        entry_of = {chord.notes: entry for entry, chord in enumerate(self.vocabulary) if chord.notes}
        same_notes = to_device(torch.tensor([entry_of.get(chord.notes, -1) for chord in chords]), self.device)[:, None]
        by_notes = (same_notes == torch.arange(len(self.vocabulary), device=self.device)).log()
        by_sound = self.substitution.outside(chords, self.temperature).T
        return by_notes.where(same_notes >= 0, by_sound)

    def distances(self, chords: Sequence[Chord]) -> Float[Tensor, "chord other"]:
        return self.substitution.distances(chords)

    def log_evidence(self, log_weights: ChordWeights) -> Float[Tensor, "batch"]:
        return chain.log_likelihood(*self._chain(), log_weights)

    def marginals(self, log_weights: ChordWeights) -> Float[Tensor, "batch time chord"]:
        return chain.marginals(*self._chain(), log_weights)

    @torch.no_grad()
    def draw(
        self, log_weights: ChordWeights, draws: int = 1, generator: torch.Generator | None = None
    ) -> Int[Tensor, "batch draw time"]:
        return chain.sample(*self._chain(), log_weights, draws=draws, generator=generator)

    @torch.no_grad()
    def start_from(self, frequencies: Float[Tensor, "chord"]) -> None:
        self.frequency_logits[:] = (frequencies + 0.5).log()

    def loss(self, batch: Excerpts) -> Tensor:
        """Each row is learnt both with its mode and without. The weights by place in the phrase are left alone."""
        total = self.held_out_loss(batch)
        for minor in batch.minor.unique().tolist():
            total = total + self.conditioned(minor, self.metre).held_out_loss(batch[batch.minor == minor])
        return total / 2
