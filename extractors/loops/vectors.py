"""A Numba type for a row of float32 values held in registers, with +, - and *.

LLVM fits any width to the processor. Left to vectorise scalar loops by itself, it makes Winograd's
transforms half as fast, and cannot keep a sparse product's sums in registers.

Arrays hold float32, uint8 codes, or bfloat16 as uint16. A place is a tuple of indices.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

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


def _address(context: Any, build: Any, signature: Any, args: Any, width: int) -> Any:
    kind, place = signature.args[:2]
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

    def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
        row = build.load(_address(context, build, signature, args, width.literal_value), align=1)
        if array.dtype == types.uint8:
            return build.uitofp(row, _like(row, FLOAT))
        if array.dtype == types.uint16:
            row = build.zext(row, _like(row, INT))
            row = build.shl(row, _all(row, 16))
        return build.bitcast(row, _like(row, FLOAT))

    return Vector(width.literal_value)(array, place, width), emit


@intrinsic(prefer_literal=True)
def load_shuffled(_: Any, array: Any, place: Any, width: Any) -> Any:
    """As `load`, but of bfloat16 it gives the even values and then the odd, in half the time."""

    def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
        count = width.literal_value
        row = build.load(_address(context, build, signature, args, count), align=1)
        if array.dtype == types.uint16:
            pairs = build.bitcast(row, ir.VectorType(INT, count // 2))
            even, odd = build.shl(pairs, _all(pairs, 16)), build.and_(pairs, _all(pairs, -1 << 16))
            row = build.shuffle_vector(even, odd, _like(row, INT)(list(range(count))))
        return build.bitcast(row, _like(row, FLOAT))

    return Vector(width.literal_value)(array, place, width), emit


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
        build.store(row, _address(context, build, signature, args, vector.width), align=1)

    return types.void(array, place, vector), emit


def _elementwise(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two vectors, or of a vector and a number."""

    @intrinsic
    def function(_: Any, x: Any, y: Any) -> Any:
        vector = x if isinstance(x, Vector) else y

        def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
            def as_row(value: Any, kind: Any) -> Any:
                if kind == vector:
                    return value
                blank = context.get_value_type(vector)(None)
                number = context.cast(build, value, kind, types.float32)
                row = build.insert_element(blank, number, INT(0))
                return build.shuffle_vector(row, row, _like(row, INT)(None))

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
                partners = _like(row, INT)([lane ^ (1 << step) for lane in range(width)])
                row = combine(build, row, build.shuffle_vector(row, row, partners))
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


@intrinsic
def nonzero(_: Any, vector: Any) -> Any:
    """An integer with a bit set for each of up to 64 values that is not zero."""

    def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
        flags = build.fcmp_unordered("!=", args[0], _all(args[0], 0))
        return build.zext(build.bitcast(flags, ir.IntType(vector.width)), ir.IntType(64))

    return types.int64(vector), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
        return build.cttz(args[0], cgutils.true_bit)

    return bits(bits), emit
