"""A conditional probability table that both gradient descent and EM can fit."""

import torch
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.inference.precision import working_type


class Table(nn.Module):
    """Log-probabilities over the last axis, under a prior of ``prior`` imagined observations a row."""

    def __init__(self, logits: Tensor, prior: float) -> None:
        super().__init__()
        if not isinstance(prior, int | float) or prior < 0:
            raise ChordnetError(f"a prior must be a number from 0 up, not {prior!r}")
        self.logits = nn.Parameter(logits.log_softmax(-1))
        self.pseudo_count = prior / logits.shape[-1]
        self.counting = False

    def forward(self) -> Tensor:
        # Without the normaliser, the gradient of a log-likelihood is the table's expected counts.
        if self.counting:
            return self.logits
        return self.logits.log_softmax(-1, dtype=working_type(self.logits))

    def log_prior(self) -> Tensor:
        return self.pseudo_count * self().sum()

    @torch.no_grad()
    def maximise(self, counts: Tensor) -> None:
        """The M-step."""
        self.logits.copy_((counts + self.pseudo_count).clamp_min(1e-30).log().log_softmax(-1))


def random_table(*shape: int, prior: float, spread: float = 0.3) -> Table:
    return Table(spread * torch.randn(shape), prior)
