"""One judge for every contender's coefficients. It shares no code with any of them.

The objective is the summed loss plus the penalty over C, with a free intercept. ``kind`` is "logistic"
(softmax when ``coef`` has several rows), "svm" (squared hinge), "l1" (logistic with an L1 penalty) or "group"
(softmax with the length of each column's coefficients).
"""

import numpy as np
from scipy.special import entr, expit, logsumexp, softmax

ACCURACY = 1e-6
LASSOS = ("l1", "group")


def objective(kind, X, y, coef, intercept, C=1.0):
    """The objective at coefficients in scikit-learn's shapes, in float64."""
    coef = np.atleast_2d(np.asarray(coef, float))
    loss, _, _ = _loss(kind, X @ coef.T + np.asarray(intercept, float), y)
    return float(loss + (_sizes(kind, coef).sum() if kind in LASSOS else 0.5 * np.sum(coef**2)) / C)


def lower_bound(kind, X, y, coef, intercept, C=1.0):
    """A proven lower bound on the optimum, which is tight when the coefficients are optimal.

    With the best intercept for each w, the L2 objective is 1/C-strongly convex in w, so the optimum is within
    ½C‖gradient‖². For a lasso the bound is the dual objective at the residuals, shrunk to be feasible.
    """
    coef = np.atleast_2d(np.asarray(coef, float))
    scores = X @ coef.T
    intercept = _best_intercept(kind, scores, y, intercept)
    _, slope, _ = _loss(kind, scores + intercept, y)
    gradient = (X.T @ slope).T
    if kind in LASSOS:
        shares = slope / max(1.0, C * _sizes(kind, gradient).max())
        wrong = np.abs(shares) if len(coef) == 1 else np.maximum(shares, 0)
        return float(entr(wrong).sum() + entr(1 - wrong.sum(axis=1)).sum())
    return objective(kind, X, y, coef, intercept, C) - 0.5 * C * float(np.sum((gradient + coef / C) ** 2))


def _sizes(kind, coef):
    return np.linalg.norm(coef, axis=0) if kind == "group" else np.abs(coef)


def _loss(kind, scores, y):
    """The summed loss, its slope in each score, and its Hessian in the intercepts."""
    if scores.shape[1] > 1:
        p = softmax(scores, axis=1)
        truth = y[:, None] == np.arange(scores.shape[1])
        return np.sum(logsumexp(scores, axis=1) - scores[truth]), p - truth, np.diag(p.sum(0)) - p.T @ p
    sign = 2.0 * y[:, None] - 1
    if kind == "svm":
        short = np.maximum(0, 1 - sign * scores)
        return np.sum(short**2), -2 * sign * short, np.array([[2.0 * np.count_nonzero(short)]])
    wrong = expit(-sign * scores)
    return np.logaddexp(0, -sign * scores).sum(), -sign * wrong, wrong.T @ (1 - wrong)


def _best_intercept(kind, scores, y, intercept):
    intercept = np.array(intercept, float, ndmin=1)
    for _ in range(50):
        _, slope, hessian = _loss(kind, scores + intercept, y)
        if np.abs(slope.sum(0)).max() <= 1e-13 * len(y):
            return intercept
        intercept -= np.linalg.lstsq(hessian, slope.sum(0), rcond=1e-10)[0]
    raise ArithmeticError("These coefficients are too far from the optimum to bound it.")
