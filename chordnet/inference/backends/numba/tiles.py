"""What the CPU's sweeps share: the chain as arrays, and the tile of rows that go through it together.

The rows of a tile share each load of the transitions. Their messages are [slot, row, place].
"""

from typing import NamedTuple

import numpy as np

from chordnet.inference.backends.numba.simd import Pointer, address, ahead, compactly, inline
from chordnet.inference.backends.numba.tables import Layout


class Chain(NamedTuple):
    log_start: np.ndarray  # [batch or 1, state]
    log_emission: np.ndarray  # [batch, time, state]
    first_tables: np.ndarray  # These three are ``tables.Tables``.
    second_tables: np.ndarray
    third_tables: np.ndarray
    schedule: np.ndarray
    begins: np.ndarray  # Empty if every row begins at 0.
    lengths: np.ndarray  # Empty if every row has all the slots.
    best: bool  # Whether the ring is that of maxima.
    kind: int
    keys: int
    set_tables: int
    set_rows: int
    kept: int  # For each slot: nothing, its message, or that and what was pushed from it.
    product: int  # As in a Layout.
    outer_product: int


class Tile(NamedTuple):
    first_row: int
    rows: int
    first_slot: int  # The earliest of any row.
    stop_slot: int
    begins: Pointer  # For each row of the tile, as are the next two.
    lengths: Pointer
    solved: Pointer  # Whether the forward sweep left messages that can be followed back.
    layout: Layout
    tables: Pointer
    reversed_tables: Pointer
    tops: Pointer
    schedule: Pointer
    period: int
    log_emission: Pointer  # Of the first row.
    time: int
    states: int
    messages: Pointer  # With each slot's evidence, and not normalised.
    pushed: Pointer  # The messages after their step.
    slot_step: int  # From one slot's messages to the next, or 0 if they are not kept.
    spare: Pointer  # Room for one slot's messages, or more where slopes are wanted.
    scratch: Pointer  # Room for the forward sweep's own use.


@inline
def begin_of(chain: Chain, row: int) -> int:
    return chain.begins[row] if len(chain.begins) else 0


@inline
def length_of(chain: Chain, row: int) -> int:
    return chain.lengths[row] if len(chain.lengths) else chain.log_emission.shape[1]


@inline
def start_of(log_start: np.ndarray, row: int) -> Pointer:
    return ahead(address(log_start), row * log_start.shape[1] if len(log_start) > 1 else 0)


@inline
def tile_rows(chain: Chain, first_row: int, stop_row: int, most: int) -> int:
    """A tile stays within one set of tables."""
    return min(most, stop_row - first_row, chain.set_rows - first_row % chain.set_rows)


@inline
def bounds(chain: Chain, first_row: int, rows: int, ends: np.ndarray) -> tuple[int, int]:
    """Fill ``ends`` [2, row] with the rows' begins and lengths, and return the slots that they span."""
    compactly()
    first_slot, stop_slot = chain.log_emission.shape[1], 0
    for row in range(rows):
        ends[0, row] = begin_of(chain, first_row + row)
        ends[1, row] = length_of(chain, first_row + row)
        first_slot = min(first_slot, ends[0, row])
        stop_slot = max(stop_slot, ends[1, row])
    return first_slot, stop_slot


@inline
def table_of(tile: Tile, slot: int) -> int:
    """Return the number of the table for the step out of a slot."""
    return tile.schedule[0 if tile.period == 1 else slot % tile.period]


@inline
def in_row(tile: Tile, row: int, slot: int) -> bool:
    return tile.begins[row] <= slot < tile.lengths[row]


@inline
def message_at(tile: Tile, messages: Pointer, slot: int, row: int) -> Pointer:
    return ahead(messages, slot * tile.slot_step + row * tile.layout.places)


@inline
def states_at(tile: Tile, values: Pointer, row: int, slot: int) -> Pointer:
    """Return a slot of an array [row, time, state] that starts at the tile's first row."""
    return ahead(values, (row * tile.time + slot) * tile.states)
