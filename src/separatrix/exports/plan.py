"""A model reduced to the few steps that every export spells out, or the reason why it cannot be.

Only this module knows the kinds of column, basis, scorer and calibration. An export knows the steps.
"""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import either
from separatrix.encoding import CategoricalColumn, Encoding, OffsetColumn, Polynomial, Splines
from separatrix.encoding.cells import spell
from separatrix.encoding.column import TermGroup
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.matching import Spellings
from separatrix.model.calibration import Isotonic, Temperature
from separatrix.model.gaussians import Gaussians
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, QdaScorer, VotingScorer

Curve: TypeAlias = Literal["identity", "log_sigmoid", "log_normal_cdf"]
Labels: TypeAlias = list[bool] | list[int] | list[float] | list[str]

TAIL_SCALE = 4.0
FURTHEST = 1e100
"""Probit scores are held within this, so that their squares are finite."""

_TAIL_DEGREE = 22
_DAY_AND_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:T(\d\d:\d\d:\d\d)(\.\d+)?)?")


@dataclass(frozen=True)
class Numbers:
    """The columns of X at ``positions``, with ``means`` in their missing cells, less ``origins``.

    A row gets no answer if one is beyond ``largest`` in size, or is missing and there are no means.
    """

    positions: Ints
    means: Floats | None
    origins: Floats
    largest: float


@dataclass(frozen=True)
class Linear:
    """``numbers·weights``. Like those of every step, the weights have a column for each form."""

    numbers: Numbers
    weights: Floats


@dataclass(frozen=True)
class Indicators:
    """A row of ``weights`` for each of the numeric columns at ``positions`` whose cell is missing."""

    positions: Ints
    weights: Floats


@dataclass(frozen=True)
class Products:
    """``(terms − centre)·weights``, where each term multiplies the ``numbers`` that its ``factors`` list."""

    numbers: Numbers
    factors: list[tuple[int, ...]]
    centre: Floats
    weights: Floats


@dataclass(frozen=True)
class Lookup:
    """One row of ``weights``, chosen by a categorical cell: its level's, else unseen, else missing.

    The last row is NaN where a missing cell is an error.
    """

    column: CategoricalColumn
    weights: Floats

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


Step: TypeAlias = Linear | Indicators | Products | Lookup


@dataclass(frozen=True)
class Link:
    """Probabilities are ``softmax(slope·curve(scores) + offsets)``, with a score for every class."""

    curve: Curve
    slope: float
    offsets: Floats


@dataclass(frozen=True)
class Plan:
    """Linear forms of the columns, which become scores, which become probabilities.

    The forms are the sum of the ``steps`` and ``bias``. Without ``peaks`` they are the scores, and a single
    form s stands for (−s, s). With them, each class's score is its peak less half its forms' squares.
    """

    model: Model
    steps: tuple[Step, ...]
    bias: Floats
    peaks: Floats | None
    link: Link | None


def refusal(target: str, feature: str, remedy: str) -> InputError:
    """The error for a part of a model that an export would have to leave out."""
    return InputError(f"The {target} export cannot express {feature}. " + remedy, kind="not-exportable")


def plan_of(model: Model, target: str) -> Plan:
    """The steps of ``model``. A refusal names the format as ``target``."""
    encoding, scorer, peaks = model.encoding, model.scorer, None
    if isinstance(scorer, QdaScorer):
        forms, peaks = _whitened(scorer.gaussians)
    else:
        forms = _stacked(scorer, target) if isinstance(scorer, VotingScorer) else scorer
    weights, term_map = forms.coefficients.T, encoding.term_map
    centre = np.zeros(len(weights)) if forms.centre is None else forms.centre
    largest = MAX_MAGNITUDE if peaks is None else MAX_MAGNITUDE**0.5
    steps = _numeric_steps(encoding, weights, centre, largest, target)
    steps += [_group_step(group, weights[terms], encoding, target) for group, terms in term_map.groups]
    # Other terms lie between 0 and 1, so the bias can take their centres without losing digits.
    centred = np.concatenate([term_map.numbers, term_map.basis])
    bias = forms.bias - np.delete(centre, centred) @ np.delete(weights, centred, axis=0)
    link = _link(model, forms, target) if model.has_probabilities else None
    return Plan(model, tuple(step for step in steps if len(step.weights)), bias, peaks, link)


def _numeric_steps(
    encoding: Encoding, weights: Floats, centre: Floats, largest: float, target: str
) -> list[Step]:
    """The numeric columns, their missing indicators and their basis."""
    term_map, basis = encoding.term_map, encoding.basis
    means = None if encoding.imputation is None else encoding.imputation.means
    numbers = Numbers(term_map.owners[term_map.numbers], means, centre[term_map.numbers], largest)
    steps: list[Step] = [
        Linear(numbers, weights[term_map.numbers]),
        Indicators(term_map.owners[term_map.indicators], weights[term_map.indicators]),
    ]
    if isinstance(basis, Polynomial):
        factors = replace(numbers, origins=basis.origins, largest=largest ** (1 / basis.degree))
        steps.append(Products(factors, basis.factors(), centre[term_map.basis], weights[term_map.basis]))
    elif basis is not None:
        name = "spline" if isinstance(basis, Splines) else "rbf"
        raise refusal(target, f"the {name} basis", "Fit with a polynomial basis, such as poly:3, or none.")
    return steps


def _group_step(group: TermGroup, weights: Floats, encoding: Encoding, target: str) -> Step:
    """Any other kind of column, or of terms made from columns."""
    if isinstance(group, CategoricalColumn):
        return _lookup(group, weights, encoding.missing)
    if isinstance(group, OffsetColumn):
        position = np.array([encoding.term_map.position(group.name)])
        return Linear(Numbers(position, None, np.zeros(1), MAX_MAGNITUDE), np.ones((1, weights.shape[1])))
    feature = f"the {group.kind} column {', '.join(group.sources)!r}"
    raise refusal(target, feature, "Fit the model without it.")


def _lookup(column: CategoricalColumn, weights: Floats, missing: str) -> Lookup:
    rows = np.pad(weights, ((int(column.has_reference), 0), (0, 0)))
    blend = column.shares @ rows
    absent = rows[-1] if column.has_missing_level else blend if missing == "indicate" else blend * np.nan
    return Lookup(column, np.vstack([rows[: len(column.levels)], blend, absent]))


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
        remedy = "Use " + either("OneVsRest, or ", "") + "a model that fits all classes at once."
        raise refusal(target, "one-vs-one voting", remedy)
    voters = [voter for voter in scorer.voters if isinstance(voter, LinearScorer)]
    if len(voters) < len(scorer.voters):
        remedy = "Fit " + either("QuadraticDiscriminantAnalysis", "--model qda") + " itself."
        raise refusal(target, "voting among quadratic models", remedy)
    coefficients = np.vstack([voter.coefficients for voter in voters])
    centres = np.array([np.zeros(coefficients.shape[1]) if v.centre is None else v.centre for v in voters])
    bias = np.hstack([voter.bias for voter in voters]) + (coefficients * (centres[0] - centres)).sum(axis=1)
    return LinearScorer(coefficients, bias, voters[0].link, centres[0])


def _link(model: Model, forms: LinearScorer, target: str) -> Link:
    # The log-odds of two classes are shared between the scores −s and s.
    is_shared = len(forms.bias) == 1
    offsets = np.zeros(len(model.classes)) if model.reweighting is None else model.reweighting
    link = Link("identity", 0.5 if is_shared else 1.0, offsets)
    if isinstance(calibration := model.calibration, Temperature):
        biases = np.pad(calibration.biases, (len(offsets) - len(calibration.biases), 0))
        return Link("identity", link.slope * calibration.slope, offsets + biases)
    if calibration is not None:
        name = "isotonic" if isinstance(calibration, Isotonic) else "class-by-class Platt"
        remedy = either('Calibrate with method="temperature".', "Fit with --calibrate temperature.")
        raise refusal(target, f"{name} calibration", remedy)
    if forms.link == "probit":
        return Link("log_normal_cdf", 1.0, offsets)
    if isinstance(model.scorer, VotingScorer) and not is_shared:
        return replace(link, curve="log_sigmoid")
    return link


@cache
def tail_polynomial() -> tuple[float, ...]:
    """P, highest power first, in ``ln Φ(−a) = −a²/2 + ln t + P(2t − 1)`` with ``t = 1/(1 + a/TAIL_SCALE)``.

    Neither SQL nor onnxruntime has erf in float64. P is smooth for all a ≥ 0, and an error in it is a
    relative error in the tail, however far out.
    """
    from numpy.polynomial import chebyshev
    from scipy.special import erfcx

    u = chebyshev.chebpts1(_TAIL_DEGREE + 1)
    t = (u + 1) / 2
    remainder = np.log(erfcx(TAIL_SCALE * (1 / t - 1) / np.sqrt(2)) / (2 * t))
    return tuple(chebyshev.cheb2poly(chebyshev.chebfit(u, remainder, _TAIL_DEGREE))[::-1].tolist())


def plain_labels(classes: Array) -> Labels:
    """Booleans, 64-bit integers or floats if all the labels are such, else their text."""
    labels = (classes.astype("M8[us]") if classes.dtype.kind == "M" else classes).tolist()
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]  # as the command line writes them
    if {type(label) for label in labels} in ({bool}, {int}, {float}) and all(abs(n) < 2**63 for n in labels):
        return list(labels)
    return [spell(label) for label in labels]
