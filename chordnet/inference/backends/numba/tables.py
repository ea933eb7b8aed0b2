"""A structure's tables as the CPU's kernels hold them: balanced, padded to whole vectors, and in the order of use.

A packed table has up to three parts, which are the structure's tables in order. A square part is stored in panels,
[width / lanes, function, lanes], and the shift between keys as [width / lanes, to, from, lanes].
"""

import math
from typing import NamedTuple

import numpy as np

from chordnet.inference.backends.numba.simd import (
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
    load_some,
    part,
    splat,
    store,
    total,
)
from chordnet.inference.backends.numba.vectors import padded, peak

DENSE, STAY_OR_SWITCH, KEY_SHARED, KEY_SHARED_REVERSED = range(4)
Tables = tuple[np.ndarray, np.ndarray, np.ndarray]  # Each [table, entry]. Dense uses only the first.


class Layout(NamedTuple):
    kind: int
    keys: int
    functions: int  # The states in each key, or all of them if the structure has no keys.
    width: int  # The functions, padded to whole vectors.
    places: int  # In a message: keys * width.
    square: int  # The size of the first part of a packed table, and of the second.
    size: int  # Of a whole packed table.
    product: int  # The addresses of two of the compiled ``products``.
    outer_product: int


@inline
def layout_of(kind: int, keys: int, functions: int, product: int, outer_product: int, like: Pointer) -> Layout:
    width = padded(functions, like)
    square = width if kind == STAY_OR_SWITCH else functions * width
    size = square if kind == DENSE else 2 * square + keys * keys * width
    return Layout(kind, keys, functions, width, keys * width, square, size, product, outer_product)


@inline
def reversed_kind(kind: int) -> int:
    return KEY_SHARED + KEY_SHARED_REVERSED - kind if kind >= KEY_SHARED else kind


@inline
def _rows(layout: Layout, number: int) -> int:
    """Return how many rows of functions a part has."""
    return layout.keys * layout.keys if number == 2 else layout.square // layout.width


@inline
def _parts(layout: Layout) -> int:
    return 1 if layout.kind == DENSE else 3


@part
def _pack_part(source: Pointer, rows: int, top: float, best: bool, layout: Layout, to: Pointer) -> float:
    """Return NaN if the part holds any, and otherwise 0."""
    witness = splat(to, 0.0)
    for row in range(rows):
        for column in range(0, layout.width, lanes(to)):
            at, count = row * layout.functions + column, layout.functions - column
            values = load(source, at) if count >= lanes(to) else load_some(source, at, count)
            values = values - splat(to, top)
            witness = witness + values
            store(to, column * rows + row * lanes(to), values if best else exp(values))
    return math.nan if math.isnan(total(witness)) else 0.0


@inline
def _highest(values: np.ndarray) -> float:
    compactly()
    tops = splat(address(values), -math.inf)
    for at in range(0, len(values), lanes(address(values))):
        tops = larger(load_some(address(values), at, len(values) - at), tops)
    return largest(tops)


@part
def pack(tables: Tables, first: int, best: bool, layout: Layout, packed: Pointer, tops: np.ndarray) -> None:
    """Pack one set's tables, balanced as ``Transitions.balanced`` does it, and leave what was taken off in ``tops``."""
    compactly()
    for index in range(len(tops)):
        top = _highest(tables[0][first + index])
        third_top = 0.0
        if layout.kind != DENSE:
            third = tables[2][first + index]
            third_top = peak(address(third), len(third))
            top = max(top, _highest(tables[1][first + index]) + third_top)
        top = top if top > -math.inf else 0.0
        tops[index] = top
        for number in range(_parts(layout)):
            taken_off = (top, top - third_top, third_top)[number]
            to = ahead(packed, index * layout.size + number * layout.square)
            tops[index] += _pack_part(
                address(tables[number][first + index]), _rows(layout, number), taken_off, best, layout, to
            )


@part
def reverse(packed: Pointer, count: int, best: bool, layout: Layout, out: Pointer) -> None:
    """Pack the tables of the reversed structure, given those of this one."""
    compactly()
    vector, functions, keys = lanes(out), layout.functions, layout.keys
    for index in range(count):
        for number in range(_parts(layout)):
            source = ahead(packed, index * layout.size + number * layout.square)
            to = ahead(out, index * layout.size + number * layout.square)
            for column in range(0, layout.width, vector):
                if layout.kind == STAY_OR_SWITCH:
                    swapped = ahead(packed, index * layout.size + (3 - number) % 3 * layout.square)
                    store(to, column, load(swapped, column))
                elif number == 2:
                    for row in range(keys * keys):
                        other = row % keys * keys + row // keys
                        store(
                            to, column * keys * keys + row * vector, load(source, column * keys * keys + other * vector)
                        )
                else:
                    for row in range(functions):
                        at, origin = column * functions + row * vector, (row - row % vector) * functions + row % vector
                        store(to, at, splat(to, -math.inf if best else 0.0))
                        for lane in range(min(vector, functions - column)):
                            to[at + lane] = source[origin + (column + lane) * vector]


@part
def add_counts(slopes: Pointer, packed: Pointer, count: int, layout: Layout, counts: Tables, first: int) -> None:
    """Add each slope times its entry to the counts, and clear it. Slopes are stored a row after a row."""
    compactly()
    vector = lanes(slopes)
    for index in range(count):
        for number in range(_parts(layout)):
            start, rows = index * layout.size + number * layout.square, _rows(layout, number)
            to = address(counts[number][first + index])
            for row in range(rows):
                uses = ahead(slopes, start + row * layout.width)
                for column in range(0, layout.width, vector):
                    store(uses, column, load(uses, column) * load(packed, start + column * rows + row * vector))
                for column in range(layout.functions):
                    to[row * layout.functions + column] += uses[column]
                for column in range(0, layout.width, vector):
                    store(uses, column, splat(uses, 0.0))
