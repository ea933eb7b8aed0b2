"""Each structure's step, written once for every semiring and for both directions.

Messages are [lane, place], where the places are the states, padded to a power of two within each key. They stay in
registers: ``tl.gather`` takes a slice of them, so no kernel reads from memory what it has itself written.
"""

import triton
import triton.language as tl

from chordnet.inference.backends.triton.arithmetic import exp, plus, times, total

_LOWEST = tl.constexpr(-1e300)  # Stands in for -inf as a running maximum, so that differences from it are defined.


@triton.jit
def places(layout: tl.constexpr) -> tl.tensor:
    """Return each place's state, and whether it has one, as [1, place]."""
    place = tl.arange(0, layout.key_block * layout.width)[None, :]
    key = place // layout.width
    function = place % layout.width
    # The first case shows the compiler that the states are consecutive.
    state = place if layout.keys == 1 else key * layout.functions + function
    return state, (key < layout.keys) & (function < layout.functions)


@triton.jit
def _contract(
    messages: tl.tensor,
    table: tl.tensor,
    size: tl.constexpr,
    inner: tl.constexpr,
    depth: tl.constexpr,
    layout: tl.constexpr,
) -> tl.tensor:
    """Multiply [row, source, rest] by a table [size, size, inner], for each of the rest, ``depth`` sources at once."""
    rows: tl.constexpr = messages.shape[0]
    block: tl.constexpr = messages.shape[1]
    rests: tl.constexpr = messages.shape[2]
    source = tl.arange(0, depth)[None, :, None, None]
    target = tl.arange(0, block)[None, None, :, None]
    rest = tl.arange(0, rests)[None, None, None, :]
    entries = table + (source * size + target) * inner + rest
    exists = (target < size) & (rest < inner)
    if depth == block:
        weights = tl.load(entries, exists & (source < size), layout.zero)
        result = total(times(messages[:, :, None, :], weights, layout), 1, layout)
    else:
        # The partial sums are kept apart until the end, because adding them up takes every warp.
        sources = tl.broadcast_to(tl.arange(0, depth)[None, :, None], (rows, depth, rests))
        partial = tl.full((rows, depth, block, rests), _LOWEST if layout.ring == "log" else layout.zero, messages.dtype)
        mass = tl.full(partial.shape, 0, tl.float32 if layout.single else tl.float64)
        for first in range(0, size, depth):
            weights = tl.load(entries + first * size * inner, exists & (first + source < size), layout.zero)
            terms = times(tl.gather(messages, first + sources, 1)[:, :, None, :], weights, layout)
            if layout.ring == "log":
                ratio = exp(-tl.abs(terms - partial), layout)
                mass = tl.where(terms > partial, mass * ratio + 1, mass + ratio)
                partial = tl.maximum(partial, terms)
            else:
                partial = plus(partial, terms, layout)
        if layout.ring == "log":
            top = tl.max(partial, 1)
            result = top + tl.log(tl.sum(mass * exp(partial - top[:, None, :, :], layout), 1))
        else:
            result = total(partial, 1, layout)
    return result


@triton.jit
def _product(messages: tl.tensor, table: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    """Multiply [row, function] by a square table."""
    size: tl.constexpr = layout.functions
    if layout.dot_precision == "":
        result = _contract(messages[:, :, None], table, size, 1, layout.depth, layout)
        result = tl.reshape(result, messages.shape)
    else:
        source = tl.arange(0, layout.depth)
        target = tl.arange(0, layout.width)[None, :]
        sources = tl.broadcast_to(source[None, :], (messages.shape[0], layout.depth))
        result = tl.full(messages.shape, 0, tl.float32)
        for first in range(0, size, layout.depth):
            row = first + source[:, None]
            weights = tl.load(table + row * size + target, (row < size) & (target < size), 0)
            part = messages if layout.depth == layout.width else tl.gather(messages, first + sources, 1)
            result = tl.dot(part, weights, result, input_precision=layout.dot_precision)
    return result


@triton.jit
def _shifted(by_key: tl.tensor, shift: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    """Move [lane * key, function] to other keys, by a table [key, key, function]."""
    by_lane = tl.reshape(by_key, (layout.lanes, layout.key_block, layout.width))
    shifted = _contract(by_lane, shift, layout.keys, layout.functions, layout.key_depth, layout)
    return tl.reshape(shifted, by_key.shape)


@triton.jit
def step(messages: tl.tensor, tables: tl.tuple, index: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    """Multiply the messages by the matrix of table ``index``, which all the lanes share."""
    size: tl.constexpr = layout.functions
    if layout.structure == "dense":
        result = _product(messages, tables[0] + index * size * size, layout)
    elif layout.structure == "stay_or_switch":
        state, exists = places(layout)
        stay = tl.load(tables[0] + index * size + state, exists, layout.zero)
        leave = tl.load(tables[1] + index * size + state, exists, layout.zero)
        enter = tl.load(tables[2] + index * size + state, exists, layout.zero)
        leaving = total(times(messages, leave, layout), 1, layout)[:, None]
        result = plus(times(messages, stay, layout), times(leaving, enter, layout), layout)
    else:
        by_key = tl.reshape(messages, (layout.lanes * layout.key_block, layout.width))
        across = tables[1] + index * size * size
        shift = tables[2] + index * layout.keys * layout.keys * size
        if layout.structure == "key_shared":
            moved = _product(_shifted(by_key, shift, layout), across, layout)
        else:
            moved = _shifted(_product(by_key, across, layout), shift, layout)
        stayed = _product(by_key, tables[0] + index * size * size, layout)
        result = tl.reshape(plus(stayed, moved, layout), messages.shape)
    return result


@triton.jit
def row_of(chosen: tl.tensor, tables: tl.tuple, index: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    """Return the weights out of each lane's ``chosen`` state, under that lane's table.

    Paths are traced through reversed transitions, so the key-shared case is the one that changes key last.
    """
    size: tl.constexpr = layout.functions
    state, exists = places(layout)
    if layout.structure == "dense":
        weights = tl.load(tables[0] + (index * size + chosen) * size + state, exists, layout.zero)
    elif layout.structure == "stay_or_switch":
        stay = tl.load(tables[0] + index * size + chosen)
        leave = tl.load(tables[1] + index * size + chosen)
        switching = times(leave, tl.load(tables[2] + index * size + state, exists, layout.zero), layout)
        weights = plus(switching, tl.where(state == chosen, stay, layout.zero), layout)
    else:
        key, function = state // size, state % size
        same_key = key == chosen // size
        move = (index * size + chosen % size) * size + function
        change = ((index * layout.keys + chosen // size) * layout.keys + key) * size + function
        within = tl.load(tables[0] + move, exists, layout.zero)
        across = tl.load(tables[1] + move, exists, layout.zero)
        shift = tl.load(tables[2] + change, exists, layout.zero)
        weights = tl.where(same_key, within, times(across, shift, layout))
    return weights
