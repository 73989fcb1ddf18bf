"""An independent, slow and very precise fit: Newton's method in extended arithmetic."""

import numpy as np
import scipy.sparse as sp

LONG = np.longdouble


def orthonormal_basis(columns, weights):
    """Gram-Schmidt, twice over. Returns Q and T with Q = columns @ T; dependent columns are skipped."""
    basis, recipes = [], []
    for j, column in enumerate(columns.T):
        recipe = np.zeros(columns.shape[1], LONG)
        recipe[j] = 1
        size = np.sqrt(weights @ column**2)
        for _ in range(2):
            for known, known_recipe in zip(basis, recipes, strict=True):
                overlap = weights @ (known * column)
                column, recipe = column - overlap * known, recipe - overlap * known_recipe
        left = np.sqrt(weights @ column**2)
        if left > 1e-14 * size:
            basis.append(column / left)
            recipes.append(recipe / left)
    return np.array(basis).T, np.array(recipes).T


def solve(matrix, right):
    """Gaussian elimination for a positive definite matrix, since LAPACK has no extended precision."""
    work = np.column_stack([matrix, right])
    for j in range(len(work)):
        work[j + 1 :] -= np.outer(work[j + 1 :, j] / work[j, j], work[j])
    answer = np.zeros(len(work), LONG)
    for j in reversed(range(len(work))):
        answer[j] = (work[j, -1] - work[j, j + 1 : -1] @ answer[j + 1 :]) / work[j, j]
    return answer


def reference_fit(X, y, weights=None, C=1.0, intercept=True):
    """The probabilities of every row and the objective at the optimum of logistic or softmax regression."""
    X = np.asarray(X.toarray() if sp.issparse(X) else X).astype(LONG)
    weights = np.ones(len(y), LONG) if weights is None else np.asarray(weights, LONG)
    live, classes = weights > 0, int(y.max()) + 1
    design = np.column_stack([np.ones(len(y), LONG), X - np.median(X[live], axis=0)]) if intercept else X
    penalty = np.full(design.shape[1], LONG(1) / C)
    penalty[0] *= not intercept
    stacked = np.vstack([design[live], np.diag(np.sqrt(penalty))])
    # Rows far larger than the rest are weighted down, so that they do not set the basis.
    typical = np.median(np.abs(design[live]), axis=0)
    sizes = np.abs(design[live][:, typical > 0] / typical[typical > 0]).max(axis=1, initial=1)
    _, recipes = orthonormal_basis(stacked, np.concatenate([1 / sizes**2, np.ones(len(penalty))]))
    Z, ridge = design @ recipes, recipes.T @ (penalty[:, None] * recipes)
    # Class 0 scores zero. For softmax the penalty applies to weights that sum to zero over classes.
    coupling = np.eye(classes - 1) - (classes > 2) / LONG(classes)
    targets = np.eye(classes)[y[live]]

    def log_probabilities(rows, theta):
        scores = np.column_stack([np.zeros(len(rows)), rows @ theta.T])
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def value(theta):
        loss = -weights[live] @ (log_probabilities(Z[live], theta) * targets).sum(axis=1)
        return loss + (theta * (coupling @ theta @ ridge)).sum() / 2

    theta = np.zeros((classes - 1, Z.shape[1]), LONG)
    for _ in range(300):
        p = np.exp(log_probabilities(Z[live], theta))
        rest = p @ (1 - np.eye(classes))
        residuals = np.where(targets == 1, -rest, p) * weights[live, None]
        gradient = residuals[:, 1:].T @ Z[live] + coupling @ theta @ ridge
        others = range(1, classes)
        bends = [
            [p[:, j] * (rest[:, j] if j == k else -p[:, k]) * weights[live] for k in others] for j in others
        ]
        hessian = np.block([[Z[live].T @ (bend[:, None] * Z[live]) for bend in row] for row in bends])
        step = -solve(hessian + np.kron(coupling, ridge), gradient.ravel()).reshape(theta.shape)
        if np.abs(Z[live] @ step.T)[np.minimum(p, rest).max(axis=1) > 0].max() < 1e-6:
            theta += step
            return np.exp(log_probabilities(Z, theta)).astype(float), float(
                value(theta) * (C if np.inf > C else 1)
            )
        length, current = LONG(1), value(theta)
        while not value(theta + length * step) <= current * (1 + 1e-15):
            length /= 2
        theta += length * step
    raise AssertionError("the reference did not converge")
