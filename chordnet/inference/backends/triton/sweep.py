"""Solving a chain with a fixed number of launches.

A long chain of few states is cut into chunks, so that it fills the card. Each chunk's matrix is found by sweeping it
from every state. Those matrices make a short chain of their own, solved in log space by the same kernels, and its
messages let every chunk be swept again at once.
"""

import math
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.inference import backends
from chordnet.inference.backends.triton import kernels
from chordnet.inference.backends.triton.launching import launch
from chordnet.inference.backends.triton.layout import (
    INTERPRETED,
    Plan,
    Work,
    chunk_slots,
    for_interpreter,
    for_tracing,
    layout_for,
    plan_for,
    sizes,
)
from chordnet.inference.counting import counts
from chordnet.inference.precision import full_precision, to_device
from chordnet.inference.problem import Answer, Problem
from chordnet.inference.semiring import LOG, MAX, SCALED, LogWith
from chordnet.inference.transitions import Dense, Tables, Transitions


def _contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _packed(transitions: Transitions) -> Tables:
    """A table over keys has its functions last, as a message has."""
    return tuple((table.movedim(2, -1) if table.ndim == 5 else table).contiguous() for table in transitions.tables)


class Sweep:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan, self.ring = problem, plan, problem.ring
        self.emission = problem.log_emission.contiguous()
        self.batch, self.time, self.states = self.emission.shape
        self.chunk_slots = chunk_slots(self.time, plan)
        self.chunks = math.ceil(self.time / self.chunk_slots)

        transitions = problem.transitions.factored() if self.ring is MAX else problem.transitions
        balanced, table_tops = transitions.balanced()
        self.transitions = balanced.holding([self.ring.lift(table) for table in balanced.tables])
        self.table_tops = table_tops.contiguous()
        self.schedule = None
        if transitions.schedule is not None and self.time > 1:
            self.schedule = to_device(transitions.schedule.contiguous(), self.emission.device)
        self.begins, self.lengths = _contiguous(problem.begins), _contiguous(problem.lengths)

        self.unsafe = self.emission.new_zeros(self.batch, dtype=torch.bool) if self.ring is SCALED else None
        self.filtered = self._by_slot(self.time, self.ring.zero) if problem.wants_flows or problem.wants_paths else None
        keeps_predictions = problem.wants_flows or problem.wants_predictions
        self.predicted = self._by_slot(self.time - 1, self.ring.one) if keeps_predictions else None
        self.coarse: Sweep | None = None

    def _by_slot(self, slots: int, outside: float) -> Tensor:
        """The kernels write only a row's own slots."""
        shape = (self.batch, slots, self.states)
        return self.emission.new_full(shape, outside) if self.problem.ragged else self.emission.new_empty(shape)

    def _sharing(self, lanes: int, copies: int) -> int:
        """Return how many neighbouring lanes are under the same table at each of their steps."""
        if self.transitions.count > 1 and self.begins is not None:
            return copies
        if self.transitions.count > 1 or self.problem.sets > 1:
            return self.batch // self.problem.sets * copies
        return lanes

    def _launch(self, kernel: Any, structure: type, *arguments: Any, copies: int = 1, whole: bool = False) -> None:
        """Run a kernel over so many copies of every chunk, or of every ``whole`` row."""
        problem, count = self.problem, self.transitions.count
        slots, chunks = (self.time, 1) if whole else (self.chunk_slots, self.chunks)
        lanes = chunks * self.batch * copies
        keys, functions = sizes(self.transitions)
        crowded = copies > 1 or self.plan.crowded
        work = Work(
            structure, keys, functions, self.ring, self.emission.dtype, problem.precision, problem.signed, crowded
        )
        if kernel is kernels.trace_kernel:  # Each of its lanes reads its own table.
            layout, sharing = for_tracing(layout_for(work)), lanes
        else:
            layout, sharing = layout_for(work), self._sharing(lanes, copies)
        if INTERPRETED:
            layout = for_interpreter(layout, sharing)

        programs = lanes // sharing * math.ceil(sharing / layout.lanes)
        rows = (self.schedule, self.begins, self.lengths, self.batch, self.time)
        tables = (self.batch // problem.sets, count, count if self.schedule is None else len(self.schedule))
        launch(kernel, (programs,), *arguments, *rows, slots, copies, sharing, *tables, layout=layout)

    def filter(self) -> Float[Tensor, "batch"]:
        """Fill in the messages that are kept, and return the score."""
        structure = type(self.transitions)
        inputs = (self.emission, _packed(self.transitions), self.table_tops)
        start = self.problem.log_start.contiguous()
        start_steps = (self.states if len(start) > 1 else 0, 0)
        if self.plan.chunked:
            transfers = self.emission.new_empty(self.batch, self.chunks, self.states, self.states, dtype=torch.float64)
            only_transfers = (None, self.unsafe, None, None, transfers)
            self._launch(kernels.filter_kernel, structure, None, *inputs, *only_transfers, 0, 0, copies=self.states)
            start = self._chunk_starts(transfers)
            start_steps = (self.chunks * self.states, self.states)
        scores = self.emission.new_empty(self.batch * self.chunks, dtype=torch.float64)
        outputs = (scores, self.unsafe, self.filtered, self.predicted, None)
        self._launch(kernels.filter_kernel, structure, start, *inputs, *outputs, *start_steps)
        if self.coarse is None:
            return scores
        # The first chunk began from the start normalised, like the others from their predictions.
        return scores.view(self.batch, self.chunks).sum(1) + self._start_total()

    def _start_total(self) -> Tensor:
        start = self.problem.log_start
        return start.amax(1) if self.ring is MAX else start.double().logsumexp(1)

    def _chunk_starts(self, transfers: Tensor) -> Float[Tensor, "batch chunk state"]:
        """Solve the chain whose slots are the chunks' first ones, and return its normalised messages."""
        over_chunks = Problem(
            self.problem.log_start.double(),
            Dense.of([transfers], None),
            transfers.new_zeros(self.batch, self.chunks, self.states),
            MAX if self.ring is MAX else LOG,
            self.problem.precision,
            lengths=None if self.lengths is None else (self.lengths - 1) // self.chunk_slots + 1,
            begins=None if self.begins is None else self.begins // self.chunk_slots,
            wants_flows=True,
        )
        self.coarse = Sweep(over_chunks, Plan())
        self.coarse.filter()
        assert self.coarse.filtered is not None
        return self.coarse.filtered.to(self.emission.dtype)

    def smooth(self) -> Float[Tensor, "batch time state"]:
        problem, backwards = self.problem, self.transitions.reversed()
        entering = (_contiguous(problem.weights), _contiguous(problem.sources), self.unsafe)
        inputs = (self.filtered, self.predicted, _packed(backwards), *entering)
        boundaries = None
        if self.coarse is not None:
            # What enters within a chunk reaches its first slot, and from there the chunks before it.
            coarse = self.coarse.problem
            coarse.sources = torch.empty_like(coarse.log_emission)
            coarse.weights = coarse.log_emission.new_zeros(self.batch)
            self._launch(kernels.smooth_kernel, type(backwards), *inputs, coarse.sources, None)
            boundaries = self.coarse.smooth()
        flows = self._by_slot(self.time, 0)
        self._launch(kernels.smooth_kernel, type(backwards), *inputs, boundaries, flows)
        return flows

    def trace(self, score: Tensor) -> Tensor:
        uniforms, backwards = _contiguous(self.problem.uniforms), self.transitions.reversed()
        draws = 1 if uniforms is None else uniforms.shape[1]
        paths = score.new_full((self.batch, draws, self.time), -1, dtype=torch.long)
        inputs = (self.filtered, _packed(backwards), uniforms, score)
        arrivals = None
        if self.plan.walks_chunks and draws:
            arrivals = score.new_empty(self.batch, self.chunks, draws, self.states, dtype=torch.int32)
            self._launch(kernels.trace_kernel, type(backwards), *inputs, arrivals, None, copies=draws * self.states)
        if draws:
            whole = arrivals is None
            self._launch(kernels.trace_kernel, type(backwards), *inputs, arrivals, paths, copies=draws, whole=whole)
        return paths

    def _counts(self, flows: Tensor) -> Tables:
        assert self.filtered is not None and self.predicted is not None
        single = self.problem.precision == torch.float32
        ring = LogWith(partial(backends.log_matmul, single=single, name="triton")) if self.ring is LOG else self.ring
        with full_precision(flows.device):
            return counts(
                ring, self.transitions, self.filtered[:, :-1], self.predicted, flows[:, 1:], self.problem.signed
            )

    def _log_predicted(self) -> Tensor:
        assert self.predicted is not None
        steps = to_device(self.transitions.steps(self.time), self.emission.device)
        by_set = self.ring.log(self.predicted).unflatten(0, (self.problem.sets, -1))
        return (by_set + self.table_tops[:, None, steps, None]).flatten(0, 1)

    def solve(self) -> Answer:
        problem = self.problem
        answer = Answer(self.filter(), self.unsafe)
        if problem.wants_predictions:
            answer.log_predicted = self._log_predicted()
        if problem.wants_paths:
            answer.paths = self.trace(answer.score)
        if problem.wants_flows:
            answer.flows = self.smooth()
            if problem.wants_counts:
                answer.counts = self._counts(answer.flows)
        return answer


def solve(problem: Problem) -> Answer:
    return Sweep(problem, plan_for(problem)).solve()
