"""An additive model's terms as a reader wants them: each effect with its band, ranked by importance."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.text_table import TextTable
from separatrix.encoding import CategoricalColumn, TermGroup
from separatrix.encoding.additive import CurveColumn, LevelBins, NumberBins, Pair
from separatrix.encoding.record import MISSING
from separatrix.model.model import Model

_PRINTED_TERMS, _PRINTED_VALUES = 20, 8


@dataclass(frozen=True, eq=False)
class Effect:
    """One column's or pair's part of the scores, against an average training row.

    ``effects`` and ``margins``, half the width of the band, have shape (scores, values). ``shares`` is each
    value's part of the training rows.
    """

    group: TermGroup
    effects: Floats
    margins: Floats
    shares: Floats

    @property
    def name(self) -> str:
        """The column, or both columns."""
        return " & ".join(self.group.sources)

    @property
    def importance(self) -> float:
        """The mean size of the effect over the training rows."""
        return float((np.abs(self.effects) @ self.shares).mean())

    @property
    def labels(self) -> list[str]:
        """Each value in words."""
        group = self.group
        if isinstance(group, CurveColumn):
            digits = _digits(group.knots)
            return [*(group.worded(knot, digits) for knot in group.knots.tolist()), MISSING]
        if isinstance(group, CategoricalColumn):
            return [*group.levels, *[MISSING] * group.has_missing_level]
        if isinstance(group, Pair):
            return [" & ".join(cell) for cell in product(group.first.labels, group.second.labels)]
        assert isinstance(group, NumberBins | LevelBins)
        return group.labels

    def values(self) -> list[Any]:
        """A number, a date as text, a level or a pair of bins. None stands for a missing cell."""
        group = self.group
        if isinstance(group, CurveColumn):
            return [*(self.labels[:-1] if group.unit == "date" else group.knots.tolist()), None]
        if isinstance(group, CategoricalColumn):
            return [*group.levels, *[None] * group.has_missing_level]
        return self.labels

    def shown(self) -> list[int]:
        """The positions of the values, without a gap or a cell that training never had."""
        is_curve = isinstance(self.group, CurveColumn)
        is_shown = (self.shares > 0) | (is_curve and np.arange(len(self.shares)) < len(self.shares) - 1)
        if isinstance(self.group, Pair):
            table = self.shares.reshape(self.group.first.width, -1)
            is_shown = np.outer(table.any(axis=1), table.any(axis=0)).ravel()
        return list(np.flatnonzero(is_shown).tolist())


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """A row's score is ``baseline`` plus one effect from each of ``terms``, most important first.

    A number's effect is straight between the listed values and flat beyond them. It prints as a table.

    Attributes
    ----------
    labels : the class that each score favours: one for two classes.
    baseline : for each score, that of an average training row.
    level : the coverage of the bands.
    """

    terms: tuple[Effect, ...]
    labels: tuple[Any, ...]
    baseline: Floats
    level: float

    @property
    def importances(self) -> dict[str, float]:
        """Each term's mean absolute effect on the training rows, greatest first."""
        return {term.name: term.importance for term in self.terms}

    def to_dicts(self) -> list[dict[str, Any]]:
        """A row for each ``term`` and ``value``: ``effect``, ``lower``, ``upper``, ``share``, ``class``."""
        return [row for term in self.terms for row in self._rows(term, term.values(), term.shown())]

    def _rows(self, term: Effect, values: list[Any], shown: list[int]) -> Iterator[dict[str, Any]]:
        shares = term.shares.tolist()
        for label, effects, margins in zip(
            self.labels, term.effects.tolist(), term.margins.tolist(), strict=True
        ):
            for at in shown:
                effect, margin = effects[at], margins[at]
                band = {"effect": effect, "lower": effect - margin, "upper": effect + margin}
                yield {"term": term.name, "value": values[at], **band, "share": shares[at], "class": label}

    def table(self) -> TextTable:
        """The leading terms at a few values each."""
        used = [term for term in self.terms if term.importance]
        rows: list[list[object]] = []
        many = ["class"] * (len(self.labels) > 1)
        for term in used[:_PRINTED_TERMS]:
            for at, row in enumerate(self._rows(term, term.labels, _few(term))):
                opening = [term.name, f"{term.importance:.3f}"] if at == 0 else ["", ""]
                numbers = [f"{row[key]:+.3f}" for key in ("effect", "lower", "upper")]
                rows.append([*opening, *(str(row[key]) for key in (*many, "value")), *numbers])
        subject = f"the log-odds of {self.labels[0]!r}" if not many else "each class's score"
        notes = [f"Importance is the mean size of the effect. Bands cover {100 * self.level:g}%."]
        if len(used) > _PRINTED_TERMS or any(len(term.shown()) > _PRINTED_VALUES for term in used):
            notes[0] += " Only the leading terms and a few values of each are shown."
        paired = {name for term in used for name in term.group.sources}
        unused = [term.name for term in self.terms if not term.importance]
        notes += named("Only in pairs", [name for name in unused if name in paired])
        notes += named("No effect", [name for name in unused if name not in paired])
        header = ["term", "importance", *many, "value", "effect", "lower", "upper"]
        title = f"Effects on {subject}, against an average row"
        return TextTable(header, rows, (0, 2, 2 + len(many)), notes, title)

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def named(heading: str, names: list[str]) -> list[str]:
    """A note that lists these columns, if there are any."""
    more = f" and {len(names) - 20:,} more" * (len(names) > 20)
    return [f"{heading}: {', '.join(names[:20])}{more}."] if names else []


def _digits(knots: Floats) -> int:
    """Enough to place a value within a ten-thousandth of the range."""
    return 6 if len(knots) < 2 else 5 + max(int(np.log10(np.abs(knots).max() / np.ptp(knots))), 0)


def _few(term: Effect) -> list[int]:
    """Values spread along a curve, or the levels and cells that matter most."""
    shown = np.array(term.shown())
    if len(shown) <= _PRINTED_VALUES:
        return list(shown.tolist())
    if isinstance(term.group, CurveColumn):
        effects = term.effects[:, :-1]
        travel = np.cumsum(np.abs(np.diff(effects, prepend=effects[:, :1])).sum(axis=0) + 1e-9)
        places = travel.searchsorted(np.linspace(travel[0], travel[-1], _PRINTED_VALUES - 1))
        return sorted({*places.clip(max=len(travel) - 1).tolist(), int(shown[-1])})
    weights = np.abs(term.effects[:, shown]).sum(axis=0) * term.shares[shown]
    return sorted(shown[np.argsort(-weights, kind="stable")[:_PRINTED_VALUES]].tolist())


def effects_of(model: Model, level: float = 0.95) -> Effects:
    """The effects of an additive model or a scorecard, for its positive class."""
    if model.additive is None or model.term_means is None:
        remedy = either("Fit an AdditiveClassifier.", "Fit with --model additive.")
        raise InputError(f"This {model.estimator} is not additive, so it has no curves. " + remedy)
    if not (isinstance(level, float) and 0 < level < 1):
        raise InputError(option("level") + f" must be between 0 and 1, not {level!r}.")
    coefficients, errors = model.positive_sign * model.linear.coefficients, model.additive.errors
    margins = 0 * coefficients if errors is None else NormalDist().inv_cdf((1 + level) / 2) * errors
    terms = []
    for group, own in model.encoding.term_map.groups:
        if not group.width:
            continue
        effects, shares = coefficients[:, own], model.term_means[own]
        effects = (effects - (effects @ shares)[:, None]) * np.ptp(effects, axis=1, keepdims=True).astype(
            bool
        )
        terms.append(Effect(group, effects, margins[:, own], shares))
    baseline = model.positive_sign * model.linear.intercepts + coefficients @ model.term_means
    labels = model.classes.tolist()
    labels = [labels[model.positive]] if len(labels) == 2 else labels
    return Effects(tuple(sorted(terms, key=lambda term: -term.importance)), tuple(labels), baseline, level)
