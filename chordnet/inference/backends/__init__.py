"""The ways of solving a chain, behind one interface, and the choice among them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Protocol

from torch import Tensor
from torch.compiler import is_compiling

from chordnet.errors import ChordnetError
from chordnet.inference.problem import Answer, Problem
from chordnet.inference.transitions import Dense


class Backend(Protocol):
    def supports(self, problem: Problem) -> bool:
        """Say whether this backend can take the problem. If not, the torch loop does, which takes any."""

    def solve(self, problem: Problem) -> Answer:
        """Answer in the problem's ring, without waiting for a device. Rows that may be inexact are flagged."""


NAMES = ("auto", "kernel", "numba", "triton", "torch", "loop", "scan")
_MODULES = {"numba": "numba", "triton": "triton", "loop": "torch.sweep", "scan": "torch.scan"}
# The loop gets through about this many messages' states, or this many steps, while numba's kernels load.
_BRIEF_STATES = 2_000_000
_BRIEF_STEPS = 1000

_chosen: ContextVar[str] = ContextVar("backend", default=os.environ.get("CHORDNET_BACKEND") or "auto")
_brief: ContextVar[bool] = ContextVar("brief", default=False)


def _checked(name: str) -> str:
    if name not in NAMES:
        raise ChordnetError(f"there is no backend {name!r}; the backends are {', '.join(NAMES)}")
    return name


@contextmanager
def using(name: str) -> Iterator[None]:
    """Choose the backend, for the calls inside and for their gradients. The answers are the same, up to rounding."""
    token = _chosen.set(_checked(name))
    try:
        yield
    finally:
        _chosen.reset(token)


@contextmanager
def briefly() -> Iterator[None]:
    """Mark calls that a process may make only once. On the CPU, small ones are done before the kernels would load."""
    token = _brief.set(True)
    try:
        yield
    finally:
        _brief.reset(token)


def current() -> str:
    """Return the name for an operator to carry. A compiled graph carries none, and looks it up when it runs."""
    if is_compiling():
        return ""
    return _checked(_chosen.get())


@cache
def _backend(name: str) -> Backend:
    """Each is imported when first needed, because numba and Triton each take a third of a second."""
    return import_module(f"{__name__}.{_MODULES[name]}")  # type: ignore[return-value]


def _is_brief(problem: Problem) -> bool:
    if not _brief.get():
        return False
    emission = problem.log_emission
    states = emission.numel()
    if isinstance(problem.transitions, Dense) and not problem.wants_flows:
        states = states * emission.shape[2] // 64
    return emission.shape[1] <= _BRIEF_STEPS and states <= _BRIEF_STATES


def _candidates(problem: Problem, name: str) -> list[str]:
    emission = problem.log_emission
    if name in ("loop", "scan"):
        return [name]
    if name == "numba" and not emission.is_cpu:
        raise ChordnetError(f"the numba backend takes tensors on the CPU, not on {emission.device}")
    if wants_triton(emission, name):
        kernels = ["triton"]
    elif name == "torch" or not emission.is_cpu or (name == "auto" and _is_brief(problem)):
        kernels = []
    else:
        kernels = ["numba"]
    scan_pays = not emission.is_cpu and _backend("scan").pays(problem)  # type: ignore[attr-defined]
    return [*kernels, "scan"] if scan_pays else kernels


def wants_triton(tensor: Tensor, name: str) -> bool:
    return name == "triton" or (tensor.is_cuda and name in ("auto", "kernel"))


def rereads_freely(name: str) -> bool:
    """Under Triton's interpreter, the CPU stands in for a card, and is treated as one."""
    return name != "triton"


def solve(problem: Problem, name: str) -> Answer:
    for candidate in _candidates(problem, name):
        backend = _backend(candidate)
        if backend.supports(problem):
            return backend.solve(problem)
    return _backend("loop").solve(problem)


def log_matmul(a: Tensor, b: Tensor, single: bool, name: str) -> Tensor:
    """Return the exact product of matrices of logarithms. With ``single``, it need only be that accurate."""
    module = "triton" if wants_triton(a, name) else "torch.products"
    return import_module(f"{__name__}.{module}").log_matmul(a, b, single)
