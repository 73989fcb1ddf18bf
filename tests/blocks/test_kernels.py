"""Kernels against the NumPy that they replace, at every width and length that takes its own branch."""

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from separatrix.blocks import CategoricalBlock, DenseBlock, SparseBlock, side_by_side, with_kernels
from separatrix.datasets import Chunk, Response
from separatrix.optimize.losses.base import LogisticLoss, SoftmaxLoss, SquaredHingeLoss
from separatrix.optimize.losses.probit import ProbitLoss
from separatrix.optimize.passes import ChunkHessian, RowValues, is_fused, loss_sums, loss_terms

ROWS = 1103


def fenced(values, order):
    """The same values as a view amid NaN, so that a read beyond a row or a column spoils the result."""
    fence = np.full(np.add(values.shape, 18), np.nan, values.dtype, order)
    fence[9:-9, 9:-9] = values
    return fence[9:-9, 9:-9]


@pytest.mark.parametrize(("order", "dtype"), [("C", np.float64), ("F", np.float64), ("C", np.float32)])
def test_dense_products_of_every_shape(order, dtype):
    rng = np.random.default_rng(0)
    for width in [*range(1, 26), 131, 1700]:
        rows = int(rng.choice([1, 2, 3, 4, 5, 66, 259, 515]))
        values, centre = rng.standard_normal((rows, width)).astype(dtype), rng.standard_normal(width)
        block, matrix = with_kernels(DenseBlock(fenced(values, order))).shifted(centre), values - centre
        assert block.lines is not None
        weights, chosen = rng.integers(0, 3, rows).astype(float), rng.integers(rows, size=7)
        for outputs in (1, 3, 10):
            W, R = rng.standard_normal((width, outputs)), rng.standard_normal((rows, outputs))
            assert_allclose(block.times(W), matrix @ W, atol=1e-11)
            assert_allclose(block.square_times(W), matrix**2 @ W, atol=1e-10)
            assert_allclose(block.transpose_times(R), matrix.T @ R, atol=1e-11)
            assert_allclose(block.power_sums(R), (matrix.T @ R, (matrix**2).T @ R), atol=1e-10)
        residuals = weights * (matrix @ W[:, 0] + 0.5)
        product, total = block.gram_times(weights, W[:, :1], 0.5)
        assert_allclose([*product[:, 0], total], [*matrix.T @ residuals, residuals.sum()], atol=1e-9)
        bordered = np.column_stack([matrix, np.ones(rows)])
        assert_allclose(block.bordered_gram(weights), (bordered.T * weights) @ bordered, atol=1e-10)
        assert_allclose(
            block.rough_gram(chosen, np.ones(7)), bordered[chosen].T @ bordered[chosen], atol=1e-3
        )
        assert_array_equal(block.take(chosen).to_dense(), matrix[chosen])


@pytest.mark.parametrize(("order", "dtype"), [("C", np.float64), ("F", np.float64), ("C", np.float32)])
@pytest.mark.parametrize("classes", [2, 3, 6])
def test_passes_over_tiles_equal_composed_ones(order, dtype, classes):
    """Eighths are exact when rounded, so only single precision's arithmetic is left to differ."""
    rng = np.random.default_rng(classes)
    loss, plain = (LogisticLoss(c) if classes == 2 else SoftmaxLoss(classes, c) for c in (True, False))
    for rows, width in [(1, 1), (5, 31), (130, 32), (4500, 7), (259, 700)]:
        values = (rng.integers(-24, 25, (rows, width)) / 8 + 1000).astype(dtype)
        X = DenseBlock(fenced(values, order)).shifted(np.full(width, 1000.0))
        weights = None if width % 2 else rng.integers(0, 3, rows).astype(float)
        offset = rng.standard_normal(rows) if classes == 2 and rows % 2 else None
        response = Response(rng.integers(classes, size=rows), weights, offset=offset)
        rounded = with_kernels(X).rounded(loss.outputs)
        for intercept, spread in [(True, 1), (False, 30)]:
            theta = spread * rng.standard_normal((width + intercept, loss.outputs)) / np.sqrt(width)
            wanted = loss_sums(Chunk(X, response), plain, theta, False)
            for block, error in [(with_kernels(X), 1e-12), (rounded, 2e-5)]:
                found = loss_sums(Chunk(block, response), loss, theta, False)
                assert found.value == pytest.approx(wanted.value, rel=10 * error)
                assert_allclose(found.gradient, wanted.gradient, atol=spread * error * np.sqrt(rows))


@pytest.mark.parametrize("classes", [2, 3, 5, 8, 11])
@pytest.mark.parametrize("intercept", [True, False])
def test_sparse_passes_equal_composed_ones(classes, intercept):
    """Rows have every length up to 13, and cells stored in parts. One of no weight would overflow."""
    rng = np.random.default_rng(classes)
    pointers = np.append(0, rng.permutation(np.arange(ROWS) % 14).cumsum()).astype(np.int32)
    cells = rng.standard_normal(pointers[-1]), rng.integers(9, size=pointers[-1], dtype=np.int32), pointers
    X, weights = SparseBlock(sp.csr_array(cells, (ROWS, 9))), rng.integers(0, 3, ROWS).astype(float)
    X.matrix.data[np.repeat(weights == 0, np.diff(pointers))] = 1e150
    loss, plain = (LogisticLoss(c) if classes == 2 else SoftmaxLoss(classes, c) for c in (True, False))
    response = Response(rng.integers(classes, size=ROWS), weights)
    theta = rng.standard_normal((9 + intercept, loss.outputs))
    wanted = loss_sums(Chunk(X, response), plain, theta, False)
    found = loss_sums(Chunk(with_kernels(X), response), loss, theta, False)
    assert found.value == pytest.approx(wanted.value, rel=1e-12)
    assert_allclose(found.gradient, wanted.gradient, atol=1e-10)


def test_rows_out_of_range_never_reach_a_kernel():
    values = np.arange(12.0).reshape(4, 3)
    block = with_kernels(DenseBlock(values))
    assert_array_equal(block.take(np.array([-1, 0])).to_dense(), values[[-1, 0]])
    with pytest.raises(IndexError):
        block.take(np.array([4]))


def interleaving(rng, parts):
    owners = rng.permutation(np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts]))
    return [np.flatnonzero(owners == at) for at in range(len(parts))]


@pytest.mark.parametrize("count", [1, 3, 4, 7, 15, 16])
def test_gram_of_numbers_and_levels(count):
    rng = np.random.default_rng(count)
    codes = np.column_stack([rng.choice(levels, ROWS) for levels in ([0, 1, 7], [2, 3, 7], [4, 5, 6])])
    numbers = DenseBlock(fenced(rng.standard_normal((ROWS, count)) + 1e6, "CF"[count % 2]))
    parts = numbers.shifted(np.full(count, 1e6)), CategoricalBlock(codes.astype(np.int32), 7)
    X = side_by_side(parts, interleaving(rng, parts) if count % 2 else None)
    weights, bordered = rng.random(ROWS), np.column_stack([X.to_dense(), np.ones(ROWS)])
    assert_allclose(with_kernels(X).bordered_gram(weights), (bordered.T * weights) @ bordered, atol=1e-10)


@pytest.mark.parametrize(
    ("layout", "loss"),
    [
        ("rows", LogisticLoss),
        ("rows", SquaredHingeLoss),
        ("rows", ProbitLoss),
        ("columns", LogisticLoss),
        ("columns levels", LogisticLoss),
        ("columns levels sparse", LogisticLoss),
        ("sparse", SquaredHingeLoss),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_fused_pass_equals_the_composed_one(layout, loss, intercept, weighted):
    rng = np.random.default_rng(0)
    values, centre, weights = rng.standard_normal((ROWS, 5)) + 1e6, np.full(5, 1e6), None
    if weighted:
        weights = rng.integers(0, 3, ROWS).astype(float)
        values[weights == 0] = 1e100
    codes = np.column_stack([rng.choice([0, 1, 5, 6], ROWS), rng.choice([2, 3, 4, 5], ROWS)]).astype(np.int32)
    parts = {
        "rows": DenseBlock(fenced(values, "C")).shifted(centre),
        "columns": DenseBlock(fenced(values, "F")).shifted(centre),
        "levels": CategoricalBlock(codes, 5, sp.csr_array([[0.3, 0.7, 0, 0, 0]])),
        "sparse": SparseBlock(sp.csr_array(rng.standard_normal((ROWS, 6)) * (rng.random((ROWS, 6)) < 0.3))),
    }
    chosen = [parts[name] for name in layout.split()]
    X, labels = (
        side_by_side(chosen, interleaving(rng, chosen) if weighted else None),
        rng.integers(0, 2, ROWS),
    )
    theta = rng.standard_normal((X.shape[1] + intercept, 1))
    offset = rng.standard_normal(ROWS) if weighted == intercept else None
    plain, fused = (
        Chunk(block, Response(labels, weights, offset=offset)).take(slice(1, None))
        for block in (X, with_kernels(X))
    )
    assert is_fused(fused.X, loss(True))
    kept = [RowValues(np.zeros((ROWS, 1)), 0) for _ in range(2)]
    wanted = loss_sums(plain, loss(False), theta, True, kept[0])
    found = loss_sums(fused, loss(True), theta, True, kept[1])
    assert found.value == pytest.approx(wanted.value, rel=1e-13)
    assert_allclose(found.gradient, wanted.gradient, atol=1e-10)
    assert_allclose(found.hessian, wanted.hessian, atol=1e-10)
    assert_allclose(kept[1].values, kept[0].values, atol=1e-12)
    linear = (
        X.to_dense() @ theta[: X.shape[1], 0] + theta[X.shape[1] :].sum() + (0 if offset is None else offset)
    )
    present = plain.row_weights > 0
    if loss is LogisticLoss:  # which keeps its curvatures instead
        linear = (1 if weights is None else weights) / (2 + 2 * np.cosh(linear.clip(-99, 99)))
    assert_allclose(kept[1].values[1:, 0][present], linear[1:][present], atol=1e-12)
    hessian = ChunkHessian(fused.X, loss_terms(fused, loss(True), theta).curvature, intercept)
    assert_allclose(hessian.times(theta[:, None])[:, 0], wanted.hessian @ theta, atol=1e-9)


def test_the_probit_kernel_keeps_its_digits_in_both_tails():
    margins = np.concatenate([np.linspace(-37, 37, 297), -np.logspace(1.6, 8, 20), [1e-300, -1e-9]])
    found = ProbitLoss(True).on_rows(margins, np.ones(len(margins), np.int32))
    with mpmath.workdps(400):
        for margin, value, slope, curvature in zip(margins, *found, strict=True):
            m = mpmath.mpf(margin)
            mills, rounding = mpmath.npdf(m) / mpmath.ncdf(m), 1e-15 * max(margin, 0) ** 2  # from squaring m
            assert value == pytest.approx(float(-mpmath.log(mpmath.ncdf(m))), rel=2e-13 + rounding, abs=0)
            assert slope == pytest.approx(float(-mills), rel=2e-13 + rounding, abs=0)
            assert curvature == pytest.approx(float(mills * (mills + m)), rel=1e-11, abs=0)
