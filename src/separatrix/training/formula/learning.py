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
_KEEP_GAPS = "Where it has gaps, keep their rows by writing its other terms as in ifelse(is.na(x), 0, x)."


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
        expression: Expression
        given = {"x": tree}
        if isinstance(tree, Call) and tree.function == "C":
            given = binder.arguments(tree, "x", "ref", "levels", "labels")
        inner, labels = given.pop("x"), _labels(binder, given)
        if isinstance(inner, Call) and inner.function == "cut":
            expression, labels = binder.cut(inner)
        else:
            expression = binder.bound(inner)
        if not sources_of(expression):
            binder.refuse(f"{variable.label} is the same in every row. Leave it out.")
        if variable.function in ("C", "cut") or is_test(expression) or self._holds_levels(expression):
            return self._category(binder, expression, given, labels)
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

    def _category(
        self, binder: Binder, expression: Expression, given: dict[str, Any], labels: dict[str, str]
    ) -> Category:
        """``labels`` are the names of levels that are only codes."""
        label = binder.variable.label
        name = expression.column if isinstance(expression, Name) else label
        is_presumed = not binder.variable.function and name not in self.categorical
        column = self._levels(with_column(expression, self.rows, label), name, is_presumed=is_presumed)
        if labels and (bare := [level for level in column.levels if level not in labels]):
            binder.refuse(f"{name!r} also has {listing(bare)}. Give each level a label.")
        codes = {labels.get(level, level): level for level in column.levels}
        if len(codes) < 2:
            remedy = _KEEP_GAPS if binder.variable.function == "is.na" else "Leave it out."
            binder.refuse(f"{label} is {next(iter(codes))!r} in every complete row. {remedy}")
        keys = (label, name, *sources_of(expression)[: bool(labels)])
        first: list[Any] = [self.baseline[key] for key in keys if key in self.baseline]
        if isinstance(tree := given.get("ref"), Call) and tree.function == "Treatment":
            tree = binder.arguments(tree, "reference")["reference"]
        first += [] if tree is None else binder.levels(tree)
        if "labels" in given:
            first += [shown for shown in labels.values() if shown in codes]
        elif "levels" in given:
            first += binder.levels(given["levels"])
            listed = {binder.level_among([*codes], level, name) for level in binder.levels(given["levels"])}
            if unlisted := [level for level in codes if level not in listed]:  # R would drop their rows
                binder.refuse(
                    f"{name!r} also has {listing(unlisted)}. List every level, or leave those rows out."
                )
        shown = tuple(dict.fromkeys([*(binder.level_among([*codes], x, name) for x in first), *codes]))
        levels, shares = (
            tuple(map(codes.__getitem__, shown)),
            dict(zip(column.levels, column.shares, strict=True)),
        )
        column = replace(column, levels=levels, shares=np.array([shares[level] for level in levels]))
        return Category(label, expression, column, shown if labels else ())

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
        owners = (sources_of(f.expression)[0] if f.labels else f.column.name for f in categories.values())
        names = list(dict.fromkeys(owners))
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
        readings = list(chain.from_iterable(map(_readings, expressions)))
        for name, levels in sorted(readings, key=lambda reading: reading[1] == 0):
            if levels is None:
                yield InputColumn(name.column, name.unit)
            else:  # of a column that is only asked for its gaps, no value is kept
                known = self._levels(self.rows, name.column).levels if levels else ()
                yield InputColumn(name.column, "categorical", known)


def _labels(binder: Binder, given: dict[str, Any]) -> dict[str, str]:
    """Those of ``factor(x, levels=, labels=)``, by level."""
    if "labels" not in given:
        return {}
    levels, labels = (
        binder.levels(given["levels"]) if "levels" in given else [],
        binder.levels(given["labels"]),
    )
    if not len(levels) == len({*levels}) == len(labels) == len({*labels}):
        binder.refuse('give each level its own label, as in levels=c(1, 2), labels=c("yes", "no").')
    return dict(zip(levels, labels, strict=True))


def _readings(expression: Any, levels: int | None = None) -> Iterator[tuple[Name, int | None]]:
    """Each column in the tree, and with how many levels it is compared there; None if it is a number."""
    if isinstance(expression, Name):
        yield expression, levels
    elif isinstance(expression, Call):
        for part in expression.arguments:
            yield from _readings(part, len(expression.arguments) - 1 if expression.function == "in" else None)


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
    if isinstance(factor, Category):
        return None if factor.labels else factor.column
    return NumericColumn(name.column, name.unit)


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
