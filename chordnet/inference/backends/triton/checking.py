"""Comparing a kernel with the torch path on a tiny problem, the first time that a process needs it.

The tiny problem has the real one's states, options and plan, so it runs the same compiled code.
"""

import math
from collections.abc import Hashable
from dataclasses import fields, replace

import torch
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.backends.torch import sweep as torch_sweep
from chordnet.inference.backends.triton import products
from chordnet.inference.backends.triton.layout import INTERPRETED, MOST_PLACES, STRUCTURES, padded, plan_for, sizes
from chordnet.inference.backends.triton.sweep import Sweep
from chordnet.inference.problem import Answer, Problem
from chordnet.inference.semiring import LOG, SCALED

_LENGTHS = (5, 3)
_TOLERANCE = 1e-4
_passed: set[Hashable] = set()


class Mismatch(RuntimeError):
    pass


def _check_device(device: torch.device) -> None:
    if device.type != "cuda" and not INTERPRETED:
        raise ChordnetError(f"the triton backend takes tensors on {device} only under TRITON_INTERPRET=1")


def chain_kernels_work(problem: Problem) -> bool:
    """Return whether there are kernels for the problem, and raise if they are wrong."""
    transitions, emission = problem.transitions, problem.log_emission
    _check_device(emission.device)
    keys, functions = sizes(transitions)
    if type(transitions) not in STRUCTURES or padded(keys) * padded(functions) > MOST_PLACES:
        return False
    plan = plan_for(problem)
    optional = (transitions.schedule, problem.lengths, problem.begins, problem.weights, problem.sources)
    variant = (
        (emission.device, emission.dtype, problem.precision, problem.ring, type(transitions), keys, functions, plan),
        (problem.wants_predictions, problem.wants_flows, problem.wants_counts, problem.uniforms is None),
        tuple(tensor is None for tensor in optional),
    )
    if variant not in _passed:
        tiny = _tiny(problem)
        _compare(tiny, Sweep(_moved(tiny, emission.device), plan).solve(), torch_sweep.solve(tiny))
        _passed.add(variant)
    return True


def product_kernel_works(a: Tensor, b: Tensor, single: bool) -> bool:
    _check_device(a.device)
    tile = products.tile_for(a, b, single)
    variant = (a.device, a.dtype, tile)
    if variant not in _passed:
        generator = torch.Generator().manual_seed(0)
        left = _random(generator, a.dtype, 2, tile.rows + 1, 19)
        right = _random(generator, a.dtype, 2, 19, tile.columns + 1)
        left[1, :, 1:] -= 300  # The second product underflows if it is scaled.
        right[1, 0] = -math.inf
        product = products.multiply(left.to(a.device), right.to(a.device), tile)
        _compare_values("product", product, LOG.matmul(left, right))
        _passed.add(variant)
    return True


def _random(generator: torch.Generator, dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, dtype=dtype, device="cpu")


def _tiny(problem: Problem) -> Problem:
    """Return a problem like this one, on the host. The evidence is peaked, so that no path turns on rounding."""
    generator, dtype = torch.Generator().manual_seed(0), problem.log_emission.dtype
    batch, time, states = len(_LENGTHS), max(_LENGTHS), problem.transitions.states

    def like(given: Tensor | None, *shape: int) -> Tensor | None:
        return None if given is None else _random(generator, dtype, *shape)

    tables = [_random(generator, dtype, 1, 2, *table.shape[2:]) for table in problem.transitions.tables]
    if len(tables) > 1 and tables[2].ndim == 5:
        tables[2].diagonal(0, 3, 4).fill_(-math.inf)
    emission = 4 * _random(generator, dtype, batch, time, states)
    if states > 1:
        emission[:, 1, 0] = -math.inf
    if problem.ring is not SCALED:
        emission[:, 2, ::2] -= 500
    lengths = torch.tensor(_LENGTHS, device="cpu")
    schedule = None if problem.transitions.schedule is None else torch.tensor([1, 1, 0], device="cpu")
    sources = like(problem.sources, batch, time, states)
    uniforms = like(problem.uniforms, batch, 1, time)
    return replace(
        problem,
        log_start=_random(generator, dtype, batch, states),
        transitions=problem.transitions.of(tables, schedule),
        log_emission=emission,
        lengths=None if problem.lengths is None else lengths,
        begins=None if problem.begins is None else time - lengths,
        weights=like(problem.weights, batch),
        sources=None if sources is None else sources.where(emission > -math.inf, 0),
        uniforms=None if uniforms is None else uniforms.sigmoid(),
    )


def _moved(problem: Problem, device: torch.device) -> Problem:
    values = {field.name: getattr(problem, field.name) for field in fields(problem)}
    tensors = {name: value.to(device) for name, value in values.items() if isinstance(value, Tensor)}
    transitions = problem.transitions.holding([table.to(device) for table in problem.transitions.tables])
    return replace(problem, transitions=transitions, **tensors)  # type: ignore[arg-type]


def _compare(problem: Problem, answer: Answer, expected: Answer) -> None:
    for name in ("score", "unsafe", "flows", "paths"):
        if getattr(expected, name) is not None:
            _compare_values(name, getattr(answer, name), getattr(expected, name))
    for count, expected_count in zip(answer.counts, expected.counts, strict=True):
        _compare_values("counts", count, expected_count)
    if answer.log_predicted is not None and expected.log_predicted is not None:
        live = problem.live()
        stepping = live[:, :-1] & live[:, 1:]
        _compare_values("messages", answer.log_predicted.cpu()[stepping], expected.log_predicted[stepping])


def _compare_values(name: str, values: Tensor, expected: Tensor) -> None:
    if not torch.allclose(values.cpu().double(), expected.double(), _TOLERANCE, _TOLERANCE):
        raise Mismatch(f"they differ from it in the {name} of a test problem")
