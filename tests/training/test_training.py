"""Runs through Hydra and Lightning."""

import json
import os
import re
import subprocess

import pytest
import sounds
import torch
from omegaconf import OmegaConf
from torch.testing import assert_close
from training_runs import CLIPS, QUIET, SMALL, command, weights

import chordnet
from chordnet.corpora import recordings
from chordnet.errors import ChordnetError
from chordnet.formats import audio
from chordnet.training import launch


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


@pytest.mark.parametrize("way", ["em", "gradient"])
def test_two_processes_give_the_parameters_of_one(tmp_path, way):
    # 45 tunes in batches of 11 divide unevenly, and the last batch leaves one process with nothing.
    overrides = [*SMALL, "optimizer.batch_size=11"]
    if way == "gradient":  # Its twin in 3/4 gets no gradient.
        overrides = [*QUIET, "model=key_sharing", "model.functions=2", "model.waltz=true", *overrides[-2:]]
    launch.train(overrides, output=tmp_path / "one")
    arguments = command(*overrides, "trainer.devices=2", "-o", tmp_path / "two", "--json")
    environment = os.environ | {"MASTER_ADDR": "127.0.0.1"}
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=200, env=environment)
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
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


def test_labels_are_found_in_a_parallel_tree(albums):
    (albums / "audio" / "stray.wav").write_bytes(audio.wav(sounds.cadence(8000), 8000))
    found, skipped = recordings.find(albums)
    clips = recordings.synthesised(8, 8)
    assert [recording.annotation for recording in found] == [clip.annotation for clip in clips[::2] + clips[1::2]]
    assert skipped == [("audio/stray.wav", "it has no .lab file")]


def test_one_command_fine_tunes_the_shipped_recogniser(albums, tmp_path):
    (metrics,) = launch.train([*QUIET, "optimizer.epochs=1"], albums, tmp_path / "run", start_from="crf")
    tuned, shipped = weights(tmp_path / "run")["network.head.weight"], weights("crf")["network.head.weight"]
    assert 0 < (tuned - shipped).abs().max() < 0.01 and metrics["majmin_frames"] > 0.6


def test_each_mode_learns_from_its_own_tunes(tmp_path):
    """Both kinds of tune have the same first chord, so only the mode can tell them apart."""
    major = [f"title: a{n}\nkey: C\n| G7 | Cmaj7 | {root}7 |" for n, root in enumerate("CDEFGAB" * 2)]
    minor = [f"title: b{n}\nkey: Cm\n| G7 | Cm7 | {root}m7 |" for n, root in enumerate("CDEFGAB" * 2)]
    (tmp_path / "tunes.txt").write_text("\n".join(major + minor))
    for name, settings in {
        "key_sharing": ["model.functions=6", "optimizer.lr=0.2"],
        "transformer": [
            "model.width=32",
            "model.layers=1",
            "model.dropout=0",
            "optimizer.lr=0.01",
            "optimizer.batch_size=12",
            "optimizer.weight_decay=0",
        ],
    }.items():
        overrides = [*QUIET, f"model={name}", *settings, "optimizer.epochs=60", "optimizer.patience=60"]
        launch.train(overrides, tmp_path / "tunes.txt", tmp_path / name)
        model = chordnet.load(tmp_path / name)
        rows = [["G7", "G7", third, None, None, None] for third in ("Cmaj7", "Cm7")]
        in_major, in_minor = (model.conditioned(minor, model.metre).log_prob(rows) for minor in (False, True))
        assert in_major[0] > in_major[1] + 0.5 and in_minor[1] > in_minor[0] + 0.5, name


def test_fine_tuning_reports_before_and_after_and_records_the_model(tmp_path):
    (metrics,) = launch.train(
        [*QUIET, "optimizer.epochs=2", "freeze=[moves*,intended]"], output=tmp_path, start_from="jazz"
    )
    assert metrics["nll_per_slot"] < metrics["nll_per_slot_before"] and metrics["infill_nll_before"] > 0
    model = OmegaConf.load(tmp_path / "config.yaml").model
    assert (model.kind, model.functions) == ("tunes", 96)
    tuned, shipped = weights(tmp_path), weights("jazz")
    moved = {name for name in shipped if not torch.equal(tuned[name], shipped[name])}
    assert {"pull", "hold"} <= moved and not {"moves", "moves_by_depth", "intended", "substitution.log_lam"} & moved
    assert not any(name.startswith(("library.", "details.")) for name in moved)


@pytest.mark.parametrize(
    "settings",
    [["optimizer.lr=30", "optimizer.epochs=2"], ["+trainer.max_steps=0"], ["+trainer.max_time={seconds:0}"]],
    ids=str,
)
def test_a_run_that_gains_nothing_leaves_the_starting_model(tmp_path, settings):
    (metrics,) = launch.train([*QUIET, "data.tunes=4", *settings], output=tmp_path, start_from="pop")
    assert_close(weights(tmp_path), weights("pop"), rtol=0, atol=0)
    assert metrics["infill_nll"] == metrics["infill_nll_before"]


def test_waltzes_fine_tune_a_model_of_any_metre_and_its_samples_may_have_their_changes(tmp_path):
    tunes = [
        f"title: {n}\nkey: C\nmetre: 3/4\n" + f"| {first} | {first} | Db7 | C6 " * 2
        for n, first in enumerate(["C6", "E7", "Am7", "Fm7"])
    ]
    (tmp_path / "tunes.txt").write_text("\n".join(tunes))
    launch.train(
        [*QUIET, "optimizer.epochs=1", "data.validation=0.5"],
        tmp_path / "tunes.txt",
        tmp_path / "run",
        start_from="jazz",
    )
    tuned, shipped = weights(tmp_path / "run"), weights("jazz")
    assert not torch.equal(tuned["pull"], shipped["pull"])
    vocabulary = chordnet.load("jazz").vocabulary
    (before,), (after,) = (vocabulary.matches(chordnet.parse_chord(symbol)) for symbol in ("Db7", "C6"))
    assert tuned["changes"][0, before, after] > 10 * shipped["changes"][0, before, after]


def test_notes_is_fine_tuned_and_then_used_on_midi(tmp_path):
    """These labels, unlike those that it learnt from, leave out every seventh."""
    folder = tmp_path / "songs"
    for clip in recordings.synthesised(8, 20, as_midi=True):
        chordnet.files.write(folder / clip.path.name, clip.path.read_bytes())
        (folder / clip.labels.name).write_text(
            re.sub(r":(maj)?7", ":maj", clip.labels.read_text()).replace("min7", "min")
        )
    (metrics,) = launch.train([*QUIET, "optimizer.epochs=3", "freeze=context"], folder, tmp_path, start_from="notes")
    assert metrics["sevenths_frames"] >= metrics["sevenths_frames_before"] > 0.3
    tuned, shipped = weights(tmp_path), weights("notes")
    assert torch.equal(tuned["network.context.0.mix.weight"], shipped["network.context.0.mix.weight"])
    assert not torch.equal(tuned["network.head.weight"], shipped["network.head.weight"])
    confidences = [
        [s.confidence for s in chordnet.recognize(folder / "00000.mid", model)] for model in (tmp_path, "notes", "crf")
    ]
    assert confidences[0] != confidences[1] == confidences[2]
    with pytest.raises(ChordnetError, match="takes only MIDI"):
        chordnet.recognize(recordings.synthesised(1, 8)[0].path, tmp_path)
