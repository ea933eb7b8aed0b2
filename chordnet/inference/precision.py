"""Which floating-point types the engine works in, and keeping lower ones away from it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor


def widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def working_type(*tensors: Tensor) -> torch.dtype:
    for tensor in tensors:
        if tensor.dtype == torch.float64:
            return torch.float64
    return torch.float32


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Keep autocast and TF32 away from the matrix products and convolutions inside."""
    if torch.compiler.is_compiling():  # A graph cannot hold a change of the global settings.
        with torch.autocast(device.type, enabled=False):
            yield
        return
    with ExitStack() as stack:
        if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        for setting in _precision_settings(device):
            if setting.fp32_precision not in ("none", "ieee"):
                stack.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                setting.fp32_precision = "ieee"
        yield


def _precision_settings(device: torch.device) -> list[Any]:
    backends: Any = torch.backends
    if device.type == "cuda":
        return [backends.cuda.matmul, backends.cudnn.conv]
    return [backends.mkldnn.matmul, backends.mkldnn.conv]


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor from the host without waiting for the device to finish its queue, as a plain ``to`` would."""
    return tensor.to(device, non_blocking=tensor.is_cpu and device.type == "cuda")


def uniform_numbers(shape: tuple[int, ...], like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Return random numbers from 0 up to 1 beside a tensor. A generator on the CPU serves any device."""
    if generator is None:
        return torch.rand(shape, device=like.device).to(like.dtype)
    return to_device(torch.rand(shape, generator=generator, device=generator.device), like.device).to(like.dtype)
