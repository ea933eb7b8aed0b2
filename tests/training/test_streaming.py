"""Recordings stream from a cache on disk."""

import hashlib
import json
import os
import shutil
import subprocess

import pytest
from torch.testing import assert_close
from training_runs import QUIET, command, state_of

import chordnet
from chordnet.corpora import recordings
from chordnet.training import launch
from chordnet.training.feature_cache import FeatureCache
from chordnet.training.settings import AudioData
from chordnet.training.tracks import Tracks


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for clip in recordings.synthesised(8, 8)[:4]:
        for path in (clip.path, clip.labels):
            chordnet.files.write(tmp_path / "audio" / path.name, path.read_bytes())
    monkeypatch.setenv("CHORDNET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "audio"


def select(folder, name="crf", workers=0):
    return Tracks.select(chordnet.load(name), AudioData(path=str(folder), workers=workers))


def forbid(*_):
    raise AssertionError("this should have come from the cache")


def test_workers_fill_the_cache_with_the_front_ends_features_and_the_files_labels(folder):
    tracks, model = select(folder, workers=2), chordnet.load("crf")
    for track in tracks.chosen:
        features, labels, _ = tracks.cache.read(track, 10, 50)
        assert_close(features, model.features(model.listen(track.recording.path))[10:50], atol=1e-3, rtol=1e-3)
        annotation = track.recording.annotation
        sounding = [next(s for s in annotation if s.end > frame * model.hop / model.rate) for frame in range(10, 50)]
        assert labels.tolist() == [chordnet.theory.labels.index(segment.chord, "full") for segment in sounding]


def test_a_second_start_opens_no_recording_and_a_move_computes_nothing(folder, monkeypatch):
    first = select(folder).chosen
    monkeypatch.setattr(FeatureCache, "_computed", forbid)
    with monkeypatch.context() as patch:
        patch.setattr(hashlib, "file_digest", forbid)
        patch.setattr(recordings, "read_annotation", forbid)
        assert select(folder).chosen == first
    moved = select(folder.rename(folder.with_name("moved"))).chosen
    assert [track.content for track in moved] == [track.content for track in first]


def test_changed_labels_audio_and_front_ends_are_noticed(folder):
    before = select(folder).chosen
    (folder / "00000.lab").write_text("0 8 F#:min")
    shutil.copy(folder / "00002.flac", folder / "00001.flac")
    tracks = select(folder)
    assert set(tracks.cache.read(tracks.chosen[0])[1].tolist()) == {
        chordnet.theory.labels.index(chordnet.parse_chord("F#m"), "full")
    }
    assert tracks.chosen[1].content == before[2].content
    assert not {track.content for track in before} & {track.content for track in select(folder, "chroma").chosen}


@pytest.mark.parametrize(
    "damage", [lambda data: data[:40] + bytes(50) + data[90:], lambda data: data[:-7], lambda data: b""]
)
def test_a_damaged_entry_is_made_again(folder, damage):
    tracks = select(folder)
    whole = tracks.cache.read(tracks.chosen[0])
    for entry in (path for path in tracks.cache.folder.rglob("*") if path.is_file()):
        entry.write_bytes(damage(entry.read_bytes()))
    assert_close(tracks.cache.read(tracks.chosen[0]), whole, rtol=0, atol=0)
    assert select(folder).chosen == tracks.chosen


def test_a_bad_file_is_skipped_by_name(folder, capsys):
    (folder / "00001.flac").write_text("not audio")
    (folder / "00002.lab").write_text("not labels")
    assert len(select(folder, workers=2).chosen) == 2
    remarks = capsys.readouterr().err
    assert "skipped 00001.flac" in remarks and "00002.lab" in remarks


def test_loading_in_workers_changes_nothing(folder, tmp_path):
    overrides = [*QUIET, "optimizer.epochs=2", "data.frames=32", "optimizer.batch_size=2"]
    for workers in (0, 2):
        launch.train([*overrides, f"data.workers={workers}"], folder, tmp_path / str(workers), start_from="crf")
    assert_close(*(state_of(tmp_path / name)["state_dict"] for name in "02"), rtol=0, atol=0)


def test_two_ranks_train_on_more_files_than_may_be_open_and_give_the_result_of_one(tmp_path):
    clips = recordings.synthesised(3, 2, as_midi=True)
    for number in range(300):
        for path in (clips[number % 3].path, clips[number % 3].labels):
            chordnet.files.write(tmp_path / "songs" / f"{number}{path.suffix}", path.read_bytes())
    overrides = [*QUIET, "model=notes", "model.width=4", "optimizer.epochs=1", "optimizer.batch_size=63"]
    overrides += ["optimizer._target_=torch.optim.SGD"]
    (alone,) = launch.train(overrides, tmp_path / "songs", tmp_path / "one")
    arguments = command(*overrides, "trainer=ddp", "--data", tmp_path / "songs", "-o", tmp_path / "two", "--json")
    limited = ["sh", "-c", 'ulimit -n 200 && exec "$@"', "sh", *arguments]
    done = subprocess.run(limited, capture_output=True, text=True, env=os.environ | {"MASTER_ADDR": "127.0.0.1"})
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    assert json.loads(done.stdout)["validation_loss"] == pytest.approx(alone["validation_loss"], rel=1e-4)
    assert_close(*(state_of(tmp_path / name)["state_dict"] for name in ("one", "two")), rtol=1e-4, atol=1e-5)
