"""The corpora that have names."""

from pathlib import Path

from chordnet.corpora import billboard, chorales, irb
from chordnet.corpora.download import fetch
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
NAMES = ("starter", "irb", "irb_benchmark", "billboard", "chorales")


def open_corpus(name: str, path: str | Path | None = None, url: str | None = None, sha256: str | None = None) -> Corpus:
    """Return a named corpus. ``path`` replaces the starter set, or stands in for a download."""
    if name not in NAMES:
        raise ChordnetError(f"there is no corpus named {name!r}; the names are {', '.join(NAMES)}")
    if name in ("irb", "irb_benchmark"):
        corpus = read_corpus(path) if path else fetch(url or IRB_URL, sha256 or IRB_SHA256, "iRb_v1-0.zip", read_corpus)
        if corpus.families:  # It is the benchmark's file already.
            return corpus
        return irb.with_splits(corpus) if name == "irb" else irb.as_benchmark(corpus)
    if name == "billboard":
        return (
            billboard.read(path)
            if path
            else fetch(url or BILLBOARD_URL, sha256, "McGill-Billboard.zip", billboard.read)
        )
    if name == "chorales" and not path:
        return chorales.read()
    return read_corpus(path or STARTER)
