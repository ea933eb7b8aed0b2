"""The recipe of the default recogniser.

A network learns chords from plain rendered clips. It goes on with clips that are more like records, with Billboard's
chroma, and with open music that other programs have labelled. A second network learns beats from the rendered audio,
and then also from the open music whose beats it has found to be steady. Last, the decoder is fitted to whole songs.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from chordnet import checkpoint, files
from chordnet.corpora.folder import member
from chordnet.corpora.sources import open_corpus
from chordnet.errors import ChordnetError
from chordnet.experiments import rendered_recogniser
from chordnet.experiments.render import render
from chordnet.formats import lab
from chordnet.recognition import Heard
from chordnet.recognition.crfs import ChmCrf
from chordnet.recognition.song import SongCrf
from chordnet.recognition.steady import steady_part
from chordnet.theory.annotation import Annotation
from chordnet.training import songs
from chordnet.training.feature_cache import Track
from chordnet.training.freezing import freeze
from chordnet.training.run import Metrics, Run, Stage
from chordnet.training.tracks import TrackData, Tracks
from chordnet.walking import existing

_DECODER_FRAMES = 300_000  # Of each source: about eight hours.


@dataclass
class Settings(rendered_recogniser.Settings):
    records: int = 3100  # Clips that are more like records,
    songs: int = 361  # and songs from Billboard's chroma.
    music: str | None = None  # The folder of labelled open music.
    consistency: float = 0.5
    kept: float = 0.3  # The share of the first chord network that is blended back in.
    chord_epochs: int = 6
    beat_epochs: int = 9
    later_lr: float = 0.002


class Source(NamedTuple):
    """Some of a folder's tracks, and how often an epoch passes over them."""

    folder: Path
    times: int = 1
    names: str = "*"


def _tracks(run: Run, model: SongCrf, folder: Path) -> tuple[Tracks, list[Track], list[Track]]:
    tracks = Tracks.select(model, replace(run.config.data, path=str(folder)))
    return tracks, *tracks.divided(run.config.data.validation)


def _data(run: Run, model: SongCrf, sources: Sequence[Source], with_beats: bool = False) -> TrackData:
    train: list[Track] = []
    validation: list[Track] = []
    for source in sources:
        tracks, *parts = _tracks(run, model, source.folder)
        parts = [[track for track in part if track.recording.path.match(source.names)] for part in parts]
        if with_beats:
            parts = [[track for track in part if (track.recording.annotation or Annotation(())).grid] for part in parts]
        train += parts[0] * source.times
        validation += parts[1]
    return TrackData(tracks, train, validation, run.config)


def grown(start: Path | str, consistency: float) -> SongCrf:
    """Return a model for songs that has the network of one for frames."""
    plain = checkpoint.load(start)
    if not isinstance(plain, ChmCrf):
        raise ChordnetError(f"this recipe goes on from a model of kind crf, not {plain.kind}")
    model = SongCrf(**plain.settings, consistency=consistency)
    model.load_state_dict(plain.state_dict(), strict=False)
    return model


def learn_chords(start: Path | str, sources: Sequence[Source], run: Run) -> Metrics:
    model = grown(start, run.config.consistency)
    freeze(model, ["pulse"])
    first_weights = copy.deepcopy(model.network.state_dict())
    best = run.fit(model, _data(run, model, sources))
    # A blend of the weights before and after does as well as either on the music that each knows best.
    for name, weights in best.network.named_parameters():
        weights.lerp_(first_weights[name].to(weights), run.config.kept)
    if run.leads:
        checkpoint.write(best, run.folder.model)
    return {"validation_loss": run.best_loss}


def learn_beats(start: Path, sources: Sequence[Source], run: Run) -> Metrics:
    model = checkpoint.load_trainable(start)
    freeze(model, ["network", "decoder"])
    run.fit(model, _data(run, model, sources, with_beats=True), model.pulse)
    return {"validation_loss": run.best_loss}


def label_steady_beats(start: Path, music: Path, run: Run) -> Metrics:
    """Fill the stage's folder with links to the training tracks whose beats are certain, and with those beats."""
    model = checkpoint.load(start)
    tracks, train, _ = _tracks(run, model, music)
    run.begin()
    seconds = []
    for track in train:
        heard = Heard(tracks.cache.read(track).features, model.ear.edges(track.frames * model.hop))
        grid = model.barred(*model.scored_each([heard])).grid
        if steady := grid and steady_part(grid):
            link = run.path / "train" / track.recording.path.name
            annotation = replace(track.recording.annotation or Annotation(()), grid=steady)
            files.write(link.with_suffix(".json"), lab.write_json(annotation))
            link.unlink(missing_ok=True)
            link.symlink_to(track.recording.path.absolute())
            seconds.append(len(steady.beats) * 60 / steady.tempo)
    return {"tracks": len(seconds), "of": len(train), "hours": sum(seconds) / 3600}


def fit_decoder(start: Path, rendered: Sequence[Source], real: Sequence[Source], run: Run) -> Metrics:
    """The confidence is learnt from the held-out songs of ``real`` harmony alone. A few parameters need few tracks."""
    model = checkpoint.load(start)

    def heard(sources: Sequence[Source]) -> tuple[list[songs.Song], list[songs.Song]]:
        train, held_out = [], []
        for source in sources:
            data = _data(run, model, [source])
            step = math.ceil(sum(track.frames for track in data.train.tracks) / _DECODER_FRAMES)
            train += [songs.Song.of(model, data.tracks.cache, track) for track in data.train.tracks[:: step or 1]]
            held_out += [songs.Song.of(model, data.tracks.cache, track) for track in data.validation.tracks]
        return train, held_out

    (clips, held_out_clips), (train, held_out) = heard(rendered), heard(real)
    charts = open_corpus("billboard", member(run.config.data.path, "billboard/*salami_chords*")).split("train")
    torch.manual_seed(run.config.seed)
    decoder = model.decoder.requires_grad_()
    songs.fit_bars(decoder, clips + train)
    songs.fit_counting(decoder, clips + train)
    real_grids, grids = ([song.truth.grid for song in part if song.truth.grid] for part in (train, clips + train))
    decoder.bars.expect(real_grids, grids)
    songs.fit_chords(decoder, clips + train)
    songs.fit_keys(decoder, clips + train, [tune.progression.tonality for tune in charts])
    songs.choose_boldness(decoder, held_out_clips + held_out)
    songs.fit_confidence(decoder, held_out)
    decoder.is_fitted.fill_(True)
    run.begin()
    checkpoint.save(model, run.folder.model)
    return {"songs": len(clips + train), "held_out_songs": len(held_out)}


def main(run: Run) -> Metrics:
    config = run.config
    music = [existing(config.music)] if config.music else []
    plain = existing(config.audio) if config.audio else run.path / "audio"
    records, billboard = (plain.with_name(f"{plain.name}-{name}") for name in ("records", "billboard"))
    render(run, plain, "training", config.clips)
    render(run, records, "records", config.records)
    render(run, billboard, "billboard", config.songs)
    on_frames = config.start_from or run.stage("frames", rendered_recogniser.main, audio=str(plain)).path

    def stage(name: str, work: partial, epochs: int = 1) -> Stage:
        optimizer = replace(config.optimizer, epochs=epochs, patience=epochs, lr=config.later_lr)
        return run.stage(name, work, optimizer=optimizer, start_from=None)

    rendered = [Source(records), Source(billboard)]
    bands = Source(plain, 1, "*_band.*")
    for_chords = [*rendered, bands, *(Source(folder, 2) for folder in music)]
    model = stage("chords", partial(learn_chords, on_frames, for_chords), config.chord_epochs).path
    for_beats = [*rendered, Source(records, 1, "*_syncopated.*"), Source(records, 2, "*_accompaniment.*")]
    model = stage("beats", partial(learn_beats, model, for_beats), config.beat_epochs).path
    for folder in music:
        steady = stage("steady", partial(label_steady_beats, model, folder))
        certain = [Source(steady.path)] if steady.metrics["tracks"] else []
        model = stage("more-beats", partial(learn_beats, model, for_beats + certain), config.beat_epochs).path
    real = [Source(folder) for folder in (billboard, *music)]
    fitted = stage("decoder", partial(fit_decoder, model, [Source(records), bands], real))
    if run.leads:
        checkpoint.save(checkpoint.load(fitted.path), run.folder.model)
    return fitted.metrics
