"""Render labelled audio into the run's folder: clips to train on, or held-out sets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from chordnet import files
from chordnet.corpora import billboard_chroma, public
from chordnet.corpora.billboard_chroma import Song
from chordnet.errors import ChordnetError
from chordnet.formats import audio, lab
from chordnet.synthesis import tones
from chordnet.synthesis.drumming import Drums
from chordnet.synthesis.from_chroma import resynthesised
from chordnet.synthesis.records import RecordStudio
from chordnet.synthesis.repertoire import Repertoire
from chordnet.synthesis.studio import RATE, Clip, Studio
from chordnet.training import processes
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import NO_TRAINER, Config

_SETS = ("training", "records", "billboard", "bands", "pop909")
_FIRST_TEST_SONG = 701
_BIT_RATES = (24_000, 32_000, 48_000)
_MP3_DELAY = 529  # At this rate, the header that FFmpeg writes leaves out so many samples of delay.
Maker = Callable[[int], tuple[str, Clip] | None]  # From a number to a clip and its name.


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = (*NO_TRAINER, "model", "seed", "data.frames", "data.tracks", "data.equaliser")

    set: str = "training"  # Or records, billboard, bands or pop909.
    clips: int = 100


def _training_clip(studio: type[Studio], repertoire: Repertoire, number: int) -> tuple[str, Clip]:
    split = "validation" if number % 20 == 19 else "train"
    kind, clip = studio(repertoire, split, number).training_clip()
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


def _billboard_song(songs: list[Song], drums: Drums, number: int) -> tuple[str, Clip] | None:
    """Test songs get no drums and no effects, so that all they tell of the harmony and the bars is the record's."""
    if number >= len(songs):
        return None
    song = songs[number]
    truth = song.annotation()
    assert truth.grid is not None
    rng = np.random.default_rng(number)
    chroma, hop = song.chroma()
    in_time = np.pad(chroma, [(billboard_chroma.LAG, 0), (0, 0), (0, 0)])
    sound = resynthesised(in_time, hop, truth.grid, None if song.split == "test" else drums, rng)
    return f"{song.split}/{number:05}_{song.name}", (sound, truth)


def _maker(set_name: str, data: str | None) -> Maker:
    if set_name == "billboard":
        return partial(_billboard_song, billboard_chroma.songs(data), public.drums(RATE))
    repertoire = public.repertoire(data, RATE)
    if set_name == "records":
        equipped = replace(repertoire, drums=public.drums(RATE), cabinets=public.cabinets(RATE))
        return partial(_training_clip, RecordStudio, equipped)
    if set_name == "training":
        return partial(_training_clip, Studio, repertoire)
    return partial({"bands": _band_clip, "pop909": _song_clip}[set_name], repertoire)


def _write_clip(make: Maker, is_lossy: bool, folder: Path, number: int) -> None:
    """The label file is written last, and so marks the clip as done."""
    if rendered := make(number):
        name, (sound, annotation) = rendered
        if is_lossy:
            bit_rate = _BIT_RATES[number % len(_BIT_RATES)]
            early = tones.normalised(sound)[_MP3_DELAY:]
            files.write(folder / f"{name}.mp3", audio.encode(early, RATE, "mp3", "mp3", bit_rate))
        else:
            files.write(folder / f"{name}.flac", audio.encode(tones.normalised(sound), RATE))
        if annotation.grid:
            files.write(folder / f"{name}.json", lab.write_json(annotation))
        files.write(folder / f"{name}.lab", lab.write(annotation))


def render(run: Run, folder: Path, set_name: str, clips: int) -> Metrics:
    """Render whichever clips the folder lacks."""
    if set_name not in _SETS:
        raise ChordnetError(f"the set must be one of {', '.join(_SETS)}, not {set_name!r}")
    done = {int(path.name[:5]) for path in folder.rglob("[0-9]" * 5 + "_*.lab")}
    missing = [number for number in range(clips) if number not in done]
    if missing:
        work = partial(_write_clip, _maker(set_name, run.config.data.path), set_name == "records", folder)
        run.begin()
        list(processes.in_parallel(work, missing, "Rendering", run.config.data.workers))
    return {"set": set_name, "clips": clips, "rendered": len(missing)}


def main(run: Run) -> Metrics:
    return render(run, run.path, run.config.set, run.config.clips)
