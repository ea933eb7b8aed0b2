"""Sweeping a chain with the CPU kernels: buffers, and rows shared among threads."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from chordnet.inference import kernels
from chordnet.inference.exactness import Answer
from chordnet.inference.problem import Problem
from chordnet.inference.semiring import MAX, Semiring, floor
from chordnet.inference.simd import BYTES
from chordnet.inference.transitions import Dense

Stretch = tuple[int, int, np.ndarray]  # The first row, the row past the last, and room for messages.
_TILE_BYTES = 1 << 25
_WORK_PER_THREAD = 4_000_000


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="chordnet")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an empty array on a cache line, as a vector that straddles two costs double."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, kernels.misalignment(raw))


class Native:
    """Dense and stay-or-switch chains, in scaled probabilities or for the best path."""

    def __init__(self, problem: Problem, ring: Semiring) -> None:
        self.problem, self.best = problem, ring is MAX
        structure, emission = problem.transitions, _array(problem.log_emission)
        self.batch, self.time, self.states = emission.shape
        self.dtype, self.dense = emission.dtype, isinstance(structure, Dense)
        vector = BYTES // self.dtype.itemsize
        self.width = -(-self.states // vector) * vector
        self.kept = self.best or problem.marginals or problem.uniforms is not None
        if self.best:
            tables, tops = structure.for_best_path(), np.empty(0)
        else:
            tables, top = structure.balanced()
            tops = _array(top).astype(np.float64)
        self.tables = _array(tables[0] if self.dense else torch.stack(tables, 1))
        forwards = self._packed(False)
        self.chain = (
            _array(problem.log_start),
            forwards,
            self._packed(True) if self.kept else forwards,
            self.dense,
            structure.steps(self.time),
            tops,
            emission,
            np.full(self.batch, self.time) if problem.lengths is None else _array(problem.lengths),
        )

    def _packed(self, transposed: bool) -> np.ndarray:
        out = _aligned((len(self.tables), self.tables.shape[1] * self.width), self.dtype)
        kernels.pack(self.tables, self.dense, transposed, self.best, out)
        return out

    def _share(self, run: Callable[[Stretch], Any]) -> list[Any]:
        """Call ``run`` on one stretch of rows per thread."""
        work = self.batch * self.time * self.width * (self.tables.shape[1] + 48) * (1 + self.kept)
        threads = max(1, min(torch.get_num_threads(), self.batch, work // _WORK_PER_THREAD))
        share = max(1, -(-self.batch // threads))
        slots = self.time + 2 if self.kept else 1
        # More rows hide latency and reuse a large table, until their messages crowd the cache.
        row_bytes = 2 * slots * self.width * self.dtype.itemsize
        rows = min(share, 8 if self.states <= 128 else kernels.MOST_ROWS, max(1, _TILE_BYTES // row_bytes))
        shape = (1 if self.best else 2, slots, rows if rows < 4 else rows - rows % 4, self.width)

        def stretch(begin: int) -> Any:
            return run((begin, min(begin + share, self.batch), _aligned(shape, self.dtype)))

        others = [_pool().submit(stretch, begin) for begin in range(share, self.batch, share)]
        return [stretch(0), *(other.result() for other in others)]

    def solve(self) -> Answer:
        problem, batch, time, dtype = self.problem, self.batch, self.time, self.dtype
        scores, unsafe = np.empty(batch), np.empty(batch, bool)
        found: dict[str, np.ndarray] = {"score": scores}
        drawing = smoothing = None
        if self.best or problem.uniforms is not None:
            found["paths"] = np.empty(
                (batch, 1 if problem.uniforms is None else problem.uniforms.shape[1], time), np.int64
            )
        if problem.uniforms is not None:
            drawing = (_array(problem.uniforms), found["paths"])
        if problem.marginals:
            found["marginals"] = np.empty((batch, time, self.states), dtype)
            weights = np.ones(batch, dtype) if problem.weights is None else _array(problem.weights)
            smoothing = (weights, found["marginals"])
        filtering = (floor(problem.log_emission.dtype), scores, unsafe)

        def run(stretch: Stretch) -> np.ndarray | None:
            if self.best:
                return kernels.viterbi(self.chain, stretch, scores, found["paths"])
            slopes = np.zeros((*self.tables.shape[:2], self.width), dtype) if problem.counts else None
            kernels.posterior(self.chain, stretch, filtering, drawing, smoothing, slopes)
            return slopes

        slopes = self._share(run)
        flagged = torch.from_numpy(unsafe) if not self.best and unsafe.any() else None
        answer = Answer(flagged, {name: torch.from_numpy(values) for name, values in found.items()})
        if problem.counts:
            counts = torch.from_numpy(np.exp(self.tables) * sum(slopes[1:], slopes[0])[..., : self.states])
            answer.sums = (counts,) if self.dense else counts.unbind(1)
        return answer
