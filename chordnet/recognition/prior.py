"""A progression model as a decoder's prior: which chord follows which in a key. Durations are no part of it."""

from functools import cache

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.inference.precision import to_device
from chordnet.progression.model import ProgressionModel
from chordnet.recognition import labels
from chordnet.theory.key import Key


@cache
def _from_tonic(states: int) -> Int[Tensor, "tonic state"]:
    """Return what each chord is called when each tonic is moved to C. The last chord is N."""
    every = torch.arange(states)
    return torch.where(every == states - 1, every, every // 12 * 12 + (every - torch.arange(12)[:, None]) % 12)


class ChangePrior(nn.Module):
    """For major and for minor: how often each triad, relative to the tonic, gives way to each other."""

    changes: Tensor
    shares: Tensor

    def __init__(self) -> None:
        super().__init__()
        states = len(labels.chords("triads"))
        self.register_buffer("changes", torch.ones(2, states, states))
        self.register_buffer("shares", torch.ones(2, states))

    def learn(self, model: ProgressionModel, draws: int = 5000) -> None:
        """Take the counts from exact samples of the model."""
        triads, states = (
            torch.tensor([labels.index(chord, "triads") for chord in model.vocabulary]),
            self.shares.shape[1],
        )
        for minor in (0, 1):
            view = model.conditioned(bool(minor), model.metre)
            rows = (
                triads[view.draw(view.weights([[None] * 32]), draws, torch.Generator().manual_seed(0))[0].cpu()]
                % states
            )
            self.changes[minor] = 0.1 + (rows[:, :-1] * states + rows[:, 1:]).flatten().bincount(
                minlength=states**2
            ).view(states, -1)
            self.shares[minor] = 1 + rows.flatten().bincount(minlength=states)

    def _pooled(self, vocabulary: str) -> tuple[Tensor, Tensor]:
        """Return log P(next | this, a change) and log P(chord), for each mode."""
        groups = torch.tensor([labels.index(chord, vocabulary) for chord in labels.chords("triads")])
        member = to_device(nn.functional.one_hot(groups), self.shares.device).to(self.shares)
        changes, shares = member.T @ self.changes @ member, self.shares @ member
        changes = changes * (1 - torch.eye(member.shape[1], device=member.device))
        return (changes / changes.sum(-1, keepdim=True)).log(), (shares / shares.sum(-1, keepdim=True)).log()

    def key(self, path: Int[Tensor, "time"], vocabulary: str) -> Key:
        """Return the key that best explains a path's changes, and the time that it spends on each chord."""
        log_changes, log_shares = (table.cpu() for table in self._pooled(vocabulary))
        relative, path = _from_tonic(log_shares.shape[1]), path.cpu()
        path = path[path < log_shares.shape[1] - 1]
        runs = relative[:, path.unique_consecutive()]
        scores = log_changes[:, runs[:, :-1], runs[:, 1:]].sum(-1) / max(1, runs.shape[1] - 1)
        scores = scores + log_shares[:, relative[:, path]].sum(-1) / max(1, len(path))
        minor, tonic = divmod(int(scores.argmax()), 12)
        return Key.of(tonic, bool(minor))

    def log_changes(self, key: Key, vocabulary: str) -> Float[Tensor, "state state"]:
        table = self._pooled(vocabulary)[0][int(key.minor)]
        relative = to_device(_from_tonic(len(table))[key.tonic * 7 % 12], table.device)
        return table[relative[:, None], relative]
