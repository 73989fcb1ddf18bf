"""Explicit vector arithmetic, for kernels that the compiler's own vectoriser serves badly.

That vectoriser pays off on long loops only: on a row of 50 values most of the time goes to its overlap
checks and scalar remainder. These operations are portable LLVM, and their order fixes the bits of a sum.
``Lanes`` is four doubles in one register. Arrays are contiguous, and nothing checks their bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, overload, register_model

from separatrix.blocks.jit import inlined
from separatrix.core.arrays import Array

WIDTH = 4
Lanes: TypeAlias = Any

intrinsic: Callable[[Any], Any] = _intrinsic
_INT = ir.IntType(32)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)

_VECTOR_BYTES = 32


class _LanesType(types.Type):  # type: ignore[misc]
    """Numba's name for a value of ``Lanes``."""


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def vector_of(builder: Any, values: list[Any]) -> Any:
    """The LLVM vector of these scalars."""
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def first_lanes(builder: Any, count: Any, lanes: int = WIDTH) -> Any:
    """A mask of the first ``count`` lanes. When that is all of them and constant, masked access is plain."""
    positions = ir.Constant(ir.VectorType(count.type, lanes), list(range(lanes)))
    return builder.icmp_signed("<", positions, vector_of(builder, [count] * lanes))


def call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.ndim == 1 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, at: Any, count: Any) -> Any:
    """``array[at : at + count]``, widened to double and padded with zeros. Nothing beyond is touched."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), WIDTH)
        start = builder.bitcast(_address(context, builder, array, *arguments[:2]), stored.as_pointer())
        name = f"llvm.masked.load.v{WIDTH}f{array.dtype.bitwidth}.p0"
        values = call(
            builder, name, stored, [start, _INT(1), first_lanes(builder, arguments[2]), stored(None)]
        )
        return values if stored == _DOUBLES else builder.fpext(values, _DOUBLES)

    return (_LANES(array, types.intp, types.intp), generate) if _is_flat(array) else None


@intrinsic
def add_at(typing: Any, array: Any, at: Any, values: Any) -> Any:
    """``array[at : at + 4] += values``, for an array of doubles."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.bitcast(_address(context, builder, array, *arguments[:2]), _DOUBLES.as_pointer())
        total = builder.fadd(builder.load(start, align=1, typ=_DOUBLES), arguments[2], flags=("contract",))
        builder.store(total, start, align=1)

    is_valid = _is_flat(array) and array.dtype == types.float64
    return (types.void(array, types.intp, _LANES), generate) if is_valid else None


@intrinsic
def store_single(typing: Any, array: Any, at: Any, values: Any) -> Any:
    """``array[at : at + 4] = values``, for an array of singles."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow = builder.fptrunc(arguments[2], ir.VectorType(ir.FloatType(), WIDTH))
        start = _address(context, builder, array, *arguments[:2])
        builder.store(narrow, builder.bitcast(start, narrow.type.as_pointer()), align=1)

    is_valid = _is_flat(array) and array.dtype == types.float32
    return (types.void(array, types.intp, _LANES), generate) if is_valid else None


@intrinsic
def add_pair(typing: Any, pairs: Any, line: Any, first: Any, second: Any) -> Any:
    """``pairs[line] += first, second``, for a C-ordered matrix of doubles."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, at = vector_of(builder, arguments[2:]), builder.add(arguments[1], arguments[1])
        start = builder.bitcast(_address(context, builder, pairs, arguments[0], at), values.type.as_pointer())
        builder.store(builder.fadd(builder.load(start, align=1, typ=values.type), values), start, align=1)

    return types.void(pairs, types.intp, types.float64, types.float64), generate


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """The same number in every lane."""
    return _LANES(types.float64), lambda context, builder, _, values: vector_of(builder, [*values] * WIDTH)


@intrinsic
def lanes_of(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """These four numbers."""
    return _LANES(*[types.float64] * WIDTH), lambda context, builder, _, values: vector_of(builder, values)


@inlined
def lane_sum(values: Lanes) -> float:
    return float((lane(values, 0) + lane(values, 2)) + (lane(values, 1) + lane(values, 3)))


@intrinsic
def lane(typing: Any, values: Any, at: Any) -> Any:
    """One of the four numbers."""
    return types.float64(_LANES, types.intp), lambda context, builder, _, pair: builder.extract_element(*pair)


@intrinsic
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each argument's lanes, in the four lanes of the result."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def fold(left: Any, right: Any, *picks: list[int]) -> Any:
            masks = (ir.Constant(ir.VectorType(_INT, WIDTH), pick) for pick in picks)
            return builder.fadd(*(builder.shuffle_vector(left, right, mask) for mask in masks))

        pairs = (fold(*arguments[at : at + 2], [0, 4, 2, 6], [1, 5, 3, 7]) for at in (0, 2))
        return fold(next(pairs), next(pairs), [0, 1, 4, 5], [2, 3, 6, 7])

    return _LANES(_LANES, _LANES, _LANES, _LANES), generate


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start bringing ``array[at]`` into cache. Unlike a read, it may lie beyond the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [start, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), generate


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))

    apply = intrinsic(lambda typing, a, b: (_LANES(_LANES, _LANES), generate))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@intrinsic
def _add_vector(typing: Any, target: Any, into: Any, source: Any, row: Any, at: Any, factor: Any) -> Any:
    """One vector's worth of ``target[into, at:] += factor * source[row, at:]``. Returns its length."""
    lanes = 8 * _VECTOR_BYTES // target.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(target.dtype), lanes)

        def address(kind: Any, array: Any, line: Any) -> Any:
            array = context.make_array(kind)(context, builder, array)
            start = cgutils.get_item_pointer(context, builder, kind, array, [line, arguments[4]])
            return builder.bitcast(start, vector.as_pointer())

        factors = vector_of(builder, [arguments[5]] * lanes)
        written, read = address(target, *arguments[:2]), address(source, *arguments[2:4])
        product = builder.fmul(factors, builder.load(read, align=1, typ=vector), flags=("contract",))
        total = builder.fadd(builder.load(written, align=1, typ=vector), product, flags=("contract",))
        builder.store(total, written, align=1)
        return context.get_constant(types.intp, lanes)

    if target.dtype != source.dtype or not target.layout == source.layout == "C":
        return None
    return types.intp(target, types.intp, source, types.intp, types.intp, target.dtype), generate


@inlined
def add_row(target: Array, into: int, source: Array, row: int, factor: float) -> None:
    """``target[into] += factor * source[row]``, for C-ordered matrices of one type."""
    width, at = target.shape[1], 0
    while (at * target.itemsize) + _VECTOR_BYTES <= width * target.itemsize:
        at += _add_vector(target, into, source, row, at, factor)
    while at < width:
        target[into, at] += factor * source[row, at]
        at += 1
