"""An encoding as values: from the cells to sums of terms times weights.

Only this module knows the kinds of column, basis and term group.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import groupby
from operator import mul
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Floats, Ints
from separatrix.encoding import (
    Bumps,
    CategoricalColumn,
    Encoding,
    OffsetColumn,
    Polynomial,
    Splines,
    TermGroup,
    TextColumn,
)
from separatrix.encoding.additive import CurveColumn, LevelBins, NumberBins, Pair
from separatrix.encoding.formula import (
    Call,
    Category,
    Curve,
    Expression,
    FormulaOffset,
    FormulaTerm,
    InputColumn,
    Name,
    Quantity,
)
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.exports.formulas import computed
from separatrix.exports.pieces import Pieces, between_knots, curve, indicators, product_times, quantity
from separatrix.exports.spellings import as_numbers
from separatrix.exports.values import Value, apply, choose, concat, exp, is_missing, refusal, total, where


class Part(NamedTuple):
    """Some ``terms``. Given weights with a row for each, ``times`` is ``(terms − origins)·weights``."""

    terms: Ints
    times: Callable[[Floats], Value]
    origins: Floats | float = 0.0


class Terms:
    """The ``parts`` of an encoding's terms, measured from ``centre`` where that keeps digits.

    ``offsets`` are added to the score, each for the columns named. ``checks`` are missing in the rows that
    ``predict`` would refuse, and in those with a term beyond ``largest``.
    """

    def __init__(self, encoding: Encoding, centre: Floats, largest: float, target: str) -> None:
        self.parts: list[Part] = []
        self.offsets: list[tuple[tuple[str, ...], Value]] = []
        self.checks: list[Value] = []
        self._encoding, self._centre, self._largest, self._target = encoding, centre, largest, target
        self._is_strict = encoding.imputation is None
        self._codes: dict[tuple[str, tuple[str, ...]], Value] = {}
        self._computed: dict[tuple[Expression, float], Value] = {}
        if encoding.n_numeric:
            self._add_numbers()
        for group, terms in encoding.term_map.groups:
            self._add_group(group, terms)

    def _add_numbers(self) -> None:
        term_map, basis = self._encoding.term_map, self._encoding.basis
        cells = Value("numbers", len(term_map.numbers), detail=term_map.owners[term_map.numbers])
        numbers = cells.within(self._largest ** (1 / basis.degree if isinstance(basis, Polynomial) else 1))
        if (imputation := self._encoding.imputation) is not None:
            numbers = where(is_missing(cells), imputation.means, numbers)
            if len(imputation.indicated):
                gaps = where(is_missing(cells.take(imputation.indicated)), 1.0, 0.0)
                self.parts.append(Part(term_map.indicators, gaps.__matmul__))
        self.checks.append(numbers)
        self._add_dense(term_map.numbers, numbers)
        if isinstance(basis, Splines):
            owners = basis.owners()
            for at in np.unique(owners).tolist():
                knots = basis.knots[at]
                spline = between_knots(numbers.take([at]), knots, _spline_coefficients(knots))
                self._add_product(term_map.basis[owners == at], [spline])
        elif basis is not None and basis.width:
            terms = _bumps(basis, numbers) if isinstance(basis, Bumps) else _products(basis, numbers)
            self._add_dense(term_map.basis, terms)

    def _add_group(self, group: TermGroup, terms: Ints) -> None:
        if isinstance(group, CategoricalColumn):
            self._add_product(terms, [self._levels(group, Name(group.name))])
        elif isinstance(group, TextColumn):
            self.parts.append(Part(terms, partial(self._words, group)))
        elif isinstance(group, OffsetColumn | FormulaOffset):
            expression = Name(group.name) if isinstance(group, OffsetColumn) else group.expression
            value = self._checked(expression, self._largest)
            is_negated = isinstance(group, OffsetColumn) and group.is_negated
            self.offsets.append((group.sources, -value if is_negated else value))
        elif isinstance(group, InputColumn):
            self._require_cell(group)
        elif isinstance(group, FormulaTerm):
            self._add_formula_term(group, terms)
        elif isinstance(group, CurveColumn | NumberBins | LevelBins | Pair):
            sides = [group.second, group.first] if isinstance(group, Pair) else [group]
            self._add_product(terms, [self._additive(side) for side in sides])
        else:
            feature = f"the {group.kind} terms of {', '.join(group.sources)!r}"
            raise refusal(self._target, feature, "Fit the model without them.")

    def _add_dense(self, terms: Ints, values: Value) -> None:
        origins = self._centre[terms]
        self.parts.append(Part(terms, (values - origins).__matmul__, origins))

    def _add_product(self, terms: Ints, factors: Sequence[Pieces]) -> None:
        if len(terms):
            self.parts.append(Part(terms, partial(product_times, factors)))

    def _add_formula_term(self, group: FormulaTerm, terms: Ints) -> None:
        powers = [
            f.coefficients.shape[1] - 1 if isinstance(f, Curve) else isinstance(f, Quantity)
            for f in group.factors
        ]
        largest, factors = self._largest ** (1 / max(sum(powers), 1)), []
        for factor in group.factors:
            if isinstance(factor, Category):
                factors.append(self._levels(factor.column, factor.expression))
            elif isinstance(factor, Curve):
                x = self._checked(factor.expression, largest)
                factors.append(between_knots(x, factor.knots, factor.coefficients))
            else:
                factors.append(quantity(self._checked(factor.expression, largest)))
        if all(isinstance(factor, Quantity) for factor in group.factors):
            self._add_dense(terms, reduce(mul, (factor.x for factor in factors if factor.x)))
        else:
            self._add_product(terms, factors)

    def _require_cell(self, column: InputColumn) -> None:
        if column.name not in (self._encoding.needed_columns or ()):
            return
        if column.holds == "categorical":
            self.checks.append(self._is_among(column.name, ()))
        else:
            self._checked(Name(column.name), MAX_MAGNITUDE)

    def _checked(self, expression: Expression, largest: float) -> Value:
        """The values of an expression, without which a row has no answer."""
        if (expression, largest) not in self._computed:
            value = computed(expression, self._read, self._target)
            self._computed[expression, largest] = value = (
                value.within(largest) if largest < MAX_MAGNITUDE else value
            )
            self.checks.append(value)
        return self._computed[expression, largest]

    def _read(self, leaf: Name | Call) -> Value:
        if isinstance(leaf, Name):
            return self._number(leaf.column)
        name, *levels = leaf.arguments
        assert isinstance(name, Name)
        return self._is_among(name.column, tuple(map(str, levels)))

    def _number(self, name: str) -> Value:
        return Value("numbers", 1, detail=np.array([self._encoding.term_map.position(name)]))

    def _is_among(self, name: str, levels: tuple[str, ...]) -> Value:
        code, positions = self._code(Name(name), levels)
        return choose(np.array([*np.ones(len(levels)), 0, np.nan])[positions, None], [code])

    def _code(self, expression: Expression, levels: tuple[str, ...]) -> tuple[Value, Ints]:
        """A code for each row, and each code's position among the levels, "unseen" and "missing"."""
        if (
            isinstance(expression, Name)
            and self._encoding.term_map[expression.column].column.holds == "categorical"
        ):
            key = expression.column, levels
            return self._codes.setdefault(key, Value("level", 1, detail=key)), np.arange(len(levels) + 2)
        # A computed level may differ in its last bits, so each has a narrow bin with an unseen one beside it.
        numbers, known = as_numbers(levels)
        margins = np.maximum(4 * np.spacing(np.abs(numbers)), 1e-300)
        breaks = np.maximum.accumulate(np.column_stack([numbers - margins, numbers + margins]).ravel())
        positions = np.full(len(breaks) + 1, len(levels))
        positions[1::2] = known
        return self._checked(expression, MAX_MAGNITUDE).bucket(breaks), positions

    def _levels(self, column: CategoricalColumn, expression: Expression) -> Pieces:
        (code, positions), count = self._code(expression, column.levels), len(column.levels)
        if self._is_strict and not column.has_missing_level and positions[-1] > count:
            self.checks.append(where(apply("equal", code, count + 1), np.nan, 0.0))
        own, blend = sp.eye_array(len(column.shares), format="csr"), sp.csr_array(column.shares[None])
        rows = sp.vstack([own[:count], blend, own[count:] if column.has_missing_level else blend], "csr")
        return Pieces(code, len(positions), rows[positions][:, int(column.has_reference) :])

    def _additive(self, column: CurveColumn | NumberBins | LevelBins) -> Pieces:
        if isinstance(column, LevelBins):
            code, positions = self._code(Name(column.name), column.levels)
            return indicators(code, column.bins[positions], column.width)
        cell = self._number(column.name)
        self.checks.append(x := where(is_missing(cell), 0.0, cell.within(self._largest)))
        if isinstance(column, NumberBins):
            piece = where(is_missing(cell), column.gap, cell.bucket(column.cuts))
            return indicators(piece, np.arange(column.width), column.width)
        knots = column.knots
        piece = where(is_missing(cell), len(knots) + 1, cell.bucket(knots))
        return curve(x, piece, np.pad(knots, 1, "edge"), _broken_line_coefficients(knots))

    def _words(self, column: TextColumn, weights: Floats) -> Value:
        sums = Value("words", weights.shape[1], detail=(column, weights))
        if self._is_strict:
            self.checks.append(sums.take([0]))
            return sums
        return where(is_missing(sums), 0.0, sums)


def _spline_coefficients(knots: Floats) -> Floats:
    """The terms of ``Splines`` as cubics between the knots, and as straight lines beyond them."""
    from scipy.interpolate import BSpline

    splines = BSpline(np.pad(knots, 3, "edge"), np.eye(len(knots) + 2)[:, 1:-1], 3)
    starts = np.pad(knots, (1, 0), "edge")
    coefficients = np.stack([splines(starts, order) / size for order, size in enumerate((1, 1, 2, 6))], 1)
    coefficients[[0, -1], 2:] = 0
    return coefficients


def _broken_line_coefficients(knots: Floats) -> Floats:
    """The terms of ``CurveColumn``: before the knots, between them, after them, and for a missing cell."""
    heights = np.pad(np.eye(len(knots) + 1), ((1, 0), (0, 0)), "edge")
    slopes = np.zeros_like(heights)
    slopes[1:-2] = np.diff(heights[1:-1], axis=0) / np.diff(knots)[:, None]
    return np.stack([heights, slopes], 1)


def _products(basis: Polynomial, numbers: Value) -> Value:
    factors = numbers - basis.origins
    by_degree = (np.array(list(alike)).T for _, alike in groupby(basis.factors(), len))
    return concat([reduce(mul, map(factors.take, columns)) for columns in by_degree])


def _bumps(basis: Bumps, numbers: Value) -> Value:
    origin = basis.centres[0]
    scaled, centres = (numbers - origin) / basis.widths, (basis.centres - origin) / basis.widths
    held = where(abs(scaled) > 1e100, 1e100, scaled)  # so that its square is finite
    return exp(total([apply("square", held.take([at]) - place) for at, place in enumerate(centres.T)]) * -0.5)
