"""One judge for every contender's coefficients. It shares no code with any of them.

The objective is the summed loss plus the penalty, with C = 1 and a free intercept. ``kind`` is
"logistic" (softmax when ``coef`` has several rows), "svm" (squared hinge) or "l1" (logistic, L1 penalty).
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg
from scipy.special import entr, expit, logsumexp, softmax

ACCURACY = 1e-6


def objective(kind, X, y, coef, intercept):
    """The objective at coefficients in scikit-learn's shapes, in float64."""
    coef = np.atleast_2d(np.asarray(coef, float))
    loss, _, _ = _loss(kind, X @ coef.T + np.asarray(intercept, float), y)
    return float(loss + (np.abs(coef).sum() if kind == "l1" else 0.5 * np.sum(coef**2)))


def lower_bound(kind, X, y, coef, intercept):
    """A proven lower bound on the optimum, which is tight when the coefficients are optimal.

    With the best intercept for each w, the L2 objective is 1-strongly convex in w, so the optimum is within
    ½‖gradient‖². For L1 the bound is the dual objective at the residuals, shrunk until they are feasible.
    """
    coef = np.atleast_2d(np.asarray(coef, float))
    if kind == "l1":
        coef, intercept = _refined(X, y, coef, intercept)
    scores = X @ coef.T
    intercept = _best_intercept(kind, scores, y, intercept)
    _, slope, _ = _loss(kind, scores + intercept, y)
    gradient = (X.T @ slope).T
    if kind == "l1":
        wrong = np.abs(slope) / max(1.0, np.abs(gradient).max())
        return float(np.sum(entr(wrong) + entr(1 - wrong)))
    return objective(kind, X, y, coef, intercept) - 0.5 * float(np.sum((gradient + coef) ** 2))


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


def _refined(X, y, coef, intercept):
    """A Newton step on the nonzero L1 coefficients, whose bound needs a far smaller gradient."""
    support = np.flatnonzero(coef[0])
    A = sp.hstack([sp.csr_matrix(X)[:, support], np.ones((len(y), 1))], format="csr")
    p = expit(X @ coef[0] + intercept)
    gradient = A.T @ (p - y) + np.append(np.sign(coef[0, support]), 0)
    step, _ = cg(A.T @ sp.diags(p * (1 - p)) @ A, gradient, rtol=1e-4, maxiter=2000)
    coef = coef.copy()
    coef[0, support] -= step[:-1]
    return coef, intercept - step[-1]


def _best_intercept(kind, scores, y, intercept):
    intercept = np.array(intercept, float, ndmin=1)
    for _ in range(50):
        _, slope, hessian = _loss(kind, scores + intercept, y)
        if np.abs(slope.sum(0)).max() <= 1e-13 * len(y):
            return intercept
        intercept -= np.linalg.lstsq(hessian, slope.sum(0), rcond=1e-10)[0]
    raise ArithmeticError("These coefficients are too far from the optimum to bound it.")
