"""Loops over a run of numbers, a vector at a time. ``width`` is a whole number of vectors, and ``count`` any number."""

import math
from typing import Any

import numpy as np

from chordnet.inference.backends.numba.simd import (
    Pointer,
    address,
    aligned,
    compactly,
    first_at_least,
    first_past,
    inline,
    lanes,
    larger,
    largest,
    load,
    load_some,
    splat,
    store,
    total,
)

SLACK = 48  # Elements that a buffer needs to spare, to be aligned and to take a whole vector at its end.


@inline
def inside(buffer: np.ndarray) -> Pointer:
    return aligned(address(buffer))


@inline
def padded(count: int, like: Pointer) -> int:
    return (count + lanes(like) - 1) // lanes(like) * lanes(like)


@inline
def peak(values: Pointer, count: int) -> Any:
    """Return the maximum, as a number to subtract: 0 for -inf. It may pass over NaN."""
    compactly()
    top = splat(values, -math.inf)
    whole = count - count % lanes(values)
    for at in range(0, whole, lanes(values)):
        top = larger(load(values, at), top)
    if whole < count:
        top = larger(load_some(values, whole, count - whole), top)
    highest = largest(top)
    return highest if highest > -math.inf else largest(splat(values, 0.0))


@inline
def added(values: Pointer, width: int) -> Any:
    compactly()
    so_far = load(values, 0)
    for at in range(lanes(values), width, lanes(values)):
        so_far = so_far + load(values, at)
    return total(so_far)


@inline
def fill(values: Pointer, width: int, value: float) -> None:
    compactly()
    for at in range(0, width, lanes(values)):
        store(values, at, splat(values, value))


@inline
def copy(source: Pointer, to: Pointer, count: int) -> None:
    """Write exactly ``count`` values. The last vector overlaps the one before, as masked stores are slow."""
    compactly()
    if count < lanes(to):
        for at in range(lanes(to) - 1):  # A constant bound keeps this from becoming a call to memcpy.
            if at < count:
                to[at] = source[at]
        return
    for at in range(0, count - lanes(to), lanes(to)):
        store(to, at, load(source, at))
    store(to, count - lanes(to), load(source, count - lanes(to)))


@inline
def best_place(values: Pointer, width: int) -> int:
    """Return the first of the highest values."""
    compactly()
    tops = load(values, 0)
    for at in range(lanes(values), width, lanes(values)):
        tops = larger(load(values, at), tops)
    top = largest(tops)
    place = 0
    for at in range(width - lanes(values), -1, -lanes(values)):
        lane = first_at_least(load(values, at), top)
        place = at + lane if lane < lanes(values) else place
    return place


@inline
def drawn_place(weights: Pointer, width: int, uniform: Any) -> int:
    """Invert the distribution function: find the vector first, and then the lane."""
    compactly()
    target = uniform * added(weights, width)
    remaining = target
    vector = 0
    for at in range(0, width, lanes(weights)):
        mass = total(load(weights, at))
        reached = (mass > 0) & (target >= 0)
        vector = at if reached else vector
        remaining = target if reached else remaining
        target -= mass
    return vector + first_past(load(weights, vector), remaining)
