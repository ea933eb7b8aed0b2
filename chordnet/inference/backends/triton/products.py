"""An exact product of matrices of logarithms, in one kernel that needs no word from the host.

Each tile is first multiplied as scaled probabilities, on the matrix units. Only a tile in which an entry comes near
underflow is summed term by term.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from chordnet.inference.backends.triton.arithmetic import INFINITY, exp
from chordnet.inference.backends.triton.launching import launch
from chordnet.inference.backends.triton.layout import DOT_PRECISION, DOT_ROWS, padded
from chordnet.inference.semiring import LOG, floor

_LONGEST_SUM = 2048  # A longer one is shared among programs, whose results are then added.
_SIZES = ["rows", "columns", "terms", "a_matrix", "a_row", "a_term", "b_matrix", "b_term", "b_column", "span"]


class Tile(NamedTuple):
    """The constants that the kernel is compiled for."""

    rows: int
    columns: int
    depth: int  # The terms that the matrix units take at a time, or 0 if they are not used.
    single: bool  # Whether exponentials may be in single precision.
    floor: float
    dot_precision: str
    warps: int


class _Factor(NamedTuple):
    """Pointers to the first term of a tile's rows of one matrix, or of its columns of the other."""

    pointers: tl.tensor
    exists: tl.tensor
    stride: tl.tensor


@triton.jit
def _terms(factor: tl.tuple, term: tl.tensor, stop: tl.tensor) -> tl.tensor:
    # Triton's interpreter does not keep a scalar's comparison boolean when it is broadcast.
    is_inside = (factor.exists & (term < stop)) != 0
    return tl.load(factor.pointers + term * factor.stride, is_inside, -INFINITY)


@triton.jit
def _term_by_term(a: tl.tuple, b: tl.tuple, first: tl.tensor, stop: tl.tensor, tile: tl.constexpr) -> tl.tensor:
    top = tl.full((tile.rows, tile.columns), -INFINITY, a.pointers.dtype.element_ty)
    term = first
    while term < stop:
        top = tl.maximum(top, _terms(a, term, stop) + _terms(b, term, stop))
        term += 1
    top = tl.where(top == -INFINITY, 0, top)
    sums = tl.full(top.shape, 0, tl.float32 if tile.single else tl.float64)
    term = first
    while term < stop:
        sums += exp(_terms(a, term, stop) + _terms(b, term, stop) - top, tile)
        term += 1
    return top + tl.log(sums)


@triton.jit
def _scaled(a: tl.tuple, b: tl.tuple, first: tl.tensor, stop: tl.tensor, tile: tl.constexpr) -> tl.tensor:
    """Return the product, and how many of its entries may be inexact."""
    inner = tl.arange(0, tile.depth)
    row_tops = tl.full((tile.rows, 1), -INFINITY, a.pointers.dtype.element_ty)
    column_tops = tl.full((1, tile.columns), -INFINITY, a.pointers.dtype.element_ty)
    term = first
    while term < stop:
        row_tops = tl.maximum(row_tops, tl.max(_terms(a, term + inner[None, :], stop), 1)[:, None])
        column_tops = tl.maximum(column_tops, tl.max(_terms(b, term + inner[:, None], stop), 0)[None, :])
        term += tile.depth
    possible = (row_tops > -INFINITY) & (column_tops > -INFINITY)
    row_tops = tl.where(row_tops == -INFINITY, 0, row_tops)
    column_tops = tl.where(column_tops == -INFINITY, 0, column_tops)
    sums = tl.full((tile.rows, tile.columns), 0, tl.float32)
    term = first
    while term < stop:
        left = exp(_terms(a, term + inner[None, :], stop) - row_tops, tile)
        right = exp(_terms(b, term + inner[:, None], stop) - column_tops, tile)
        sums = tl.dot(left, right, sums, input_precision=tile.dot_precision)
        term += tile.depth
    doubts = tl.sum((possible & (sums < tile.floor)).to(tl.int32))
    return row_tops + column_tops + tl.log(sums), doubts


@triton.jit(do_not_specialize=_SIZES)
def log_matmul_kernel(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    terms: tl.tensor,
    a_matrix: tl.tensor,
    a_row: tl.tensor,
    a_term: tl.tensor,
    b_matrix: tl.tensor,
    b_term: tl.tensor,
    b_column: tl.tensor,
    span: tl.tensor,
    tile: tl.constexpr,
) -> None:
    """Fill ``out`` [matrix, span, row, column] with the sums over each ``span`` of the terms."""
    across = (columns + tile.columns - 1) // tile.columns
    down = (rows + tile.rows - 1) // tile.rows
    spans = (terms + span - 1) // span
    program = tl.program_id(0).to(tl.int64)
    column = program % across * tile.columns + tl.arange(0, tile.columns)[None, :]
    row = program // across % down * tile.rows + tl.arange(0, tile.rows)[:, None]
    part = program // across // down
    matrix = part // spans
    first = part % spans * span
    stop = tl.minimum(first + span, terms)

    left = _Factor(a + matrix * a_matrix + row * a_row, row < rows, a_term)
    right = _Factor(b + matrix * b_matrix + column * b_column, column < columns, b_term)
    if tile.depth == 0:
        product = _term_by_term(left, right, first, stop, tile)
    else:
        product, doubts = _scaled(left, right, first, stop, tile)
        if doubts > 0:
            product = _term_by_term(left, right, first, stop, tile)
    tl.store(out + (part * rows + row) * columns + column, product, left.exists & right.exists)


@cache
def _tile(rows: int, columns: int, dots: bool, single: bool) -> Tile:
    return Tile(rows, columns, DOT_ROWS if dots else 0, single, floor(torch.float32), DOT_PRECISION, 4)


def tile_for(a: Tensor, b: Tensor, single: bool) -> Tile:
    """There are only a few shapes, as each has to be compiled: square, wide, and tall."""
    rows, terms, columns = a.shape[-2], a.shape[-1], b.shape[-1]
    single = single or a.dtype == torch.float32
    if min(rows, columns) >= DOT_ROWS:
        return _tile(32, 32, single and terms >= DOT_ROWS, single)
    long_side = 256 if max(rows, columns) > 64 else 64
    short_side = min(4, padded(min(rows, columns)))
    if max(rows, columns) <= 4:
        return _tile(4, 4, False, single)
    return (
        _tile(short_side, long_side, False, single) if rows < columns else _tile(long_side, short_side, False, single)
    )


def multiply(a: Tensor, b: Tensor, tile: Tile) -> Tensor:
    leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    matrices = math.prod(leading)
    if not matrices * rows * columns * terms:
        return a.new_full((*leading, rows, columns), -math.inf)
    a = a.expand(*leading, rows, terms).reshape(matrices, rows, terms)
    b = b.expand(*leading, terms, columns).reshape(matrices, terms, columns)
    # Few sums of many terms would leave most of the card idle.
    span = _LONGEST_SUM if matrices * rows * columns > 1 << 16 else _LONGEST_SUM // 16
    spans = math.ceil(terms / span)
    out = a.new_empty(*leading, spans, rows, columns)
    programs = matrices * spans * math.ceil(rows / tile.rows) * math.ceil(columns / tile.columns)
    launch(log_matmul_kernel, (programs,), a, b, out, rows, columns, terms, *a.stride(), *b.stride(), span, layout=tile)
    return (out if spans == 1 else LOG.sum(out, -3)).squeeze(-3)


def log_matmul(a: Tensor, b: Tensor, single: bool) -> Tensor:
    return multiply(a, b, tile_for(a, b, single))
