"""Fetching a public data set once, into the user's cache."""

from pathlib import Path

from chordnet.errors import ChordnetError
from chordnet.files import cache_folder


def fetch(url: str, sha256: str | None, name: str) -> Path:
    """Return the cached file, having downloaded it if it was absent or damaged."""
    import pooch

    path = cache_folder() / name
    try:
        downloader = pooch.HTTPDownloader(timeout=20)
        return Path(pooch.retrieve(url, sha256 and f"sha256:{sha256}", name, path.parent, downloader=downloader))
    except OSError as error:
        raise ChordnetError(
            f"could not download {url}; fetch it yourself and save it as {path}, or pass it with --data"
        ) from error
    except ValueError as error:
        raise ChordnetError(f"the download from {url} does not have the expected checksum") from error
