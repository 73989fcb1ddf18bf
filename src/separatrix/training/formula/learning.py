"""A formula's encoding: each variable's levels or knots, and R's rules for which levels a term leaves out."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.encoding import CategoricalColumn, Column, Encoding, EncodingOptions, NumericColumn, TermGroup
from separatrix.encoding.cells import Numbers
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.formula import (
    Call,
    Category,
    Curve,
    Expression,
    Factor,
    Formula,
    FormulaOffset,
    FormulaTerm,
    InputColumn,
    Name,
    Quantity,
)
from separatrix.encoding.formula.curves import polynomial, quantile_knots, spline
from separatrix.encoding.formula.expression import is_test, sources_of, values_of
from separatrix.encoding.formula.terms import with_column
from separatrix.encoding.levels import LevelCounts
from separatrix.encoding.limits import MAX_FORMULA_TERMS
from separatrix.encoding.matching import suggestion
from separatrix.training.formula.binding import Binder
from separatrix.training.formula.syntax import Expanded
from separatrix.training.formula.variables import Variable

_MOST_POWERS = 12
_MOST_SPLINES = 200


@dataclass(frozen=True)
class FormulaLearning:
    """``rows`` are the complete ones, which decide the levels, and ``whole`` are all that were given.

    Where equal rows were merged, ``counts`` says how many each of ``rows`` stands for.
    """

    parts: Expanded
    whole: LocatedFrame
    rows: LocatedFrame
    baseline: Mapping[str, Any]
    categorical: Collection[str]
    counts: Floats | None = None

    def encoding(self, outcome: Formula) -> Encoding:
        """``outcome`` is the formula so far, without its terms."""
        variables = dict.fromkeys(chain.from_iterable(self.parts.terms))
        factors = _relabelled({variable: self._factor(variable) for variable in variables})
        self._require_known_baselines(factors, outcome.outcome)
        terms = _coded([[factors[v] for v in term] for term in self.parts.terms], outcome.has_intercept)
        _require_room(terms)
        if not (terms or outcome.has_intercept):
            raise InputError("The formula has no term and no intercept. For the intercept alone, write ~ 1.")
        own = [_own_column(term) for term in terms]
        columns: dict[str, Column] = {column.name: column for column in own if column is not None}
        derived: list[TermGroup] = [term for term, column in zip(terms, own, strict=True) if column is None]
        derived += self._offsets()
        for column in self._inputs(derived):
            columns.setdefault(column.name, column)
        formula = replace(outcome, terms=tuple(tuple(f.label for f in term.factors) for term in terms))
        if repeated := [label for label, count in Counter(formula.labels).items() if count > 1]:
            raise InputError(
                f"Two terms of the formula are both called {repeated[0]!r}. Keep one, or rename it."
            )
        return Encoding(len(columns), tuple(columns.values()), True, derived=tuple(derived), formula=formula)

    def _factor(self, variable: Variable) -> Factor:
        binder, tree = Binder(self.parts.text, variable, self.whole), variable.tree
        if isinstance(tree, Call) and tree.function in ("bs", "ns", "poly"):
            return self._curve(binder, tree)
        given = binder.arguments(tree, "x", "ref", "levels") if variable.function == "C" else {"x": tree}  # type: ignore[arg-type]
        if not sources_of(expression := binder.bound(given.pop("x"))):
            binder.refuse(f"{variable.label} is the same in every row. Leave it out.")
        if variable.function == "C" or is_test(expression) or self._holds_levels(expression):
            return self._category(binder, expression, given)
        return Quantity(variable.label, expression)

    def _holds_levels(self, expression: Expression) -> bool:
        if not isinstance(expression, Name) or expression.column in self.categorical:
            return isinstance(expression, Name)
        cells = self.rows.frame.infer(self.rows.positions[expression.column], 0)
        return not isinstance(cells, Numbers) or cells.unit == "boolean"

    def _levels(self, rows: LocatedFrame, name: str, *, is_presumed: bool = False) -> CategoricalColumn:
        counts = LevelCounts.of(rows.frame, rows.positions[name], self.counts)
        if is_presumed:
            counts.warn_if_numbers()
        return counts.column(EncodingOptions(), True)

    def _category(self, binder: Binder, expression: Expression, given: dict[str, Any]) -> Category:
        label = binder.variable.label
        name = expression.column if isinstance(expression, Name) else label
        is_presumed = not binder.variable.function and name not in self.categorical
        column = self._levels(with_column(expression, self.rows, label), name, is_presumed=is_presumed)
        if len(column.levels) < 2:
            binder.refuse(f"{label} is {column.levels[0]!r} in every complete row. Leave it out.")
        first: list[Any] = [self.baseline[key] for key in (label, name) if key in self.baseline]
        for key in ("ref", "levels"):
            if isinstance(tree := given.get(key), Call) and tree.function == "Treatment":
                tree = binder.arguments(tree, "reference")["reference"]
            first += [] if tree is None else binder.levels(tree)
        levels = tuple(
            dict.fromkeys([*(binder.level_among(column.levels, x, name) for x in first), *column.levels])
        )
        shares = dict(zip(column.levels, column.shares, strict=True))
        column = replace(column, levels=levels, shares=np.array([shares[level] for level in levels]))
        return Category(label, expression, column)

    def _curve(self, binder: Binder, call: Call) -> Curve:
        names = {
            "bs": ("df", "knots", "degree", "intercept", "Boundary.knots"),
            "ns": ("df", "knots", "intercept", "Boundary.knots"),
            "poly": ("degree", "raw"),
        }
        given, label = binder.arguments(call, "x", *names[call.function]), binder.variable.label
        values_of(expression := binder.bound(given["x"]), self.rows, label)
        x = binder.observed(expression)
        degree = binder.count(
            given.get("degree", 1.0 if call.function == "poly" else 3.0), "degree", 1, _MOST_POWERS
        )
        if call.function != "poly":
            return Curve(label, expression, *_spline(binder, x, given, degree, call.function == "ns"))
        if (distinct := len(np.unique(x))) <= degree:
            binder.refuse(f"{distinct} distinct values allow a degree of {distinct - 1} at most. Lower it.")
        raw = bool(binder.count(given.get("raw", 0.0), "raw", 0, 1))
        with np.errstate(all="ignore"):
            knots, coefficients = polynomial(x, degree, raw=raw)
        if not (np.isfinite(coefficients).all() and coefficients[0, -1, -1]):
            binder.refuse("these powers overflow. Rescale the column.")
        return Curve(label, expression, knots, coefficients)

    def _require_known_baselines(self, factors: dict[Variable, Factor], outcome: str) -> None:
        categories = {variable: f for variable, f in factors.items() if isinstance(f, Category)}
        names = list(dict.fromkeys(factor.column.name for factor in categories.values()))
        for key in self.baseline.keys() - {outcome, *names, *(variable.label for variable in categories)}:
            is_number = key in self.whole.positions and key in sources_of(
                *(f.expression for f in factors.values())
            )
            remedy = (
                f"Write C({key}) to give it levels."
                if is_number
                else f"Those that do are {listing([*names, outcome])}."
            )
            raise InputError(
                option("baseline") + f" names {key!r}, which has no levels in the formula. "
                f"{suggestion(key, names)}{remedy}",
                column=key,
            )

    def _offsets(self) -> Iterator[FormulaOffset]:
        total: Expression | None = None
        for variable in self.parts.offsets:
            binder = Binder(self.parts.text, variable, self.whole)
            assert isinstance(variable.tree, Call)
            offset = binder.bound(binder.arguments(variable.tree, "x")["x"])
            if not sources_of(offset) or (isinstance(offset, Name) and offset.unit in ("date", "duration")):
                binder.refuse("an offset is made from columns of numbers, on the scale of the score.")
            total = offset if total is None else Call("+", (total, offset))
        if total is not None:
            yield FormulaOffset(
                " + ".join(v.label.partition("(")[2][:-1].strip() for v in self.parts.offsets), total
            )

    def _inputs(self, derived: Sequence[TermGroup]) -> Iterator[InputColumn]:
        """How each column that the groups read is read. Levels come first, for a column used both ways."""
        expressions: list[Expression] = []
        for group in derived:
            for part in group.factors if isinstance(group, FormulaTerm) else [group]:
                assert isinstance(part, Factor | FormulaOffset)
                expressions.append(part.expression)
                if isinstance(part, Category) and isinstance(part.expression, Name):
                    yield InputColumn(part.column.name, "categorical", part.column.levels)
        for name, is_compared in chain.from_iterable(map(_readings, expressions)):
            if is_compared:
                yield InputColumn(name.column, "categorical", self._levels(self.rows, name.column).levels)
            else:
                yield InputColumn(name.column, name.unit)


def _readings(expression: Any, is_compared: bool = False) -> Iterator[tuple[Name, bool]]:
    """Each column in the tree, and whether it is compared with levels there."""
    if isinstance(expression, Name):
        yield expression, is_compared
    elif isinstance(expression, Call):
        for part in expression.arguments:
            yield from _readings(part, expression.function == "in")


def _spline(
    binder: Binder, x: Floats, given: dict[str, Any], degree: int, natural: bool
) -> tuple[Floats, Floats]:
    intercept = binder.count(given.get("intercept", 0.0), "intercept", 0, 1)
    ends = np.array([x.min(), x.max()])
    if "Boundary.knots" in given:
        ends = np.sort(binder.numbers(given["Boundary.knots"], "Boundary.knots"))
        if len(ends) != 2 or ends[0] == ends[1] or not len(x := x[(ends[0] <= x) & (x <= ends[1])]):
            binder.refuse("Boundary.knots must be two numbers with some of the values between them.")
    if "knots" in given:
        inner = np.sort(binder.numbers(given["knots"], "knots"))
    else:
        least = intercept + (1 if natural else degree)
        inner = quantile_knots(
            x, binder.count(given.get("df", float(least)), "df", least, _MOST_SPLINES) - least, ends
        )
    if len(inner) > _MOST_SPLINES or not ((ends[0] < inner) & (inner < ends[1])).all():
        binder.refuse(
            f"the knots {listing(inner.tolist())} must lie between {ends[0]:g} and {ends[1]:g}, "
            f"and be {_MOST_SPLINES} at most. Choose others, as in knots=c({ends.mean():g})."
        )
    return spline(inner, ends, degree, natural=natural, intercept=bool(intercept))


def _relabelled(factors: dict[Variable, Factor]) -> dict[Variable, Factor]:
    """``C(dose)`` goes by the name of its column, unless that would stand for two things."""
    names = {v: f.expression.column for v, f in factors.items() if isinstance(f.expression, Name)}
    uses = Counter(name for variable, name in names.items() if not isinstance(factors[variable], Curve))
    return {
        variable: replace(f, label=names[variable])
        if isinstance(f, Category) and uses[names.get(variable, "")] == 1
        else f
        for variable, f in factors.items()
    }


def _coded(terms: list[list[Factor]], has_intercept: bool) -> list[FormulaTerm]:
    """R's rule: a factor leaves out its first level if the rest of its term is within an earlier term.

    Without an intercept, the first factor that would do so keeps every level instead.
    """
    earlier: list[set[str]] = [set()]
    coded, has_constant = [], has_intercept
    for term in terms:
        labels, factors = {factor.label for factor in term}, list(term)
        for at, factor in enumerate(term):
            if isinstance(factor, Category) and any(labels - {factor.label} <= other for other in earlier):
                factors[at] = replace(factor, column=replace(factor.column, has_reference=has_constant))
                has_constant = True
        earlier.append(labels)
        coded.append(FormulaTerm(tuple(factors)))
    return coded


def _own_column(term: FormulaTerm) -> Column | None:
    """The ordinary column that a plain main effect is."""
    factor, *others = term.factors
    name = factor.expression
    if others or isinstance(factor, Curve) or not isinstance(name, Name) or name.column != factor.label:
        return None
    return factor.column if isinstance(factor, Category) else NumericColumn(name.column, name.unit)


def _require_room(terms: list[FormulaTerm]) -> None:
    if (width := sum(term.width for term in terms)) > MAX_FORMULA_TERMS:
        widest = max(terms, key=lambda term: term.width)
        raise InputError(
            f"The formula has {width:,} coefficients, over the limit of {MAX_FORMULA_TERMS:,}, and "
            f"{widest.label!r} makes {widest.width:,} of them. Leave it out if it is an identifier, or group "
            "its levels.",
            kind="too-many-levels",
            column=widest.sources[0],
        )
