"""What a fit minimises, and how fast it gets there."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from separatrix import losses as catalogue
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.result import FitResult
from separatrix.core.spelling import listing
from separatrix.model.model import model_of
from separatrix.plot.style import axes, label, legend, line_style, marker, name_of, open_frame, panels

_USUAL = ("cross_entropy", "squared", "sigmoid_squared", "hinge", "probit", "zero_one")
_NAMES = (*_USUAL, "squared_hinge", "perceptron")
_ROUNDING = 1e-16


def losses(which: Any = _USUAL, *, ax: Any = None) -> list[Axes]:
    """Losses, by name or as ``Loss`` objects, and their derivatives against the score of a row of class 1.

    ``ax`` is two axes.

    >>> import separatrix as sx
    >>> values, slopes = sx.plot.losses(["hinge", sx.losses.cross_entropy])
    >>> slopes.get_ylabel()
    'Derivative in z'
    """
    chosen = [_loss(one) for one in ([which] if isinstance(which, str | catalogue.Loss) else which)]
    values, slopes = panels(ax, 2, (10.5, 4))
    z = np.linspace(-4, 4, 801)
    entries: list[tuple[Artist, str]] = []
    for k, loss in enumerate(chosen):
        line = values.plot(z, loss.value(z, 1), gid="curve", **line_style(k))[0]
        slopes.plot(z, loss.derivative(z, 1), gid="curve", **line_style(k))
        entries.append((line, name_of(loss.name)))
    values.set(xlim=(-4, 4), ylim=(-0.1, 4))
    slopes.set(xlim=(-4, 4), ylim=(-2.5, 1.5))
    for panel, title, y in [(values, "Losses", "Loss"), (slopes, "Their gradients", "Derivative in z")]:
        open_frame(panel)
        label(panel, title, "Score z of a row of class 1", y)
    legend(slopes, entries)
    return [values, slopes]


def _loss(given: Any) -> catalogue.Loss:
    if isinstance(given, str) and given in _NAMES:
        given = getattr(catalogue, given)
    if not isinstance(given, catalogue.Loss) or given is catalogue.softmax_cross_entropy:
        raise InputError(f"Give a Loss of one score, or one of {listing(list(_NAMES))}, not {given!r}.")
    return given


def convergence(models: Any, *, ax: Axes | None = None) -> Axes:
    """How far each fit was from its optimum at each iteration: one model, a list, or a dict by name.

    If some optimum is unknown, as for the perceptron, the objectives themselves are drawn.

    >>> import separatrix as sx
    >>> X, y = sx.logic_gate("and")
    >>> fits = [sx.LogisticRegression(solver=name).fit(X, y) for name in ("newton", "gd")]
    >>> sx.plot.convergence(fits).get_yscale()
    'log'
    """
    results = _named_results(models)
    has_gaps = all(result.gap is not None and result.objective for _, result in results)
    ax = axes(ax)
    entries: list[tuple[Artist, str]] = []
    for k, (name, result) in enumerate(results):
        heights = np.array([step.objective for step in result.history])
        heights = _gaps(heights, result) if has_gaps else heights
        style = line_style(k, marker=marker(k), ms=4, markevery=1 if len(heights) < 40 else 0.08)
        words = f"{name}: {result.iterations:,}" + ("" if result.converged else f" ({result.status})")
        entries.append((ax.plot(heights, gid="curve", **style)[0], words))
    if max(result.iterations for _, result in results) > 40:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.locator_params("x", integer=True)
    ax.set_xlim(left=0)
    ax.set_yscale("log" if has_gaps else "linear")
    open_frame(ax)
    y = "Relative distance to the optimum" if has_gaps else "Objective"
    label(ax, "Convergence", "Iteration, or epoch", y, ["The legend counts each fit's iterations."])
    legend(ax, entries, "best")
    return ax


def _named_results(models: Any) -> list[tuple[str, FitResult]]:
    if isinstance(models, Mapping):
        named = [(name_of(name), model_of(model).result) for name, model in models.items()]
    else:
        fits = [model_of(model) for model in (models if isinstance(models, Sequence) else [models])]
        differ = len({fit.estimator for fit in fits}) > 1
        named = [(f"{fit.estimator}, " * differ + fit.result.solver, fit.result) for fit in fits]
    if not named:
        raise InputError("There are no fits to draw. Pass a fitted model, or several.")
    for name, result in named:
        if len(result.history) < 2:
            raise InputError(f"The fit {name!r} took no steps, so it has no convergence. Leave it out.")
    return named


def _gaps(objectives: Floats, result: FitResult) -> Floats:
    """From the optimum as it was last known: a solver's own early estimates of the gap are rough."""
    assert result.objective is not None
    assert result.gap is not None
    optimum = result.objective - result.gap * abs(result.objective)
    return np.asarray(np.maximum((objectives - optimum) / (abs(optimum) or abs(result.objective)), _ROUNDING))
