"""What every run does beside its steps: fit λ and ρ, keep the best model, and save the state to resume from."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Callback, Checkpoint

from chordnet import checkpoint
from chordnet.training import optimisers, stopping
from chordnet.training.batches import Position


class Smoothing(Callback):
    """After each epoch, λ and ρ take one Adam step on the held-out tunes.

    A model can absorb any substitution, so the training likelihood would drive λ to infinity. Substitution is
    smoothing, and only tunes that the model has not seen can say how much is needed.
    """

    def __init__(self, names: list[str], lr: float) -> None:
        self.names = names
        self.lr = lr
        self.restored: dict[int, Any] = {}
        self.optimizer: torch.optim.Adam | None = None

    def state_dict(self) -> dict[str, Any]:
        state = self.optimizer.state_dict()["state"] if self.optimizer else self.restored
        return {self.names[index]: moments for index, moments in state.items()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.restored = {index: state_dict[name] for index, name in enumerate(self.names) if name in state_dict}

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self.parameters = [task.model.get_parameter(name) for name in self.names]
        self.optimizer = torch.optim.Adam(
            self.parameters, self.lr, (0.5, 0.9), optimisers.adam_epsilon(self.parameters)
        )
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": self.restored})

    def _held_out_gradients(self, task: Any) -> list[torch.Tensor]:
        sums = [torch.zeros((), device=task.device) for _ in range(len(self.parameters) + 1)]
        for share in task.data.val_dataloader():
            loss = share.weight * task.learner.held_out_loss(share.examples)
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            slots = share.weight * int(share.examples.lengths.sum())
            sums = [total + term for total, term in zip(sums, [slots, *gradients])]
        total_slots, *total_gradients = task.summed(sums)
        return [gradient / total_slots for gradient in total_gradients]

    def on_train_batch_end(self, trainer: Trainer, task: Any, *_: Any) -> None:
        if not trainer.is_last_batch:
            return
        assert self.optimizer
        for parameter in self.parameters:
            parameter.requires_grad_(True)
        were_training = [module for module in task.modules() if module.training]
        task.eval()
        gradients = self._held_out_gradients(task)
        for module in were_training:
            module.training = True
        for parameter, gradient in zip(self.parameters, gradients):
            parameter.grad = gradient.to(parameter)
            parameter.requires_grad_(False)
        self.optimizer.step()


class BestModel(Callback):
    """Keeps the model with the best validation loss, and stops when ``patience`` epochs have brought no better one."""

    def __init__(self, path: Path, patience: int, start_counts: bool) -> None:
        self.path = path
        self.patience = patience
        self.start_counts = start_counts  # Whether the model is worth keeping before it is trained.
        self.best = math.inf
        self.waited = 0
        self.improved = False

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "waited": self.waited, "improved": self.improved}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]
        self.waited = state_dict["waited"]
        self.improved = state_dict["improved"]

    def _write(self, trainer: Trainer, task: Any) -> None:
        if trainer.is_global_zero:
            checkpoint.write(task.model, self.path)

    def on_validation_epoch_end(self, trainer: Trainer, task: Any) -> None:
        """This comes before the user's callbacks, one of which may have swapped in averaged weights to validate."""
        loss = task.validation_loss()
        if trainer.sanity_checking:
            if self.start_counts:
                self.best = min(self.best, loss)
            return
        if loss < self.best:
            self.best = loss
            self.improved = True
            self._write(trainer, task)
        if trainer.is_last_batch:
            self.waited = 0 if self.improved else self.waited + 1
            self.improved = False

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        trainer.should_stop |= self.waited >= self.patience

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self.on_train_epoch_end(trainer, task)  # A resumed run may have no patience left.

    def on_fit_end(self, trainer: Trainer, task: Any) -> None:
        if self.best == math.inf:  # Nothing was validated, so the last weights are all that there is.
            self._write(trainer, task)

    def on_exception(self, trainer: Trainer, task: Any, exception: BaseException) -> None:
        if isinstance(exception, stopping.Halt):
            self.on_fit_end(trainer, task)


class Resumable(Checkpoint):
    """Saves the state between epochs, every so often within one, and when a signal has come."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path = path
        self.seconds = seconds
        self.saved_position = Position()
        self.saved_at = 0.0

    def setup(self, trainer: Trainer, task: Any, stage: str) -> None:
        stopping.note_signals()

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        stopping.note_signals()
        self.saved_position = task.position
        self.saved_at = time.monotonic()

    def _save(self, trainer: Trainer, task: Any) -> None:
        if task.position != self.saved_position:
            trainer.save_checkpoint(self.path, weights_only=False)
            for logger in trainer.loggers:
                logger.save()
        self.saved_position = task.position
        self.saved_at = time.monotonic()

    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        self._save(trainer, task)

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        self._save(trainer, task)

    def on_train_batch_start(self, trainer: Trainer, task: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx % trainer.accumulate_grad_batches:
            return
        signalled = bool(stopping.received)
        due = time.monotonic() - self.saved_at >= self.seconds
        if trainer.world_size > 1:
            (votes,) = task.summed([torch.tensor([signalled, due], dtype=torch.float32, device=task.device)])
            signalled, due = votes.bool().tolist()
        if signalled or due:
            self._save(trainer, task)
        if signalled:
            raise stopping.Halt
