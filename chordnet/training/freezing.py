"""Which of a model's parameters a run leaves as they are."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from torch import nn

from chordnet.errors import ChordnetError


def _matches(name: str, pattern: str) -> bool:
    """A pattern names a parameter or a module around it. It may leave out the part of a recogniser that holds it."""
    part, _, within_part = name.partition(".")
    names = [name, within_part] if part in ("front_end", "network", "decoder") else [name]
    return any(fnmatchcase(candidate, pattern) or fnmatchcase(candidate, f"{pattern}.*") for candidate in names)


def freeze(model: nn.Module, patterns: Sequence[str]) -> None:
    """Put the model in training mode, but for the frozen modules, which keep their running statistics too."""
    model.train()
    parameters = dict(model.named_parameters())
    for pattern in patterns:
        matching = [name for name in parameters if _matches(name, pattern)]
        if not matching:
            depth = 2 if hasattr(model, "front_end") else 1
            layers = dict.fromkeys(".".join(name.split(".")[:depth]) for name in parameters)
            raise ChordnetError(f"freeze names {pattern!r}, but this model's layers are {', '.join(layers)}")
        for name in matching:
            parameters[name].requires_grad_(False)
        for name, module in model.named_modules():
            # On a card, a recurrent layer passes no gradient back unless it is in training mode.
            if name and _matches(name, pattern) and not isinstance(module, nn.RNNBase):
                module.training = False
