"""Random chains, and the definition of a chain by enumeration, which shares no code with the engine."""

import itertools
import math
import random
from typing import NamedTuple

import torch

from chordnet.inference import Dense, KeyShared, StayOrSwitch

KINDS = [Dense, StayOrSwitch, KeyShared]
# How tables are shared: on a schedule or in turn by all rows, or not between rows, or not even between steps.
SHARING = ["scheduled", "in turn", "by row", "by step"]


def varied_options(count):
    """Seeded settings for small chains. Any four in a row have each way of sharing tables."""
    rng = random.Random(0)
    return [
        {
            "seed": number,
            "states": rng.choice([1, 2, 3, 4, 4]),
            "time": rng.choice([1, 2, 3, 4, 5, 5]),
            "batch": rng.choice([1, 3, 3, 6]),
            "spread": [1.0, 25.0, 25.0][number % 3],
            "zeros": rng.choice([0.0, 0.3]),
            "dtype": rng.choice([torch.float32, torch.float32, torch.float64]),
            "sharing": SHARING[number % 4],
        }
        for number in range(count)
    ]


def tolerance(dtype):
    return {"atol": 1e-4, "rtol": 1e-4} if dtype == torch.float32 else {"atol": 1e-9, "rtol": 1e-9}


class Case(NamedTuple):
    kind: type
    start: torch.Tensor
    emission: torch.Tensor
    tables: list
    schedule: list | None
    lengths: torch.Tensor
    by_row: bool

    @property
    def leaves(self):
        return [self.start, self.emission, *self.tables]

    def holding(self, start, emission, *tables):
        return self._replace(start=start, emission=emission, tables=list(tables))

    def tracked(self, dtype=None):
        """A copy whose tensors want gradients."""
        return self.holding(*(leaf.detach().to(dtype or leaf.dtype).clone().requires_grad_() for leaf in self.leaves))

    @property
    def chain(self):
        return self.start, self.kind(*self.tables, self.schedule), self.emission

    @property
    def arguments(self):
        """The slots past each row's end hold NaN, which must not be read."""
        start, transitions, emission = self.chain
        past = torch.arange(emission.shape[1]) >= self.lengths.to(emission.device)[:, None]
        return start, transitions, emission.masked_fill(past[..., None], math.nan), self.lengths

    def matrix(self, row, step):
        """The definition of each structure, in probabilities."""
        tables = [table[row] for table in self.tables] if self.by_row else self.tables
        index = self.schedule[step % len(self.schedule)] if self.schedule else step % len(tables[0])
        weights = [table[index].double().exp() for table in tables]
        if self.kind is Dense:
            return weights[0]
        if self.kind is StayOrSwitch:
            stay, leave, enter = weights
            return stay.diag() + leave[:, None] * enter
        within, across, shift = weights
        same = torch.eye(shift.shape[-1], dtype=shift.dtype)
        full = torch.einsum("kl,fg->kflg", same, within) + torch.einsum("fkl,fg->kflg", shift * (1 - same), across)
        return full.flatten(2).flatten(0, 1)

    def row_start(self, row):
        return (self.start[row] if self.by_row else self.start).double()

    def paths(self, row, length=None):
        """Every path of one row, and its probability. Double precision has the range for these small cases."""
        length = length or int(self.lengths[row])
        emission = self.emission[row, :length].double()
        paths = torch.tensor(list(itertools.product(range(emission.shape[1]), repeat=length)))
        joint = self.row_start(row).exp()[paths[:, 0]] * emission.exp()[torch.arange(length), paths].prod(1)
        for step in range(length - 1):
            joint = joint * self.matrix(row, step)[paths[:, step], paths[:, step + 1]]
        return paths, joint

    def marginals(self, row):
        paths, joint = self.paths(row)
        is_state = (paths[..., None] == torch.arange(self.emission.shape[2])).double()
        return torch.einsum("p,pts->ts", joint / joint.sum(), is_state)

    def recursion(self, reduce=torch.logsumexp):
        """Each row's score by the textbook recursion, for chains that are too large to enumerate."""
        scores = []
        for row, length in enumerate(self.lengths.tolist()):
            message = self.row_start(row) + self.emission[row, 0]
            for step in range(length - 1):
                message = reduce(message[:, None] + self.matrix(row, step).log(), 0) + self.emission[row, step + 1]
            scores.append(reduce(message, 0))
        return torch.stack(scores)

    def gradient(self, value):
        return torch.autograd.grad(value + sum(0 * leaf.exp().sum() for leaf in self.leaves), self.leaves)


def random_case(
    kind, seed, states, time, batch=3, spread=1.0, zeros=0.0, dtype=torch.float64, sharing="scheduled", keys=2
):
    generator = torch.Generator().manual_seed(seed)

    def table(*shape):
        values = spread * torch.randn(shape, generator=generator, device="cpu")
        values[torch.rand(shape, generator=generator, device="cpu") < zeros] = -math.inf
        return values.to(torch.get_default_device(), dtype)

    functions = math.ceil(states / keys)
    shapes = {
        Dense: [(states, states)],
        StayOrSwitch: [(states,)] * 3,
        KeyShared: [(functions, functions), (functions, functions), (functions, keys, keys)],
    }[kind]
    states = keys * functions if kind is KeyShared else states
    leading = {"one": (1,), "scheduled": (2,), "in turn": (3,), "by row": (batch, 1), "by step": (batch, time - 1)}[
        sharing
    ]
    by_row = len(leading) == 2
    schedule = torch.randint(2, (max(time - 1, 1),), generator=generator, device="cpu").tolist()
    lengths = torch.randint(1, time + 1, (batch,), generator=generator, device="cpu")
    lengths[0] = time
    start = table(batch, states) if by_row else table(states)
    tables = [table(*leading, *shape) for shape in shapes]
    return Case(
        kind, start, table(batch, time, states), tables, schedule if sharing == "scheduled" else None, lengths, by_row
    )
