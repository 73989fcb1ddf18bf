"""Checks on a fitted formula: residuals, the influence of each row, and variance inflation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats
from separatrix.core.checks import require_choice
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.datasets import Weighting
from separatrix.inference.evidence import Evidence, Part, in_user_units
from separatrix.inference.result_table import ResultTable
from separatrix.inference.summary_table import standard_errors
from separatrix.model.model import Model
from separatrix.model.ordinal import density
from separatrix.model.scorers import MatchedScorer, binary_log_probabilities
from separatrix.optimize.factor import Factor
from separatrix.optimize.passes import bordered_gram, chunk_scores, scores
from separatrix.training.study import Study

_EXACT = 1 - 1e-10  # a leverage from which a row fits itself, and has no residual to scale


@dataclass(frozen=True, eq=False)
class Influence:
    """What leaving out each row of the data would do, by one Newton step. Rows left out of the fit have NaN.

    Attributes
    ----------
    leverage : the diagonal of the hat matrix.
    cooks_distance : how far all the estimates would move, in their own errors.
    dfbeta : shape (rows, terms), each estimate less what it would be without the row.
    dfbetas : the same, over the estimate's model-based standard error.
    terms : the names of those columns.
    """

    leverage: Floats
    cooks_distance: Floats
    dfbeta: Floats
    dfbetas: Floats
    terms: list[str]


def require_two_classes(model: Model, what: str) -> None:
    """Refuse a check that needs each row's probability of one event."""
    if isinstance(model.scorer, MatchedScorer):
        raise InputError(
            f"{what} each row's own probability, which matched sets do not give. Use drop1 and vif."
        )
    if len(model.classes) > 2:
        raise InputError(
            f"{what} two classes, and this outcome has {len(model.classes):,}. Check a model of one class, "
            "or one side of a cut, against the rest."
        )


def residuals(model: Model, study: Study, kind: str) -> Floats:
    """The arguments are those of ``GLM.residuals``."""
    require_choice("kind", kind, ("deviance", "pearson", "response", "standardized", "standardized-pearson"))
    study = study.apart
    if len(model.classes) > 2 and kind in ("pearson", "response"):
        whole = study.whole("", "")
        p = model.probabilities(model.encoded_scores(whole.X, whole.response.offset))
        errors = (whole.labels[:, None] == np.arange(len(model.classes))) - p
        scales = np.sqrt(_weights(study)[:, None] / np.maximum(p * (1 - p), 1e-300))
        return _by_row(study, errors * scales if kind == "pearson" else errors)
    others = " other than " + option("kind", "pearson") + " and 'response'" if len(model.classes) > 2 else ""
    require_two_classes(model, "Residuals" + others + " need")
    cases = _Binomials.of(model, study)
    if kind == "response":
        return _by_row(study, cases.errors)
    values = cases.pearson if kind.endswith("pearson") else cases.deviance
    return _by_row(study, values / np.sqrt(cases.rest) if kind.startswith("standardized") else values)


def influence(model: Model, study: Study) -> Influence:
    """Pregibon's one-step measures. A row goes with all its weight and trials, as in R."""
    require_two_classes(model, "Leverage and influence need")
    cases = _Binomials.of(model, study.apart)
    root, pulls = in_user_units(cases.root, cases.part.centre), cases.pearson / cases.rest
    dfbeta, errors = (cases.white * pulls[:, None]) @ root.T, standard_errors(root)
    dfbeta[:, errors == 0] = np.nan
    cooks = np.square(pulls) * cases.leverage / max(root.shape[1], 1)
    has_intercept = len(root) > model.encoding.width
    changes = (
        np.roll(each, int(has_intercept), axis=1) for each in (dfbeta, dfbeta / np.where(errors, errors, 1))
    )
    terms = ["intercept"] * has_intercept + [term.name for term in model.encoding.terms]
    leverage, cooks, dfbeta, dfbetas = (_by_row(study, each) for each in (cases.leverage, cooks, *changes))
    return Influence(leverage, cooks, dfbeta, dfbetas, terms)


def binomial_root(model: Model, study: Study) -> Floats:
    """A root of two classes' covariance from the expected information, shaped (rows of θ, 1, M)."""
    return _Binomials.of(model, study).root[:, None]


def variance_inflation(model: Model, root: Floats) -> ResultTable:
    """Fox and Monette's factor for each term, from a ``root`` (rows of θ, scores, M) of the covariance."""
    formula, width = model.encoding.formula, model.encoding.width
    assert formula is not None
    if not model.result.converged:
        raise InputError(
            "Variance inflation needs finite estimates, which this fit lacks. " + model.result.message
        )
    owners, flat = np.arange(width).repeat(root.shape[1]), root[:width].reshape(-1, root.shape[2])
    errors = standard_errors(flat)
    owners, unit = owners[errors > 0], flat[errors > 0] / errors[errors > 0, None]
    inverse = np.linalg.pinv(unit).T
    rows = []
    for label in formula.labels:
        own = np.isin(owners, model.encoding.term_map.labelled(label))
        count = int(own.sum())
        log = (
            sum(np.linalg.slogdet(each[own] @ each[own].T)[1] for each in (unit, inverse))
            if count
            else np.nan
        )
        rows.append(
            {
                "term": label,
                "df": count,
                "vif": float(np.exp(log)),
                "error_ratio": float(np.exp(log / max(2 * count, 1))),
            }
        )
    note = "The error ratio, vif^(1/2df), is how much the other terms widen its intervals, whatever its df."
    aliased = ["Aliased terms, whose inflation is infinite, are left out."] * int(not errors.all())
    return ResultTable(f"Variance inflation in {formula.text}", (note, *aliased), tuple(rows))


def _by_row(study: Study, values: Floats) -> Floats:
    """With a row for each of the data's, so that the values can be set beside it."""
    cases = study.cases
    spread = np.full((len(cases.kept) + cases.left_out.rows + cases.weightless, *values.shape[1:]), np.nan)
    spread[cases.kept] = values
    return spread


def _weights(study: Study) -> Floats:
    """Sampling weights have no scale of their own, so theirs is that of the rows."""
    response, given = study.response, study.observed.weights
    if given is None or response.weighting is not Weighting.SAMPLING:
        return response.row_weights
    return response.row_weights / float(given.mean())


@dataclass(frozen=True, eq=False)
class _Binomials:
    """Each case's terms, its ``counts`` and fitted ``logs`` of both classes, and its log-density."""

    part: Part
    X: Block
    counts: Floats
    logs: Floats
    log_densities: Floats

    @classmethod
    def of(cls, model: Model, study: Study) -> "_Binomials":
        part, whole, link = Evidence.of(model).parts[0], study.whole("", ""), model.linear.link
        counts = np.zeros((len(study.cases.kept), 2))
        counts[study.observed.observations, whole.labels] = _weights(study)
        whole = whole.take(np.arange(0, len(whole), len(whole) // len(counts)))
        whole = type(whole)(whole.X.shifted(part.centre), whole.response)
        z = chunk_scores(whole, part.fitted_theta)
        return cls(part, whole.X, counts, binary_log_probabilities(link, z), density(link, z[:, 0])[0])

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(self.counts.sum(axis=1))

    @cached_property
    def errors(self) -> Floats:
        """The observed share less the fitted one, with no cancellation near 1."""
        (failures, successes), (q, p) = self.counts.T, np.exp(self.logs.T)
        return np.asarray((successes * q - failures * p) / self.totals)

    @property
    def pearson(self) -> Floats:
        return np.asarray(
            self.errors * np.sqrt(self.totals) * np.exp(np.minimum(-self.logs.sum(axis=1) / 2, 700))
        )

    @property
    def deviance(self) -> Floats:
        shares = np.where(self.counts > 0, self.counts / self.totals[:, None], 1.0)
        squares = 2 * (self.counts * (np.log(shares) - self.logs)).sum(axis=1)
        return np.asarray(np.sign(self.errors) * np.sqrt(np.maximum(squares, 0)))

    @cached_property
    def information(self) -> Floats:
        """The expected information in each case's score."""
        return np.asarray(self.totals * np.exp(2 * self.log_densities - self.logs.sum(axis=1)))

    @cached_property
    def root(self) -> Floats:
        """Of the inverse information, with zeros for the estimates that are aliased or held at infinity."""
        size, held = len(self.part.theta), self.part.fit.held
        free = np.setdiff1d(np.arange(size), [] if held is None else held)
        if not len(free):
            raise InputError(
                "No estimate is finite, so no row has leverage. Fit with " + option("firth", True) + "."
            )
        gram = bordered_gram(self.X, self.information, size > self.X.shape[1])
        found = Factor(gram[np.ix_(free, free)]).inverse_root()
        root = np.zeros((size, found.shape[1]))
        root[free] = found
        return root

    @cached_property
    def white(self) -> Floats:
        return np.asarray(scores(self.X, self.root) * np.sqrt(self.information)[:, None])

    @cached_property
    def leverage(self) -> Floats:
        return np.asarray(np.minimum(np.einsum("im,im->i", self.white, self.white), 1.0))

    @cached_property
    def rest(self) -> Floats:
        return np.where(self.leverage < _EXACT, 1 - self.leverage, np.nan)
