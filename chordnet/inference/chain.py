"""Exact inference on a chain of hidden states.

Every function takes ``log_start`` [state], ``log_transition`` and ``log_emission`` [batch, time, state], and
optionally the ``lengths`` of the rows, past which the evidence is not read. ``log_transition[i, j]`` is
log P(h[t + 1] = j | h[t] = i); it may also be [table, state, state], to take the tables in turn, or any of the
structures in ``chordnet.inference.transitions``. An impossible row has log-likelihood -inf, marginals and
gradients of 0, and paths of -1, as do the slots past a row's length.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Literal, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.exactness import Answer, differentiable, exactly, needs_gradient, uncompiled, widest
from chordnet.inference.problem import Problem
from chordnet.inference.scan import Scan
from chordnet.inference.semiring import LOG, MAX, Semiring
from chordnet.inference.sweep import Sweep
from chordnet.inference.transitions import Dense, StayOrSwitch, Transitions

Method = Literal["auto", "kernel", "loop", "scan"]
Start = Float[Tensor, "state"]
Transition = Float[Tensor, "*table state state"] | Transitions
Emission = Float[Tensor, "batch time state"]
Lengths = Int[Tensor, "batch"] | Sequence[int] | None

_method: ContextVar[Method] = ContextVar("method", default="auto")
_SCAN_ELEMENTS = 1 << 26


class Counts(NamedTuple):
    """What an E-step needs. ``transition`` is shaped as the input was: a structure gives one tensor per table."""

    log_likelihood: Float[Tensor, "batch"]
    start: Float[Tensor, "state"]
    transition: Tensor | tuple[Tensor, ...]
    marginals: Float[Tensor, "batch time state"]


class BestPath(NamedTuple):
    path: Int[Tensor, "batch time"]
    score: Float[Tensor, "batch"]


@contextmanager
def using(method: Method) -> Iterator[None]:
    """Override the automatic choice of how to sweep. The answers are the same, up to rounding."""
    token = _method.set(method)
    try:
        yield
    finally:
        _method.reset(token)


def _solve(problem: Problem, ring: Semiring) -> Answer:
    method, emission = _method.get(), problem.log_emission
    compiled = method in ("auto", "kernel") and emission.is_cpu and type(emission) in (Tensor, torch.nn.Parameter)
    if compiled and ring is not LOG and isinstance(problem.transitions, Dense | StayOrSwitch):
        from chordnet.inference.native import Native  # Numba takes a third of a second to import.

        return Native(problem, ring).solve()
    if compiled and isinstance(problem.transitions, Dense):
        from chordnet.inference.sparse import Sparse

        with torch.no_grad():
            return Sparse(problem).solve()
    _, time, states = emission.shape
    draws = 1 if problem.uniforms is None else problem.uniforms.shape[1]
    scan_pays = time >= 64 and states <= 256 and emission.numel() * states * draws <= _SCAN_ELEMENTS
    launch_bound = not emission.is_cpu and widest(emission.device) == torch.float64
    scanned = method == "scan" or (method == "auto" and scan_pays and launch_bound)
    with torch.no_grad():
        return (Scan if scanned else Sweep)(problem, ring).solve()


def _answer(problem: Problem) -> Answer:
    return exactly(lambda rows, ring, dtype: _solve(problem.part(rows, dtype), ring), problem.log_emission)


def _literal(problem: Problem, name: str) -> Tensor:
    """Sweep in log space with ordinary autograd, which can differentiate anything, to any order."""
    return Sweep(problem, LOG).solve().rows[name].to(problem.log_emission.dtype)


def _count(problem: Problem, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    answer = _answer(replace(problem, marginals=True, counts=True, weights=weights))
    dtype, posterior = problem.log_emission.dtype, answer.rows["marginals"]
    counts = (posterior[:, 0].sum(0), posterior, *answer.sums)
    return answer.rows["score"].to(dtype), [count.to(dtype) for count in counts]


@uncompiled
def log_likelihood(
    log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None
) -> Float[Tensor, "batch"]:
    """Return log P(x) for each row. Its gradient is the expected counts. Takes O(time * state**2) if dense."""
    problem = Problem.checked(log_start, log_transition, log_emission, lengths)
    if needs_gradient(problem.tensors):
        return differentiable(lambda w: _count(problem, w), lambda: _literal(problem, "score"), problem.tensors)
    return _answer(problem).rows["score"].to(problem.log_emission.dtype)


@uncompiled
def marginals(
    log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None
) -> Float[Tensor, "batch time state"]:
    """Return P(h[t] | x), as probabilities.

    Where an input needs a gradient, this takes a slow path with O(time * state**2) memory; ``torch.no_grad``
    avoids it.
    """
    problem = Problem.checked(log_start, log_transition, log_emission, lengths)
    problem.marginals = True
    if needs_gradient(problem.tensors):
        return _literal(problem, "marginals")
    return _answer(problem).rows["marginals"].to(problem.log_emission.dtype)


@uncompiled
def expected_counts(
    log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None
) -> Counts:
    """Return the E-step: how often each start and each transition is expected to be used, over the batch."""
    score, (start, posterior, *tables) = _count(Problem.checked(log_start, log_transition, log_emission, lengths), None)
    transition = tables[0].view(log_transition.shape) if isinstance(log_transition, Tensor) else tuple(tables)
    return Counts(score, start, transition, posterior)


@uncompiled
def viterbi(log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None) -> BestPath:
    """Return the most probable path of each row, and its log P(h, x)."""
    problem = Problem.checked(log_start, log_transition, log_emission, lengths)
    found = _solve(problem, MAX).rows
    path = found["paths"][:, 0]
    score = _path_score(problem, path) if needs_gradient(problem.tensors) else found["score"]
    return BestPath(path, score.to(problem.log_emission.dtype))


def _path_score(problem: Problem, path: Tensor) -> Tensor:
    state, steps = path.clamp_min(0), torch.from_numpy(problem.transitions.steps(path.shape[1]))
    moves = problem.transitions.dense()[steps.to(path.device), state[:, :-1], state[:, 1:]]
    terms = torch.cat([problem.log_start[state[:, :1]], moves], 1)
    terms = terms + problem.log_emission.gather(2, state[..., None])[..., 0]
    return terms.masked_fill(path < 0, 0).sum(1, dtype=widest(path.device)).masked_fill(path[:, 0] < 0, -math.inf)


@uncompiled
def sample(
    log_start: Start,
    log_transition: Transition,
    log_emission: Emission,
    lengths: Lengths = None,
    *,
    draws: int = 1,
    generator: torch.Generator | None = None,
) -> Int[Tensor, "batch draw time"]:
    """Return paths drawn from P(h | x). A generator on the CPU serves tensors on any device."""
    problem = Problem.checked(log_start, log_transition, log_emission, lengths)
    batch, time, _ = log_emission.shape
    device = generator.device if generator else log_emission.device
    problem.uniforms = torch.rand(batch, draws, time, generator=generator, device=device).to(problem.log_emission)
    return _answer(problem).rows["paths"]
