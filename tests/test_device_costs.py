"""What the commands would ask of a card stays small, and nothing on the way needs what some devices lack."""

import numpy as np
import pytest
import sounds
import torch

import chordnet
from chordnet.errors import ChordnetError
from chordnet.inference.precision import full_precision
from chordnet.training import launch, trainer

EIGHT_BARS = "Dm7 G7 | Cmaj7 Fmaj7 | Bm7b5 E7 | Am7 | Am7 D7 | Gm7 C7 | Fmaj7 G7 | C6"
COMMANDS = {
    "sample": lambda model: chordnet.sample(model),
    "fill": lambda model: chordnet.fill(EIGHT_BARS.replace("Am7", "?"), model),
    "score": lambda model: chordnet.score(EIGHT_BARS, model),
    "substitutes": lambda model: chordnet.substitutes(EIGHT_BARS, model),
    "reharmonize": lambda model: chordnet.reharmonize(EIGHT_BARS, model),
}


def costs_of(job, model):
    device_costs = pytest.importorskip("device_costs", reason="this build of torch has no Triton")
    return device_costs.costs_of(job, [*model.parameters(), *model.buffers()])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_seldom_stops_for_the_host(name):
    """Off a card these small chains go to the torch loop, which stops as the Triton kernels do."""
    model = chordnet.load("jazz", "auto")
    assert 1 <= costs_of(lambda: COMMANDS[name](model), model).stops < 30


@pytest.mark.parametrize("backend", ["triton"], indirect=True)
def test_four_minutes_of_audio_take_few_operations(backend, interpreted, monkeypatch):
    """The interpreter would take minutes, so there the kernels only give their outputs values that are in range."""

    def stand_in(kernel, grid, arguments, layout):
        for name, value in zip(kernel.arg_names, arguments):
            if name in ("scores", "filtered", "predicted", "transfers", "flows", "paths") and value is not None:
                value.zero_()

    torch.set_default_device(None)
    if interpreted:
        monkeypatch.setattr("chordnet.inference.backends.triton.launching.run", stand_in)
    model, samples = chordnet.load("crf", "auto"), np.resize(sounds.cadence(11_025), 240 * 11_025)
    costs = costs_of(lambda: model.recognize(samples, 11_025), model)
    assert costs.launches >= 6 and costs.operations < 5000 and costs.stops < 30


def test_convolutions_on_a_card_are_kept_out_of_tf32():
    with full_precision(torch.device("cuda")):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"


def test_a_numbered_device_becomes_lightnings_two_settings(monkeypatch, tmp_path):
    assert trainer.hardware("cuda:1", 1) == {"accelerator": "cuda", "devices": [1]}
    monkeypatch.setenv("CHORDNET_DEVICE", "cuda:1")
    with pytest.raises(ChordnetError, match="cuda:1 names one device"):
        launch.train(["trainer=ddp"], output=tmp_path / "two")
    monkeypatch.setenv("CHORDNET_DEVICE", "cuda:0" if torch.cuda.is_available() else "cpu:0")
    (metrics,) = launch.train(["model=hmm", "model.states=4", "optimizer.epochs=1", "logger=none"], output=tmp_path)
    assert metrics["nll_per_slot"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["crf", "stacked"])
def test_a_card_names_the_chords_that_the_cpu_does(name):
    samples = np.resize(sounds.cadence(22_050), 40 * 22_050)
    on_card, on_cpu = (chordnet.load(name, device).recognize(samples, 22_050) for device in ("cuda", "cpu"))
    assert [segment[:3] for segment in on_card] == [segment[:3] for segment in on_cpu]
    assert [segment.confidence for segment in on_card] == pytest.approx([s.confidence for s in on_cpu], abs=1e-3)


@pytest.mark.gpu
def test_a_card_composes_as_the_cpu_does():
    def answers(model):
        return (
            chordnet.sample(model, form="AABA", seed=0),
            chordnet.fill(EIGHT_BARS.replace("Am7", "?"), model, seed=0),
            chordnet.reharmonize(EIGHT_BARS, model, seed=0),
            [[other.chord for other in chord.ranked] for chord in chordnet.substitutes(EIGHT_BARS, model)],
            pytest.approx(chordnet.score(EIGHT_BARS, model).log_prob, abs=1e-3),
        )

    *on_card, score = answers(chordnet.load("jazz", "cuda"))
    assert (*on_card, score.expected) == answers(chordnet.load("jazz"))
