"""A rough model that is quick to ask: which chord follows which. It finds the forms worth training on."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.models.tunes.forms import NEW, Forms

_PRIOR = 6.0  # Imagined changes after each chord.
_CHAIN_COST = 0.88  # Of a new slot, as a share of what this model pays.
_DEPARTURES = np.array([0.015, 0.25])  # For close and loose copies.
_VARIED_CHORD = 3.3  # In nats.
# The log-probability of a copied slot, by its fidelity and by whether it matches.
COPY_SCORES = np.stack([np.log(_DEPARTURES) - _VARIED_CHORD, np.log1p(-_DEPARTURES)], 1)
Row = Int[np.ndarray, "time"]


class Guide(nn.Module):
    counts: Tensor  # By whether the second slot is an odd one, and the two chords.

    def __init__(self, chords: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(2, chords, chords, dtype=torch.int32))

    def learn(self, rows: list[Row]) -> None:
        counts = np.zeros(self.counts.shape, int)
        for row in rows:
            np.add.at(counts, (np.arange(1, len(row)) % 2, row[:-1], row[1:]), 1)
        self.counts.copy_(torch.from_numpy(counts))

    def costs(self) -> Float[np.ndarray, "parity chord chord"]:
        counts = self.counts.cpu().numpy()
        frequencies = 1.0 + counts.sum((0, 1))
        smoothed = counts + _PRIOR * frequencies / frequencies.sum()
        return -_CHAIN_COST * np.log(smoothed / smoothed.sum(-1, keepdims=True))


def slot_costs(costs: np.ndarray, row: Row) -> Float[np.ndarray, "time"]:
    """Return about what each slot would cost if it were new. The first always is."""
    return costs[np.arange(len(row)) % 2, np.roll(row, 1), row]


def best_forms(forms: Forms, row: Row, costs: np.ndarray, moved: np.ndarray, count: int) -> Forms:
    matches = moved[forms.shift, row[forms.source]] == row
    gains = (COPY_SCORES[forms.fidelity, matches.astype(int)] + slot_costs(costs, row)) * (forms.source != NEW)
    return forms.chosen((-forms.log_prior - gains.sum(1)).argsort()[:count])
