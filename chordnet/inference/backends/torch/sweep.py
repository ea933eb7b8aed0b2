"""The chain's recursions as a loop of torch operations, for any device, structure and semiring."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from chordnet.inference.backends.torch.products import log_matmul
from chordnet.inference.counting import counts
from chordnet.inference.precision import full_precision, to_device, widest
from chordnet.inference.problem import Answer, Problem
from chordnet.inference.semiring import LOG, MAX, SCALED, LogWith, floor, peak, pick

Messages = Float[Tensor, "batch time state"]
_RESCALE_EVERY = 32  # Slots. Rounding would otherwise let the flows drift over a long chain.


class Forward(NamedTuple):
    """Unless the problem keeps its messages, ``predicted`` has only each one's least entry, and ``filtered`` none."""

    filtered: Messages  # P(h[t] | x[:t + 1])
    predicted: Float[Tensor, "batch time-1 state"]  # P(h[t + 1] | x[:t + 1])
    normalisers: Float[Tensor, "batch time"]


class Sweep:
    """One step after another. ``Scan`` replaces the three loops, and keeps everything else."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.ring = LogWith(log_matmul) if problem.ring is LOG else problem.ring
        self.batch, self.time, self.states = problem.log_emission.shape
        self.device = problem.log_emission.device

        self.live = problem.live()
        self.stepping = self.live[:, :-1] & self.live[:, 1:]
        self.first = self.live & ~torch.nn.functional.pad(self.stepping, (1, 0))
        self.last = self.live & ~torch.nn.functional.pad(self.stepping, (0, 1))

        transitions = problem.transitions.factored() if problem.ring is MAX else problem.transitions
        self.balanced, table_tops = transitions.balanced()
        self.transitions = self.balanced.holding([self.ring.lift(table) for table in self.balanced.tables])
        steps = transitions.steps(self.time)
        self.steps = steps.tolist()
        self.steps_on_device = to_device(steps, self.device)
        self.table_tops = table_tops
        self.step_tops = table_tops[:, self.steps_on_device].repeat_interleave(self.batch // problem.sets, 0)

        log_evidence = self._log_evidence()
        self.evidence_tops = peak(log_evidence, -1)
        self.evidence = self.ring.lift(log_evidence.sub_(self.evidence_tops))

    def _log_evidence(self) -> Messages:
        """The start counts as more evidence for a row's first slot, whose prediction is then 1 for every state."""
        problem = self.problem
        log_evidence = problem.log_emission.masked_fill(~self.live[..., None], 0)
        if problem.begins is None:
            log_evidence[:, 0] += problem.log_start
            return log_evidence
        return log_evidence + torch.where(self.first[..., None], problem.log_start[:, None], 0)

    def _by_set(self, tensor: Tensor) -> Tensor:
        return tensor.unflatten(0, (self.problem.sets, -1))

    def _slots(self, tensor: Tensor) -> tuple[Tensor, ...]:
        """Return [batch, time, ...] as a [set, row, ...] for each slot."""
        return self._by_set(tensor).unbind(2)

    def _stacked(self, slots: list[Tensor]) -> Tensor:
        return torch.stack(slots, 2).flatten(0, 1)

    def filter(self) -> Forward:
        ring = self.ring
        keep = self.problem.keeps_messages
        tables = list(zip(*(table.unbind(1) for table in self.transitions.tables)))
        first = self._slots(self.first[..., None])
        filtered: list[Tensor] = []
        predicted: list[Tensor] = []
        normalisers: list[Tensor] = []
        for slot, evidence in enumerate(self._slots(self.evidence)):
            if not slot:
                joint = evidence
                predicted.append(joint if keep else joint[..., :1])  # Only so that there is something to stack.
            else:
                prediction = self.transitions.push(ring, filtered[-1], *tables[self.steps[slot - 1]])
                predicted.append(prediction if keep else prediction.amin(-1, keepdim=True))
                joint = ring.times(prediction, evidence)
                if self.problem.begins is not None:
                    joint = torch.where(first[slot], evidence, joint)
            normalisers.append(ring.sum(joint, -1))
            if not keep:
                filtered.clear()
            filtered.append(ring.over(joint, normalisers[-1]))
        return Forward(self._stacked(filtered), self._stacked(predicted)[:, 1:], self._stacked(normalisers)[..., 0])

    def smooth(self, forward: Forward, entering: Messages) -> Messages:
        """Return the flows, given the weight that enters at each slot. Outside a row, ``filtered`` is zero."""
        ring = self.ring
        backwards = self.transitions.reversed()
        tables = list(zip(*(table.unbind(1) for table in backwards.tables)))
        filtered, predicted, entering_at = map(self._slots, (forward.filtered, forward.predicted, entering))
        stepping = self._slots(self.stepping[..., None])
        flows = [entering_at[-1]]
        for slot in reversed(range(self.time - 1)):
            flow = entering_at[slot]
            for sign, part in ring.signed_parts(flows[-1], self.problem.signed):
                pulled = backwards.push(ring, ring.over(part, predicted[slot]), *tables[self.steps[slot]])
                carried = ring.linear(ring.times(filtered[slot], pulled))
                if self.problem.ragged:
                    carried = carried.where(stepping[slot], 0)
                flow = flow.add(carried, alpha=sign)
            if self.problem.sources is None and slot % _RESCALE_EVERY == _RESCALE_EVERY - 1:
                flow = self._rescaled(flow)
            flows.append(flow)
        return self._stacked(flows[::-1])

    def _rescaled(self, flow: Tensor) -> Tensor:
        weights = self.problem.weights
        total = flow.sum(-1, keepdim=True)
        wanted = 1 if weights is None else self._by_set(weights)[..., None]
        return flow * torch.where(total == 0, 1, wanted / total)

    def trace(self, log_filtered: Messages, ending: Int[Tensor, "batch draw"]) -> Int[Tensor, "batch time draw"]:
        """Walk back from each row's ``ending``, along the best path or by the uniforms."""
        uniforms = self.problem.uniforms
        uniforms_at = [None] * self.time if uniforms is None else self._slots(uniforms.mT)
        messages, last = self._slots(log_filtered), self._slots(self.last[..., None])
        sets = torch.arange(self.problem.sets, device=self.device).view(-1, 1, 1, 1)
        tables = self.steps_on_device.view(-1, 1, 1, 1, 1)
        ending = self._by_set(ending)
        path = [ending]
        for slot in reversed(range(self.time - 1)):
            state = self.problem.transitions.back((sets, tables[slot]), messages[slot], path[-1], uniforms_at[slot])
            path.append(torch.where(last[slot], ending, state) if self.problem.ragged else state)
        return self._stacked(path[::-1])

    @property
    def floor(self) -> float:
        return floor(self.evidence.dtype)

    def _underflowed(self, forward: Forward) -> Bool[Tensor, "batch"]:
        """Flag rows where a term lost from one step's sum could matter beside some prediction of the next."""
        least_prediction = forward.predicted.amin(-1).clamp_max(1).where(self.stepping, 1)
        least = forward.normalisers * torch.nn.functional.pad(least_prediction, (0, 1), value=1)
        return (~(least >= self.floor) & self.live).any(1)

    def _score(self, forward: Forward) -> Float[Tensor, "batch"]:
        wide = widest(self.device)
        by_slot = self.evidence_tops[..., 0].to(wide) + self.ring.log(forward.normalisers)
        return by_slot.where(self.live, 0).sum(1) + self.step_tops.where(self.stepping, 0).sum(1, dtype=wide)

    def _paths(self, forward: Forward, score: Tensor) -> Int[Tensor, "batch draw time"]:
        log_filtered = self.ring.log(forward.filtered)
        uniforms = self.problem.uniforms
        rows = torch.arange(self.batch, device=self.device)
        ends = self.last.byte().argmax(1)
        ending = pick(log_filtered[rows, ends][:, None], None if uniforms is None else uniforms[rows, :, ends])
        has_path = self.live & (score > -torch.inf)[:, None]
        return self.trace(log_filtered, ending).where(has_path[..., None], -1).mT

    def _add_flows(self, forward: Forward, answer: Answer) -> None:
        problem, ring = self.problem, self.ring
        counted = self.live if answer.unsafe is None else self.live & ~answer.unsafe[:, None]
        stepping = (self.stepping & counted[:, 1:])[..., None]
        filtered = forward.filtered.where(counted[..., None], ring.zero)
        predicted = forward.predicted.where(stepping, ring.one)

        entering = ring.linear(filtered).where(self.last[..., None], 0)
        if problem.weights is not None:
            entering = entering * problem.weights[:, None, None]
        if problem.sources is not None:
            entering = entering + problem.sources.where(counted[..., None], 0)
        answer.flows = self.smooth(Forward(filtered, predicted, forward.normalisers), entering)
        if problem.wants_counts:
            leaving = filtered[:, :-1].where(stepping, ring.zero)
            arriving = answer.flows[:, 1:].where(stepping, 0)
            answer.counts = counts(ring, self.transitions, leaving, predicted, arriving, problem.signed)

    def solve(self) -> Answer:
        problem = self.problem
        with full_precision(self.device):
            forward = self.filter()
            answer = Answer(self._score(forward))
            if self.ring is SCALED:
                answer.unsafe = self._underflowed(forward)
            if problem.wants_predictions:
                answer.log_predicted = self.ring.log(forward.predicted) + self.step_tops[..., None]
            if problem.wants_paths:
                answer.paths = self._paths(forward, answer.score)
            if problem.wants_flows:
                self._add_flows(forward, answer)
        return answer


def supports(problem: Problem) -> bool:
    return True


def solve(problem: Problem) -> Answer:
    return Sweep(problem).solve()
