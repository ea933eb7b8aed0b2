"""Solving chains fast, and again in a wider arithmetic for the rows that may have underflowed.

On a card, all that the host needs to know comes back in one read.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import backends
from chordnet.inference.precision import to_device, widest
from chordnet.inference.problem import Answer, Problem
from chordnet.inference.semiring import LOG, SCALED

# Rows that are at fault, perhaps on a device, and the error to raise if there are any.
Fault = tuple[Bool[Tensor, "batch"], str]


def solve(problems: Sequence[Problem], backend: str, faults: Sequence[Fault] = ()) -> list[Answer]:
    """Return the exact answer to each of some problems with the same rows."""
    answers = [backends.solve(problem, backend) for problem in problems]
    doubtful = [(problem, answer) for problem, answer in zip(problems, answers) if answer.unsafe is not None]
    if not doubtful and not faults:
        return answers
    if problems[0].uniforms is not None:  # A row with NaN is always unsafe, and a path has no way to show it.
        faults = [*faults, (answers[0].score.isnan(), "cannot sample from a chain that holds NaN")]
    flags = _on_host([*(rows for rows, _ in faults), *(answer.unsafe for _, answer in doubtful)])
    for (_, message), rows in zip(faults, flags):
        if rows.any():
            raise ChordnetError(message)
    for (problem, answer), unsafe in zip(doubtful, flags[len(faults) :]):
        if unsafe.any():
            _redo(problem, answer, torch.from_numpy(unsafe.nonzero()[0]), backend)
    return answers


def _on_host(flags: list) -> list:
    if len(flags) > 1:
        return list(torch.stack(flags).numpy(force=True))
    return [rows.numpy(force=True) for rows in flags]


def _redo(problem: Problem, answer: Answer, rows: Int[Tensor, "row"], backend: str) -> None:
    """Double precision often has the range, but finding that out would stop a card again."""
    emission = problem.log_emission
    if emission.is_cpu and emission.dtype == torch.float32 and backends.rereads_freely(backend):
        wider = backends.solve(problem.part(rows, SCALED, torch.float64), backend)
        _merge(problem, answer, rows, wider)
        if wider.unsafe is None or not wider.unsafe.any():
            return
        rows = rows[wider.unsafe]
    in_log_space = backends.solve(problem.part(rows, LOG, widest(emission.device)), backend)
    _merge(problem, answer, rows, in_log_space)


def _merge(problem: Problem, answer: Answer, rows: Int[Tensor, "row"], better: Answer) -> None:
    rows = to_device(rows, answer.score.device)
    for name in ("score", "log_predicted", "flows", "paths"):
        values = getattr(answer, name)
        if values is not None:
            values.index_copy_(0, rows, getattr(better, name).to(values.dtype))
    for total, more in zip(answer.counts, better.counts):
        if problem.sets == 1:
            total += more
        else:
            total.index_add_(0, problem.sets_of(rows), more.to(total.dtype))
