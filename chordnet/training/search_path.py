"""What Hydra is told before it composes: where the configs are, the paths of a run, and the user's overrides."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString

from chordnet import checkpoint, registry
from chordnet.errors import ChordnetError
from chordnet.models import LatentModel
from chordnet.models.four_parts import FourParts
from chordnet.models.tunes import TuneModel
from chordnet.recognition import Recogniser
from chordnet.training.targets import escaped
from chordnet.walking import existing

PACKAGE = "chordnet.conf"
_OVERRIDE = re.compile(r"\+*(?P<name>[\w.]+)=(?P<value>.*)", re.DOTALL)


def absolute(path: str | Path) -> Path:
    return Path(path).expanduser().absolute()


def store_paths(data: str | Path | None, output: str | Path, start_from: str | Path | None) -> None:
    """Paths join the configuration as a node, because the grammar of overrides cannot carry every path."""
    arguments: dict[str, Any] = {"output": str(absolute(output))}
    if data:
        arguments["data"] = {"path": str(absolute(data))}
    if start_from:
        arguments["start_from"] = str(start_from)
    ConfigStore.instance().store("arguments", escaped(arguments), package="_global_")


def _fine_tuning(start_from: str | Path) -> list[str]:
    """Return the overrides that suit going on from this model."""
    model = checkpoint.load(start_from)
    if not isinstance(model, Recogniser):
        is_of_tables = isinstance(model, LatentModel | TuneModel | FourParts)
        whole = ["++data.whole=true"] if model.learns_whole_tunes else []
        return [f"experiment=fine_tune_{'charts' if is_of_tables else 'network'}", *whole]
    if model.em_parameters():
        raise ChordnetError(f"a model of kind {model.kind} is fitted afresh in seconds, and has no fine-tuning")
    return [f"experiment=fine_tune_{'audio' if model.front_end.can_vary else 'features'}"]


def _offer_kind(kind: str, folders: Sequence[Path]) -> None:
    """Let ``model=KIND`` choose a registered kind that has no config, at the defaults of its constructor."""
    has_file = any((folder / "model" / f"{kind}.yaml").exists() for folder in folders)
    if has_file or kind not in {entry.name for entry in registry.installed()}:
        return
    model_class = registry.class_of(kind)
    defaults = [{"override /optimizer": "gradient"}]
    if issubclass(model_class, Recogniser):
        defaults.insert(0, {"override /data": "audio"})
    # Tables of logits have far to go, where a network's weights want small steps.
    rate = 0.05 if issubclass(model_class, LatentModel) else 0.003
    node = {"defaults": defaults, "model": {"kind": kind}, "optimizer": {"lr": rate}}
    ConfigStore.instance().store(kind, node, group="model", package="_global_")


def _check_not_hidden(group: str, choice: str, folders: Sequence[Path]) -> None:
    paths = [folder / group / f"{choice}.yaml" for folder in folders]
    present = [path for path in paths if path.exists()]
    if len(present) > 1:
        raise ChordnetError(f"{present[1]} would have no effect, as {present[0]} has its name; rename it")


def _normalised(override: str, folders: Sequence[Path]) -> str:
    """Let a setting be given with a + or without. The typed settings, and not Hydra, say which names there are."""
    match = _OVERRIDE.fullmatch(override)
    if not match or match["name"].startswith("hydra."):
        return override
    name, value = match["name"], match["value"]
    if value.startswith("{") or not any((folder / name).is_dir() for folder in folders):
        return f"++{name}={value}"
    for choice in value.split(","):
        _check_not_hidden(name, choice, folders)
        if name == "model":
            _offer_kind(choice, folders)
    is_built_in_group = (folders[0] / name).is_dir()
    return f"{name}={value}" if is_built_in_group else override


def prepared(overrides: Sequence[str], start_from: str | Path | None, config_dir: str | Path | None) -> list[str]:
    """Return the overrides to compose with."""
    added = registry.config_folders()
    if config_dir:
        if not existing(config_dir).is_dir():
            raise ChordnetError(f"{config_dir} is not a folder of configs")
        added = list(dict.fromkeys([absolute(config_dir), *added]))
    folders = [Path(str(files(PACKAGE))), *added]
    result = [_normalised(override, folders) for override in overrides]
    if start_from and not any(override.startswith("experiment=") for override in result):
        result = [*_fine_tuning(start_from), *result]
    if added:
        quoted = (QuotedString(f"file://{folder}", Quote.single).with_quotes() for folder in added)
        result.insert(0, f"hydra.searchpath=[{','.join(quoted)}]")
    return result
