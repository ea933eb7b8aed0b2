"""Fused kernels for a card, or for the CPU under Triton's interpreter.

They may meet their first card on a user's machine. So each is checked against the torch loop before its first use,
and if one differs or does not compile, the process says so once and goes on without any of them.
"""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from chordnet.errors import ChordnetError, ChordnetWarning
from chordnet.inference.backends.torch import products as torch_products
from chordnet.inference.problem import Answer, Problem

_failed: set[torch.device] = set()


@cache
def _module(name: str) -> Any:
    """These import Triton, which not every build of torch brings."""
    return import_module(f"{__name__}.{name}")


def _on(device: torch.device) -> Any:
    """Triton launches on the current card, whichever the tensors are on."""
    is_elsewhere = device.type == "cuda" and device.index != torch.cuda.current_device()
    return torch.cuda.device(device) if is_elsewhere else nullcontext()


def _trusted(device: torch.device, check: Callable[[], bool]) -> bool:
    if device in _failed:
        return False
    try:
        with _on(device):
            return check()
    except ChordnetError, torch.OutOfMemoryError:
        raise
    except Exception as error:  # A compiler, a driver or a missing package can raise almost anything.
        _failed.add(device)
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        message = f"the Triton kernels cannot be used on {device}, so the slower torch path is: {cause}"
        warnings.warn(message, ChordnetWarning, stacklevel=2)
        return False


def supports(problem: Problem) -> bool:
    return _trusted(problem.log_emission.device, lambda: _module("checking").chain_kernels_work(problem))


def solve(problem: Problem) -> Answer:
    with _on(problem.log_emission.device):
        return _module("sweep").solve(problem)


def log_matmul(a: Tensor, b: Tensor, single: bool) -> Tensor:
    if not _trusted(a.device, lambda: _module("checking").product_kernel_works(a, b, single)):
        return torch_products.log_matmul(a, b)
    with _on(a.device):
        return _module("products").log_matmul(a, b, single)
