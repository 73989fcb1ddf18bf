"""Whether one formula's model can give every score that another's can."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import silently
from separatrix.encoding.formula import Call, Curve, Expression, Factor, FormulaOffset, FormulaTerm, Name
from separatrix.encoding.formula.expression import sources_of, values_or_nan
from separatrix.model.model import Model
from separatrix.optimize.factor import Factor as Cholesky
from separatrix.optimize.passes import bordered_gram, scores, sum_rows
from separatrix.training.cases import named_frame
from separatrix.training.inputs import take_rows

_ROWS_A_TERM = 20
_MISFIT = 1e-7  # of the scores' length, above which it is not rounding
_MICROSECONDS_A_DAY = 86_400e6


def reproduces(larger: Model, smaller: Model, X: Any, rank: int) -> bool:
    """Whether it can on the rows X, which must show ``rank`` dimensions of the smaller model."""
    with silently():
        (ours, offset), (theirs, wanted) = (
            model.encoding.encode_with_offsets(X, training=True) for model in (larger, smaller)
        )
    has_ours, has_theirs = (
        bool(m.encoding.formula and m.encoding.formula.has_intercept) for m in (larger, smaller)
    )
    ours, theirs = (
        X.shifted(X.centring()) if has else X for X, has in ((ours, has_ours), (theirs, has_theirs))
    )
    ones = np.ones(ours.shape[0])
    root = Cholesky(bordered_gram(theirs, ones, has_theirs)).inverse_root()
    if root.shape[1] < rank:
        return False
    # Scores in general position stand for all of the smaller's.
    mix = root @ np.random.default_rng(0).standard_normal((root.shape[1], 1))
    shift = (0 * ones if wanted is None else wanted) - (0 if offset is None else offset)
    targets = np.column_stack([scores(theirs, mix), shift])
    factor = Cholesky(
        bordered_gram(ours, ones, has_ours), lambda v: sum_rows(ours, scores(ours, v), has_ours)
    )
    left = targets
    for _ in range(3):
        left = left - scores(ours, factor.solve(sum_rows(ours, left, has_ours)))
    return bool((np.linalg.norm(left, axis=0) <= _MISFIT * np.linalg.norm(targets, axis=0)).all())


def made_up_rows(*models: Model) -> Any:
    """Rows that all the models can score, with every level, and numbers on each side of every knot and cut.

    Models keep no rows. Terms that reproduce others on these do so whatever the data.
    """
    generator = np.random.default_rng(0)
    count = 500 + _ROWS_A_TERM * max(model.encoding.width for model in models)
    columns = [column for model in models for column in model.encoding.source_columns]
    cells: dict[str, Array] = {}
    for column in columns:
        name, unit = column.name, column.holds
        levels = [level for each in columns if each.name == name for level in getattr(each, "levels", ())]
        if levels or unit in ("categorical", "boolean"):
            cells[name] = generator.choice(np.array(levels or [False, True], object), count)
        else:
            marks = _marks(name, models)
            values = np.interp(generator.uniform(0, len(marks) - 1, count), np.arange(len(marks)), marks)
            kind = {"date": "M8[us]", "duration": "m8[us]"}.get(unit)
            cells[name] = (values * _MICROSECONDS_A_DAY).astype(np.int64).astype(kind) if kind else values
        if all(name not in (model.encoding.needed_columns or ()) for model in models):
            cells[name] = cells[name].astype(object)
            cells[name][generator.random(count) < 0.2] = None
    rows, is_defined = named_frame(cells)[1], np.ones(count, bool)
    for part in (part for model in models for part in _parts(model)):
        if isinstance(part.expression, Call):
            is_defined &= np.abs(values_or_nan(part.expression, rows)) < 1e50
    return take_rows(cells, np.flatnonzero(is_defined))


def _marks(name: str, models: tuple[Model, ...]) -> Floats:
    """Rising values that span a numeric column: its splines' knots, or beyond all that is known of it."""
    marks: list[float] = []
    knots: list[float] = []
    for model in models:
        if (profile := model.training_profile) is not None and name in (model.encoding.column_names or ()):
            position = model.encoding.term_map.position(name)
            marks += [edge for each in profile.columns if each.position == position for edge in each.edges]
        for part in (part for part in _parts(model) if name in sources_of(part.expression)):
            marks += _constants(part.expression)
            if isinstance(part, Curve) and isinstance(part.expression, Name) and len(part.knots) > 1:
                knots += part.knots.tolist()
    low, high = min(marks, default=0.0), max(marks, default=0.0)
    low, high = (min(knots), max(knots)) if knots else (low - (high - low + 1), high + (high - low + 1))
    return np.unique(np.clip([low, high, *marks, *knots], low, high))


def _parts(model: Model) -> Iterator[Factor | FormulaOffset]:
    for group in model.encoding.derived:
        assert isinstance(group, FormulaTerm | FormulaOffset)
        yield from group.factors if isinstance(group, FormulaTerm) else [group]


def _constants(expression: Expression | str) -> list[float]:
    if isinstance(expression, Call):
        return [number for part in expression.arguments for number in _constants(part)]
    return [round(expression, 200)] if isinstance(expression, float) and abs(expression) < 1e50 else []
