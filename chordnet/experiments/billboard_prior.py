"""Does a progression model help to decode real recordings? Measured on the NNLS chroma of McGill Billboard.

A small CRF learns the chroma of the training artists. The prior's weight is chosen on the validation artists,
and scored on the test artists, whose charts the pop model never saw.
"""

import io
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from chordnet import checkpoint, files
from chordnet.corpora import billboard, billboard_chroma, recordings
from chordnet.corpora.folder import member
from chordnet.evaluation import chords, infill
from chordnet.theory.annotation import Annotation
from chordnet.training import fit
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import Config

_FRAME_SECONDS = 0.093


@dataclass
class Settings(Config):
    prior: str = "pop"
    weights: list[float] = field(default_factory=lambda: [0.5, 1.0, 1.5])
    songs: int | None = None  # Use only so many.


def _pooled(song: billboard_chroma.Song) -> bytes:
    """Return a song's bass and treble chroma as a file for the front end of precomputed features."""
    chroma, hop = song.chroma()
    pooled = max(1, round(_FRAME_SECONDS / hop))
    frames = chroma[: len(chroma) // pooled * pooled].reshape(-1, pooled, 2, 12).mean(1)
    buffer = io.BytesIO()
    np.savez(buffer, features=frames, edges=np.arange(len(frames) + 1) * pooled * hop)
    return buffer.getvalue()


def write_chroma(stage: Run) -> Metrics:
    songs = billboard_chroma.songs(stage.config.data.path)
    stage.begin()
    for song in songs[: stage.config.songs]:
        stem = stage.path / song.split / song.name
        files.write(stem.with_suffix(".npz"), _pooled(song))
        files.write(stem.with_suffix(".lab"), song.labels)
    return {}


def _decoded(model: Any, folder: Path, weight: float) -> chords.Pairs:
    model.decoder.prior.weight.fill_(weight)
    songs, _ = recordings.find(folder, suffixes=model.front_end.suffixes)
    return {song.path.stem: (song.annotation or Annotation(()), model.recognize(song.path)) for song in songs}


def _tonics_right(pairs: chords.Pairs, data: str) -> float:
    charts = billboard.read(member(data, "billboard/*salami_chords*"))
    keys = {tune.name: tune.progression.key for tune in charts.tunes}
    both = [(keys.get(name), estimate.key) for name, (_, estimate) in pairs.items()]
    return float(np.mean([(true.tonic - named.tonic) % 12 == 0 for true, named in both if true and named]))


def main(run: Run) -> Metrics:
    config = run.config
    songs = run.stage("chroma", write_chroma).path
    model = checkpoint.load(run.stage("fit", fit.main, data=replace(config.data, path=str(songs))).path)
    model.decoder.prior.learn(checkpoint.load(config.prior))
    tried = {w: chords.summarise(_decoded(model, songs / "validation", w))["majmin"] for w in (0.0, *config.weights)}
    chosen = max(config.weights, key=lambda weight: tried[weight])
    under_prior = _decoded(model, songs / "test", chosen)
    scores = {0.0: chords.summarise(_decoded(model, songs / "test", 0)), chosen: chords.summarise(under_prior)}
    by_song = torch.tensor([[song["majmin"] for song in summary["tracks"]] for summary in scores.values()])
    gains = by_song[-1] - by_song[0]
    return {
        "validation": [{"weight": weight, "validation_majmin": majmin} for weight, majmin in tried.items()],
        "test": [{"weight": w} | {name: summary[name] for name in chords.HEADLINES} for w, summary in scores.items()],
        "gain_a_song": float(gains.mean()),
        "gain_standard_error": infill.standard_error(gains),
        "test_songs": len(gains),
        "tonic_right": _tonics_right(under_prior, config.data.path),
    }
