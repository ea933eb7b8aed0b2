"""The ways back through one tile's messages: flows, the slopes of the tables, and paths."""

from typing import Any

import numpy as np

from chordnet.inference.backends.numba.simd import (
    Pointer,
    address,
    ahead,
    compactly,
    fma,
    inline,
    lanes,
    larger,
    least_normal,
    load,
    load_or_zero,
    part,
    prefetch,
    splat,
    store,
    total,
)
from chordnet.inference.backends.numba.steps import add_slopes, sum_step, weigh_sources
from chordnet.inference.backends.numba.tables import KEY_SHARED, Layout, reversed_kind
from chordnet.inference.backends.numba.tiles import Tile, in_row, message_at, states_at, table_of
from chordnet.inference.backends.numba.vectors import best_place, copy, drawn_place, fill, inside

_SLOPE_MESSAGES = 96  # So many go through one product of slopes, which then stays in the cache.
_LEAD = 256  # The elements ahead at which the memory for flows is fetched.
_RESCALE_EVERY = 32  # Slots. Rounding would otherwise let the flows drift over a long chain.


@inline
def _finish(
    message: Pointer, flow: Pointer, ratio: Pointer, sources: Pointer, has_sources: bool, layout: Layout
) -> None:
    """Turn what was pulled back into the flow, and the slot's prediction into the flow over it."""
    compactly()
    tiny = least_normal(flow)
    if not has_sources:
        for at in range(0, layout.places, lanes(flow)):
            values = load(message, at) * load(flow, at)
            store(flow, at, values)
            store(ratio, at, values / larger(load(ratio, at), tiny))
        return
    for key in range(layout.keys):
        for column in range(0, layout.width, lanes(flow)):
            at = key * layout.width + column
            entering = load_or_zero(sources, key * layout.functions + column, layout.functions - column)
            values = fma(load(message, at), load(flow, at), entering)
            store(flow, at, values)
            store(ratio, at, values / larger(load(ratio, at), tiny))


@inline
def _rescale(message: Pointer, pulled: Pointer, places: int, weight: float) -> None:
    """Scale what was pulled back, so that its product with the message adds up to the row's weight."""
    compactly()
    sums = splat(pulled, 0.0)
    for at in range(0, places, lanes(pulled)):
        sums = fma(load(message, at), load(pulled, at), sums)
    mass = total(sums)
    for at in range(0, places, lanes(pulled)):
        store(pulled, at, load(pulled, at) * splat(pulled, weight / mass if mass else 0.0))


@inline
def _count_step(tile: Tile, slot: int, waiting: int, slopes: Pointer) -> int:
    """Add a step's slopes, or leave it for one product with the steps before it. Return how many are then waiting."""
    layout, table = tile.layout, table_of(tile, slot)
    waiting += 1
    may_wait = layout.kind < KEY_SHARED and waiting * tile.rows < _SLOPE_MESSAGES
    if may_wait and slot > tile.first_slot and table_of(tile, slot - 1) == table:
        return waiting
    before, after = message_at(tile, tile.messages, slot, 0), message_at(tile, tile.pushed, slot, 0)
    at = table * layout.size
    add_slopes(before, after, ahead(tile.tables, at), ahead(slopes, at), tile.spare, waiting * tile.rows, layout)
    return 0


@inline
def _write_flow(flow: Pointer, to: Pointer, layout: Layout) -> None:
    compactly()
    prefetch(to, -_LEAD)
    copy(flow, to, layout.functions)
    for key in range(1, layout.keys):
        copy(ahead(flow, key * layout.width), ahead(to, key * layout.functions), layout.functions)


@inline
def _zero_outside_rows(tile: Tile, flows: Pointer) -> None:
    compactly()
    for row in range(tile.rows):
        whole = states_at(tile, flows, row, 0)
        for at in range((tile.begins[row] if tile.solved[row] else tile.time) * tile.states):
            whole[at] = 0
        for at in range(tile.lengths[row] * tile.states, tile.time * tile.states):
            whole[at] = 0


@part
def smooth_tile(tile: Tile, weights: np.ndarray, sources: np.ndarray, flows: np.ndarray, slopes: Any) -> None:
    """Write the flows, and add the derivatives by each table to ``slopes`` unless that is None.

    Each pushed message is replaced by its ratio: the next slot's flow over it, or 0 where the row takes no step.
    """
    compactly()
    layout, rows = tile.layout, tile.rows
    places = layout.places
    pulled, out = ahead(tile.spare, rows * places), address(flows[tile.first_row])
    entering = ahead(address(sources), tile.first_row * tile.time * tile.states)
    kind = reversed_kind(layout.kind)
    waiting = 0
    for slot in range(tile.stop_slot - 1, tile.first_slot - 1, -1):
        if slot + 1 < tile.stop_slot:
            table = ahead(tile.reversed_tables, table_of(tile, slot) * layout.size)
            sum_step(kind, message_at(tile, tile.pushed, slot, 0), table, pulled, tile.spare, rows, layout)
            if slopes is not None:
                waiting = _count_step(tile, slot, waiting, inside(slopes))
        rescales = slot % _RESCALE_EVERY == 0 and not len(sources)
        for row in range(rows):
            message, ratio = message_at(tile, tile.messages, slot, row), message_at(tile, tile.pushed, slot - 1, row)
            flow = ahead(pulled, row * places)
            if not in_row(tile, row, slot) or not tile.solved[row]:
                fill(ratio, places, 0.0)
                continue
            is_last = slot + 1 == tile.lengths[row]
            if is_last:
                fill(flow, places, 1.0)
            if is_last or rescales:
                _rescale(message, flow, places, weights[tile.first_row + row] if len(weights) else 1.0)
            _finish(message, flow, ratio, states_at(tile, entering, row, slot), len(sources) > 0, layout)
            if slot == tile.begins[row]:
                fill(ratio, places, 0.0)
            _write_flow(flow, states_at(tile, out, row, slot), layout)
    _zero_outside_rows(tile, out)


@inline
def trace_tile(best: bool, tile: Tile, uniforms: Pointer, paths: np.ndarray) -> None:
    """Walk back along the best path, or by the uniforms.

    There are no pointers to follow: finding one a step on the way back is far cheaper than keeping them all.
    """
    compactly()
    layout, draws, time = tile.layout, paths.shape[1], tile.time
    walks = address(paths)
    for slot in range(time - 1, -1, -1):
        table = ahead(tile.reversed_tables, table_of(tile, slot) * layout.size)
        for row in range(tile.rows):
            message = message_at(tile, tile.messages, slot, row)
            first = (tile.first_row + row) * draws * time + slot
            for at in range(first, first + draws * time, time):
                if slot >= tile.lengths[row] or not tile.solved[row]:
                    walks[at] = -1
                    continue
                weights = message
                if slot + 1 < tile.lengths[row]:
                    key = walks[at + 1] // layout.functions if layout.keys > 1 else 0
                    weights = ahead(tile.spare, row * layout.places)
                    weigh_sources(best, message, table, key, walks[at + 1] - key * layout.functions, weights, layout)
                place = (
                    best_place(weights, layout.places) if best else drawn_place(weights, layout.places, uniforms[at])
                )
                padding = place // layout.width * (layout.width - layout.functions) if layout.keys > 1 else 0
                walks[at] = place - padding
