"""The two compiled entry points for a stretch of rows: one for sums over paths, and one for the best path.

Numba caches them on disk, and notices a change only to this file. After editing one that it imports, touch this one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from chordnet.inference.backends.numba.backward import smooth_tile, trace_tile
from chordnet.inference.backends.numba.forward import RUN_STATES, filter_tile, maximise_tile, write_predictions
from chordnet.inference.backends.numba.simd import (
    NO_SUBNORMALS,
    Pointer,
    address,
    ahead,
    compactly,
    control_floats,
    inline,
    kernel,
    part,
)
from chordnet.inference.backends.numba.tables import add_counts, layout_of, pack, reverse
from chordnet.inference.backends.numba.tiles import Chain, Tile, bounds, tile_rows
from chordnet.inference.backends.numba.vectors import SLACK, inside


class _Buffers(NamedTuple):
    tables: np.ndarray
    reversed_tables: np.ndarray
    tops: np.ndarray
    spare: np.ndarray
    scratch: np.ndarray
    ends: np.ndarray


@inline
def _layout(chain: Chain) -> Any:
    functions = chain.log_emission.shape[2] // chain.keys
    return layout_of(chain.kind, chain.keys, functions, chain.product, chain.outer_product, address(chain.log_emission))


@part
def _buffers(chain: Chain, most_rows: int) -> _Buffers:
    layout, dtype = _layout(chain), chain.log_emission.dtype
    scratch = most_rows * (max(RUN_STATES, layout.places) + 2 * SLACK) + 2 * layout.places
    return _Buffers(
        np.empty(chain.set_tables * layout.size + SLACK, dtype),
        np.empty((chain.kept > 0) * chain.set_tables * layout.size + SLACK, dtype),
        np.empty(chain.set_tables),
        np.empty(2 * most_rows * layout.places + SLACK, dtype),
        np.empty(scratch + SLACK, dtype),
        np.empty((3, most_rows), np.int64),
    )


@part
def _tile(chain: Chain, first_row: int, rows: int, repack: bool, buffers: _Buffers, work: np.ndarray) -> Tile:
    """Set up a tile in ``work``. What is pushed replaces the next slot's message, unless both are kept."""
    layout = _layout(chain)
    _, time, states = chain.log_emission.shape
    tables, reversed_tables = inside(buffers.tables), inside(buffers.reversed_tables)
    if repack:
        given = (chain.first_tables, chain.second_tables, chain.third_tables)
        pack(given, first_row // chain.set_rows * chain.set_tables, chain.best, layout, tables, buffers.tops)
        if chain.kept:
            reverse(tables, chain.set_tables, chain.best, layout, reversed_tables)
    first_slot, stop_slot = bounds(chain, first_row, rows, buffers.ends)
    slot_size = rows * layout.places
    messages = inside(work)
    pushed = ahead(messages, (time + 1 if chain.kept == 2 else 1) * slot_size)
    return Tile(
        first_row,
        rows,
        first_slot,
        stop_slot,
        address(buffers.ends[0]),
        address(buffers.ends[1]),
        address(buffers.ends[2]),
        layout,
        tables,
        reversed_tables,
        address(buffers.tops),
        address(chain.schedule),
        len(chain.schedule),
        address(chain.log_emission[first_row]),
        time,
        states,
        messages,
        pushed,
        slot_size if chain.kept else 0,
        inside(buffers.spare),
        inside(buffers.scratch),
    )


@part
def _draw_tile(tile: Tile, uniforms: Pointer, paths: np.ndarray) -> None:
    compactly()
    trace_tile(False, tile, uniforms, paths)


@kernel
def posterior(
    chain: Chain,
    stretch: tuple[int, int, int],
    work: np.ndarray,
    floor: float,
    scores: np.ndarray,
    unsafe: np.ndarray,
    predictions: Any,
    drawing: Any,
    smoothing: Any,
    counts: Any,
) -> bool:
    """Do the rows of ``stretch`` (first, stop, most to a tile), and say whether any is unsafe.

    A stage whose argument is None is neither run nor compiled.
    """
    compactly()
    mode = control_floats(NO_SUBNORMALS)
    first_row, stop_row, most_rows = stretch
    buffers, layout = _buffers(chain, most_rows), _layout(chain)
    slopes = np.zeros((counts is not None) * chain.set_tables * layout.size + SLACK, work.dtype)
    any_unsafe, row = False, first_row
    while row < stop_row:
        rows = tile_rows(chain, row, stop_row, most_rows)
        repack = row == first_row or row % chain.set_rows == 0
        tile = _tile(chain, row, rows, repack, buffers, work)
        filter_tile(tile, chain.log_start, floor, scores, unsafe)
        for offset in range(rows):
            any_unsafe |= unsafe[row + offset]
            tile.solved[offset] = not unsafe[row + offset]
        if predictions is not None:
            write_predictions(tile, False, predictions[0], predictions[1])
        if drawing is not None:
            _draw_tile(tile, address(drawing[0]), drawing[1])
        if smoothing is not None:  # noqa: SIM102, since numba drops only a branch with one such test.
            if counts is None:
                smooth_tile(tile, smoothing[0], smoothing[1], smoothing[2], None)
        if counts is not None:
            smooth_tile(tile, smoothing[0], smoothing[1], smoothing[2], slopes)
            if row + rows == stop_row or (row + rows) % chain.set_rows == 0:
                add_counts(
                    inside(slopes),
                    tile.tables,
                    chain.set_tables,
                    layout,
                    counts,
                    row // chain.set_rows * chain.set_tables,
                )
        row += rows
    control_floats(mode)
    return any_unsafe


@kernel
def viterbi(
    chain: Chain,
    stretch: tuple[int, int, int],
    work: np.ndarray,
    scores: np.ndarray,
    paths: np.ndarray,
    predictions: Any,
) -> None:
    compactly()
    first_row, stop_row, most_rows = stretch
    buffers = _buffers(chain, most_rows)
    row = first_row
    while row < stop_row:
        rows = tile_rows(chain, row, stop_row, most_rows)
        tile = _tile(chain, row, rows, row == first_row or row % chain.set_rows == 0, buffers, work)
        maximise_tile(tile, chain.log_start, scores)
        for offset in range(rows):
            tile.solved[offset] = scores[row + offset] > -math.inf
        if predictions is not None:
            write_predictions(tile, True, predictions[0], predictions[1])
        trace_tile(True, tile, tile.spare, paths)
        row += rows
