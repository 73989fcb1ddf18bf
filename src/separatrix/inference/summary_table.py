"""Estimates and a covariance in, a table out. Nothing here knows what kind of model they came from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.text_table import TextTable

_MOST_SHOWN = 400
_STATISTICS = {
    "rows": "rows",
    "left_out": "left out",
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
    interval : how they were found: "wald", "profile", "laplace", "sandwich", "cluster", "survey", or None.
    reference : the class that the others are set against, or None.
    statistics : ``rows``, ``left_out``, ``total_weight``, ``parameters``, ``log_likelihood``, ``deviance``,
        ``null_deviance``, ``aic``, ``bic`` and ``mcfadden_r2``, each where it has a meaning.
    notes : what the table assumes, and why any part of it is missing.
    reference_levels : for each categorical column, the level that the others are set against.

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
    reference_levels: dict[str, str] = field(default_factory=dict)

    def to_dicts(self) -> list[dict[str, Any]]:
        """One dict for each term and class, with None for a figure that does not exist.

        The keys are term, class, estimate, std_error, z, p_value, lower, upper and note; coefficients
        also have odds_ratio, odds_lower and odds_upper. Where there is a key df, z is a t statistic.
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

        figures = {name: polars.Float64 for name in self._columns if self._columns[name].dtype.kind == "f"}
        figures.pop("class", None)
        return polars.DataFrame(self._lists(), schema_overrides=figures)

    def to_markdown(self, *, odds: bool = True) -> str:
        """The table for a paper: each odds ratio, or without ``odds`` each estimate, with its interval.

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression(C=float("inf")).fit({"arm": list("aaabbb")}, [0, 0, 1, 0, 1, 1])
        >>> print(model.summary().to_markdown().splitlines()[5])
        | arm=b     |       4.00 |   0.134 to 119 | 0.423 |
        """
        return self._for_paper(odds).markdown()

    def to_latex(self, *, odds: bool = True) -> str:
        """The table of ``to_markdown`` as a LaTeX ``table`` that needs no package."""
        return self._for_paper(odds).latex()

    def to_html(self, *, odds: bool = True) -> str:
        """The table of ``to_markdown`` as a fragment of HTML."""
        return self._for_paper(odds).html()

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
        shown = {name: column[:_MOST_SHOWN] for name, column in self._columns.items()}
        share = f"{100 * self.level:g}%"
        layout = [
            ("estimate", "estimate", ".6g"),
            ("std_error", "posterior sd" if self.interval == "laplace" else "std error", ".4g"),
            ("z", "t" if "df" in shown else "z", ".2f"),
            ("df", "df", ".4g"),
            ("p_value", "p", ".3g"),
            ("lower", f"lower {share}", ".5g"),
            ("upper", f"upper {share}", ".5g"),
            ("odds_ratio", "odds ratio", ".5g"),
        ]
        columns = {
            heading: [_figure(name, value, form) for value in shown[name].tolist()]
            for name, heading, form in layout
            if name in shown
        }
        if "odds_ratio" in shown:
            columns[f"{share} interval"] = _intervals(shown["odds_lower"], shown["odds_upper"])
        return self._laid_out(columns | {"": shown["note"].tolist()}, len(shown["term"]))

    def _for_paper(self, odds: bool) -> TextTable:
        found, share = self._columns, f"{100 * self.level:g}%"
        odds = odds and "odds_ratio" in found and not np.isnan(found["odds_ratio"]).all()
        figures, notes = np.array([found[name] for name in ("estimate", "lower", "upper")]), found["note"]
        if odds:  # the cuts between ordered classes are no ratios, and stay as they are
            is_cut = np.isnan(found["odds_ratio"]) & ~np.isnan(found["estimate"])
            ratios = [found[name] for name in ("odds_ratio", "odds_lower", "odds_upper")]
            figures, notes = (
                np.where(is_cut, figures, ratios),
                np.where(is_cut & (notes == ""), "log-odds", notes),
            )
        columns = {
            "odds ratio" if odds else "estimate": [_rounded(each) or "NA" for each in figures[0].tolist()],
            f"{share} interval": _intervals(*figures[1:]),
            "p": ["" if p != p else "<0.001" if p < 0.001 else f"{p:.3f}" for p in found["p_value"].tolist()],
        }
        return self._laid_out(columns | {"": notes.tolist()}, len(found["term"]))

    def _laid_out(self, figures: dict[str, list[str]], rows: int) -> TextTable:
        """The first so many rows. Columns with nothing in them are left out."""
        classes = self._columns["class"].tolist()
        words = {"class": list(map(str, classes[:rows])) if len(set(classes)) > 1 else []}
        words["term"] = self._columns["term"][:rows].tolist()
        columns = words | figures
        columns = {heading: cells for heading, cells in columns.items() if any(cells) or heading == "term"}
        left = [at for at, heading in enumerate(columns) if heading in ("term", "class", "")]
        cells = list(zip(*columns.values(), strict=True))
        return TextTable(list(columns), cells, left, list(self._remarks(rows)), self.title)

    def _remarks(self, rows: int) -> Iterator[str]:
        if hidden := len(self._columns["term"]) - rows:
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


def _rounded(value: float) -> str:
    """To three digits, or as many more as tell a ratio from 1."""
    if math.isnan(value):
        return ""
    digits = 3 if not 1e-7 < abs(value - 1) < 0.05 else 2 - math.floor(math.log10(abs(value - 1)))
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value + 0.0:#.{digits}g}"


def _intervals(lower: Floats, upper: Floats) -> list[str]:
    ends = ((_rounded(low), _rounded(high)) for low, high in zip(lower.tolist(), upper.tolist(), strict=True))
    return [f"{low} to {high}" if low and high else "" for low, high in ends]


def _statistic(name: str, value: float) -> str:
    if name in ("rows", "left_out", "total_weight"):
        return f"{value:,.12g}"
    return f"{value:.4f}" if name == "mcfadden_r2" else f"{value:z.3f}"


def critical_value(level: float) -> float:
    """The normal quantile for a two-sided interval."""
    from statistics import NormalDist

    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(option("level") + f" must be a number between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def critical_values(level: float, df: Floats) -> Floats:
    """Student's quantiles, which are infinite where there are no degrees of freedom."""
    heights, is_finite = np.full(df.shape, critical_value(level)), np.isfinite(df)
    if is_finite.any():
        from scipy.special import stdtrit

        heights[is_finite] = -stdtrit(df[is_finite], (1 - level) / 2)
    return np.where(df == 0, np.inf, heights)


def standard_errors(root: Floats) -> Floats:
    """From a root of the covariance along the last axis, without overflow in extreme units."""
    return np.asarray(np.hypot.reduce(root, axis=-1, initial=0.0))


@dataclass(frozen=True, eq=False)
class Estimates:
    """Values with their standard errors (NaN where there is none), a word on each, and degrees of freedom.

    >>> root = np.linalg.cholesky([[4.0, 1.0], [1.0, 1.0]])
    >>> Estimates.of(np.array([2.0, 3.0]), standard_errors(root)).wald(0.95)["z"].round(6).tolist()
    [1.0, 3.0]
    """

    values: Floats
    errors: Floats
    notes: Array
    df: Floats

    @classmethod
    def of(
        cls, values: Floats, errors: Floats | None = None, df: Floats | float | None = None
    ) -> "Estimates":
        """Without ``df`` tests are normal. Where it is 0 the estimate is marked "untestable"."""
        errors = np.full(values.shape, np.nan) if errors is None else errors
        df = np.broadcast_to(np.inf if df is None else df, values.shape)
        return cls(values, errors, np.full(values.shape, "", object), df).marked(
            df == 0, "untestable", values[df == 0]
        )

    def marked(self, where: Bools | Ints, note: str, values: Floats | float = np.nan) -> "Estimates":
        """With ``values`` and no error at ``where``, and the reason in a word, such as "aliased"."""
        marked = replace(self, values=self.values.copy(), errors=self.errors.copy(), notes=self.notes.copy())
        marked.values[where], marked.errors[where], marked.notes[where] = values, np.nan, note
        return marked

    def wald(self, level: float, *, tested: bool = True, bounded: bool = True) -> dict[str, Array]:
        """The figures of a ``Summary``. Posterior intervals are not ``tested``."""
        blank = np.full(self.values.shape, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            z = self.values / self.errors if tested else blank
        figures = {"estimate": self.values, "std_error": self.errors, "z": z}
        if tested and np.isfinite(self.df).any():
            from scipy.special import stdtr

            figures |= {
                "df": np.where(np.isnan(z), np.nan, self.df),
                "p_value": 2 * stdtr(self.df, -np.abs(z)),
            }
        else:
            tails = np.vectorize(math.erfc, otypes=[float])
            figures["p_value"] = tails(np.abs(z) / math.sqrt(2)) if tested else blank.copy()
        margins = critical_values(level, self.df) * (self.errors if bounded else blank)
        return figures | {"lower": self.values - margins, "upper": self.values + margins, "note": self.notes}


def degrees_notes(figures: dict[str, Array], usual: float) -> Iterator[str]:
    """Why some of ``figures`` have fewer than the ``usual`` degrees of freedom, or none."""
    if "df" in figures and (figures["df"] < usual).any():
        yield (
            "An estimate that rests on few clusters or heavy rows has fewer degrees of freedom (df), so that "
            "its test keeps its level."
        )
    if (figures["note"] == "untestable").any():
        yield (
            "An estimate marked untestable is determined by one or two clusters or rows, as a cluster's own "
            "level is. Their residuals do not show its error."
        )


def flattened(terms: list[str], classes: Array, figures: dict[str, Array]) -> dict[str, Array]:
    """Columns for a ``Summary``, class by class, from figures of shape (terms, classes)."""
    labels = {"term": np.tile(np.array(terms, object), len(classes)), "class": np.repeat(classes, len(terms))}
    return labels | {name: values.ravel("F") for name, values in figures.items()}
