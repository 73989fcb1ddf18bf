"""Three ways to get many classes from linear boundaries, side by side."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from separatrix.blocks import DenseBlock
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import either
from separatrix.model.model import Model
from separatrix.model.scorers import VotingScorer, ambiguous
from separatrix.plot.plane import draw_points, frame, plane_of, thinned, window_of
from separatrix.plot.regions import Grid, chord, draw_regions, leads
from separatrix.plot.style import INK, label, legend, panels

_MOST_FITTED = 30_000
_MOST_CLASSES = 30
_MOST_WITH_LINES = 4
_HATCH = "////"


def multiclass(X: Any, y: Any, columns: Any = None, *, ax: Any = None) -> list[Axes]:
    """One-vs-rest, one-vs-one and argmax, each fitted by logistic regression to the plane shown.

    Ambiguous regions are hatched. ``ax`` is three axes.

    >>> import separatrix as sx
    >>> X, y = [[0, 0], [1, 0], [9, 0], [8, 1], [0, 9], [1, 8]], list("aabbcc")
    >>> [ax.get_title("left") for ax in sx.plot.multiclass(X, y)]
    ['One against the rest', 'One against one', 'Argmax (softmax)']
    """
    from separatrix.learners.fit import fit
    from separatrix.learners.likelihood import LogisticLearner
    from separatrix.learners.multiclass import OneVsOneLearner, OneVsRestLearner

    plane = plane_of(None, X, y, columns)
    plane.require_two_columns("A picture of multiclass schemes")
    if not 3 <= (count := len(np.unique(plane.labels))) <= _MOST_CLASSES:
        raise InputError(
            f"The schemes are drawn for 3 to {_MOST_CLASSES} classes, not {count}. Draw "
            + either("data_space", "--kind data-space")
            + "."
        )
    sample, inner = thinned(plane.labels, _MOST_FITTED), LogisticLearner(standardize=True)
    classes, labels = np.unique(plane.labels, return_inverse=True)
    learners = OneVsRestLearner(inner=inner), OneVsOneLearner(inner=inner), inner
    models = [fit(learner, plane.places[sample], labels[sample]) for learner in learners]
    axs, window = panels(ax, 3, (12.5, 4.2)), window_of(plane.places[thinned(labels)], 0.15)
    titles = "One against the rest", "One against one", "Argmax (softmax)"
    for panel, model, title in zip(axs, models, titles, strict=True):
        share = _draw_scheme(panel, model, window)
        entries, notes = draw_points(panel, plane.places, labels, plane.classes[classes])
        notes += [f"Fitted to {len(sample):,}."] * (len(sample) < len(labels))
        frame(panel, window)
        shared = plane.notes + notes if panel is axs[0] else []
        label(panel, title, plane.names[0], plane.names[1], [" ".join([_verdict(share), *shared])])
    entries.append((Patch(facecolor="white", edgecolor="0.35", hatch=_HATCH, lw=0), "Ambiguous"))
    if count <= _MOST_WITH_LINES:
        entries.append((Line2D([], [], color=INK, lw=0.7, ls="--"), "Binary classifier"))
    legend(axs[-1], entries)
    return axs


def _draw_scheme(ax: Axes, model: Model, window: Floats) -> float:
    """Draw the regions, and give the share of the window that is ambiguous."""
    grid, scorer = Grid.over(window, 400), model.scorer
    scores = scorer.scores(DenseBlock(grid.places))
    draw_regions(ax, grid, leads(model, scores))
    if not isinstance(scorer, VotingScorer):
        return 0.0
    unsure = ambiguous(scorer.scheme, scores)
    style: dict[str, Any] = {"colors": [(1, 1, 1, 0.6)], "hatches": [_HATCH], "zorder": 1}
    if (area := grid.fill(ax, np.where(unsure, 1.0, -1.0), gid="ambiguous", **style)) is not None:
        area.set(edgecolor="0.55", linewidth=0)
    voters: Any = scorer.voters if scorer.classes <= _MOST_WITH_LINES else ()
    for voter in voters:
        ax.plot(*chord(window, voter.coefficients[0], voter.intercepts[0]).T, color=INK, lw=0.7, ls="--")
    return float(unsure.mean())


def _verdict(share: float) -> str:
    if not share:
        return "Nothing in view is ambiguous."
    return f"{'Under 0.1%' if share < 1e-3 else format(share, '.1%')} of the view is ambiguous."
