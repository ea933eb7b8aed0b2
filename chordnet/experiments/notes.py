"""The recipe of the model that names chords in MIDI.

It learns from POP909's training songs, and from improvised accompaniments to jazz and pop charts, so that it knows
more than one pianist's style. At the end it is scored on POP909's test songs.
"""

from dataclasses import dataclass, replace

import numpy as np

from chordnet import checkpoint, files
from chordnet.corpora import public, recordings
from chordnet.evaluation import chords
from chordnet.formats import lab, midi
from chordnet.synthesis import clips, studio
from chordnet.synthesis.repertoire import POP909_SPLITS
from chordnet.theory.annotation import Annotation
from chordnet.training import fit
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import Config

_STYLES = {"irb": 0.4, "billboard": 0.3, "chorales": 0.1, "random": 0.2}
_BEATS = 64


@dataclass
class Settings(Config):
    improvisations: int = 500
    songs: int | None = None  # Use only so many of each split.


def write_midi(stage: Run) -> Metrics:
    config = stage.config
    repertoire = public.repertoire(config.data.path, studio.RATE)
    stage.begin()

    def write(name: str, content: bytes, annotation: Annotation) -> None:
        files.write(stage.path / f"{name}.mid", content)
        files.write(stage.path / f"{name}.lab", lab.write(annotation))

    for split in POP909_SPLITS:
        for number in repertoire.songs_of(split)[: config.songs]:
            write(f"{split}/{number:03}", *repertoire.songs[number])
    for number in range(config.improvisations):
        rng = np.random.default_rng([config.seed, number])
        spans, key = repertoire.stretch(_BEATS, _STYLES, "train", rng)
        score, annotation = clips.improvised(spans, key, _BEATS, rng)
        write(f"train/improvised_{number:03}", midi.write(score), annotation)
    return {}


def main(run: Run) -> Metrics:
    songs = run.stage("midi", write_midi).path
    fitted = run.stage("fit", fit.main, data=replace(run.config.data, path=str(songs)))
    if not run.leads:
        return {}
    model = checkpoint.load(fitted.path)
    checkpoint.save(model, run.folder.model)
    test_songs, _ = recordings.find(songs / "test", suffixes=model.front_end.suffixes)
    pairs = {song.name: (song.annotation or Annotation(()), model.recognize(song.path)) for song in test_songs}
    scores = chords.summarise(pairs)
    return fitted.metrics | {f"test_{name}": scores[name] for name in chords.HEADLINES} | {"test_songs": len(pairs)}
