import numpy as np
import pytest


def _draw(classes, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 3))
    scores = X @ np.random.default_rng(5).standard_normal((3, classes)) + rng.gumbel(size=(rows, classes))
    return X, scores.argmax(axis=1)


@pytest.fixture
def draw():
    """Rows from one fixed softmax model."""
    return lambda classes=2, rows=200, seed=0: _draw(classes, rows, seed)
