"""Reading text, writing without leaving half a file, and the place of the cache."""

import os
import uuid
from pathlib import Path

from chordnet.errors import ChordnetError


def decode(content: bytes) -> str:
    """Return the text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ChordnetError("not UTF-8 text; save it as UTF-8") from error


def write(path: Path, content: bytes | str) -> None:
    """Write a whole file, or leave what was there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
        scratch.replace(path)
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
    except (OSError, ValueError, RuntimeError):
        return False
