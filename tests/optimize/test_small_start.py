"""The quick steps on small dense problems change nothing but the time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import separatrix as sx


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [(sx.LogisticRegression, 2), (sx.ProbitRegression, 2), (sx.LogisticRegression, 4)],
)
@pytest.mark.parametrize("seed", range(6))
def test_estimates_and_errors_are_those_of_plain_newton(estimator, classes, seed, draw):
    X, y = draw(classes, (60, 4000)[seed % 2], seed)
    X = X * [1e-3, 1, 1e4] + [0, 0, 1e9 * (seed < 4)]
    X[0, 1] *= 10.0**seed
    weights = None if seed % 3 else np.arange(len(y)) % 3
    options = {"C": 10.0 ** (seed - 2), "fit_intercept": seed < 4}
    quick, plain = (estimator(solver=s, **options).fit(X, y, weights) for s in ("auto", "newton-cholesky"))
    for key in ("estimate", "std_error"):
        found, wanted = ([row[key] for row in model.summary().to_dicts()] for model in (quick, plain))
        assert_allclose(found, wanted, rtol=1e-6)
    values = [entry.objective for entry in quick.result_.history]
    assert (np.diff(values) <= 1e-12 * values[0]).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("most", [0, 1, 2])
def test_the_steps_count_as_iterations(most, draw):
    result = sx.LogisticRegression(max_iter=most).fit(*draw()).result_
    assert (result.status, result.iterations) == ("max_iter", most)
