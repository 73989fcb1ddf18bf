"""Levels against a reference. A penalised fit has a term for each, and only their differences mean much."""

from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.encoding.formula import Category, FormulaTerm
from separatrix.model.model import Model


@dataclass(frozen=True, eq=False)
class Baselines:
    """The table's terms, which are those that an unpenalised fit would have.

    ``levels`` holds each column's reference. ``full`` holds the terms of each column that has one for its
    reference too. Their effects go to the rows ``absorbing``: the intercept, or the first column's levels.
    """

    levels: dict[str, str]
    full: list[Ints]
    absorbing: Ints
    width: int

    @classmethod
    def of(cls, model: Model) -> "Baselines":
        """Scores that stand for no probability are left as they are."""
        columns, width = model.encoding.term_map.levels(), model.encoding.width
        levels = {column.name: column.reference for column, _ in columns if column.reference is not None}
        full = [(column, terms) for column, terms in columns if column.reference is None and column.levels]
        full = full if model.linear.has_probabilities else []
        intercept = model.inference is None or model.inference.intercept
        absorbing = full.pop(0)[1] if full and not intercept else np.array([width])
        levels |= {column.name: column.levels[0] for column, _ in full}
        ordered = {column.name: levels[column.name] for column, _ in columns if column.name in levels}
        factors = (
            f for group in model.encoding.derived if isinstance(group, FormulaTerm) for f in group.factors
        )
        ordered |= {
            f.label: f.shown[0] for f in factors if isinstance(f, Category) and f.column.has_reference
        }
        return cls(ordered, [terms for _, terms in full], absorbing, width)

    @property
    def terms(self) -> Ints:
        """The positions of the terms that are shown."""
        return np.delete(np.arange(self.width), [terms[0] for terms in self.full])

    def applied(self, theta: Floats) -> Floats:
        """θ in the user's units, or changes of it, with the same scores and no row for a reference."""
        if not self.full:
            return theta
        theta = theta.copy()
        for terms in self.full:
            theta[self.absorbing] += theta[terms[0]]
            theta[terms[1:]] -= theta[terms[0]]
        return np.delete(theta, [terms[0] for terms in self.full], axis=0)
