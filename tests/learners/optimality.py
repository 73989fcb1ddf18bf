"""References for the SVM that share no code with the product."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=float)


def objective(model, X, y, weights=None, power=1):
    """The objective of the returned model, from its own scores."""
    weights = np.ones(len(y)) if weights is None else weights
    shortfalls = np.maximum(1 - np.where(y == model.classes_[1], 1, -1) * model.decision_function(X), 0)
    return model.C * weights @ shortfalls**power + np.square(model.coef_).sum() / 2


def _standardised(X, y, weights):
    weights = np.ones(len(y)) if weights is None else weights
    X, signs, weights = dense(X)[weights > 0], np.where(y, 1.0, -1.0)[weights > 0], weights[weights > 0]
    X = X - np.median(X, axis=0)
    units = np.quantile(np.abs(X), 0.9, axis=0)
    units[units == 0] = 1
    return signs[:, None] * np.column_stack([X / units, np.ones(len(X))]), weights, units


def hinge_lower_bound(model, X, y, weights=None):
    """By HiGHS: the optimum with the penalty replaced by tangents beside the model's coefficients.

    Tangents lie below the penalty wherever they are taken, so a wrong model cannot raise this bound.
    """
    rows, weights, units = _standardised(X, y, weights)
    (count, size), width = rows.shape, len(units)
    blocks, limits = [[-rows, -sp.eye_array(count), None]], [-np.ones(count)]
    for nudge in (-1, -1e-3, -1e-6, 1e-6, 1e-3, 1):
        at = model.coef_[0] + nudge / units
        blocks.append([sp.diags_array(at / units, shape=(width, size)), None, -sp.eye_array(width)])
        limits.append(at**2 / 2)
    found = linprog(
        np.concatenate([np.zeros(size), model.C * weights, np.ones(width)]),
        A_ub=sp.block_array([[None if b is None else sp.coo_array(b) for b in row] for row in blocks]),
        b_ub=np.concatenate(limits),
        bounds=[(None, None)] * size + [(0, None)] * (count + width),
        options={"primal_feasibility_tolerance": 1e-9},  # the default's slack adds up over many columns
    )
    assert found.success
    return found.fun


def squared_hinge_optimum(X, y, weights=None):
    """At C=1, by repeated least squares on the rows inside the margin, until that set stands still."""
    rows, weights, units = _standardised(X, y, weights)
    ridge = np.eye(len(units), len(units) + 1) / units[:, None] / np.sqrt(2)
    inside = np.ones(len(rows), bool)
    for _ in range(100):
        roots = np.sqrt(weights[inside])
        matrix = np.vstack([rows[inside] * roots[:, None], ridge])
        lengths = np.linalg.norm(matrix, axis=0)
        theta = np.linalg.lstsq(matrix / lengths, np.append(roots, 0 * units))[0] / lengths
        previous, inside = inside, rows @ theta < 1
        if (previous == inside).all():
            return weights @ np.maximum(1 - rows @ theta, 0) ** 2 + np.square(ridge @ theta).sum()
    raise AssertionError("the reference did not settle")
