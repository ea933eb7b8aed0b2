"""The two operations of the tree's recursion, on span matrices that are each computed once.

The node over slots i..j keeps ``M[z, h_in, h_out]`` = P(x[i..j-1], h[j] = h_out | z, h[i-1] = h_in). Leaving out
the last slot's evidence keeps the entries within range of one another, and makes more spans identical. On the
left spine ``h_in`` has one value, and on the right spine ``h_out`` has, so those spans are vectors.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from chordnet.inference.semiring import SCALED, Semiring, floor, pick

# Given columns, and their z, h_in and h_out as [draw, batch, column], choose every state inside them.
Trace = Callable[[np.ndarray, Tensor, Tensor, Tensor], None]
LEFT, RIGHT = 2, 3  # The axes of h_in and h_out.


@dataclass
class Spans:
    """A row of nodes. ``ids[b, column]``, on the host, says which of the distinct ``values`` a node has."""

    values: Float[Tensor, "distinct z h_in h_out"]
    log_scale: Float[Tensor, "distinct"]
    unsafe: Bool[Tensor, "distinct"]
    ids: np.ndarray
    last_slots: np.ndarray
    trace: Trace

    def __getitem__(self, chosen: slice) -> "Spans":
        columns = np.arange(self.ids.shape[1])[chosen]
        return replace(
            self,
            ids=self.ids[:, chosen],
            last_slots=self.last_slots[chosen],
            trace=lambda which, *states: self.trace(columns[which], *states),
        )


class Recursion:
    """Joins and mixes spans for one batch, and afterwards traces paths back through them.

    ``evidence[symbols[b, t]]`` weighs the states of slot t, and ``branches[branch_ids[b, node]]`` is the node's
    table given its parent. Both are already in the semiring, with no entry above one.
    """

    def __init__(
        self, ring: Semiring, evidence: Tensor, symbols: np.ndarray, branches: Tensor, branch_ids: np.ndarray
    ) -> None:
        self.ring, self.evidence, self.symbols = ring, evidence, symbols
        self.branches, self.branch_ids = branches, branch_ids
        self.chain_states = self.node_states = torch.empty(0)
        self.uniform: Callable[[torch.Size], Tensor | None] = lambda shape: None

    def index(self, ids: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(ids)).to(self.evidence.device, non_blocking=True)

    def distinct(self, *keys: np.ndarray) -> tuple[np.ndarray, list[Tensor]]:
        """Number the distinct combinations of keys, and return the keys of each."""
        sizes = [int(key.max(initial=0)) + 1 for key in keys]
        combined, ids = np.unique(np.ravel_multi_index(keys, sizes), return_inverse=True)
        return ids.reshape(keys[0].shape), [self.index(key) for key in np.unravel_index(combined, sizes)]

    def _choose(self, weights: Tensor) -> Tensor:
        return pick(self.ring.log(weights), self.uniform(weights.shape[:-1]))

    def _underflowed(self, values: Tensor) -> Tensor | bool:
        return ~(values.detach().flatten(1).amin(1) >= floor(values.dtype)) if self.ring is SCALED else False

    def join(self, left: Spans, right: Spans) -> Spans:
        """Put spans side by side: weigh the slot where they meet, and sum over its state."""
        ring, symbols = self.ring, self.symbols[:, left.last_slots]
        ids, (first, symbol, second) = self.distinct(left.ids, symbols, right.ids)
        a, b = left.values.index_select(0, first), right.values.index_select(0, second)
        evidence = self.evidence.index_select(0, symbol)[:, None, None]
        # Weigh whichever is smaller: along the right spine that is the vector.
        a, b = (ring.times(a, evidence), b) if a.shape[2] <= b.shape[3] else (a, ring.times(b, evidence.mT))
        values = ring.matmul(a, b)
        unsafe = left.unsafe[first] | right.unsafe[second] | self._underflowed(values)
        peak = values.detach().flatten(1).amax(1)
        log_scale = left.log_scale[first] + right.log_scale[second] + ring.log(peak)

        def trace(columns: np.ndarray, z: Tensor, h_in: Tensor, h_out: Tensor) -> None:
            before = left.values[self.index(left.ids[:, columns]), z, h_in]
            after = right.values.mT[self.index(right.ids[:, columns]), z, h_out]
            h = self._choose(ring.times(ring.times(before, self.evidence[self.index(symbols[:, columns])]), after))
            self.chain_states[:, :, self.index(left.last_slots[columns])] = h
            left.trace(columns, z, h_in, h)
            right.trace(columns, z, h, h_out)

        return Spans(ring.over(values, peak[:, None, None, None]), log_scale, unsafe, ids, right.last_slots, trace)

    def mix(self, spans: Spans, nodes: np.ndarray) -> Spans:
        """Sum over the state of each column's node, given its parent's."""
        ring, branch_ids = self.ring, self.branch_ids[:, nodes]
        ids, (span, branch) = self.distinct(spans.ids, branch_ids)
        own = spans.values.index_select(0, span)
        values = ring.matmul(self.branches.index_select(0, branch), own.flatten(2)).view(own.shape)

        def trace(columns: np.ndarray, parent: Tensor, h_in: Tensor, h_out: Tensor) -> None:
            inside = spans.values.permute(0, 2, 3, 1)[self.index(spans.ids[:, columns]), h_in, h_out]
            z = self._choose(ring.times(self.branches[self.index(branch_ids[:, columns]), parent], inside))
            self.node_states[:, :, self.index(nodes[columns])] = z
            spans.trace(columns, z, h_in, h_out)

        unsafe = spans.unsafe[span] | self._underflowed(values)
        return Spans(values, spans.log_scale[span], unsafe, ids, spans.last_slots, trace)

    def under(self, spine: Spans, side: int, children: list[Spans], node: np.ndarray) -> Spans:
        """Lengthen a spine by a node, given its children from left to right, without making the node's matrix.

        ``side`` is the spine's axis of one value, LEFT or RIGHT. On the way, that axis carries the parent's state.
        """

        def replaced(ends: tuple[Tensor, ...], state: Tensor) -> tuple[Tensor, Tensor]:
            return (state, ends[1]) if side == LEFT else (ends[0], state)

        def from_wide(columns: np.ndarray, _: Tensor, *ends: Tensor) -> None:
            spine.trace(columns, ends[side - LEFT], *replaced(ends, 0 * ends[0]))

        values = spine.values.transpose(1, side).expand(-1, spine.values.shape[1], -1, -1)
        wide = replace(spine, values=values, trace=from_wide)
        for child in children if side == LEFT else reversed(children):
            wide = self.join(wide, child) if side == LEFT else self.join(child, wide)
        mixed = self.mix(wide, node)
        return replace(
            mixed,
            values=mixed.values.diagonal(0, 1, side).mT.unsqueeze(side),
            trace=lambda columns, z, *ends: mixed.trace(columns, z, *replaced(ends, z)),
        )
