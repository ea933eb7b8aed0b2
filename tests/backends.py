"""Every backend in turn. Triton's kernels run on a card if there is one, and otherwise under its interpreter."""

from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from chains import varied_options

from chordnet.inference import chain

HAS_CARD = torch.cuda.is_available()
BACKENDS = ["numba", "loop", "scan", "triton", "triton in chunks", "torch on a card"]


def pytest_generate_tests(metafunc):
    """A test that names no backends gets them all.

    One that takes ``options`` gets many small chains on each, but fewer under the slow interpreter.
    """
    named = any(mark.args[0] == "backend" for mark in metafunc.definition.iter_markers("parametrize"))
    if "backend" not in metafunc.fixturenames or named:
        return
    if "options" not in metafunc.fixturenames:
        once = metafunc.definition.get_closest_marker("interpreted_once") and not HAS_CARD
        metafunc.parametrize("backend", [name for name in BACKENDS if not (once and "chunks" in name)], indirect=True)
        return
    cases = [
        pytest.param(name, options, id=f"{name}-{options['seed']}")
        for name in BACKENDS
        for options in varied_options(4 if name.startswith("triton") and not HAS_CARD else 16)
    ]
    metafunc.parametrize(("backend", "options"), cases, indirect=["backend"])


def runs_on_card(item):
    name = item.callspec.params.get("backend", "") if hasattr(item, "callspec") else ""
    return name == "torch on a card" or (HAS_CARD and name.startswith("triton"))


def _hasten_interpreter(monkeypatch):
    """It spends half its time patching its language again at each call, and on checks that it never reports."""
    from triton.runtime import interpreter

    patch_language, run_grid, patched = interpreter._patch_lang, interpreter.GridExecutor.__call__, set()

    def once_a_launch(function):
        is_core = "core" in function.__globals__
        if is_core not in patched:
            patched.add(is_core)
            return patch_language(function)
        return None

    def afresh(*arguments, **options):
        patched.clear()
        return run_grid(*arguments, **options)

    builder = interpreter.interpreter_builder
    monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))
    monkeypatch.setattr(interpreter, "_patch_lang", once_a_launch)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", afresh)


class _Everything(set):
    """The kernels' check of themselves would double the interpreter's time. It has tests of its own."""

    def __contains__(self, variant):
        return True


@pytest.fixture
def triton_device(monkeypatch):
    """A kernel that fails its check must fail the test, not hand it to torch."""
    if not find_spec("triton"):
        pytest.skip("this build of torch has no Triton")
    from chordnet.inference.backends import triton

    failed = set()
    monkeypatch.setattr(triton, "_failed", failed)
    if not HAS_CARD:
        _hasten_interpreter(monkeypatch)
        monkeypatch.setattr("chordnet.inference.backends.triton.checking._passed", _Everything())
    torch.set_default_device("cuda" if HAS_CARD else None)
    yield torch.get_default_device()
    torch.set_default_device(None)
    assert not failed


@pytest.fixture
def interpreted(backend):
    """A step takes the interpreter 5 ms, for each set of tables, so the larger tests shrink for it."""
    return backend == "triton" and not HAS_CARD


@pytest.fixture
def backend(request, monkeypatch):
    name = request.param.split()[0]
    if name == "triton":
        request.getfixturevalue("triton_device")
    if request.param == "triton in chunks":  # Give small problems the plan of long and crowded ones.
        monkeypatch.setattr("chordnet.inference.backends.triton.layout._LEAST_CHUNKED_SLOTS", 1)
        monkeypatch.setattr("chordnet.inference.backends.triton.layout._CROWDED_ROWS", 1)
    if request.param == "torch on a card":
        torch.set_default_device("cuda")
    with chain.using(name):
        yield name
    torch.set_default_device(None)
