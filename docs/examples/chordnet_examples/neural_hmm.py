"""An HMM whose emissions come from a network that hears each chord's notes. Every command works with it."""

from typing import Any

import torch
from torch import Tensor, nn

from chordnet.models import ChainModel, Loudness, Table, piano_roll


class NeuralHmm(ChainModel):
    sounds: Tensor

    def __init__(self, states: int = 32, width: int = 32, **common: Any) -> None:
        super().__init__(**common)
        self.start = Table(torch.zeros(states), prior=1.0)
        self.transition = Table(0.3 * torch.randn(self.slots_per_bar, states, states), prior=1.0)
        self.state_codes = nn.Parameter(torch.randn(states, width))
        self.chord_encoder = nn.Sequential(nn.Linear(12, width), nn.Tanh(), nn.Linear(width, width))
        loudness = Loudness(learn=False)(piano_roll(self.vocabulary))
        self.register_buffer("sounds", nn.functional.layer_norm(loudness, (12,)), persistent=False)

    def log_start(self) -> Tensor:
        return self.start()

    def log_transition(self) -> Tensor:
        """A table for each place in the bar."""
        return self.transition()

    def log_intended(self) -> Tensor:
        return (self.state_codes @ self.chord_encoder(self.sounds).T).log_softmax(-1)
