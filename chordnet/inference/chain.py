"""Exact inference on a chain of hidden states.

Every function takes ``log_start``, ``log_transition`` and ``log_emission`` [batch, time, state], and optionally the
``lengths`` of the rows, past which the evidence is not read. ``log_start`` is [state] or [batch, state].
``log_transition[i, j]`` is log P(h[t + 1] = j | h[t] = i). It may also be [table, state, state], to take the tables
in turn; or [batch, time - 1 or 1, state, state], for each row and step; or any of the structures in ``transitions``.

An impossible row has log-likelihood -inf, marginals and gradients of 0, and paths of -1, as do the slots past a row's
length. A row that a NaN reaches has NaN for its numbers, and -1 for its best path.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import best_paths as k_best
from chordnet.inference import filtering, information, literal
from chordnet.inference.backends import using
from chordnet.inference.chain_inputs import Chain, Emission, Lengths, Start, Transition, as_transitions, checked
from chordnet.inference.chain_operators import POSTERIOR, SAMPLE, VITERBI
from chordnet.inference.filtering import Filtered
from chordnet.inference.precision import uniform_numbers
from chordnet.inference.registration import may_differentiate, needs_gradient

__all__ = [
    "BestPath",
    "BestPaths",
    "Counts",
    "Filtered",
    "best_paths",
    "entropy",
    "expected_counts",
    "filter",
    "kl_divergence",
    "log_likelihood",
    "marginals",
    "sample",
    "using",
    "viterbi",
]


class Counts(NamedTuple):
    """What an E-step needs. ``start`` and ``transition`` are shaped as the inputs; a structure gives a tuple."""

    log_likelihood: Float[Tensor, "batch"]
    start: Float[Tensor, "*batch state"]
    transition: Tensor | tuple[Tensor, ...]
    marginals: Float[Tensor, "batch time state"]


class BestPath(NamedTuple):
    """The likeliest states of each row, and the log-weight of that path."""

    path: Int[Tensor, "batch time"]
    score: Float[Tensor, "batch"]


class BestPaths(NamedTuple):
    """The likeliest paths of each row, best first, and their log-weights."""

    paths: Int[Tensor, "batch k time"]
    scores: Float[Tensor, "batch k"]


def log_likelihood(
    log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None
) -> Float[Tensor, "batch"]:
    """Return log P(x) for each row. Its gradient is the expected counts. Takes O(time * state**2) if dense."""
    chain = checked(log_start, log_transition, log_emission, lengths)
    if not needs_gradient(chain.tensors) or torch.compiler.is_exporting():
        return POSTERIOR(False, False, *chain)[0]
    # The gradient is best found now, while the messages are at hand. Counts of shared tables are of use later only
    # if the loss weighs every row alike. Nearly all do, but to find that out would stop a card.
    counts = needs_gradient(chain.tables)
    early = log_emission.is_cpu or not counts or len(chain.tables[0]) == len(log_emission)
    return POSTERIOR(early, early and counts, *chain)[0]


def marginals(
    log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None
) -> Float[Tensor, "batch time state"]:
    """Return P(h[t] | x), as probabilities. Their gradient takes two more passes, and O(time * state) memory."""
    return POSTERIOR(True, False, *checked(log_start, log_transition, log_emission, lengths))[1]


def expected_counts(
    log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None
) -> Counts:
    """Return the E-step: how often each start and each transition is expected to be used.

    Counts are summed over the rows that share a start or a table.
    """
    transitions = as_transitions(log_transition)
    score, posterior, *tables = POSTERIOR(True, True, *checked(log_start, transitions, log_emission, lengths))
    start = posterior[:, 0].sum_to_size(log_start.shape)
    if not transitions.count:
        tables = [table[:, :0] for table in tables]
    if isinstance(log_transition, Tensor):
        return Counts(score, start, tables[0].reshape(log_transition.shape), posterior)
    as_given = [table.reshape(given.shape) for table, given in zip(tables, transitions.tables)]
    return Counts(score, start, tuple(as_given), posterior)


def filter(
    log_start: Start | Filtered, log_transition: Transition, log_emission: Emission, lengths: Lengths = None
) -> Filtered:
    """Return what is known of each slot's state from the evidence up to it.

    To go on with the next chunk of evidence, pass the result as ``log_start``. A row then takes a step into each of
    the chunk's slots, and may have a length of 0. Tables by position go on from where the row had got to; tables for
    each row belong to the chunk, and so are [batch, time or 1, ...].
    """
    if isinstance(log_start, Filtered):
        return filtering.resumed(log_start, as_transitions(log_transition), log_emission, lengths)
    return filtering.started(checked(log_start, log_transition, log_emission, lengths))


def entropy(
    log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None
) -> Float[Tensor, "batch"]:
    """Return the entropy of P(h | x) over whole paths, in nats, and 0 for an impossible row."""
    return information.entropy(checked(log_start, log_transition, log_emission, lengths))


def kl_divergence(
    p: tuple[Start, Transition, Emission], q: tuple[Start, Transition, Emission], lengths: Lengths = None
) -> Float[Tensor, "batch"]:
    """Return KL(p || q) between two posteriors over paths, each given as (log_start, log_transition, log_emission).

    It is inf where q rules out a path that p allows, and 0 where p is impossible. The structures may differ.
    """
    return information.kl_divergence(checked(*p, lengths), checked(*q, lengths))


def viterbi(log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None) -> BestPath:
    """Return the most probable path of each row, and its log P(h, x)."""
    chain = checked(log_start, log_transition, log_emission, lengths)
    if not may_differentiate(chain.tensors):
        path, score = VITERBI(False, *chain)
        return BestPath(path, score)
    path, score = VITERBI(False, *chain.detached())
    return BestPath(path, _differentiable_scores(chain, path[:, None], score[:, None])[:, 0])


def best_paths(
    log_start: Start, log_transition: Transition, log_emission: Emission, lengths: Lengths = None, *, k: int = 5
) -> BestPaths:
    """Return each row's k most probable paths and their log P(h, x), best first. Takes k times as long as Viterbi.

    Where a row has fewer, the rest are paths of -1 with scores of -inf.
    """
    if k < 1:
        raise ChordnetError(f"ask for one or more paths, not {k}")
    chain = checked(log_start, log_transition, log_emission, lengths)
    paths, scores = k_best.best_paths(chain.detached(), k)
    if may_differentiate(chain.tensors):
        scores = _differentiable_scores(chain, paths, scores)
    return BestPaths(paths, scores)


def _differentiable_scores(chain: Chain, paths: Tensor, scores: Tensor) -> Tensor:
    return literal.path_scores(chain, paths).where(~scores.isnan(), scores)


def sample(
    log_start: Start,
    log_transition: Transition,
    log_emission: Emission,
    lengths: Lengths = None,
    *,
    draws: int = 1,
    generator: torch.Generator | None = None,
) -> Int[Tensor, "batch draw time"]:
    """Return paths drawn from P(h | x). A generator on the CPU serves tensors on any device. NaN is an error."""
    chain = checked(log_start, log_transition, log_emission, lengths)
    if may_differentiate(chain.tensors):
        chain = chain.detached()
    batch, time, _ = log_emission.shape
    return SAMPLE(uniform_numbers((batch, draws, time), chain.log_emission, generator), *chain)[0]
