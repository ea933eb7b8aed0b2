"""How a problem is cut up for a card: time into chunks, and lanes and states into the blocks of one program."""

import math
from functools import cache
from typing import NamedTuple

import torch
import triton

from chordnet.inference.problem import Problem
from chordnet.inference.semiring import LOG, MAX, SCALED, Semiring, floor
from chordnet.inference.transitions import Dense, KeyShared, KeySharedReversed, StayOrSwitch, Transitions

INTERPRETED: bool = triton.knobs.runtime.interpret
STRUCTURES: dict[type, str] = {
    Dense: "dense",
    StayOrSwitch: "stay_or_switch",
    KeyShared: "key_shared",
    KeySharedReversed: "key_shared_reversed",
}
MOST_PLACES = 4096
DOT_ROWS = 16  # The fewest that the matrix units take.
# Three products of split operands are as accurate as single precision, which plain TF32 is far from.
DOT_PRECISION = "ieee" if torch.version.hip else "tf32x3"
_RINGS = {SCALED: "scaled", LOG: "log", MAX: "max"}
_MOST_CHUNKED_STATES = 64
_LEAST_CHUNKED_SLOTS = 256
_BUSY_LANES = 1024  # So many fill a card, without any help from cutting time.
_CROWDED_ROWS = 256
_MANY_DRAWS = 64  # So many walks of whole rows are quicker than walks of chunks from every state.
_WIDEST_DOT = 512
_WARP = 32
_INTERPRETED_ELEMENTS = 1 << 18


class Layout(NamedTuple):
    """The constants that a kernel is compiled for."""

    structure: str
    keys: int
    functions: int  # The states in each key, or all of them if the structure has no keys.
    key_block: int  # The two numbers above, padded to powers of two.
    width: int
    ring: str
    zero: float
    one: float
    floor: float
    single: bool  # Whether exponentials may be in single precision.
    signed: bool
    lanes: int  # To a program.
    depth: int  # The functions that a product takes at a time.
    key_depth: int  # Likewise the keys.
    dot_precision: str  # Empty where products do not use the matrix units.
    warps: int


class Plan(NamedTuple):
    """What is decided from a problem's size. A kernel's check takes the same plan to a tiny problem."""

    chunked: bool = False
    walks_chunks: bool = False  # Whether paths too are traced a chunk at a time.
    crowded: bool = False  # Whether there are rows enough for programs to take several each.


class Work(NamedTuple):
    """What a layout depends on."""

    structure: type
    keys: int
    functions: int
    ring: Semiring
    dtype: torch.dtype
    precision: torch.dtype
    signed: bool
    crowded: bool  # Whether many lanes share their tables.


def sizes(transitions: Transitions) -> tuple[int, int]:
    """Return the keys, and the states in each."""
    functions = transitions.tables[0].shape[-1]
    return transitions.states // functions, functions


def padded(size: int) -> int:
    return 1 << (size - 1).bit_length()


def plan_for(problem: Problem) -> Plan:
    batch, time, states = problem.log_emission.shape
    small = states <= _MOST_CHUNKED_STATES and batch * states <= _BUSY_LANES
    chunked = small and time >= _LEAST_CHUNKED_SLOTS
    draws = 1 if problem.uniforms is None else problem.uniforms.shape[1]
    return Plan(chunked, walks_chunks=chunked and draws < _MANY_DRAWS, crowded=batch >= _CROWDED_ROWS)


def chunk_slots(time: int, plan: Plan) -> int:
    """With as many slots to a chunk as there are chunks, the longest run of dependent steps is least."""
    return math.isqrt(time - 1) + 1 if plan.chunked else time


@cache
def layout_for(work: Work) -> Layout:
    key_block, width = padded(work.keys), padded(work.functions)
    has_products = work.structure is not StayOrSwitch
    may_dot = has_products and work.ring is SCALED and work.dtype == torch.float32 and width >= DOT_ROWS
    takes_rows = may_dot and work.crowded and work.structure is Dense and width <= _WIDEST_DOT
    lanes = DOT_ROWS if takes_rows else 1
    dots = may_dot and lanes * key_block >= DOT_ROWS
    places = lanes * key_block * width

    # A product that is not on the matrix units holds so many of its terms in each thread's registers.
    terms = 32 if work.dtype == torch.float32 and work.keys == 1 else 8
    if dots:
        warps = _within(places // (8 * _WARP), 1, 16)
    elif has_products:
        warps = _within(places * width // (terms * _WARP), 1, 16 if places > 2048 else 8)
    else:
        warps = _within(places // (4 * _WARP), 1, 16)
    sources = max(1, warps * _WARP * terms // places)
    return Layout(
        structure=STRUCTURES[work.structure],
        keys=work.keys,
        functions=work.functions,
        key_block=key_block,
        width=width,
        ring=_RINGS[work.ring],
        zero=work.ring.zero,
        one=work.ring.one,
        floor=floor(work.dtype),
        single=work.precision == torch.float32,
        signed=work.signed and work.ring is LOG,
        lanes=lanes,
        depth=min(width, (32 if width <= 128 else 16) if dots else sources),
        key_depth=min(key_block, sources),
        dot_precision=DOT_PRECISION if dots else "",
        warps=warps,
    )


def for_tracing(layout: Layout) -> Layout:
    """A walk takes no products, so it needs threads only for one message."""
    places = layout.key_block * layout.width
    return layout._replace(lanes=1, depth=1, key_depth=1, dot_precision="", warps=_within(places // (8 * _WARP), 1, 8))


def for_interpreter(layout: Layout, sharing: int) -> Layout:
    """The interpreter takes as long over a small block as a large one, so its programs take many lanes each."""
    per_lane = layout.key_block * layout.width * max(layout.depth, layout.key_depth)
    return layout._replace(lanes=max(layout.lanes, min(padded(sharing), _INTERPRETED_ELEMENTS // per_lane)))


def _within(value: int, lowest: int, highest: int) -> int:
    return max(lowest, min(value, highest))
