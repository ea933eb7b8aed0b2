"""Small matrix products that keep their sums in registers, written out for each shape of block.

The right-hand matrix of a step is stored in panels, [width / lanes, depth, lanes], so that a block reads it in order.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import cfunc, from_dtype, types
from numba.core import cgutils

from chordnet.inference.backends.numba.simd import (
    BYTES,
    Pointer,
    Vector,
    compactly,
    fused,
    intrinsic,
    larger_of,
    place_of,
    spread,
)

# Rows to a block, and the vectors across it to try, widest first. The sums and one row of operands fill the registers.
_BLOCKS = {6: (4, 2, 1) if BYTES == 64 else (2, 1), 4: (3, 2, 1), 2: (4, 2, 1), 1: (8, 4, 2, 1)}
_SUMS_IN_FLIGHT = 8  # Two multiply-adds start in a cycle, and each takes four.


class _Operands(NamedTuple):
    """Values in the generated code. ``out`` [rows, width] gets ``left`` [rows, depth] times ``right``."""

    left: Any
    right: Any
    out: Any
    depth: Any
    width: Any
    row_step: Any  # Of the left matrix, as is the next.
    inner_step: Any
    panel_step: Any  # Of the right matrix, from one vector of columns to the next.
    depth_step: Any
    adds: Any  # Whether to add to what ``out`` holds.


class _Writer:
    def __init__(self, builder: Any, vector: Vector, best: bool, operands: _Operands) -> None:
        self.builder, self.vector, self.best, self.operands = builder, vector, best, operands

    def _offset(self, *terms: tuple[Any, Any]) -> Any:
        """Return a sum of products of integers, each of which may be a constant."""
        total = cgutils.intp_t(0)
        for factors in terms:
            values = [cgutils.intp_t(factor) if isinstance(factor, int) else factor for factor in factors]
            total = self.builder.add(total, self.builder.mul(*values))
        return total

    def _joined(self, a: Any, b: Any) -> Any:
        return larger_of(self.builder, a, b) if self.best else self.builder.fadd(a, b)

    def _take_term(self, row: Any, panel: Any, inner: Any, sums: list[list[Any]]) -> None:
        builder, vector, operands = self.builder, self.vector, self.operands
        weights = []
        for across in range(len(sums[0])):
            at = self._offset((panel, operands.panel_step), (across, operands.panel_step), (inner, operands.depth_step))
            weights.append(builder.load(place_of(builder, vector, operands.right, at), align=4))
        for down, cells in enumerate(sums):
            at = self._offset((row, operands.row_step), (down, operands.row_step), (inner, operands.inner_step))
            value = spread(builder, builder.load(builder.gep(operands.left, [at])), vector.lanes)
            for cell, weight in zip(cells, weights):
                if self.best:
                    updated = self._joined(builder.fadd(value, weight), builder.load(cell))
                else:
                    updated = fused(builder, vector, value, weight, builder.load(cell))
                builder.store(updated, cell)

    def _block(self, row: Any, panel: Any, rows: int, vectors: int) -> None:
        """A block with few sums takes its terms in several interleaved shares, to hide their latency."""
        builder, vector, operands = self.builder, self.vector, self.operands
        shares = min(4, math.ceil(_SUMS_IN_FLIGHT / (rows * vectors)))
        nothing = vector.llvm([-math.inf if self.best else 0.0] * vector.lanes)
        sums = [
            [[cgutils.alloca_once_value(builder, nothing) for _ in range(vectors)] for _ in range(rows)]
            for _ in range(shares)
        ]
        inner = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
        for taken in dict.fromkeys([shares, 1]):
            for first in self._runs(inner, operands.depth, taken):
                for share in range(taken):
                    self._take_term(row, panel, self._offset((first, 1), (share, 1)), sums[share])

        places, totals = [], []
        for down in range(rows):
            for across in range(vectors):
                at = self._offset(
                    (row, operands.width), (down, operands.width), (panel, vector.lanes), (across, vector.lanes)
                )
                places.append(place_of(builder, vector, operands.out, at))
                parts = [builder.load(share[down][across]) for share in sums]
                while len(parts) > 1:
                    parts = [*parts[2:], self._joined(parts[0], parts[1])]
                totals.append(parts[0])
        with builder.if_else(operands.adds) as (adding, setting):
            with adding:
                for place, total in zip(places, totals):
                    builder.store(self._joined(total, builder.load(place, align=4)), place, align=4)
            with setting:
                for place, total in zip(places, totals):
                    builder.store(total, place, align=4)

    def _runs(self, counter: Any, stop: Any, size: int) -> Any:
        """Write a loop over the whole runs of ``size`` that fit from a counter up to ``stop``, and advance it."""
        builder = self.builder
        test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
        builder.branch(test)
        builder.position_at_end(test)
        first = builder.load(counter)
        following = builder.add(first, cgutils.intp_t(size), flags=["nsw"])
        builder.cbranch(builder.icmp_signed("<=", following, stop), body, end)
        builder.position_at_end(body)
        yield first
        builder.store(following, counter)
        builder.branch(test)
        builder.position_at_end(end)

    def product(self, total_rows: Any) -> None:
        """The loop over rows is inside, so that a panel stays in the nearest cache while they pass."""
        builder = self.builder
        panels = builder.udiv(self.operands.width, cgutils.intp_t(self.vector.lanes))
        row = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
        for rows, widths in _BLOCKS.items():
            first_row = builder.load(row)
            with builder.if_then(builder.icmp_signed("<=", self._offset((first_row, 1), (rows, 1)), total_rows)):
                panel = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
                for vectors in widths:
                    for first_panel in self._runs(panel, panels, vectors):
                        builder.store(first_row, row)
                        for block_row in self._runs(row, total_rows, rows):
                            self._block(block_row, first_panel, rows, vectors)


def _product(best: bool, outer: bool) -> Any:
    @intrinsic
    def product(_: Any, left: Any, right: Any, out: Any, rows: Any, depth: Any, width: Any, adds: Any) -> Any:
        vector = Vector(out.dtype)

        def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            left, right, out, rows, depth, width, adds = arguments
            unit, lanes = cgutils.intp_t(1), cgutils.intp_t(vector.lanes)
            steps = (unit, width, lanes, width) if outer else (width, unit, builder.mul(depth, lanes), lanes)
            _Writer(builder, vector, best, _Operands(left, right, out, depth, width, *steps, adds)).product(rows)

        return types.void(left, right, out, types.intp, types.intp, types.intp, types.boolean), build

    return product


_sum_product = _product(best=False, outer=False)
_max_product = _product(best=True, outer=False)
_outer_product = _product(best=False, outer=True)


def by_sums(left: Pointer, right: Pointer, out: Pointer, rows: int, depth: int, width: int, adds: int) -> None:
    """Multiply messages by a table. The messages, and the rows of ``out``, are ``width`` apart."""
    compactly()
    _sum_product(left, right, out, rows, depth, width, adds)


def by_maxima(left: Pointer, right: Pointer, out: Pointer, rows: int, depth: int, width: int, adds: int) -> None:
    compactly()
    _max_product(left, right, out, rows, depth, width, adds)


def by_pairs(left: Pointer, right: Pointer, out: Pointer, rows: int, depth: int, width: int, adds: int) -> None:
    """Multiply the transpose of ``depth`` messages by as many others."""
    compactly()
    _outer_product(left, right, out, rows, depth, width, adds)


@cache
def compiled(product: Callable[..., None], dtype: np.dtype) -> Any:
    """Return one of the three as a C function. Linked into the kernels, it would be compiled again with each."""
    pointer = types.CPointer(from_dtype(dtype))
    return cfunc(types.void(*[pointer] * 3, *[types.intp] * 4), cache=True, error_model="numpy")(product)


@intrinsic
def multiply(
    _: Any, product: Any, left: Any, right: Any, out: Any, rows: Any, depth: Any, width: Any, adds: Any
) -> Any:
    """Call a compiled product, given its address."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.void(types.intp, left, right, out, *[types.intp] * 4), build
