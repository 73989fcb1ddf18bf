"""The picture of average predictions along a column."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.encoding import Column
from separatrix.inference.marginal_effects import average_predictions, shown_value
from separatrix.model.model import model_of
from separatrix.plot.style import (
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

_MOST_CURVES = 12


def predictions(
    model: Any,
    X: Any,
    column: str | int,
    *,
    by: str | int | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The mean probability as ``column`` changes, with its intervals: a curve for each class and ``by``.

    The ``options`` are those of ``average_predictions``.

    >>> import separatrix as sx
    >>> X, y = {"dose": [0, 1, 2, 3, 4, 5]}, [0, 0, 1, 0, 1, 1]
    >>> sx.plot.predictions(sx.LogisticRegression().fit(X, y), X, "dose").get_xlabel()
    'dose'
    """
    fitted = model_of(model)
    table, term_map = average_predictions(fitted, X, column, by=by, **options), fitted.encoding.term_map
    along, classes = term_map[column].column, list(dict.fromkeys(table._columns["class"].tolist()))
    curves: dict[str, list[dict[str, Any]]] = {}
    for row in table.to_dicts():
        words = [name_of(row["class"])] * (len(classes) > 1)
        if by is not None:
            words.append(name_of(f"{term_map[by].name}={shown_value(term_map[by].column, row['by'])}"))
        curves.setdefault(", ".join(words), []).append(row)
    if by is not None and len(curves) > max(_MOST_CURVES, 3 * len(classes)):
        raise InputError(
            option("by", by)
            + f" makes {len(curves):,} curves, too many to read. Choose a column with fewer levels."
        )
    ax = axes(ax)
    entries = [
        (_curve(ax, along, rows, k, len(curves)), name) for k, (name, rows) in enumerate(curves.items())
    ]
    open_frame(ax)
    has_intervals = not np.isnan(table._columns["lower"]).all()
    notes = [
        f"Averaged over {table.statistics['rows']:,} rows"
        + f", with {100 * table.level:g}% intervals" * has_intervals
        + "."
    ]
    subject = "Probability" + f" of {name_of(classes[0])}" * (len(classes) == 1)
    label(ax, "Average predictions", name_of(along.name), subject, notes)
    if len(entries) > 1:
        legend(ax, entries, "best")
    return ax


def _curve(ax: Axes, column: Column, rows: list[dict[str, Any]], k: int, count: int) -> Artist:
    """A line in its band, or for levels and two values, points with bars."""
    estimate, lower, upper = (
        np.array([row[key] for row in rows], float) for key in ("estimate", "lower", "upper")
    )
    values = [row["value"] for row in rows]
    if column.holds == "categorical" or len(rows) <= 2:
        places = np.arange(len(rows)) + 0.5 * ((k + 0.5) / count - 0.5)
        ax.vlines(places, lower, upper, colour(k), lw=1.4, gid="intervals")
        names = [name_of(shown_value(column, value)) for value in values]
        ax.set_xticks(range(len(rows)), names, rotation=90 * (sum(map(len, names)) > 60))
        ax.set_xlim(-0.5, len(rows) - 0.5)
        as_typed(*ax.get_xticklabels())
        return ax.plot(places, estimate, marker(k), color=colour(k), gid="curve")[0]
    x = (86400 * np.array(values)).astype("datetime64[s]") if column.holds == "date" else np.array(values)
    ax.fill_between(x, lower, upper, color=colour(k), alpha=0.18, lw=0, gid="intervals")
    return ax.plot(x, estimate, gid="curve", **line_style(k))[0]
