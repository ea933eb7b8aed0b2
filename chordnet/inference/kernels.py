"""The chain's inner recursions for the CPU, compiled by numba and cached on disk.

Sequences go through in tiles that share each load of the transitions. Messages are [time, row, width], where
``width`` pads the states to whole vectors. A dense table is stored in panels, [width / lanes, state, lanes];
a stay-or-switch table is [3, width]. Where ``best`` is set, sums of products become maxima of sums.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from chordnet.inference.simd import (
    BYTES,
    MANY_REGISTERS,
    address,
    ahead,
    exp,
    first_at_least,
    fma,
    lanes,
    larger,
    largest,
    load,
    load_some,
    on_stack,
    prefetch,
    smaller,
    smallest,
    splat,
    store,
    total,
)

MOST_ROWS = 32
_WATCHED = 2 * 16 * MOST_ROWS
Pointer = Any
Array = np.ndarray
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_kernel = njit(**_OPTIONS, nogil=True, cache=True)
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_part = njit(**_INNER)
_inline = njit(**_INNER, forceinline=True)


@_inline
def _gather(best: bool, a: Any, b: Any, sofar: Any) -> Any:
    return larger(a + b, sofar) if best else fma(a, b, sofar)


@_inline
def _join(best: bool, a: Any, b: Any) -> Any:
    return larger(a, b) if best else a + b


@_inline
def _gather_rows(best: bool, x: Pointer, step: int, weights: Any, sofar: Any) -> Any:
    return (
        _gather(best, splat(x, x[0]), weights, sofar[0]),
        _gather(best, splat(x, x[step]), weights, sofar[1]),
        _gather(best, splat(x, x[2 * step]), weights, sofar[2]),
        _gather(best, splat(x, x[3 * step]), weights, sofar[3]),
    )


@_inline
def _store_rows(add: bool, to: Pointer, width: int, sums: Any) -> None:
    store(to, 0, sums[0] + load(to, 0) if add else sums[0])
    store(to, width, sums[1] + load(to, width) if add else sums[1])
    store(to, 2 * width, sums[2] + load(to, 2 * width) if add else sums[2])
    store(to, 3 * width, sums[3] + load(to, 3 * width) if add else sums[3])


@_inline
def _product(best: bool, add: bool, left: Pointer, right: Pointer, out: Pointer, shape: Any, strides: Any) -> None:
    """Set ``out`` [rows, width] to ``left`` [rows, depth] times ``right`` [depth, width], or add that to it."""
    rows, depth, width = shape
    row_step, inner_step, panel_step, depth_step = strides
    nothing = splat(out, -math.inf if best else 0.0)
    paired = width - width % (2 * lanes(out)) if MANY_REGISTERS else 0
    for column in range(0, paired, 2 * lanes(out)):
        panel = ahead(right, column // lanes(out) * panel_step)
        for row in range(0, rows - 3, 4):
            sums = others = (nothing, nothing, nothing, nothing)
            for inner in range(depth):
                x, w = ahead(left, row * row_step + inner * inner_step), ahead(panel, inner * depth_step)
                sums = _gather_rows(best, x, row_step, load(w, 0), sums)
                others = _gather_rows(best, x, row_step, load(w, panel_step), others)
            _store_rows(add, ahead(out, row * width + column), width, sums)
            _store_rows(add, ahead(out, row * width + column + lanes(out)), width, others)
    for column in range(0, width, lanes(out)):
        panel = ahead(right, column // lanes(out) * panel_step)
        for row in range(0, rows - 3 if column >= paired else 0, 4):
            sums = (nothing, nothing, nothing, nothing)
            for inner in range(depth):
                x = ahead(left, row * row_step + inner * inner_step)
                sums = _gather_rows(best, x, row_step, load(panel, inner * depth_step), sums)
            _store_rows(add, ahead(out, row * width + column), width, sums)
        # A lone row splits its sum four ways instead, so that it too has four chains in flight.
        for row in range(rows - rows % 4, rows):
            a = b = c = d = nothing
            for inner in range(0, depth - 3, 4):
                w, x = ahead(panel, inner * depth_step), ahead(left, row * row_step + inner * inner_step)
                a = _gather(best, splat(out, x[0]), load(w, 0), a)
                b = _gather(best, splat(out, x[inner_step]), load(w, depth_step), b)
                c = _gather(best, splat(out, x[2 * inner_step]), load(w, 2 * depth_step), c)
                d = _gather(best, splat(out, x[3 * inner_step]), load(w, 3 * depth_step), d)
            for inner in range(depth - depth % 4, depth):
                x = ahead(left, row * row_step + inner * inner_step)
                a = _gather(best, splat(out, x[0]), load(panel, inner * depth_step), a)
            a, to = _join(best, _join(best, a, b), _join(best, c, d)), ahead(out, row * width + column)
            store(to, 0, a + load(to, 0) if add else a)


@_inline
def _dot(best: bool, a: Pointer, b: Pointer, width: int) -> Any:
    sofar = splat(a, -math.inf if best else 0.0)
    for at in range(0, width, lanes(a)):
        sofar = _gather(best, load(a, at), load(b, at), sofar)
    return splat(a, largest(sofar) if best else total(sofar))


@_inline
def _step(best: bool, dense: bool, before: Pointer, table: Pointer, after: Pointer, shape: Any) -> None:
    rows, states, width = shape
    if dense:
        _product(best, False, before, table, after, shape, (width, 1, states * lanes(table), lanes(table)))
        return
    for row in range(0, rows * width, width):
        leaving = _dot(best, ahead(before, row), ahead(table, width), width)
        for at in range(0, width, lanes(table)):
            x, stay = load(before, row + at), load(table, at)
            store(after, row + at, _gather(best, leaving, load(table, 2 * width + at), x + stay if best else x * stay))


@_inline
def _column(best: bool, dense: bool, table: Pointer, message: Pointer, state: int, out: Pointer, shape: Any) -> None:
    """Set ``out`` to the message times the weights into ``state``. ``table`` is the transposed one."""
    _, states, width = shape
    for at in range(0, width, lanes(out)):
        if dense:
            weights = load(table, at * states + state * lanes(out))
        else:
            enter, leave = splat(out, table[width + state]), load(table, 2 * width + at)
            weights = enter + leave if best else enter * leave
        store(out, at, load(message, at) + weights if best else load(message, at) * weights)
    if not dense:
        out[state] = message[state] + table[state] if best else out[state] + message[state] * table[state]


@_inline
def _longest(lengths: Array, first: int, rows: int) -> int:
    longest = 0
    for row in range(first, first + rows):
        longest = max(longest, lengths[row])
    return longest


@_inline
def _peak(values: Pointer, count: int) -> Any:
    top = load_some(values, 0, count)
    for at in range(lanes(values), count, lanes(values)):
        top = larger(top, load_some(values, at, count - at))
    return largest(top)


@_inline
def _sum(values: Pointer, width: int) -> Any:
    sofar = load(values, 0)
    for at in range(lanes(values), width, lanes(values)):
        sofar = sofar + load(values, at)
    return total(sofar)


@_inline
def _scale(values: Pointer, width: int, factor: Any) -> None:
    for at in range(0, width, lanes(values)):
        store(values, at, load(values, at) * factor)


@_inline
def _clear(values: Pointer, width: int) -> None:
    for at in range(0, width, lanes(values)):
        store(values, at, splat(values, 0.0))


@_kernel
def misalignment(array: Array) -> np.int64:
    """Return the bytes from the start of an array to the next cache line."""
    return -np.int64(array.ctypes.data) % BYTES


@_kernel
def pack(log_tables: Array, dense: bool, transposed: bool, best: bool, out: Array) -> None:
    """Lay out [table, state, state] or [table, 3, state] as the sweeps read it, in ``out`` [table, size]."""
    count, rows, states = log_tables.shape
    width, vector = out.shape[1] // rows, lanes(address(out))
    for index in range(count):
        table, to = address(log_tables[index]), address(out[index])
        for column in range(0, width, vector):
            for row in range(rows):
                at = column * rows + row * vector if dense else row * width + column
                if transposed and dense:
                    store(to, at, splat(to, -math.inf))
                    for lane in range(min(vector, states - column)):
                        to[at + lane] = table[(column + lane) * states + row]
                else:
                    source = (3 - row) % 3 if transposed else row
                    store(to, at, load_some(table, source * states + column, states - column))
        for at in range(0, 0 if best else out.shape[1], vector):
            store(to, at, exp(load(to, at)))


@_part
def _filter_tile(chain: Any, first: int, rows: int, floor: float, work: Array, scores: Array, unsafe: Array) -> None:
    """Fill ``work[0]`` with filtered and ``work[1]`` with predicted messages, or with only the last of each."""
    log_start, tables, _, dense, steps, tops, log_emission, lengths = chain
    _, time, states = log_emission.shape
    width, kept = work.shape[3], work.shape[1] > 2
    filtered, predicted, emissions = address(work[0]), address(work[1]), address(log_emission)
    vector, stride = lanes(filtered), work.shape[2] * width
    none, one = splat(filtered, 0.0), splat(filtered, 1.0)
    # For each row: the least prediction so far times the normaliser before it, and then that normaliser.
    watched, padded, products = on_stack(work, _WATCHED), on_stack(work, 16), on_stack(scores, MOST_ROWS)
    for lane in range(vector):
        padded[lane] = width - vector + lane >= states
    start, start_top = address(log_start), _peak(address(log_start), states)
    for row in range(rows):
        scores[first + row], products[row] = start_top, 1
        store(watched, 2 * row * vector, one)
        for at in range(0, width, vector):
            store(predicted, row * width + at, exp(load_some(start, at, states - at) - splat(start, start_top)))
    for slot in range(_longest(lengths, first, rows)):
        now, step_top = slot * stride if kept else 0, 0.0
        if slot:
            table, step_top = ahead(address(tables), steps[slot - 1] * tables.shape[1]), tops[steps[slot - 1]]
            before = ahead(filtered, now - stride if kept else 0)
            _step(False, dense, before, table, ahead(predicted, now), (rows, states, width))
        for row in range(rows):
            message, prediction = ahead(filtered, now + row * width), ahead(predicted, now + row * width)
            if slot >= lengths[first + row]:
                _clear(message, width)
                continue
            emission = ahead(emissions, ((first + row) * time + slot) * states)
            top, sofar, least = _peak(emission, states), none, one
            for at in range(0, width, vector):
                prefetch(emission, at)
                joint = load(prediction, at) * exp(load_some(emission, at, states - at) - splat(message, top))
                least = smaller(least, load(prediction, at) + (load(padded, 0) if at == width - vector else none))
                store(message, at, joint)
                sofar = sofar + joint
            normaliser, mine = total(sofar), ahead(watched, 2 * row * vector)
            if slot:
                store(mine, 0, smaller(load(mine, 0), least * load(mine, vector)))
            store(mine, vector, splat(mine, normaliser))
            _scale(message, width, splat(message, work.dtype.type(1) / normaliser))
            # A logarithm costs as much as a whole step, so multiply normalisers for as long as that is safe.
            scores[first + row] += top + step_top
            products[row] *= normaliser
            if not 1e-90 < products[row] < 1e90:
                scores[first + row] += math.log(products[row])
                products[row] = 1
    for row in range(rows):
        scores[first + row] += math.log(products[row])
        mine = ahead(watched, 2 * row * vector)
        least = smallest(smaller(load(mine, 0), load(mine, vector)))
        unsafe[first + row] = not (least >= floor and math.isfinite(scores[first + row]))


@_part
def _smooth_tile(chain: Any, first: int, rows: int, weights: Array, unsafe: Array, work: Array, out: Array) -> None:
    """Write the marginals, and replace each prediction in ``work[1]`` with the marginal over it."""
    _, _, tables, dense, steps, _, log_emission, lengths = chain
    _, time, states = log_emission.shape
    width, longest = work.shape[3], _longest(lengths, first, rows)
    filtered, ratios, pulled = address(work[0]), address(work[1]), address(work[0, -1])
    stride, tiny = work.shape[2] * width, splat(filtered, np.finfo(work.dtype).tiny)
    for slot in range(longest - 1, -1, -1):
        now = slot * stride
        if slot < longest - 1:
            table = ahead(address(tables), steps[slot] * tables.shape[1])
            _step(False, dense, ahead(ratios, now + stride), table, pulled, (rows, states, width))
        for row in range(rows):
            message, ratio = ahead(filtered, now + row * width), ahead(ratios, now + row * width)
            marginal, to = ahead(pulled, row * width), ahead(address(out), ((first + row) * time + slot) * states)
            if slot >= lengths[first + row] or unsafe[first + row]:
                _clear(message, width)
                _clear(ratio, width)
                continue
            last, weight = slot == lengths[first + row] - 1, weights[first + row]
            for at in range(0, width, lanes(to)):
                store(marginal, at, load(message, at) * (splat(to, weight) if last else load(marginal, at)))
            if slot % 32 == 31 and weight:  # Rounding would otherwise drift over a long chain.
                _scale(marginal, width, splat(to, weight / _sum(marginal, width)))
            for at in range(0, width, lanes(to)):
                store(ratio, at, load(marginal, at) / larger(load(ratio, at), tiny))
            _put(marginal, to, states)
    for row in range(first, first + rows):
        for at in range((row * time + lengths[row]) * states, (row + 1) * time * states):
            address(out)[at] = 0


@_inline
def _put(source: Pointer, to: Pointer, count: int) -> None:
    """Copy exactly ``count`` values. The last vector overlaps the one before, as masked stores are slow."""
    if count < lanes(to):
        for at in range(count):
            to[at] = source[at]
        return
    for at in range(0, count - lanes(to), lanes(to)):
        store(to, at, load(source, at))
    store(to, count - lanes(to), load(source, count - lanes(to)))


@_part
def _count_tile(chain: Any, first: int, rows: int, work: Array, slopes: Array) -> None:
    """Add the tile's derivatives by each table to ``slopes`` [table, state or 3, width]."""
    _, tables, _, dense, steps, _, log_emission, lengths = chain
    states, width, stride = log_emission.shape[2], work.shape[3], work.shape[2] * work.shape[3]
    slot, last = 0, _longest(lengths, first, rows) - 1
    while slot < last:
        # Steps that share a table go through one product, short enough to stay in the cache.
        run = 1
        while rows == work.shape[2] and run * rows < 128 and slot + run < last and steps[slot + run] == steps[slot]:
            run += 1
        before, after = ahead(address(work[0]), slot * stride), ahead(address(work[1]), (slot + 1) * stride)
        to, table = ahead(address(slopes), steps[slot] * slopes[0].size), address(tables[steps[slot]])
        if dense:
            _product(False, True, before, after, to, (states, run * rows, width), (1, width, lanes(to), width))
        for row in range(0, 0 if dense else run * rows * width, width):
            leaving = _dot(False, ahead(before, row), ahead(table, width), width)
            entering = _dot(False, ahead(after, row), ahead(table, 2 * width), width)
            for at in range(0, width, lanes(to)):
                x, y = load(before, row + at), load(after, row + at)
                store(to, at, fma(x, y, load(to, at)))
                store(to, width + at, fma(x, entering, load(to, width + at)))
                store(to, 2 * width + at, fma(y, leaving, load(to, 2 * width + at)))
        slot += run


@_inline
def _draw(weights: Pointer, width: int, uniform: float) -> int:
    """Invert the distribution function: find the vector first, and then the lane."""
    target, before, remaining, vector = uniform * _sum(weights, width), 0.0, 0.0, 0
    for at in range(0, width, lanes(weights)):
        mass = total(load(weights, at))
        if mass > 0 and before <= target:
            vector, remaining = at, target - before
        before += mass
    state, running = vector, weights[vector]
    for at in range(vector + 1, vector + lanes(weights)):
        state = at if running <= remaining and weights[at] > 0 else state
        running += weights[at]
    return state


@_part
def _draw_tile(chain: Any, first: int, rows: int, uniforms: Array, unsafe: Array, work: Array, paths: Array) -> None:
    _, _, tables, dense, steps, _, log_emission, lengths = chain
    states, width, stride = log_emission.shape[2], work.shape[3], work.shape[2] * work.shape[3]
    filtered, scratch = address(work[0]), address(work[1])
    for slot in range(paths.shape[2] - 1, -1, -1):
        for row in range(first, first + rows):
            message = ahead(filtered, slot * stride + (row - first) * width)
            for draw in range(paths.shape[1]):
                if slot >= lengths[row] or unsafe[row]:
                    paths[row, draw, slot] = -1
                    continue
                weights = message
                if slot < lengths[row] - 1:
                    table, weights = ahead(address(tables), steps[slot] * tables.shape[1]), scratch
                    _column(False, dense, table, message, paths[row, draw, slot + 1], weights, (1, states, width))
                paths[row, draw, slot] = _draw(weights, width, uniforms[row, draw, slot])


@_kernel
def posterior(chain: Any, stretch: Any, filtering: Any, drawing: Any, smoothing: Any, slopes: Any) -> None:
    """Do a stretch of rows. A stage whose arguments are None is neither run nor compiled."""
    (begin, end, work), (floor, scores, unsafe) = stretch, filtering
    for first in range(begin, end, work.shape[2]):
        rows = min(work.shape[2], end - first)
        _filter_tile(chain, first, rows, floor, work, scores, unsafe)
        if drawing is not None:
            _draw_tile(chain, first, rows, drawing[0], unsafe, work, drawing[1])
        if smoothing is not None:
            _smooth_tile(chain, first, rows, smoothing[0], unsafe, work, smoothing[1])
        if slopes is not None:
            _count_tile(chain, first, rows, work, slopes)


@_inline
def _best_state(values: Pointer, width: int) -> int:
    top, state = _peak(values, width), 0
    for at in range(width - lanes(values), -1, -lanes(values)):
        lane = first_at_least(load(values, at), top)
        state = at + lane if lane < lanes(values) else state
    return state


@_kernel
def viterbi(chain: Any, stretch: Any, scores: Array, paths: Array) -> None:
    """Keep the messages, not the pointers: finding one pointer a step on the way back is far cheaper."""
    log_start, tables, transposed, dense, steps, _, log_emission, lengths = chain
    (_, time, states), (begin, end, work) = log_emission.shape, stretch
    width, stride = work.shape[3], work.shape[2] * work.shape[3]
    messages, scratch, vector = address(work[0]), address(work[0, -1]), lanes(address(work))
    for first in range(begin, end, work.shape[2]):
        rows = min(work.shape[2], end - first)
        for row in range(rows):
            scores[first + row] = 0
            for at in range(0, width, vector):
                store(messages, row * width + at, load_some(address(log_start), at, states - at))
        for slot in range(_longest(lengths, first, rows)):
            now = ahead(messages, slot * stride)
            if slot:
                table = ahead(address(tables), steps[slot - 1] * tables.shape[1])
                _step(True, dense, ahead(now, -stride), table, now, (rows, states, width))
            for row in range(rows):
                if slot >= lengths[first + row]:
                    continue
                message, top = ahead(now, row * width), splat(now, -math.inf)
                emission = ahead(address(log_emission), ((first + row) * time + slot) * states)
                for at in range(0, width, vector):
                    prefetch(emission, at)
                    joint = load(message, at) + load_some(emission, at, states - at)
                    store(message, at, joint)
                    top = larger(top, joint)
                peak = largest(top)
                scores[first + row] += peak
                for at in range(0, width if peak > -math.inf else 0, vector):
                    store(message, at, load(message, at) - splat(message, peak))
        for slot in range(time - 1, -1, -1):
            for row in range(first, first + rows):
                weights = ahead(messages, slot * stride + (row - first) * width)
                if slot >= lengths[row] or not scores[row] > -math.inf:
                    paths[row, 0, slot] = -1
                    continue
                if slot < lengths[row] - 1:
                    table = ahead(address(transposed), steps[slot] * tables.shape[1])
                    _column(True, dense, table, weights, paths[row, 0, slot + 1], scratch, (1, states, width))
                    weights = scratch
                paths[row, 0, slot] = _best_state(weights, width)
