"""The corpora that have names."""

from pathlib import Path

from chordnet.corpora import billboard, chorales, genres, irb
from chordnet.corpora.download import fetch
from chordnet.corpora.folder import holds, member
from chordnet.errors import ChordnetError
from chordnet.reading import read_corpus
from chordnet.theory.corpus import Corpus

STARTER = Path(__file__).with_name("starter.txt")
IRB_URL = "https://raw.githubusercontent.com/shanahdt/irealb/71af0278f6d0446d447a37b95adc6a5d898ea497/iRb_v1-0.zip"
IRB_SHA256 = "b5fb1d68b564436d3f69d0db8e104cf54685280c237a4f9e5c28d1e00fa24768"
# GitHub builds this archive on request, so the commit pins it and a checksum cannot.
BILLBOARD_URL = (
    "https://github.com/boomerr1/The-McGill-Billboard-Project/archive/2234489f96e3cc69d4c000572011c7a717ed1ac5.zip"
)
NAMES = ("starter", "irb", "irb_benchmark", "billboard", "chorales", "jazz", "pop", "folk")


def _irb(path: str | Path | None, url: str | None, sha256: str | None) -> Corpus:
    corpus = read_corpus(path) if path else fetch(url or IRB_URL, sha256 or IRB_SHA256, "iRb_v1-0.zip", read_corpus)
    return corpus if corpus.families else irb.with_splits(corpus)  # The benchmark's own file has its splits.


def _billboard(path: str | Path | None, url: str | None, sha256: str | None) -> Corpus:
    return billboard.read(path) if path else fetch(url or BILLBOARD_URL, sha256, "McGill-Billboard.zip", billboard.read)


def _genre(name: str, path: str | Path | None, url: str | None, sha256: str | None) -> Corpus:
    """Without the folder of public sets, jazz is iRb alone, and pop is Billboard alone."""
    if name == "folk":
        return genres.folk(path)
    if not path or not holds(path, "ireal"):
        return genres.without_leaks(_irb(path, url, sha256)) if name == "jazz" else _billboard(path, url, sha256)
    if name == "jazz":
        return genres.without_leaks(genres.jazz(_irb(member(path, "irb/iRb*"), url, sha256), path))
    return genres.pop(billboard.read(member(path, "billboard/*salami_chords*")), path)


def open_corpus(name: str, path: str | Path | None = None, url: str | None = None, sha256: str | None = None) -> Corpus:
    """Return a named corpus. ``path`` replaces the starter set, or stands in for a download."""
    if name not in NAMES:
        raise ChordnetError(f"there is no corpus named {name!r}; the names are {', '.join(NAMES)}")
    if name in ("jazz", "pop", "folk"):
        return _genre(name, path, url, sha256)
    if name in ("irb", "irb_benchmark"):
        corpus = _irb(path, url, sha256)
        return corpus if name == "irb" or corpus.families else irb.as_benchmark(corpus)
    if name == "billboard":
        return _billboard(path, url, sha256)
    if name == "chorales" and not path:
        return chorales.read()
    return read_corpus(path or STARTER)
