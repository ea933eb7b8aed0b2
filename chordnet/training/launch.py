"""Composing a configuration with Hydra, and running it once or as a sweep."""

import json
import math
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from chordnet import files
from chordnet.errors import ChordnetError, Stopped
from chordnet.training import configuration, search_path, stopping
from chordnet.training.folder import locked
from chordnet.training.settings import Config
from chordnet.training.targets import first_line

Metrics = dict[str, Any]
PathName = str | Path | None
_INHERITED_OUTPUT = "CHORDNET_RUN"


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = error if str(error).strip() else error.__cause__ or error
        problem = " ".join(str(error).split()) if isinstance(error, yaml.YAMLError) else first_line(cause)
        choices = getattr(error, "options", None)
        hint = f" (choose from {', '.join(choices)})" if choices else ""
        raise ChordnetError(f"bad configuration: {problem}{hint}") from error


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


@contextmanager
def _fresh_hydra() -> Iterator[None]:
    """Hydra's state is global, and the caller may be a Hydra application itself."""
    callers = GlobalHydra.instance().hydra
    callers_config = HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        with _plain_errors():
            yield
    finally:
        GlobalHydra.instance().hydra = callers
        HydraConfig.instance().cfg = callers_config


def compose(
    overrides: Sequence[str] = (),
    data: PathName = None,
    output: str | Path = "runs",
    start_from: PathName = None,
    config_dir: PathName = None,
) -> Config:
    """Return the settings that ``train`` would run with."""
    given = configuration.overridden(overrides)
    with _fresh_hydra(), hydra.initialize_config_module(search_path.PACKAGE, version_base="1.3"):
        search_path.store_paths(data, output, start_from)
        prepared = search_path.prepared(overrides, start_from, config_dir)
        composed = hydra.compose("config", prepared, return_hydra_config=True)
        composed.hydra.runtime.output_dir = "${output}"
        HydraConfig.instance().set_config(composed)
        config = configuration.typed(OmegaConf.masked_copy(composed, [str(k) for k in composed if k != "hydra"]), given)
    configuration.check_effects(config, given)
    return config


def _as_hydra_application(job: Callable[[DictConfig], Any], arguments: Sequence[str]) -> None:
    """``hydra.main`` reads the command line, and prints errors unless told to raise them."""
    command_line = sys.argv

    def task(composed: DictConfig) -> Any:
        sys.argv = command_line  # Lightning starts its other processes with this.
        return job(composed)

    application = hydra.main(f"pkg://{search_path.PACKAGE}", "config", version_base="1.3")(task)
    sys.argv = [command_line[0], *arguments]
    try:
        with _environment("HYDRA_FULL_ERROR", "1"):
            application()
    finally:
        sys.argv = command_line


def _job(composed: DictConfig, given: set[str]) -> Metrics:
    from chordnet.training.run import Run

    folder = Path(HydraConfig.get().runtime.output_dir)
    with open_dict(composed):
        composed.output = "${hydra:runtime.output_dir}"  # In a sweep, each job has a folder within -o.
    with _plain_errors():
        config = configuration.typed(composed, given)
    with locked(folder):
        run = Run(config, folder, given)
        return run.finish(configuration.task_module(config.task).main(run))


def _run_once(overrides: Sequence[str], given: set[str]) -> Metrics:
    """An error comes back as a value, because Hydra adds a line of its own to any that is raised."""
    outcomes: list[Metrics | Exception] = []

    def job(composed: DictConfig) -> None:
        try:
            outcomes.append(_job(composed, given))
        except Exception as error:
            outcomes.append(error)

    _as_hydra_application(job, overrides)
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


def _job_of_sweep(composed: DictConfig, given: set[str], mailbox: Path) -> float:
    """Leave the outcome where the launching process finds it, and give a sweeper the loss to minimise."""
    try:
        outcome = _job(composed, given)
    except (ChordnetError, OSError) as error:
        outcome = {"error": str(error)}
    outcome["overrides"] = [override.lstrip("+") for override in HydraConfig.get().overrides.task]
    files.write(mailbox / f"{HydraConfig.get().job.num:06}.json", json.dumps(outcome))
    return outcome.get("validation_loss") or math.nan


def _sweep(overrides: Sequence[str], given: set[str], folder: Path) -> list[Metrics]:
    if any(folder.glob("*/metrics.json")) and not {"resume", "overwrite"} & given:
        raise ChordnetError(f"{folder} already holds a sweep; choose another -o, or add resume=true or overwrite=true")
    with locked(folder), tempfile.TemporaryDirectory(prefix=".outcomes-", dir=folder) as mailbox:
        _as_hydra_application(partial(_job_of_sweep, given=given, mailbox=Path(mailbox)), ["--multirun", *overrides])
        outcomes = [json.loads(path.read_text()) for path in sorted(Path(mailbox).iterdir())]
    for outcome in outcomes:
        if "error" in outcome:
            raise ChordnetError(outcome["error"])
    shared = set.intersection(*(set(outcome["overrides"]) for outcome in outcomes)) if outcomes else set()
    for outcome in outcomes:
        outcome["overrides"] = " ".join(override for override in outcome["overrides"] if override not in shared)
    return outcomes


def _fresh_folder() -> Path:
    folder = Path("runs", datetime.now().strftime("%Y-%m-%d_%H-%M-%S"))
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return folder.with_name(f"{folder.name}_{os.getpid()}")
    return folder


def train(
    overrides: Sequence[str] = (),
    data: PathName = None,
    output: PathName = None,
    multirun: bool = False,
    start_from: PathName = None,
    config_dir: PathName = None,
) -> list[Metrics]:
    """Do what ``chordnet train`` does, and return the metrics of each job.

    ``overrides`` are Hydra's, such as ``["model=hmm", "seed=1"]``. The rest are the command's ``--data``, ``-o``,
    ``-m``, ``--from`` and ``--config-dir``.
    """
    for override in () if multirun else overrides:
        if override.lstrip("+").startswith(("hydra/launcher", "hydra/sweeper")):
            raise ChordnetError(f"{override} would have no effect without -m")
    # Lightning starts its other processes by running the command again, and they must find the same folder.
    named = output or os.environ.get(_INHERITED_OUTPUT)
    folder = search_path.absolute(named or _fresh_folder())
    existed = bool(named) and folder.exists()
    given = configuration.overridden(overrides)
    try:
        with stopping.at_once(), _fresh_hydra(), _environment(_INHERITED_OUTPUT, str(folder)):
            search_path.store_paths(data, folder, start_from)
            prepared = search_path.prepared(overrides, start_from, config_dir)
            return _sweep(prepared, given, folder) if multirun else [_run_once(prepared, given)]
    except Stopped as stop:
        advice = f"to resume, repeat the command with -o {shlex.quote(str(folder))} resume=true"
        raise Stopped(stop.signal_number, advice) from None
    finally:
        if not existed and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
