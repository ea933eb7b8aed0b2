"""The folder of public data sets from which the shipped models are rebuilt."""

from pathlib import Path

from chordnet.errors import ChordnetError
from chordnet.walking import existing


def member(folder: str | Path | None, pattern: str) -> Path:
    if not folder:
        raise ChordnetError("this experiment needs the folder of public data sets; give it with --data")
    for path in sorted(existing(folder).glob(pattern)):
        return path
    raise ChordnetError(f"{folder} has no {pattern}; the manual's page on data says what it must hold")


def holds(folder: str | Path | None, name: str) -> bool:
    """Say whether a path is that folder, with a set of this name in it."""
    return bool(folder) and Path(folder or "", name).expanduser().is_dir()
