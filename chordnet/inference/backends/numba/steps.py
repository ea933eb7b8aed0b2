"""Each structure's step on the CPU, with its row of weights and its slopes.

Messages are [row, key, width]. Where ``best`` is set, sums of products become maxima of sums. It is a constant at
every call, so only one of the two is compiled into a kernel.
"""

import math
from typing import Any

from chordnet.inference.backends.numba.products import multiply
from chordnet.inference.backends.numba.simd import (
    Lanes,
    Pointer,
    ahead,
    compactly,
    fma,
    inline,
    lanes,
    larger,
    largest,
    load,
    part,
    splat,
    store,
    total,
)
from chordnet.inference.backends.numba.tables import DENSE, KEY_SHARED, STAY_OR_SWITCH, Layout


@inline
def _by_table(messages: Pointer, table: Pointer, out: Pointer, count: int, adds: bool, layout: Layout) -> None:
    multiply(layout.product, messages, table, out, count, layout.functions, layout.width, adds)


@inline
def _add_outer(before: Pointer, after: Pointer, out: Pointer, count: int, layout: Layout) -> None:
    multiply(layout.outer_product, before, after, out, layout.functions, count, layout.width, True)


@inline
def _times(best: bool, a: Lanes, b: Lanes) -> Lanes:
    return a + b if best else a * b


@inline
def _taken(best: bool, a: Lanes, b: Lanes, so_far: Lanes) -> Lanes:
    """Take one more term into a sum."""
    return larger(a + b, so_far) if best else fma(a, b, so_far)


@inline
def _dot(best: bool, a: Pointer, b: Pointer, width: int) -> Lanes:
    compactly()
    so_far = splat(a, -math.inf if best else 0.0)
    for at in range(0, width, lanes(a)):
        so_far = _taken(best, load(a, at), load(b, at), so_far)
    return splat(a, largest(so_far) if best else total(so_far))


@inline
def _shift(best: bool, messages: Pointer, shift: Pointer, out: Pointer, rows: int, layout: Layout) -> None:
    """Move each function's weight to other keys. Four keys are reached at once, to share the loads."""
    compactly()
    keys, width, vector = layout.keys, layout.width, lanes(out)
    nothing = splat(out, -math.inf if best else 0.0)
    for column in range(0, width, vector):
        for row in range(column, rows * layout.places, layout.places):
            for key in range(0, keys - 3, 4):
                weights = ahead(shift, (column * keys + key * vector) * keys)
                a = b = c = d = nothing
                for source in range(keys):
                    message = load(messages, row + source * width)
                    a = _taken(best, message, load(weights, source * vector), a)
                    b = _taken(best, message, load(weights, (keys + source) * vector), b)
                    c = _taken(best, message, load(weights, (2 * keys + source) * vector), c)
                    d = _taken(best, message, load(weights, (3 * keys + source) * vector), d)
                store(out, row + key * width, a)
                store(out, row + (key + 1) * width, b)
                store(out, row + (key + 2) * width, c)
                store(out, row + (key + 3) * width, d)
            for key in range(keys - keys % 4, keys):
                weights = ahead(shift, (column * keys + key * vector) * keys)
                a = nothing
                for source in range(keys):
                    a = _taken(best, load(messages, row + source * width), load(weights, source * vector), a)
                store(out, row + key * width, a)


def _stepper(best: bool) -> Any:
    @part
    def structured(
        kind: int, before: Pointer, table: Pointer, after: Pointer, spare: Pointer, rows: int, layout: Layout
    ) -> None:
        compactly()
        width = layout.width
        second, third = ahead(table, layout.square), ahead(table, 2 * layout.square)
        if kind == STAY_OR_SWITCH:
            for row in range(0, rows * width, width):
                leaving = _dot(best, ahead(before, row), second, width)
                for at in range(0, width, lanes(table)):
                    stayed = _times(best, load(before, row + at), load(table, at))
                    store(after, row + at, _taken(best, leaving, load(third, at), stayed))
            return
        messages = rows * layout.keys
        shifts_first = kind == KEY_SHARED
        if not shifts_first:
            _by_table(before, second, spare, messages, False, layout)
        _shift(best, before if shifts_first else spare, third, spare if shifts_first else after, rows, layout)
        if shifts_first:
            _by_table(spare, second, after, messages, False, layout)
        _by_table(before, table, after, messages, True, layout)

    @inline
    def step(
        kind: int, before: Pointer, table: Pointer, after: Pointer, spare: Pointer, rows: int, layout: Layout
    ) -> None:
        """Multiply messages by a packed table of this ``kind``. ``spare`` has room for as many messages."""
        if kind == DENSE:
            _by_table(before, table, after, rows, False, layout)
        else:
            structured(kind, before, table, after, spare, rows, layout)

    return step


sum_step = _stepper(False)
max_step = _stepper(True)


@inline
def weigh_sources(
    best: bool, message: Pointer, table: Pointer, key: int, function: int, out: Pointer, layout: Layout
) -> None:
    """Set ``out`` to the message times the weights into one state. ``table`` is the reversed one."""
    compactly()
    functions, width, vector = layout.functions, layout.width, lanes(out)
    second, third = ahead(table, layout.square), ahead(table, 2 * layout.square)
    if layout.kind == DENSE:
        for at in range(0, width, vector):
            store(out, at, _times(best, load(message, at), load(table, at * functions + function * vector)))
    elif layout.kind == STAY_OR_SWITCH:
        enter = splat(out, second[function])
        for at in range(0, width, vector):
            store(out, at, _times(best, load(message, at), _times(best, enter, load(third, at))))
        stay, here = table[function], message[function]
        out[function] = here + stay if best else out[function] + here * stay
    else:
        for at in range(0, width, vector):
            across = load(second, at * functions + function * vector)
            shifts = ahead(third, at * layout.keys * layout.keys + key * vector)
            for source in range(layout.keys):
                moved = _times(best, across, load(shifts, source * layout.keys * vector))
                store(out, source * width + at, _times(best, load(message, source * width + at), moved))
            within = load(table, at * functions + function * vector)
            store(out, key * width + at, _times(best, load(message, key * width + at), within))


@part
def _shift_sums(messages: Pointer, shift: Pointer, out: Pointer, rows: int, layout: Layout) -> None:
    _shift(False, messages, shift, out, rows, layout)


@part
def _add_shift_slopes(before: Pointer, after: Pointer, slopes: Pointer, rows: int, layout: Layout) -> None:
    compactly()
    keys, width = layout.keys, layout.width
    for key in range(keys):
        for source in range(keys):
            pair = ahead(slopes, (key * keys + source) * width)
            for column in range(0, width, lanes(slopes)):
                so_far = splat(slopes, 0.0)
                for row in range(column, rows * layout.places, layout.places):
                    so_far = fma(load(before, row + source * width), load(after, row + key * width), so_far)
                store(pair, column, load(pair, column) + so_far)


@part
def add_slopes(
    before: Pointer, after: Pointer, table: Pointer, slopes: Pointer, spare: Pointer, rows: int, layout: Layout
) -> None:
    """Add the derivative of ``sum(step(before) * after)`` by each part of a table.

    Over keys, ``spare`` must hold what the reversed step of ``after`` left there: the first of its two stages.
    """
    compactly()
    width, square, messages = layout.width, layout.square, rows * layout.keys
    second, third = ahead(slopes, square), ahead(slopes, 2 * square)
    if layout.kind == STAY_OR_SWITCH:
        for row in range(0, rows * width, width):
            leaving = _dot(False, ahead(before, row), ahead(table, square), width)
            entering = _dot(False, ahead(after, row), ahead(table, 2 * square), width)
            for at in range(0, width, lanes(slopes)):
                earlier, later = load(before, row + at), load(after, row + at)
                store(slopes, at, fma(earlier, later, load(slopes, at)))
                store(second, at, fma(earlier, entering, load(second, at)))
                store(third, at, fma(later, leaving, load(third, at)))
        return
    _add_outer(before, after, slopes, messages, layout)
    if layout.kind == KEY_SHARED:
        _add_shift_slopes(before, spare, third, rows, layout)
        _shift_sums(before, ahead(table, 2 * square), spare, rows, layout)
        _add_outer(spare, after, second, messages, layout)
    elif layout.kind != DENSE:
        _add_outer(before, spare, second, messages, layout)
        _by_table(before, ahead(table, square), spare, messages, False, layout)
        _add_shift_slopes(spare, after, third, rows, layout)
