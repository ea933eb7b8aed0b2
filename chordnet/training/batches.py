"""The DataModule that both kinds of data share. Its batches do not depend on the number of processes.

Every rank sees the same batches of indices and takes its share of each, which may be empty. Losses and counts are
summed over the ranks, so that any number of them gives the result of one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import lightning
import torch
from torch.utils.data import DataLoader

from chordnet.training import processes


class Position(NamedTuple):
    """The next batch to train on."""

    epoch: int = 0
    batch: int = 0


def seed_of(*keys: int) -> int:
    return hash(keys) % 2**63


def generator_of(*keys: int) -> torch.Generator:
    """Return randomness that depends only on the keys, such as a seed and an epoch, and so survives a resume."""
    return torch.Generator().manual_seed(seed_of(*keys))


class Share:
    """One rank's ``count`` examples, of a batch of ``total``.

    A rank with none works on one example at a weight of 0, which keeps it in step with the others.
    """

    def __init__(self, examples: Any, count: int, total: int) -> None:
        self.examples = examples
        self.count = count
        self.total = total
        self.weight = float(count > 0)


class _Order(NamedTuple):
    epoch: int
    batch: list[int]


class _Batches:
    """A sampler of whole batches: shuffled in each epoch if it has a seed, and able to begin within an epoch."""

    def __init__(self, size: int, batch_size: int, seed: int | None, start: Position) -> None:
        self.size = size
        self.batch_size = batch_size
        self.seed = seed
        self.start = start
        self.epoch = start.epoch

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(self.size / self.batch_size)

    def __iter__(self) -> Iterator[_Order]:
        epoch = self.epoch
        if self.seed is None:
            order = torch.arange(self.size)
        else:
            order = torch.randperm(self.size, generator=generator_of(self.seed, epoch, -1))
        done = self.start.batch if epoch == self.start.epoch else 0
        for first in range(done * self.batch_size, self.size, self.batch_size):
            yield _Order(epoch, order[first : first + self.batch_size].tolist())


class _Shares:
    def __init__(self, examples: Callable[[list[int], int], Any], rank: int, ranks: int) -> None:
        self.examples = examples
        self.rank = rank
        self.ranks = ranks

    def __getitem__(self, order: _Order) -> Share:
        indices = order.batch[self.rank :: self.ranks]
        return Share(self.examples(indices or order.batch[:1], order.epoch), len(indices), len(order.batch))


class Data(lightning.LightningDataModule, ABC):
    """A subclass gives batches by index. They have ``lengths``, and are what the model's ``loss`` takes."""

    training_size: int
    validation_size: int
    validation_batch_size: int  # For each rank.
    usual_length: float  # Losses are divided by this, so that they read as nats a slot or a frame.

    def __init__(self, batch_size: int, seed: int) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.seed = seed
        self.start = Position()

    @abstractmethod
    def training_batch(self, indices: list[int], epoch: int) -> Any: ...

    @abstractmethod
    def validation_batch(self, indices: list[int], epoch: int) -> Any: ...

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the examples, by which a resumed run knows its data."""

    def workers(self) -> int:
        return 0

    def _loader(self, examples: Callable[[list[int], int], Any], batches: _Batches) -> DataLoader:
        assert self.trainer is not None
        shares = _Shares(examples, self.trainer.global_rank, self.trainer.world_size)
        return processes.loader(shares, self.workers(), batches)

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.training_batch, _Batches(self.training_size, self.batch_size, self.seed, self.start))

    def val_dataloader(self) -> DataLoader:
        assert self.trainer is not None
        batch_size = self.validation_batch_size * self.trainer.world_size
        return self._loader(self.validation_batch, _Batches(self.validation_size, batch_size, None, Position()))
