"""The pictures that ``plot`` draws by name, and those of a report, each with a line on how to read it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from separatrix import plot
from separatrix.cli.report.subject import Subject
from separatrix.cli.report.svg import inline_svg
from separatrix.cli.wording import as_flags
from separatrix.core.errors import InputError
from separatrix.evaluation.drift import drift
from separatrix.model.effects import effects_of
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.plot import curves
from separatrix.plot.shifts import draw_drift
from separatrix.plot.style import narrow
from separatrix.tables import find_columns

_CAPTIONS = {
    "confusion": "Each true class is a row, split by prediction. The diagonal is what the model got right.",
    "roc": "Rows caught against false alarms as the threshold moves. Nearer the top left is better.",
    "precision-recall": "How pure the flagged rows stay as more are caught. Nearer the top right is better.",
    "reliability": "Probabilities can be taken at face value where the dots lie on the diagonal.",
    "cost": "What each threshold would cost on these rows.",
    "data-space": "The rows, and the regions in which the model predicts each class.",
    "coefficients": "How far each term moves the score. The table below gives the same per unit.",
    "drift": "How far each column is from the training rows, and what that does to the mean score.",
}
_MOST_EFFECTS = 12


class View(NamedTuple):
    """Which two dimensions of the rows to show."""

    columns: Sequence[str] = ()
    projection: str | None = None


def _columns(model: Model, view: View) -> list[str] | None:
    names = [column.name for column in model.encoding.source_columns] if view.columns else []
    return find_columns(view.columns, names, file="The model") or None


def _of_rows_alone(picture: Callable[..., Any], subject: Subject, view: View) -> Any:
    """Without the model, columns go by the names that X has, or else by position."""
    columns: list[Any] | None = _columns(subject.model, view)
    if columns and not hasattr(subject.X, "columns"):
        names = [column.name for column in subject.model.encoding.source_columns]
        columns = [names.index(name) for name in columns]
    return picture(subject.X, subject.y, columns=columns)


def _data_space(subject: Subject, view: View) -> Any:
    model = subject.model
    return plot.data_space(model, subject.X, subject.y, _columns(model, view), projection=view.projection)


def _weight_space(subject: Subject, view: View) -> Any:
    """The model's own path is shown if these columns are all its terms."""
    model = subject.model
    if isinstance(model.scorer, LinearScorer) and model.encoding.width <= 2 and not view.columns:
        return plot.weight_space(subject.X, subject.y, model)
    return _of_rows_alone(plot.weight_space, subject, view)


OF_ROWS: dict[str, Callable[[Subject, View], Any]] = {
    "data-space": _data_space,
    "roc": lambda subject, _: curves.draw_roc(subject.evaluation),
    "precision-recall": lambda subject, _: curves.draw_precision_recall(subject.evaluation),
    "reliability": lambda subject, _: curves.draw_reliability(subject.evaluation),
    "confusion": lambda subject, _: curves.draw_confusion(subject.evaluation),
    "cost": lambda subject, _: curves.draw_cost(subject.evaluation, subject.model),
    "drift": lambda subject, _: draw_drift(subject.drift or drift(subject.model, subject.X)),
    "weight-space": _weight_space,
    "hulls": partial(_of_rows_alone, plot.hulls),
    "lifted": partial(_of_rows_alone, plot.lifted),
    "multiclass": partial(_of_rows_alone, plot.multiclass),
}
OF_MODEL: dict[str, Callable[[Model, View], Any]] = {
    "effects": lambda model, _: plot.effects(model),
    "coefficients": lambda model, _: (plot.effects if model.additive else plot.coefficients)(model),
    "path": lambda model, _: plot.path(model),
    "convergence": lambda model, _: plot.convergence([model]),
    "gaussians": lambda model, view: plot.gaussians(model, _columns(model, view)),
}


@contextmanager
def drawn(draw: Callable[[], Any]) -> Iterator[Figure]:
    """The figure that ``draw`` makes, with no window, no personal style and nothing left open."""
    matplotlib.use("Agg")
    from matplotlib import pyplot

    before = set(pyplot.get_fignums())
    try:
        with pyplot.style.context("default"):
            yield np.ravel(np.asarray(draw(), object))[0].get_figure(root=True)
    finally:
        for number in set(pyplot.get_fignums()) - before:
            pyplot.close(number)


class Picture(NamedTuple):
    """One of a report's, drawn to be legible on a phone."""

    kind: str
    svg: Markup
    caption: str


def gallery(subject: Subject) -> tuple[list[Picture], list[str]]:
    """The pictures that suit the model, and why any of those could not be drawn from these rows."""
    pictures, omitted = [], []
    for kind, draw in _suitable(subject).items():
        try:
            with narrow(), drawn(draw) as figure:
                svg = Markup(inline_svg(figure, kind, _CAPTIONS[kind]))
                pictures.append(Picture(kind, svg, _CAPTIONS[kind]))
        except InputError as error:
            omitted.append(f"There is no {kind} picture. {as_flags(error.message)}")
    return pictures, omitted


def effect_pictures(model: Model) -> list[Picture]:
    """An additive model's leading terms, each in a picture of its own so that it can be read on a phone."""
    pictures = []
    for at, term in enumerate(effects_of(model).terms[:_MOST_EFFECTS] if model.additive else ()):
        if term.importance:
            with narrow(), drawn(partial(plot.effects, model, [term.name])) as figure:
                svg = Markup(inline_svg(figure, f"effect-{at}", f"The effect of {term.name}"))
                pictures.append(Picture("effects", svg, ""))
    return pictures


def _suitable(subject: Subject) -> dict[str, Callable[[], Any]]:
    model = subject.model
    applies = {
        "reliability": model.has_probabilities,
        "drift": subject.drift is not None and not subject.file.is_training_data,
        "cost": len(model.classes) == 2,
        "coefficients": isinstance(model.scorer, LinearScorer) and model.additive is None,
    }
    return {
        kind: partial(OF_MODEL[kind], model, View())
        if kind in OF_MODEL
        else partial(OF_ROWS[kind], subject, View())
        for kind in _CAPTIONS
        if applies.get(kind, True) and (kind in ("coefficients", "drift") or not subject.concordance)
    }
