"""The innermost loops of a product with several columns, with their sums in registers.

A *tile* is a few lines of a matrix, copied to where they stay in cache. It holds the type of the other
matrices, or is *halved*: each uint32 then holds the leading halves of two float32 (bfloat16), from
neighbouring vectors. All are C-ordered. While they work, the products prefetch the next tile: ``ahead`` is
an address, which moves on by ``pace`` bytes at each prefetch and is returned.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from separatrix.blocks.lanes import call, first_lanes, intrinsic
from separatrix.blocks.vectors import VECTOR_BYTES, Register, Vector, Writer

GROUP = 4
"""Lines are taken so many at a time, and so are columns of the other factor."""
DOT_GROUP = VECTOR_BYTES // 16  # four times as many sums must fit in half of the registers
PREFETCHES = 2
"""For each line's two vectors, at least, in a group's two products."""

_INT = ir.IntType(32)
_UPPER = 0xFFFF0000


def _prefetch(builder: Any, cursor: Any, pace: Any, count: int) -> None:
    for _ in range(count):
        address = builder.load(cursor)
        line = builder.inttoptr(address, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _INT(0), _INT(2), _INT(1)])
        builder.store(builder.add(address, pace), cursor)


def _reader(write: Writer, kind: Any, tile: Any, first: Any, squared: bool) -> Callable[..., list[Vector]]:
    """A function from a line, counted from ``first``, and a place on it to the two vectors there."""
    builder, in_tile = write.builder, write.places(kind, tile)

    def read(line: Any, at: Any, down: int) -> list[Vector]:
        line = builder.add(line, first)
        if kind.dtype == types.uint32:
            words = write.load(in_tile(line, builder.lshr(at, at.type(1)), down))
            halves = [words.on_bits("shl", 16), words.on_bits("and_", _UPPER)]
        else:
            halves = [write.load(in_tile(line, at, down, along)) for along in (0, write.lanes)]
        return [each * each for each in halves] if squared else halves

    return read


def _product(generate: Any) -> Any:
    def typed(typing: Any, tile: Any, other: Any, out: Any, where: Any, ahead: Any, pace: Any) -> Any:
        return types.intp(tile, other, out, types.UniTuple(types.intp, 4), types.intp, types.intp), generate

    return intrinsic(typed)


def dots(columns: int, squared: bool = False) -> Any:
    """``out[k : k + columns, line : line + 4] += other[k:, :length] @ tile[first + line :, :length].T``.

    The function takes ``tile, other, out, (first, line, k, length), ahead, pace``.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write = Writer(context, builder, signature.args[1].dtype)
        first, line, k, length = cgutils.unpack_tuple(builder, arguments[3])
        read = _reader(write, signature.args[0], arguments[0], first, squared)
        in_other, in_out = map(write.places, signature.args[1:3], arguments[1:3])
        sums = {place: Register(write.zeros) for place in product(range(columns), range(GROUP))}
        cursor = cgutils.alloca_once_value(builder, arguments[4])
        with write.loop(length, 2 * write.lanes) as at:
            _prefetch(builder, cursor, arguments[5], 4)
            lines = [read(line, at, down) for down in range(GROUP)]
            for half, ((column, down), total) in product((0, 1), sums.items()):
                total.now += write.load(in_other(k, at, column, half * write.lanes)) * lines[down][half]
        totals = write.totals([each.now for each in sums.values()])
        for column in range(columns):
            which, start = divmod(column * GROUP, write.lanes)
            four = write.pick(totals[which], totals[which], list(range(start, start + GROUP)))
            write.add_to(in_out(k, line, column), four)
        return builder.load(cursor)

    return _product(generate)


def sums(columns: int, squared: bool = False) -> Any:
    """``out[k : k + columns, at:] += other[k:, :lines] @ tile[first : first + lines, at:]``, for two vectors.

    The function takes ``tile, other, out, (first, at, k, lines), ahead, pace``.
    """
    together = GROUP // columns  # lines with sums of their own, or each addition would wait for the last

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write = Writer(context, builder, signature.args[1].dtype)
        first, at, k, lines = cgutils.unpack_tuple(builder, arguments[3])
        read = _reader(write, signature.args[0], arguments[0], first, squared)
        in_other, in_out = map(write.places, signature.args[1:3], arguments[1:3])
        totals = {place: Register(write.zeros) for place in product(range(together), range(columns), (0, 1))}
        cursor = cgutils.alloca_once_value(builder, arguments[4])
        with write.loop(lines, together) as line:
            _prefetch(builder, cursor, arguments[5], together)
            values = [read(line, at, down) for down in range(together)]
            for (down, column, half), total in totals.items():
                total.now += write.splat(builder.load(in_other(k, line, column, down))) * values[down][half]
        for column, half in product(range(columns), (0, 1)):
            parts = [totals[down, column, half].now for down in range(together)]
            write.add_to(in_out(k, at, column, half * write.lanes), sum(parts[1:], parts[0]))
        return builder.load(cursor)

    return _product(generate)


@intrinsic
def copy_line(
    typing: Any, tile: Any, flat: Any, centre: Any, line: Any, start: Any, count: Any, length: Any
) -> Any:
    """``tile[line, :length] = flat[start : start + count] − centre``, reading zeros beyond ``count``.

    ``centre`` is a number, or a matrix of one line. The subtraction is in its type.
    """
    wide, is_halved = getattr(centre, "dtype", centre), tile.dtype == types.uint32

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write = Writer(context, builder, types.float32 if is_halved else tile.dtype)
        line, start, count, length = arguments[3:]
        in_tile = write.places(tile, arguments[0])
        source = builder.gep(context.make_array(flat)(context, builder, arguments[1]).data, [start])
        stored, widened = (
            ir.VectorType(context.get_value_type(each), write.lanes) for each in (flat.dtype, wide)
        )

        def centred(at: Any, is_whole: bool) -> Vector:
            address = builder.bitcast(builder.gep(source, [at]), stored.as_pointer())
            if is_whole:
                values = write.load(address, stored).value
            else:
                mask = first_lanes(builder, builder.sub(count, at), write.lanes)
                name = f"llvm.masked.load.v{write.lanes}f{flat.dtype.bitwidth}.p0"
                values = call(builder, name, stored, [address, _INT(1), mask, stored(None)])
            if wide == centre:
                centres = write.splat(arguments[2])
            else:
                centres = write.load(write.places(centre, arguments[2])(at.type(0), at), widened)
            difference = Vector(builder, builder.fpext(values, widened)) - centres
            return Vector(builder, builder.fptrunc(difference.value, write.kind))

        whole = builder.and_(count, count.type(-2 * write.lanes))
        for first, stop in ((None, whole), (whole, length)):
            with write.loop(stop, 2 * write.lanes, first) as at:
                low, high = (centred(builder.add(at, at.type(by)), first is None) for by in (0, write.lanes))
                if is_halved:
                    low, high = (half.on_bits("add", 0x8000) for half in (low, high))
                    words = low.on_bits("lshr", 16).on_bits("or_", high.on_bits("and_", _UPPER))
                    write.store(in_tile(line, builder.lshr(at, at.type(1))), words)
                else:
                    write.store(in_tile(line, at), low)
                    write.store(in_tile(line, at, 0, write.lanes), high)

    return types.void(tile, flat, centre, *[types.intp] * 4), generate
