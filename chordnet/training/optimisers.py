"""The optimiser and the schedule that the settings ask for, and the M-step as an optimiser."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from chordnet.errors import ChordnetError
from chordnet.models import Substitution
from chordnet.training import targets
from chordnet.training.settings import ADAMW, Config

_WARM_UP = 0.02  # Of the steps.
_BY_STEP = ("OneCycleLR", "CyclicLR")


def adam_epsilon(parameters: Sequence[nn.Parameter]) -> float:
    """Below this size, a gradient's square is lost in half precision, and Adam would divide by 0."""
    return 8e-3 if parameters[0].dtype == torch.float16 else 1e-8


def optimizer(config: Config, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    settings = config.optimizer
    accepted = targets.parameters_of(targets.located("optimizer", settings._target_))
    arguments: dict[str, Any] = {"_target_": settings._target_, "lr": settings.lr}
    if settings.weight_decay or "weight_decay" in accepted:
        arguments["weight_decay"] = settings.weight_decay
    if parameters[0].dtype == torch.float16 and "betas" in accepted:
        arguments["eps"] = adam_epsilon(parameters)
    # Lightning cannot clip for a fused optimiser under mixed precision, and other options may not go with it.
    if settings._target_ == ADAMW and not settings.options and config.trainer.precision == "32-true":
        arguments["fused"] = all(parameter.is_floating_point() for parameter in parameters)
    built = targets.instantiate("optimizer", arguments | settings.options, parameters)
    if not isinstance(built, torch.optim.Optimizer):
        raise ChordnetError(f"optimizer._target_ is {settings._target_}, which is not an optimiser")
    return built


def annealing(step: int, steps: int) -> float:
    """Return the share of the full rate. A run with no end in sight keeps all of it."""
    if steps <= 0:
        return 1.0
    done = min(1, (step + 0.5) / steps)
    return min(1, done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2


def scheduler(config: Config, optimizer: torch.optim.Optimizer, steps: int) -> dict[str, Any]:
    """Return the scheduler, with Lightning's ``interval``, ``frequency`` and ``monitor`` for it."""
    arguments = dict(config.scheduler)
    interval = "step" if str(arguments.get("_target_")).endswith(_BY_STEP) else "epoch"
    defaults = {"interval": interval, "frequency": 1, "monitor": "validation_loss"}
    placement = {name: arguments.pop(name, default) for name, default in defaults.items()}
    if placement["interval"] not in ("step", "epoch"):
        raise ChordnetError(f"scheduler.interval must be step or epoch, not {placement['interval']!r}")
    if "_target_" in arguments and "steps_per_epoch" not in arguments:
        accepted = targets.parameters_of(targets.located("scheduler", arguments["_target_"]))
        length = steps if placement["interval"] == "step" else config.optimizer.epochs
        arguments = {name: length for name in ("total_steps", "T_max") if name in accepted} | arguments
    return {"scheduler": targets.instantiate("scheduler", arguments, optimizer), **placement}


class MStep(torch.optim.Optimizer):
    """Lets Lightning count the M-steps as steps. It has no state."""

    def __init__(self, parameters: list[nn.Parameter], maximise: Callable[[], None]) -> None:
        super().__init__(parameters, {})
        self.maximise = maximise

    def step(self, closure: Any = None) -> Any:
        if closure:
            closure()
        self.maximise()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass


def smoothing_figures(model: nn.Module) -> dict[str, float]:
    for module in model.modules():
        if isinstance(module, Substitution):
            return {"lam": module.lam.item(), "rho": module.rho.item()}
    return {}
