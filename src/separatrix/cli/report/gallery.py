"""The pictures of a report, each with a line on how to read it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from markupsafe import Markup

from separatrix.cli.report.pictures import OF_MODEL, OF_ROWS, View, drawn
from separatrix.cli.report.subject import Subject
from separatrix.cli.report.svg import inline_svg
from separatrix.core.errors import InputError
from separatrix.model.scorers import LinearScorer

_CAPTIONS = {
    "confusion": "Each true class is a row, split by prediction. The diagonal is what the model got right.",
    "roc": "Rows caught against false alarms as the threshold moves. Nearer the top left is better.",
    "precision-recall": "How pure the flagged rows stay as more are caught. Nearer the top right is better.",
    "reliability": "Probabilities can be taken at face value where the dots lie on the diagonal.",
    "cost": "What each threshold would cost on these rows.",
    "data-space": "The rows, and the regions in which the model predicts each class.",
    "coefficients": "The weight of each term. Numbers are in their own units, so sizes need not compare.",
}
_WIDE_INCHES = 6.5


class Picture(NamedTuple):
    """A wide picture takes a row of the page to itself."""

    kind: str
    svg: Markup
    caption: str
    is_wide: bool


def gallery(subject: Subject) -> tuple[list[Picture], list[str]]:
    """The pictures that suit the model, and why any of those could not be drawn from these rows."""
    pictures, omitted = [], []
    for kind, draw in _suitable(subject).items():
        try:
            with drawn(draw) as figure:
                svg = Markup(inline_svg(figure, kind, _CAPTIONS[kind]))
                pictures.append(Picture(kind, svg, _CAPTIONS[kind], figure.get_figwidth() > _WIDE_INCHES))
        except InputError as error:
            cause = str(error).rpartition(". ")[0].rstrip(".")  # the remedy is for those who draw in Python
            omitted.append(f"There is no {kind} picture. " + (f"{cause}." if cause else str(error)))
    return sorted(pictures, key=lambda picture: picture.is_wide), omitted


def _suitable(subject: Subject) -> dict[str, Callable[[], Any]]:
    model = subject.model
    applies = {
        "reliability": model.has_probabilities,
        "cost": len(model.classes) == 2,
        "coefficients": isinstance(model.scorer, LinearScorer),
    }
    return {
        kind: partial(OF_MODEL[kind], model, View())
        if kind in OF_MODEL
        else partial(OF_ROWS[kind], subject, View())
        for kind in _CAPTIONS
        if applies.get(kind, True)
    }
