"""One job: its settings and its folder, fitting a model there resumably, and the stages of a longer recipe."""

import json
import math
import re
import time
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import lightning
import torch
from lightning.pytorch.callbacks import Callback
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch.multiprocessing import ProcessRaisedException

from chordnet import checkpoint, files
from chordnet.components import Model
from chordnet.errors import ChordnetError
from chordnet.models import em
from chordnet.models.substitution import smoothing_parameters
from chordnet.training import configuration, optimisers, processes, resuming, stopping, targets, trainer
from chordnet.training.batches import Data
from chordnet.training.callbacks import BestModel, Resumable, Smoothing
from chordnet.training.folder import RunFolder, flattened
from chordnet.training.settings import Gradient
from chordnet.training.task import EmTask, GradientTask, Task

Metrics = dict[str, Any]


class Stage(NamedTuple):
    path: Path
    metrics: Metrics


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Lightning checks some settings only once it runs, and a spawned rank's error comes back only as text."""
    try:
        yield
    except (MisconfigurationException, ValueError) as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if not frame.f_globals["__name__"].startswith("lightning."):  # A fault in a model keeps its traceback.
            raise
        raise ChordnetError(f"bad trainer: {targets.first_line(error)}") from error
    except ProcessRaisedException as error:
        last_line = str(error).strip().splitlines()[-1]
        if last_line.endswith(stopping.Halt.__name__):
            raise stopping.Halt from error
        if message := re.fullmatch(r"(?:chordnet\.errors\.\w+|OSError): (.*)", last_line):
            raise ChordnetError(message[1]) from error
        raise


class Run:
    """``given`` are the names that the user overrode. An experiment's ``main`` takes one of these."""

    def __init__(self, config: Any, path: Path, given: Collection[str] = (), parent: "Run | None" = None) -> None:
        self.config = config
        self.path = path
        self.folder = RunFolder(path)
        self.parent = parent
        self.started = time.perf_counter()
        self.has_begun = False
        self.best_loss: float | None = None
        self.leads = not processes.rank()
        self.was_a_run = self.folder.is_a_run()
        self.is_resumed = config.resume and self.was_a_run
        # The first version accepted idle overrides, and its runs resume with the commands that began them.
        self.given = () if self.is_resumed and self.folder.is_of_first_version() else given
        configuration.check_effects(config, self.given)
        if self.leads and parent is None:
            self.folder.check_free_for(config)
        elif self.leads and parent and not parent.was_a_run:
            self.folder.check_nothing_of_the_users()
        lightning.seed_everything(config.seed, verbose=False)

    def refuse_if_given(self, setting: str, reason: str) -> None:
        configuration.refuse_if_given(self.given, setting, reason)

    def begin(self) -> None:
        """Take over the folder. Call this once the inputs are read, so that bad input loses nothing."""
        if self.parent:
            self.parent.begin()
        if self.has_begun or not self.leads:
            return
        if not self.config.resume:
            self.folder.clear()
        self.folder.record(self.config, is_stage=self.parent is not None)
        self.has_begun = True

    def stage(self, name: str, work: Callable[["Run"], Metrics], **changes: Any) -> Stage:
        """Do a part of a recipe in a folder of its own, with some settings changed, unless it is already done."""
        path = self.path / name
        folder = RunFolder(path)
        config = replace(self.config, output=str(path), **changes)
        if self.is_resumed and folder.metrics.exists():
            if folder.state.exists() and folder.recorded()["optimizer"]["epochs"] != config.optimizer.epochs:
                raise ChordnetError(f"the stage {name} has ended, so its epochs cannot change; use overwrite=true")
            return Stage(path, json.loads(folder.metrics.read_text()))
        processes.say(f"stage {name}")
        stage = Run(config, path, parent=self)
        return Stage(path, stage.finish(work(stage)))

    def _task(self, model: Model, learner: Model) -> tuple[Task, list[Callback]]:
        """λ and ρ are kept from the optimiser, and have a callback instead."""
        smoothing = {name: value for name, value in smoothing_parameters(model).items() if value.requires_grad}
        if not smoothing:
            self.refuse_if_given("optimizer.substitution_lr", "this model has no λ or ρ to learn")
        for parameter in smoothing.values():
            parameter.requires_grad_(False)
        rate = self.config.optimizer.substitution_lr
        callbacks: list[Callback] = [Smoothing(list(smoothing), rate)] if smoothing and rate else []
        if not any(parameter.requires_grad for parameter in learner.parameters()):
            raise ChordnetError("nothing is left to train: every parameter is frozen")
        if not isinstance(self.config.optimizer, Gradient):
            em.check_trainable(learner)
            return EmTask(model, learner, self.config), callbacks
        task = GradientTask(model, learner, self.config)
        trial = optimisers.optimizer(self.config, list(task.trained().values()))
        if self.config.scheduler:
            optimisers.scheduler(self.config, trial, steps=100)
        return task, callbacks

    def fit(self, model: Model, data: Data, learner: Model | None = None) -> Any:
        """Train the model, or the part of it that is ``learner``, and return it as it was at its best."""
        config = self.config
        checkpoint.check_savable(model)
        task, callbacks = self._task(model, learner or model)
        best = BestModel(self.folder.model, config.optimizer.patience, start_counts=bool(config.start_from))
        callbacks += [best, Resumable(self.folder.state, config.trainer.checkpoint_seconds)]
        is_shared = config.trainer.devices != 1 or config.trainer.num_nodes > 1
        has_unused = is_shared and isinstance(task, GradientTask) and task.has_unused_parameters(data)
        lightning_trainer = trainer.build(config, self.path, callbacks, has_unused)
        state = self.folder.state if config.resume and self.folder.state.exists() else None
        if state:
            resuming.check(state, model, data.fingerprint)

        launcher = lightning_trainer.strategy.launcher
        with stopping.between_steps(spawns_ranks=hasattr(launcher, "_start_method")), _plain_errors():
            self.begin()
            if config.start_from and not state and self.leads:
                checkpoint.write(model, self.folder.model)
            for logger in lightning_trainer.loggers:
                logger.log_hyperparams(flattened(config.to_plain()))
            lightning_trainer.fit(task, datamodule=data, ckpt_path=state, weights_only=True)
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            lightning_trainer.strategy.barrier()
        self.best_loss = self._best_loss(best)
        return checkpoint.load(self.folder.model)

    def _best_loss(self, callback: BestModel) -> float | None:
        """Spawned ranks have the callback to themselves, but leave its state in the folder."""
        loss = callback.best
        if loss == math.inf and self.folder.state.exists():
            loss = torch.load(self.folder.state, "cpu", weights_only=True)["callbacks"]["BestModel"]["best"]
        return loss if loss < math.inf else None

    def finish(self, metrics: Metrics) -> Metrics:
        self.begin()
        metrics = {**metrics, "seconds": round(time.perf_counter() - self.started, 1), "folder": str(self.path)}
        if self.leads:
            files.write(self.folder.metrics, json.dumps(metrics, indent=2) + "\n")
        return metrics
