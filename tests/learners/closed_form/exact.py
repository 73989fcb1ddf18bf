"""The textbook formulas in exact integer sums and 60-digit arithmetic."""

import mpmath
import numpy as np
import scipy.sparse as sp

mp = mpmath.mp.clone()
mp.dps = 60
SCALE = 2**120


def exact(values):
    """Floats as Python integers, times SCALE."""
    values = values.toarray() if sp.issparse(values) else values
    return np.frompyfunc(int, 1, 1)(np.asarray(values, float) * float(SCALE))


def real(integers, divisor):
    return np.frompyfunc(lambda value: mp.mpf(value) / divisor, 1, 1)(integers)


def inverse(matrix):
    return np.array(mp.inverse(mp.matrix(matrix.tolist())).tolist())


def class_moments(X, y, weights):
    rows, weights = exact(X), exact(np.ones(len(y)) if weights is None else weights)
    for label in np.unique(y):
        own, weight = rows[y == label], weights[y == label]
        total = mp.mpf(weight.sum()) / SCALE
        mean = real(weight @ own, SCALE**2) / total
        yield total, mean, real((own.T * weight) @ own, SCALE**3) - total * np.outer(mean, mean)


def gaussian_scores(X, y, weights, at, pooled):
    """Log-probabilities relative to the first class's, at the rows ``at``."""
    moments = list(class_moments(X, y, weights))
    points, everything = real(exact(at), SCALE), sum(total for total, _, _ in moments)
    shared = sum(scatter for _, _, scatter in moments) / everything
    scores = []
    for total, mean, scatter in moments:
        covariance = shared if pooled else scatter / total
        distances = (((points - mean) @ inverse(covariance)) * (points - mean)).sum(axis=1)
        scores.append(-distances / 2 + (mp.log(total) - mp.log(mp.det(mp.matrix(covariance.tolist()))) / 2))
    return np.array([score - scores[0] for score in scores], float).T


def least_squares_scores(X, y, weights, at, alpha=0):
    design, points = (np.column_stack([np.full(rows.shape[0], SCALE), exact(rows)]) for rows in (X, at))
    weighted = design.T * exact(np.ones(len(y)) if weights is None else weights)
    gram = real(weighted @ design, SCALE**3) + np.diag([0] + [alpha] * X.shape[1])
    right = real(weighted @ np.eye(y.max() + 1, dtype=int)[y].astype(object), SCALE**2)
    return (real(points, SCALE) @ (inverse(gram) @ right)).astype(float)
