"""The three semirings, inside a kernel. ``layout.ring`` is a constant, so each function compiles to one branch.

Logarithms are held in double precision, which their range needs. What is exponentiated has had its peak taken off,
so the exponential itself may be in single precision, and is if that is all that the caller wants.
"""

import triton
import triton.language as tl

INFINITY = tl.constexpr(float("inf"))


@triton.jit
def exp(values: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    if layout.single:
        values = values.to(tl.float32)
    return tl.exp(values)


@triton.jit
def peak(log_weights: tl.tensor, axis: tl.constexpr) -> tl.tensor:
    """Return the maximum, as a number to subtract: 0 for -inf. NaN shows, though a card's maximum ignores it."""
    top = tl.max(tl.where(log_weights < INFINITY, log_weights, INFINITY), axis)
    return tl.where(top == -INFINITY, 0, top + 0 * top)


@triton.jit
def times(a: tl.tensor, b: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    return a * b if layout.ring == "scaled" else a + b


@triton.jit
def over(a: tl.tensor, b: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    """Divide, where ``b`` is zero only if ``a`` is."""
    divisor = tl.where(b == layout.zero, layout.one, b)
    return a / divisor if layout.ring == "scaled" else a - divisor


@triton.jit
def plus(a: tl.tensor, b: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    if layout.ring == "scaled":
        result = a + b
    elif layout.ring == "max":
        result = tl.maximum(a, b)
    else:
        top = tl.maximum(a, b)
        top = tl.where(top == -INFINITY, 0, top)
        result = top + tl.log(exp(a - top, layout) + exp(b - top, layout))
    return result


@triton.jit
def total(values: tl.tensor, axis: tl.constexpr, layout: tl.constexpr) -> tl.tensor:
    if layout.ring == "scaled":
        result = tl.sum(values, axis)
    elif layout.ring == "max":
        result = tl.max(values, axis)
    else:
        top = tl.max(values, axis)
        top = tl.where(top == -INFINITY, 0, top)
        result = top + tl.log(tl.sum(exp(values - tl.expand_dims(top, axis), layout), axis))
    return result


@triton.jit
def lift(log_weights: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    return tl.exp(log_weights) if layout.ring == "scaled" else log_weights


@triton.jit
def log(values: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    return tl.log(values) if layout.ring == "scaled" else values


@triton.jit
def linear(values: tl.tensor, layout: tl.constexpr) -> tl.tensor:
    return values if layout.ring == "scaled" else tl.exp(values)
