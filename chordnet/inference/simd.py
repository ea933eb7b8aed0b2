"""A 64-byte vector type for numba, which LLVM maps to the registers of whatever processor it runs on.

Numba's own vectoriser neither keeps accumulators in registers across a loop nor vectorises ``exp``.
Memory is reached through bare pointers, because arrays bring reference counts into the inner loops.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

BYTES = 64
MANY_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))  # Enough for eight vectors of sums.
intrinsic: Any = extending.intrinsic  # Its stubs keep the typing context, which callers do not pass.
_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * BYTES // dtype.bitwidth
        self.llvm = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        super().__init__(self.suffix)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **flags)


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, _I32(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_I32, lanes), None))


def _place(builder: Any, vector: Vector, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector.llvm.as_pointer())


@intrinsic
def address(_: Any, array: Any) -> Any:
    """Return a pointer to the first element of a contiguous array."""
    return types.CPointer(array.dtype)(array), lambda c, b, _, a: c.make_array(array)(c, b, a[0]).data


@intrinsic(prefer_literal=True)
def on_stack(_: Any, like: Any, count: Any) -> Any:
    """Return room for a constant number of the array's elements, which lasts until the function returns."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(like.dtype), count.literal_value)

    return types.CPointer(like.dtype)(like, count), build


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
    return vector(like, like.dtype), lambda c, b, _, a: _spread(b, a[1], vector.lanes)


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    vector = Vector(pointer.dtype)
    return vector(pointer, types.intp), lambda c, b, _, a: b.load(_place(b, vector, *a), align=4)


@intrinsic
def load_some(_: Any, pointer: Any, index: Any, count: Any) -> Any:
    """Load at most ``count`` lanes, without touching the memory past them. The rest are -inf."""
    vector = Vector(pointer.dtype)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        numbers = ir.Constant(ir.VectorType(_I32, vector.lanes), list(range(vector.lanes)))
        mask = builder.icmp_signed("<", numbers, _spread(builder, arguments[2], vector.lanes))
        place, rest = _place(builder, vector, *arguments[:2]), vector.llvm([-math.inf] * vector.lanes)
        return _call(builder, f"llvm.masked.load.{vector.suffix}.p0", vector.llvm, place, _I32(4), mask, rest)

    return vector(pointer, types.intp, types.int32), build


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Ask for the memory 2 kB past an element, which need not exist. Processors stop their own at each page."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        place = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(place, [_I32(2048)]), _I32(0), _I32(2), _I32(1))

    return types.void(pointer, types.intp), build


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _place(builder, value, *arguments[:2]), align=4)

    return types.void(pointer, types.intp, value), build


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda _, builder, s, values: _call(builder, f"llvm.fmuladd.{a.suffix}", a.llvm, *values)


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, s, values: build(builder, *values)

    return operation


def _operator(symbol: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    operation = _lanewise(build)
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Vector) else None)


def _larger(builder: Any, a: Any, b: Any) -> Any:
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
larger, smaller = _lanewise(_larger), _lanewise(_smaller)
total, largest, smallest = _across(ir.IRBuilder.fadd), _across(_larger), _across(_smaller)


@intrinsic
def first_at_least(_: Any, vector: Any, bound: Any) -> Any:
    """Return the first lane that reaches ``bound``, or the number of lanes."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        reached = builder.fcmp_ordered(">=", arguments[0], _spread(builder, arguments[1], vector.lanes))
        bits = builder.bitcast(reached, ir.IntType(vector.lanes))
        return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), context.get_value_type(types.intp))

    return types.intp(vector, vector.dtype), build


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """Return exp(x) for x <= 0, to within an ulp or two, and 0 where it would not be a normal number."""
    bits = vector.dtype.bitwidth
    mantissa, bias, terms = (23, 127, 7) if bits == 32 else (52, 1023, 13)
    integers = ir.VectorType(ir.IntType(bits), vector.lanes)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def constant(value: float) -> Any:
            return vector.llvm([value] * vector.lanes)

        def fused(a: Any, b: Any, c: Any) -> Any:
            return _call(builder, f"llvm.fmuladd.{vector.suffix}", vector.llvm, a, b, c)

        # x = n ln 2 + r. Adding 1.5 * 2**mantissa rounds to n, and leaves n + bias in the lowest bits.
        x, rounder = arguments[0], constant(1.5 * 2.0**mantissa + bias)
        rounded = fused(x, constant(1 / math.log(2)), rounder)
        n = builder.fsub(rounded, rounder)
        r = fused(n, constant(2.1219444005469057e-4), fused(n, constant(-0.693359375), x))
        series = constant(1 / math.factorial(terms))
        for power in reversed(range(terms)):
            series = fused(series, r, constant(1 / math.factorial(power)))
        scale = builder.shl(builder.bitcast(rounded, integers), integers([mantissa] * vector.lanes))
        vanishes = builder.fcmp_ordered("<", x, constant((2 - bias) * math.log(2)))
        return builder.select(vanishes, constant(0.0), builder.fmul(series, builder.bitcast(scale, vector.llvm)))

    return vector(vector), build
