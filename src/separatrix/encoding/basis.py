"""Learning a basis by name, and laying its terms beside the columns it is made from."""

from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from separatrix.blocks.moments import Moments
from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.memory import available_bytes, has_room
from separatrix.core.messages import either, option
from separatrix.encoding.bumps import Bumps
from separatrix.encoding.inputs import Matrix
from separatrix.encoding.limits import MAX_BASIS_TERMS, MAX_MAGNITUDE
from separatrix.encoding.options import parse_basis
from separatrix.encoding.polynomial import Polynomial
from separatrix.encoding.splines import Splines

Basis: TypeAlias = Polynomial | Splines | Bumps

_CELLS_AT_ONCE = 1 << 16
_REMEDY = "Use a smaller basis, or fewer columns."


def learn_basis(basis: str, moments: Moments, rows: tuple[Matrix, Floats | None] | None) -> Basis:
    """Learn a polynomial from the moments, or knots and centres from the weighted ``rows``."""
    family, size = parse_basis(basis)
    inputs = len(moments.means)
    if not inputs:
        raise InputError(
            option("basis", basis)
            + " is made from numeric columns, and "
            + option("X")
            + " has none. Leave "
            + option("basis")
            + " out."
        )
    if family in ("products", "poly"):
        polynomial = Polynomial.learn(moments, size, powers=family == "poly")
        if polynomial.width > MAX_BASIS_TERMS:
            raise InputError(
                option("basis", basis)
                + f" on {inputs:,} columns has {polynomial.width:,} terms, too many for memory "
                f"(the limit is {MAX_BASIS_TERMS:,}). {_REMEDY}"
            )
        return polynomial
    assert rows is not None
    matrix, weights = rows
    _require_dense(matrix)
    _require_room(len(matrix), inputs + size * (inputs if family == "spline" else 1))
    weights = np.ones(len(matrix)) if weights is None else weights
    values = matrix[weights > 0].astype(np.float64, copy=False)
    values = np.where(np.abs(values) <= MAX_MAGNITUDE, values, moments.means)
    return (Splines if family == "spline" else Bumps).learn(values, weights[weights > 0], size)


def widen(values: Matrix, beside: Matrix | None, basis: Basis | None, order: Ints | None = None) -> Matrix:
    """The columns, the terms ``beside`` them and their basis terms as one matrix, sparse if they are.

    With an ``order``, the result is ``matrix[:, order]``, made without a second copy.
    """
    parts = [values] if beside is None or not beside.shape[1] else [values, beside]
    if basis is None and len(parts) == 1:
        return values
    if sp.issparse(values):
        matrix = sp.hstack(parts + _sparse_terms(values, basis), format="csr", dtype=np.float64)
        matrix = matrix if order is None else matrix[:, order]
        matrix.sort_indices()
        return matrix
    rows, plain = len(values), sum(part.shape[1] for part in parts)
    width = plain + (basis.width if basis else 0)
    step = max(1024, _CELLS_AT_ONCE // width)
    if basis is not None:
        _require_room(rows, width)
    elif values.flags.c_contiguous:  # by rows, writing single columns is three times slower
        matrix = np.hstack(parts)
        if order is not None:
            for start in range(0, rows, step):
                matrix[start : start + step] = matrix[start : start + step].take(order, axis=1)
        return matrix
    matrix = np.empty((rows, width), order="F")
    places = np.arange(width) if order is None else order.argsort()
    *of_parts, of_basis = np.split(places, np.cumsum([part.shape[1] for part in parts]))
    buffer = np.empty((min(step, rows), len(of_basis)), order="F")
    for start in range(0, rows, step):
        chunk = matrix[start : start + step]
        for part, terms in zip(parts, of_parts, strict=True):
            chunk[:, terms] = part[start : start + step]
        if basis is not None:
            out = chunk[:, plain:] if order is None else buffer[: len(chunk)]
            with np.errstate(over="ignore", invalid="ignore"):  # a term that overflows is refused by name
                basis.expand(chunk[:, of_parts[0]], out)
            if order is not None:
                chunk[:, of_basis] = out
    return matrix


def _sparse_terms(values: Matrix, basis: Basis | None) -> list[Matrix]:
    if basis is None:
        return []
    if not isinstance(basis, Polynomial):
        _require_dense(values)
        return []
    factors = basis.sparse_factors(values)
    lengths, rows = np.unique(np.diff(factors.indptr), return_counts=True)
    cells = sum(
        basis.products_of(int(length)) * int(count) for length, count in zip(lengths, rows, strict=True)
    )
    # While it is assembled, each cell is held about three times, with its row and column.
    _require_bytes(40 * cells, f"{values.shape[0]:,} rows of {basis.width:,} terms, {cells:,} cells not zero")
    with np.errstate(over="ignore", invalid="ignore"):
        return basis.expand_sparse(factors)


def _require_dense(matrix: Matrix) -> None:
    if sp.issparse(matrix):
        raise InputError(
            "Splines and Gaussian bumps are not zero where a column is, so they would make a sparse X dense. "
            "Use "
            + option("basis", "products")
            + " or 'poly:2', which stay sparse"
            + either(", or pass X.toarray().", ".")
        )


def _require_room(rows: int, terms: int) -> None:
    _require_bytes(8 * rows * terms, f"{rows:,} rows of {terms:,} terms")


def _require_bytes(size: int, contents: str) -> None:
    if not has_room(1.25 * size):
        raise InputError(
            f"The basis is too large for memory: {contents} need {size / 1e9:,.1f} GB, and this machine has "
            f"{available_bytes() / 1e9:,.1f} GB free, of which the fit needs a part. {_REMEDY}"
        )
