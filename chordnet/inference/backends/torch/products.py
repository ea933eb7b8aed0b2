"""An exact product of matrices of logarithms, at nearly the speed of an ordinary one."""

import math

from torch import Tensor

from chordnet.inference.precision import full_precision
from chordnet.inference.semiring import LOG, floor, peak


def log_matmul(a: Tensor, b: Tensor, single: bool = False) -> Tensor:
    """Multiply scaled copies, and fall back on the literal sum where a possible entry came near underflow.

    Off the CPU, looking for such an entry would stop the device, so the sum is always literal.
    """
    if not a.is_cpu or not a.shape[-1]:
        return LOG.matmul(a, b)
    row_tops, column_tops = peak(a, -1), peak(b, -2)
    with full_precision(a.device):
        sums = (a - row_tops).exp() @ (b - column_tops).exp()
        small = sums < floor(sums.dtype)
        if small.any():
            routes = (a > -math.inf).to(a.dtype) @ (b > -math.inf).to(b.dtype)
            if (small & (routes > 0)).any():
                return LOG.matmul(a, b)
    return sums.log_().add_(row_tops).add_(column_tops)
