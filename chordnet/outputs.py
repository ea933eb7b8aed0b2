"""Where a command may write: never over its inputs, and not over a file that the user did not name."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from chordnet import files
from chordnet.errors import ChordnetError
from chordnet.walking import files_in


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what all the names of one file share."""
    try:
        status = path.expanduser().stat()
    except OSError, ValueError, RuntimeError:
        return None
    return status.st_dev, status.st_ino


class Outputs:
    """``inputs`` are the files and folders that are read, or any other text, such as a chart that was typed in."""

    def __init__(
        self, inputs: Iterable[object] = (), overwrite: bool = False, read_endings: Sequence[str] = ("",)
    ) -> None:
        self.inputs = [Path(given) for given in inputs if isinstance(given, str | Path)]
        self.overwrite = overwrite
        self.read_endings = tuple(read_endings)

    @cached_property
    def _read(self) -> set[tuple[int, int] | None]:
        paths = [path.expanduser() for path in self.inputs if _identity(path)]
        inside = [file for path in paths if path.is_dir() for file in files_in(path)]
        return {
            _identity(path) for path in [*paths, *(f for f in inside if f.name.lower().endswith(self.read_endings))]
        }

    def check(self, path: str | Path, endings: Sequence[str] = ()) -> Path:
        """Refuse a name that is an input, or that has none of these endings."""
        target = Path(path).expanduser()
        if endings and (target.is_dir() or target.suffix.lower() not in endings):
            raise ChordnetError(f"cannot write {path}: give a file name that ends in one of {' '.join(endings)}")
        inputs = self._read  # They are listed now, before anything new is written among them.
        if (identity := _identity(target)) and identity in inputs:
            raise ChordnetError(f"{path} is an input, and will not be overwritten")
        return target

    def write(self, path: str | Path, content: bytes | str, derived: bool = False) -> None:
        """A file whose name was ``derived`` is replaced only if that was asked for, or would change nothing."""
        target = self.check(path)
        data = content.encode() if isinstance(content, str) else content
        try:
            if target.is_file() and target.stat().st_size == len(data) and target.read_bytes() == data:
                return
            if derived and target.exists() and not self.overwrite:
                raise ChordnetError(f"{target} is there already, and may be your own; add --overwrite to replace it")
            files.write(target, data)
        except OSError as error:
            raise ChordnetError(f"cannot write {target}: {error.strerror}") from error
