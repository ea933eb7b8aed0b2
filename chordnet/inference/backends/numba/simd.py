"""A vector type for numba, as wide as the processor's registers or, where those are narrow, as two of them.

Numba's own vectoriser neither keeps accumulators in registers across a loop nor vectorises ``exp``.
Memory is reached through bare pointers, because arrays bring reference counts into the inner loops.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from chordnet import kernel_cache

kernel_cache.ensure_writable()
_FEATURES = binding.get_host_cpu_features()
BYTES = 64 if _FEATURES.get("avx512f") else 32
SEVERAL = 4
Pointer = Any
Lanes = Any  # A value of the vector type.

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
kernel = njit(**_OPTIONS, nogil=True, cache=True)
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
part = njit(**_INNER)
inline = njit(**_INNER, forceinline=True)
intrinsic: Any = extending.intrinsic  # Its stubs keep the typing context, which callers do not pass.
_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, registers: int = 1) -> None:
        self.dtype, self.lanes = dtype, registers * 8 * BYTES // dtype.bitwidth
        self.llvm = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        super().__init__(self.suffix)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **flags)


def fused(builder: Any, vector: Vector, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fmuladd.{vector.suffix}", vector.llvm, a, b, c)


def spread(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, _I32(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_I32, lanes), None))


def place_of(builder: Any, vector: Vector, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector.llvm.as_pointer())


@intrinsic
def address(_: Any, array: Any) -> Any:
    """Return a pointer to the first element of a contiguous array."""
    return types.CPointer(array.dtype)(array), lambda c, b, _, a: c.make_array(array)(c, b, a[0]).data


@intrinsic
def compactly(_: Any) -> Any:
    """Keep LLVM from unrolling the calling function's loops. Short ones would compile, and run, more slowly."""
    return types.void(), lambda context, builder, *_: builder.function.attributes.add("optsize")


@intrinsic
def aligned(_: Any, pointer: Any) -> Any:
    """Round a pointer up to a cache line, as a vector that straddles two costs double."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        number = builder.ptrtoint(arguments[0], cgutils.intp_t)
        missing = builder.and_(builder.neg(number), cgutils.intp_t(63))
        element = cgutils.intp_t(pointer.dtype.bitwidth // 8)
        return builder.gep(arguments[0], [builder.udiv(missing, element)])

    return pointer(pointer), build


@intrinsic
def control_floats(_: Any, mode: Any) -> Any:
    """Set x86's control register, and return what it was. Other processors have no slow subnormals to turn off."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if not _FEATURES.get("sse2"):
            return arguments[0]
        cell = cgutils.alloca_once(builder, _I32)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(cell, cgutils.voidptr_t))
        before = builder.load(cell)
        builder.store(arguments[0], cell)
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(cell, cgutils.voidptr_t))
        return before

    return types.int32(types.int32), build


NO_SUBNORMALS = 0x9FC0  # The default mode, with subnormal results and operands taken as zero.


@intrinsic
def ahead(_: Any, pointer: Any, index: Any) -> Any:
    return pointer(pointer, types.intp), lambda c, b, _, a: b.gep(a[0], [a[1]])


@intrinsic
def lanes(_: Any, pointer: Any) -> Any:
    return types.intp(pointer), lambda c, b, _, a: c.get_constant(types.intp, Vector(pointer.dtype).lanes)


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """Return ``value`` in every lane, in the precision of the pointer ``like``."""
    vector = Vector(like.dtype)
    return vector(like, like.dtype), lambda c, b, _, a: spread(b, a[1], vector.lanes)


@intrinsic
def least_normal(_: Any, like: Any) -> Any:
    vector = Vector(like.dtype)
    least = float(np.finfo(like.dtype.name).tiny)
    return vector(like), lambda *_: vector.llvm([least] * vector.lanes)


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    vector = Vector(pointer.dtype)
    return vector(pointer, types.intp), lambda c, b, _, a: b.load(place_of(b, vector, *a), align=4)


@intrinsic
def load_less(_: Any, pointer: Any, index: Any, amount: Any) -> Any:
    """Load ``SEVERAL`` vectors as one, less an amount. Their long chains of operations are then interleaved."""
    vector = Vector(pointer.dtype, SEVERAL)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values = builder.load(place_of(builder, vector, *arguments[:2]), align=4)
        return builder.fsub(values, spread(builder, arguments[2], vector.lanes))

    return vector(pointer, types.intp, pointer.dtype), build


def _partial_load(filling: float) -> Any:
    @intrinsic
    def partial_load(_: Any, pointer: Any, index: Any, count: Any) -> Any:
        vector = Vector(pointer.dtype)

        def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            numbers = ir.Constant(ir.VectorType(_I32, vector.lanes), list(range(vector.lanes)))
            mask = builder.icmp_signed("<", numbers, spread(builder, arguments[2], vector.lanes))
            place, rest = place_of(builder, vector, *arguments[:2]), vector.llvm([filling] * vector.lanes)
            return call(builder, f"llvm.masked.load.{vector.suffix}.p0", vector.llvm, place, _I32(4), mask, rest)

        return vector(pointer, types.intp, types.int32), build

    return partial_load


# Each loads at most ``count`` lanes, without touching the memory past them. The rest are -inf, or 0.
load_some = _partial_load(-math.inf)
load_or_zero = _partial_load(0.0)


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Ask for the memory of an element, which need not exist. Processors stop their own guesses at each page."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        place = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, _I32(0), _I32(2), _I32(1))

    return types.void(pointer, types.intp), build


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], place_of(builder, value, *arguments[:2]), align=4)

    return types.void(pointer, types.intp, value), build


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda _, builder, s, values: fused(builder, a, *values)


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, s, values: build(builder, *values)

    return operation


def _operator(symbol: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    operation = _lanewise(build)
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Vector) else None)


def larger_of(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _across(build: Callable[[Any, Any, Any], Any]) -> Any:
    def fold(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) >= 1:
            masks = (ir.Constant(ir.VectorType(_I32, half), list(range(at, at + half))) for at in (0, half))
            value = build(builder, *(builder.shuffle_vector(value, value, mask) for mask in masks))
        return builder.extract_element(value, _I32(0))

    @intrinsic
    def reduction(_: Any, vector: Any) -> Any:
        return vector.dtype(vector), fold

    return reduction


_operator(operator.add, ir.IRBuilder.fadd)
_operator(operator.sub, ir.IRBuilder.fsub)
_operator(operator.mul, ir.IRBuilder.fmul)
_operator(operator.truediv, ir.IRBuilder.fdiv)
larger, smaller = _lanewise(larger_of), _lanewise(_smaller)
total, largest, smallest = _across(ir.IRBuilder.fadd), _across(larger_of), _across(_smaller)


@intrinsic
def total_in_all(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, in every lane."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = arguments[0]
        for bit in range(vector.lanes.bit_length() - 1):
            partners = ir.VectorType(_I32, vector.lanes)([lane ^ (1 << bit) for lane in range(vector.lanes)])
            value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
        return value

    return vector(vector), build


def _format(vector: Vector) -> tuple[int, int, Any]:
    """Return the bits of the mantissa, the exponent's bias, and a vector type of integers that are as wide."""
    mantissa, bias = (23, 127) if vector.dtype.bitwidth == 32 else (52, 1023)
    return mantissa, bias, ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)


@intrinsic
def split_exponent(_: Any, vector: Any) -> Any:
    """Return 2**-n and n, for the n that brings each positive number to between 1 and 2."""
    mantissa, bias, integers = _format(vector)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        point = integers([mantissa] * vector.lanes)
        biased = builder.lshr(builder.bitcast(arguments[0], integers), point)
        scale = builder.bitcast(
            builder.shl(builder.sub(integers([2 * bias] * vector.lanes), biased), point), vector.llvm
        )
        exponent = builder.trunc(
            builder.sub(biased, integers([bias] * vector.lanes)), ir.VectorType(_I32, vector.lanes)
        )
        return context.make_tuple(builder, signature.return_type, [scale, builder.sitofp(exponent, vector.llvm)])

    return types.UniTuple(vector, 2)(vector), build


@intrinsic
def first_at_least(_: Any, vector: Any, bound: Any) -> Any:
    """Return the first lane that reaches ``bound``, or the number of lanes."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        reached = builder.fcmp_ordered(">=", arguments[0], spread(builder, arguments[1], vector.lanes))
        bits = builder.bitcast(reached, ir.IntType(vector.lanes))
        return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), context.get_value_type(types.intp))

    return types.intp(vector, vector.dtype), build


@intrinsic
def first_past(_: Any, weights: Any, target: Any) -> Any:
    """Return the lane at which the running sum of the weights passes ``target``, or else the last with any weight."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        count, zero = weights.lanes, weights.llvm(None)
        running = arguments[0]
        for distance in (1 << power for power in range(count.bit_length() - 1)):
            order = [lane - distance if lane >= distance else count for lane in range(count)]
            running = builder.fadd(running, builder.shuffle_vector(running, zero, ir.VectorType(_I32, count)(order)))
        bits, defined = ir.IntType(count), ir.IntType(1)(0)
        positive = builder.bitcast(builder.fcmp_ordered(">", arguments[0], zero), bits)
        past = builder.bitcast(builder.fcmp_ordered(">", running, spread(builder, arguments[1], count)), bits)
        first = builder.cttz(builder.and_(past, positive), defined)
        last = builder.sub(bits(count - 1), builder.ctlz(builder.or_(positive, bits(1)), defined))
        return builder.zext(builder.select(builder.icmp_unsigned("<", first, last), first, last), cgutils.intp_t)

    return types.intp(weights, weights.dtype), build


def _exp_series(degree: int) -> list[float]:
    """Return a polynomial that is exactly 1 at 0, and nearly the best for exp within half of ln 2 either side."""
    reach = math.log(2) / 2
    nodes = reach * np.polynomial.chebyshev.chebpts1(32)
    powers = np.vander(nodes / reach, degree + 1, increasing=True)[:, 1:]
    fitted = np.linalg.lstsq(powers / np.exp(nodes)[:, None], -np.expm1(-nodes), rcond=None)[0]
    return [1.0, *(fitted / reach ** np.arange(1, degree + 1))]


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """Return exp(x) for x <= 0, to within a few ulps, and 0 where it would not be a normal number."""
    bits = vector.dtype.bitwidth
    mantissa, bias, integers = _format(vector)
    series = _exp_series(5) if bits == 32 else [1 / math.factorial(power) for power in range(13)]
    # Single precision happens to hold ln 2 to 28 bits, which is enough. Double precision takes it in two parts.
    ln2_parts = [math.log(2)] if bits == 32 else [0.693359375, -2.1219444005469057e-4]

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def constant(value: float) -> Any:
            return vector.llvm([float(value)] * vector.lanes)

        # x = n ln 2 + r. Adding 1.5 * 2**mantissa rounds to n, and leaves n + bias in the lowest bits.
        x, rounder = arguments[0], constant(1.5 * 2.0**mantissa + bias)
        rounded = fused(builder, vector, x, constant(1 / math.log(2)), rounder)
        n = builder.fsub(rounded, rounder)
        r = x
        for ln2_part in ln2_parts:
            r = fused(builder, vector, n, constant(-ln2_part), r)
        value = constant(series[-1])
        for coefficient in reversed(series[:-1]):
            value = fused(builder, vector, value, r, constant(coefficient))
        scale = builder.shl(builder.bitcast(rounded, integers), integers([mantissa] * vector.lanes))
        vanishes = builder.fcmp_ordered("<", x, constant((2 - bias) * math.log(2)))
        return builder.select(vanishes, constant(0.0), builder.fmul(value, builder.bitcast(scale, vector.llvm)))

    return vector(vector), build


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """Return log(x) in double precision, for normal numbers, 0 and NaN."""
    integers = ir.VectorType(ir.IntType(64), vector.lanes)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def constant(value: float) -> Any:
            return vector.llvm([value] * vector.lanes)

        # x = 2**n m, with m within a factor of root two of 1. Then log m = 2 atanh s, where s = (m - 1) / (m + 1).
        x, point = arguments[0], integers([52] * vector.lanes)
        biased = builder.lshr(builder.bitcast(builder.fmul(x, constant(math.sqrt(2))), integers), point)
        m = builder.fdiv(x, builder.bitcast(builder.shl(biased, point), vector.llvm))
        as_float = builder.bitcast(builder.or_(biased, builder.bitcast(constant(2.0**52), integers)), vector.llvm)
        n = builder.fsub(as_float, constant(2.0**52 + 1023))
        s = builder.fdiv(builder.fsub(m, constant(1.0)), builder.fadd(m, constant(1.0)))
        square, series = builder.fmul(s, s), constant(2 / 21)
        for odd in range(19, 0, -2):
            series = fused(builder, vector, series, square, constant(2 / odd))
        logarithm = fused(builder, vector, n, constant(math.log(2)), builder.fmul(s, series))
        return builder.select(builder.fcmp_ordered("==", x, constant(0.0)), constant(-math.inf), logarithm)

    return vector(vector), build
