"""The paper's HMM: levels 2, 3 and 4 of Figure 2."""

from typing import Any

import torch
from torch import Tensor

from chordnet.inference import Dense, chain
from chordnet.inference.tree import Symbols
from chordnet.progression.model import ProgressionModel, check_sizes, cloned_emissions
from chordnet.progression.table import random_table


class Hmm(ProgressionModel):
    """With ``knows_bar``, each place in the bar has transitions of its own, as the tree's level 2 has."""

    kind = "hmm"

    def __init__(
        self, states: int = 64, knows_bar: bool = False, prior: float = 14.0, emission_prior: float = 0.3, **common: Any
    ) -> None:
        super().__init__(**common)
        check_sizes(states=states)
        self.settings |= {"states": states, "knows_bar": knows_bar, "prior": prior, "emission_prior": emission_prior}
        self.states, self.period = states, self.slots_per_bar
        self.start = random_table(states, prior=prior)
        self.transition = random_table(self.slots_per_bar if knows_bar else 1, states, states, prior=prior)
        self.intended = random_table(states, len(self.vocabulary), prior=emission_prior)

    def start_from(self, frequencies: Tensor) -> None:
        self.intended.logits.data = cloned_emissions(frequencies, self.states).log_softmax(-1)

    def log_intended(self) -> Tensor:
        return self.intended()

    def state_log_likelihood(self, evidence: Symbols, lengths: Tensor) -> Tensor:
        return chain.log_likelihood(self.start(), Dense(self.transition()), evidence.expanded(), lengths)

    def state_marginals(self, evidence: Tensor) -> Tensor:
        return chain.marginals(self.start(), Dense(self.transition()), evidence)

    def draw_states(self, evidence: Tensor, draws: int, generator: torch.Generator | None) -> Tensor:
        return chain.sample(self.start(), Dense(self.transition()), evidence, draws=draws, generator=generator)
