"""The three arithmetics that one recursion runs in: scaled probabilities, logarithms, and maxima."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_LITERAL_ELEMENTS = 1 << 22


def peak(log_weight: Tensor, dim: int | tuple[int, ...]) -> Tensor:
    """Return the maximum over axes, which are kept, as a constant to subtract. It is 0 for -inf, and NaN shows."""
    return log_weight.detach().amax(dim, keepdim=True).nan_to_num(math.nan, math.nan, 0.0)


def safe_log(weight: Tensor) -> Tensor:
    """Return the logarithm, with a gradient of 0 rather than NaN at 0."""
    empty = weight == 0
    return weight.masked_fill(empty, 1).log().masked_fill(empty, -math.inf)


def floor(dtype: torch.dtype) -> float:
    """Return the smallest scaled sum that terms lost to underflow cannot have changed."""
    return 1e-200 if dtype == torch.float64 else 1e-28


class Log:
    """Sums of products, on logarithms. Exact for any input, and slow."""

    zero = -math.inf
    one = 0.0

    def lift(self, log_weight: Tensor) -> Tensor:
        return log_weight

    def log(self, value: Tensor) -> Tensor:
        return value

    def linear(self, value: Tensor) -> Tensor:
        return value.exp()

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def over(self, a: Tensor, b: Tensor) -> Tensor:
        """Divide, where ``b`` is zero only if ``a`` is."""
        return a - b.masked_fill(b == -math.inf, 0)

    def plus(self, a: Tensor, b: Tensor) -> Tensor:
        return self.sum(torch.stack(torch.broadcast_tensors(a, b)), 0).squeeze(0)

    def sum(self, value: Tensor, dim: int) -> Tensor:
        """Sum over an axis, which is kept."""
        top = peak(value, dim)
        return safe_log((value - top).exp().sum(dim, keepdim=True)) + top

    def signed_parts(self, values: Tensor, signed: bool) -> list[tuple[int, Tensor]]:
        """Return plain numbers as signs and values of the ring. Logarithms take the negative ones apart."""
        if not signed:
            return [(1, values.log())]
        return [(sign, (sign * values).clamp_min(0).log()) for sign in (1, -1)]

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """Multiply matrices literally, a piece of the inner axis at a time to bound the memory."""
        outputs = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) * a.shape[-2] * b.shape[-1]
        piece = max(1, _LITERAL_ELEMENTS // max(outputs, 1))
        total = None
        for left, right in zip(a.split(piece, -1), b.split(piece, -2)):
            part = self.sum(left.unsqueeze(-1) + right.unsqueeze(-3), -2).squeeze(-2)
            total = part if total is None else self.plus(total, part)
        assert total is not None
        return total


class LogWith(Log):
    """Logarithms, with a faster matrix product that is as exact."""

    def __init__(self, product: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.product = product

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return self.product(a, b)


class Max(Log):
    """The best product, on logarithms."""

    def plus(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.maximum(a, b)

    def sum(self, value: Tensor, dim: int) -> Tensor:
        return value.amax(dim, keepdim=True)


class Scaled(Log):
    """Sums of products, on probabilities kept near 1. Fast, and exact while no sum falls below ``floor``."""

    zero = 0.0
    one = 1.0

    def lift(self, log_weight: Tensor) -> Tensor:
        return log_weight.exp()

    def log(self, value: Tensor) -> Tensor:
        return safe_log(value)

    def linear(self, value: Tensor) -> Tensor:
        return value

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def over(self, a: Tensor, b: Tensor) -> Tensor:
        return a / b.clamp_min(torch.finfo(b.dtype).tiny)

    def plus(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def sum(self, value: Tensor, dim: int) -> Tensor:
        return value.sum(dim, keepdim=True)

    def signed_parts(self, values: Tensor, signed: bool) -> list[tuple[int, Tensor]]:
        return [(1, values)]

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b


Semiring = Log
LOG, MAX, SCALED = Log(), Max(), Scaled()


def _inverted(log_weight: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the state at which the running sum of the weights passes a target, that sum, and the target."""
    running = (log_weight - peak(log_weight, -1)).exp().cumsum(-1)
    total = running[..., -1:]
    # A draw that rounds up to the total must stay off the impossible states at the end.
    target = torch.minimum(uniform.unsqueeze(-1) * total, total.nextafter(-total.new_ones(())))
    running = running.expand(*target.shape[:-1], -1).contiguous()
    chosen = torch.searchsorted(running, target.contiguous(), right=True).clamp_max(running.shape[-1] - 1)
    return chosen, running, target


def pick(log_weight: Tensor, uniform: Tensor | None) -> Tensor:
    """Choose along the last axis: by the inverse distribution function at ``uniform``, or else the best."""
    return log_weight.argmax(-1) if uniform is None else _inverted(log_weight, uniform)[0][..., 0]


def pick_and_rest(log_weight: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
    """Also return how far through the chosen state's share ``uniform`` fell, which is uniform in its turn."""
    chosen, running, target = _inverted(log_weight, uniform)
    before = running.gather(-1, (chosen - 1).clamp_min(0)) * (chosen > 0)
    return chosen[..., 0], ((target - before) / (running.gather(-1, chosen) - before))[..., 0].nan_to_num()
