"""The class shares of unlabelled rows, and how well they are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError, warn, warn_unconverged
from separatrix.core.messages import either
from separatrix.core.text_table import TextTable
from separatrix.encoding import check_weights
from separatrix.encoding.alignment import aligned
from separatrix.evaluation.shifts import Shift, column_shifts, described
from separatrix.evaluation.tally import Tally
from separatrix.model.calibration import Isotonic
from separatrix.model.model import Model, model_of
from separatrix.model.scorers import LinearScorer

_CHI_SQUARED_95 = 3.841458820694124
_LEAST_SHARE = 1e-12
_MOST_CYCLES = 2000
_WORST_SHRINKAGE = 0.3
_MISFIT = 0.02  # as a PSI: that of a normal column which has moved by a seventh of its spread


@dataclass(frozen=True, eq=False, repr=False)
class PriorEstimate:
    """Each class's estimated share, and the ends of its 95% interval, in the order of ``classes``.

    ``moved`` lists the columns that no such change of shares explains. If there are any, it is no estimate.
    """

    classes: Array
    prior: Floats
    lower: Floats
    upper: Floats
    moved: tuple[str, ...] = ()

    def to_dicts(self) -> list[dict[str, Any]]:
        """One row for each class, with the keys class, prior, lower and upper."""
        columns = (part.tolist() for part in (self.classes, self.prior, self.lower, self.upper))
        names = ("class", "prior", "lower", "upper")
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def __repr__(self) -> str:
        rows = [[str(row["class"]), row["prior"], row["lower"], row["upper"]] for row in self.to_dicts()]
        return TextTable(["class", "prior", "lower 95%", "upper 95%"], rows).text()


def estimate_prior(model: Any, X: Any, sample_weight: Any = None) -> PriorEstimate:
    """Estimate the class shares of the population that the unlabelled rows X come from, by EM.

    It assumes that each class looks as it did in training, so that only the shares changed, and that the
    model's probabilities are calibrated. The 95% interval counts the noise of X and of the training rows.
    The result has ``prior``, ``lower`` and ``upper``, in the order of ``classes_``.

    The assumption is tested: training's classes, mixed in the estimated shares, must look like X in every
    column. If they do not, a warning and ``moved`` name the columns, and the interval is 0 to 1.

    >>> import numpy as np, separatrix as sx
    >>> rng = np.random.default_rng(0)
    >>> y, unknown = np.arange(2000) % 2, np.arange(2000) % 10 == 0
    >>> model = sx.LogisticRegression().fit(rng.normal(3.0 * y)[:, None], y)
    >>> estimate = sx.estimate_prior(model, rng.normal(3.0 * unknown)[:, None])
    >>> estimate.prior.round(1).tolist(), bool(estimate.lower[1] < 0.1 < estimate.upper[1])
    ([0.9, 0.1], True)
    >>> corrected = model.with_prior(estimate.prior)
    """
    fitted = model_of(model)
    fitted.require_probabilities("Estimating a prior")
    rows = fitted.encoding.read(X, owner=fitted.estimator)
    scores, profile = fitted.scores(rows), fitted.training_profile
    weights = check_weights(aligned(sample_weight, X, "sample_weight"), len(scores))
    tally = None if profile is None else Tally.of(fitted, profile, rows, weights, scoring=False)
    return prior_from_scores(fitted, scores, weights, tally)


def prior_from_scores(
    model: Model, scores: Floats, weights: Floats | None = None, tally: Tally | None = None
) -> PriorEstimate:
    """``estimate_prior`` for rows that are already scored, and whose columns are in the ``tally``."""
    model.require_prior("Estimating a prior")
    if not len(scores):
        raise InputError("There are no rows to estimate the prior from. Give at least one.")
    weights = np.ones(len(scores)) if weights is None else weights
    logs = model.log_probabilities(scores[weights > 0]) - np.log(model.assumed_prior)
    mixture = _Mixture(np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -100)), weights[weights > 0])
    prior = mixture.likeliest(model.assumed_prior)
    lower, upper = _interval(model, mixture, prior)
    if (upper - lower).min() == 1 or not (misfits := _misfits(model, tally, prior)):
        return PriorEstimate(model.classes, prior, lower, upper)
    warn(
        "More than the class shares has changed, so they cannot be estimated: the interval is 0 to 1. In the "
        f"likeliest shares, the classes of the training rows do not explain {described(misfits)}.",
        kind="drift",
    )
    names = tuple(shift.column.name for shift in misfits if shift.column)
    return PriorEstimate(model.classes, prior, np.zeros(len(prior)), np.ones(len(prior)), names)


def _misfits(model: Model, tally: Tally | None, prior: Floats) -> list[Shift]:
    if tally is None or not tally.rows or (profile := model.training_profile) is None:
        return []
    shifts = column_shifts(model, profile, tally, np.bincount(profile.groups, prior).astype(float))
    # One broken column distorts the shares, under which columns that never moved misfit too.
    pairs = zip(shifts, column_shifts(model, profile, tally, profile.weights), strict=True)
    misfits = [(shift, plain.exceeds(_MISFIT)) for shift, plain in pairs if shift.exceeds(_MISFIT)]
    blamed = [shift for shift, has_moved in misfits if has_moved] or [shift for shift, _ in misfits]
    return sorted(blamed, key=lambda shift: -shift.psi)


class _Mixture:
    """The likelihood of the shares. ``densities`` is p(x | class), up to a factor for each row."""

    def __init__(self, densities: Floats, weights: Floats) -> None:
        self.densities, self.shares = densities, weights / weights.sum()
        self.size = 1 / float(self.shares @ self.shares)

    def likeliest(self, start: Floats) -> Floats:
        """EM, with Varadhan and Roland's extrapolation, since plain steps crawl where the classes overlap."""
        prior = _on_simplex((start + 1 / len(start)) / 2)
        if np.ptp(self.densities, axis=1).max() < 1e-12:
            return start
        for _ in range(_MOST_CYCLES):
            growth = self._growth(prior)
            if growth.max() < 1 + 1e-10:  # by concavity, this bounds what the likelihood can still gain
                return prior
            once = _on_simplex(prior * growth)
            twice = _on_simplex(once * self._growth(once))
            step, change = once - prior, twice - 2 * once + prior
            length = max(float(np.linalg.norm(step)) / max(float(np.linalg.norm(change)), 1e-17), 1.0)
            while length > 1.01 and (prior + 2 * length * step + length**2 * change <= 0).any():
                length = (length + 1) / 2
            leap = _on_simplex(prior + 2 * length * step + length**2 * change)
            leap = _on_simplex(leap * self._growth(leap))
            prior = leap if self.fall(twice, leap) <= 1e-16 else twice
        if self._growth(prior).max() > 1 + 1e-3 / self.size:
            warn_unconverged(
                "The estimate of the prior did not settle: the model barely tells classes apart."
            )
        return prior

    def fall(self, start: Floats, end: Floats) -> float:
        """How much mean log-likelihood is lost between two priors."""
        return float(self.shares @ np.log((self.densities @ start) / (self.densities @ end)))

    def variances(self, prior: Floats, class_sizes: Floats) -> Floats:
        """The variance of each share, from these rows and from the training rows.

        The estimate makes the mean of ``slopes`` zero. A fitted model knows that mean within each class at
        least as well as the class's own training rows would give it, which bounds the model's part.
        """
        ratios = self.densities / (self.densities @ prior)[:, None]
        reference = int(prior.argmax())
        slopes = np.delete(ratios, reference, axis=1) - ratios[:, [reference]]
        information = slopes.T @ (self.shares[:, None] * slopes)
        ridge = 1e-12 * np.diag(information) + 1e-30  # classes that look alike get vast variances
        influence = np.linalg.solve(information + np.diag(ridge), np.eye(len(ridge)))
        influence = np.insert(influence, reference, -influence.sum(axis=1), axis=1)
        sampling = np.insert(np.diag(np.delete(influence, reference, axis=1)), reference, 0)
        sampling[reference] = -influence[:, reference].sum()
        within = self.shares[:, None] * ratios
        within /= within.sum(axis=0)
        moves = slopes @ influence
        spreads = np.maximum(within.T @ np.square(moves) - np.square(within.T @ moves), 0)
        return np.asarray(sampling / self.size + (np.square(prior) / class_sizes) @ spreads)

    def bounds(self, prior: Floats, k: int, variance: float) -> tuple[float, float]:
        """A likelihood-ratio interval for one share, stretched to agree with ``variance``."""
        from scipy.optimize import brentq

        rest = np.where(np.arange(len(prior)) == k, 0, prior)
        own, others = self.densities[:, k], self.densities @ (rest / rest.sum())
        fitted = prior[k] * own + rest.sum() * others
        curvature = float(self.shares @ np.square((own - others) / fitted))
        allowed = _CHI_SQUARED_95 / 2 * max(variance * curvature, 1 / self.size)

        def excess(share: float) -> float:
            return float(self.shares @ np.log(fitted / (share * own + (1 - share) * others))) - allowed

        lower, upper = (end if excess(end) <= 0 else brentq(excess, end, prior[k]) for end in (0.0, 1.0))
        return lower, upper

    def shrinkage(self, prior: Floats, learned_at: Floats, noise: float) -> float:
        """The fraction by which overfitting may have pulled the estimate towards ``learned_at``.

        ``noise`` is the parameters for each training row. They make the scores overconfident by about their
        ratio to the scores' own information, which matters only as far as the classes overlap.
        """
        joint = self.densities * learned_at
        chances = joint / joint.sum(axis=1, keepdims=True)
        shares = self.shares * joint.sum(axis=1) / (self.densities @ prior)
        shares /= shares.sum()
        logs = np.log(self.densities)
        logs -= (chances * logs).sum(axis=1, keepdims=True)
        information = float((shares @ (chances * np.square(logs))).sum())
        overlap = float((shares @ (chances * (1 - chances))).sum() / (learned_at @ (1 - learned_at)))
        return min(noise / max(information, 1e-300), 1.0) * min(overlap, 1.0)

    def _growth(self, prior: Floats) -> Floats:
        return np.asarray((self.shares / (self.densities @ prior)) @ self.densities)


def _on_simplex(shares: Floats) -> Floats:
    shares = np.maximum(shares, _LEAST_SHARE)
    return np.asarray(shares / shares.sum())


def _interval(model: Model, mixture: _Mixture, prior: Floats) -> tuple[Floats, Floats]:
    unknown = np.zeros(len(prior)), np.ones(len(prior))
    if (sizes := model.class_sizes) is None or not sizes.all():
        warn(
            "This model does not record how many rows it learned from, so its uncertainty is unknown and the "
            "interval is 0 to 1. Calibrate it on held-out rows to get one."
        )
        return unknown
    is_calibrated = _is_calibrated(model.estimator, model.settings)
    learned_at = sizes / sizes.sum() if is_calibrated else model.training_prior
    noise = _parameters(model, is_calibrated) * float((np.square(learned_at) / sizes).sum())
    shrinkage = mixture.shrinkage(prior, learned_at, noise)
    if shrinkage > _WORST_SHRINKAGE:
        calibrate = either("Calibrate it first", "Fit it with --calibrate platt")
        warn(
            "This model learned too little for its number of coefficients, so the estimate may be far off: "
            "the interval is 0 to 1. "
            + ("Train" if is_calibrated else calibrate + ", or train")
            + " it on more rows."
        )
        return unknown
    variances = mixture.variances(prior, sizes)
    lower, upper = np.transpose([mixture.bounds(prior, k, variance) for k, variance in enumerate(variances)])
    bias = (prior - learned_at) * shrinkage / (1 - shrinkage)
    return np.maximum(lower + np.minimum(bias, 0), 0), np.minimum(upper + np.maximum(bias, 0), 1)


def _is_calibrated(name: str, settings: dict[str, Any]) -> bool:
    inner = settings.get("estimator") if name == "Balanced" else None
    return name == "Calibrated" or (
        isinstance(inner, dict) and _is_calibrated(inner["name"], inner["settings"])
    )


def _parameters(model: Model, is_calibrated: bool) -> float:
    """How many numbers, beyond the biases, were fitted to the rows that the probabilities rest on."""
    contrasts, width = len(model.classes) - 1, model.encoding.width
    if isinstance(model.calibration, Isotonic):
        return sum(len(curve.scores) / 2 for curve in model.calibration.curves)
    if is_calibrated:
        return contrasts
    if isinstance(model.scorer, LinearScorer):
        return contrasts * max(int(np.count_nonzero(model.scorer.coefficients.any(axis=0))), 1)
    return contrasts * width * (width + 3) / 2
