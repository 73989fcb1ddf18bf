"""Vector arithmetic on the short rows that hold one value for each class.

The compiler's own vectoriser pays off on long loops only: on 45 classes most of the time goes to its
overlap checks and scalar remainder.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from separatrix.blocks.jit import inlined
from separatrix.blocks.lanes import vector_of
from separatrix.core.arrays import Array

_VECTOR_BYTES = 32


@intrinsic  # type: ignore[untyped-decorator]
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
