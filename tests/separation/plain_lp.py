"""Separation by one whole linear programme, and small data to try it on."""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog


def constraints(X, y, intercept):
    """One row for each row and wrong class, over the parameters of all classes but the first."""
    classes = y.max() + 1
    bordered, unit = np.column_stack([X, np.full(len(X), float(intercept))]), np.eye(classes)[:, 1:]
    pairs = [(i, k) for i in range(len(X)) for k in range(classes) if k != y[i]]
    return np.array([np.kron(unit[y[i]] - unit[k], bordered[i]) for i, k in pairs])


def verdict(X, y, intercept=True):
    """The kind, the rows affected, and the columns that some separating direction involves."""
    A = constraints(X, y, intercept)
    m, n = A.shape
    bounds = [(None, None)] * n + [(0, 1)] * m
    found = linprog(np.r_[np.zeros(n), -np.ones(m)], np.hstack([-A, np.eye(m)]), np.zeros(m), bounds=bounds)
    strict = found.x[n:] > 0.5
    rows = np.flatnonzero(strict.reshape(len(X), -1).any(axis=1))
    if strict.all() or not strict.any():
        return "complete" if strict.all() else "overlap", rows, None
    if np.linalg.matrix_rank(A) < n:
        return "quasi", rows, None
    involved = np.abs(null_space(A[~strict])).max(axis=1).reshape(-1, X.shape[1] + 1).max(axis=0) > 1e-9
    return "quasi", rows, [f"x{j}" for j in np.flatnonzero(involved[:-1])]


def small_data(seed):
    """Grids, flags and Gaussians, with ties, repeated rows and dependent columns."""
    rng = np.random.default_rng(seed)
    rows, width, classes = rng.integers(4, 45), rng.integers(1, 6), rng.choice([2, 2, 3, 4])
    X = [
        rng.integers(-2, 3, (rows, width)).astype(float),
        (rng.random((rows, width)) < 0.25).astype(float),
        rng.standard_normal((rows, width)),
        rng.standard_normal((rows, width)).round(1) * (rng.random((rows, width)) < 0.4),
    ][seed % 4]
    scores = X @ rng.integers(-2, 3, (width, classes)) + rng.choice([0.01, 0.5, 3]) * rng.gumbel(
        size=(rows, classes)
    )
    y = scores.argmax(axis=1)
    y[:2] = y[:2] if len(set(y)) > 1 else (0, 1)
    if rng.random() < 0.2:
        X = np.column_stack([X, X @ rng.integers(-1, 2, width) + 1])
    if rng.random() < 0.2:
        X[-1] = X[0]
    return X, np.unique(y, return_inverse=True)[1]
