"""Small things that front ends, networks and decoders all do with frames."""

import math
from collections.abc import Callable, Sequence
from itertools import batched

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

_SILENT_BELOW_LOUDEST = 10 ** (-60 / 20)
_SILENT = 1e-6


def silent(level: Float[Tensor, "*batch time"]) -> Bool[Tensor, "*batch time"]:
    return level < (_SILENT_BELOW_LOUDEST * level.amax(-1, keepdim=True)).clamp_min(_SILENT)


def in_chunks(function: Callable[[Tensor], Tensor], signal: Tensor, step: int, frames: int, margin: int) -> Tensor:
    """Apply a function that gives a frame per ``step`` of [batch, time, ...], and looks ``margin`` frames each way."""
    total = math.ceil(signal.shape[1] / step)
    if total <= frames:
        return function(signal)[:, :total]
    whole = None
    for first in range(0, total, frames):
        begin = max(0, first - margin)
        stop = min(total, first + frames)
        part = function(signal[:, begin * step : (stop + margin) * step])
        if whole is None:  # A list of parts would lie among the large temporaries, and keep those from being reused.
            whole = part.new_empty(len(part), total, *part.shape[2:])
        whole[:, first:stop] = part[:, first - begin : stop - begin]
    assert whole is not None
    return whole


def in_batches(
    function: Callable[[Tensor], Tensor], signals: Sequence[Tensor], frames: int, margin: int, rows: int
) -> list[Tensor]:
    """Do as ``in_chunks`` does to several [time, ...], with so many ``rows`` to a call, whichever signals they are of.

    Every row is as long, and lies inside its signal, so no padding changes the result. A short signal goes alone.
    """
    size = frames + 2 * margin
    parts: list[list[Tensor]] = [[function(signal[None])[0]] if len(signal) <= size else [] for signal in signals]
    chunks = [
        (number, first, min(max(0, first - margin), len(signal) - size))
        for number, signal in enumerate(signals)
        if len(signal) > size
        for first in range(0, len(signal), frames)
    ]
    for batch in batched(chunks, rows, strict=False):
        results = function(torch.stack([signals[number][begin : begin + size] for number, _, begin in batch]))
        for (number, first, begin), result in zip(batch, results):
            parts[number].append(result[first - begin : first - begin + frames])
    return [torch.cat(own) for own in parts]


def allowing(labels: Int[Tensor, "batch time"], states: int) -> Float[Tensor, "batch time state"]:
    """Return evidence that allows only the labelled state, or any state where there is no label for one."""
    label = labels[..., None]
    unlabelled = (label < 0) | (label >= states)
    return torch.where(unlabelled | (label == torch.arange(states, device=labels.device)), 0, -math.inf)
