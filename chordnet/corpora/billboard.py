"""The McGill Billboard charts (Burgoyne, Wild and Fujinaga, ISMIR 2011; CC0), split by artist."""

import re
import zlib
from pathlib import Path, PurePosixPath

from chordnet.errors import ChordnetError
from chordnet.files import decode
from chordnet.formats import billboard
from chordnet.theory.corpus import Corpus, Skipped, Tune
from chordnet.walking import existing, walk


def _plain(name: str) -> str:
    return re.sub(r"^the\b|\W", "", name.lower().strip())


def split_of(artist: str) -> str:
    """Return the split of the first artist credited. Every use of Billboard goes by this one function."""
    lead = re.split(r"(?i),|&|\band\b|\bwith\b|\bfeaturing\b", artist)[0]
    return {0: "test", 1: "test", 2: "validation"}.get(zlib.crc32(_plain(lead).encode()) % 10, "train")


def read(path: str | Path) -> Corpus:
    """Return each distinct song once, named by its number, with its sections moved to its first key."""
    songs: dict[tuple[str, str], Tune] = {}
    skipped = []
    charts = walk(existing(path), lambda name: name.endswith("salami_chords.txt"))
    for name, content in sorted((name, content()) for name, content in charts):
        try:
            sheet = billboard.sheet_of(decode(content), home_key=True)
            tune = Tune.of(PurePosixPath(name).parent.name, sheet, split_of(sheet.composer))
        except ChordnetError as error:
            skipped.append(Skipped(name, str(error)))
            continue
        songs.setdefault((_plain(sheet.composer), _plain(sheet.title)), tune)
    if not songs:
        raise ChordnetError(f"{path} holds no salami_chords.txt files")
    return Corpus(tuple(songs.values()), tuple(skipped))
