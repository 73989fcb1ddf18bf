"""Estimates and a covariance in, a table out. Nothing here knows what kind of model they came from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.text_table import TextTable

_MOST_SHOWN = 400
_STATISTICS = {
    "rows": "rows",
    "total_weight": "total weight",
    "log_likelihood": "log-likelihood",
    "deviance": "deviance",
    "null_deviance": "null deviance",
    "aic": "AIC",
    "bic": "BIC",
    "mcfadden_r2": "McFadden's R²",
}


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Estimates and their uncertainty. It prints as text, and as a table in notebooks.

    Attributes
    ----------
    level : the coverage of the intervals.
    interval : how they were found: "wald", "profile", "laplace", "sandwich", "cluster", or None.
    reference : the class that the others are set against, or None.
    statistics : ``rows``, ``total_weight``, ``parameters``, ``log_likelihood``, ``deviance``,
        ``null_deviance``, ``aic``, ``bic`` and ``mcfadden_r2``, each where it has a meaning.
    notes : what the table assumes, and why any part of it is missing.

    >>> import separatrix as sx
    >>> model = sx.LogisticRegression(C=float("inf")).fit({"dose": [0, 0, 0, 1, 1, 1]}, [0, 0, 1, 0, 1, 1])
    >>> row = model.summary().to_dicts()[1]
    >>> row["term"], round(row["odds_ratio"], 6), round(row["std_error"] ** 2, 6)
    ('dose', 4.0, 3.0)
    """

    title: str
    level: float
    interval: str | None
    reference: Any
    statistics: dict[str, float]
    notes: tuple[str, ...]
    _columns: dict[str, Array]

    def to_dicts(self) -> list[dict[str, Any]]:
        """One dict for each term and class, with None for a figure that does not exist.

        The keys are term, class, estimate, std_error, z, p_value, lower, upper and note; coefficients
        also have odds_ratio, odds_lower and odds_upper.
        """
        lists = self._lists()
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    def to_frame(self, library: str = "polars") -> Any:
        """The rows of ``to_dicts`` as a "polars" or "pandas" data frame."""
        if library == "pandas":
            import pandas

            return pandas.DataFrame(self._columns)
        if library != "polars":
            raise InputError(f"library must be 'polars' or 'pandas', not {library!r}.")
        import polars

        figures = {name: polars.Float64 for name in self._columns if name not in ("term", "class", "note")}
        return polars.DataFrame(self._lists(), schema_overrides=figures)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _lists(self) -> dict[str, list[Any]]:
        return {
            name: [None if value != value else value for value in column.tolist()]
            for name, column in self._columns.items()
        }

    def _table(self) -> TextTable:
        """Columns with nothing in them are left out."""
        shown = {name: column[:_MOST_SHOWN] for name, column in self._columns.items()}
        share = f"{100 * self.level:g}%"
        columns = [["term", *shown["term"]]]
        if len(set(self._columns["class"].tolist())) > 1:
            columns.insert(0, ["class", *map(str, shown["class"].tolist())])
        for name, heading, form in [
            ("estimate", "estimate", ".6g"),
            ("std_error", "posterior sd" if self.interval == "laplace" else "std error", ".4g"),
            ("z", "z", ".2f"),
            ("p_value", "p", ".3g"),
            ("lower", f"lower {share}", ".5g"),
            ("upper", f"upper {share}", ".5g"),
            ("odds_ratio", "odds ratio", ".5g"),
        ]:
            if name in shown and (name == "estimate" or not np.isnan(shown[name]).all()):
                columns.append([heading, *(_figure(name, value, form) for value in shown[name].tolist())])
        if any(shown["note"]):
            columns.append(["", *shown["note"]])
        header, *rows = zip(*columns, strict=True)
        words = [at for at, heading in enumerate(header) if heading in ("term", "class", "")]
        return TextTable(header, rows, words, list(self._remarks()), self.title)

    def _remarks(self) -> Iterator[str]:
        if (hidden := len(self._columns["term"]) - _MOST_SHOWN) > 0:
            yield (
                f"{hidden:,} more rows are not shown: "
                + either("to_dicts() and to_frame() have", "--json has")
                + " them all."
            )
        figures = [
            f"{label} {_statistic(name, self.statistics[name])}"
            for name, label in _STATISTICS.items()
            if name in self.statistics
        ]
        for first in range(0, len(figures), 4):
            yield ", ".join(figures[first : first + 4])
        yield from self.notes


def _figure(name: str, value: float, form: str) -> str:
    if math.isnan(value):
        return "NA" if name == "estimate" else ""
    return "<1e-300" if name == "p_value" and value < 1e-300 else format(value + 0.0, form)


def _statistic(name: str, value: float) -> str:
    if name in ("rows", "total_weight"):
        return f"{value:,.12g}"
    return f"{value:.4f}" if name == "mcfadden_r2" else f"{value:z.3f}"


def critical_value(level: float) -> float:
    """The normal quantile for a two-sided interval."""
    from statistics import NormalDist

    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(option("level") + f" must be a number between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def standard_errors(root: Floats) -> Floats:
    """From a root of the covariance along the last axis, without overflow in extreme units."""
    return np.asarray(np.hypot.reduce(root, axis=-1, initial=0.0))


@dataclass(frozen=True, eq=False)
class Estimates:
    """Values with their standard errors (NaN where there is none) and a word on each, all of one shape.

    >>> root = np.linalg.cholesky([[4.0, 1.0], [1.0, 1.0]])
    >>> Estimates.of(np.array([2.0, 3.0]), standard_errors(root)).wald(0.95)["z"].round(6).tolist()
    [1.0, 3.0]
    """

    values: Floats
    errors: Floats
    notes: Array

    @classmethod
    def of(cls, values: Floats, errors: Floats | None = None) -> "Estimates":
        """With no notes."""
        errors = np.full(values.shape, np.nan) if errors is None else errors
        return cls(values, errors, np.full(values.shape, "", object))

    def marked(self, where: Bools | Ints, note: str, values: Floats | float = np.nan) -> "Estimates":
        """With ``values`` and no error at ``where``, and the reason in a word, such as "aliased"."""
        marked = Estimates(self.values.copy(), self.errors.copy(), self.notes.copy())
        marked.values[where], marked.errors[where], marked.notes[where] = values, np.nan, note
        return marked

    def wald(self, level: float, *, tested: bool = True) -> dict[str, Array]:
        """The figures of a ``Summary`` by normal theory. Posterior intervals are not ``tested``."""
        with np.errstate(divide="ignore", invalid="ignore"):
            z = self.values / self.errors if tested else np.full(self.values.shape, np.nan)
        margins = critical_value(level) * self.errors
        return {
            "estimate": self.values,
            "std_error": self.errors,
            "z": z,
            "p_value": np.vectorize(math.erfc, otypes=[float])(np.abs(z) / math.sqrt(2))
            if tested
            else z.copy(),
            "lower": self.values - margins,
            "upper": self.values + margins,
            "note": self.notes,
        }


def flattened(terms: list[str], classes: Array, figures: dict[str, Array]) -> dict[str, Array]:
    """Columns for a ``Summary``, class by class, from figures of shape (terms, classes)."""
    labels = {"term": np.tile(np.array(terms, object), len(classes)), "class": np.repeat(classes, len(terms))}
    return labels | {name: values.ravel("F") for name, values in figures.items()}
