"""Filtering a chain one chunk of evidence at a time."""

from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.chain_inputs import Chain, Emission, Lengths, as_lengths, checked
from chordnet.inference.chain_operators import FILTER
from chordnet.inference.precision import to_device, widest
from chordnet.inference.transitions import Transitions


class Filtered(NamedTuple):
    """The first two fields cover one chunk, and the rest cover all the evidence so far."""

    log_filtered: Float[Tensor, "batch time state"]  # log P(h[t] | x[:t + 1]), and -inf past a row's length.
    log_normalisers: Float[Tensor, "batch time"]  # log P(x[t] | x[:t]), and 0 past a row's length.
    log_likelihood: Float[Tensor, "batch"]
    log_last: Float[Tensor, "batch state"]  # The message of each row's last slot.
    slots: Int[Tensor, "#batch"]  # How many each row has seen; one number, until lengths are given.
    wide_likelihood: Float[Tensor, "batch"]  # In double precision, since a long stream would lose its small terms.


def started(chain: Chain) -> Filtered:
    log_filtered, normalisers = FILTER(False, *chain)
    total = normalisers.sum(1, dtype=widest(normalisers.device))
    return _result(chain, log_filtered, normalisers, total, _slots(chain))


def resumed(before: Filtered, transitions: Transitions, log_emission: Emission, lengths: Lengths) -> Filtered:
    """The last slot so far comes first again, with its message as the start and with no more evidence."""
    if log_emission.ndim != 3:
        raise ChordnetError(f"log_emission must be [batch, time, state], not {list(log_emission.shape)}")
    batch, time, _ = log_emission.shape
    lengths = as_lengths(lengths, batch)
    evidence = torch.nn.functional.pad(log_emission, (0, 0, 1, 0))
    transitions = _continued(transitions, before.slots, time)
    chain = checked(before.log_last, transitions, evidence, None if lengths is None else lengths + 1)
    log_filtered, normalisers = FILTER(False, *chain)
    total = before.wide_likelihood + normalisers[:, 1:].sum(1, dtype=before.wide_likelihood.dtype)
    total = total.where(total != -torch.inf, total.detach())  # An impossible row has no gradient.

    seen = before.slots
    more = _slots(chain) - 1
    if seen.device != more.device:
        seen, more = to_device(seen, evidence.device), to_device(more, evidence.device)
    whole = _result(chain, log_filtered, normalisers, total, seen + more)
    return whole._replace(log_filtered=log_filtered[:, 1:], log_normalisers=normalisers[:, 1:])


def _slots(chain: Chain) -> Int[Tensor, "#batch"]:
    if chain.lengths is None:
        return torch.full((1,), chain.log_emission.shape[1], device="cpu")
    return chain.lengths


def _result(chain: Chain, log_filtered: Tensor, normalisers: Tensor, total: Tensor, slots: Tensor) -> Filtered:
    rows = torch.arange(len(log_filtered), device=log_filtered.device)
    log_last = log_filtered[rows, to_device(_slots(chain), rows.device) - 1]
    return Filtered(log_filtered, normalisers, total.to(normalisers.dtype), log_last, slots, total)


def _continued(transitions: Transitions, slots: Int[Tensor, "#batch"], time: int) -> Transitions:
    """Return transitions whose first step is the one out of the last of so many slots."""
    schedule = transitions.schedule
    by_row = len(transitions.leading) == 2
    if transitions.count == 1 or (by_row and schedule is None):
        return transitions
    if schedule is None:
        schedule = torch.arange(transitions.count, device="cpu")
    period = len(schedule)
    places = (slots[:, None] - 1 + torch.arange(min(period, max(time, 1)), device=slots.device)) % period
    order = to_device(schedule, slots.device)[places]
    if len(slots) == 1 and slots.is_cpu:
        return transitions.of(transitions.tables, order[0])
    # The rows may have got to different places in the schedule, so each takes its own tables.
    order = to_device(order, transitions.tables[0].device)
    if by_row:
        rows = torch.arange(len(transitions.tables[0]), device=order.device)[:, None]
        tables = [table[rows, order] for table in transitions.tables]
    else:
        tables = [table[order] for table in transitions.tables]
    return transitions.of(tables, torch.arange(order.shape[1], device="cpu"))
