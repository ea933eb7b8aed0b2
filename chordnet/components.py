"""Modules that remember how they were built, so that a checkpoint can build them again."""

import inspect
from abc import ABCMeta
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn

from chordnet import registry
from chordnet.errors import ChordnetError
from chordnet.theory.progression import Metre

MAX_SIZE = 4096


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int) or not 1 <= size <= MAX_SIZE:
            raise ChordnetError(f"{name} must be a whole number from 1 to {MAX_SIZE}, not {size!r}")


def _plain(value: Any) -> Any:
    """Return an argument as lists, dictionaries, text and numbers, as far as it can be."""
    if isinstance(value, Component):
        return {"kind": value.kind, **value.settings}
    if isinstance(value, Metre):
        return str(value)
    if hasattr(value, "to_plain"):
        return value.to_plain()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value


class _RecordsSettings(ABCMeta):
    def __call__(cls, *positional: Any, **named: Any) -> Any:
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        bound = signature.bind(None, *positional, **named)
        bound.apply_defaults()
        settings = {}
        for name, value in list(bound.arguments.items())[1:]:
            passing = signature.parameters[name].kind
            if passing is inspect.Parameter.VAR_KEYWORD:
                settings.update(_plain(value))
            elif passing is not inspect.Parameter.VAR_POSITIONAL:
                settings[name] = _plain(value)
        component = super().__call__(*positional, **named)
        component.settings = settings
        return component


class Component(nn.Module, metaclass=_RecordsSettings):
    """A model, or a part of a recogniser. Its constructor's arguments are recorded in ``settings``.

    They must be plain values, a vocabulary or other components. All that is learnt belongs in parameters or buffers.
    """

    settings: dict[str, Any]

    @classmethod
    def from_config(cls, **config: Any) -> Self:
        """Build one from Hydra's ``model`` group. Override this to work out arguments that users should not give."""
        return cls(**config)

    @property
    def kind(self) -> str:
        """The name under which the class is registered, or failing that the class's name."""
        return registry.kind_of(type(self)) or type(self).__name__

    @property
    def device(self) -> torch.device:
        for tensor in chain(self.parameters(), self.buffers()):
            return tensor.device
        return torch.device("cpu")

    @property
    def dtype(self) -> torch.dtype:
        for parameter in self.parameters():
            return parameter.dtype
        return torch.float32


class Model(Component):
    """What training asks of a progression model or a recogniser. Losses and counts are sums over a batch."""

    def loss(self, batch: Any) -> Tensor:
        """Return what gradient training minimises."""
        raise NotImplementedError

    def held_out_loss(self, batch: Any) -> Tensor:
        """Return what validation measures."""
        return self.loss(batch)

    def log_prior(self) -> Tensor | float:
        """Return the log-density of the parameters, which training counts once in an epoch."""
        return 0.0

    def em_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that ``maximise`` fits."""
        return []

    def count(self, batch: Any) -> list[Tensor]:
        """The E-step: return the loss, and then the expected counts."""
        raise NotImplementedError

    def maximise(self, counts: Sequence[Tensor]) -> None:
        """The M-step."""
        raise NotImplementedError
