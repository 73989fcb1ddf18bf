"""Products and powers of the numeric columns, dense or sparse."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from math import comb, floor, log10
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Floats, Ints
from separatrix.encoding.inputs import Matrix
from separatrix.encoding.limits import MAX_DEGREE
from separatrix.encoding.record import Record, Term, require

# Powers of a column this many standard deviations from zero are so alike that rounding hides the curve.
_FAR = 10


@dataclass(frozen=True, eq=False)
class Polynomial(Record):
    """Every product of 2 to ``degree`` factors ``x - origin``: by degree, then in dictionary order.

    Without ``powers``, no column is a factor twice. An origin is zero unless its column lies far from zero.
    """

    kind: ClassVar[str] = "polynomial"
    degree: int
    powers: bool
    origins: Floats

    def __post_init__(self) -> None:
        require(1 <= self.degree <= MAX_DEGREE, "the polynomial's degree is out of range")
        require(self.origins.ndim == 1 and np.isfinite(self.origins).all(), "the origins are not finite")

    @staticmethod
    def learn(moments: Moments, degree: int, powers: bool) -> "Polynomial":
        """Choose round origins for the columns that need one."""
        origins, size, spread = np.zeros(len(moments.means)), np.abs(moments.means), moments.deviations
        varies = spread > 1e-14 * size
        # The small offsets keep round figures, which are common, from being decided by rounding error.
        for j in np.flatnonzero(varies & (size > (_FAR + 1e-6) * spread)):
            digits = -floor(log10(spread[j]) + 1e-6)
            origins[j] = round(float(moments.means[j] + 1e-3 * spread[j]), digits)
        return Polynomial(degree, powers, origins)

    @property
    def inputs(self) -> int:
        """The number of numeric columns."""
        return len(self.origins)

    @property
    def width(self) -> int:
        """The number of terms added."""
        return self.products_of(self.inputs)

    def products_of(self, columns: int) -> int:
        """How many terms so many columns give."""
        return sum(self._count(columns, degree) for degree in range(2, self.degree + 1))

    def _count(self, columns: int, degree: int) -> int:
        return comb(columns + (degree - 1) * self.powers, degree)

    def factors(self) -> list[tuple[int, ...]]:
        """For each term, the numeric columns that it multiplies."""
        choose = combinations_with_replacement if self.powers else combinations
        return [term for degree in range(2, self.degree + 1) for term in choose(range(self.inputs), degree)]

    def owners(self) -> Ints:
        """For each term, the one numeric column that it is made from, or -1."""
        owners, end = np.full(self.width, -1), 0
        for degree in range(2, self.degree + 1) if self.powers else ():
            for j in range(self.inputs):
                owners[end] = j  # a column's power leads the terms that start with it
                end += self._partners(j, degree)
        return owners

    def terms(self, names: Sequence[str]) -> list[Term]:
        """Terms named like ``x0*x1`` and ``(year-2010)^2``."""
        shown = [
            f"({name}{-origin:+.15g})" if origin else name
            for name, origin in zip(names, self.origins, strict=True)
        ]
        terms = []
        for powers in map(Counter, self.factors()):
            name = "*".join(shown[j] if power == 1 else f"{shown[j]}^{power}" for j, power in powers.items())
            terms.append(Term(name, tuple(names[j] for j in powers), "basis"))
        return terms

    def expand(self, values: Floats, out: Floats) -> None:
        """Write the terms of dense rows into ``out``."""
        factors = np.asfortranarray(values - self.origins)
        lower, end = factors, 0
        for degree in range(2, self.degree + 1):
            start = end
            for j in range(self.inputs):
                count = self._partners(j, degree)
                np.multiply(
                    factors[:, j : j + 1], lower[:, lower.shape[1] - count :], out=out[:, end : end + count]
                )
                end += count
            lower = out[:, start:end]

    def _partners(self, column: int, degree: int) -> int:
        """How many terms of this degree start with this column: it multiplies the last so many one lower."""
        return self._count(self.inputs - column - (not self.powers), degree - 1)

    def sparse_factors(self, matrix: Matrix) -> Matrix:
        """``matrix - origins``. A column with an origin was all but full in training, so little fills in."""
        ones = sp.csr_array(np.ones((matrix.shape[0], 1)))
        return sp.csr_array(matrix - ones @ sp.csr_array(self.origins[None, :]))

    def expand_sparse(self, factors: Matrix) -> list[Matrix]:
        """The terms of each degree, at a cost in proportion to the number that are not zero."""
        by_column, lower, degrees = factors.tocsc(), factors, []
        for degree in range(2, self.degree + 1):
            rows, columns, values, end = [], [], [], 0
            for j in range(self.inputs):
                count, stored = self._partners(j, degree), slice(*by_column.indptr[j : j + 2])
                part = lower[by_column.indices[stored]][:, lower.shape[1] - count :].tocoo()
                rows.append(by_column.indices[stored][part.row])
                columns.append(part.col + end)
                values.append(by_column.data[stored][part.row] * part.data)
                end += count
            places = np.concatenate(rows), np.concatenate(columns)
            lower = sp.csr_array((np.concatenate(values), places), (factors.shape[0], end))
            degrees.append(lower)
        return degrees
