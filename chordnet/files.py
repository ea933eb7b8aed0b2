"""Reading text, writing without leaving half a file, and the place of the cache."""

import os
import shutil
import uuid
from pathlib import Path

from chordnet.errors import ChordnetError


def decode(content: bytes) -> str:
    """Return the text of a file in UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    # Tablature and links look like noise to its measure of mess, which is therefore not to rule anything out.
    readings = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, preemptive_behaviour=False)
    # Text is hardly ever valid UTF-8 by chance.
    best = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if best is None:
        raise ChordnetError("not text in UTF-8, UTF-16 or Windows-1252")
    return str(best)


def printable(name: str) -> str:
    """Return a file's name as text that can be written anywhere, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def is_read_only(path: Path) -> bool:
    """The mode is looked at too, as permissions do not bind root."""
    return path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


def write(path: Path, content: bytes | str) -> None:
    """Write a whole file, or leave what was there. A link stays a link, and a file keeps its permissions."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.realpath(path))
    if is_read_only(target):
        raise ChordnetError(f"{path} is read-only")
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists() and (not target.is_file() or target.stat().st_nlink > 1):
        target.write_bytes(data)  # Putting a new file in its place would part it from its other names.
        return
    scratch = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        scratch.write_bytes(data)
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Return ``$CHORDNET_CACHE``, or else chordnet's folder in the user's cache."""
    import pooch

    return Path(os.environ.get("CHORDNET_CACHE") or pooch.os_cache("chordnet"))


def same(path: Path, other: str | Path) -> bool:
    """Say whether ``other``, which may be any text at all, names this existing file."""
    try:
        return path.samefile(Path(other).expanduser())
    except OSError, ValueError, RuntimeError:
        return False
