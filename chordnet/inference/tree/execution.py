"""Carrying out a plan: a fixed run of batched products, none of which waits for the device."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from chordnet.inference.precision import to_device, widest
from chordnet.inference.semiring import MAX, SCALED, Semiring, floor, peak, pick
from chordnet.inference.tree.planning import Join, Mix, Plan, Widen


class _Value(NamedTuple):
    """Distinct spans. The last two fields are None while they would be 0 and False for all."""

    spans: Float[Tensor, "distinct z h_in h_out"]
    log_scale: Float[Tensor, "distinct"] | None = None
    unsafe: Bool[Tensor, "distinct"] | None = None


def uploaded(arrays: Sequence[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    """Return arrays of indices as tensors on a device, after one copy."""
    flat = to_device(torch.from_numpy(np.concatenate([array.ravel() for array in arrays])), device)
    parts = flat.split([array.size for array in arrays])
    return (part if array.ndim == 1 else part.view(array.shape) for part, array in zip(parts, arrays))


def _chosen(values: Tensor | None, index: Tensor) -> list[Tensor]:
    return [] if values is None else [values.index_select(0, index)]


class Execution:
    """``tables`` hold just the entries that the plan keeps, as logarithms."""

    def __init__(self, plan: Plan, tables: Sequence[Tensor], ring: Semiring) -> None:
        self.plan = plan
        self.ring = ring
        self.device = tables[0].device
        operands = [array for step in plan.steps if isinstance(step, Join | Mix) for array in step.operands]
        indices = uploaded([*plan.entries, *operands, plan.wholes], self.device)

        lifted, tops = zip(*(self._lifted(table, is_evidence=table.ndim == 2) for table in tables))
        self.branches, transitions, self.evidence = lifted
        taken_off = sum(top[next(indices)].sum(1, dtype=widest(self.device)) for top in tops)
        ending = torch.full_like(transitions[:1, :, :, :1], ring.one)
        self.values = [_Value(transitions), _Value(transitions[:, :, :1]), _Value(ending)]
        for step in plan.steps:
            if isinstance(step, Join):
                self.values.append(self._join(step, next(indices), next(indices), next(indices)))
            elif isinstance(step, Mix):
                self.values.append(self._mix(step, next(indices), next(indices)))
            else:
                value = self.values[step.value]
                reshape = _widened if isinstance(step, Widen) else _narrowed
                self.values.append(value._replace(spans=reshape(value.spans, step.side)))

        whole = self.values[-1]
        rows = next(indices)
        self.score = sum(_chosen(whole.log_scale, rows), taken_off + ring.log(whole.spans[rows, 0, 0, 0]))
        self.unsafe = None if whole.unsafe is None else whole.unsafe[rows]

    def _lifted(self, table: Tensor, is_evidence: bool) -> tuple[Tensor, Tensor]:
        """Return the table in the ring, with no entry above one, and what was taken off each of its entries.

        One more entry stands for what does not exist. It must contribute a factor of exactly one.
        """
        nothing = 0.0 if self.ring is MAX or is_evidence else -math.log(table.shape[-1])
        table = torch.cat([table, table.new_full((1, *table.shape[1:]), nothing)])
        tops = peak(table, tuple(range(1, table.ndim)))
        return self.ring.lift(table - tops), tops.flatten()

    def _unsafe(self, spans: Tensor, inherited: list[Tensor]) -> Tensor | None:
        if self.ring is not SCALED:
            return None
        unsafe = ~(spans.detach().flatten(1).amin(1) >= floor(spans.dtype))
        for flags in inherited:
            unsafe = unsafe | flags
        return unsafe

    def _join(self, step: Join, first: Tensor, symbol: Tensor, second: Tensor) -> _Value:
        ring = self.ring
        left = self.values[step.left.value]
        right = self.values[step.right.value]
        a = left.spans.index_select(0, first)
        b = right.spans.index_select(0, second)
        evidence = self.evidence.index_select(0, symbol)[:, None, None]
        if a.shape[2] <= b.shape[3]:  # Weigh whichever is smaller: along the right spine that is the vector.
            a = ring.times(a, evidence)
        else:
            b = ring.times(b, evidence.mT)
        spans = ring.matmul(a, b)
        if ring is not SCALED and spans.dtype == torch.float64:  # These have the range and the digits as they are.
            return _Value(spans)
        unsafe = self._unsafe(spans, [*_chosen(left.unsafe, first), *_chosen(right.unsafe, second)])
        top = spans.detach().amax((1, 2, 3), keepdim=True)
        inherited = [*_chosen(left.log_scale, first), *_chosen(right.log_scale, second)]
        log_scale = sum(inherited, ring.log(top).flatten().to(widest(self.device)))
        return _Value(ring.over(spans, top), log_scale, unsafe)

    def _mix(self, step: Mix, span: Tensor, branch: Tensor) -> _Value:
        below = self.values[step.spans.value]
        chosen = below.spans.index_select(0, span)
        spans = self.ring.matmul(self.branches.index_select(0, branch), chosen.flatten(2)).view(chosen.shape)
        log_scale = None if below.log_scale is None else below.log_scale.index_select(0, span)
        return _Value(spans, log_scale, self._unsafe(spans, _chosen(below.unsafe, span)))

    def trace(
        self, uniforms: Float[Tensor, "row draw variable"] | None, variables: int
    ) -> Int[Tensor, "row draw variable"]:
        """Choose each variable in the reverse of the order in which they were summed out: the best, or by uniforms."""
        ring = self.ring
        steps = [step for step in reversed(self.plan.steps) if isinstance(step, Join | Mix)]
        indices = uploaded([array for step in steps for array in _traced(step)], self.device)
        draws = 1 if uniforms is None else uniforms.shape[1]
        # The extra variable is NO_VARIABLE, and stays 0.
        states = torch.zeros(len(self.plan.wholes), draws, variables + 1, dtype=torch.long, device=self.device)
        for step in steps:
            variable, given, *ids = (next(indices) for _ in _traced(step))
            z, h_in, h_out = states[:, :, given].unbind(2)
            if isinstance(step, Join):
                before = self.values[step.left.value].spans[ids[0], z, h_in]
                after = self.values[step.right.value].spans.mT[ids[2], z, h_out]
                weights = ring.times(ring.times(before, self.evidence[ids[1]]), after)
            else:
                inside = self.values[step.spans.value].spans.permute(0, 2, 3, 1)[ids[0], h_in, h_out]
                weights = ring.times(self.branches[ids[1], z], inside)
            states[:, :, variable] = pick(ring.log(weights), None if uniforms is None else uniforms[:, :, variable])
        return states[:, :, :-1]


def _traced(step: Join | Mix) -> list[np.ndarray]:
    """Return the variable that a step sums out, those that it leaves, and its operands as [row, 1, column]."""
    if isinstance(step, Join):
        z, h_in, middle = step.left.variables
        operands = [step.left.ids, step.symbols, step.right.ids]
        return [middle, np.stack([z, h_in, step.right.variables[2]]), *(ids[:, None] for ids in operands)]
    node, h_in, h_out = step.spans.variables
    return [node, np.stack([step.parents, h_in, h_out]), step.spans.ids[:, None], step.branches[:, None]]


def _widened(spans: Tensor, side: int) -> Tensor:
    return spans.transpose(1, side).expand(-1, spans.shape[1], -1, -1)


def _narrowed(spans: Tensor, side: int) -> Tensor:
    return spans.diagonal(0, 1, side).mT.unsqueeze(side)
