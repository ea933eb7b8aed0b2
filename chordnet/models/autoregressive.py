"""Models that predict each slot from those before it. They score whole rows, and meet constraints by rejection."""

import math
from abc import abstractmethod
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from chordnet.errors import Unsupported
from chordnet.inference.precision import to_device, uniform_numbers
from chordnet.inference.semiring import peak, pick
from chordnet.models.protocol import ChordWeights, ProgressionModel
from chordnet.models.vocabulary import Encoded

_FEWEST_PROPOSALS, _MOST_PROPOSALS = 16, 512  # In one round.
_PATIENCE = 1_000_000  # Slots proposed for each row that is accepted.


class Autoregressive(ProgressionModel):
    """A subclass gives ``predict``, and to sample faster may give ``step``."""

    @abstractmethod
    def predict(self, chords: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time chord"]:
        """Return log P(slot t | the slots before it). The result at t must not depend on ``chords[:, t:]``."""

    def step(self, before: Int[Tensor, "batch time"], memory: Any) -> tuple[Float[Tensor, "batch chord"], Any]:
        """Predict the slot after these, and return anything that the next step can use."""
        with_next = torch.nn.functional.pad(before, (0, 1))
        return self.predict(with_next)[:, -1], None

    def first_memory(self, batch: int, time: int) -> Any:
        """Return what the first step of rows of this length is given."""
        return None

    def known_chords(self, rows: Encoded) -> tuple[Int[Tensor, "batch time"], Bool[Tensor, "batch time"]]:
        """Return the chords, and where there are any. Only free gaps at the end of a row can be summed over."""
        size = len(self.vocabulary)
        if rows.outside:
            self.outside_weights(rows.outside)
        known = rows.ids < size
        if (rows.ids > size).any() or (known[:, 1:] & ~known[:, :-1]).any():
            self.refuse("sum over a gap or a choice of chords")
        return to_device(rows.ids * known, self.device), to_device(known, self.device)

    def forward(self, rows: Encoded) -> Float[Tensor, "batch"]:
        chords, known = self.known_chords(rows)
        log_probs = self.at_temperature(self.predict(chords))
        of_chords = log_probs.gather(2, chords[..., None])[..., 0]
        return of_chords.where(known, 0).sum(1)

    @torch.no_grad()
    def draw(
        self, log_weights: ChordWeights, draws: int = 1, generator: torch.Generator | None = None
    ) -> Int[Tensor, "batch draw time"]:
        """Fixed chords at the start cost nothing. Other weights are met by rejection, or refused if too rare."""
        return torch.stack([self._draw_row(row_weights, draws, generator) for row_weights in log_weights])

    def _draw_row(self, log_weights: Float[Tensor, "time chord"], draws: int, generator: Any) -> Tensor:
        time = len(log_weights)
        choices = log_weights.isfinite().sum(1)
        if not choices.all():
            return torch.full((draws, time), -1, device=self.device)
        fixed_slots = int((choices == 1).cumprod(0).sum())
        opening = log_weights[:fixed_slots].argmax(1)
        log_acceptance = log_weights - peak(log_weights, 1)
        slots = torch.arange(time, device=self.device)

        kept = [opening.new_empty(0, time)]
        accepted = proposed = 0
        while accepted < draws:
            if proposed * time > _PATIENCE * (accepted + 1):
                raise Unsupported(
                    f"a model of kind {self.kind} meets an ending or other constraints by rejection, and only "
                    f"{accepted} of {proposed:,} tries met these; ask for less, or use an exact model, such as jazz"
                )
            likely_needed = math.ceil((draws - accepted) * (proposed + 1) / (accepted + 1))
            count = min(max(likely_needed, _FEWEST_PROPOSALS), _MOST_PROPOSALS)
            proposals = self._propose(opening, count, time, generator)
            chances = log_acceptance[slots, proposals].sum(1).exp()
            kept.append(proposals[uniform_numbers((count,), chances, generator) < chances])
            accepted += len(kept[-1])
            proposed += count
        return torch.cat(kept)[:draws]

    def _propose(self, opening: Tensor, count: int, time: int, generator: Any) -> Int[Tensor, "count time"]:
        chords = opening.new_zeros(count, time)
        chords[:, : len(opening)] = opening
        memory = self.first_memory(count, time)
        for slot in range(time):
            log_probs, memory = self.step(chords[:, :slot], memory)
            if slot >= len(opening):
                log_probs = self.at_temperature(log_probs)
                chords[:, slot] = pick(log_probs, uniform_numbers((count,), log_probs, generator))
        return chords
