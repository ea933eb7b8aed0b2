"""McGill Billboard's recordings, as far as they are public: NNLS chroma, timed chords, and the times of the phrases."""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np

from chordnet import files
from chordnet.corpora import public
from chordnet.corpora.billboard import split_of
from chordnet.corpora.folder import member
from chordnet.formats import billboard, lab
from chordnet.theory.annotation import Annotation
from chordnet.theory.beat_grid import BeatGrid, beats_in_bar
from chordnet.theory.progression import Metre
from chordnet.walking import walk

# These are tuned so far from 440 Hz that their chroma is a semitone from their labels.
_SEMITONE_OFF = {"0074", "0119", "0289", "0426", "0448", "0560", "0618", "0691", "1087"}
_A_TO_C = 9
LAG = 3  # A frame is timed by the start of its window, and matches the labels best so many frames later.


def _grid(chart: str) -> BeatGrid:
    """Only a phrase's start is timed, so its beats are spread evenly, as they were to time the chords."""
    metre = first_metre = Metre.parse(billboard.headers(chart)["metre"])
    phrases: list[tuple[float, list[int]]] = []
    for line in chart.splitlines():
        metre = Metre.parse(billboard.headers(line).get("metre", metre))
        if timed := re.match(r"([\d.e+-]+)\s", line):
            bars = line.split("|")[1:-1]
            metres = [Metre.parse(own[1]) if (own := re.search(r"\((\d+/\d+)\)", bar)) else metre for bar in bars]
            repeated = re.search(r"\|\s*x(\d+)", line)
            phrases.append((float(timed[1]), list(map(beats_in_bar, metres)) * (int(repeated[1]) if repeated else 1)))
    beats: list[float] = []
    downbeats: list[float] = []
    for (start, lengths), (end, _) in pairwise(phrases):
        times = np.linspace(start, end, sum(lengths), endpoint=False)
        beats += times.tolist()
        downbeats += times[np.cumsum([0, *lengths])[:-1]].tolist()
    return BeatGrid.tidied(beats, downbeats, first_metre)


@dataclass(frozen=True)
class Song:
    name: str
    split: str
    arrays: bytes
    labels: bytes
    chart: str

    def chroma(self) -> tuple[np.ndarray, float]:
        """Return [frame, bass or treble, pitch class from C], and the seconds from one frame to the next."""
        arrays = np.load(io.BytesIO(self.arrays))
        from_a = (arrays["bothchroma"] * np.float32(arrays["scale"])).reshape(-1, 2, 12)
        return np.roll(from_a, _A_TO_C, -1), float(arrays["hop_seconds"])

    def annotation(self) -> Annotation:
        """A song that changes key is given none."""
        has_one_key = len(set(re.findall(r"# tonic:\s*(\S+)", self.chart))) == 1
        key = billboard.sheet_of(self.chart).key if has_one_key else None
        return replace(lab.read(files.decode(self.labels)), key=key, grid=_grid(self.chart))


def songs(folder: str | None) -> list[Song]:
    contents = public.archive_contents(member(folder, "billboard/chroma.tar"))
    index = csv.DictReader(files.decode(member(folder, "billboard/chroma-tracks.csv").read_bytes()).splitlines())
    listed = walk(member(folder, "billboard/*salami_chords*"), lambda name: name.endswith("salami_chords.txt"))
    charts = {PurePosixPath(name).parent.name: files.decode(content()) for name, content in listed}
    splits = {row["id"]: split_of(row["artist"]) for row in index}
    return [
        Song(name, split, contents[f"{name}.npz"], contents[f"{name}.lab"], charts[name])
        for name, split in splits.items()
        if name not in _SEMITONE_OFF and f"{name}.npz" in contents
    ]
