"""A model reduced to the few steps that every export spells out, or the reason why it cannot be."""

import re
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.encoding import CategoricalColumn, Encoding, Polynomial, Splines
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.matching import Spellings
from separatrix.model.calibration import Temperature
from separatrix.model.gaussians import Gaussians
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, QdaScorer, VotingScorer

Curve: TypeAlias = Literal["identity", "log_sigmoid", "log_normal_cdf"]

_DAY_AND_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:T(\d\d:\d\d:\d\d)(\.\d+)?)?")


@dataclass(frozen=True)
class Lookup:
    """What a categorical column adds to each form: a row for each level, then unseen, then missing.

    The last row is NaN where a missing cell is an error.
    """

    column: CategoricalColumn
    table: Floats

    @property
    def unseen(self) -> int:
        """The row for a level that training did not have."""
        return len(self.column.levels)

    @property
    def missing(self) -> int:
        """The row for a missing cell."""
        return self.unseen + 1

    def rows_by_text(self) -> dict[str, int]:
        """The row for each level, also as it is spelled when a number, boolean or time is cast to text."""
        levels = self.column.levels
        rows, known = {level: row for row, level in enumerate(levels)}, Spellings(levels)
        others = [f"{level}.0" for level in levels if level.lstrip("-").isdecimal()]
        for text in [*others, "true", "false", "True", "False", "0", "1"]:
            if (found := known.find(text)[0]) is not None:
                rows.setdefault(text, found)
        for row, level in enumerate(levels):
            if moment := _DAY_AND_TIME.fullmatch(level):
                day, time, fraction = moment[1], moment[2] or "00:00:00", moment[3] or ""
                rows.setdefault(f"{day} {time}{fraction}", row)
                rows.setdefault(f"{day} {time}{fraction.rstrip('0')}", row)
        return rows


@dataclass(frozen=True)
class Link:
    """Probabilities are ``softmax(slope·curve(scores) + offsets)``, with a score for every class."""

    curve: Curve
    slope: float
    offsets: Floats


@dataclass(frozen=True)
class Recipe:
    """Linear forms of the columns, which become scores, which become probabilities.

    A form is ``(terms − centre)·weights + bias`` plus a row of each lookup, where the terms are the numeric
    columns, their indicators and their products. Without ``peaks`` the forms are the scores, and a single
    form s stands for (−s, s). With them, each class's score is its peak less half its forms' squares.
    """

    model: Model
    centre: Floats
    weights: Floats
    bias: Floats
    lookups: tuple[Lookup, ...]
    peaks: Floats | None
    link: Link | None

    @property
    def polynomial(self) -> Polynomial | None:
        """The basis, if it adds any terms."""
        basis = self.model.encoding.basis
        return basis if isinstance(basis, Polynomial) and basis.width else None

    @property
    def largest_cell(self) -> float:
        """A row with a larger magnitude gets no answer."""
        return MAX_MAGNITUDE if self.peaks is None else MAX_MAGNITUDE**0.5

    @property
    def largest_factor(self) -> float:
        """The same for a factor of a product."""
        return float(self.largest_cell ** (1 / (self.polynomial.degree if self.polynomial else 1)))


def refusal(target: str, feature: str, remedy: str) -> InputError:
    """The error for a part of a model that an export would have to leave out."""
    return InputError(f"The {target} export cannot express {feature}. {remedy}")


def recipe_of(model: Model, target: str) -> Recipe:
    """The steps of ``model``. A refusal names the format as ``target``."""
    _require_plain_encoding(model.encoding, target)
    scorer, peaks = model.scorer, None
    if isinstance(scorer, QdaScorer):
        forms, peaks = _whitened(scorer.gaussians)
    else:
        forms = _stacked(scorer, target) if isinstance(scorer, VotingScorer) else scorer
    weights = forms.coefficients.T
    centre = np.zeros(len(weights)) if forms.centre is None else forms.centre
    term_map = model.encoding.term_map
    dense = np.concatenate([term_map.numbers, term_map.indicators, term_map.basis])
    lookups = [_lookup(column, weights[terms], model.encoding.missing) for column, terms in term_map.levels()]
    bias = forms.bias - np.delete(centre, dense) @ np.delete(weights, dense, axis=0)
    link = _link(model, forms, target) if model.has_probabilities else None
    return Recipe(model, centre[dense], weights[dense], bias, tuple(lookups), peaks, link)


def _require_plain_encoding(encoding: Encoding, target: str) -> None:
    for group, _ in encoding.term_map.groups:
        if not isinstance(group, CategoricalColumn):
            feature = f"the {group.kind} column {', '.join(group.sources)!r}"
            raise refusal(target, feature, "Fit the model without it.")
    if encoding.basis is not None and not isinstance(encoding.basis, Polynomial):
        name = "spline" if isinstance(encoding.basis, Splines) else "rbf"
        raise refusal(target, f"the {name} basis", "Fit with a polynomial basis, such as poly:3, or none.")


def _whitened(gaussians: Gaussians) -> tuple[LinearScorer, Floats]:
    """Each class's independent unit deviations, and its score where they are all zero."""
    moments, kept, whiteners = gaussians.moments, gaussians.kept, gaussians.whiteners
    coefficients = np.zeros((len(whiteners), max(len(kept), 1), len(moments.centre)))
    coefficients[:, : len(kept), kept] = whiteners.transpose(0, 2, 1)
    bias = -np.einsum("kfd,kd->kf", coefficients, moments.means).ravel()
    peaks = np.log(whiteners.diagonal(0, 1, 2)).sum(axis=1) + gaussians.log_priors
    return LinearScorer(coefficients.reshape(len(bias), -1), bias, "logit", moments.centre), peaks


def _stacked(scorer: VotingScorer, target: str) -> LinearScorer:
    """One-against-the-rest voters as the rows of one scorer, measured from the first one's centre."""
    if scorer.scheme == "one-vs-one" and scorer.classes > 2:
        raise refusal(target, "one-vs-one voting", "Use OneVsRest, or a model that fits all classes at once.")
    voters = [voter for voter in scorer.voters if isinstance(voter, LinearScorer)]
    if len(voters) < len(scorer.voters):
        raise refusal(target, "voting among quadratic models", "Fit QuadraticDiscriminantAnalysis itself.")
    coefficients = np.vstack([voter.coefficients for voter in voters])
    centres = np.array([np.zeros(coefficients.shape[1]) if v.centre is None else v.centre for v in voters])
    bias = np.hstack([voter.bias for voter in voters]) + (coefficients * (centres[0] - centres)).sum(axis=1)
    return LinearScorer(coefficients, bias, voters[0].link, centres[0])


def _lookup(column: CategoricalColumn, weights: Floats, missing: str) -> Lookup:
    rows = np.pad(weights, ((int(column.has_reference), 0), (0, 0)))
    blend = column.shares @ rows
    absent = rows[-1] if column.has_missing_level else blend if missing == "indicate" else blend * np.nan
    return Lookup(column, np.vstack([rows[: len(column.levels)], blend, absent]))


def _link(model: Model, forms: LinearScorer, target: str) -> Link:
    # The log-odds of two classes are shared between the scores −s and s.
    is_shared = len(forms.bias) == 1
    offsets = np.zeros(len(model.classes)) if model.reweighting is None else model.reweighting
    link = Link("identity", 0.5 if is_shared else 1.0, offsets)
    if isinstance(calibration := model.calibration, Temperature):
        biases = np.pad(calibration.biases, (len(offsets) - len(calibration.biases), 0))
        return Link("identity", link.slope * calibration.slope, offsets + biases)
    if calibration is not None:
        name = "isotonic" if calibration.kind == "isotonic" else "class-by-class Platt"
        raise refusal(target, f"{name} calibration", 'Calibrate with method="temperature".')
    if forms.link == "probit":
        return Link("log_normal_cdf", 1.0, offsets)
    if isinstance(model.scorer, VotingScorer) and not is_shared:
        return replace(link, curve="log_sigmoid")
    return link
