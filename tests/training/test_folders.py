"""Runs lose nothing: not the user's files, not another run's, and not their own progress."""

import errno
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from lightning import Callback
from omegaconf import OmegaConf
from torch.testing import assert_close
from training_runs import QUIET, SMALL, command, logged, state_of, weights

import chordnet
from chordnet.corpora.sources import STARTER
from chordnet.errors import ChordnetError
from chordnet.training import launch

RELEASED = Path(__file__).parents[1] / "released_runs"
RELEASED_RUNS = json.loads((RELEASED / "runs.json").read_text())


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


@pytest.mark.parametrize(
    "name", ["config.yaml", "csv/takes.csv", "tensorboard/notes.txt", "metrics.json", "model.ckpt"]
)
@pytest.mark.parametrize("flag", ["seed=0", "overwrite=true", "resume=true"])
def test_a_folder_with_the_users_own_file_is_refused(tmp_path, name, flag):
    chordnet.files.write(tmp_path / name, "mine: true")
    with pytest.raises(ChordnetError, match="not written by a run"):
        launch.train([*SMALL, flag], output=tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine: true"]


def test_overwriting_deletes_only_what_a_run_wrote(tmp_path):
    overrides = [*SMALL[:1], *SMALL[2:], "overwrite=true"]
    launch.train(overrides, output=tmp_path)
    launch.train(overrides, output=tmp_path / "another run")
    mine = [tmp_path / name for name in ("notes.txt", "csv/takes.csv", "tensorboard/version_0/plot.png")]
    for path in mine:
        path.write_text("mine")
    launch.train(overrides, output=tmp_path)
    assert all(path.exists() for path in [*mine, tmp_path / "another run" / "last.ckpt"])
    assert len(logged(tmp_path / "csv", "train_loss")) == 3 and len(list(tmp_path.glob("tensorboard/*/events*"))) == 1


def test_resuming_with_other_data_is_refused_and_with_moved_data_is_not(tmp_path):
    text = STARTER.read_text()
    for name, content in {"a": text, "moved": text, "other": text.replace("Dm7", "Fm7", 1)}.items():
        (tmp_path / f"{name}.txt").write_text(content)
    launch.train(SMALL, tmp_path / "a.txt", tmp_path / "run")
    recorded = (tmp_path / "run" / "config.yaml").read_text()
    with pytest.raises(ChordnetError, match="other data"):
        launch.train([*SMALL, "resume=true"], tmp_path / "other.txt", tmp_path / "run")
    assert (tmp_path / "run" / "config.yaml").read_text() == recorded
    launch.train([*SMALL, "resume=true", "optimizer.epochs=4"], tmp_path / "moved.txt", tmp_path / "run")
    assert state_of(tmp_path / "run")["global_step"] == 4


@pytest.mark.parametrize(
    ("number", "settings"),
    [
        (signal.SIGTERM, []),
        (signal.SIGINT, []),
        (signal.SIGTERM, ["trainer=ddp"]),
        (signal.SIGINT, ["trainer=ddp", "trainer.strategy=ddp"]),
    ],
    ids=["SIGTERM", "Ctrl-C", "spawned ranks", "started ranks"],
)
def test_a_signal_saves_the_step_and_says_how_to_resume_and_a_second_run_is_kept_out(tmp_path, number, settings):
    overrides = [
        *QUIET,
        "model=hmm",
        "model.states=4",
        "optimizer=gradient",
        "optimizer.batch_size=2",
        "optimizer.anneal=false",
    ]
    endless = [*overrides, *settings, "optimizer.epochs=9999", "optimizer.patience=9999", "-o", tmp_path / "stopped"]
    environment = os.environ | {"MASTER_ADDR": "127.0.0.1"}
    with subprocess.Popen(
        command(*endless), stderr=subprocess.PIPE, text=True, env=environment, start_new_session=True
    ) as process:
        try:
            while not (tmp_path / "stopped" / "last.ckpt").exists() and process.poll() is None:
                time.sleep(0.01)
            with pytest.raises(ChordnetError, match="another run is writing"):
                launch.train([*overrides, "overwrite=true"], output=tmp_path / "stopped")
        finally:
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # A terminal signals the group.
        remarks = process.communicate(timeout=100)[1]
    assert process.returncode == 128 + number and "Traceback" not in remarks, remarks
    assert f"-o {tmp_path / 'stopped'} resume=true" in remarks.splitlines()[-1]
    epochs = state_of(tmp_path / "stopped")["chordnet"]["position"][0] + 1
    for name in ("stopped", "whole"):
        launch.train(
            [*overrides, f"optimizer.epochs={epochs}", "optimizer.patience=9999", "resume=true"], output=tmp_path / name
        )
    tolerance = 1e-3 if settings else 0
    assert_close(*(state_of(tmp_path / name)["state_dict"] for name in ("stopped", "whole")), rtol=0, atol=tolerance)


class Crash(Callback):
    def __init__(self, after):
        self.left = after

    def on_train_batch_end(self, *_):
        self.left -= 1
        if not self.left:
            raise MemoryError


@pytest.mark.parametrize(
    "settings",
    [
        ["model=hmm", "model.states=4"],
        ["model=transformer", "model.width=8", "model.layers=1", "trainer.accumulate_grad_batches=2"],
        [
            "model=hmm",
            "model.states=4",
            "optimizer=gradient",
            "optimizer.lr=3",
            "scheduler=plateau",
            "scheduler.patience=0",
        ],
    ],
    ids=["em", "dropout and accumulation", "plateau"],
)
def test_a_run_resumes_from_within_an_epoch_to_the_result_of_an_unbroken_one(tmp_path, monkeypatch, settings):
    monkeypatch.setattr("training_runs.Crash", Crash, raising=False)
    overrides = [*QUIET[:1], "logger=csv", *settings, "optimizer.epochs=4", "optimizer.batch_size=10", "resume=true"]
    launch.train(overrides, output=tmp_path / "whole")
    crashing = ["trainer.checkpoint_seconds=0", "callbacks.crash={_target_:training_runs.Crash,after:4}"]
    positions = []
    for _ in range(4):
        with pytest.raises(MemoryError):
            launch.train([*overrides, *crashing], output=tmp_path / "broken")
        positions.append(state_of(tmp_path / "broken")["chordnet"]["position"])
    launch.train(overrides, output=tmp_path / "broken")
    assert any(batch for _, batch in positions) and positions == sorted(positions)
    broken, whole = (state_of(tmp_path / name) for name in ("broken", "whole"))
    assert_close(broken["state_dict"], whole["state_dict"], rtol=0, atol=0)
    assert broken["global_step"] == whole["global_step"]
    assert logged(tmp_path / "broken", "train_loss") == pytest.approx(logged(tmp_path / "whole", "train_loss"))


@pytest.mark.parametrize("name", RELEASED_RUNS)
def test_a_run_of_the_first_version_resumes_to_what_that_version_reached(tmp_path, monkeypatch, name):
    """Each was stopped after two epochs of four."""
    run = RELEASED_RUNS[name]
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / name, name)
    shutil.copy(RELEASED.parent / "checkpoints" / "hmm-1.ckpt", "hmm.ckpt")
    with pytest.raises(ChordnetError, match="already holds a run"):
        launch.train(run["overrides"], output=name, start_from=run["start_from"])
    overrides = [*run["overrides"], "logger=csv", "resume=true"]
    for _ in range(2):
        (metrics,) = launch.train(overrides, output=name, start_from=run["start_from"])
        assert metrics["validation_loss"] == pytest.approx(run["unbroken_loss"], rel=1e-4)
        assert logged(tmp_path / name, "epoch") == [2, 3]


def test_fine_tuning_that_is_stopped_while_it_reads_its_data_leaves_the_starting_model(tmp_path, monkeypatch):
    monkeypatch.setattr("chordnet.training.tunes.open_corpus", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt, match=r"stopped by SIGTERM.*resume=true"):
        launch.train(QUIET, output=tmp_path, start_from="pop")
    assert_close(weights(tmp_path), weights("pop"), rtol=0, atol=0)
