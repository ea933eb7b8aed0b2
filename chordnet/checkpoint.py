"""One file holds a model: its kind, plain-typed settings, weights and a format version.

Opening one runs no code from it: torch loads it with ``weights_only``, and the kind is looked up in the registry.
"""

import io
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import torch

from chordnet import files, registry, sweeps, upgrading
from chordnet.components import Component
from chordnet.errors import ChordnetError

FORMAT = 2
SHIPPED = Path(__file__).with_name("pretrained")
_MISFITS = (KeyError, IndexError, TypeError, ValueError, RuntimeError, AttributeError)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.ckpt"))


def _encoded(model: Component) -> bytes:
    weights = {name: tensor.detach().cpu().clone() for name, tensor in model.state_dict().items()}
    buffer = io.BytesIO()
    torch.save({"chordnet": FORMAT, "kind": model.kind, "settings": model.settings, "weights": weights}, buffer)
    return buffer.getvalue()


def _built(model_class: Any, stored: dict[str, Any]) -> Any:
    with torch.random.fork_rng(devices=[]):
        model = model_class(**stored["settings"])
    model.load_state_dict(stored["weights"])
    if any(tensor.isnan().any() for tensor in model.state_dict().values()):
        raise ValueError("its weights hold NaN")
    return model


def _summary(error: Exception) -> str:
    return " ".join(line.strip() for line in str(error).splitlines()[:2])


def check_savable(model: Any) -> None:
    """Refuse a model that would not come back as it is."""
    kind = registry.require_kind(type(model))
    if not isinstance(model, Component):
        raise ChordnetError(f"{kind} cannot be saved: it must be a ProgressionModel or a Recogniser")
    for name, part in model.named_children():
        if isinstance(part, Component) and isinstance(model.settings.get(name), dict):
            registry.require_kind(type(part))
    try:
        stored = torch.load(io.BytesIO(_encoded(model)), weights_only=True)
    except Exception as error:  # Pickling fails in many ways.
        raise ChordnetError(f"{kind} cannot be saved: its constructor's arguments must be plain values") from error
    try:
        rebuilt = _built(type(model), stored)
    except _MISFITS as error:
        raise ChordnetError(f"{kind} cannot be saved, as it would not load: {_summary(error)}") from error
    rebuilt_classes = {name: type(module) for name, module in rebuilt.named_modules()}
    for name, module in model.named_modules():
        if rebuilt_classes.get(name) is not type(module):
            raise ChordnetError(
                f"{kind} cannot be saved: its constructor does not make {name} a {type(module).__name__}"
            )


def write(model: Component, path: Path) -> None:
    """Write a model that ``check_savable`` has passed, atomically."""
    files.write(path, _encoded(model))


def save(model: Any, path: str | Path) -> None:
    """Write a model, atomically. One that could not be loaded again is refused."""
    check_savable(model)
    write(model, Path(path).expanduser())


def locate(name_or_path: str | Path) -> Path:
    """Return the file for a shipped model's name, a checkpoint, a run's folder, or a sweep's."""
    path = Path(name_or_path).expanduser()
    if str(name_or_path) in shipped_names() and not path.is_file():
        return SHIPPED / f"{name_or_path}.ckpt"
    if sweeps.is_sweep(path):
        path = sweeps.best_run(path)
    if path.is_dir():
        path = path / "model.ckpt"
    if not path.is_file():
        raise ChordnetError(f"{path} is not a checkpoint file or a shipped model ({', '.join(shipped_names())})")
    return path


def _read(path: Path) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # A damaged archive or pickle can raise almost anything.
        raise ChordnetError(f"{path} is damaged, or is not a chordnet checkpoint") from error
    if isinstance(stored, dict) and "pytorch-lightning_version" in stored:
        raise ChordnetError(f"{path} holds a trainer's state, for resuming; a run's model is in model.ckpt")
    if not isinstance(stored, dict) or not isinstance(stored.get("chordnet"), int):
        raise ChordnetError(f"{path} is not a chordnet checkpoint")
    if stored["chordnet"] > FORMAT:
        raise ChordnetError(f"{path} has format {stored['chordnet']}, from a newer chordnet; upgrade to open it")
    return stored


def usable_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ChordnetError(f"the device {str(device)!r} is not available") from error


def load_trainable(name_or_path: str | Path) -> Any:
    """Return a model in which the parameters that its constructor leaves trainable still are."""
    path = locate(name_or_path)
    stored = _read(path)
    try:
        if stored["chordnet"] == 1:
            stored = upgrading.from_format_1(stored)
        return _built(registry.class_of(stored["kind"]), stored)
    except ChordnetError as error:
        raise ChordnetError(f"{path}: {error}") from error
    except _MISFITS as error:
        raise ChordnetError(f"{path} is damaged, or its model's code has changed: {_summary(error)}") from error


def load(name_or_path: str | Path, device: str | torch.device = "cpu") -> Any:
    """Return a model from a shipped name, a checkpoint, a run's folder, or a sweep's, which stands for its best run.

    It is in evaluation mode with gradients off, and ``requires_grad_()`` makes it trainable again.
    """
    model = load_trainable(name_or_path)
    return model.requires_grad_(False).eval().to(usable_device(device))


@cache
def _shipped(name: str) -> Any:
    return load(SHIPPED / f"{name}.ckpt")


def opened(model: Any) -> Any:
    """Return a model as it is, or else load it. A shipped one is loaded once, and shared."""
    if isinstance(model, torch.nn.Module):
        return model
    path = locate(model)
    return _shipped(path.stem) if path.parent == SHIPPED else load(path)
