"""The confusion matrix."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from separatrix.evaluation.tally import Evaluation, evaluate
from separatrix.plot.lettering import as_typed, label, name_of
from separatrix.plot.style import INK, axes

_MOST_NUMBERED = 20
_MOST_NAMED = 40


def confusion(model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """The rows of each true class by prediction, shaded by their share of that class.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("and")
    >>> sx.plot.confusion(sx.LogisticRegression().fit(X, y), X, y).get_ylabel()
    'True class'
    """
    return draw_confusion(evaluate(model, X, y, sample_weight), ax)


def draw_confusion(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """``confusion``, from rows that were already counted."""
    counts, count = evaluation.confusion, len(evaluation.classes)
    names = [name_of(name) for name in evaluation.classes]
    longest = max(map(len, names))
    side = min(3.8 + 0.18 * count, 9) + 0.06 * longest
    ax = axes(ax, (side, side))
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    edges = np.arange(count + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1, rasterized=count > _MOST_NUMBERED)
    ax.set(ylim=(count - 0.5, -0.5), aspect="equal")
    for (true, predicted), value in np.ndenumerate(counts) if count <= _MOST_NUMBERED else ():
        if value or count <= 5:
            ax.text(
                predicted,
                true,
                f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.3g}",
                color="white" if shares[true, predicted] > 0.6 else INK,
                size=11 if count <= 5 else 8 if count <= 12 else 6,
                ha="center",
                va="center",
                gid="count",
            )
    step = -(-count // _MOST_NAMED)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(0, count, step), names[::step], **(slant if longest * count > 36 else {}))
    ax.set_yticks(range(0, count, step), names[::step])
    ax.tick_params(length=0, labelsize=10 if count <= 12 else 7)
    ax.spines[:].set_color("0.8")
    as_typed(*ax.get_xticklabels(), *ax.get_yticklabels())
    notes = [
        f"Accuracy {evaluation.accuracy:.3f} on {evaluation.rows:,} rows.",
        "Shade: share of the true class.",
    ]
    label(ax, "Confusion matrix", "Predicted class", "True class", notes)
    return ax
