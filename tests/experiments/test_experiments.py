"""The papers' tables and the shipped models' recipes, at a small size."""

import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from training_runs import QUIET, SMALL, weights

import chordnet
from chordnet.corpora import chorales, public, recordings, sources
from chordnet.errors import ChordnetError
from chordnet.recognition.decoders.prior import ChangePrior
from chordnet.synthesis import drumming, studio
from chordnet.theory.corpus import SPLITS, Corpus, Tune
from chordnet.training import launch


def test_the_table3_and_endings_experiments(tmp_path):
    small = [
        "data.tunes=12",
        "folds={outer:2,inner:2,iterations:2}",
        "grid={tree_states:[2],states:[3],lam:[1.0,3.0],rho:[0.9]}",
    ]
    table = launch.train(["experiment=table3", *small], output=tmp_path / "a")[0]["table"]
    assert len(table) == 4 and table[-1]["minus_hmm"] == 0 and all(row["standard_error"] > 0 for row in table)
    table = launch.train(["experiment=endings", *SMALL, "samples=50"], output=tmp_path / "b")[0]["table"]
    with pytest.raises(ChordnetError, match="stage tree has ended"):
        launch.train(
            ["experiment=endings", *SMALL, "samples=50", "optimizer.epochs=4", "resume=true"], output=tmp_path / "b"
        )
    assert table[0]["ends_on_tonic"] == 1 and all(
        row["semitones_per_voice"] > table[0]["semitones_per_voice"] for row in table[1:]
    )


@pytest.mark.parametrize("protocol", ["songs", "albums"])
def test_the_stacking_experiment(albums, tmp_path, protocol):
    table = launch.train(["experiment=stacking", f"protocol={protocol}"], albums, tmp_path / "run")[0]["table"]
    *others, frame_wise = (row["accuracy"] for row in table)
    assert len(others) == 3 and 0 < max(others) < frame_wise <= 1  # Only those folds let the tree memorise a song.
    assert all(hmm > 0.1 for hmm in others[:2])


@pytest.fixture
def public_data(data, monkeypatch):
    """The starter set stands in for the chorales, which take minutes to parse, and one SoundFont for all."""
    tunes = sources.open_corpus("starter").tunes
    in_splits = [Tune(tune.name, tune.progression, split) for tune in tunes for split in SPLITS]
    monkeypatch.setattr(chorales, "read", lambda: Corpus(tuple(in_splits)))
    monkeypatch.setattr(studio, "TRAINING_FONTS", {studio.HELD_OUT_FONT: 1})
    return data


def test_the_jazz_recipe_goes_on_from_the_stage_where_it_stopped(data, tmp_path, monkeypatch):
    teacher = [f"teachers.long.{setting}" for setting in ("model.width=8", "model.layers=1", "optimizer.epochs=1")]
    small = ["data.tunes=20", "samples=40", "model.functions=3", "polish.epochs=1"]
    overrides = [*QUIET, "experiment=jazz", *teacher, *small, "resume=true"]
    irb = sources.open_corpus("irb", data / "irb" / "iRb_v1-0.tar.gz")
    few = Corpus(tuple(tune for number, tune in enumerate(irb.tunes) if number % 16 == 0))
    monkeypatch.setattr(sources, "read_corpus", lambda path: few)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("chordnet.experiments.jazz.polish", Mock(side_effect=MemoryError))
        launch.train(overrides, data / "irb", tmp_path)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/metrics.json")}
    launch.train(overrides, data / "irb", tmp_path)
    assert len(finished) == 3 and all(path.stat().st_mtime_ns == time for path, time in finished.items())
    assert_close(weights(tmp_path), weights(tmp_path / "polished"))
    assert chordnet.load(tmp_path).details.colours.base.any() and chordnet.sample(tmp_path, metre="3/4", seed=0)


@pytest.mark.skipif(not shutil.which("fluidsynth") or not shutil.which("mma"), reason="needs fluidsynth and mma")
def test_the_crf_recipe_renders_and_fits_every_stage(public_data, tmp_path, monkeypatch):
    pytest.importorskip("torchaudio", exc_type=(ImportError, OSError))
    click = np.hanning(40).astype(np.float32)
    kit = {
        drumming.kind_of(name): [click] for name in "kick stick snare clap open hat ride crash tom shaker bongo".split()
    }
    monkeypatch.setattr(public, "drums", lambda rate: kit)
    monkeypatch.setattr(public, "cabinets", lambda rate: [click[15:]])
    music = recordings.synthesised(3, 8)[0].path.parent
    small = [
        "clips=4",
        "records=5",
        "songs=4",
        "model.width=4",
        "optimizer.epochs=1",
        "chord_epochs=1",
        "beat_epochs=1",
    ]
    overrides = [*QUIET, "experiment=crf", *small, f"music={music}", "trainer.precision=32-true"]
    (metrics,) = launch.train(overrides, public_data, tmp_path)
    assert metrics["held_out_songs"] >= 2 and len(list(tmp_path.glob("audio-records/train/*.mp3"))) == 5
    model, on_frames = chordnet.load(tmp_path), chordnet.load(tmp_path / "frames")
    assert model.decoder.is_fitted and not torch.equal(model.first.weights, on_frames.first.weights)
    from_pop = ChangePrior()
    from_pop.learn(chordnet.load("pop"))
    assert_close(weights(tmp_path)["decoder.prior.shares"], from_pop.shares)
    for song in recordings.find(tmp_path / "audio-billboard")[0]:
        changes = song.annotation.intervals[1:-1, 0]
        assert np.median(np.abs(changes[:, None] - song.annotation.beats).min(1)) < 0.01


def test_the_notes_recipe(public_data, tmp_path):
    small = ["songs=3", "improvisations=3", "model.width=8", "optimizer.epochs=1"]
    (metrics,) = launch.train([*QUIET, "experiment=notes", *small], public_data, tmp_path)
    assert (metrics["train_tracks"], metrics["validation_tracks"], metrics["test_songs"]) == (6, 3, 3)
    assert chordnet.load(tmp_path).kind == "notes"


def test_the_melody_recipe(data, tmp_path):
    (metrics,) = launch.train(
        ["experiment=melody", "networks=1", "steps_alone=20", "steps_through_chains=4", "tunes=3"], data, tmp_path
    )
    assert chordnet.load(tmp_path).kind == "melody" and metrics["test_folk_root"] > 0.3


def test_the_billboard_experiment(data, tmp_path):
    small = ["songs=40", "model.network.width=8", "optimizer.epochs=1", "weights=[1.0]"]
    (metrics,) = launch.train([*QUIET, "experiment=billboard_prior", *small], data, tmp_path)
    assert [row["weight"] for row in metrics["test"]] == [0, 1] and metrics["test"][0]["majmin"] > 0.2


def test_the_comparison_of_tree_and_hmms(data, tmp_path):
    small = ["~sizes.all", "sizes.few={tunes:5,states:3,draws:1}", "optimizer.epochs=1"]
    (metrics,) = launch.train([*QUIET, "experiment=comparison", *small], data / "irb" / "benchmark.jsonl", tmp_path)
    by_model = {(row["model"], row["substitution"]): row for row in metrics["table"]}
    difference = by_model["tree", "False"]["infill_nll"] - by_model["tree", "True"]["infill_nll"]
    assert by_model["tree", "False"]["minus_substituting"] == pytest.approx(difference) != 0


def test_a_prior_at_weight_zero_only_names_the_key(tmp_path):
    launch.train(["experiment=prior", "prior=jazz", "weight=0"], output=tmp_path, start_from="notes")
    clip = recordings.synthesised(1, 20, as_midi=True)[0].path
    with_prior, without = ([s.chord.sound for s in chordnet.recognize(clip, model)] for model in (tmp_path, "notes"))
    assert with_prior == without and chordnet.load(tmp_path).decoder.prior.is_learnt()
