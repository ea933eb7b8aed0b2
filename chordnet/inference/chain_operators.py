"""The chain's five operators. Each takes its own options first, and then the fields of a ``Chain``."""

import math
from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import backends, exactness, literal
from chordnet.inference.chain_inputs import PARAMETERS, Chain
from chordnet.inference.precision import to_device
from chordnet.inference.problem import Answer, Problem, live_slots
from chordnet.inference.registration import Arguments, Cotangents, Operator, pull_back
from chordnet.inference.semiring import LOG, MAX, SCALED, Semiring

Messages = Float[Tensor, "batch time state"]
_FIELDS = len(Chain._fields)


def _split(arguments: Arguments) -> tuple[Any, Chain]:
    return arguments[:-_FIELDS], Chain(*arguments[-_FIELDS:])


class _Posed:
    """A chain whose schedule and lengths have been checked, or will be at the one stop for a device."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.transitions = chain.transitions
        self.backend = chain.backend or backends.current()
        self.faults: list[exactness.Fault] = []
        self.lengths = None if chain.lengths is None else self._checked_lengths(chain.lengths)
        schedule = chain.schedule
        count = self.transitions.count
        if schedule is not None and len(schedule) and not 0 <= schedule.numpy().min() <= schedule.numpy().max() < count:
            raise ChordnetError(f"the schedule must name tables from 0 to {count - 1}")

    def _checked_lengths(self, lengths: Tensor) -> Tensor | None:
        time = self.chain.log_emission.shape[1]
        device = self.chain.log_emission.device
        message = f"lengths must be between 1 and {time}"
        if lengths.device == device and not lengths.is_cpu:
            clamped = lengths.clamp(1, time)
            self.faults.append((clamped != lengths, message))
            return clamped
        values = lengths.numpy(force=True)
        shortest = values.min(initial=time)
        if shortest < 1 or values.max(initial=1) > time:
            raise ChordnetError(message)
        return None if shortest == time else to_device(lengths, device)

    def problem(self, ring: Semiring = SCALED, **wanted: Any) -> Problem:
        start, emission = self.chain.log_start, self.chain.log_emission
        return Problem(start, self.transitions, emission, ring, emission.dtype, self.lengths, **wanted)

    def solve(self, *problems: Problem) -> list[Answer]:
        return exactness.solve(problems, self.backend, self.faults)

    def typed(self, *outputs: Tensor) -> list[Tensor]:
        dtype = self.chain.log_emission.dtype
        return [output if output.dtype == dtype else output.to(dtype) for output in outputs]


class _OverChain(Operator):
    def compute(self, *arguments: Any) -> list[Tensor]:
        options, chain = _split(arguments)
        if not chain.log_emission.shape[0]:
            return [output.zero_() for output in self.shapes(*arguments)]
        return self.answer(_Posed(chain), *options)

    def answer(self, posed: _Posed, *options: Any) -> list[Tensor]:
        raise NotImplementedError

    def returns_counts(self, *options: Any) -> bool:
        return False

    def batched(self, size: int, axes: Arguments, arguments: Arguments) -> list[Tensor]:
        """Fold vmap's axis into the rows, and into the sets of tables."""
        options, chain = _split(arguments)
        chain_axes: Any
        option_axes, chain_axes = _split(axes)
        if chain_axes.schedule is not None:
            return super().batched(size, axes, arguments)

        def folded(value: Any, axis: Any) -> Any:
            if isinstance(value, list):
                return [folded(*pair) for pair in zip(value, axis)]
            return _axis_first(value, axis, size).flatten(0, 1) if isinstance(value, Tensor) else value

        emission = _axis_first(chain.log_emission, chain_axes.log_emission, size)
        start = _axis_first(chain.log_start, chain_axes.log_start, size).expand(-1, emission.shape[1], -1)
        one_set = all(axis is None for axis in chain_axes.tables) and len(chain.tables[0]) == 1
        shares_tables = one_set and not self.returns_counts(*options)
        whole = chain._replace(
            log_start=start.flatten(0, 1),
            tables=chain.tables if shares_tables else folded(chain.tables, chain_axes.tables),
            log_emission=emission.flatten(0, 1),
            lengths=folded(chain.lengths, chain_axes.lengths),
        )
        outputs = self(*folded(list(options), option_axes), *whole)
        return [output.unflatten(0, (size, -1)) for output in outputs]


def _axis_first(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def _empty_like(*tensors: Tensor) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in tensors]


def _by_argument(options: Arguments, chain: Chain, start: Tensor, emission: Tensor, *tables: Tensor) -> list[Any]:
    """Lay out a chain's gradients as an operator's arguments are."""
    start = start.sum_to_size(chain.log_start.shape)
    return [*[None] * len(options), start, list(tables) or None, emission, None, None, None, None]


class _Posterior(_OverChain):
    """Gives the score, then the marginals if asked, and then the expected counts of each table if asked too."""

    name = "chain_posterior"
    parameters = f"bool marginals, bool counts, {PARAMETERS}"
    saved_outputs = slice(1, None)

    def answer(self, posed: _Posed, *options: Any) -> list[Tensor]:
        marginals, counts = options
        (answer,) = posed.solve(posed.problem(wants_flows=marginals, wants_counts=counts))
        outputs = [answer.score] if answer.flows is None else [answer.score, answer.flows, *answer.counts]
        return posed.typed(*outputs)

    def returns_counts(self, *options: Any) -> bool:
        return options[1]

    def shapes(self, *arguments: Any) -> list[Tensor]:
        (marginals, counts), chain = _split(arguments)
        score = chain.log_emission.new_empty(chain.log_emission.shape[0])
        return [score, *_empty_like(*[chain.log_emission] * marginals, *chain.tables * counts)]

    def literal(self, *arguments: Any) -> list[Tensor]:
        (marginals, counts), chain = _split(arguments)
        score = literal.score(chain)
        if not marginals:
            return [score]
        _, *flows = FLOWS.literal(torch.ones_like(score), None, None, counts, [], *chain)
        return [score, *flows]

    def gradient(self, arguments: Arguments, outputs: list[Tensor], cotangents: Cotangents, wanted: Arguments) -> Any:
        if any(cotangent is not None for cotangent in cotangents[2:]):
            return super().gradient(arguments, outputs, cotangents, wanted)
        options, chain = _split(arguments)
        counts = any(_split(wanted)[1].tables)
        weights = cotangents[0]
        if len(cotangents) == 1 or cotangents[1] is None:
            known = [output.detach() for output in outputs]
            return _by_argument(options, chain, *FLOWS(weights, None, None, counts, known, *chain))
        # The marginals are the softmax of the two directions' messages, less the evidence that both include.
        weighted = outputs[0] * cotangents[1]
        sources = torch.addcmul(weighted, outputs[0], weighted.sum(-1, keepdim=True), value=-1)
        start, emission, *tables = FLOWS(weights, sources, sources, counts, [], *chain)
        return _by_argument(options, chain, start, emission - sources, *tables)


class _Flows(_OverChain):
    """Gives the gradient by each row's start, by the evidence and, if asked, by each table.

    It is the gradient of the scores times ``weights``, plus ``literal.log_joint`` in each direction times that
    direction's sources. ``known`` may hold the marginals and the counts, if they have been found already.
    """

    name = "chain_flows"
    parameters = f"Tensor? weights, Tensor? forwards, Tensor? backwards, bool counts, Tensor[] known, {PARAMETERS}"

    def answer(self, posed: _Posed, *options: Any) -> list[Tensor]:
        weights, forwards, backwards, counts, known = options
        emission = posed.chain.log_emission
        if known and (scaled := _scaled(weights, known, counts)):
            return [scaled[0][:, 0].clone(), *scaled]

        nothing = emission.new_zeros(len(emission))
        forward = posed.problem(wants_flows=True, wants_counts=counts, sources=forwards)
        forward.weights = nothing if weights is None else weights
        problems = [forward]
        if backwards is not None:
            problems.append(replace(forward, weights=nothing, sources=backwards).reversed())
        answer, *others = posed.solve(*problems)
        assert answer.flows is not None
        start = answer.flows[:, 0].clone()
        for problem, other in zip(problems[1:], others):
            assert other.flows is not None
            answer.flows += other.flows.flip(1)
            if counts:
                turned = problem.transitions.holding(other.counts).reversed().tables
                answer.counts = tuple(total + more for total, more in zip(answer.counts, turned))
        return posed.typed(start, answer.flows, *answer.counts)

    def returns_counts(self, *options: Any) -> bool:
        return options[3]

    def shapes(self, *arguments: Any) -> list[Tensor]:
        (*_, counts, _), chain = _split(arguments)
        return _empty_like(chain.log_emission[:, 0], chain.log_emission, *chain.tables * counts)

    def literal(self, *arguments: Any) -> list[Tensor]:
        (weights, forwards, backwards, counts, _), chain = _split(arguments)
        chain = chain._replace(log_start=chain.log_start.expand(len(chain.log_emission), -1))

        def scores_and_messages(*fields: Any) -> list[Any]:
            varied = Chain(*fields)
            dtype = chain.log_emission.dtype
            return [
                None if weights is None else literal.score(varied),
                None if forwards is None else literal.log_joint(varied).to(dtype),
                None if backwards is None else literal.log_joint(varied, backwards=True).to(dtype),
            ]

        wanted = (True, counts, True, False, False, False, False)
        gradients = Chain(*pull_back(scores_and_messages, chain, (weights, forwards, backwards), wanted))
        return [gradients.log_start, gradients.log_emission, *gradients.tables * counts]


def _scaled(weights: Tensor, known: list[Tensor], counts: bool) -> list[Tensor] | None:
    """Return the known marginals and counts under the weights, unless rows that share tables weigh differently."""
    marginals, *tables = known
    flows = marginals * weights[:, None, None]
    if not counts:
        return [flows]
    if not tables:
        return None
    by_set = weights.unflatten(0, (len(tables[0]), -1))
    if by_set.shape[1] > 1 and not (weights.is_cpu and (by_set == by_set[:, :1]).all()):
        return None
    return [flows, *(table * by_set[:, 0].view(-1, *[1] * (table.ndim - 1)) for table in tables)]


class _Filter(_OverChain):
    """Gives log P(h[t] | x[:t + 1]) and log P(x[t] | x[:t]); and, if asked, the same from the other end."""

    name = "chain_filter"
    parameters = f"bool backwards, {PARAMETERS}"
    saved_outputs = slice(None, None, 2)

    def answer(self, posed: _Posed, *options: Any) -> list[Tensor]:
        forward = posed.problem(wants_predictions=True)
        problems = [forward, forward.reversed()] if options[0] else [forward]
        forwards, *others = map(_filtered, problems, posed.solve(*problems))
        return [*forwards, *(output.flip(1) for backwards in others for output in backwards)]

    def shapes(self, *arguments: Any) -> list[Tensor]:
        (backwards,), chain = _split(arguments)
        return _empty_like(*[chain.log_emission, chain.log_emission[..., 0]] * (1 + backwards))

    def literal(self, *arguments: Any) -> list[Tensor]:
        (both,), chain = _split(arguments)
        live = live_slots(chain.log_emission, chain.lengths)
        outputs = []
        for backwards in [False, True][: 1 + both]:
            log_joint = literal.log_joint(chain, backwards)
            totals = LOG.sum(log_joint, -1)
            so_far = totals[..., 0].where(live, 0)
            normalisers = LOG.over(so_far, _shifted(so_far, later=backwards)).where(live, 0)
            outputs += [LOG.over(log_joint, totals).where(log_joint != -math.inf, -math.inf), normalisers]
        return [output.to(chain.log_emission.dtype) for output in outputs]

    def gradient(self, arguments: Arguments, outputs: list[Tensor], cotangents: Cotangents, wanted: Arguments) -> Any:
        options, chain = _split(arguments)
        live = live_slots(chain.log_emission, chain.lengths)
        forwards = _sources(outputs[0], cotangents[0], cotangents[1], live, backwards=False)
        backwards = _sources(outputs[1], cotangents[2], cotangents[3], live, backwards=True) if options[0] else None
        counts = any(_split(wanted)[1].tables)
        return _by_argument(options, chain, *FLOWS(None, forwards, backwards, counts, [], *chain))


def _filtered(problem: Problem, answer: Answer) -> tuple[Messages, Float[Tensor, "batch time"]]:
    """The evidence is added here, as a logarithm, so that a state that it all but rules out keeps its exact weight."""
    assert answer.log_predicted is not None
    live = problem.live()
    dtype = problem.log_emission.dtype
    stepped = torch.nn.functional.pad(live[:, :-1], (1, 0))
    log_predicted = torch.nn.functional.pad(answer.log_predicted.to(dtype), (0, 0, 1, 0))
    log_joint = log_predicted.where(stepped[..., None], problem.log_start[:, None]) + problem.log_emission
    log_joint = log_joint.where(live[..., None], -math.inf)
    normalisers = problem.ring.sum(log_joint, -1) if problem.ring is MAX else log_joint.logsumexp(-1, keepdim=True)
    return LOG.over(log_joint, normalisers), normalisers[..., 0].where(live, 0)


def _shifted(values: Float[Tensor, "batch time"], later: bool) -> Float[Tensor, "batch time"]:
    """Return the value of the slot before each, or of the one after it, and 0 where there is none."""
    if later:
        return torch.nn.functional.pad(values[:, 1:], (0, 1))
    return torch.nn.functional.pad(values[:, :-1], (1, 0))


def _sources(
    log_filtered: Messages, of_filtered: Tensor | None, of_normalisers: Tensor | None, live: Tensor, backwards: bool
) -> Messages:
    """Turn the cotangents of the normalised messages and their normalisers into one of the unnormalised messages."""
    sources = torch.zeros_like(log_filtered)
    if of_filtered is not None:
        sources = of_filtered.where(log_filtered != -math.inf, 0)
    of_totals = -sources.sum(-1)
    if of_normalisers is not None:
        of_normalisers = of_normalisers.where(live, 0)
        of_totals = of_totals + (of_normalisers - _shifted(of_normalisers, later=not backwards))
    return torch.addcmul(sources, log_filtered.exp(), of_totals[..., None])


class _Viterbi(_OverChain):
    """Gives the best path and its score; and, if asked, each state's best score so far, less the slot's best."""

    name = "chain_viterbi"
    parameters = f"bool messages, {PARAMETERS}"

    def answer(self, posed: _Posed, *options: Any) -> list[Tensor]:
        problem = posed.problem(MAX, wants_predictions=options[0])
        (answer,) = posed.solve(problem)
        assert answer.paths is not None
        outputs = [answer.paths.squeeze(1), *posed.typed(answer.score)]
        return [*outputs, _filtered(problem, answer)[0]] if options[0] else outputs

    def shapes(self, *arguments: Any) -> list[Tensor]:
        (messages,), chain = _split(arguments)
        emission = chain.log_emission
        path = emission.new_empty(emission.shape[:2], dtype=torch.long)
        return [path, emission.new_empty(emission.shape[0]), *_empty_like(*[emission] * messages)]


class _Sample(_OverChain):
    """Gives the path that inverts the posterior's distribution functions at each row of uniform numbers."""

    name = "chain_sample"
    parameters = f"Tensor uniforms, {PARAMETERS}"

    def answer(self, posed: _Posed, *options: Any) -> list[Tensor]:
        (answer,) = posed.solve(posed.problem(uniforms=options[0]))
        assert answer.paths is not None
        return [answer.paths]

    def shapes(self, *arguments: Any) -> list[Tensor]:
        uniforms = arguments[0]
        return [uniforms.new_empty(uniforms.shape, dtype=torch.long)]


POSTERIOR = _Posterior()
FLOWS = _Flows()
FILTER = _Filter()
VITERBI = _Viterbi()
SAMPLE = _Sample()
