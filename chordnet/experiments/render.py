"""Render labelled audio into the run's folder: clips to train on, or one of the two held-out sets."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from chordnet import files
from chordnet.corpora import public
from chordnet.errors import ChordnetError
from chordnet.formats import audio, lab
from chordnet.synthesis import tones
from chordnet.synthesis.repertoire import Repertoire
from chordnet.synthesis.studio import RATE, Clip, Studio
from chordnet.training import processes
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import NO_TRAINER, Config

_FIRST_TEST_SONG = 701


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = (*NO_TRAINER, "model", "seed", "data.frames", "data.tracks", "data.equaliser")

    set: str = "training"  # Or bands, or pop909.
    clips: int = 100


def _training_clip(repertoire: Repertoire, number: int) -> tuple[str, Clip]:
    split = "validation" if number % 20 == 19 else "train"
    kind, clip = Studio(repertoire, split, number).training_clip()
    return f"{split}/{number:05}_{kind}", clip


def _band_clip(repertoire: Repertoire, number: int) -> tuple[str, Clip]:
    style = "irb" if number % 4 == 3 else "billboard"
    tunes = [tune for tune in repertoire.charts[style].split("test") if tune.progression.metre.slots == 2]
    if number >= len(tunes):
        raise ChordnetError(f"there are test songs for only {len(tunes)} bands")
    return f"{number:05}_{style}", Studio(repertoire, "test", number).band(tunes[number].progression, {style: 1})


def _song_clip(repertoire: Repertoire, number: int) -> tuple[str, Clip] | None:
    song = _FIRST_TEST_SONG + number
    if song not in repertoire.songs:
        return None
    return f"{number:05}_{song}", Studio(repertoire, "test", number).whole_song(song)


_SETS = {"training": _training_clip, "bands": _band_clip, "pop909": _song_clip}


def _write_clip(set_name: str, repertoire: Repertoire, folder: Path, number: int) -> None:
    """The labels are written last, and so mark the clip as done."""
    if rendered := _SETS[set_name](repertoire, number):
        name, (sound, annotation) = rendered
        files.write(folder / f"{name}.flac", audio.encode(tones.normalised(sound), RATE))
        files.write(folder / f"{name}.lab", lab.write(annotation))


def render(run: Run, folder: Path, set_name: str, clips: int) -> Metrics:
    """Render whichever clips the folder lacks."""
    if set_name not in _SETS:
        raise ChordnetError(f"the set must be one of {', '.join(_SETS)}, not {set_name!r}")
    done = {int(path.name[:5]) for path in folder.rglob("[0-9]" * 5 + "_*.lab")}
    missing = [number for number in range(clips) if number not in done]
    if missing:
        work = partial(_write_clip, set_name, public.repertoire(run.config.data.path, RATE), folder)
        run.begin()
        list(processes.in_parallel(work, missing, "Rendering", run.config.data.workers))
    return {"set": set_name, "clips": clips, "rendered": len(missing)}


def main(run: Run) -> Metrics:
    return render(run, run.path, run.config.set, run.config.clips)
