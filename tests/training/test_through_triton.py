"""Real training steps through the Triton kernels give the CPU's losses and gradients."""

import pytest
import torch
from torch.testing import assert_close

import chordnet
from chordnet.inference import chain
from chordnet.training import launch
from chordnet.training.task import GradientTask

QUIET = ["trainer.enable_progress_bar=false", "logger=none", "optimizer.epochs=1"]
ON_CARD = torch.cuda.is_available()
pytestmark = pytest.mark.parametrize("backend", ["triton"], indirect=True)


def steps_of(monkeypatch, *arguments):
    """Return the loss so far and the gradients after each step of a run."""
    steps = []

    def record(task, optimizer):
        steps.append([task.totals[0].cpu(), *(parameter.grad.cpu().clone() for parameter in task.trained().values())])

    with monkeypatch.context() as patch:
        patch.setattr(GradientTask, "on_before_optimizer_step", record)
        launch.train(*arguments)
    return steps


def assert_trains_as_the_cpu_does(monkeypatch, overrides, data, folder):
    from chordnet.inference.backends.triton import launching

    torch.set_default_device(None)
    kernels, run = set(), launching.run
    monkeypatch.setattr(launching, "run", lambda kernel, *rest: (kernels.add(kernel.__name__), run(kernel, *rest)))
    found = steps_of(monkeypatch, [*overrides, *["trainer=gpu"] * ON_CARD], data, folder / "triton")
    assert {"filter_kernel", "smooth_kernel"} <= kernels
    with chain.using("numba"):
        wanted = steps_of(monkeypatch, overrides, data, folder / "cpu")
    assert len(found) == len(wanted) >= 2
    for ours, theirs in zip(found[0], wanted[0], strict=True):
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm() + 1e-6
    # Adam divides by the size of each gradient, so after a step the two runs are a little further apart.
    assert_close([step[0] for step in found], [step[0] for step in wanted], rtol=1e-3, atol=0)
    return kernels


@pytest.mark.parametrize("corpus", ["starter", "irb"])
def test_key_sharing_trains_and_then_samples(backend, corpus, request, monkeypatch, tmp_path):
    data = request.getfixturevalue("data") / "irb" / "benchmark.jsonl" if corpus == "irb" else None
    if not ON_CARD and corpus == "starter":
        pytest.skip("the interpreter is slow, and runs on iRb")
    small = ["model.functions=4", "data.tunes=4", "data.hop=null", "optimizer.batch_size=2"]
    overrides = [
        *QUIET,
        "model=key_sharing",
        *(["model.functions=128", "optimizer.batch_size=16"] if ON_CARD else small),
    ]
    kernels = assert_trains_as_the_cpu_does(monkeypatch, overrides, data, tmp_path)
    drawn = chordnet.sample(chordnet.load(tmp_path / "triton", "auto"), n=3, seed=0)
    assert "trace_kernel" in kernels
    with chain.using("numba"):
        assert drawn == chordnet.sample(tmp_path / "triton", n=3, seed=0)


def test_the_crf_trains_on_rendered_audio(backend, monkeypatch, tmp_path):
    small = ["model.width=8", "data.clips=3", "data.seconds=2", "data.frames=12", "optimizer.batch_size=2"]
    assert_trains_as_the_cpu_does(
        monkeypatch, [*QUIET, "model=crf", *(["data.clips=10"] if ON_CARD else small)], None, tmp_path
    )
