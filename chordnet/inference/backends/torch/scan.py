"""The chain's recursions in O(log time) rounds, for devices where launching a step costs more than doing it.

It does O(time * state**3) work, in double precision, because products over long spans need the range.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.backends.torch.sweep import Forward, Messages, Sweep
from chordnet.inference.precision import widest
from chordnet.inference.problem import Answer, Problem
from chordnet.inference.semiring import Semiring, pick

_MOST_STATES = 256
_MOST_ELEMENTS = 1 << 26


def _interleave(even: Tensor, odd: Tensor) -> Tensor:
    pairs = torch.stack([even[: len(odd)], odd], 1).flatten(0, 1)
    return torch.cat([pairs, even[len(odd) :]])


def _normalised(ring: Semiring, messages: Tensor) -> Tensor:
    return ring.over(messages, ring.sum(messages, -1))


def propagate(
    ring: Semiring, first: Float[Tensor, "batch state"], matrices: Float[Tensor, "step batch state state"]
) -> Float[Tensor, "time batch state"]:
    """Return ``first``, and its product with every prefix of the matrices, each normalised."""
    if not len(matrices):
        return _normalised(ring, first)[None]
    pairs = ring.matmul(matrices[:-1:2], matrices[1::2])
    even = propagate(ring, first, ring.over(pairs, pairs.amax((-2, -1), keepdim=True)))
    odd = ring.matmul(even[: (len(matrices) + 1) // 2, :, None], matrices[::2])[:, :, 0]
    return _interleave(even, _normalised(ring, odd))


def follow(first: Int[Tensor, "batch draw"], maps: Int[Tensor, "step batch draw state"]) -> Tensor:
    """Return ``first``, and where it is after each of the maps."""
    if not len(maps):
        return first[None]
    even = follow(first, maps[1::2].gather(-1, maps[:-1:2]))
    odd = maps[::2].gather(-1, even[: (len(maps) + 1) // 2, ..., None])[..., 0]
    return _interleave(even, odd)


class Scan(Sweep):
    def __init__(self, problem: Problem) -> None:
        rows = torch.arange(len(problem.log_emission), device="cpu")
        super().__init__(problem.part(rows, problem.ring, widest(problem.log_emission.device)))
        dense = self.problem.transitions.dense() - self.table_tops[..., None, None]
        # Where a row takes no step, a matrix of ones forgets the message before it.
        self.log_matrices = dense[:, self.steps_on_device].where(self.stepping[..., None, None], 0)
        self.matrices = self.ring.lift(self.log_matrices)

    @property
    def floor(self) -> float:
        """A span's product is bounded below by three predictions, not one."""
        return super().floor ** (1 / 3)

    def filter(self) -> Forward:
        ring = self.ring
        ones = torch.full_like(self.evidence[:, :1], ring.one)
        weighted = ring.times(self.evidence[:, :-1, :, None], self.matrices)
        ahead = propagate(ring, ones[:, 0], weighted.transpose(0, 1)).transpose(0, 1)
        # One ordinary step from each message gives the normalisers, and the evidence of any underflow.
        filtered = _normalised(ring, ring.times(ahead, self.evidence))
        predicted = ring.matmul(filtered[:, :-1, None], self.matrices)[:, :, 0]
        arriving = torch.cat([ones, predicted], 1).where(~self.first[..., None], ring.one)
        return Forward(filtered, predicted, ring.sum(ring.times(arriving, self.evidence), -1)[..., 0])

    def smooth(self, forward: Forward, entering: Messages) -> Messages:
        ring = self.ring
        # Outside a row any message will do, so long as it is not zero.
        filtered = forward.filtered.where(self.live[..., None], ring.one)
        leaving = filtered[:, :-1, None]
        backwards = ring.over(ring.times(leaving, self.matrices.mT), forward.predicted[..., None])
        backwards = torch.where(self.stepping[..., None, None], backwards, leaving)
        marginals = propagate(ring, filtered[:, -1], backwards.transpose(0, 1).flip(0)).flip(0).transpose(0, 1)
        weights = entering.sum((1, 2), keepdim=True)
        return (ring.linear(marginals) * weights).where(self.live[..., None], 0)

    def trace(self, log_filtered: Messages, ending: Tensor) -> Tensor:
        uniforms = self.problem.uniforms
        log_weight = (log_filtered[:, :-1, None] + self.log_matrices.mT)[:, :, None]
        maps = pick(log_weight, None if uniforms is None else uniforms.mT[:, :-1, :, None])
        return follow(ending, maps.transpose(0, 1).flip(0)).flip(0).transpose(0, 1)


def supports(problem: Problem) -> bool:
    return problem.sources is None and problem.transitions.states <= _MOST_STATES


def pays(problem: Problem) -> bool:
    """Say whether the chain is long enough to gain, and small enough to fit."""
    emission = problem.log_emission
    _, time, states = emission.shape
    draws = 1 if problem.uniforms is None else problem.uniforms.shape[1]
    fits = emission.numel() * states * draws <= _MOST_ELEMENTS
    return time >= 64 and fits and widest(emission.device) == torch.float64


def solve(problem: Problem) -> Answer:
    answer = Scan(problem).solve()
    if 1 < problem.sets < len(problem.log_emission):  # The copy in double precision gave each row its own set.
        answer.counts = tuple(count.unflatten(0, (problem.sets, -1)).sum(1) for count in answer.counts)
    return answer
