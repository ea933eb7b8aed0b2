"""The Lightning modules: gradient training, on automatic optimisation, and EM."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import lightning
import torch
from torch import Tensor, nn

from chordnet.components import Model
from chordnet.errors import ChordnetError
from chordnet.inference.precision import widest
from chordnet.training import optimisers, resuming
from chordnet.training.batches import Data, Position, Share, seed_of
from chordnet.training.settings import Config

MONITORED = "validation_loss"


class Task(lightning.LightningModule):
    """Trains ``learner``, which is the model or the part of it that suits the data, and logs once a validation."""

    def __init__(self, model: Model, learner: Model, config: Config) -> None:
        super().__init__()
        self.model = model
        self.learner_name = next(name for name, module in model.named_modules() if module is learner)
        self.config = config
        self.position = Position()
        self.totals: list[Tensor] = []  # The epoch's loss and examples so far, and under EM its counts.
        self.held_out_totals: list[Tensor] = []
        self.has_logged = False

    @property
    def learner(self) -> Any:
        return self.model.get_submodule(self.learner_name)

    @property
    def data(self) -> Data:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def compiled(self, function: Callable) -> Callable:
        return torch.compile(function) if self.config.trainer.compile else function

    def summed(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Add tensors over the ranks, in one message."""
        if self.trainer.world_size == 1 or not tensors:
            return list(tensors)
        flat = self.trainer.strategy.reduce(torch.cat([tensor.flatten() for tensor in tensors]), reduce_op="sum")
        parts = flat.split([tensor.numel() for tensor in tensors])
        return [part.view_as(tensor).to(tensor.dtype) for part, tensor in zip(parts, tensors)]

    def _plus(self, totals: list[Tensor], loss: Tensor, extent: float, counts: Sequence[Tensor] = ()) -> list[Tensor]:
        loss = loss.detach().to(widest(self.device))
        terms = [loss, torch.full_like(loss, extent), *counts]
        return [total.to(term.device) + term for total, term in zip(totals, terms)] if totals else terms

    def _mean(self, totals: list[Tensor]) -> float:
        loss, extent = self.summed(totals[:2])
        return float(loss / extent)

    def on_train_batch_start(self, batch: Share, batch_idx: int) -> None:
        """Dropout and the like depend only on where the run is, and so survive a resume."""
        seed = seed_of(self.config.seed, self.current_epoch, batch_idx, self.global_rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        self.has_logged = False

    def on_train_batch_end(self, outputs: Any, batch: Share, batch_idx: int) -> None:
        if self.trainer.is_last_batch:
            self.position = Position(self.current_epoch + 1, 0)
        elif (batch_idx + 1) % self.trainer.accumulate_grad_batches == 0:
            self.position = Position(self.current_epoch, batch_idx + 1)
        if 0 <= self.trainer.max_steps <= self.global_step:
            self.trainer.should_stop = True  # Only then does Lightning validate the last weights.

    def validation_step(self, batch: Share, batch_idx: int) -> None:
        loss = batch.weight * self.learner.held_out_loss(batch.examples)
        extent = batch.weight * int(batch.examples.lengths.sum())
        self.held_out_totals = self._plus(self.held_out_totals, loss, extent)

    def on_validation_epoch_start(self) -> None:
        self.held_out_totals = []

    def validation_loss(self) -> float:
        """Return the mean over the validation that has just ended. Every rank must call this."""
        loss = self._mean(self.held_out_totals)
        if not math.isfinite(loss):
            raise ChordnetError(f"the validation loss is {loss}; if training diverged, lower optimizer.lr")
        return loss

    def on_validation_epoch_end(self) -> None:
        self._log_figures({MONITORED: self.validation_loss()})

    def on_train_epoch_end(self) -> None:
        if not self.has_logged:
            self._log_figures({})
        if self.position.batch == 0:
            self.totals = []

    def _log_figures(self, figures: dict[str, float]) -> None:
        if self.totals:
            figures["train_loss"] = self._mean(self.totals)
        for name, value in (figures | optimisers.smoothing_figures(self.learner)).items():
            # As a plain number, it would be rounded to the model's precision.
            self.log(name, torch.tensor(value, dtype=torch.float32), prog_bar=name in figures)
        self.has_logged = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        totals = self.summed(self.totals)
        checkpoint["chordnet"] = {"position": list(self.position), "totals": totals, "data": self.data.fingerprint}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "chordnet" not in checkpoint:
            resuming.upgrade(checkpoint, self.model, list(self.trained()), self.automatic_optimization)
        self.position = self.data.start = Position(*checkpoint["chordnet"]["position"])
        # They were summed over the ranks, and will be again.
        self.totals = [total * self.trainer.is_global_zero for total in checkpoint["chordnet"]["totals"]]
        resuming.align(checkpoint, self.position)


class GradientTask(Task):
    def has_unused_parameters(self, data: Data) -> bool:
        """Try one example on a copy. A model's twin for another metre, for one, gets no gradient."""
        trial = copy.deepcopy(self.model)
        trial.get_submodule(self.learner_name).loss(data.training_batch([0], 0)).backward()  # type: ignore[operator]
        return any(parameter.requires_grad and parameter.grad is None for parameter in trial.parameters())

    def configure_optimizers(self) -> Any:
        optimizer = optimisers.optimizer(self.config, list(self.trained().values()))
        self.steps = int(self.trainer.estimated_stepping_batches)
        if not self.config.scheduler:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": optimisers.scheduler(self.config, optimizer, self.steps)}

    def on_fit_start(self) -> None:
        self.batch_loss = self.compiled(self.learner.loss)

    def training_step(self, batch: Share, batch_idx: int) -> Tensor:
        share_of_prior = self.learner.log_prior() * batch.count / self.data.training_size
        loss = (batch.weight * self.batch_loss(batch.examples) - share_of_prior) / self.data.usual_length
        if not loss.requires_grad:
            raise ChordnetError("nothing is left to train: the loss depends only on frozen parameters")
        self.totals = self._plus(self.totals, loss, batch.count)
        return loss * self.trainer.world_size / batch.total  # DDP takes the mean over the ranks.

    def on_train_start(self) -> None:
        self._anneal()

    def on_train_batch_end(self, outputs: Any, batch: Share, batch_idx: int) -> None:
        super().on_train_batch_end(outputs, batch, batch_idx)
        self._anneal()

    def _anneal(self) -> None:
        """Set the next step's rate. It depends on no state, so a resumed run may be given more epochs."""
        if self.config.optimizer.anneal and not self.config.scheduler:
            for group in self.trainer.optimizers[0].param_groups:
                group["lr"] = self.config.optimizer.lr * optimisers.annealing(self.global_step, self.steps)

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        # In mixed half precision, the scaler itself looks for overflow, and repeats the step at a lower scale.
        if getattr(self.trainer.precision_plugin, "scaler", None) is None:
            self._check_gradients()
        super().configure_gradient_clipping(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def _check_gradients(self) -> None:
        parameters = self.trainer.optimizers[0].param_groups[0]["params"]
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if nn.utils.get_total_norm(gradients).isfinite():
            return
        for name, parameter in self.trained().items():
            if parameter.grad is not None and not parameter.grad.isfinite().all():
                raise ChordnetError(
                    f"the gradient of {name} is NaN or infinite at step {self.global_step + 1}; "
                    "if training diverged, lower optimizer.lr"
                )


class EmTask(Task):
    """An epoch is one E-step, and its M-step is one step of the optimiser."""

    def __init__(self, model: Model, learner: Model, config: Config) -> None:
        super().__init__(model, learner, config)
        self.automatic_optimization = False
        self.was_asked_to_stop = False

    def configure_optimizers(self) -> Any:
        return optimisers.MStep(list(self.trained().values()), self._maximise)

    def _maximise(self) -> None:
        counts = self.summed(self.totals[2:])
        if not all(table.isfinite().all() for table in counts):
            raise ChordnetError(f"the expected counts of epoch {self.current_epoch + 1} hold NaN")
        self.learner.maximise(counts)

    def on_fit_start(self) -> None:
        self.batch_counts = self.compiled(self.learner.count)

    def training_step(self, batch: Share, batch_idx: int) -> None:
        loss, *counts = (batch.weight * part for part in self.batch_counts(batch.examples))
        self.totals = self._plus(self.totals, loss / self.data.usual_length, batch.count, counts)
        if self.trainer.is_last_batch:
            self.optimizers().step()  # type: ignore[union-attr]

    def on_train_batch_end(self, outputs: Any, batch: Share, batch_idx: int) -> None:
        """Part of an E-step is of no use, so ``max_time`` and callbacks stop a run only at the end of an epoch."""
        super().on_train_batch_end(outputs, batch, batch_idx)
        self.was_asked_to_stop |= self.trainer.should_stop
        self.trainer.should_stop = self.was_asked_to_stop and self.trainer.is_last_batch
