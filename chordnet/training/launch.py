"""Composing a configuration with Hydra, and running it once or as a sweep."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Any

from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from chordnet import checkpoint
from chordnet.errors import ChordnetError

_TASKS = {"table3": "table3", "endings": "endings", "stacking": "stacking_experiment"}
_RECOGNISERS = ("gaussian_hmm", "stacked", "crf")
_INHERITED_OUTPUT = "CHORDNET_RUN"


def _literal(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute()).replace("${", r"\${")


@contextmanager
def _hydra(data: str | Path | None, output: str | Path, start_from: str | None = None) -> Iterator[Hydra]:
    """Paths join the configuration as a node, because the grammar of overrides cannot carry every path.

    This is what ``@hydra.main`` builds, without its taking over the command line and printing tracebacks.
    """
    arguments: dict[str, Any] = {"output": _literal(output)}
    arguments |= {"data": {"path": _literal(data)}} if data else {}
    arguments |= {"start_from": start_from.replace("${", r"\${")} if start_from else {}
    ConfigStore.instance().store("arguments", arguments, package="_global_")
    GlobalHydra.instance().clear()
    try:
        yield Hydra.create_main_hydra2("chordnet", create_config_search_path("pkg://chordnet.conf"))
    finally:
        GlobalHydra.instance().clear()


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [str(error.__cause__)]
        choices = getattr(error, "options", None)
        raise ChordnetError(
            f"bad configuration: {lines[0]}" + (f" (choose from {', '.join(choices)})" if choices else "")
        ) from error


def compose(overrides: Sequence[str] = (), data: str | Path | None = None, output: str | Path = "runs") -> DictConfig:
    """Return the configuration that ``train`` would run."""
    with _plain_errors(), _hydra(data, output) as hydra:
        config = hydra.compose_config("config", list(overrides), RunMode.RUN)
        return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def describe(overrides: Sequence[str], data: str | None) -> str:
    with _plain_errors():
        return OmegaConf.to_yaml(compose(overrides, data), resolve=True)


def _run(hydra: Hydra, overrides: list[str], folder: Path, multirun: bool) -> list[Any]:
    if not multirun:
        return [hydra.run("config", _outcome, overrides).return_value]
    asked = hydra.compose_config("config", overrides, RunMode.MULTIRUN)
    if any(folder.glob("*/metrics.json")) and not (asked.resume or asked.overwrite):
        raise ChordnetError(f"{folder} already holds a sweep; choose another -o, or add resume=true or overwrite=true")
    return [job.return_value for batch in hydra.multirun("config", _outcome, overrides) for job in batch]


def _job(config: DictConfig) -> dict[str, Any]:
    from chordnet.training.run import Run

    if config.task not in ("fit", *_TASKS):
        raise ChordnetError(f"there is no task {config.task!r}; the tasks are fit, {', '.join(_TASKS)}")
    default = "recognition" if config.model.kind in _RECOGNISERS else "progression"
    task = import_module(f"chordnet.training.{_TASKS.get(config.task, default)}")
    run = Run(config, Path(HydraConfig.get().runtime.output_dir))
    return run.finish(task.main(run))


def _outcome(config: DictConfig) -> dict[str, Any] | Exception:
    """Hand a user's error back as a value, because Hydra adds a line of its own to any that is raised."""
    try:
        with _plain_errors():
            return _job(config)
    except (ChordnetError, OSError) as error:
        return error


def _fresh_folder() -> Path:
    folder = Path("runs", datetime.now().strftime("%Y-%m-%d_%H-%M-%S"))
    return folder.with_name(f"{folder.name}_{os.getpid()}") if folder.exists() else folder


def _fine_tuning(start_from: str | None, overrides: Sequence[str]) -> list[str]:
    """Return the experiment that goes on from a model of this kind, unless the user has named one."""
    if not start_from or any(override.startswith("experiment=") for override in overrides):
        return []
    kind = checkpoint.load(start_from).kind
    if kind in ("gaussian_hmm", "stacked"):
        raise ChordnetError(f"a model of kind {kind} is fitted afresh in seconds, and has no fine-tuning")
    return [f"experiment=fine_tune_{'audio' if kind in _RECOGNISERS else 'charts'}"]


def train(
    overrides: Sequence[str] = (),
    data: str | Path | None = None,
    output: str | Path | None = None,
    multirun: bool = False,
    start_from: str | None = None,
) -> list[dict[str, Any]]:
    """Do what ``chordnet train`` does, and return the metrics of each job."""
    # Lightning starts its other processes by running the command again, and they must find the same folder.
    folder = Path(output or os.environ.get(_INHERITED_OUTPUT) or _fresh_folder()).absolute()
    os.environ[_INHERITED_OUTPUT], existed = str(folder), folder.exists()
    try:
        with _plain_errors(), _hydra(data, folder, start_from) as hydra:
            outcomes = _run(hydra, [*_fine_tuning(start_from, overrides), *overrides], folder, multirun)
        for error in (outcome for outcome in outcomes if isinstance(outcome, Exception)):
            raise error
        return outcomes
    finally:
        os.environ.pop(_INHERITED_OUTPUT, None)
        if not existed and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
