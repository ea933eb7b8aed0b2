"""A run's folder: telling a run's files from the user's own, claiming it, and clearing it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from chordnet import files
from chordnet.errors import ChordnetError
from chordnet.training import processes
from chordnet.training.settings import ADAMW, Config

_RUN_MARK = "# The settings of this folder's run, as chordnet train ran it."
_STAGE_MARK = "# The settings of this stage, as chordnet train ran it."
_PRODUCTS = ("model.ckpt", "last.ckpt", "metrics.json")
_RESERVED = ("config.yaml", *_PRODUCTS, "csv", "tensorboard")
_LOGS = (
    "csv/version_*/metrics.csv",
    "csv/version_*/hparams.yaml",
    "tensorboard/version_*/events.out.tfevents.*",
    "tensorboard/version_*/hparams.yaml",
)
_MAY_CHANGE = (
    *("resume", "overwrite", "output", "trainer", "logger", "callbacks"),
    *("optimizer.epochs", "optimizer.patience", "data.path", "data.labels", "data.url", "data.workers"),
)
# Version 0.1.0 wrote no mark, but always these keys.
_UNMARKED_KEYS = {
    "task",
    "seed",
    "start_from",
    "resume",
    "overwrite",
    "output",
    "data",
    "model",
    "optimizer",
    "trainer",
}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The lock ends with the process, however that ends."""
    if processes.rank():
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise ChordnetError(f"another run is writing to {folder}; choose another -o, or wait for it") from error
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / ".lock").unlink()
        lock.release()


def flattened(node: Any, name: str = "") -> dict[str, Any]:
    if not isinstance(node, dict):
        return {name: node}
    flat: dict[str, Any] = {}
    for key, value in node.items():
        flat |= flattened(value, f"{name}.{key}" if name else str(key))
    return flat


def _as_it_ran(unmarked: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Version 0.1.0 recorded some settings that it ignored, and lacked others. Both are flattened."""
    ran = {name: unmarked.get(name, value) for name, value in now.items() if not name.startswith("scheduler")}
    ran["freeze"] = []
    if "optimizer._target_" in now:
        ran["optimizer._target_"] = ADAMW
    if unmarked["start_from"]:
        ran |= {name: value for name, value in now.items() if name.startswith(("model.", "optimizer.substitution_lr"))}
    return ran


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.ckpt"
        self.state = path / "last.ckpt"
        self.metrics = path / "metrics.json"
        self.config = path / "config.yaml"

    def _mark(self) -> str | None:
        """Return the mark of a run's config.yaml, which is empty for version 0.1.0, or None if it is no run's."""
        try:
            text = self.config.read_text("utf-8")
            stored = yaml.safe_load(text)
        except OSError, ValueError, yaml.YAMLError:
            return None
        first_line = text.partition("\n")[0]
        if not isinstance(stored, dict):
            return None
        if first_line in (_RUN_MARK, _STAGE_MARK):
            return first_line
        if not stored.keys() >= _UNMARKED_KEYS or "freeze" in stored:  # Today's settings, but no mark: a user's copy.
            return None
        has_trained = any((self.path / name).exists() for name in _PRODUCTS) or any(self.path.glob("*/last.ckpt"))
        began_here = any(files.same(folder, str(stored["output"])) for folder in (self.path, self.path.parent))
        return "" if has_trained or began_here else None

    def recorded(self) -> Any:
        return yaml.safe_load(self.config.read_text("utf-8"))

    def is_a_run(self) -> bool:
        return self._mark() is not None

    def is_of_first_version(self) -> bool:
        return self._mark() == ""

    def check_nothing_of_the_users(self) -> None:
        for name in () if self.is_a_run() else _RESERVED:
            if (self.path / name).exists():
                raise ChordnetError(f"{self.path / name} was not written by a run, and will be kept; choose another -o")

    def check_free_for(self, config: Config) -> None:
        self.check_nothing_of_the_users()
        if not self.is_a_run():
            return
        if config.resume:
            self._check_same_settings(config)
        elif not config.overwrite and (any((self.path / name).exists() for name in _PRODUCTS) or self._stages()):
            raise ChordnetError(
                f"{self.path} already holds a run; choose another -o, or add resume=true or overwrite=true"
            )

    def _check_same_settings(self, config: Config) -> None:
        now = flattened(config.to_plain())
        before = flattened(self.recorded())
        if self.is_of_first_version():
            before = _as_it_ran(before, now)
        for name in sorted(before.keys() | now.keys()):
            if before.get(name) != now.get(name) and not name.startswith(_MAY_CHANGE):
                raise ChordnetError(f"cannot resume with {name}={now.get(name)}: the run has {before.get(name)}")

    def _stages(self) -> list["RunFolder"]:
        inner = [RunFolder(config.parent) for config in self.path.glob("*/config.yaml")]
        return [folder for folder in inner if folder._mark() == _STAGE_MARK]

    def clear(self) -> None:
        """Delete what an earlier run wrote here. Its model stays until there is a new one."""
        for path in (self.state, self.metrics):
            path.unlink(missing_ok=True)
        for log in [path for pattern in _LOGS for path in self.path.glob(pattern)]:
            log.unlink()
            with suppress(OSError):  # It holds something else too.
                log.parent.rmdir()
                log.parent.parent.rmdir()
        for stage in self._stages():
            stage.clear()

    def record(self, config: Config, is_stage: bool) -> None:
        mark = _STAGE_MARK if is_stage else _RUN_MARK
        files.write(self.config, f"{mark}\n{yaml.safe_dump(config.to_plain(), sort_keys=False, allow_unicode=True)}")
