"""Entropy and KL divergence, from the expected log-weight of a path.

A path's log-weight is a sum of table entries, so its expectation is each entry times its expected uses. The uses
are kept as logarithms, since one that is merely tiny must still make a divergence infinite where it is forbidden.
"""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.chain_inputs import Chain
from chordnet.inference.chain_operators import FILTER, POSTERIOR
from chordnet.inference.counting import Groups
from chordnet.inference.log_matmul import log_ring
from chordnet.inference.precision import to_device, widest, working_type
from chordnet.inference.problem import live_slots
from chordnet.inference.semiring import LOG
from chordnet.inference.transitions import Dense, Transitions

ByRow = Float[Tensor, "batch"]


class _Uses(NamedTuple):
    """For each row, the log of how often a path is expected to use each of the chain's numbers."""

    log_likelihood: ByRow
    log_marginals: Float[Tensor, "batch time state"]
    tables: list[Tensor]  # Each [batch, group, ...], for the factored tables.
    groups: Groups


def entropy(chain: Chain) -> ByRow:
    wide = chain.to(widest(chain.log_emission.device))
    uses = _uses(wide)
    return _finished(_cross_entropy(uses, wide, uses.log_likelihood), uses).to(chain.log_emission.dtype)


def kl_divergence(first: Chain, second: Chain) -> ByRow:
    if first.log_emission.shape != second.log_emission.shape:
        shapes = f"{list(first.log_emission.shape)} and {list(second.log_emission.shape)}"
        raise ChordnetError(f"the two chains must have evidence of one shape, not {shapes}")
    dtype = working_type(first.log_emission, second.log_emission)
    wide = widest(first.log_emission.device)
    first, second = _aligned(first.to(wide), second.to(wide))
    uses = _uses(first)
    (second_likelihood,) = POSTERIOR(False, False, *second)
    divergence = _cross_entropy(uses, second, second_likelihood) - _cross_entropy(uses, first, uses.log_likelihood)
    return _finished(divergence, uses).to(dtype)


def _finished(nats: ByRow, uses: _Uses) -> ByRow:
    """Rounding may leave a little below 0. That is put right in the value alone, so the derivatives stay whole."""
    nats = nats.where(uses.log_likelihood != -math.inf, 0)
    return nats - nats.detach().clamp_max(0)


def _uses(chain: Chain) -> _Uses:
    batch, time, _ = chain.log_emission.shape
    forwards, normalisers, backwards, _ = FILTER(True, *chain)
    live = live_slots(chain.log_emission, chain.lengths)[..., None]
    both = LOG.over(forwards + backwards, chain.log_emission.where(live, 0))
    totals = LOG.sum(both, -1)

    possible = totals[:, 1:] != -math.inf
    after = (backwards[:, 1:] - totals[:, 1:] - normalisers[:, 1:, None]).where(possible, -math.inf)
    factored = chain.transitions.factored()
    groups = Groups.of(factored, time)
    tables = groups.chosen(factored.tables)
    # One more step, which carries nothing, keeps the sums from being empty where there is only one slot.
    before = forwards
    after = torch.nn.functional.pad(after, (0, 0, 0, 1), value=-math.inf)
    before, after = (groups.gathered(messages, batch, -math.inf) for messages in (before, after))
    slopes = factored.factor_slopes(log_ring(chain.backend), before, after, *tables)
    table_uses = [slope + table for slope, table in zip(slopes, tables)]
    return _Uses(normalisers.sum(1), LOG.over(both, totals), table_uses, groups)


def _cross_entropy(uses: _Uses, chain: Chain, log_likelihood: ByRow) -> ByRow:
    """Return the expectation of -log P(h | x) under ``chain``, for paths h that have these uses."""
    tables = uses.groups.chosen(chain.transitions.factored().tables)
    pairs = [(uses.log_marginals[:, 0], chain.log_start), (uses.log_marginals, chain.log_emission)]
    nats = log_likelihood
    forbidden = torch.zeros_like(nats, dtype=torch.bool)
    for log_uses, log_weight in [*pairs, *zip(uses.tables, tables)]:
        used, ruled_out = log_uses > -math.inf, log_weight == -math.inf
        terms = log_uses.where(used, -math.inf).exp() * log_weight.where(used & ~ruled_out, 0)
        nats = nats - terms.flatten(1).sum(1)
        forbidden = forbidden | (used & ruled_out).flatten(1).any(1)
    return nats.where(~forbidden | nats.isnan(), math.inf)


def _aligned(first: Chain, second: Chain) -> tuple[Chain, Chain]:
    """Return the chains with one structure and one schedule, so that their tables match entry for entry."""
    time = first.log_emission.shape[1]
    a = first.transitions
    b = second.transitions
    if a.name != b.name or a.tables[0].shape[2:] != b.tables[0].shape[2:]:
        a, b = Dense.of([a.dense()], a.schedule), Dense.of([b.dense()], b.schedule)
    if b.count == 1:
        b = _on_schedule_of(a, b)
    elif a.count == 1:
        a = _on_schedule_of(b, a)
    elif a.count != b.count or a.schedule is not None or b.schedule is not None:
        a, b = _by_step(a, time), _by_step(b, time)
    return first.changed(first.log_start, a, first.log_emission), second.changed(
        second.log_start, b, second.log_emission
    )


def _on_schedule_of(other: Transitions, single: Transitions) -> Transitions:
    return single.of([table.expand(-1, other.count, *table.shape[2:]) for table in single.tables], other.schedule)


def _by_step(transitions: Transitions, time: int) -> Transitions:
    steps = to_device(transitions.steps(max(time, 2)), transitions.tables[0].device)
    return transitions.of([table[:, steps] for table in transitions.tables], None)
