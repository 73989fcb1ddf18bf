"""Fitting the maps from held-out scores to probabilities."""

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import warn_unconverged
from separatrix.core.messages import either
from separatrix.model.calibration import Calibration, Isotonic, Sigmoids, Steps, Temperature, leads
from separatrix.model.scorers import normalised

METHODS = ("platt", "temperature", "isotonic")

_MOST_STEPS = 200


def fit_calibration(method: str, scores: Floats, labels: Ints, weights: Floats) -> Calibration:
    """Every weight must be positive, and every class must have a row."""
    weights = weights / min(weights.mean(), 1.0)  # so that smoothing never outweighs the rows
    is_binary = scores.shape[1] == 1
    if method == "temperature" and not is_binary:
        return Temperature(*_fit_softmax(scores, labels, weights))
    contests = [(lead, (labels == k).astype(np.intp)) for k, lead in enumerate(leads(scores).T, is_binary)]
    if method == "isotonic":
        return Isotonic(tuple(_fit_steps(lead, hits, weights) for lead, hits in contests))
    fits = [_fit_softmax(np.c_[np.zeros(len(lead)), lead], hits, weights) for lead, hits in contests]
    slopes, biases = np.array([(slope, pair[1] - pair[0]) for slope, pair in fits]).T
    return Temperature(float(slopes[0]), biases) if is_binary else Sigmoids(slopes, biases)


def _fit_steps(scores: Floats, hits: Ints, weights: Floats) -> Steps:
    from scipy.optimize import isotonic_regression

    distinct, at = np.unique(scores, return_inverse=True)
    totals = np.bincount(at, weights)
    fit = isotonic_regression(np.bincount(at, weights * hits) / totals, weights=totals)
    corners = np.unique(np.r_[fit.blocks[:-1], fit.blocks[1:] - 1])
    least = max(0.5 / (totals.sum() + 1), 1e-15)  # finitely many rows never prove a certainty
    return Steps(distinct[corners], np.clip(fit.x[corners], least, 1 - least))


def _fit_softmax(scores: Floats, labels: Ints, weights: Floats) -> tuple[float, Floats]:
    """The slope and biases of ``softmax(slope·scores + biases)``, by Newton's method.

    Platt's targets, a little short of 0 and 1, keep the fit finite when the scores separate the classes.
    """
    count = scores.shape[1]
    totals = np.bincount(labels, weights, count)
    doubt = (1 / (totals + 2))[labels]
    targets = np.repeat(doubt[:, None] / (count - 1), count, axis=1)
    targets[np.arange(len(labels)), labels] = 1 - doubt
    shares = weights / weights.sum()
    centred = scores - scores.mean(axis=1, keepdims=True)
    centre = np.median(centred, axis=0)
    scale = float(np.abs(centred - centre).max())
    scale = scale if scale > 1e-13 * np.abs(centre).max() else np.inf  # equal scores say nothing
    theta = _descend((centred - centre) / scale, targets, shares)
    slope = float(theta[0] / scale) if abs(theta[0]) > 1e-9 else 0.0  # or rounding would be magnified
    biases = theta[1:] - slope * centre
    return slope, biases - biases.mean()


def _descend(scores: Floats, targets: Floats, shares: Floats) -> Floats:
    def evaluate(theta: Floats) -> tuple[float, Floats]:
        logs = normalised(theta[0] * scores + theta[1:])
        return -float((shares @ (targets * logs)).sum()), np.exp(logs)

    theta = np.r_[0.0, np.log(shares @ targets)]
    value, chances = evaluate(theta)
    for _ in range(_MOST_STEPS):
        step, gain = _newton_step(scores, targets, shares, chances)
        if gain <= 1e-13 * value:
            return np.asarray(theta + step)
        length = 1.0
        while not (trial := evaluate(theta + length * step))[0] <= value - 1e-4 * length * gain:
            length /= 2
        theta, (value, chances) = theta + length * step, trial
    other = either("method='isotonic'", "--calibrate isotonic")
    warn_unconverged("The calibration did not converge. Look for extreme scores, or use " + other + ".")
    return np.asarray(theta)


def _newton_step(scores: Floats, targets: Floats, shares: Floats, chances: Floats) -> tuple[Floats, float]:
    residuals, weighted = shares[:, None] * (chances - targets), shares[:, None] * chances
    spread = scores - (chances * scores).sum(axis=1, keepdims=True)
    gradient = np.r_[(residuals * spread).sum(), residuals.sum(axis=0)]
    hessian = np.empty((len(gradient), len(gradient)))
    hessian[0] = hessian[:, 0] = np.r_[(weighted * spread**2).sum(), (weighted * spread).sum(axis=0)]
    hessian[1:, 1:] = np.diag(weighted.sum(axis=0)) - weighted.T @ chances
    # The last bias stays put, since only differences matter.
    units = np.sqrt(np.maximum(np.diag(hessian)[:-1], 1e-300))
    scaled = hessian[:-1, :-1] / units / units[:, None]
    step = np.r_[np.linalg.lstsq(scaled, -gradient[:-1] / units)[0] / units, 0.0]
    return step, float(-gradient @ step)
