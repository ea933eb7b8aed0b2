"""What the Lightning modules share: batches that do not depend on the number of processes, and summed steps.

Every process sees the same batches of indices and takes its own share of each, which may be empty. Gradients and
counts are summed, not averaged, so that any number of processes gives the result of one.
"""

import math
from collections.abc import Sequence
from typing import Any

import lightning
import torch
from omegaconf import DictConfig
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.training.run import MONITORED, plain


class Task(lightning.LightningModule):
    """A subclass gives ``loss`` and ``validate``, and for EM also ``count`` and ``maximise``."""

    def __init__(self, model: nn.Module, examples: int, config: DictConfig) -> None:
        super().__init__()
        self.model: Any = model.train()
        self.examples, self.options, self.seed = examples, plain(config.optimizer), config.seed
        self.compiled, self.automatic_optimization = config.trainer.compile, False
        self.counts: list[Tensor] = []
        self.train_loss: Any = 0.0
        if self.options["name"] not in ("em", "gradient"):
            raise ChordnetError(f"there is no optimizer named {self.options['name']!r}")
        for name in ("lr", "substitution_lr", "weight_decay"):
            if not isinstance(self.options.get(name, 0), int | float) or self.options.get(name, 0) < 0:
                raise ChordnetError(f"optimizer.{name} must be a number from 0 up")

    def loss(self, indices: Tensor) -> Tensor:
        """Return the sum of these examples' losses."""
        raise NotImplementedError

    def count(self, indices: Tensor) -> Sequence[Tensor]:
        """Return the sum of these examples' losses, and then their expected counts."""
        raise ChordnetError(f"model={self.model.kind} has no M-step; use optimizer=gradient")

    def maximise(self, counts: Sequence[Tensor]) -> None:
        raise NotImplementedError

    def validate(self) -> dict[str, float]:
        """Return figures for the held-out data, among them ``validation_loss``."""
        raise NotImplementedError

    def trained(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.model.parameters() if parameter.requires_grad]

    def generator(self, *keys: int) -> torch.Generator:
        """Return randomness that depends only on the seed, the epoch and the keys, and so survives a resume."""
        return torch.Generator().manual_seed(hash((self.seed, self.current_epoch, *keys)) % 2**63)

    def train_dataloader(self) -> range:
        """Only numbers, because on resuming Lightning starts the loader before it has moved on to the new epoch."""
        return range(math.ceil(self.examples / self.options["batch_size"]))

    def on_train_epoch_start(self) -> None:
        self.batches = torch.randperm(self.examples, generator=self.generator(-1)).split(self.options["batch_size"])

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return [
            torch.optim.AdamW(
                self.trained(), self.options.get("lr", 0), weight_decay=self.options.get("weight_decay", 0)
            )
        ]

    def on_fit_start(self) -> None:
        self._loss = torch.compile(self.loss) if self.compiled else self.loss

    def _summed(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        if self.trainer.world_size == 1:
            return list(tensors)
        flat = self.trainer.strategy.reduce(torch.cat([tensor.flatten() for tensor in tensors]), reduce_op="sum")
        return [part.view_as(like) for part, like in zip(flat.split([tensor.numel() for tensor in tensors]), tensors)]

    def training_step(self, number: int) -> None:
        batch = self.batches[number].tolist()
        share = batch[self.global_rank :: self.trainer.world_size]
        # A process with no share works on one example and discards it, which gives its zeros their shapes.
        indices, kept = torch.tensor(share or batch[:1]), float(bool(share))
        if self.options["name"] == "em":
            found = [kept * part for part in self.count(indices)]
            self.counts = [a + b for a, b in zip(self.counts, found)] if self.counts else found
            return
        loss, parameters = kept * self._loss(indices), self.trained()
        # Half precision loses small gradients unless the loss is scaled up first.
        scale = 1024.0 if self.trainer.precision == "16-mixed" else 1.0
        with torch.autocast(self.device.type, enabled=False):
            slopes = torch.autograd.grad(scale * loss / len(batch), parameters, materialize_grads=True)
        total, *gradients = self._summed([loss.detach().float(), *slopes])
        self.train_loss = self.train_loss + total
        for parameter, gradient in zip(parameters, gradients):
            parameter.grad = (gradient / scale).nan_to_num(0, 0, 0).contiguous()
        if self.options.get("clip"):
            nn.utils.clip_grad_norm_(parameters, self.options["clip"])
        optimizer = self.trainer.optimizers[0]
        optimizer.param_groups[0]["lr"] = self.options["lr"] * self._schedule(number)
        optimizer.step()

    def _schedule(self, number: int) -> float:
        done = (self.current_epoch + (number + 0.5) / self.trainer.num_training_batches) / self.options["epochs"]
        return min(1, done / 0.02) * (1 + math.cos(math.pi * done)) / 2 if self.options["anneal"] else 1

    def on_train_epoch_end(self) -> None:
        if self.options["name"] == "em":
            self.train_loss, *counts = self._summed(self.counts)
            self.maximise(counts)
        self.model.eval()
        figures = {"train_loss": float(self.train_loss) / self.examples, **self.validate()}
        self.model.train()
        self.counts, self.train_loss = [], 0.0
        if not math.isfinite(figures[MONITORED]):
            raise ChordnetError("training diverged; lower optimizer.lr")
        self.log_dict(figures, prog_bar=True, logger=False)
        for logger in self.loggers:
            logger.log_metrics({"epoch": self.current_epoch, **figures}, self.current_epoch)
