"""The product of matrices of logarithms as an operator: exact, and with a gradient that keeps no cube of terms."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from chordnet.inference import backends
from chordnet.inference.registration import Arguments, Cotangents, Operator, pull_back
from chordnet.inference.semiring import LOG, LogWith, Semiring


def log_ring(backend: str, single: bool = False) -> Semiring:
    """Return the semiring of logarithms with this product. With ``single``, it need only be that accurate."""
    return LogWith(partial(_product, single=single, backend=backend))


def _product(a: Tensor, b: Tensor, single: bool, backend: str) -> Tensor:
    return _LOG_MATMUL(a, b, single, backend)[0]


class _LogMatmul(Operator):
    name = "log_matmul"
    parameters = "Tensor a, Tensor b, bool single, str backend"
    saved_outputs = slice(1)

    def compute(self, *arguments: Any) -> list[Tensor]:
        a, b, single, backend = arguments
        return [backends.log_matmul(a, b, single, backend or backends.current())]

    def shapes(self, *arguments: Any) -> list[Tensor]:
        a, b = arguments[:2]
        leading = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return [a.new_empty(*leading, a.shape[-2], b.shape[-1])]

    def literal(self, *arguments: Any) -> list[Tensor]:
        return [LOG.matmul(*arguments[:2])]

    def gradient(self, arguments: Arguments, outputs: list[Tensor], cotangents: Cotangents, wanted: Arguments) -> Any:
        a, b, *options = arguments
        return [*_SHARES(a, b, outputs[0].detach(), cotangents[0], *options), None, None]


class _Shares(Operator):
    """Share out the product's cotangent among the terms of each sum, and add up each factor's shares."""

    name = "log_matmul_shares"
    parameters = "Tensor a, Tensor b, Tensor product, Tensor cotangent, bool single, str backend"

    def compute(self, *arguments: Any) -> list[Tensor]:
        a, b, product, cotangent, single, backend = arguments
        backend = backend or backends.current()
        possible = cotangent.masked_fill(product == -torch.inf, 0)
        by_sign = torch.stack([possible, -possible]).clamp_min_(0).log_()
        ratios = LOG.over(by_sign, product)
        of_a = backends.log_matmul(ratios, b.mT, single, backend).add_(a).exp_()
        of_b = backends.log_matmul(a.mT, ratios, single, backend).add_(b).exp_()
        return [(of_a[0] - of_a[1]).sum_to_size(a.shape), (of_b[0] - of_b[1]).sum_to_size(b.shape)]

    def shapes(self, *arguments: Any) -> list[Tensor]:
        return [factor.new_empty(factor.shape) for factor in arguments[:2]]

    def literal(self, *arguments: Any) -> list[Tensor]:
        a, b, _, cotangent = arguments[:4]
        return pull_back(_LOG_MATMUL.literal, (a, b), [cotangent], (True, True))


_LOG_MATMUL = _LogMatmul()
_SHARES = _Shares()
