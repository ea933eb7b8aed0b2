"""Fetching a public data set once, into the user's cache."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from chordnet.errors import ChordnetError
from chordnet.files import cache_folder
from chordnet.theory.corpus import Corpus


def fetch(url: str, sha256: str | None, name: str, read: Callable[[Path], Corpus]) -> Corpus:
    """Read the cached file, or download it if that is absent or damaged. Only a download that reads is kept."""
    import pooch

    path = cache_folder() / name
    if path.exists() and (not sha256 or pooch.file_hash(str(path)) == sha256.lower()):
        try:
            return read(path)
        except ChordnetError:
            pass  # The download replaces it.
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=path.parent) as folder:
        downloaded = Path(folder, name)
        try:
            pooch.HTTPDownloader(timeout=20)(url, str(downloaded), None)
        except OSError as error:
            raise ChordnetError(
                f"could not download {url}; fetch it yourself and save it as {path}, or pass it with --data"
            ) from error
        if sha256 and pooch.file_hash(str(downloaded)) != sha256.lower():
            raise ChordnetError(f"the download from {url} does not have the expected checksum")
        try:
            corpus = read(downloaded)
        except ChordnetError as error:
            raise ChordnetError(f"the download from {url} is not the data set, and was not kept") from error
        downloaded.replace(path)
    return corpus
