"""A progression model as a decoder's prior: which chord follows which in a key. Durations are no part of it."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.inference.precision import to_device, working_type
from chordnet.theory import labels
from chordnet.theory.key import KEYS, Key
from chordnet.theory.pitch import pitch_class

if TYPE_CHECKING:
    from chordnet.models.protocol import ProgressionModel


@cache
def _from_tonic(states: int) -> Int[Tensor, "tonic state"]:
    """Return what each chord is called when each tonic is moved to C. The last chord is N."""
    chords = torch.arange(states)
    moved = chords // 12 * 12 + (chords - torch.arange(12)[:, None]) % 12
    return torch.where(chords == states - 1, chords, moved)


class ChangePrior(nn.Module):
    """For major and for minor: how often each triad, relative to the tonic, gives way to each other.

    At a ``weight`` of 0 it names the key, and leaves the chords alone.
    """

    changes: Float[Tensor, "mode before after"]
    shares: Float[Tensor, "mode triad"]
    weight: Tensor

    def __init__(self) -> None:
        super().__init__()
        states = len(labels.chords("triads"))
        self.register_buffer("changes", torch.ones(2, states, states))
        self.register_buffer("shares", torch.ones(2, states))
        self.register_buffer("weight", torch.tensor(0.0))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Counts stay in single precision or better, as half precision cannot hold them."""

        def converted(counts: Tensor) -> Tensor:
            target = fn(counts)
            return target if target.dtype == working_type(target) else counts.to(target.device)

        return super()._apply(converted, recurse)

    def is_learnt(self) -> bool:
        return bool(self.shares.max() > 1)

    def learn(self, model: "ProgressionModel", weight: float = 1.0, draws: int = 5000) -> None:
        """Take the counts from exact samples of the model."""
        states = self.shares.shape[1]
        # A chord that has no triad is -1, and so counts as N.
        triad_of = torch.tensor([labels.index(chord, "triads") for chord in model.vocabulary]) % states
        for mode, minor in enumerate([False, True]):
            view = model.conditioned(minor, model.metre)
            drawn = view.draw(view.weights([[None] * 32]), draws, torch.Generator().manual_seed(0))[0]
            triads = triad_of[drawn.cpu()]
            steps = triads[:, :-1] * states + triads[:, 1:]
            self.changes[mode] = 0.1 + steps.flatten().bincount(minlength=states**2).view(states, states)
            self.shares[mode] = 1 + triads.flatten().bincount(minlength=states)
        self.weight.fill_(weight)

    def _pooled(self, vocabulary: str) -> tuple[Tensor, Tensor]:
        """Return log P(next | this, a change) and log P(chord), for each mode."""
        groups = torch.tensor([labels.index(chord, vocabulary) for chord in labels.chords("triads")])
        membership = to_device(nn.functional.one_hot(groups), self.shares.device).to(self.shares)
        steps = membership.T @ self.changes @ membership
        changes = steps * (1 - torch.eye(steps.shape[-1], device=steps.device))
        shares = self.shares @ membership
        return (changes / changes.sum(-1, keepdim=True)).log(), (shares / shares.sum(-1, keepdim=True)).log()

    def key(self, path: Int[Tensor, "time"], vocabulary: str) -> Key:
        return KEYS[int(self.key_scores(path, vocabulary).argmax())]

    def key_scores(self, path: Int[Tensor, "time"], vocabulary: str) -> Float[Tensor, "mode tonic"]:
        """Return how well each key explains a path's changes, and the time that it spends on each chord."""
        log_changes, log_shares = (table.cpu() for table in self._pooled(vocabulary))
        states = log_shares.shape[1]
        path = path.cpu()
        sounding = path[path < states - 1]
        frames = _from_tonic(states)[:, sounding]
        runs = _from_tonic(states)[:, sounding.unique_consecutive()]
        by_changes = log_changes[:, runs[:, :-1], runs[:, 1:]].sum(-1) / max(1, runs.shape[1] - 1)
        by_time = log_shares[:, frames].sum(-1) / max(1, len(sounding))
        return by_changes + by_time

    def log_changes(self, key: Key, vocabulary: str) -> Float[Tensor, "before after"]:
        table = self._pooled(vocabulary)[0][int(key.minor)]
        relative = to_device(_from_tonic(len(table))[pitch_class(key.tonic)], table.device)
        return table[relative[:, None], relative]
