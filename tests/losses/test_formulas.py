import copy
import pickle

import mpmath
import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

import separatrix as sx

SCORES = np.linspace(-6, 6, 49) + 0.013
TEXTBOOK = {
    "zero_one": lambda z, t, s: 1.0 * (s * z <= 0),
    "squared": lambda z, t, s: (z - t) ** 2 / 2,
    "sigmoid_squared": lambda z, t, s: (expit(z) - t) ** 2 / 2,
    "cross_entropy": lambda z, t, s: -t * np.log(expit(z)) - (1 - t) * np.log(1 - expit(z)),
    "probit": lambda z, t, s: np.array([-float(mpmath.log(mpmath.ncdf(m))) for m in s * z]),
    "hinge": lambda z, t, s: np.clip(1 - s * z, 0, None),
    "squared_hinge": lambda z, t, s: np.clip(1 - s * z, 0, None) ** 2,
    "perceptron": lambda z, t, s: np.clip(-s * z, 0, None),
}


@pytest.mark.parametrize("t", [0, 1])
@pytest.mark.parametrize("name", TEXTBOOK)
def test_values_are_the_textbooks_and_derivatives_agree_with_finite_differences(name, t):
    loss, z = getattr(sx.losses, name), SCORES.copy()
    np.testing.assert_allclose(loss.value(z, t), TEXTBOOK[name](z, t, 2 * t - 1), rtol=1e-10, atol=1e-15)
    for function, slope in [(loss.value, loss.derivative), (loss.derivative, loss.curvature)]:
        differences = (function(z + 1e-6, t) - function(z - 1e-6, t)) / 2e-6
        np.testing.assert_allclose(slope(z, t), differences, rtol=1e-6, atol=1e-8)
    np.testing.assert_array_equal(z, SCORES)


@pytest.mark.parametrize("name", TEXTBOOK)
def test_arguments_broadcast_and_far_scores_stay_finite(name):
    loss = getattr(sx.losses, name)
    for function in (loss.value, loss.derivative, loss.curvature):
        table = function(np.array([[-1e4], [0.5], [1e4]]), [0, 1])
        assert table.shape == (3, 2)
        assert np.isfinite(table).all()
        assert function(0.5, 1) == table[1, 1]
    assert copy.deepcopy(loss) is pickle.loads(pickle.dumps(loss)) is loss


@pytest.mark.parametrize("classes", [2, 4])
def test_softmax_takes_positions_or_one_hot_rows(classes):
    rng, loss = np.random.default_rng(0), sx.losses.softmax_cross_entropy
    z, labels = 3 * rng.standard_normal((6, classes)), rng.integers(classes, size=6)
    one_hot, p = np.eye(classes)[labels], softmax(z, axis=1)
    for t in (labels, one_hot):
        np.testing.assert_allclose(loss.value(z, t), logsumexp(z, axis=1) - z[range(6), labels])
        np.testing.assert_allclose(loss.derivative(z, t), p - one_hot)
        np.testing.assert_allclose(loss.curvature(z, t), p * (1 - p))
    step = 1e-6 * np.eye(classes)[1]
    differences = (loss.value(z + step, labels) - loss.value(z - step, labels)) / 2e-6
    np.testing.assert_allclose(loss.derivative(z, labels)[:, 1], differences, atol=1e-8)
    with pytest.raises(sx.InputError, match="class positions"):
        loss.value(z, labels + classes)


def test_targets_of_minus_one_are_refused():
    with pytest.raises(sx.InputError, match="must be 0 or 1"):
        sx.losses.hinge.value([0.5, 0.5], [-1, 1])


@pytest.mark.parametrize("m", [-1e8, -1e3, -40, -8.01, -7.99, -3, -1e-9, 0, 0.7, 5, 9, 20, 37])
def test_probit_is_exact_in_both_tails(m):
    with mpmath.workdps(400):
        probability = mpmath.ncdf(m)
        ratio = mpmath.npdf(m) / probability
        exact = [float(value) for value in (-mpmath.log(probability), -ratio, ratio * (ratio + m))]
    loss = sx.losses.probit
    found = [loss.value(m, 1), loss.derivative(m, 1), loss.curvature(m, 1)]
    np.testing.assert_allclose(found, exact, rtol=2e-13)
    assert loss.derivative(-m, 0) == -found[1]
