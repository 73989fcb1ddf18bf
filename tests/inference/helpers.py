import numpy as np
from scipy.special import softmax

import separatrix as sx


def unpenalised(**options):
    return sx.LogisticRegression(C=np.inf, **options)


def figures(summary, *keys):
    """One array for each key, with NaN where the summary has None."""
    found = [np.array([row[key] for row in summary.to_dicts()], float) for key in keys]
    return found[0] if len(keys) == 1 else np.array(found)


def by_term(summary):
    return {row["term"]: row for row in summary.to_dicts()}


def sample(seed, rows=300, width=3, classes=2):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width))
    probabilities = softmax(0.7 * X @ rng.standard_normal((width, classes)), axis=1)
    return X, (rng.random((rows, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])
