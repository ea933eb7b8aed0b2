"""The chain's recursions as torch operations, for any device, structure and semiring.

Tensors here have time first. Nothing inside a recursion waits for the device.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from chordnet.inference.exactness import Answer, full_precision, widest
from chordnet.inference.problem import Problem
from chordnet.inference.semiring import MAX, SCALED, Semiring, finite, floor, pick, safe_log

Messages = Float[Tensor, "time batch state"]


class Filtered(NamedTuple):
    predicted: Messages  # P(h[t] | x[:t])
    filtered: Messages  # P(h[t] | x[:t + 1])
    normalisers: Float[Tensor, "time batch"]


class Sweep:
    """One step after another. ``Scan`` replaces the three loops, and keeps everything else."""

    def __init__(self, problem: Problem, ring: Semiring) -> None:
        self.problem, self.ring, self.structure = problem, ring, problem.transitions
        emission = problem.log_emission.transpose(0, 1)
        time, batch, _ = emission.shape
        device = emission.device
        lengths = torch.full((batch,), time) if problem.lengths is None else problem.lengths
        remaining = lengths.to(device) - torch.arange(time, device=device)[:, None]
        self.live: Bool[Tensor, "time batch"] = remaining > 0
        self.last: Bool[Tensor, "time batch"] = remaining == 1
        self.ends = set((lengths - 1).tolist())
        if problem.lengths is not None:
            emission = emission.masked_fill(~self.live[..., None], 0)
        self.steps = self.structure.steps(time)
        self.step_tables = torch.from_numpy(self.steps).to(device)
        routes = self.structure.holding(self.structure.for_best_path()) if ring is MAX else self.structure
        tables, self.table_tops = routes.balanced()
        start_top, emission_tops = finite(problem.log_start.max()), finite(emission.amax(-1))
        self.start = ring.lift(problem.log_start - start_top)
        self.lifted = tuple(map(ring.lift, tables))
        self.tables = list(zip(*self.lifted))
        self.emission = ring.lift(emission - emission_tops[..., None])
        step_tops = torch.cat([start_top[None], self.table_tops[self.step_tables]])
        self.taken_off = emission_tops.to(widest(device)) + step_tops[:, None]

    def filter(self, keep: bool) -> Filtered:
        """Unless ``keep`` is set, return only the least of each prediction, and no filtered messages."""
        ring, predicted, filtered, normalisers = self.ring, [], [], []
        prediction = self.start.expand_as(self.emission[0])
        for slot, emission in enumerate(self.emission):
            joint = ring.times(prediction, emission)
            normalisers.append(ring.sum(joint, -1))
            message = ring.over(joint, normalisers[-1])
            predicted.append(prediction if keep else prediction.amin(-1, keepdim=True))
            filtered.append(message if keep else normalisers[-1])
            if slot < len(self.steps):
                prediction = self.structure.push(ring, message, *self.tables[self.steps[slot]])
        return Filtered(torch.stack(predicted), torch.stack(filtered), torch.stack(normalisers)[..., 0])

    def smooth(self, forward: Filtered) -> Messages:
        """Return P(h[t] | x). Slots past a row's end hold anything."""
        ring, smoothed = self.ring, [forward.filtered[-1]]
        predicted, filtered = forward.predicted.unbind(), forward.filtered.unbind()
        for slot in reversed(range(len(self.steps))):
            ratio = ring.over(smoothed[-1], predicted[slot + 1])
            message = ring.times(filtered[slot], self.structure.pull(ring, ratio, *self.tables[self.steps[slot]]))
            if slot % 32 == 31:  # Rounding would otherwise drift over a long chain.
                message = ring.over(message, ring.sum(message, -1))
            if slot in self.ends:
                message = torch.where(self.last[slot, :, None], filtered[slot], message)
            smoothed.append(message)
        return torch.stack(smoothed[::-1])

    def trace(self, log_filtered: Messages, uniforms: Tensor | None) -> Int[Tensor, "time batch draw"]:
        """Walk back from the end, to the best path or to one draw for each of ``uniforms`` [time, batch, draw]."""
        tables, path = list(zip(*self.structure.tables)), list[Tensor]()
        for slot in reversed(range(len(log_filtered))):
            message, uniform = log_filtered[slot], None if uniforms is None else uniforms[slot]
            state = self.structure.back(message, path[-1], uniform, *tables[self.steps[slot]]) if path else None
            if state is None or slot in self.ends:
                last = pick(message[:, None], uniform)
                state = last if state is None else torch.where(self.last[slot, :, None], last, state)
            path.append(state)
        return torch.stack(path[::-1])

    def underflowed(self, forward: Filtered) -> Bool[Tensor, "batch"]:
        """Flag rows where a term lost from one step's sum could matter beside some prediction of the next."""
        least = forward.normalisers.clone()
        least[:-1] *= forward.predicted[1:].amin(-1).masked_fill(~self.live[1:], 1).clamp_max(1)
        return (~(least >= self.floor) & self.live).any(0)

    @property
    def floor(self) -> float:
        return floor(self.emission.dtype)

    def count(self, forward: Filtered, smoothed: Messages) -> tuple[Tensor, ...]:
        """Return the expected uses of each entry of each table."""
        ring, totals = self.ring, tuple(torch.zeros_like(table) for table in self.lifted)
        ratios = ring.over(smoothed[1:], forward.predicted[1:])
        for index in np.unique(self.steps):
            slots = np.flatnonzero(self.steps == index)
            stride = slots[1] - slots[0] if len(slots) > 1 else 1
            regular = (np.diff(slots) == stride).all()
            chosen = slice(slots[0], slots[-1] + 1, stride) if regular else torch.from_numpy(slots)
            before, after = forward.filtered[chosen].flatten(0, 1), ratios[chosen].flatten(0, 1)
            slopes = self.structure.slopes(ring, before, after, *self.tables[index])
            for total, table, slope in zip(totals, self.tables[index], slopes):
                total[index] = ring.linear(ring.times(table, slope))
        return totals

    def solve(self) -> Answer:
        problem, ring = self.problem, self.ring
        paths = ring is MAX or problem.uniforms is not None
        with full_precision(self.emission.device):
            forward = self.filter(keep=paths or problem.marginals)
            per_slot = self.taken_off + ring.log(forward.normalisers)
            score = per_slot.masked_fill(~self.live, 0).sum(0)
            answer = Answer(self.underflowed(forward) if ring is SCALED else None, {"score": score})
            void = score == -math.inf if answer.unsafe is None else answer.unsafe
            ignored = (~self.live | void)[..., None]
            if paths:
                uniforms = None if problem.uniforms is None else problem.uniforms.permute(2, 0, 1)
                path = self.trace(ring.log(forward.filtered), uniforms).masked_fill(ignored, -1)
                answer.rows["paths"] = path.permute(1, 2, 0)
            if problem.marginals:
                smoothed = self.smooth(forward).masked_fill(ignored, ring.zero)
                if problem.weights is not None:
                    smoothed = ring.times(smoothed, ring.lift(safe_log(problem.weights))[:, None])
                answer.rows["marginals"] = ring.linear(smoothed).transpose(0, 1)
                if problem.counts:
                    answer.sums = self.count(forward, smoothed)
        return answer
