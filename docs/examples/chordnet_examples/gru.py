"""The substitution layer on a GRU. It scores and samples, and refuses what would need a sum over gaps."""

from typing import Any

from torch import Tensor, nn

from chordnet.models import Autoregressive, Substitution


class Gru(Autoregressive):
    def __init__(self, width: int = 64, lam: float = 2.5, **common: Any) -> None:
        super().__init__(**common)
        self.beginning = len(self.vocabulary)  # What the first slot is told of the chord before it.
        self.embedding = nn.Embedding(self.beginning + 1, width)
        self.gru = nn.GRU(width, width, batch_first=True)
        self.head = nn.Linear(width, len(self.vocabulary))
        self.substitution = Substitution(self.vocabulary, lam=lam)

    def _played(self, hidden: Tensor) -> Tensor:
        return self.substitution(self.head(hidden).log_softmax(-1))

    def predict(self, chords: Tensor) -> Tensor:
        previous = nn.functional.pad(chords[:, :-1], (1, 0), value=self.beginning)
        hidden, _ = self.gru(self.embedding(previous))
        return self._played(hidden)

    def step(self, before: Tensor, memory: Any) -> tuple[Tensor, Any]:
        """This is optional. It saves sampling from going over the whole row again for each slot."""
        previous = nn.functional.pad(before, (1, 0), value=self.beginning)[:, -1:]
        hidden, memory = self.gru(self.embedding(previous), memory)
        return self._played(hidden[:, 0]), memory
