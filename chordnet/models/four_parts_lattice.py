"""Exact inference on a chain whose states have few ways in, so that its arcs are best kept as a list.

Everything is done on logarithms. A step takes O(arc) for each row.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.inference.precision import uniform_numbers
from chordnet.inference.semiring import LOG, pick, safe_log

Evidence = Float[Tensor, "batch time state"]


def log_sum_by(log_weights: Float[Tensor, "row item"], groups: Int[Tensor, "item"], count: int) -> Tensor:
    """Return the log of the total weight in each of ``count`` groups, and -inf for those that have none."""
    empty = log_weights.new_full((len(log_weights), count), -math.inf)
    peaks = empty.scatter_reduce(1, groups.expand_as(log_weights), log_weights.detach(), "amax").nan_to_num(neginf=0)
    scaled = (log_weights - peaks.index_select(1, groups)).exp()
    return safe_log(torch.zeros_like(empty).scatter_add(1, groups.expand_as(scaled), scaled)) + peaks


class Lattice(NamedTuple):
    """No two arcs join the same states. ``schedule`` names the table of weights for each step of a row."""

    log_start: Float[Tensor, "state"]
    sources: Int[Tensor, "arc"]
    targets: Int[Tensor, "arc"]
    log_weights: Float[Tensor, "table arc"]
    schedule: Sequence[int]

    def _reversed(self) -> "Lattice":
        anywhere = torch.zeros_like(self.log_start)
        return Lattice(anywhere, self.targets, self.sources, self.log_weights, self.schedule[::-1])

    def _arriving(self, evidence: Evidence) -> Evidence:
        """Return the log-weight of all paths into each state, with the evidence of the slots before it."""
        batch, _, states = evidence.shape
        messages = [self.log_start.expand(batch, -1)]
        for slot, table in enumerate(self.schedule):
            leaving = messages[-1] + evidence[:, slot]
            by_arc = leaving.index_select(1, self.sources) + self.log_weights[table]
            messages.append(log_sum_by(by_arc, self.targets, states))
        return torch.stack(messages, 1)

    def log_total(self, evidence: Evidence) -> Float[Tensor, "batch"]:
        return LOG.sum(self._arriving(evidence)[:, -1] + evidence[:, -1], -1)[:, 0]

    def marginals(self, evidence: Evidence) -> Evidence:
        """Return the probability of each state in each slot, or 0 where a row has no path."""
        returning = self._reversed()._arriving(evidence.flip(1)).flip(1)
        log_joint = self._arriving(evidence) + evidence + returning
        return LOG.over(log_joint, LOG.sum(log_joint, -1)).exp()

    def log_path_weights(self, paths: Int[Tensor, "batch time"]) -> Float[Tensor, "batch"]:
        """Return the weight of each path of states, which is -inf if it takes an arc that is not there."""
        states = len(self.log_start)
        pairs, arcs = (states * self.sources + self.targets).sort()
        taken = states * paths[:, :-1] + paths[:, 1:]
        nearest = torch.searchsorted(pairs, taken).clamp_max(len(pairs) - 1)
        by_step = self.log_weights[list(self.schedule), arcs[nearest]].where(pairs[nearest] == taken, -math.inf)
        return self.log_start[paths[:, 0]] + by_step.sum(1)

    def _ways_in(self) -> Int[Tensor, "state way"]:
        """Return the arcs into each state, padded with -1."""
        targets, arcs = self.targets.sort(stable=True)
        counts = targets.bincount(minlength=len(self.log_start))
        ranks = torch.arange(len(arcs), device=arcs.device) - (counts.cumsum(0) - counts)[targets]
        ways = arcs.new_full((len(counts), int(counts.max())), -1)
        ways[targets, ranks] = arcs
        return ways

    def sample(
        self, evidence: Evidence, draws: int, generator: torch.Generator | None
    ) -> Int[Tensor, "batch draw time"]:
        """Return paths drawn in proportion to their weights and evidence, or -1 where a row has none."""
        batch, time, _ = evidence.shape
        messages = self._arriving(evidence) + evidence
        uniforms = uniform_numbers((time, batch, draws), messages, generator)
        ways_in = self._ways_in()
        origins = self.sources[ways_in]
        states = [pick(messages[:, -1, None], uniforms[-1])]
        rows = torch.arange(batch, device=messages.device)[:, None, None]
        for slot in reversed(range(time - 1)):
            reached, which = states[-1].unique(return_inverse=True)
            ways = ways_in[reached]
            by_arc = self.log_weights[self.schedule[slot], ways].masked_fill(ways < 0, -math.inf)
            by_way = messages[rows, slot, origins[reached]] + by_arc
            chosen = pick(by_way[rows[..., 0], which], uniforms[slot])
            states.append(origins[states[-1], chosen])
        has_no_path = messages[:, -1].amax(-1) == -math.inf
        return torch.stack(states[::-1], -1).masked_fill(has_no_path[:, None, None], -1)
