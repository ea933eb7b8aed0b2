"""The two layers that hear shifted copies of their input, with their gradients written out.

Autograd would stack the copies, and pad each one's gradient with zeros, which took half of a training step. Along a
tensor's slowest axis, a shifted copy is only a slice, and a matrix product can read or add to that where it lies.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from chordnet.inference.precision import full_precision


def in_autocast_type(*tensors: Tensor) -> list[Tensor]:
    """Autocast does not look inside these functions, so their inputs are converted for it."""
    device = tensors[0].device.type
    if tensors[0].dtype == torch.float64 or device == "meta" or not torch.is_autocast_enabled(device):
        return list(tensors)
    return [tensor.to(torch.get_autocast_dtype(device)) for tensor in tensors]


def _overlaps(offsets: Sequence[int], outputs: int, inputs: int) -> Iterator[tuple[int, slice, slice]]:
    """Yield each offset's place in the list, the outputs that hear something at that offset, and what they hear."""
    for place, offset in enumerate(offsets):
        first = max(0, -offset)
        stop = max(first, min(outputs, inputs - offset))
        yield place, slice(first, stop), slice(first + offset, stop + offset)


def _where_active(gradient: Tensor, rectified: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward(gradient, rectified, 0)


class AcrossPitch(torch.autograd.Function):
    """relu(bias + the sum over offsets of weights[offset] @ lower[:, pitch + offset])."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        lower: Float[Tensor, "lower pitch frame"],
        weights: Float[Tensor, "offset part lower"],
        bias: Float[Tensor, "part 1"],
        offsets: Sequence[int],
        pitches: int,
    ) -> Float[Tensor, "part pitches frame"]:
        parts = lower.new_empty(len(bias), pitches, lower.shape[2]).copy_(bias[..., None])
        for place, hearing, heard in _overlaps(offsets, pitches, lower.shape[1]):
            parts[:, hearing].flatten(1).addmm_(weights[place], lower[:, heard].flatten(1))
        return parts.relu_()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        lower, weights, _, ctx.offsets, _ = inputs
        ctx.save_for_backward(lower, weights, output)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        lower, weights, parts = ctx.saved_tensors
        gradient = _where_active(gradient, parts).contiguous()
        by_lower = gradient.new_zeros(lower.shape) if ctx.needs_input_grad[0] else None
        by_weights = []
        for place, hearing, heard in _overlaps(ctx.offsets, parts.shape[1], lower.shape[1]):
            arriving = gradient[:, hearing].flatten(1)
            by_weights.append(arriving @ lower[:, heard].flatten(1).T)
            if by_lower is not None:
                by_lower[:, heard].flatten(1).addmm_(weights[place].T, arriving)
        return by_lower, torch.stack(by_weights), gradient.sum((1, 2))[:, None], None, None


def _convolved(frames: Tensor, weights: Tensor, bias: Tensor | None, distance: int) -> Tensor:
    """Three products, as oneDNN would keep a convolution in memory for each length of song that it met."""
    with full_precision(frames.device):
        frames = frames.contiguous()
        output = functional.linear(frames, weights[:, 1], bias)
        for place, hearing, heard in _overlaps((-distance, distance), len(frames), len(frames)):
            output[hearing].flatten(0, 1).addmm_(frames[heard].flatten(0, 1), weights[:, 2 * place].T)
        return output


class AcrossTime(torch.autograd.Function):
    """relu(bias + weights applied to the frames so far before, here, and so far after)."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        frames: Float[Tensor, "time row channel"],
        weights: Float[Tensor, "channel 3 channel"],
        bias: Float[Tensor, "channel"],
        distance: int,
    ) -> Float[Tensor, "time row channel"]:
        return _convolved(frames, weights, bias, distance).relu_()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        frames, weights, _, ctx.distance = inputs
        ctx.save_for_backward(frames, weights, output)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        frames, weights, output = ctx.saved_tensors
        gradient = _where_active(gradient, output).contiguous()
        by_frames = _convolved(gradient, weights.flip(1).transpose(0, 2).contiguous(), None, ctx.distance)
        overlaps = _overlaps((-ctx.distance, 0, ctx.distance), len(frames), len(frames))
        by_weights = [gradient[hearing].flatten(0, 1).T @ frames[heard].flatten(0, 1) for _, hearing, heard in overlaps]
        return by_frames, torch.stack(by_weights, 1), gradient.sum((0, 1)), None
