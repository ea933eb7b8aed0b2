"""Counting what a call asks of a card: its operations, and the times that the host stops to wait for it.

On a card, torch's profiler and its check for synchronisation do the counting. Without one, every operation that is
not a view is counted, even on what would stay on the host; and a stop is a read of anything derived from the tensors
that would be on the card.
"""

import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from unittest.mock import patch

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from chordnet.inference import registration
from chordnet.inference.backends.triton import launching

_FREE = {"empty", "empty_like", "new_empty", "empty_strided", "_unsafe_view", "lift_fresh", "detach_"}
_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_consecutive", "bincount"}


@dataclass
class Costs:
    operations: int = 0
    launches: int = 0  # Of the engine's own kernels, which are among the operations.
    stops: int = 0


def costs_of(job: Callable[[], object], on_card: Iterable[Tensor]) -> Costs:
    """Run a job once to warm it up, and again to count."""
    job()
    costs, run, on_card = Costs(), launching.run, list(on_card)

    def counted_launch(*arguments: object) -> None:
        costs.launches += 1
        with _disable_current_modes():
            run(*arguments)

    with patch.object(launching, "run", counted_launch):
        if on_card[0].is_cuda:
            _measure(job, costs)
        else:
            _simulate(job, costs, on_card)
    return costs


def _measure(job: Callable[[], object], costs: Costs) -> None:
    with profile(activities=[ProfilerActivity.CUDA]) as trace, warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            job()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    costs.operations = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in trace.events())
    costs.stops = sum("called a synchronizing" in str(remark.message) for remark in remarks)


def _simulate(job: Callable[[], object], costs: Costs, on_card: list[Tensor]) -> None:
    derived = WeakIdKeyDictionary(dict.fromkeys(on_card, True))

    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            result = operator(*arguments, **(options or {}))
            name = operator.overloadpacket.__name__
            costs.operations += not operator.is_view and name not in _FREE
            if any(isinstance(given, Tensor) and given in derived for given in tree_leaves((arguments, options))):
                costs.stops += name in _WAITING
                derived.update({output: True for output in tree_leaves(result) if isinstance(output, Tensor)})
            return result

    def reading(method: Callable) -> Callable:
        def read(tensor: Tensor, **options: object) -> object:
            costs.stops += tensor in derived
            with _disable_current_modes():
                return method(tensor.detach(), **options)

        return read

    with ExitStack() as stack:
        # The engine would otherwise show a dispatch mode only its operators, and not what they do.
        stack.enter_context(patch.object(registration, "_unobserved", lambda tensors: True))
        for name in ("cpu", "numpy", "tolist"):
            stack.enter_context(patch.object(Tensor, name, reading(getattr(Tensor, name))))
        stack.enter_context(Counter())
        job()
    costs.operations += costs.launches
