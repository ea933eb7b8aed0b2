"""Lightning's Trainer, as the settings ask for it."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Callback, ProgressBar
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from chordnet import files
from chordnet.errors import ChordnetError
from chordnet.training import progress, targets
from chordnet.training.settings import Config, Gradient

# Lightning's advertisements, and its advice on data loaders that do not apply here. This is done on import so
# that it also holds in the processes that Lightning spawns.
for _name in ("lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_name).setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="lightning")

_TAKEN = {
    "logger": "use the logger group",
    "callbacks": "use the callbacks group",
    "default_root_dir": "use -o",
    "enable_checkpointing": "a run always saves its state",
    "barebones": "a run always saves its state",
    "use_distributed_sampler": "the ranks always share out each batch",
    "overfit_batches": "use data.tunes or data.tracks",
}
_NOT_FOR_EM = {
    "gradient_clip_val": "there is no gradient",
    "gradient_clip_algorithm": "there is no gradient",
    "accumulate_grad_batches": "counts are always added up over the epoch",
    "limit_train_batches": "an M-step needs the whole epoch",
    "val_check_interval": "the model changes only once an epoch",
}
_HALF_WEIGHTS = ("16-true", "bf16-true")
_FINDING_UNUSED = {
    "auto": "ddp_find_unused_parameters_true",
    "ddp": "ddp_find_unused_parameters_true",
    "ddp_spawn": "ddp_spawn_find_unused_parameters_true",
}


class _AtomicIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()  # Written directly, a full disk would be a RuntimeError.
        torch.save(checkpoint, buffer)
        files.write(Path(path), buffer.getvalue())


def hardware(device: str, devices: object) -> dict[str, Any]:
    """Turn a device as torch names it, such as cuda:1, into the two settings that Lightning takes for it."""
    accelerator, numbered, index = device.partition(":")
    if not numbered:
        return {"accelerator": accelerator, "devices": devices}
    if not index.isdecimal():
        raise ChordnetError(f"{device!r} is not a device; write it like cuda:1")
    if devices != 1:
        raise ChordnetError(f"{device} names one device, but trainer.devices is {devices}")
    return {"accelerator": accelerator, "devices": 1 if accelerator == "cpu" else [int(index)]}


def _check_options(config: Config) -> None:
    options = config.trainer.options
    for name in _TAKEN.keys() & options.keys():
        raise ChordnetError(f"trainer.{name} cannot be set: {_TAKEN[name]}")
    targets.check_arguments("trainer", options, targets.parameters_of(Trainer.__init__))
    if config.start_from and "num_sanity_val_steps" in options:
        raise ChordnetError("trainer.num_sanity_val_steps cannot be set: fine-tuning begins with a whole validation")
    if isinstance(config.optimizer, Gradient):
        return
    senseless = {f"trainer.{name}": reason for name, reason in _NOT_FOR_EM.items() if options.get(name) is not None}
    if config.scheduler:
        senseless["a scheduler"] = "there is no learning rate"
    if config.trainer.precision in _HALF_WEIGHTS:
        senseless[f"trainer.precision={config.trainer.precision}"] = "its tables need single precision"
    for setting, reason in senseless.items():
        raise ChordnetError(f"{setting} makes no sense under EM, as {reason}; remove it, or add optimizer=gradient")


def _built(name: str, value: Any) -> Any:
    """An argument such as a strategy, a profiler or a list of plugins may come by ``_target_``."""
    if isinstance(value, list):
        return [_built(name, item) for item in value]
    if isinstance(value, dict) and "_target_" in value:
        return targets.instantiate(f"trainer.{name}", value)
    return value


def _loggers(settings: dict[str, Any], folder: Path) -> list[Logger]:
    """``csv`` and ``tensorboard`` switch the logs in the run's folder. All else comes by ``_target_``."""
    loggers: list[Logger] = []
    if settings.get("csv") is True:
        loggers.append(CSVLogger(folder, "csv"))
    if settings.get("tensorboard") is True:
        loggers.append(TensorBoardLogger(folder, "tensorboard", default_hp_metric=False))
    is_switch = {name: name in ("csv", "tensorboard") and not isinstance(settings[name], dict) for name in settings}
    others = {name: entry for name, entry in settings.items() if not is_switch[name]}
    return loggers + targets.instantiate_each("logger", others, Logger)


def _has_bar(callbacks: list[Callback]) -> bool:
    return any(isinstance(callback, ProgressBar) for callback in callbacks)


def build(config: Config, folder: Path, built_in_callbacks: list[Callback], has_unused: bool = False) -> Trainer:
    """``has_unused`` says that the loss leaves out some parameters, which DDP must then be told to look for."""
    _check_options(config)
    settings = config.trainer
    callbacks = built_in_callbacks + targets.instantiate_each("callbacks", config.callbacks, Callback)
    if settings.enable_progress_bar and not _has_bar(callbacks):
        callbacks.append(progress.reporter(folder.name))
    strategy = _built("strategy", settings.strategy)
    arguments = {
        **hardware(settings.accelerator, settings.devices),
        "num_nodes": settings.num_nodes,
        "strategy": _FINDING_UNUSED.get(strategy, strategy) if has_unused else strategy,
        "precision": settings.precision,
        "enable_progress_bar": settings.enable_progress_bar and _has_bar(callbacks),
        "max_epochs": config.optimizer.epochs,
        "gradient_clip_val": getattr(config.optimizer, "clip", None),
        "num_sanity_val_steps": -1 if config.start_from else 0,
        "enable_model_summary": False,
        "use_distributed_sampler": False,
        "default_root_dir": folder,
        "logger": _loggers(config.logger, folder),
        "callbacks": callbacks,
    }
    arguments |= {name: _built(name, value) for name, value in settings.options.items()}
    plugins = arguments.get("plugins", [])
    arguments["plugins"] = [_AtomicIO(), *(plugins if isinstance(plugins, list) else [plugins])]
    try:
        return Trainer(**arguments)
    except (MisconfigurationException, TypeError, ValueError, RuntimeError, ImportError) as error:
        raise ChordnetError(f"bad trainer: {targets.first_line(error)}") from error
