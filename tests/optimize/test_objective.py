"""Losses against high precision, and the objective's derivatives against finite differences."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from separatrix.blocks import DenseBlock
from separatrix.datasets import Census, Chunk, MemoryDataset, Response, RowsInMemory
from separatrix.optimize.factor import Factor
from separatrix.optimize.hessian import Hessian
from separatrix.optimize.losses.base import LogisticLoss, SoftmaxLoss, cross_entropy
from separatrix.optimize.objective import Objective


@pytest.mark.parametrize("compiled", [False, True])
def test_cross_entropies_keep_their_digits_in_the_tails(compiled):
    margins = np.concatenate([np.linspace(-20, 20, 401), [-1e9, -700, -40, 40, 300, 700]])
    with mpmath.workdps(40):
        values = np.array([float(mpmath.log1p(mpmath.exp(-mpmath.mpf(m)))) for m in margins])
        slopes = np.array([float(-1 / (1 + mpmath.exp(mpmath.mpf(m)))) for m in margins])
    label = np.ones(1, np.int32)
    binary = LogisticLoss(compiled).on_rows(margins, label.repeat(len(margins)))
    assert_allclose(binary[:2], (values, slopes), rtol=2e-15)
    for margin, value, slope in zip(margins, values, slopes, strict=True):
        softmax = SoftmaxLoss(2, compiled).evaluate(np.array([[0, margin]]), label, None)
        assert_allclose(softmax.value, value, rtol=2e-15)
        assert_allclose([softmax.slopes[0, 1], -softmax.slopes[0, 0]], slope, rtol=2e-15)


def problem(classes, compiled=False, intercept=True, rows=60):
    rng = np.random.default_rng(classes)
    labels = (np.arange(rows) % classes).astype(np.int32)
    chunk = Chunk(DenseBlock(rng.standard_normal((rows, 3)) + 2), Response(labels, rng.random(rows)))
    dataset = MemoryDataset(
        [chunk.take(slice(0, 25)), chunk.take(slice(25, 25)), chunk.take(slice(25, None))], 2
    )
    centre = np.array([2.0, 0, 1]) if intercept else None
    loss = cross_entropy(classes, compiled)
    objective = Objective.over(
        dataset, Census.of(chunk, classes), loss, centre=centre, C=0.5, scales=rng.random(3)
    )
    return objective, rng.standard_normal(objective.shape)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_derivatives(classes, compiled, intercept):
    objective, theta = problem(classes, compiled, intercept)
    change = np.random.default_rng(0).standard_normal(theta.shape)
    here = objective.evaluate(theta, with_hessian=True)
    ahead, behind = objective.evaluate(theta + 1e-6 * change), objective.evaluate(theta - 1e-6 * change)
    product = (ahead.gradient - behind.gradient) / 2e-6
    assert (ahead.value - behind.value) / 2e-6 == pytest.approx(np.vdot(here.gradient, change), rel=1e-7)
    hessian = Hessian(objective, theta)
    assert_allclose(hessian.times(change), product, atol=1e-6)
    loss_product = (product - objective.penalty.l2 * change).ravel("F")
    assert_allclose(here.loss_hessian @ change.ravel("F"), loss_product, atol=1e-6)
    assert_allclose(hessian.diagonal_and_border()[0].ravel("F"), here.loss_hessian.diagonal())
    assert objective.null_value() == pytest.approx(objective.evaluate(objective.null_parameters()).value)


def test_a_sample_is_unbiased_and_keeps_a_rare_class():
    rng = np.random.default_rng(0)
    labels = (np.arange(200_000) >= 199_980).astype(np.int32)
    chunk = Chunk(DenseBlock(np.sort(rng.standard_normal((200_000, 1)), axis=0)), Response(labels))
    objective = Objective.over(
        RowsInMemory(chunk, 2), Census.of(chunk, 2), LogisticLoss(), centre=np.zeros(1)
    )
    sample, theta = objective.sample(10_000), np.array([[1.0], [-1.0]])
    assert sample.census.class_rows[1] == 20
    assert sample.census.rows < 11_000
    assert sample.evaluate(theta).value == pytest.approx(objective.evaluate(theta).value, rel=0.04)


def test_factor_tells_a_duplicate_from_a_tiny_difference():
    a, b, c = np.random.default_rng(0).standard_normal((3, 500))
    X = np.column_stack([a, 1e12 * b, a + 1e-8 * c, b])
    factor = Factor(X.T @ X, lambda columns: X.T @ (X @ columns))
    assert factor.null_space.shape[1] == 1
    assert_allclose(X @ factor.solve(X.T @ c), c, atol=1e-4)
