"""The linear system of an interior-point step for the hinge, solved in the way that suits X's shape.

With a positive ``slack`` for each row, the system is
``A·dθ + slack·dα = by_row`` and ``l2·dθ − Aᵀ·dα = by_term``.
"""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from separatrix.blocks import DenseBlock, SparseBlock
from separatrix.core.arrays import Floats, Ints
from separatrix.optimize.factor import Factor
from separatrix.optimize.hinge.problem import HingeProblem
from separatrix.optimize.passes import bordered_gram, scores, sum_rows

_MOST_FACTORISED = 3000
_CHEAP = 3e7  # in stored values read, as in newton/costs.py
_MOST_HEAVY = 1000
_MOST_PRODUCTS = 500
_FORCING = 1e-5


class System(Protocol):
    """Factorised once an iteration and solved twice."""

    def factorise(self, slack: Floats) -> None:
        """Prepare for these slacks."""

    def solve(self, by_row: Floats, by_term: Floats) -> tuple[Floats, Floats]:
        """dθ and dα."""


def is_narrow(problem: HingeProblem) -> bool:
    """Whether a matrix with a row for each term is the best thing to factorise."""
    X = problem.X
    rows, width = X.shape
    if width > _MOST_FACTORISED or (width > 200 and 2 * rows < width):
        return False
    is_dense = X.entries > rows * width / 4
    return is_dense or X.gram_cost + width**3 / 60 < max(_CHEAP, 300 * X.entries)


def system_for(problem: HingeProblem) -> System:
    """The quickest way that is indifferent to the columns' units."""
    return TermSystem(problem) if is_narrow(problem) else RowSystem(problem)


class TermSystem:
    """Eliminates dα, and factorises ``l2 + Aᵀ·A / slack``."""

    def __init__(self, problem: HingeProblem) -> None:
        self.problem = problem

    def factorise(self, slack: Floats) -> None:
        problem, self._weights = self.problem, 1 / slack
        problem.meter.charge(problem.X.entries)
        matrix = bordered_gram(problem.X, self._weights, problem.intercept)
        matrix.flat[:: len(matrix) + 1] += problem.l2
        self._factor = Factor(matrix, self._product)

    def solve(self, by_row: Floats, by_term: Floats) -> tuple[Floats, Floats]:
        change = self._factor.solve(by_term + self.problem.transpose_times(self._weights * by_row))
        return change, self._weights * (by_row - self.problem.margins(change))

    def _product(self, columns: Floats) -> Floats:
        problem = self.problem
        images = self._weights[:, None] * scores(problem.X, columns)
        return sum_rows(problem.X, images, problem.intercept) + problem.l2[:, None] * columns


class _KernelSystem:
    """A ``TermSystem`` whose slack is a whole matrix: the diagonal one plus ``kernel``."""

    def __init__(self, problem: HingeProblem, kernel: Floats) -> None:
        columns = np.column_stack([problem.X.to_dense(), np.ones((len(kernel), int(problem.intercept)))])
        self._columns, self._kernel, self._l2 = columns * problem.signs[:, None], kernel, problem.l2

    def factorise(self, slack: Floats) -> None:
        matrix = self._kernel.copy()
        # The floor keeps repeated rows apart; the conjugate gradients around this system undo it.
        matrix.flat[:: len(matrix) + 1] += slack + 1e-9 * self._kernel.diagonal()
        self._rows = Factor(matrix)
        self._solved = self._rows.solve(self._columns)
        self._terms = Factor(self._columns.T @ self._solved + np.diag(self._l2))

    def solve(self, by_row: Floats, by_term: Floats) -> tuple[Floats, Floats]:
        change = self._terms.solve(by_term + self._solved.T @ by_row)
        return change, self._rows.solve(by_row) - self._solved @ change


class RowSystem:
    """Eliminates most of dθ, and finds dα by conjugate gradients.

    The intercept and the heaviest terms, which are what ill-scaled data brings, are solved for exactly
    in the preconditioner. The light terms enter it by their kernel matrix if rows are few, else by its
    diagonal. Every iterate satisfies the second equation, so stopping early spares the dual bound.
    """

    def __init__(self, problem: HingeProblem) -> None:
        X, self.problem = problem.X, problem
        rows, width = X.shape
        terms = _heavy_terms(problem)
        self._heavy = np.append(terms, np.arange(width, len(problem.l2)))
        self._inverse = np.zeros(len(problem.l2))
        self._inverse[:width] = 1 / problem.term_l2
        self._inverse[terms] = 0
        is_dense = X.entries > rows * width / 4
        matrix: Any = X.to_dense() if is_dense else X.to_sparse()
        block = DenseBlock(matrix[:, terms]) if is_dense else SparseBlock(matrix[:, terms].sorted_indices())
        heavy = replace(problem, X=block, l2=problem.l2[self._heavy])
        self._row_norms = X.square_times(self._inverse[:width, None])[:, 0]
        self._preconditioner: System
        if rows <= _MOST_FACTORISED and rows**3 / 60 < max(_CHEAP, 300 * X.entries):
            kernel = (matrix * self._inverse[:width]) @ matrix.T
            kernel = (kernel if is_dense else kernel.toarray()) * problem.signs * problem.signs[:, None]
            self._preconditioner, self._diagonal = _KernelSystem(heavy, kernel), np.zeros(rows)
        else:
            self._preconditioner = TermSystem(heavy)
            self._diagonal = self._row_norms

    def factorise(self, slack: Floats) -> None:
        self._slack = slack
        self._preconditioner.factorise(slack + self._diagonal)

    def solve(self, by_row: Floats, by_term: Floats) -> tuple[Floats, Floats]:
        heavy_change, alpha = self._preconditioner.solve(by_row, by_term[self._heavy])
        change = self._inverse * by_term
        residual = by_row - self.problem.margins(change)
        whole, image = self._complete(heavy_change, alpha)
        change, residual = change + whole, residual - image
        nothing = np.zeros(len(self._heavy))
        heavy_search, search, previous = nothing, np.zeros(len(alpha)), np.inf
        enough = _FORCING * float(np.square(by_row) @ (1 / (self._slack + self._row_norms)))
        for _ in range(_MOST_PRODUCTS):
            heavy_solved, solved = self._preconditioner.solve(residual, nothing)
            energy = float(residual @ solved)
            if not (energy > 0 and np.square(residual) @ (1 / (self._slack + self._row_norms)) > enough):
                break
            heavy_search = heavy_solved + energy / previous * heavy_search
            search, previous = solved + energy / previous * search, energy
            whole, image = self._complete(heavy_search, search)
            if not (curvature := float(search @ image)) > 0:
                break
            change += energy / curvature * whole
            alpha += energy / curvature * search
            residual -= energy / curvature * image
        return change, alpha

    def _complete(self, heavy_change: Floats, alpha: Floats) -> tuple[Floats, Floats]:
        """The dθ that goes with these parts, and the left side of the first equation."""
        change = self._inverse * self.problem.transpose_times(alpha)
        change[self._heavy] = heavy_change
        return change, self.problem.margins(change) + self._slack * alpha


def _heavy_terms(problem: HingeProblem) -> Ints:
    masses = problem.masses
    order = np.argsort(-masses, kind="stable")[:_MOST_HEAVY]
    # A term is heavy if it alone outweighs many whole rows of the terms that follow it.
    following = masses.sum(where=masses < masses[order[-1]]) + np.cumsum(masses[order][::-1])[::-1]
    stands_out = np.flatnonzero(masses[order] > following / 50)
    return np.sort(order[: 1 + stands_out[stands_out < len(masses) / 2].max(initial=0)])
