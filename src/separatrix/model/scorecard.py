"""Scorecards: an additive model's bins as whole points. A card is a model whose weights are its points."""

import math
import textwrap
from dataclasses import replace
from itertools import groupby
from numbers import Real
from operator import itemgetter
from statistics import NormalDist
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.checks import require_positive
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.core.text_table import TextTable
from separatrix.model.additive import Additive, Binning
from separatrix.model.effects import named
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.model.settings import settings_to_json

SCORECARD = "Scorecard"
_MOST_POINTS = 1e9
_LABEL_WIDTH, _LABEL_LINES = 44, 12


def scorecard_of(model: Model, points: float, odds: float, pdo: float) -> Model:
    """``odds`` to one against the positive class scores ``points``, and each ``pdo`` more doubles them."""
    binning = _binning(model)
    if isinstance(points, bool) or not (isinstance(points, Real) and abs(points) < _MOST_POINTS):
        raise InputError(option("points") + f" must be a number below {_MOST_POINTS:,.0f}, not {points!r}.")
    require_positive("odds", odds)
    require_positive("pdo", pdo)
    if not 1e-3 < pdo < _MOST_POINTS:
        raise InputError(option("pdo") + f" must be between 0.001 and {_MOST_POINTS:,.0f}, not {pdo!r}.")
    settings = settings_to_json({"points": points, "odds": odds, "pdo": pdo, "sign": model.positive_sign})
    slope, origin = _scale(settings)
    shift = np.diff(np.log(model.assumed_prior / model.training_prior))[0]
    exact = slope * binning.effects
    whole = np.rint(exact)
    # The columns that count take equal parts of the base, so that a row's points are the sum of its bins'.
    base = round(origin + slope * (binning.bias + shift) + (exact - whole) @ binning.shares)
    widths = np.array([column.width for column in binning.columns])
    counting = np.flatnonzero(widths >= min(widths.max(), 2))
    parts = np.zeros(len(widths))
    parts[counting] = (base + np.arange(len(counting))) // len(counting)
    whole += np.repeat(parts, widths)
    return Model(
        estimator=SCORECARD,
        settings=settings,
        classes=model.classes,
        training_prior=model.training_prior,
        rows=model.rows,
        result=model.result,
        encoding=replace(model.encoding, columns=binning.columns, derived=()),
        scorer=LinearScorer(whole[None] / slope, np.array([-origin / slope]), "logit"),
        source=model.source,
        prior=model.prior,
        rule=model.rule,
        term_means=binning.shares,
        class_sizes=model.class_sizes,
        named_positive=model.chosen_positive,
        additive=Additive(None, binning),
    )


def _binning(model: Model) -> Binning:
    if len(model.classes) > 2:
        raise InputError(
            f"A scorecard is for two classes, and this model has {len(model.classes):,}: "
            f"{listing(model.classes.tolist())}. Fit one class against the rest.",
            kind="two-classes",
        )
    if model.additive is None or model.additive.binning is None:
        remedy = either("Fit an AdditiveClassifier.", "Fit with --model additive.")
        raise InputError(f"A scorecard is made from an additive model, not a {model.estimator}. " + remedy)
    if model.is_remapped:
        raise InputError("A scorecard cannot follow a calibration. Make it from a model that has none.")
    return model.additive.binning


def _scale(settings: dict[str, Any]) -> tuple[float, float]:
    """The points for each unit of score, and those of the score zero."""
    per_unit = settings["pdo"] / math.log(2)
    return -settings["sign"] * per_unit, settings["points"] - per_unit * math.log(settings["odds"])


def points_of(card: Model) -> Ints:
    """The points of each term. A row's are the sum over its terms."""
    return np.asarray(np.rint(card.linear.coefficients[0] * _scale(card.settings)[0]), np.int64)


def points_at(card: Model, scores: Floats) -> Ints:
    """The points of rows that have these scores."""
    slope = _scale(card.settings)[0]
    return np.asarray(np.rint((scores[:, 0] - card.linear.bias[0]) * slope), np.int64)


def card_rows(card: Model) -> list[dict[str, Any]]:
    """Each bin's column, name, points and share of the training rows."""
    cells = zip(card.encoding.terms, points_of(card).tolist(), _own(card).shares.tolist(), strict=True)
    return [
        {"column": term.column, "bin": term.value, "points": n, "share": share} for term, n, share in cells
    ]


def card_aucs(card: Model) -> dict[str, float]:
    """The AUC on the training rows of the ``model``, once ``binned``, and once ``rounded`` too.

    No rows are kept, so the last is estimated: rounding adds to the score a noise of known variance.
    """
    binning = _own(card)
    errors: Floats = card.linear.coefficients[0] - binning.effects
    noise, signal = (
        sum(
            float(np.square(each[terms] - each[terms] @ binning.shares[terms]) @ binning.shares[terms])
            for _, terms in card.encoding.term_map.groups
        )
        for each in (errors, binning.effects)
    )
    # Classes that the bins part cleanly have no spread, yet a little noise does not mix them.
    within = max(binning.spread**2, signal / 20)
    normal = NormalDist()
    apart = normal.inv_cdf(min(max(binning.binned_auc, 1e-9), 1 - 1e-9))
    kept = math.sqrt(within / (within + noise)) if noise > 1e-20 else 1.0
    is_flat = all(
        np.ptp(card.linear.coefficients[0, terms]) == 0 for _, terms in card.encoding.term_map.groups
    )
    rounded = 0.5 if is_flat else normal.cdf(apart * kept)
    return {"model": binning.model_auc, "binned": binning.binned_auc, "rounded": rounded}


def _own(card: Model) -> Binning:
    assert card.additive is not None
    assert card.additive.binning is not None
    return card.additive.binning


def card_table(card: Model) -> TextTable:
    """The card for reading."""
    settings, aucs, rows, idle = card.settings, card_aucs(card), [], []
    for column, group in groupby(card_rows(card), itemgetter("column")):
        bins = list(group)
        if len(bins) == 1 and not bins[0]["points"]:
            idle.append(column)
            continue
        for at, row in enumerate(bins):
            first, *rest = textwrap.wrap(
                row["bin"][:2000], _LABEL_WIDTH, max_lines=_LABEL_LINES, break_on_hyphens=False
            ) or [""]
            rows.append([column * (not at), first, row["points"], f"{row['share']:.1%}"])
            rows += [["", f"  {line}", "", ""] for line in rest]
    positive = card.classes.tolist()[settings["sign"] > 0]
    title = (
        f"Scorecard: {settings['points']:g} points at odds of {settings['odds']:g} to 1 "
        f"against {positive!r}, doubling every {settings['pdo']:g}"
    )
    note = (
        f"AUC on the training rows: {aucs['model']:.4f} for the model, and {aucs['binned']:.4f} in bins "
        f"without pairs. Rounding to whole points costs about {aucs['binned'] - aucs['rounded']:.4f} more."
    )
    return TextTable(["column", "bin", "points", "rows"], rows, 2, [note, *named("No points", idle)], title)
