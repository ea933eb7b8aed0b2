"""One job's folder: claiming it, fitting in it resumably, and what is left there."""

import io
import json
import logging
import shutil
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Callback, Checkpoint, EarlyStopping, RichProgressBar
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig, OmegaConf

from chordnet import checkpoint, files
from chordnet.errors import ChordnetError

MONITORED = "validation_loss"
_PRODUCTS = ("model.ckpt", "last.ckpt", "metrics.json")
_MAY_CHANGE = (
    "resume",
    "overwrite",
    "output",
    "trainer",
    "logger",
    "optimizer.epochs",
    "optimizer.patience",
    "data.path",
)

# Lightning's advertisements, and its advice on data loaders that do not apply here. This is done on import so
# that it also holds in the processes that Lightning spawns.
for _name in ("lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_name).setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="lightning")


def say(message: str) -> None:
    if not rank_zero_only.rank:  # type: ignore[attr-defined]
        print(message, file=sys.stderr)


def plain(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=True)


def _flat(node: Any, name: str = "") -> dict[str, Any]:
    if not isinstance(node, dict):
        return {name: node}
    return {k: v for key, value in node.items() for k, v in _flat(value, f"{name}.{key}".lstrip(".")).items()}


def _hardware(device: object, devices: object) -> dict[str, Any]:
    """Turn a device as torch names it, such as cuda:1, into the two settings that Lightning takes for it."""
    accelerator, numbered, index = str(device).partition(":")
    if not numbered:
        return {}
    if not index.isdecimal():
        raise ChordnetError(f"{device!r} is not a device; write it like cuda:1")
    if devices != 1:
        raise ChordnetError(f"{device} names one device, but trainer.devices is {devices}")
    return {"accelerator": accelerator, "devices": 1 if accelerator == "cpu" else [int(index)]}


class _AtomicIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, buffer := io.BytesIO())  # Written directly, a full disk would be a RuntimeError.
        files.write(Path(path), buffer.getvalue())


class _Keeper(Checkpoint):
    """After every epoch, saves the model if it is the best so far, and then the state to resume from."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.best = folder, float("inf")

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]

    def on_train_epoch_end(self, trainer: lightning.Trainer, task: lightning.LightningModule) -> None:
        loss = float(trainer.callback_metrics[MONITORED])
        if loss < self.best:
            self.best = loss
            if trainer.is_global_zero:
                checkpoint.save(task.model, self.folder / "model.ckpt")
        trainer.save_checkpoint(self.folder / "last.ckpt", weights_only=False)
        for logger in trainer.loggers:
            logger.save()


class _Patience(EarlyStopping):
    """Also stops a resumed run that had already run out of patience, unless it has been given more."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"patience": self.patience})

    def on_train_start(self, trainer: lightning.Trainer, task: lightning.LightningModule) -> None:
        trainer.should_stop = self.wait_count >= self.patience


class Run:
    def __init__(self, config: DictConfig, folder: Path) -> None:
        self.config, self.folder, self.started = config, folder, time.perf_counter()
        if not isinstance(config.seed, int) or not 0 <= config.seed < 2**32:
            raise ChordnetError(f"the seed must be a whole number from 0 up, not {config.seed!r}")
        self.leads = not rank_zero_only.rank  # type: ignore[attr-defined]
        if self.leads:
            self._check_folder()
        lightning.seed_everything(config.seed, verbose=False)

    def _check_folder(self) -> None:
        held = [name for name in _PRODUCTS if (self.folder / name).exists()]
        if held and not self.config.resume and not self.config.overwrite:
            raise ChordnetError(
                f"{self.folder} already holds a run; choose another -o, or add resume=true or overwrite=true"
            )
        if held and self.config.resume:
            if not (self.folder / "config.yaml").exists():
                raise ChordnetError(f"{self.folder} has no config.yaml, so it is not a run that can be resumed")
            before, now = (
                _flat(OmegaConf.to_container(OmegaConf.load(self.folder / "config.yaml"))),
                _flat(plain(self.config)),
            )
            for name in sorted(before.keys() | now.keys()):
                if before.get(name) != now.get(name) and not name.startswith(_MAY_CHANGE):
                    raise ChordnetError(f"cannot resume with {name}={now.get(name)}: the run has {before.get(name)}")

    def begin(self) -> None:
        """Take over the folder. Tasks call this once their inputs are read, so that bad input loses nothing."""
        if not self.leads:
            return
        if self.config.overwrite and not self.config.resume:
            for name in ("last.ckpt", "metrics.json"):
                (self.folder / name).unlink(missing_ok=True)
            for name in ("csv", "tensorboard"):
                shutil.rmtree(self.folder / name, ignore_errors=True)
        files.write(self.folder / "config.yaml", OmegaConf.to_yaml(self.config, resolve=True))

    def _trainer(self, folder: Path) -> lightning.Trainer:
        config, options = self.config, plain(self.config.trainer)
        del options["compile"]
        options |= _hardware(options["accelerator"], options["devices"])
        for name in ("epochs", "patience", "batch_size"):
            if not isinstance(config.optimizer[name], int) or config.optimizer[name] < 1:
                raise ChordnetError(f"optimizer.{name} must be a whole number from 1 up")
        loggers: list[Logger] = [CSVLogger(folder, "csv")] if config.logger.csv else []
        loggers += (
            [TensorBoardLogger(folder, "tensorboard", default_hp_metric=False)] if config.logger.tensorboard else []
        )
        patience = _Patience(MONITORED, patience=config.optimizer.patience, check_on_train_epoch_end=True)
        callbacks: list[Callback] = [patience, _Keeper(folder)]
        callbacks += [RichProgressBar(console_kwargs={"stderr": True})] if options["enable_progress_bar"] else []
        defaults = {
            "max_epochs": config.optimizer.epochs,
            "enable_model_summary": False,
            "use_distributed_sampler": False,
        }
        try:
            return lightning.Trainer(
                **(defaults | options),
                default_root_dir=folder,
                logger=loggers,
                callbacks=callbacks,
                plugins=[_AtomicIO()],
            )
        except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
            raise ChordnetError(f"bad trainer: {str(error).splitlines()[0]}") from error

    def fit(self, task: lightning.LightningModule, folder: Path | None = None) -> Any:
        """Train ``task.model``, and return it as it was at its best."""
        folder = folder or self.folder
        trainer, last = self._trainer(folder), folder / "last.ckpt"
        resumed = self.config.resume and last.exists()
        if resumed:
            try:
                torch.load(last, map_location="cpu", weights_only=True)["optimizer_states"]
            except Exception as error:  # A damaged archive or pickle can raise almost anything.
                raise ChordnetError(f"{last} is damaged, so the run cannot be resumed") from error
        self.begin()
        trainer.fit(task, ckpt_path=last if resumed else None, weights_only=True)
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            trainer.strategy.barrier()
        return checkpoint.load(folder / "model.ckpt")

    def finish(self, metrics: dict[str, Any]) -> dict[str, Any]:
        metrics = {**metrics, "seconds": round(time.perf_counter() - self.started, 1), "folder": str(self.folder)}
        if self.leads:
            files.write(self.folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
        return metrics
