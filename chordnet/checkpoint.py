"""One file holds a model: its kind, plain-typed settings, weights and a format version.

Opening one runs no code from it: torch loads it with ``weights_only``, and the kind comes from a closed table.
"""

import io
import warnings
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from chordnet import files
from chordnet.errors import ChordnetError

FORMAT = 1
SHIPPED = Path(__file__).with_name("pretrained")
_KINDS = {
    "hmm": "progression.hmm.Hmm",
    "tree": "progression.metrical_tree.MetricalTree",
    "key_sharing": "progression.key_sharing.KeySharingHmm",
    "gaussian_hmm": "recognition.gaussian_hmm.GaussianHmm",
    "stacked": "recognition.stacking.Stacked",
    "crf": "recognition.chm_crf.ChmCrf",
    "folded_crf": "recognition.crf.Crf",
}


def model_class(kind: str) -> Any:
    if kind not in _KINDS:
        raise ChordnetError(f"there is no model of kind {kind!r}; the kinds are {', '.join(_KINDS)}")
    module, _, name = _KINDS[kind].rpartition(".")
    return getattr(import_module(f"chordnet.{module}"), name)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.ckpt"))


def save(model: Any, path: str | Path) -> None:
    """Write a model, atomically."""
    weights = {name: tensor.detach().cpu().clone() for name, tensor in model.state_dict().items()}
    buffer = io.BytesIO()
    torch.save({"chordnet": FORMAT, "kind": model.kind, "settings": model.settings, "weights": weights}, buffer)
    files.write(Path(path), buffer.getvalue())


def locate(name_or_path: str | Path) -> Path:
    """Return the file for a shipped model's name, a checkpoint, or a run's folder."""
    path = Path(name_or_path).expanduser()
    if str(name_or_path) in shipped_names() and not path.is_file():
        return SHIPPED / f"{name_or_path}.ckpt"
    path = path / "model.ckpt" if path.is_dir() else path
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


def load(name_or_path: str | Path, device: str | torch.device = "cpu") -> Any:
    """Return a model that is ready to use. ``requires_grad_()`` makes it trainable again."""
    path = locate(name_or_path)
    stored = _read(path)
    try:
        with torch.random.fork_rng(devices=[]):
            model = model_class(stored["kind"])(**stored["settings"])
        model.load_state_dict(stored["weights"])
        if any(tensor.isnan().any() for tensor in model.state_dict().values()):
            raise ValueError("its weights hold NaN")
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise ChordnetError(f"{path} is damaged: {str(error).splitlines()[0]}") from error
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
