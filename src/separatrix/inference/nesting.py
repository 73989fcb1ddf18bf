"""Whether one formula's model can give every score that another's can."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import silently
from separatrix.encoding.formula import Call, Curve, Expression, Factor, FormulaOffset, FormulaTerm, Name
from separatrix.encoding.formula.expression import sources_of, values_or_nan
from separatrix.inference.evidence import in_user_units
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
    pair = _Pair.of(larger, smaller, X)
    root = pair.smaller_root(pair.has_theirs)
    # Scores in general position stand for all of the smaller's.
    mix = root @ np.random.default_rng(0).standard_normal((root.shape[1], 1))
    return root.shape[1] >= rank and pair.solved(mix) is not None


def embedding(larger: Model, smaller: Model, X: Any) -> Floats | None:
    """The larger's coefficients that give the smaller model: the first column plus any mix of the others.

    An intercept that both have is free, and has no row. It is None unless the rows X decide them.
    """
    pair = _Pair.of(larger, smaller, X)
    found = pair.solved(pair.smaller_root(pair.has_theirs and not pair.has_ours))
    if found is None or pair.factor.null_space.size:
        return None
    return found[: len(pair.centre)] if pair.has_theirs else in_user_units(found, pair.centre)


@dataclass(frozen=True, eq=False)
class _Pair:
    """The terms of the larger model (``ours``) and the smaller, and the ``shift`` between their offsets."""

    ours: Block
    theirs: Block
    has_ours: bool
    has_theirs: bool
    centre: Floats
    shift: Floats

    @classmethod
    def of(cls, larger: Model, smaller: Model, X: Any) -> "_Pair":
        with silently():
            (ours, offset), (theirs, wanted) = (
                model.encoding.encode_with_offsets(X, training=True) for model in (larger, smaller)
            )
        has_ours, has_theirs = (
            bool(m.encoding.formula and m.encoding.formula.has_intercept) for m in (larger, smaller)
        )
        centre = ours.centring() if has_ours else np.zeros(ours.shape[1])
        shift = (
            np.zeros(ours.shape[0]) + (0 if wanted is None else wanted) - (0 if offset is None else offset)
        )
        theirs = theirs.shifted(theirs.centring()) if has_theirs else theirs
        return cls(ours.shifted(centre), theirs, has_ours, has_theirs, centre, shift)

    @cached_property
    def factor(self) -> Cholesky:
        X, has_intercept = self.ours, self.has_ours
        gram = bordered_gram(X, np.ones(X.shape[0]), has_intercept)
        return Cholesky(gram, lambda v: sum_rows(X, scores(X, v), has_intercept))

    def smaller_root(self, with_intercept: bool) -> Floats:
        """Coefficients whose scores are orthonormal."""
        gram = bordered_gram(self.theirs, np.ones(len(self.shift)), with_intercept)
        return Cholesky(gram).inverse_root() if gram.size else gram

    def solved(self, coefficients: Floats) -> Floats | None:
        """The larger's that give the shift, and the scores of each column of the smaller's; if any do."""
        left = targets = np.column_stack([self.shift, scores(self.theirs, coefficients)])
        found: Any = 0.0
        for _ in range(3):
            step = self.factor.solve(sum_rows(self.ours, left, self.has_ours))
            found, left = found + step, left - scores(self.ours, step)
        is_exact = (np.linalg.norm(left, axis=0) <= _MISFIT * np.linalg.norm(targets, axis=0)).all()
        return found if is_exact else None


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
