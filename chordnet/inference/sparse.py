"""The chain's recursions in log space on the CPU, over only the transitions that are possible.

Rows end up here when scaled probabilities underflow, which is usual in left-to-right and banded chains.
"""

import math

import numpy as np
import torch
from numba import njit
from torch import Tensor

from chordnet.inference.problem import Problem
from chordnet.inference.semiring import LOG, pick
from chordnet.inference.sweep import Filtered, Messages, Sweep

Array = np.ndarray
# The edges into state j under table k run from ``firsts[k * states + j]`` to the next entry of ``firsts``.
Edges = tuple[Array, Array, Array, Array]  # The table of each step; firsts; each edge's source, and its log-weight.


@njit(inline="always")
def _log_sum(terms: Array) -> float:
    top, total = -math.inf, 0.0
    for term in terms:
        top = max(top, term)
    for term in terms:
        if term > top - 50:  # The rest are lost in rounding.
            total += 1.0 if term == top else math.exp(term - top)
    return top + math.log(total) if total > 1 else top


@njit(cache=True, nogil=True)
def _filter(edges: Edges, emission: Array, predicted: Array, filtered: Array, normalisers: Array) -> None:
    (steps, firsts, sources, weights), (time, batch, states) = edges, emission.shape
    terms = np.empty(states)
    for slot in range(time):
        for row in range(batch):
            for state in range(states):
                if slot:
                    first, stop = firsts[steps[slot - 1] * states + state], firsts[steps[slot - 1] * states + state + 1]
                    for edge in range(first, stop):
                        terms[edge - first] = filtered[slot - 1, row, sources[edge]] + weights[edge]
                    predicted[slot, row, state] = _log_sum(terms[: stop - first])
                filtered[slot, row, state] = predicted[slot, row, state] + emission[slot, row, state]
            normalisers[slot, row] = _log_sum(filtered[slot, row])
            for state in range(states if normalisers[slot, row] > -math.inf else 0):
                filtered[slot, row, state] -= normalisers[slot, row]


@njit(cache=True, nogil=True)
def _smooth(edges: Edges, predicted: Array, filtered: Array, scales: Array, marginals: Array, counts: Array) -> None:
    """Pass each marginal back along its edges. These shares are probabilities, so they need no logarithms."""
    (steps, firsts, sources, weights), (time, batch, states) = edges, filtered.shape
    for slot in range(time - 2, -1, -1):
        for row in range(batch):
            for state in range(states):
                mass, at = marginals[slot + 1, row, state], steps[slot] * states + state
                for edge in range(firsts[at], firsts[at + 1] if mass > 1e-290 else 0):
                    log_share = filtered[slot, row, sources[edge]] + weights[edge] - predicted[slot + 1, row, state]
                    flow = mass * math.exp(log_share)
                    marginals[slot, row, sources[edge]] += flow
                    counts[edge] += scales[row] * flow


@njit(cache=True, nogil=True)
def _draw(edges: Edges, filtered: Array, lengths: Array, uniforms: Array, paths: Array) -> None:
    """Walk back from the state that ``paths`` holds at each row's end."""
    (steps, firsts, sources, weights), states = edges, filtered.shape[2]
    terms = np.empty(states)
    for row, draw in np.ndindex(paths.shape[1:]):
        for slot in range(lengths[row] - 2, -1, -1):
            at = steps[slot] * states + paths[slot + 1, row, draw]
            first, stop = firsts[at], firsts[at + 1]
            for edge in range(first, stop):
                terms[edge - first] = filtered[slot, row, sources[edge]] + weights[edge]
            total, remaining = _log_sum(terms[: stop - first]), uniforms[slot, row, draw]
            for edge in range(first, stop):
                if remaining >= 0 and terms[edge - first] > total - 50:
                    paths[slot, row, draw] = sources[edge]
                    remaining -= math.exp(terms[edge - first] - total)


class Sparse(Sweep):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, LOG)
        into = self.lifted[0].mT.numpy(force=True)
        self.possible = into != -math.inf
        firsts = np.append(0, self.possible.sum(-1).cumsum())
        self.edges = (self.steps, firsts, self.possible.nonzero()[2].copy(), into[self.possible])
        self.counts = np.zeros(firsts[-1])

    def filter(self, keep: bool) -> Filtered:
        emission = self.emission.contiguous()
        found = Filtered(torch.empty_like(emission), torch.empty_like(emission), emission.new_empty(emission.shape[:2]))
        found.predicted[0] = self.start
        _filter(self.edges, emission.numpy(), *(part.numpy() for part in found))
        return found

    def smooth(self, forward: Filtered) -> Messages:
        marginals, weights = torch.zeros_like(forward.filtered), self.problem.weights
        marginals[self.last] = forward.filtered[self.last].exp()
        scales = np.ones(marginals.shape[1]) if weights is None else weights.numpy(force=True)
        _smooth(self.edges, forward.predicted.numpy(), forward.filtered.numpy(), scales, marginals.numpy(), self.counts)
        return marginals.log()

    def trace(self, log_filtered: Messages, uniforms: Tensor | None) -> Tensor:
        assert uniforms is not None
        paths, uniforms = torch.zeros(uniforms.shape, dtype=torch.long), uniforms.contiguous()
        paths[self.last] = pick(log_filtered[self.last][:, None], uniforms[self.last])
        _draw(self.edges, log_filtered.numpy(), self.live.sum(0).numpy(), uniforms.numpy(), paths.numpy())
        return paths

    def count(self, forward: Filtered, smoothed: Messages) -> tuple[Tensor, ...]:
        counts = np.zeros(self.possible.shape)
        counts[self.possible] = self.counts
        return (torch.from_numpy(counts).mT,)
