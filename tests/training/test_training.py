"""Runs through Hydra and Lightning."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import sounds
import torch
from omegaconf import OmegaConf
from torch.testing import assert_close

import chordnet
from chordnet import conf
from chordnet.corpora import recordings
from chordnet.errors import ChordnetError
from chordnet.formats import audio
from chordnet.training import launch

QUIET = ["trainer.enable_progress_bar=false", "logger=none"]
SMALL = [*QUIET, "model.states=6", "optimizer.epochs=3"]
CLIPS = [*QUIET, "data.clips=8", "data.seconds=8"]
CHOICES = [f"{path.parent.name}={path.stem}" for path in sorted(Path(conf.__file__).parent.glob("*/*.yaml"))]


def weights(folder):
    return chordnet.load(folder).state_dict()


def command(*arguments):
    return [sys.executable, "-m", "chordnet", "train", *map(str, arguments)]


@pytest.mark.parametrize("choice", CHOICES)
def test_every_config_composes(choice):
    config = OmegaConf.to_container(launch.compose([choice]), resolve=True)
    assert chordnet.checkpoint.model_class(config["model"]["kind"])


@pytest.mark.parametrize("model", ["hmm", "bar_hmm", "tree", "untied_tree", "linked_tree", "blues_tree", "waltz_tree"])
@pytest.mark.parametrize("optimizer", ["em", "gradient"])
def test_every_model_learns(tmp_path, model, optimizer):
    bars, metre = 12 if model == "blues_tree" else 16, "3/4" if model == "waltz_tree" else "4/4"
    tunes = [
        f"title: {n}\nkey: C\nmetre: {metre}\n" + f"| {first} | {second} | G7 | C " * (bars // 4)
        for n, (first, second) in enumerate([("C", "F"), ("Am", "Dm"), ("E7", "Am"), ("F", "Fm")])
    ]
    (tmp_path / "é #1 (${x}).txt").write_text("\n".join(tunes))
    overrides = [*SMALL, f"model={model}", f"optimizer={optimizer}", "logger=csv"]
    (metrics,) = launch.train(
        [o for o in overrides if o != "logger=none"], tmp_path / "é #1 (${x}).txt", tmp_path / "run (é) #2"
    )
    losses = [float(line.split(",")[4]) for line in next(tmp_path.rglob("metrics.csv")).read_text().splitlines()[1:]]
    assert losses[-1] < losses[0] and metrics["lam"] != 2.5
    (piece,) = chordnet.sample(tmp_path / "run (é) #2", seed=0)
    assert (len(piece.bars), str(piece.metre)) == (bars, metre)


def test_a_run_leaves_its_files_and_is_never_overwritten_unasked(tmp_path):
    launch.train([*SMALL[:1], *SMALL[2:]], output=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "model.ckpt",
        "last.ckpt",
        "metrics.json",
        "config.yaml",
        "csv",
        "tensorboard",
    }
    assert OmegaConf.load(tmp_path / "config.yaml").model.states == 6
    first = weights(tmp_path)
    for overrides, message in [
        ([], "already holds"),
        (["resume=true", "seed=1"], "cannot resume with seed=1"),
        (["overwrite=true", "data.metre=5/4"], "no tunes"),
    ]:
        with pytest.raises(ChordnetError, match=message):
            launch.train([*SMALL, *overrides], output=tmp_path)
    assert_close(weights(tmp_path), first, rtol=0, atol=0)
    launch.train([*SMALL, "overwrite=true", "seed=0"], output=tmp_path)
    assert_close(weights(tmp_path), first, rtol=0, atol=0)
    launch.train([*SMALL, "overwrite=true", "seed=1"], output=tmp_path)
    assert not torch.equal(weights(tmp_path)["transition.logits"], first["transition.logits"])


def test_early_stopping_and_resuming_a_stopped_run(tmp_path):
    overrides = [*QUIET[:1], "model=hmm", "model.prior=0.01", "optimizer.patience=2", "resume=true"]
    for _ in range(2):
        launch.train(overrides, output=tmp_path)
        assert 3 <= sum(len(log.read_text().splitlines()) - 1 for log in tmp_path.rglob("metrics.csv")) < 40
    assert len(list(tmp_path.rglob("metrics.csv"))) == 1


@pytest.mark.parametrize("optimizer", ["em", "gradient"])
def test_a_killed_run_resumes_to_the_result_of_an_unbroken_one(tmp_path, optimizer):
    overrides = [
        *QUIET,
        "model.states=8",
        f"optimizer={optimizer}",
        "optimizer.epochs=25",
        "optimizer.patience=99",
        "optimizer.batch_size=20",
    ]
    with subprocess.Popen(
        command(*overrides, "-o", tmp_path / "broken"), env=os.environ | {"OMP_NUM_THREADS": "1"}
    ) as process:
        while not (tmp_path / "broken" / "last.ckpt").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        process.send_signal(signal.SIGKILL)
    assert chordnet.load(tmp_path / "broken").states == 8
    for name in ("broken", "whole"):
        launch.train([*overrides, "resume=true"], output=tmp_path / name)
    assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), rtol=0, atol=0)


def test_a_full_disk_leaves_a_checkpoint_that_loads_and_resumes(tmp_path, monkeypatch):
    written, write_bytes = [], Path.write_bytes

    def failing(path, content):
        written.append(path)
        if len(written) > 6:
            write_bytes(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", failing)
        launch.train([*SMALL, "optimizer.epochs=6"], output=tmp_path / "broken")
    assert chordnet.load(tmp_path / "broken").states == 6 and not list((tmp_path / "broken").glob(".*"))
    for name in ("broken", "whole"):
        launch.train([*SMALL, "optimizer.epochs=6", "resume=true"], output=tmp_path / name)
    assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), rtol=0, atol=0)


@pytest.mark.parametrize(("optimizer", "strategy"), [("em", "ddp"), ("gradient", "ddp_spawn")])
def test_two_processes_give_the_parameters_of_one(tmp_path, optimizer, strategy):
    # 45 tunes in batches of 11 divide unevenly, and the last batch leaves one process with nothing.
    overrides = [*SMALL, f"optimizer={optimizer}", "optimizer.batch_size=11"]
    launch.train(overrides, output=tmp_path / "one")
    arguments = command(
        *overrides,
        "trainer=ddp",
        "trainer.accelerator=cpu",
        f"trainer.strategy={strategy}",
        "-o",
        tmp_path / "two",
        "--json",
    )
    done = subprocess.run(
        arguments, capture_output=True, text=True, timeout=200, env=os.environ | {"MASTER_ADDR": "127.0.0.1"}
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["train_tunes"] == 45
    assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_sweep_through_each_launcher(tmp_path, launcher):
    overrides = [*QUIET, "optimizer.epochs=1", "model.states=3,4", f"hydra/launcher={launcher}"]
    assert len(launch.train(overrides, output=tmp_path, multirun=True)) == 2
    assert [chordnet.load(tmp_path / job).states for job in "01"] == [3, 4]
    with pytest.raises(ChordnetError, match="already holds"):
        launch.train(overrides, output=tmp_path, multirun=True)


@pytest.mark.parametrize("optimizer", ["em", "gradient"])
def test_lam_moves_toward_the_best_of_a_grid_from_either_side(tmp_path, optimizer):
    def run(lam, learn):
        smoothing = [f"model.substitution.{name}" for name in (f"lam={lam}", f"learn_lam={learn}", "learn_rho=false")]
        settings = [
            "model=hmm",
            "model.states=12",
            "model.emission_prior=0.001",
            "data.tunes=4",
            "data.validation=0.5",
            f"optimizer={optimizer}",
        ]
        steps = ["optimizer.epochs=25", "optimizer.patience=25", *["optimizer.lr=0.5"] * (optimizer == "gradient")]
        return launch.train([*QUIET, *settings, *steps, *smoothing], output=tmp_path / f"{lam}{learn}")[0]

    grid = {lam: run(lam, False) for lam in (0.3, 0.9, 1.4, 2.2, 5.0)}
    best = min(grid, key=lambda lam: grid[lam]["nll_per_slot"])
    assert 0.3 < best < 5 and grid[best]["lam"] == pytest.approx(best)
    for start in (0.3, 5.0):
        assert abs(run(start, True)["lam"] - best) < abs(start - best)


@pytest.mark.parametrize(
    "settings",
    [
        ["trainer.precision=bf16-mixed"],
        ["trainer.compile=true"],
        pytest.param(["trainer=gpu", "trainer.precision=16-mixed"], marks=pytest.mark.gpu),
    ],
    ids=str,
)
def test_mixed_precision_and_compiling_leave_the_result(tmp_path, settings):
    with torch.compiler.set_stance(force_backend="aot_eager"):  # The default backend needs a C++ compiler, and minutes.
        found = [
            launch.train([*SMALL, "optimizer=gradient", *own], output=tmp_path / str(len(own)))[0]
            for own in ([], settings)
        ]
    assert found[1]["nll_per_slot"] == pytest.approx(found[0]["nll_per_slot"], rel=1e-3)


def test_the_table3_and_endings_experiments(tmp_path):
    small = [
        "data.tunes=12",
        "folds={outer:2,inner:2,iterations:2}",
        "grid={tree_states:[2],states:[3],lam:[1.0,3.0],rho:[0.9]}",
    ]
    table = launch.train(["experiment=table3", *small], output=tmp_path / "a")[0]["table"]
    assert len(table) == 4 and table[-1]["minus_hmm"] == 0 and all(row["standard_error"] > 0 for row in table)
    table = launch.train(["experiment=endings", *SMALL, "samples=50"], output=tmp_path / "b")[0]["table"]
    assert table[0]["ends_on_tonic"] == 1 and all(
        row["semitones_per_voice"] > table[0]["semitones_per_voice"] for row in table[1:]
    )


def test_the_key_sharing_model_trains_and_fine_tunes(tmp_path):
    (first,) = launch.train(
        [*QUIET, "model=key_sharing", "model.functions=6", "optimizer.epochs=2"], output=tmp_path / "a"
    )
    (second,) = launch.train([*QUIET, "optimizer.epochs=3"], output=tmp_path / "b", start_from=str(tmp_path / "a"))
    assert second["nll_per_slot"] < first["nll_per_slot"]


@pytest.mark.parametrize(
    "settings",
    [
        ["model=chroma"],
        ["model=chm", "data.labelled=false"],
        ["model=stacked"],
        ["model=chroma", "optimizer=gradient", "optimizer.epochs=2"],
    ],
    ids=str,
)
def test_a_recogniser_learns_from_nothing_but_the_package(tmp_path, settings):
    launch.train([*CLIPS, *settings], output=tmp_path)
    assert (
        sum(
            map(
                str.__eq__,
                sounds.heard(chordnet.recognize(sounds.cadence(22_050), tmp_path, sample_rate=22_050)),
                sounds.CHORDS,
            )
        )
        >= 3
    )


def test_the_crf_trains_under_mixed_precision(tmp_path):
    launch.train(
        [*CLIPS[:1], *CLIPS[2:], "model=crf", "model.width=8", "optimizer.epochs=3", "trainer.precision=bf16-mixed"],
        output=tmp_path,
    )
    losses = [float(line.split(",")[-1]) for line in next(tmp_path.rglob("metrics.csv")).read_text().splitlines()[1:]]
    assert losses[-1] < losses[0]


@pytest.fixture
def albums(tmp_path):
    """Audio and labels in parallel trees, as Isophonics has them, with a tree of keys beside."""
    for number, one in enumerate(recordings.synthesised(8, 8)):
        for tree, name, content in [
            ("audio", f"0{number // 2} - A Song.flac", one.path.read_bytes()),
            ("chordlab", f"0{number // 2}_-_A_Song.lab", one.path.with_suffix(".lab").read_bytes()),
            ("keylab", f"0{number // 2}_-_A_Song.lab", b"0 8 Key C"),
        ]:
            chordnet.files.write(tmp_path / "data" / tree / f"Album {number % 2}" / name, content)
    return tmp_path / "data"


def test_labels_are_found_in_a_parallel_tree(albums):
    (albums / "audio" / "stray.wav").write_bytes(audio.wav(sounds.cadence(8000), 8000))
    found, skipped = recordings.find(albums)
    assert [one.annotation for one in found] == [
        one.annotation for part in (0, 1) for one in recordings.synthesised(8, 8)[part::2]
    ]
    assert skipped == [("audio/stray.wav", "it has no .lab file")]


@pytest.mark.parametrize("protocol", ["songs", "albums"])
def test_the_stacking_experiment(albums, tmp_path, protocol):
    table = launch.train(["experiment=stacking", f"protocol={protocol}"], albums, tmp_path / "run")[0]["table"]
    *others, frame_wise = (row["accuracy"] for row in table)
    assert len(others) == 3 and 0 < max(others) < frame_wise <= 1  # Only those folds let the tree memorise a song.
    assert all(hmm > 0.1 for hmm in others[:2])


def test_one_command_fine_tunes_the_shipped_recogniser(albums, tmp_path):
    (metrics,) = launch.train([*QUIET, "optimizer.epochs=1"], albums, tmp_path / "run", start_from="crf")
    tuned, shipped = weights(tmp_path / "run")["head.weight"], weights("crf")["head.weight"]
    assert 0 < (tuned - shipped).abs().max() < 0.01 and metrics["majmin_frames"] > 0.6


def test_features_are_cached_by_content_and_a_damaged_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("CHORDNET_CACHE", str(tmp_path / "cache"))
    for name in "ab":
        (tmp_path / f"{name}.wav").write_bytes(audio.wav(sounds.cadence(8000, 0.5), 8000))
    first = recordings.cached_features(chordnet.load("crf"), tmp_path / "a.wav")
    (entry,) = (tmp_path / "cache").rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:900] + b"\x7f" * 50 + entry.read_bytes()[950:])
    assert torch.equal(recordings.cached_features(chordnet.load("crf"), tmp_path / "b.wav"), first)
    recordings.cached_features(chordnet.load("chroma"), tmp_path / "b.wav")
    assert len(list((tmp_path / "cache").rglob("*.npz"))) == 2
