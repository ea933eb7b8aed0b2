"""Kernels for the CPU, compiled by numba and cached on disk. Here are their buffers, and the sharing of rows."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor

from chordnet.inference.backends.numba import products, sparse, sweeps, tables
from chordnet.inference.backends.numba.simd import BYTES
from chordnet.inference.backends.numba.tiles import Chain
from chordnet.inference.backends.numba.vectors import SLACK
from chordnet.inference.problem import Answer, Problem
from chordnet.inference.semiring import LOG, MAX, SCALED, floor
from chordnet.inference.transitions import Dense, KeyShared, KeySharedReversed, StayOrSwitch

_KINDS = {
    Dense: tables.DENSE,
    StayOrSwitch: tables.STAY_OR_SWITCH,
    KeyShared: tables.KEY_SHARED,
    KeySharedReversed: tables.KEY_SHARED_REVERSED,
}
_TILE_BYTES = 1 << 24
_WORK_PER_THREAD = 4_000_000
_NO_ROWS = np.empty(0, np.int64)
Counts = tuple[np.ndarray, np.ndarray, np.ndarray]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="chordnet")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def supports(problem: Problem) -> bool:
    structure = type(problem.transitions)
    return structure is Dense or (structure in _KINDS and problem.ring is not LOG)


def solve(problem: Problem) -> Answer:
    return _Sweep(problem).solve()


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _flat_table(table: Tensor) -> np.ndarray:
    """Return [set * table, entry]. The shift between keys becomes [to, from, function]."""
    values = table.numpy(force=True)
    values = values.swapaxes(2, 4) if values.ndim == 5 else values
    return np.ascontiguousarray(values).reshape(values.shape[0] * values.shape[1], -1)


def _shaped_counts(counts: np.ndarray, table: Tensor) -> Tensor:
    if table.ndim < 5:
        return torch.from_numpy(counts.reshape(table.shape))
    sets, count, functions, keys, _ = table.shape
    return torch.from_numpy(counts.reshape(sets, count, keys, keys, functions).swapaxes(2, 4))


def _chain(problem: Problem) -> Chain:
    transitions = problem.transitions.factored() if problem.ring is MAX else problem.transitions
    emission = _array(problem.log_emission)
    sets, count, *_, functions = transitions.tables[0].shape
    parts = [_flat_table(table) for table in transitions.tables]
    schedule = transitions.schedule
    product, outer_product = _products(problem, emission.dtype)
    return Chain(
        log_start=_array(problem.log_start),
        log_emission=emission,
        first_tables=parts[0],
        second_tables=parts[len(parts) // 2],
        third_tables=parts[-1],
        schedule=np.arange(count) if schedule is None or not len(schedule) else _array(schedule),
        begins=_NO_ROWS if problem.begins is None else _array(problem.begins),
        lengths=_NO_ROWS if problem.lengths is None else _array(problem.lengths),
        best=problem.ring is MAX,
        kind=_KINDS[type(transitions)],
        keys=emission.shape[2] // functions,
        set_tables=count,
        set_rows=len(emission) // sets,
        kept=2 if problem.wants_flows or problem.wants_predictions else int(problem.wants_paths),
        product=product,
        outer_product=outer_product,
    )


def _products(problem: Problem, dtype: np.dtype) -> tuple[int, int]:
    """Return the addresses of the products that the problem needs, so that no other is compiled."""
    if problem.ring is LOG or isinstance(problem.transitions, StayOrSwitch):
        return 0, 0
    product = products.compiled(products.by_maxima if problem.ring is MAX else products.by_sums, dtype)
    return product.address, products.compiled(products.by_pairs, dtype).address if problem.wants_counts else 0


class _Sweep:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.chain = problem, _chain(problem)
        emission = self.chain.log_emission
        batch, time, states = emission.shape
        dtype = emission.dtype
        self.scores = np.empty(batch)
        self.unsafe = np.empty(batch, bool)
        self.predictions = self.drawing = self.smoothing = self.paths = None
        if problem.wants_predictions:
            self.predictions = (np.empty((batch, time - 1, states), dtype), np.empty((batch, time - 1), dtype))
        if problem.wants_paths:
            draws = 1 if problem.uniforms is None else problem.uniforms.shape[1]
            self.paths = np.empty((batch, draws, time), np.int64)
        if problem.uniforms is not None:
            self.drawing = (_array(problem.uniforms), self.paths)
        if problem.wants_flows:
            weights = np.empty(0, dtype) if problem.weights is None else _array(problem.weights)
            sources = np.empty((0, 0, 0), dtype) if problem.sources is None else _array(problem.sources)
            self.smoothing = (weights, sources, np.empty(emission.shape, dtype))

    def _new_counts(self) -> Counts | None:
        if not self.problem.wants_counts:
            return None
        chain = self.chain
        first = np.zeros(chain.first_tables.shape, chain.first_tables.dtype)
        if chain.kind == tables.DENSE:
            return first, first, first
        return first, np.zeros_like(chain.second_tables), np.zeros_like(chain.third_tables)

    def _run(self, first_row: int, stop_row: int, counts: Counts | None) -> bool:
        """Solve a stretch of rows, and say whether any is unsafe."""
        chain, ring = self.chain, self.problem.ring
        stages = (self.predictions, self.drawing, self.smoothing, counts)
        if ring is LOG:
            sparse.posterior(chain, (first_row, stop_row, 1), self.scores, *stages)
            return False
        emission = chain.log_emission
        _, time, states = emission.shape
        vector = BYTES // emission.itemsize
        places = chain.keys * math.ceil(states / chain.keys / vector) * vector
        row_size = max(2, chain.kept * (time + 1)) * places
        # More rows hide latency and reuse a large table, until their messages crowd the cache.
        wanted = 24 if states // chain.keys > 128 else 12
        fitting = max(1, _TILE_BYTES // (row_size * emission.itemsize))
        rows = min(stop_row - first_row, chain.set_rows, wanted, fitting if fitting < 6 else fitting - fitting % 6)
        stretch, work = (first_row, stop_row, rows), np.empty(rows * row_size + SLACK, emission.dtype)
        if ring is MAX:
            sweeps.viterbi(chain, stretch, work, self.scores, self.paths, self.predictions)
            return False
        least = floor(self.problem.log_emission.dtype)
        return sweeps.posterior(chain, stretch, work, least, self.scores, self.unsafe, *stages)

    def _run_in_threads(self, counts: Counts | None) -> bool:
        chain = self.chain
        batch, time, states = chain.log_emission.shape
        if batch == 1:
            return self._run(0, batch, counts)
        step_work = chain.first_tables.shape[1] * chain.keys + 48 * states
        work = batch * time * step_work * (1 + bool(chain.kept))
        threads = min(torch.get_num_threads(), batch, work // _WORK_PER_THREAD)
        if threads <= 1:
            return self._run(0, batch, counts)
        # Threads that split a set of tables each need counts of their own.
        unit = 1 if self.problem.sets == 1 else chain.set_rows
        share = math.ceil(batch / unit / threads) * unit
        firsts = range(share, batch, share)
        tallies = [self._new_counts() if self.problem.sets == 1 else counts for _ in firsts]
        others = [
            _pool().submit(self._run, first, min(first + share, batch), tally) for first, tally in zip(firsts, tallies)
        ]
        flags = [self._run(0, share, counts), *(other.result() for other in others)]
        for tally in tallies:
            if counts is not None and tally is not None and tally is not counts:
                for number in range(len(self.problem.transitions.tables)):
                    counts[number][...] += tally[number]
        return any(flags)

    def solve(self) -> Answer:
        counts = self._new_counts()
        any_unsafe = self._run_in_threads(counts)
        scores = self.scores.astype(self.chain.log_emission.dtype)
        answer = Answer(torch.from_numpy(scores), torch.from_numpy(self.unsafe) if any_unsafe else None)
        if self.predictions is not None:
            pushed, offsets = map(torch.from_numpy, self.predictions)
            answer.log_predicted = (pushed.log_() if self.problem.ring is SCALED else pushed).add_(offsets[..., None])
        if self.paths is not None:
            answer.paths = torch.from_numpy(self.paths)
        if self.smoothing is not None:
            answer.flows = torch.from_numpy(self.smoothing[2])
        if counts is not None:
            answer.counts = tuple(map(_shaped_counts, counts, self.problem.transitions.tables))
        return answer
