"""The chain's recursions in O(log time) rounds, for devices where launching a step costs more than doing it.

It does O(time * state**3) work, in double precision, because products over long spans need the range.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.exactness import widest
from chordnet.inference.problem import Problem
from chordnet.inference.semiring import Semiring, pick
from chordnet.inference.sweep import Filtered, Messages, Sweep


def _interleave(even: Tensor, odd: Tensor) -> Tensor:
    return torch.cat([torch.stack([even[: len(odd)], odd], 1).flatten(0, 1), even[len(odd) :]])


def propagate(
    ring: Semiring, first: Float[Tensor, "batch state"], matrices: Float[Tensor, "step batch state state"]
) -> Messages:
    """Return ``first``, and its product with every prefix of the matrices, each normalised."""
    if not len(matrices):
        return ring.over(first, ring.sum(first, -1))[None]
    pairs = ring.matmul(matrices[:-1:2], matrices[1::2])
    even = propagate(ring, first, ring.over(pairs, pairs.amax((-2, -1), keepdim=True)))
    odd = ring.matmul(even[: (len(matrices) + 1) // 2, :, None], matrices[::2])[:, :, 0]
    return _interleave(even, ring.over(odd, ring.sum(odd, -1)))


def follow(first: Int[Tensor, "batch draw"], maps: Int[Tensor, "step batch draw state"]) -> Tensor:
    """Return ``first``, and where it is after each of the maps."""
    if not len(maps):
        return first[None]
    even = follow(first, maps[1::2].gather(-1, maps[:-1:2]))
    return _interleave(even, maps[::2].gather(-1, even[: (len(maps) + 1) // 2, ..., None])[..., 0])


class Scan(Sweep):
    def __init__(self, problem: Problem, ring: Semiring) -> None:
        super().__init__(problem.part(None, widest(problem.log_emission.device)), ring)
        dense = self.structure.dense() - self.table_tops[:, None, None]
        self.log_matrices = dense[self.step_tables, None]
        self.matrices = ring.lift(self.log_matrices)

    @property
    def floor(self) -> float:
        """A span's product is bounded below by three predictions, not one."""
        return super().floor ** (1 / 3)

    def filter(self, keep: bool) -> Filtered:
        ring, start = self.ring, self.start.expand_as(self.emission[0])
        ahead = propagate(ring, start, ring.times(self.emission[:-1, :, :, None], self.matrices))
        # One ordinary step from each message gives the normalisers, and the evidence of any underflow.
        joint = ring.times(ahead, self.emission)
        filtered = ring.over(joint, ring.sum(joint, -1))
        predicted = torch.cat([start[None], ring.matmul(filtered[:-1], self.matrices[:, 0])])
        return Filtered(predicted, filtered, ring.sum(ring.times(predicted, self.emission), -1)[..., 0])

    def smooth(self, forward: Filtered) -> Messages:
        ring = self.ring
        # Past a row's end any message will do, so long as it is not zero.
        filtered = torch.where(self.live[..., None], forward.filtered, ring.lift(self.start.new_zeros(())))
        backwards = ring.over(ring.times(filtered[:-1, :, None], self.matrices.mT), forward.predicted[1:, :, :, None])
        backwards = torch.where(self.live[1:, :, None, None], backwards, filtered[:-1, :, None])
        return propagate(ring, filtered[-1], backwards.flip(0)).flip(0)

    def trace(self, log_filtered: Messages, uniforms: Tensor | None) -> Tensor:
        columns = torch.where(self.live[1:, :, None, None], self.log_matrices.mT, 0)
        log_weight = (log_filtered[:-1, :, None] + columns)[:, :, None]
        maps = pick(log_weight, None if uniforms is None else uniforms[:-1, :, :, None])
        last = pick(log_filtered[-1, :, None], None if uniforms is None else uniforms[-1])
        return follow(last, maps.flip(0)).flip(0)
