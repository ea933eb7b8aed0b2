"""The forward sweep of one tile: in scaled probabilities, and in maxima of logarithms.

A message is pushed as it is, and the next slot scales it by the power of two that is nearest below its total. That
keeps the sum off the path from one step to the next, and needs no division and no logarithm.
"""

import math

import numpy as np

from chordnet.inference.backends.numba.simd import (
    BYTES,
    SEVERAL,
    Pointer,
    address,
    ahead,
    compactly,
    exp,
    inline,
    lanes,
    larger,
    largest,
    load,
    load_less,
    load_some,
    part,
    prefetch,
    smaller,
    smallest,
    splat,
    split_exponent,
    store,
    total,
    total_in_all,
)
from chordnet.inference.backends.numba.steps import max_step, sum_step
from chordnet.inference.backends.numba.tables import Layout
from chordnet.inference.backends.numba.tiles import Tile, in_row, message_at, start_of, states_at, table_of
from chordnet.inference.backends.numba.vectors import added, copy, fill, padded, peak

RUN_STATES = 512  # The evidence of a row is exponentiated about so many numbers at a time.
_LEAD = 256  # The elements ahead at which evidence is fetched.
_SHARED_RANGE = 20.0  # In nats. A run of slots within this range is scaled by one peak.


@inline
def _exponentiate(values: Pointer, count: int, top: float, out: Pointer, lead: int) -> None:
    """``out`` needs room to the end of the last vector. Memory is fetched ``lead`` elements ahead."""
    whole = count - count % (SEVERAL * lanes(out))
    for at in range(0, whole, SEVERAL * lanes(out)):
        for line in range(0, SEVERAL * lanes(out), 2 * lanes(out) if BYTES == 32 else lanes(out)):
            prefetch(values, at + line + lead)
        store(out, at, exp(load_less(values, at, top)))
    for at in range(whole, count, lanes(out)):
        prefetch(values, at + lead)
        store(out, at, exp(load_some(values, at, count - at) - splat(out, top)))


@part
def _lift_run(log_evidence: Pointer, slots: int, states: int, out: Pointer) -> float:
    """Exponentiate the evidence of some slots, each less a peak, and return the sum of those peaks."""
    count = slots * states
    if slots > 1 and count >= lanes(out):
        highest = lowest = load(log_evidence, count - lanes(out))
        for at in range(0, count - lanes(out), lanes(out)):
            highest = larger(load(log_evidence, at), highest)
            lowest = smaller(load(log_evidence, at), lowest)
        top = largest(highest)
        if top - smallest(lowest) <= _SHARED_RANGE:
            _exponentiate(log_evidence, count, top, out, count)
            return slots * np.float64(top)
    tops = 0.0
    for at in range(0, count, states):
        top = peak(ahead(log_evidence, at), states)
        _exponentiate(ahead(log_evidence, at), states, top, ahead(out, at), count)
        tops += top
    return tops


@inline
def _lift_row(tile: Tile, row: int, first_slot: int, stop_slot: int, log_start: Pointer, out: Pointer) -> float:
    """Exponentiate a row's evidence for a run of slots. The start counts as more evidence for its first slot."""
    compactly()
    slot, stop = max(first_slot, tile.begins[row]), min(stop_slot, tile.lengths[row])
    tops = 0.0
    while slot < stop:
        log_evidence, slots = states_at(tile, tile.log_emission, row, slot), stop - slot
        if slot == tile.begins[row]:
            for at in range(0, tile.states, lanes(out)):
                count = tile.states - at
                store(tile.spare, at, load_some(log_evidence, at, count) + load_some(log_start, at, count))
            log_evidence, slots = tile.spare, 1
        tops += _lift_run(log_evidence, slots, tile.states, ahead(out, (slot - first_slot) * tile.states))
        slot += slots
    return tops


@inline
def _table_tops(tile: Tile, row: int) -> float:
    """Return what balancing the tables took off a row's score."""
    compactly()
    steps = tile.lengths[row] - 1 - tile.begins[row]
    if tile.period == 1 and steps:
        return steps * tile.tops[tile.schedule[0]]
    taken_off = 0.0
    for slot in range(tile.begins[row], tile.lengths[row] - 1):
        taken_off += tile.tops[table_of(tile, slot)]
    return taken_off


@inline
def _weigh(
    pushed: Pointer, evidence: Pointer, state: Pointer, message: Pointer, layout: Layout, padding: Pointer
) -> None:
    """Weigh a prediction by its evidence. ``state`` holds the row's three vectors."""
    compactly()
    vector = lanes(message)
    scale, least = load(state, 0), load(state, vector)
    sums = splat(message, 0.0)
    at = place = 0
    while True:
        prediction = load(pushed, place)
        least = smaller(prediction + load(padding, at), least)
        joint = prediction * (scale * load(evidence, at))
        store(message, place, joint)
        sums = sums + joint
        at += vector
        place += vector
        if at == layout.width:
            if place == layout.places:
                break
            at, evidence = 0, ahead(evidence, layout.functions)
    scale, exponent = split_exponent(total_in_all(sums))
    store(state, 0, scale)
    store(state, vector, least)
    store(state, 2 * vector, load(state, 2 * vector) + exponent)


@inline
def _mark_states(certain: Pointer, padding: Pointer, layout: Layout) -> None:
    compactly()
    for place in range(layout.places):
        certain[place] = place % layout.width < layout.functions
        padding[place % layout.width] = 1 - certain[place]


@inline
def _flag_unsafe(tile: Tile, row_states: Pointer, score: Pointer, floor: float, unsafe: np.ndarray) -> None:
    compactly()
    for row in range(tile.rows):
        least = smallest(load(row_states, (3 * row + 1) * lanes(row_states)))
        unsafe[tile.first_row + row] = not (least >= floor and math.isfinite(score[row]))


@part
def filter_tile(tile: Tile, log_start: np.ndarray, floor: float, scores: np.ndarray, unsafe: np.ndarray) -> None:
    """Fill in the tile's messages and their scores, and flag the rows where a lost term could matter."""
    compactly()
    layout, rows = tile.layout, tile.rows
    places, vector = layout.places, lanes(tile.messages)
    run = max(1, RUN_STATES // tile.states)
    run_size = padded(run * tile.states, tile.messages) + vector
    evidence = tile.scratch
    # Three vectors for each row: its last message's scale, the least that has been pushed, and a sum of exponents.
    row_states = ahead(evidence, rows * run_size)
    padding = ahead(row_states, 3 * rows * vector)  # 1 in the places that are no state.
    certain = ahead(padding, layout.width)  # 1 in the others: the prediction for a first slot.
    fill(evidence, rows * run_size, 0.0)
    _mark_states(certain, padding, layout)
    score = ahead(address(scores), tile.first_row)
    for row in range(rows):
        score[row] = _table_tops(tile, row)
        fill(ahead(row_states, 3 * row * vector), 2 * vector, 1.0)

    for first_slot in range(tile.first_slot, tile.stop_slot, run):
        stop_slot = min(first_slot + run, tile.stop_slot)
        for row in range(rows):
            start = start_of(log_start, tile.first_row + row)
            score[row] += _lift_row(tile, row, first_slot, stop_slot, start, ahead(evidence, row * run_size))
            fill(ahead(row_states, (3 * row + 2) * vector), vector, 0.0)
        for slot in range(first_slot, stop_slot):
            for row in range(rows):
                message, state = message_at(tile, tile.messages, slot, row), ahead(row_states, 3 * row * vector)
                if not in_row(tile, row, slot):
                    fill(message, places, 0.0)
                    continue
                pushed = certain if slot == tile.begins[row] else message_at(tile, tile.pushed, slot - 1, row)
                lifted = ahead(evidence, row * run_size + (slot - first_slot) * tile.states)
                _weigh(pushed, lifted, state, message, layout, padding)
                if slot + 1 == tile.lengths[row]:
                    last_total = added(message, places)
                    score[row] += math.log(np.float64(last_total * state[0]))
                    state[vector] = min(state[vector], last_total)
            if slot + 1 < tile.stop_slot:
                before, after = message_at(tile, tile.messages, slot, 0), message_at(tile, tile.pushed, slot, 0)
                table = ahead(tile.tables, table_of(tile, slot) * layout.size)
                sum_step(layout.kind, before, table, after, tile.spare, rows, layout)
        for row in range(rows):
            score[row] += math.log(2) * row_states[(3 * row + 2) * vector]
    _flag_unsafe(tile, row_states, score, floor, unsafe)


@inline
def _lay_out_start(start: Pointer, pushed: Pointer, layout: Layout) -> None:
    compactly()
    for key in range(layout.keys):
        for at in range(0, layout.width, lanes(pushed)):
            store(pushed, key * layout.width + at, load_some(start, key * layout.functions + at, layout.functions - at))


@inline
def _add_evidence(pushed: Pointer, evidence: Pointer, state: Pointer, message: Pointer, layout: Layout) -> float:
    """Make a slot's message of maxima, and return its peak. ``state`` holds the row's two vectors."""
    compactly()
    width, functions, vector = layout.width, layout.functions, lanes(message)
    last_peak, witness = load(state, 0), load(state, vector)
    tops = splat(message, -math.inf)
    at = place = 0
    while True:
        prefetch(evidence, at + _LEAD)
        ends_key = at + vector == width
        values = load_some(evidence, at, functions + vector - width) if ends_key else load(evidence, at)
        joint = load(pushed, place) + values - last_peak
        store(message, place, joint)
        tops = larger(joint, tops)
        witness = witness + joint
        at += vector
        place += vector
        if ends_key:
            if place == layout.places:
                break
            at, evidence = 0, ahead(evidence, functions)
    top = largest(tops)
    store(state, 0, splat(message, top) if top > -math.inf else splat(message, 0.0))
    store(state, vector, witness)
    return top


@part
def maximise_tile(tile: Tile, log_start: np.ndarray, scores: np.ndarray) -> None:
    """Fill in the best score of a path to each state, less the best of the slot before."""
    compactly()
    layout, rows = tile.layout, tile.rows
    vector = lanes(tile.messages)
    # Two vectors for each row: its last peak, and a sum of all its messages. Maxima pass over NaN, but sums do not.
    row_states = tile.scratch
    fill(row_states, 2 * rows * vector, 0.0)
    score = ahead(address(scores), tile.first_row)
    for row in range(rows):
        score[row] = _table_tops(tile, row)
        _lay_out_start(start_of(log_start, tile.first_row + row), message_at(tile, tile.pushed, -1, row), layout)

    for slot in range(tile.stop_slot):
        for row in range(rows):
            if slot >= tile.lengths[row]:
                continue
            message, pushed = message_at(tile, tile.messages, slot, row), message_at(tile, tile.pushed, slot - 1, row)
            evidence, state = states_at(tile, tile.log_emission, row, slot), ahead(row_states, 2 * row * vector)
            score[row] += _add_evidence(pushed, evidence, state, message, layout)
        if slot + 1 < tile.stop_slot:
            before, after = message_at(tile, tile.messages, slot, 0), message_at(tile, tile.pushed, slot, 0)
            table = ahead(tile.tables, table_of(tile, slot) * layout.size)
            max_step(layout.kind, before, table, after, tile.spare, rows, layout)

    for row in range(rows):
        if math.isnan(total(load(row_states, (2 * row + 1) * vector))):
            score[row] = math.nan


@part
def write_predictions(tile: Tile, best: bool, predicted: np.ndarray, offsets: np.ndarray) -> None:
    """Write the pushed messages, with the logarithm that each needs added to it."""
    compactly()
    layout = tile.layout
    for row in range(tile.rows):
        for slot in range(tile.begins[row], tile.lengths[row] - 1):
            message, pushed = message_at(tile, tile.messages, slot, row), message_at(tile, tile.pushed, slot, row)
            log_total = peak(message, layout.places) if best else math.log(added(message, layout.places))
            offsets[tile.first_row + row, slot] = tile.tops[table_of(tile, slot)] - log_total
            to = address(predicted[tile.first_row + row, slot])
            for key in range(layout.keys):
                copy(ahead(pushed, key * layout.width), ahead(to, key * layout.functions), layout.functions)
