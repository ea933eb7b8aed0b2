"""What keeps every structure exact: precision, redoing rows that underflowed, and gradients from counts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.semiring import LOG, SCALED, Semiring

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def working_type(*tensors: Tensor) -> torch.dtype:
    return torch.float64 if any(tensor.dtype == torch.float64 for tensor in tensors) else torch.float32


def needs_gradient(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def checked_lengths(lengths: Tensor | Sequence[int] | None, batch: int, time: int) -> Tensor | None:
    """Return the lengths on the host, where they steer the recursion without waiting for a device."""
    if lengths is None:
        return None
    lengths = torch.as_tensor(lengths, device="cpu").long()
    if lengths.shape != (batch,) or (batch and not 1 <= lengths.min() <= lengths.max() <= time):
        raise ChordnetError(f"lengths must be {batch} numbers between 1 and {time}")
    return lengths


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Keep autocast and TF32 away from the matrix products inside."""
    backend: Any = torch.backends.cuda.matmul if device.type == "cuda" else torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    with ExitStack() as stack:
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if backend.fp32_precision not in ("none", "ieee"):
            stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
        yield


def uncompiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Have torch.compile call a function as it is, rather than unroll its recursion.

    ``torch.compiler.disable`` as a decorator would import the compiler, which takes seconds, for every user.
    """

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        run = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return run(*arguments, **options)

    return call


@dataclass
class Answer:
    """What one pass found. ``unsafe`` rows may have underflowed: they hold nothing, and add nothing to sums."""

    unsafe: Tensor | None
    rows: dict[str, Tensor]
    sums: tuple[Tensor, ...] = ()


def exactly(solve: Callable[[Tensor | None, Semiring, torch.dtype], Answer], like: Tensor) -> Answer:
    """Solve all rows fast; redo those that may have underflowed in double precision, and then in log space.

    ``solve`` is given the rows to do, on the host, or None for all of them.
    """
    wide = widest(like.device)
    answer = solve(None, SCALED, like.dtype)
    if answer.unsafe is None or answer.unsafe.is_meta or not answer.unsafe.any():
        return answer
    rows = answer.unsafe.nonzero()[:, 0].cpu()
    for ring in (LOG,) if like.dtype == wide else (SCALED, LOG):
        again = solve(rows, ring, wide)
        for name, values in answer.rows.items():
            values[rows] = again.rows[name].to(values.dtype)
        answer.sums = tuple(total + more.to(total.dtype) for total, more in zip(answer.sums, again.sums))
        if again.unsafe is None or not again.unsafe.any():
            break
        rows = rows[again.unsafe.cpu()]
    return answer


Counter = Callable[[Tensor | None], tuple[Tensor, Sequence[Tensor]]]


class _FromCounts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, count: Counter, literal: Callable[[], Tensor], *tables: Tensor) -> Tensor:
        # Nearly every loss weighs its rows alike, so count now, while the messages are in the cache.
        log_likelihood, context.counts = count(None)
        context.count, context.literal = count, literal
        context.save_for_backward(*tables)
        return log_likelihood

    @staticmethod
    def backward(context: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        tables, wanted = context.saved_tensors, context.needs_input_grad[2:]
        if torch.is_grad_enabled():
            inputs = [table for table, want in zip(tables, wanted) if want]
            found = iter(torch.autograd.grad(context.literal(), inputs, weights, create_graph=True, allow_unused=True))
            return None, None, *(next(found) if want else None for want in wanted)
        if weights.is_meta or (weights == weights[:1]).all():
            counts = [count * weights[:1].sum() for count in context.counts]
        else:
            # Log space has no room for a negative weight.
            counts = context.count(weights.clamp_min(0))[1]
            if (weights < 0).any():
                counts = [a - b for a, b in zip(counts, context.count((-weights).clamp_min(0))[1])]
        return None, None, *(count if want else None for count, want in zip(counts, wanted))


def differentiable(count: Counter, literal: Callable[[], Tensor], tables: Sequence[Tensor]) -> Tensor:
    """Return log-likelihoods whose gradient is the expected counts.

    ``count(weights)`` gives them with the weighted counts of each table. ``literal`` computes them with
    ordinary autograd, and serves second derivatives only.
    """
    return _FromCounts.apply(count, literal, *tables)
