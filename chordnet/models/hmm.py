"""The paper's HMM: levels 2, 3 and 4 of Figure 2."""

from typing import Any

from torch import Tensor

from chordnet.components import check_sizes
from chordnet.models.latent import ChainModel, cloned_emissions
from chordnet.models.table import random_table


class Hmm(ChainModel):
    """With ``knows_bar``, each place in the bar has transitions of its own, as the tree's level 2 has."""

    def __init__(
        self, states: int = 64, knows_bar: bool = False, prior: float = 14.0, emission_prior: float = 0.3, **common: Any
    ) -> None:
        super().__init__(**common)
        check_sizes(states=states)
        self.states = states
        places = self.slots_per_bar if knows_bar else 1
        self.start = random_table(states, prior=prior)
        self.transition = random_table(places, states, states, prior=prior)
        self.intended = random_table(states, len(self.vocabulary), prior=emission_prior)

    def start_from(self, frequencies: Tensor) -> None:
        self.intended.logits.data = cloned_emissions(frequencies, self.states).log_softmax(-1)

    def log_start(self) -> Tensor:
        return self.start()

    def log_transition(self) -> Tensor:
        return self.transition()

    def log_intended(self) -> Tensor:
        return self.intended()
