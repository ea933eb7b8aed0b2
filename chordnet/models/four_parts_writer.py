"""The four-part model as it writes a new chorale in a key: in the style of a hymn, and never breaking a rule.

A state is a voicing that suits the key, and the way that the tune moved to reach it. A row's probability is the product
of the model's probabilities and the style's weights, over the sum of that product for all rows of its length.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.precision import to_device, working_type
from chordnet.models import four_parts_style as style
from chordnet.models.four_parts_features import Mode
from chordnet.models.four_parts_lattice import Lattice
from chordnet.models.four_parts_phrases import IN_PHRASE, piece_places
from chordnet.models.four_parts_style import Direction
from chordnet.models.protocol import ChordWeights, ExactModel
from chordnet.models.vocabulary import Encoded
from chordnet.theory.key import Key
from chordnet.theory.part_writing import SOPRANO
from chordnet.theory.pitch import pitch_class, respell

if TYPE_CHECKING:
    from chordnet.models.four_parts import FourParts


def _state[Numbers: (np.ndarray, Tensor)](voicing: Numbers, direction: Numbers) -> Numbers:
    return len(Direction) * voicing + direction


class Writer(ExactModel):
    """A row is a whole piece, whose phrases depend on its length. So it is not the start of any longer row."""

    def __init__(self, model: "FourParts", key: Key) -> None:
        super().__init__(model.vocabulary, str(model.metre), model.slots_per_bar)
        self.model = model
        self.key = key
        self.minor = key.minor
        self.semitones = respell(pitch_class(key.tonic), -6)  # As ``Chord.transposed`` moves notes.
        self.rows = style.suits_key(model.voicings, key.minor, self.semitones).nonzero()[0]  # Of ``model.voicings``.
        if not len(self.rows):
            raise ChordnetError(f"this model knows no voicing that can be sung in {key}")
        self.to(model.device)

    def composing_in(self, key: Key) -> "Writer":
        return self.model.composing_in(key).tempered(self.temperature)

    def _tensor(self, array: np.ndarray) -> Tensor:
        tensor = to_device(torch.tensor(array), self.device)
        return tensor.to(working_type(*self.parameters())) if tensor.is_floating_point() else tensor

    @property
    def _entries(self) -> Int[Tensor, "voicing"]:
        return self.model.entries[self.rows]

    @property
    def _state_entries(self) -> Int[Tensor, "state"]:
        return self._entries.repeat_interleave(len(Direction))

    def phrasing(self, slots: int) -> Float[Tensor, "time chord"]:
        voicings = self.model.voicings.at(self.rows)
        weights = self._tensor(style.voicing_weights(voicings, slots, self.key.minor, self.semitones))
        return weights.new_full((slots, len(self.vocabulary)), -math.inf).index_copy(1, self._entries, weights)

    def _log_start(self) -> Float[Tensor, "state"]:
        log_frequencies = self.model.log_frequencies(Mode.of(self.key.minor))[self._entries]
        is_level = self._tensor(np.array(Direction) == Direction.LEVEL)
        return (log_frequencies[:, None] / self.temperature).where(is_level, -math.inf).flatten()

    def _lattice(self, slots: int) -> Lattice:
        model = self.model
        number_of = np.full(len(model.entries), -1)
        number_of[self.rows] = np.arange(len(self.rows))
        sources, targets = number_of[model.sources.numpy(force=True)], number_of[model.targets.numpy(force=True)]
        kept = ((sources >= 0) & (targets >= 0)).nonzero()[0]
        moves = model.moves.at(kept)

        learnt = model.tempered(model.caution * self.temperature).log_moves(Mode.of(self.key.minor), IN_PHRASE)
        by_move = learnt[:, kept] + self._tensor(style.move_weights(moves, self.key.minor)[IN_PHRASE])
        by_turn = self._tensor(style.turn_weights(moves)[IN_PHRASE])
        before = _state(sources[kept], np.arange(len(Direction))[:, None])
        after = np.broadcast_to(_state(targets[kept], style.directions(moves)), before.shape)
        log_weights = (by_move[:, None] + by_turn).flatten(1)
        schedule = [place - IN_PHRASE.start for place in piece_places(slots)[1:]]
        return Lattice(
            self._log_start(), self._tensor(before.ravel()), self._tensor(after.ravel()), log_weights, schedule
        )

    def _log_normaliser(self, lattice: Lattice) -> Float[Tensor, "1"]:
        return lattice.log_total(lattice.log_start.new_zeros(1, len(lattice.schedule) + 1, len(lattice.log_start)))

    def _log_prob_of_voicings(self, ids: Int[Tensor, "batch time"]) -> Float[Tensor, "batch"]:
        """A row of single chords is at most one path, which is much quicker to look up than to sum over."""
        number_of = ids.new_full((len(self.vocabulary),), -1)
        number_of[self._entries] = torch.arange(len(self.rows), device=self.device)
        numbers = number_of[ids]
        tune = self._tensor(self.model.voicings.notes[self.rows, SOPRANO])[numbers]
        directions = Direction.LEVEL + tune.diff(prepend=tune[:, :1]).sign()
        lattice = self._lattice(ids.shape[1])
        log_weights = lattice.log_path_weights(_state(numbers.clamp_min(0), directions))
        return log_weights.where((numbers >= 0).all(1), -math.inf) - self._log_normaliser(lattice)

    def forward(self, rows: Encoded) -> Float[Tensor, "batch"]:
        log_probs = self._tensor(np.zeros(len(rows)))
        for length in rows.lengths.unique().tolist():
            is_alike = rows.lengths == length
            alike = rows[is_alike]
            if (alike.ids < len(self.vocabulary)).all():
                log_probs[is_alike] = self._log_prob_of_voicings(to_device(alike.ids, self.device))
            else:
                log_probs[is_alike] = self.log_evidence(self.model.encoded_weights(alike))
        return log_probs

    def log_evidence(self, log_weights: ChordWeights) -> Float[Tensor, "batch"]:
        lattice = self._lattice(log_weights.shape[1])
        return lattice.log_total(log_weights[..., self._state_entries]) - self._log_normaliser(lattice)

    def marginals(self, log_weights: ChordWeights) -> Float[Tensor, "batch time chord"]:
        by_state = self._lattice(log_weights.shape[1]).marginals(log_weights[..., self._state_entries])
        return by_state.new_zeros(log_weights.shape).index_add(2, self._state_entries, by_state)

    @torch.no_grad()
    def draw(
        self, log_weights: ChordWeights, draws: int = 1, generator: torch.Generator | None = None
    ) -> Int[Tensor, "batch draw time"]:
        states = self._lattice(log_weights.shape[1]).sample(log_weights[..., self._state_entries], draws, generator)
        return self._state_entries[states].masked_fill(states < 0, -1)
