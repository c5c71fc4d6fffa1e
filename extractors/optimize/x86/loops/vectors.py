"""A Numba type for a row of float32 values held in registers, with +, - and *.

LLVM fits any width to the processor. Left to vectorise scalar loops by itself, it makes Winograd's
transforms half as fast, and cannot keep a sparse product's sums in registers.

Arrays hold float32, uint8 codes, or bfloat16 as uint16. A place is a tuple of indices.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from .compiling import helper

FLOAT, INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.width))


def _like(row: Any, element: Any) -> Any:
    return ir.VectorType(element, row.type.count)


def _all(row: Any, value: float) -> Any:
    return row.type([value] * row.type.count)


def shuffled(build: Any, x: Any, y: Any, lanes: Iterable[int]) -> Any:
    """Lanes picked from those of `x` followed by those of `y`."""
    lanes = list(lanes)
    return build.shuffle_vector(x, y, ir.VectorType(INT, len(lanes))(lanes))


def repeated(build: Any, number: Any, width: int) -> Any:
    row = build.insert_element(ir.VectorType(number.type, 1)(None), number, INT(0))
    return shuffled(build, row, row, [0] * width)


def address(context: Any, build: Any, kinds: Any, args: Any, width: int) -> Any:
    """A pointer to `width` values. `args` begin with an array and a place, of these `kinds`."""
    kind, place = kinds[:2]
    given = zip(cgutils.unpack_tuple(build, args[1]), place, strict=True)
    indices = [context.cast(build, index, of, types.intp) for index, of in given]
    array = context.make_array(kind)(context, build, args[0])
    first = cgutils.get_item_pointer(context, build, kind, array, indices)
    row = ir.VectorType(context.get_data_type(kind.dtype), width)
    return build.bitcast(first, row.as_pointer())


def _larger(build: Any, x: Any, y: Any) -> Any:
    return build.select(build.fcmp_ordered("<", x, y), y, x)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, place: Any, width: Any) -> Any:
    """The `width` values from a place on."""
    count = width.literal_value

    def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
        row = build.load(address(context, build, signature.args, args, count), align=1)
        if array.dtype == types.uint8:
            return build.uitofp(row, _like(row, FLOAT))
        if array.dtype == types.uint16:
            row = build.zext(row, _like(row, INT))
            row = build.shl(row, _all(row, 16))
        return build.bitcast(row, _like(row, FLOAT))

    return Vector(count)(array, place, width), emit


@intrinsic
def store(_: Any, array: Any, place: Any, vector: Any) -> Any:
    """Write from a place on, rounding to the nearest."""

    def emit(context: Any, build: Any, signature: Any, args: Any) -> None:
        row = args[2]
        if array.dtype == types.uint8:
            row = build.select(build.fcmp_ordered(">", row, _all(row, 0)), row, _all(row, 0))
            row = build.select(build.fcmp_ordered("<", row, _all(row, 255)), row, _all(row, 255))
            row = build.fptosi(build.fadd(row, _all(row, 0.5)), _like(row, INT))
        elif array.dtype == types.uint16:
            row = build.bitcast(row, _like(row, INT))
            row = build.lshr(build.add(row, _all(row, 1 << 15)), _all(row, 16))
        if array.dtype != types.float32:
            row = build.trunc(row, _like(row, context.get_data_type(array.dtype)))
        build.store(row, address(context, build, signature.args, args, vector.width), align=1)

    return types.void(array, place, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start fetching a place's cache line into the second level. It may lie beyond the array."""

    def emit(context: Any, build: Any, signature: Any, args: Any) -> None:
        line = build.bitcast(address(context, build, signature.args, args, 1), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [line.type, INT, INT, INT])
        function = cgutils.get_or_insert_function(build.module, kind, "llvm.prefetch.p0")
        build.call(function, [line, INT(0), INT(2), INT(1)])

    return types.void(array, place), emit


def _elementwise(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two vectors, or of a vector and a number."""

    @intrinsic
    def function(_: Any, x: Any, y: Any) -> Any:
        vector = x if isinstance(x, Vector) else y

        def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
            def as_row(value: Any, kind: Any) -> Any:
                if kind == vector:
                    return value
                return repeated(
                    build, context.cast(build, value, kind, types.float32), vector.width
                )

            return combine(build, *map(as_row, args, signature.args))

        return vector(x, y), emit

    return function


def _define(symbol: Any, instruction: str) -> None:
    function = _elementwise(lambda b, x, y: getattr(b, instruction)(x, y, flags=["contract"]))

    @overload(symbol)
    def _(x, y):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202  # must match the lambda
        is_ours = isinstance(x, Vector) or isinstance(y, Vector)
        return (lambda x, y: function(x, y)) if is_ours else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
maximum = _elementwise(_larger)  # a NaN in the first argument stays


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
            row, width = args[0], vector.width
            for step in range(width.bit_length() - 1):
                partners = (lane ^ (1 << step) for lane in range(width))
                row = combine(build, row, shuffled(build, row, row, partners))
            return build.extract_element(row, INT(0))

        return types.float32(vector), emit

    return function


greatest = _reduction(_larger)
total = _reduction(lambda build, x, y: build.fadd(x, y))


@intrinsic
def as_exponent(_: Any, vector: Any) -> Any:
    """The floats whose exponent fields are the lowest bits of these."""

    def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
        bits = build.bitcast(args[0], _like(args[0], INT))
        return build.bitcast(build.shl(bits, _all(bits, 23)), args[0].type)

    return vector(vector), emit


@helper
def scratch(count: int) -> Any:
    """Room for so many float32 values, from the start of a cache line."""
    room = np.zeros(count + 16, np.float32)
    first = (64 - np.int64(room.ctypes.data) % 64) // 4
    return room[first : first + count]
