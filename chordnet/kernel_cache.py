"""Somewhere for numba to keep what it compiles, even if the install and the home are both read-only."""

import os
import tempfile
from functools import cache
from pathlib import Path


def _private_folder() -> str:
    """Numba runs what it finds in its cache, so no other user may be able to write there."""
    folder = Path(tempfile.gettempdir(), f"chordnet-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid == os.getuid() and not status.st_mode & 0o077:
        return str(folder)
    return tempfile.mkdtemp(prefix="chordnet-kernels-")


@cache
def ensure_writable() -> None:
    """Call this before importing a module that has cached kernels, as numba otherwise raises an error there."""
    import numba

    try:
        numba.njit(cache=True)(_private_folder)  # This only looks for a place, and compiles nothing.
    except RuntimeError:
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
