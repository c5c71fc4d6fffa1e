"""The two steps of a sparse product: listing the values that are not zero, and multiplying two.

AVX-512 BF16 multiplies pairs. Interleaving any two rows of weights makes pairs of them, so the
values that are left go at the rate of a dense product.
"""

from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiling import PROCESSOR
from .vectors import FLOAT, INT, address, repeated, shuffled

LISTED = 16  # values looked through at once; LLVM miscompiles compressing more than a register
BLOCK = 128 if "+avx512f" in PROCESSOR else 64  # outputs summed at once, in eight registers
# x86 interleaves within each 16 bytes, the low halves and then the high. So of every 32 bfloat16
# weights in a row, sum number i gets the one in place INTERLEAVED[i].
INTERLEAVED = [8 * part + 4 * half + i for half in (0, 1) for part in range(4) for i in range(4)]


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_PAIRS = ir.VectorType(_BFloat(), 32)


def can_multiply(dtype: torch.dtype) -> bool:
    return dtype == torch.float32 or "+avx512bf16" in PROCESSOR


def _call(build: Any, name: str, *args: Any) -> Any:
    """An LLVM function whose result has the type of its first argument."""
    kind = ir.FunctionType(args[0].type, [each.type for each in args])
    return build.call(cgutils.get_or_insert_function(build.module, kind, f"llvm.{name}"), args)


@intrinsic
def list_used(_: Any, maps: Any, place: Any, row: Any, values: Any, offsets: Any, end: Any) -> Any:
    """Append to `values`, at the place `end`, what is not zero of LISTED values of `maps`.

    `offsets` gets the starts of their rows of weights, of which the first value has number `row`.
    Both need room for LISTED more. It returns how many values there were.
    """

    def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
        found = build.load(address(context, build, signature.args, args, LISTED), align=1)
        width = maps.dtype.bitwidth
        bits = build.bitcast(found, ir.VectorType(ir.IntType(width), LISTED))
        used = build.icmp_unsigned("!=", bits, bits.type(None))
        rows = repeated(build, build.trunc(args[2], ir.IntType(16)), LISTED)
        rows = build.add(rows, rows.type(list(range(LISTED))))
        starts = build.mul(rows, rows.type([BLOCK] * LISTED))
        for each, kind, array in ((bits, values, args[3]), (starts, offsets, args[4])):
            name = f"experimental.vector.compress.v{LISTED}{each.type.element}"
            target = address(context, build, (kind, end), (array, args[5]), LISTED)
            kept = _call(build, name, each, used, each.type(None))
            build.store(kept, build.bitcast(target, kept.type.as_pointer()), align=1)
        return build.zext(build.ctpop(build.bitcast(used, ir.IntType(LISTED))), ir.IntType(64))

    return types.int64(maps, place, types.int64, values, offsets, end), emit


@intrinsic
def add_two(_: Any, sums: Any, weights: Any, values: Any, offsets: Any, place: Any) -> Any:
    """BLOCK sums, plus the two values listed from a place on times their rows of flat `weights`."""

    def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
        two = build.load(address(context, build, (values, place), args[2::2], 2), align=1)
        first = address(context, build, (offsets, place), args[3:], 1)
        listed = build.bitcast(first, ir.IntType(16).as_pointer())
        rows = []
        for i in (0, 1):
            offset = build.load(build.gep(listed, [INT(i)]))
            at = (weights, [offsets.dtype]), (args[1], cgutils.pack_array(build, [offset]))
            rows.append(build.load(address(context, build, *at, BLOCK), align=1))
        add = _add_floats if weights.dtype == types.float32 else _add_pairs
        return add(build, args[0], rows, two)

    return sums(sums, weights, values, offsets, place), emit


def _add_floats(build: Any, sums: Any, rows: list[Any], two: Any) -> Any:
    for i, row in enumerate(rows):
        product = build.fmul(row, shuffled(build, two, two, [i] * BLOCK), flags=["contract"])
        sums = build.fadd(sums, product, flags=["contract"])
    return sums


def _add_pairs(build: Any, sums: Any, rows: list[Any], two: Any) -> Any:
    pair = build.bitcast(repeated(build, build.bitcast(two, FLOAT), 16), _PAIRS)
    parts = []
    for first in range(0, BLOCK, 16):
        places = [first // 32 * 32 + place for place in INTERLEAVED[first % 32 :][:16]]
        pairs = shuffled(build, rows[0], rows[1], (p + row for p in places for row in (0, BLOCK)))
        part = shuffled(build, sums, sums, range(first, first + 16))
        parts.append(
            _call(build, "x86.avx512bf16.dpbf16ps.512", part, build.bitcast(pairs, _PAIRS), pair)
        )
    while len(parts) > 1:
        halves = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffled(build, x, y, range(2 * x.type.count)) for x, y in halves]
    return parts[0]
