"""Pictures of how well a model does. Each ``draw_...`` needs only an evaluation, so it serves streams too."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.evaluation.evaluator import evaluate
from separatrix.evaluation.metrics import (
    Evaluation,
    cost_curve,
    precision_recall_curve,
    reliability_curve,
    roc_curve,
)
from separatrix.evaluation.ranking import Curve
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

_CELLS = 1000  # finer than a printed picture can show
_UNIT = (-0.02, 1.02)
_Entries = list[tuple[Artist, str]]
_MOST_NUMBERED = 20
_MOST_NAMED = 40


def roc(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """The ROC curve of ``positive``, or with more than two classes of each against the rest.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("and")
    >>> sx.plot.roc(sx.LogisticRegression().fit(X, y), X, y).get_xlabel()
    'False positive rate'
    """
    evaluation = evaluate(model, X, y, sample_weight, positive=positive)
    return draw_roc(evaluation, ax, only_positive=positive is not None)


def precision_recall(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Precision against recall for ``positive``, or with more than two classes for each.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("and")
    >>> sx.plot.precision_recall(sx.LogisticRegression().fit(X, y), X, y).get_ylabel()
    'Precision'
    """
    evaluation = evaluate(model, X, y, sample_weight, positive=positive)
    return draw_precision_recall(evaluation, ax, only_positive=positive is not None)


def reliability(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """How often a class occurred against the probability that it was given, in ten bins.

    With more than two classes it judges each row's likeliest.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("and")
    >>> sx.plot.reliability(sx.LogisticRegression().fit(X, y), X, y).get_ylabel()
    'Observed frequency'
    """
    model_of(model).require_probabilities("A reliability curve")
    return draw_reliability(evaluate(model, X, y, sample_weight, positive=positive), ax)


def cost(
    model: Any,
    X: Any,
    y: Any,
    *,
    costs: Any = None,
    sample_weight: Any = None,
    positive: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean cost of a row against the threshold, for two classes.

    ``costs`` is as for ``with_costs``. It defaults to the model's own, or else to 1 for each mistake.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("and")
    >>> sx.plot.cost(sx.LogisticRegression().fit(X, y), X, y, costs={1: 5}).get_ylabel()
    'Mean cost of a row'
    """
    return draw_cost(
        evaluate(model, X, y, sample_weight, costs=costs, positive=positive), model_of(model), ax
    )


def draw_roc(evaluation: Evaluation, ax: Axes | None = None, *, only_positive: bool = False) -> Axes:
    """``roc``, from rows that were already counted."""
    shown = _classes_to_rank(evaluation, only_positive)
    ax = axes(ax, (5, 4.4) if len(shown) < 5 else (7, 4.4))
    entries = _class_curves(ax, evaluation, shown, roc_curve, "auc", "default")
    entries += [(ax.plot([0, 1], [0, 1], color=FAINT, lw=1, ls=":")[0], "Chance")]
    if len(shown) == 1:
        flagged, support = evaluation.confusion[:, shown[0]], evaluation.confusion.sum(axis=1)
        alarms = (flagged.sum() - flagged[shown[0]]) / (support.sum() - support[shown[0]])
        entries += [_in_force(ax, alarms, evaluation.recall[shown[0]])]
    label(ax, "ROC curve", "False positive rate", "True positive rate", _notes(evaluation, shown))
    legend(ax, entries, "lower right")
    return ax


def draw_precision_recall(
    evaluation: Evaluation, ax: Axes | None = None, *, only_positive: bool = False
) -> Axes:
    """``precision_recall``, from rows that were already counted."""
    shown = _classes_to_rank(evaluation, only_positive)
    ax = axes(ax, (5, 4.4) if len(shown) < 5 else (7, 4.4))
    entries = _class_curves(ax, evaluation, shown, _from_zero_recall, "average_precision", "steps-pre")
    if len(shown) == 1:
        share = evaluation.confusion[shown[0]].sum() / evaluation.confusion.sum()
        entries += [(ax.axhline(share, color=FAINT, lw=1, ls=":"), f"Chance ({share:.3g})")]
        if np.isfinite(precision := evaluation.precision[shown[0]]):
            entries += [_in_force(ax, evaluation.recall[shown[0]], precision)]
    label(ax, "Precision and recall", "Recall", "Precision", _notes(evaluation, shown))
    legend(ax, entries, "best")
    return ax


def draw_reliability(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """``reliability``, from rows that were already counted."""
    if (curve := reliability_curve(evaluation)) is None:
        raise InputError("A reliability curve needs probabilities. Calibrate the model first.")
    ax = axes(ax, (5, 4.4))
    diagonal = ax.plot([0, 1], [0, 1], color=FAINT, lw=1, ls=":")[0]
    line = ax.plot(curve.x, curve.y, color=colour(0), lw=1.5, gid="curve")[0]
    areas = 10 + 150 * curve.at / curve.at.max()
    ax.scatter(curve.x, curve.y, areas, colour(0), edgecolors="white", zorder=3, clip_on=False)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    open_frame(ax)
    is_binary = len(evaluation.classes) == 2
    subject = name_of(evaluation.classes[evaluation._positive]) if is_binary else "the likeliest class"
    note = f"{evaluation.rows:,} rows. Larger dots hold more of them."
    label(ax, "Reliability", f"Probability given to {subject}", "Observed frequency", [note])
    error = f"Calibration error {evaluation.calibration_error:.3f}"
    legend(ax, [(line, error), (diagonal, "Perfect calibration")], "best")
    return ax


def draw_cost(evaluation: Evaluation, model: Model, ax: Axes | None = None) -> Axes:
    """``cost``, from rows that were already counted."""
    if (curve := cost_curve(evaluation)) is None:
        raise InputError(
            f"Cost against threshold needs two classes, and this model has {len(evaluation.classes)}. "
            "Draw the confusion matrix instead."
        )
    # A cost holds from its own threshold down to the next; the two ends flag nothing and everything.
    inner = np.clip(curve.x[1:], -1e300, 1e300)
    reach = float(np.ptp(inner)) / 20 or 1.0
    top, bottom = (1.0, 0.0) if model.has_probabilities else (inner[0] + reach, inner[-1] - reach)
    thresholds, means = np.r_[top, inner, bottom], np.r_[curve.y, curve.y[-1]]
    ax = axes(ax, (5.6, 4.4))
    kept, best = _visible(thresholds, means), int(means.argmin())
    ax.plot(thresholds[kept], means[kept], drawstyle="steps-post", gid="curve", **line_style(0))
    least = ax.plot(thresholds[best], means[best], "v", color=colour(1), ms=8, gid="least", zorder=4)[0]
    now = 1 - evaluation.accuracy if evaluation.expected_cost is None else evaluation.expected_cost
    blind = min(means[0], means[-1])
    entries: _Entries = [
        (least, f"Least: {means[best]:.3g} at {thresholds[best]:.3g}"),
        (ax.axhline(now, color=INK, lw=1, ls="--"), f"As the model decides: {now:.3g}"),
        (ax.axhline(blind, color=FAINT, lw=1, ls=":"), f"Ignoring the columns: {blind:.3g}"),
    ]
    open_frame(ax)
    scale = "probability" if model.has_probabilities else "score"
    x = f"Threshold on the {scale} of {name_of(evaluation.classes[evaluation._positive])}"
    y = "Error rate" if evaluation.costs is None else "Mean cost of a row"
    label(ax, "Cost against threshold", x, y, [f"{evaluation.rows:,} rows."])
    legend(ax, entries, "best")
    return ax


def _classes_to_rank(evaluation: Evaluation, only_positive: bool) -> list[int]:
    count, support = len(evaluation.classes), evaluation.confusion.sum(axis=1)
    wanted = [evaluation._positive] if only_positive or count == 2 else range(count)
    if shown := [k for k in wanted if 0 < support[k] < support.sum()]:
        return shown
    raise InputError("This curve needs rows of its class and of some other. Pass rows of every class.")


def _class_curves(
    ax: Axes,
    evaluation: Evaluation,
    shown: list[int],
    curve_of: Callable[[Evaluation, int], Curve],
    area: str,
    drawstyle: str,
) -> _Entries:
    entries: _Entries = []
    for k in shown:
        curve, style = curve_of(evaluation, k), line_style(k if len(shown) > 1 else 0)
        if len(shown) > 1:
            style |= {"marker": marker(k), "markersize": 4.5, "markevery": (0.03 * (k % 7), 0.22)}
        kept = _visible(curve.x, curve.y)
        line = ax.plot(curve.x[kept], curve.y[kept], drawstyle=drawstyle, gid="curve", **style)[0]
        figure = f"{'AUC' if area == 'auc' else 'AP'} {getattr(evaluation._rankings[k], area):.3f}"
        entries.append((line, f"{name_of(evaluation.classes[k])} ({figure})"))
    ax.set(xlim=_UNIT, ylim=_UNIT)
    open_frame(ax)
    return entries


def _from_zero_recall(evaluation: Evaluation, k: int) -> Curve:
    x, y, at = precision_recall_curve(evaluation, k)
    return Curve(np.r_[0.0, x], np.r_[y[0], y], np.r_[np.inf, at])


def _in_force(ax: Axes, x: float, y: float) -> tuple[Artist, str]:
    return ax.plot(x, y, "o", color=INK, mfc="white", ms=7, gid="decision")[0], "As the model decides"


def _notes(evaluation: Evaluation, shown: list[int]) -> list[str]:
    against = " Each class against the rest." if len(shown) > 1 else ""
    return [f"{evaluation.rows:,} rows.{against}"]


def _visible(x: Floats, y: Floats) -> Ints:
    """The points where a curve enters or leaves a cell of a fine grid. The others cannot be seen."""
    if len(x) <= 2 * _CELLS:
        return np.arange(len(x))
    cells = np.array([np.floor((v - v.min()) / (np.ptp(v) or 1.0) * _CELLS) for v in (x, y)])
    moves = (np.diff(cells) != 0).any(axis=0)
    return np.flatnonzero(np.r_[True, moves] | np.r_[moves, True])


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
