"""A network that asks of each of the twelve roots how the melody sounds above it.

All roots share their weights, so transposing a melody transposes every answer, and a tune in one key teaches all.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.models.melody.features import KEY_FEATURES, NOTE_FEATURES, PLACE_FEATURES, PROFILE_FEATURES, Heard
from chordnet.theory.chord import FAMILIES

# A plain triad is told from the seventh chord of its family, since that is what sets a folk tune apart.
KINDS = (*FAMILIES, "maj", "min")
_CHANNELS = 8  # For each pitch class, wherever the roots hear of each other.
_DROPOUT = 0.15

ByRoot = Float[Tensor, "batch slot root width"]


class Opinion(NamedTuple):
    """``evidence`` is log-weights for a progression model to join up. The rest is log-probabilities."""

    evidence: Float[Tensor, "*batch slot root family"]
    chords: Float[Tensor, "*batch slot root kind"]
    neighbours: Float[Tensor, "*batch slot root 2"]  # The root two slots earlier, and two later.
    keys: Float[Tensor, "*batch tonic minor"]


def above_each_root(by_pitch_class: Float[Tensor, "*row 12 channel"]) -> Float[Tensor, "*row root feature"]:
    """Give each root the channels of all pitch classes, from itself upwards."""
    steps = torch.arange(12, device=by_pitch_class.device)
    rotations = (steps[:, None] + steps) % 12
    return by_pitch_class.index_select(-2, rotations.flatten()).reshape(*by_pitch_class.shape[:-2], 12, -1)


def jointly(logits: Float[Tensor, "*row root kind"]) -> Float[Tensor, "*row root kind"]:
    """Normalise over the last two axes together."""
    return logits - logits.logsumexp((-2, -1), keepdim=True)


class _SharedDropout(nn.Module):
    """Drops the same channels for all roots, so that no root is favoured by chance."""

    def forward(self, hidden: ByRoot) -> ByRoot:
        return hidden * nn.functional.dropout(torch.ones_like(hidden[:, :, :1]), _DROPOUT, self.training)


class _Layer(nn.Module):
    """Each root follows the tune both ways, and then hears what the other roots make of the slot."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.along = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.tell = nn.Linear(width, _CHANNELS)
        self.across = nn.Linear(12 * _CHANNELS, width)
        self.drop = _SharedDropout()

    def forward(self, hidden: ByRoot) -> ByRoot:
        lines = self.drop(self.norm(hidden)).transpose(1, 2).flatten(0, 1)
        followed, _ = self.along(lines)
        hidden = hidden + followed.unflatten(0, (-1, 12)).transpose(1, 2)
        from_others = self.across(above_each_root(self.tell(hidden)))
        return hidden + self.drop(from_others.relu())


class MelodyNetwork(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.weigh_note = nn.Sequential(nn.Linear(NOTE_FEATURES, 32), nn.GELU(), nn.Linear(32, _CHANNELS - 1))
        self.from_notes = nn.Linear(12 * _CHANNELS, width)
        self.from_keys = nn.Linear(12 * KEY_FEATURES, width, bias=False)
        self.from_profile = nn.Linear(12 * PROFILE_FEATURES, width, bias=False)
        self.from_place = nn.Linear(PLACE_FEATURES, width, bias=False)
        self.context = nn.Sequential(*(_Layer(width) for _ in range(layers)), nn.LayerNorm(width), _SharedDropout())
        self.to_evidence = nn.Linear(width, len(FAMILIES))
        self.to_local_evidence = nn.Linear(width, len(FAMILIES), bias=False)
        self.to_chords = nn.Linear(width, len(KINDS))
        self.to_neighbours = nn.Linear(width, 2, bias=False)
        self.to_keys = nn.Linear(width, 2)

    def _by_pitch_class(self, heard: Heard) -> Float[Tensor, "batch slot 12 channel"]:
        """Add up each slot's notes: by their lengths, and by learnt measures of how much each matters."""
        shares = heard.shares[..., None]
        weighed = torch.cat([shares, shares.sqrt() * self.weigh_note(heard.notes)], -1)
        return nn.functional.one_hot(heard.pitch_classes, 12).to(weighed).mT @ weighed

    def forward(self, heard: Heard) -> Opinion:
        notes = self.from_notes(above_each_root(self._by_pitch_class(heard)))
        keys = self.from_keys(above_each_root(heard.keys))
        profile = self.from_profile(above_each_root(heard.profile))
        places = self.from_place(heard.places)
        local = (notes + keys + profile[:, None] + places[:, :, None]).relu()
        hidden = self.context(local)
        whole_tune = hidden.mean(1)
        return Opinion(
            evidence=jointly(self.to_evidence(hidden) + self.to_local_evidence(local)),
            chords=jointly(self.to_chords(hidden)),
            neighbours=self.to_neighbours(hidden).log_softmax(-2),
            keys=jointly(self.to_keys(whole_tune)),
        )
