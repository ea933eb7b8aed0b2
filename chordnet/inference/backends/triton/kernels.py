"""The chain's three recursions, each as one kernel for every structure and semiring.

A *lane* is one chunk of one row's slots, or one copy of that: a chunk is swept once from each state to find its
matrix, and walked once for each draw. A program takes a few neighbouring lanes. An argument of None is compiled out.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from chordnet.inference.backends.triton.arithmetic import INFINITY, exp, lift, linear, log, over, peak, times, total
from chordnet.inference.backends.triton.steps import places, row_of, step

_RESCALE_EVERY = tl.constexpr(32)  # Slots. Rounding would otherwise let the flows drift over a long chain.
# One compiled kernel serves any value of these, and so the one that was checked is the one that runs.
_SIZES = ["batch", "time", "chunk_slots", "copies", "sharing", "set_rows", "count", "period", "row_step", "chunk_step"]


class _Lanes(NamedTuple):
    """Each field is [lane, 1]. A lane takes the slots from ``low`` up to ``high``, and none if it is spare."""

    real: tl.tensor
    row: tl.tensor
    chunk: tl.tensor
    copy: tl.tensor
    low: tl.tensor
    high: tl.tensor
    length: tl.tensor


@triton.jit
def _lanes(
    begins: tl.tensor,
    lengths: tl.tensor,
    batch: tl.tensor,
    time: tl.tensor,
    chunk_slots: tl.tensor,
    copies: tl.tensor,
    sharing: tl.tensor,
    layout: tl.constexpr,
) -> tl.tensor:
    """Lanes run over chunks, then rows, then copies. A program stays within a run of ``sharing`` of them."""
    programs = (sharing + layout.lanes - 1) // layout.lanes
    program = tl.program_id(0)
    within = program % programs * layout.lanes + tl.arange(0, layout.lanes)[:, None]
    lane = program // programs * sharing + tl.minimum(within, sharing - 1)
    row = (lane // copies % batch).to(tl.int64)
    chunk = lane // copies // batch
    low = chunk * chunk_slots
    length = time + 0 * low if lengths is None else tl.load(lengths + row).to(tl.int32)
    high = tl.where(within < sharing, tl.minimum(low + chunk_slots, length), 0)
    if begins is not None:
        low = tl.maximum(low, tl.load(begins + row).to(tl.int32))
    return _Lanes(within < sharing, row, chunk, lane % copies, low, high, length)


@triton.jit
def _table(schedule: tl.tensor, period: tl.tensor, slot: tl.tensor) -> tl.tensor:
    return slot % period if schedule is None else tl.load(schedule + slot % period)


@triton.jit(do_not_specialize=_SIZES)
def filter_kernel(  # noqa: PLR0915  # Its messages stay in registers from the first slot to the last.
    log_start: tl.tensor,
    log_emission: tl.tensor,
    tables: tl.tuple,
    table_tops: tl.tensor,
    scores: tl.tensor,
    unsafe: tl.tensor,
    filtered: tl.tensor,
    predicted: tl.tensor,
    transfers: tl.tensor,
    row_step: tl.tensor,
    chunk_step: tl.tensor,
    schedule: tl.tensor,
    begins: tl.tensor,
    lengths: tl.tensor,
    batch: tl.tensor,
    time: tl.tensor,
    chunk_slots: tl.tensor,
    copies: tl.tensor,
    sharing: tl.tensor,
    set_rows: tl.tensor,
    count: tl.tensor,
    period: tl.tensor,
    layout: tl.constexpr,
) -> None:
    """Sweep forwards from ``log_start``, and leave the chunk's share of the score in ``scores`` [row, chunk].

    If ``transfers`` [row, chunk, from, to] is given, start from each state instead, and leave there the log-weight of
    reaching each state in the next chunk's first slot.
    """
    states: tl.constexpr = layout.keys * layout.functions
    lanes = _lanes(begins, lengths, batch, time, chunk_slots, copies, sharing, layout)
    state, exists = places(layout)
    first_table = tl.min(lanes.row // set_rows) * count
    first_slot = tl.min(lanes.low)
    slots = tl.max(lanes.high - lanes.low)
    swept = lanes.low < lanes.high

    # The start counts as more evidence for the first slot, so that no scale has to hold them both.
    emission = log_emission + lanes.row * time * states
    upcoming = tl.load(emission + lanes.low.to(tl.int64) * states + state, swept & exists, -INFINITY)
    if transfers is None:
        upcoming += tl.load(log_start + lanes.row * row_step + lanes.chunk * chunk_step + state, exists, 0)
        checked = swept
    else:
        upcoming = tl.where(state == lanes.copy, upcoming, -INFINITY)
        checked = tl.max(upcoming, 1)[:, None] > -INFINITY

    prediction = tl.full(upcoming.shape, layout.one, upcoming.dtype)
    score = tl.full((layout.lanes, 1), 0, tl.float64)
    least = tl.full(upcoming.shape, 1, upcoming.dtype)
    done = 0
    while done < slots:
        slot = (lanes.low + done).to(tl.int64)
        live = slot < lanes.high
        stepping = live & (slot + 1 < lanes.length)
        index = first_table + _table(schedule, period, first_slot + done)
        table_top = tl.load(table_tops + index)
        evidence = upcoming
        upcoming = tl.load(emission + (slot + 1) * states + state, (slot + 1 < lanes.high) & exists, -INFINITY)

        top = peak(evidence, 1)[:, None]
        joint = times(prediction, lift(evidence - top, layout), layout)
        normaliser = total(joint, 1, layout)[:, None]
        message = over(joint, normaliser, layout)
        pushed = step(message, tables, index, layout)
        prediction = tl.where(stepping, pushed, prediction)

        score += tl.where(live, top.to(tl.float64) + log(normaliser, layout), 0) + tl.where(stepping, table_top, 0)
        if layout.ring == "scaled":
            smallest = normaliser * tl.where(stepping & exists, tl.minimum(pushed, 1), 1)
            least = tl.minimum(least, tl.where(live, smallest, 1))
        if filtered is not None:
            tl.store(filtered + (lanes.row * time + slot) * states + state, message, live & exists)
        if predicted is not None:
            tl.store(predicted + (lanes.row * (time - 1) + slot) * states + state, pushed, stepping & exists)
        done += 1

    cell = lanes.row * ((time + chunk_slots - 1) // chunk_slots) + lanes.chunk
    if transfers is None:
        onwards = log(total(prediction, 1, layout), layout)[:, None]
        score += tl.where(swept & (lanes.high < lanes.length), onwards, 0)
        tl.store(scores + cell, score, lanes.real)
    else:
        transfer = score + log(prediction, layout)
        tl.store(transfers + (cell * states + lanes.copy) * states + state, transfer, lanes.real & exists)
    if layout.ring == "scaled":
        # A term lost from one step's sum must not matter beside any prediction of the next. NaN fails this too.
        safe = (tl.min(least, 1)[:, None] >= tl.full((1, 1), layout.floor, least.dtype)) & (score > -INFINITY)
        tl.store(unsafe + lanes.row, ~safe, checked & ~safe)


@triton.jit
def _carried(
    flow: tl.tensor, message: tl.tensor, prediction: tl.tensor, tables: tl.tuple, index: tl.tensor, layout: tl.constexpr
) -> tl.tensor:
    """Share each state's flow among the states before it."""
    if layout.ring == "scaled":
        carried = message * step(over(flow, prediction, layout), tables, index, layout)
    else:
        # A logarithm has no sign, so what is negative goes back apart.
        carried = tl.full(flow.shape, 0, flow.dtype)
        for negative in range(1 + layout.signed):
            sign = 1 - 2 * negative
            part = tl.log(tl.where(sign * flow < 0, 0, sign * flow))
            carried += sign * tl.exp(message + step(over(part, prediction, layout), tables, index, layout))
    return carried


@triton.jit(do_not_specialize=_SIZES)
def smooth_kernel(
    filtered: tl.tensor,
    predicted: tl.tensor,
    tables: tl.tuple,
    weights: tl.tensor,
    sources: tl.tensor,
    unsafe: tl.tensor,
    boundaries: tl.tensor,
    flows: tl.tensor,
    schedule: tl.tensor,
    begins: tl.tensor,
    lengths: tl.tensor,
    batch: tl.tensor,
    time: tl.tensor,
    chunk_slots: tl.tensor,
    copies: tl.tensor,
    sharing: tl.tensor,
    set_rows: tl.tensor,
    count: tl.tensor,
    period: tl.tensor,
    layout: tl.constexpr,
) -> None:
    """Carry flows back through the reversed tables, starting from what ``boundaries`` has for the next chunk.

    If there are no ``flows`` to write, start from nothing, and leave in ``boundaries`` [row, chunk, state] what reaches
    the chunk's first slot.
    """
    states: tl.constexpr = layout.keys * layout.functions
    lanes = _lanes(begins, lengths, batch, time, chunk_slots, copies, sharing, layout)
    state, exists = places(layout)
    first_table = tl.min(lanes.row // set_rows) * count
    first_slot = tl.min(lanes.low)
    cell = lanes.row * ((time + chunk_slots - 1) // chunk_slots) + lanes.chunk
    counted = lanes.real if unsafe is None else lanes.real & ~tl.load(unsafe + lanes.row)
    weight = 1 if weights is None else tl.load(weights + lanes.row)

    flow = tl.full((layout.lanes, layout.key_block * layout.width), 0, filtered.dtype.element_ty)
    if boundaries is not None and flows is not None:
        arriving = tl.load(boundaries + (cell + 1) * states + state, counted & (lanes.high < lanes.length) & exists, 0)
        flow = arriving.to(flow.dtype)
    left = tl.max(lanes.high - lanes.low)
    while left > 0:
        left -= 1
        slot = (lanes.low + left).to(tl.int64)
        live = slot < lanes.high
        read = live & counted & exists
        stepping = read & (slot + 1 < lanes.length)
        here = (lanes.row * time + slot) * states + state
        index = first_table + _table(schedule, period, first_slot + left)
        message = tl.load(filtered + here, read, layout.zero)
        prediction = tl.load(predicted + here - lanes.row * states, stepping, layout.one)

        carried = _carried(flow, message, prediction, tables, index, layout)
        carried = tl.where(stepping, carried, tl.where(read, weight * linear(message, layout), 0))
        if sources is not None:
            carried += tl.load(sources + here, read, 0)
        elif left % _RESCALE_EVERY == _RESCALE_EVERY - 1:
            mass = tl.sum(carried, 1)[:, None]
            carried *= weight / tl.where(mass == 0, 1, mass)
        flow = tl.where(live, carried, flow)
        if flows is not None:
            tl.store(flows + here, flow, live & exists)
    if flows is None:
        tl.store(boundaries + cell * states + state, flow, lanes.real & exists)


@triton.jit
def _pick(weights: tl.tensor, uniform: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    """Return the first best state of each lane or, given a uniform number, the one that inverts its distribution."""
    state, exists = places(layout)
    if uniform is None:
        chosen = weights == tl.max(weights, 1)[:, None]
    else:
        if layout.ring == "log":
            weights = exp(weights - peak(weights, 1)[:, None], layout)
        # The sums are rounded apart, so one after an impossible state can differ from the one before it.
        running = tl.where(weights > 0, tl.cumsum(weights, 1), 0)
        chosen = running > uniform.to(running.dtype) * tl.max(running, 1)[:, None]
    return tl.min(tl.where(chosen & exists, state, layout.keys * layout.functions - 1), 1)[:, None]


@triton.jit(do_not_specialize=_SIZES)
def trace_kernel(
    filtered: tl.tensor,
    tables: tl.tuple,
    uniforms: tl.tensor,
    scores: tl.tensor,
    arrivals: tl.tensor,
    paths: tl.tensor,
    schedule: tl.tensor,
    begins: tl.tensor,
    lengths: tl.tensor,
    batch: tl.tensor,
    time: tl.tensor,
    chunk_slots: tl.tensor,
    copies: tl.tensor,
    sharing: tl.tensor,
    set_rows: tl.tensor,
    count: tl.tensor,
    period: tl.tensor,
    layout: tl.constexpr,
) -> None:
    """Walk back through the reversed tables, from the state that ``arrivals`` lead to in the next chunk.

    If there are no ``paths`` to write, walk from every state, and leave in ``arrivals`` [row, chunk, draw, state]
    where each walk is in the chunk's first slot.
    """
    states: tl.constexpr = layout.keys * layout.functions
    lanes = _lanes(begins, lengths, batch, time, chunk_slots, copies, sharing, layout)
    state, exists = places(layout)
    chunks = (time + chunk_slots - 1) // chunk_slots
    if paths is None:
        walk = lanes.row * (copies // states) + lanes.copy // states
        chosen = lanes.copy % states
    else:
        walk = lanes.row * copies + lanes.copy
        chosen = 0 * lanes.copy
        if arrivals is not None:
            later = chunks - 1
            nearest = tl.min(lanes.chunk)
            while later > nearest:
                leads = arrivals + ((lanes.row * chunks + later) * copies + lanes.copy) * states
                chosen = tl.where(later > lanes.chunk, tl.load(leads + chosen), chosen)
                later -= 1

    possible = tl.load(scores + lanes.row) > -INFINITY
    left = tl.max(lanes.high - lanes.low)
    while left > 0:
        left -= 1
        slot = (lanes.low + left).to(tl.int64)
        live = slot < lanes.high
        index = lanes.row // set_rows * count + _table(schedule, period, slot)
        message = tl.load(filtered + (lanes.row * time + slot) * states + state, live & exists, layout.zero)
        onwards = times(message, row_of(chosen, tables, index, layout), layout)
        weights = tl.where(slot + 1 < lanes.length, onwards, message)
        if uniforms is None:
            picked = _pick(weights, None, layout)
        else:
            picked = _pick(weights, tl.load(uniforms + walk * time + slot, live, 0), layout)
        chosen = tl.where(live, picked, chosen)
        if paths is not None:
            tl.store(paths + walk * time + slot, tl.where(possible, chosen, -1), live)
    if paths is None:
        tl.store(arrivals + (lanes.row * chunks + lanes.chunk) * copies + lanes.copy, chosen, lanes.real)
