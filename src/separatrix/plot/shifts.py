"""The picture of drift."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from separatrix.core.checks import require_count
from separatrix.evaluation import drift as drifts
from separatrix.evaluation.shifts import GROSS, MOVED
from separatrix.plot.style import FAINT, as_typed, axes, colour, label, name_of, open_frame


def drift(model: Any, X: Any, *, sample_weight: Any = None, top: int = 15, ax: Axes | None = None) -> Axes:
    """The ``top`` columns of ``separatrix.drift``: how far each has moved, and its effect on the score.

    >>> import separatrix as sx
    >>> model = sx.LogisticRegression().fit({"dose": range(40)}, [0, 1] * 20)
    >>> [name.get_text() for name in sx.plot.drift(model, {"dose": range(90)}).get_yticklabels()]
    ['dose']
    """
    require_count("top", top, 1)
    return draw_drift(drifts.drift(model, X, sample_weight), ax, top=top)


def draw_drift(found: drifts.Drift, ax: Axes | None = None, *, top: int = 15) -> Axes:
    """``drift``, from rows that were already counted."""
    every = found.to_dicts()
    entries = every[:top]
    ax = axes(ax, (6.4, 1.9 + 0.25 * len(entries)))
    indices, rows = np.array([entry["psi"] for entry in entries]), range(len(entries))
    ax.barh(rows, indices, 0.65, color=[colour(1) if entry["moved"] else "0.75" for entry in entries])
    for bound in (MOVED, GROSS):
        ax.axvline(bound, color=FAINT, lw=1, ls=":")
    # Roots keep the customary bounds apart beside a column that has moved a hundred times as far.
    ax.set_xscale("function", functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)))
    reach = 1.1 * max(indices.max(initial=0), GROSS)
    ticks = [0, MOVED, GROSS, 1] if reach < 2 else [0, GROSS, 2, 5, 10, 20]
    ticks = [tick for tick in ticks if tick < reach]
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks], size=9)
    ax.set_yticks(rows, [name_of(entry["column"]) for entry in entries], size=9)
    as_typed(*ax.get_yticklabels())
    ax.set(xlim=(0, reach), ylim=(len(entries) - 0.5, -0.5))
    open_frame(ax)
    ax.grid(False)
    notes = [f"{found.rows:,} rows. Coloured columns have moved."]
    beside: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    for row, entry in enumerate(entries):
        if entry["effect"] is not None:
            weight = "bold" if entry["moved"] else "normal"
            ax.annotate(
                f"{entry['effect']:+z.2f}", (1, row), (6, 0), size=8.5, weight=weight, va="center", **beside
            )
    if ax.texts:
        subject = "the class most affected" if found.subject is None else name_of(found.subject)
        notes.append(f"Right: shift in the mean score of {subject}.")
    if len(every) > top:
        notes.append(f"The {top} of {len(every):,} columns that moved most.")
    label(ax, "Drift", "Population stability index", "Column", notes)
    return ax
