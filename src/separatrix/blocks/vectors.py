"""Writing loops over whole vector registers, of float32 or float64, as portable LLVM.

Numba keeps no array in registers and stops at half of the widest vectors. Code written here also compiles
in a fraction of the time. Nothing checks the bounds of an array.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

from separatrix.blocks.lanes import vector_of

VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32


@dataclass(eq=False)
class Vector:
    """An LLVM vector of floats. Its operators, which also take numbers, write instructions."""

    builder: Any
    value: Any

    def _of(self, other: "Vector | float") -> Any:
        kind = self.value.type
        return other.value if isinstance(other, Vector) else kind([float(other)] * kind.count)

    def _apply(self, name: str, other: "Vector | float") -> "Vector":
        write = getattr(self.builder, name)
        return Vector(self.builder, write(self.value, self._of(other), flags=("contract",)))

    def _compare(self, symbol: str, other: "Vector | float") -> Any:
        return self.builder.fcmp_ordered(symbol, self.value, self._of(other))

    __add__, __sub__ = partialmethod(_apply, "fadd"), partialmethod(_apply, "fsub")
    __mul__, __truediv__ = partialmethod(_apply, "fmul"), partialmethod(_apply, "fdiv")
    __gt__, equals = partialmethod(_compare, ">"), partialmethod(_compare, "==")

    def where(self, mask: Any, otherwise: "Vector | float") -> "Vector":
        """These lanes where the mask is set."""
        return Vector(self.builder, self.builder.select(mask, self.value, self._of(otherwise)))

    def maximum(self, other: "Vector") -> "Vector":
        """The greater in each lane."""
        return other.where(other > self, self)

    def first(self) -> Any:
        """The number in the first lane."""
        return self.builder.extract_element(self.value, ir.IntType(32)(0))

    @property
    def is_single(self) -> bool:
        """Whether the lanes are float32."""
        return bool(self.value.type.element == ir.FloatType())

    def _as_integers(self) -> Any:
        whole = ir.VectorType(ir.IntType(32 if self.is_single else 64), self.value.type.count)
        return self.builder.bitcast(self.value, whole)

    def bits(self) -> "Vector":
        """The whole number that each lane's bits spell."""
        return Vector(self.builder, self.builder.sitofp(self._as_integers(), self.value.type))

    def on_bits(self, instruction: str, other: "Vector | int") -> "Vector":
        """The floats whose bits an integer instruction makes of these."""
        bits = self._as_integers()
        operand = other._as_integers() if isinstance(other, Vector) else bits.type([other] * bits.type.count)
        result = getattr(self.builder, instruction)(bits, operand)
        return Vector(self.builder, self.builder.bitcast(result, self.value.type))

    def polynomial(self, coefficients: list[float]) -> "Vector":
        """With the highest power first."""
        total = self * coefficients[0] + coefficients[1]
        for coefficient in coefficients[2:]:
            total = total * self + coefficient
        return total


class Register:
    """A vector that a loop changes."""

    def __init__(self, start: Vector) -> None:
        self._builder, self._slot = start.builder, cgutils.alloca_once_value(start.builder, start.value)

    @property
    def now(self) -> Vector:
        """What it holds."""
        return Vector(self._builder, self._builder.load(self._slot))

    @now.setter
    def now(self, values: Vector) -> None:
        self._builder.store(values.value, self._slot)


class Writer:
    """Writes the body of an intrinsic, with vectors of one type."""

    writes_llvm = True  # so this file is among a kernel's ``ingredients``

    def __init__(self, context: Any, builder: Any, dtype: Any, lanes: int = 0) -> None:
        self.context, self.builder, self.lanes = context, builder, lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        self.kind = ir.VectorType(context.get_value_type(dtype), self.lanes)
        self.zeros = Vector(builder, self.kind(None))
        self.counting = Vector(builder, self.kind([float(at) for at in range(self.lanes)]))

    def shape(self, kind: Any, matrix: Any) -> list[Any]:
        """An array's sizes."""
        array = self.context.make_array(kind)(self.context, self.builder, matrix)
        return list(cgutils.unpack_tuple(self.builder, array.shape))

    def places(self, kind: Any, matrix: Any) -> Callable[..., Any]:
        """A function from a line, a place on it and constants to add to each, to an address in the matrix."""
        builder, array = self.builder, self.context.make_array(kind)(self.context, self.builder, matrix)
        width = builder.extract_value(array.shape, 1)

        def place(line: Any, at: Any, down: int = 0, along: int = 0) -> Any:
            start = builder.mul(builder.add(line, line.type(down)), width)
            return builder.gep(array.data, [builder.add(start, builder.add(at, at.type(along)))])

        return place

    @contextmanager
    def loop(self, stop: Any, step: int = 1, first: Any = None) -> Iterator[Any]:
        """As over ``range``."""
        first = stop.type(0) if first is None else first
        with cgutils.for_range_slice(self.builder, first, stop, stop.type(step)) as (at, _):
            yield at

    def load(self, address: Any, kind: Any = None) -> Vector:
        """A vector of this writer's type, or of another ``kind``."""
        kind = kind or self.kind
        address = self.builder.bitcast(address, kind.as_pointer())
        return Vector(self.builder, self.builder.load(address, align=1, typ=kind))

    def splat(self, number: Any) -> Vector:
        """The same number in every lane."""
        return Vector(self.builder, vector_of(self.builder, [number] * self.lanes))

    def store(self, address: Any, values: Vector) -> None:
        """Overwrite memory."""
        self.builder.store(
            values.value, self.builder.bitcast(address, values.value.type.as_pointer()), align=1
        )

    def add_to(self, address: Any, values: Vector) -> None:
        """Add to memory."""
        self.store(address, self.load(address, values.value.type) + values)

    def pick(self, left: Vector, right: Vector, lanes: list[int]) -> Vector:
        """These lanes of the two vectors, end to end."""
        picks = ir.VectorType(ir.IntType(32), len(lanes))(lanes)
        return Vector(self.builder, self.builder.shuffle_vector(left.value, right.value, picks))

    def across(self, values: Vector, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        """All lanes combined, in every lane."""
        for bit in range(self.lanes.bit_length() - 1):
            values = combine(values, self.pick(values, values, [at ^ 1 << bit for at in range(self.lanes)]))
        return values

    def totals(self, vectors: list[Vector]) -> list[Vector]:
        """The sum of each vector's lanes, in order, packed into fewer vectors."""
        half = self.lanes // 2
        while half:
            low = [at for at in range(2 * self.lanes) if not at & half]
            high = [at + half for at in low]
            pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
            vectors, half = [self.pick(*pair, low) + self.pick(*pair, high) for pair in pairs], half // 2
        return vectors
