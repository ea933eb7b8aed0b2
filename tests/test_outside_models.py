"""The manual's example package, which is installed beside chordnet, as a user's own would be."""

import json
import subprocess
import sys

import pytest
import torch
from chordnet_examples.neural_hmm import NeuralHmm
from training_runs import CLIPS, QUIET, weights

import chordnet
from chordnet import registry
from chordnet.cli import main
from chordnet.corpora import recordings
from chordnet.errors import ChordnetError
from chordnet.testing import ExactModelContract, small_vocabulary
from chordnet.training import launch

CADENCE = "Dm7 G7 | Cmaj7 | Am7 D7 | G7"


class TestNeuralHmm(ExactModelContract):
    @pytest.fixture
    def model(self):
        return NeuralHmm(3, 4, vocabulary=small_vocabulary())


@pytest.mark.parametrize(
    ("settings", "is_exact"),
    [
        (["model=neural_hmm", "optimizer.batch_size=5"], True),
        (["model=gru"], False),
        (
            ["model=transformer", "model.width=32", "model.layers=1", "optimizer.lr=0.02", "optimizer.batch_size=8"],
            False,
        ),
    ],
    ids=["neural_hmm", "gru", "transformer"],
)
def test_a_model_trains_and_then_works_in_a_new_process(tmp_path, capsys, settings, is_exact):
    (metrics,) = launch.train([*QUIET, *settings, "optimizer.epochs=12"], output=tmp_path / "run")
    assert metrics["nll_per_slot"] < 2.4  # The chords' frequencies alone give 2.9.
    model = ["--model", str(tmp_path / "run")]
    arguments = [sys.executable, "-m", "chordnet", "sample", *model, "-n", "5", "--seed", "0", "-o", tmp_path / "a.txt"]
    subprocess.run(arguments, check=True, capture_output=True)
    for tune in chordnet.reading.read_corpus(tmp_path / "a.txt").tunes:
        assert len(tune.progression.bars) == 16 and tune.ends_on_tonic
    assert main(["evaluate", *model, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["nll_per_slot"] < 2.4 and (scores["infill_nll"] is None) == (settings == ["model=gru"])
    scored = chordnet.score(" | ".join([CADENCE] * 8), tmp_path / "run")
    assert sum(chord.nats for chord in scored.surprises) == pytest.approx(-scored.log_prob, rel=1e-4)
    (tmp_path / "melody.abc").write_text("X:1\nM:4/4\nL:1/4\nK:F\nFAcA|GBdB|CEGB|F4|]")
    for request in (["fill", "Dm7 ? | Cmaj7"], ["substitutes", CADENCE], ["harmonize", str(tmp_path / "melody.abc")]):
        assert main([*request, *model]) == (0 if is_exact else 1)
        assert is_exact or "cannot" in capsys.readouterr().err
    (tuned,) = launch.train([*QUIET, "optimizer.epochs=1"], output=tmp_path / "tuned", start_from=tmp_path / "run")
    assert tuned["nll_per_slot"] <= tuned["nll_per_slot_before"] == pytest.approx(metrics["nll_per_slot"])


@pytest.mark.parametrize(
    "settings",
    [
        ["model=listener"],
        ["model=listener", "model.front_end.learn=true"],
        ["model=recogniser", "model.front_end.kind=stft_chroma", "model.network.width=16"],
    ],
    ids=["cached features", "a front end that learns", "chordnet's network"],
)
def test_a_front_end_and_a_network_from_outside(tmp_path, capsys, settings):
    overrides = [*CLIPS, *settings, "data.clips=64", "data.frames=40", "optimizer.epochs=12"]
    (metrics,) = launch.train(overrides, output=tmp_path / "run")
    assert metrics["majmin_frames"] > 0.3  # Of 25 chords.
    clips = recordings.synthesised(64, 8)[0].path.parent
    assert main(["evaluate", "--model", str(tmp_path / "run"), "--data", str(clips), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["majmin"] > 0.5
    as_built = registry.class_of("stft_chroma")().folding
    assert torch.equal(weights(tmp_path / "run")["front_end.folding"], as_built) == (
        "model.front_end.learn=true" not in settings
    )


def test_a_kind_with_no_config_trains_at_its_defaults(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "config_folders", list)
    launch.train([*QUIET, "model=gru", "model.width=4", "optimizer.epochs=1"], output=tmp_path)
    assert chordnet.load(tmp_path).gru.hidden_size == 4


def test_a_checkpoint_whose_package_is_missing_says_so(tmp_path, monkeypatch):
    chordnet.save(NeuralHmm(2, 2, vocabulary=small_vocabulary()), tmp_path / "a.ckpt")
    monkeypatch.setattr(registry, "installed", tuple)
    with pytest.raises(ChordnetError, match="kind 'neural_hmm'; install the package"):
        chordnet.load(tmp_path / "a.ckpt")
