"""Pictures of coefficients: with their intervals, and along the regularisation path."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.checks import require_choice, require_count
from separatrix.core.errors import InputError
from separatrix.core.messages import either
from separatrix.inference.levels import Baselines
from separatrix.inference.summary import Summary, summarise
from separatrix.model.model import Model, model_of
from separatrix.plot.style import (
    FAINT,
    INK,
    as_typed,
    axes,
    colour,
    label,
    legend,
    line_style,
    marker,
    name_of,
    open_frame,
)

_MOST_MARKS = 120
_MOST_NAMED_PATHS = 8
_MOST_NAMED_LEVELS = 4
_MOST_PATHS = 200


def coefficients(
    model: Any,
    *,
    level: float = 0.95,
    reference: Any = None,
    top: int = 25,
    standardize: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The estimates and intervals of ``summary``, without the intercept.

    With ``standardize``, a number's is for one standard deviation in training, so that sizes compare,
    if the model has a profile of those. Of more than ``top`` terms, those farthest from zero are shown.

    >>> import separatrix as sx
    >>> model = sx.LogisticRegression().fit({"dose": [0, 0, 0, 1, 1, 1]}, [0, 0, 1, 0, 1, 1])
    >>> [name.get_text() for name in sx.plot.coefficients(model).get_yticklabels()]
    ['dose']
    """
    require_count("top", top, 1)
    fitted = model_of(model)
    reference = fitted.negative_class if reference is None else reference
    summary = summarise(fitted, level=level, reference=reference)
    classes = list(dict.fromkeys(summary._columns["class"].tolist()))
    positions = Baselines.of(fitted).terms
    terms = [fitted.encoding.terms[term] for term in positions.tolist()]
    estimate, error, lower, upper, remarks = (
        summary._columns[name].reshape(len(classes), -1)[
            :, len(summary._columns[name]) // len(classes) - len(terms) :
        ]
        for name in ("estimate", "std_error", "lower", "upper", "note")
    )
    most = min(top, max(_MOST_MARKS // len(classes), 3))
    if standardize and (spreads := _spreads(fitted)) is not None:
        estimate, lower, upper = (part * spreads[positions] for part in (estimate, lower, upper))
        shown, notes = _chosen_terms(estimate, None, most)
        shown, unit = shown[np.isfinite(spreads[positions[shown]])], ""
        notes.insert(0, "Numbers are per standard deviation.")
    else:
        (shown, notes), unit = _chosen_terms(estimate, error, most), ", per unit"
    ax = axes(ax, (7, 1.7 + len(shown) * min(0.16 + 0.07 * len(classes), 0.7)))
    entries: list[tuple[Artist, str]] = []
    for at, name in enumerate(classes):
        k = fitted.classes.tolist().index(name) if len(classes) > 1 else 0
        heights = np.arange(len(shown), dtype=np.float64) + 0.8 * ((at + 0.5) / len(classes) - 0.5)
        marks = _intervals(
            ax, heights, estimate[at, shown], lower[at, shown], upper[at, shown], remarks[at, shown], k
        )
        entries.append((marks, name_of(name)))
    ax.axvline(0, color=FAINT, lw=1, zorder=1)
    ax.set_yticks(range(len(shown)), [name_of(terms[j].name) for j in shown], size=9)
    as_typed(*ax.get_yticklabels())
    ax.set_ylim(len(shown) - 0.5, -0.5)
    open_frame(ax)
    if len(classes) > 1:
        ax.grid(False, axis="y")
        for row in range(0, len(shown), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.96", lw=0, zorder=0)
        legend(ax, entries)
    else:  # a column in small units has a coefficient too near zero to read off the axis
        beside: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        for row, value in enumerate(estimate[0, shown]):
            if np.isfinite(value):
                ax.annotate(f"{value:.3g}", (1, row), (6, 0), size=8, color="0.35", va="center", **beside)
    subject = name_of(classes[0]) if len(classes) == 1 else "each class"
    against = "" if summary.reference is None else f" against {name_of(summary.reference)}"
    label(
        ax,
        "Coefficients",
        f"Score of {subject}{against}{unit}",
        "Term",
        [_kind(summary), *_references(summary), *notes],
    )
    return ax


def _spreads(model: Model) -> Floats | None:
    """What each coefficient is multiplied by: 1 for a level, a word or a flag, and NaN if it is unknown."""
    if (profile := model.training_profile) is None or not len(profile.terms):
        return None
    spreads = np.where(model.encoding.numeric, np.nan, 1.0)
    terms = model.encoding.terms
    is_flag = [terms[term].role == "boolean" for term in profile.terms.tolist()]
    spreads[profile.terms] = np.where(is_flag | (profile.spreads == 0), 1.0, profile.spreads)
    return spreads


def _chosen_terms(estimate: Floats, error: Floats | None, most: int) -> tuple[Ints, list[str]]:
    count = estimate.shape[1]
    if count <= most:
        return np.arange(count), []
    sizes, measure = np.abs(estimate), ""
    if error is not None:
        sizes /= np.where(error > 0, error, 1.0)
        measure = ", in standard errors" if (error > 0).any() else ", in their own units"
    order = np.argsort(-np.where(np.isnan(sizes), -1, sizes).max(axis=0), kind="stable")
    return order[:most], [f"The {most} of {count:,} terms farthest from zero{measure}."]


def _intervals(
    ax: Axes, heights: Floats, estimate: Floats, lower: Floats, upper: Floats, notes: Array, k: int
) -> Artist:
    bounded, finite = np.isfinite(lower) & np.isfinite(upper), np.isfinite(estimate)
    ax.hlines(heights[bounded], lower[bounded], upper[bounded], colour(k), lw=1.4, gid="intervals")
    for height, value, note in zip(heights[~finite], estimate[~finite], notes[~finite], strict=True):
        words, x, side = ("+∞ →", 0.99, "right") if value > 0 else ("← −∞", 0.01, "left")
        words = note if np.isnan(value) else words
        place = ax.get_yaxis_transform()
        ax.text(x, height, words, transform=place, color=colour(k), size=8, ha=side, va="center")
    return ax.plot(estimate[finite], heights[finite], marker(k), color=colour(k), ms=4.5, gid="estimates")[0]


def _references(summary: Summary) -> list[str]:
    levels = [name_of(f"{column}={level}") for column, level in summary.reference_levels.items()]
    if len(levels) > _MOST_NAMED_LEVELS:
        return ["Levels are against the first of their column."]
    return [f"Levels are against {', '.join(levels)}."] if levels else []


def _kind(summary: Summary) -> str:
    if summary.interval is None or np.isnan(summary._columns["lower"]).all():
        return "This model holds no intervals."
    kind = {"wald": "Wald", "laplace": "posterior"}.get(summary.interval, summary.interval)
    return f"Bars are {100 * summary.level:g}% {kind} intervals."


def path(model: Any, *, show: str = "coefficients", ax: Axes | None = None) -> Axes:
    """A ``LogisticRegressionCV``'s coefficients against C, or with ``show="loss"`` its held-out loss.

    With more than two classes a term's curve is the length of its coefficients over the classes.

    >>> import separatrix as sx
    >>> model = sx.LogisticRegressionCV(cv=2).fit([[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1])
    >>> sx.plot.path(model).get_xscale()
    'log'
    """
    require_choice("show", show, ("coefficients", "loss"))
    fitted = model_of(model)
    if (found := fitted.path) is None:
        remedy = either("Fit LogisticRegressionCV.", "Fit it with --C auto.")
        raise InputError(f"This {fitted.estimator} holds no regularisation path. " + remedy)
    ax, notes = axes(ax, (7, 4.4)), []
    if show == "loss":
        low, high = found.mean_loss - found.loss_error, found.mean_loss + found.loss_error
        band = ax.fill_between(found.Cs, low, high, color=colour(0), alpha=0.2, lw=0)
        line = ax.plot(found.Cs, found.mean_loss, marker="o", ms=3, gid="curve", **line_style(0))[0]
        entries, y = [(line, "Mean over the folds"), (band, "± one standard error")], "Held-out loss"
    else:
        names = [fitted.encoding.terms[j].name for j in found.terms]
        is_binary = found.coefficients.shape[1] == 1
        values = (
            fitted.positive_sign * found.coefficients[:, 0]
            if is_binary
            else np.linalg.norm(found.coefficients, axis=1)
        )
        entries = _term_paths(ax, found.Cs, values, names)
        y = (
            f"Coefficient for {name_of(fitted.classes[fitted.positive])}"
            if is_binary
            else "Length of the term's coefficients"
        )
        if len(names) > _MOST_NAMED_PATHS:
            drawn = f", and the {_MOST_PATHS} largest drawn" if len(names) > _MOST_PATHS else ""
            notes = [f"The {_MOST_NAMED_PATHS} largest of {fitted.encoding.width:,} terms are named{drawn}."]
    entries.append((ax.axvline(found.chosen, color=INK, lw=1, ls="--"), f"Chosen C = {found.chosen:.3g}"))
    ax.set_xscale("log")
    open_frame(ax)
    label(ax, "Regularisation path", "C (the penalty weakens to the right)", y, notes)
    legend(ax, entries, "best" if show == "loss" else None)
    return ax


def _term_paths(ax: Axes, Cs: Floats, values: Floats, names: list[str]) -> list[tuple[Artist, str]]:
    order = np.argsort(-np.abs(values).max(axis=0), kind="stable")
    if len(others := order[_MOST_NAMED_PATHS:_MOST_PATHS]):
        ax.plot(Cs, values[:, others], color="0.78", lw=0.7)
    return [
        (ax.plot(Cs, values[:, j], gid="curve", **line_style(k))[0], name_of(names[j]))
        for k, j in enumerate(order[:_MOST_NAMED_PATHS])
    ]
