"""Every kind of block, plain and compiled, against the dense matrix that it stands for."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from separatrix.blocks import CategoricalBlock, DenseBlock, SparseBlock, side_by_side, with_kernels

ROWS = 203


def blocks():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((ROWS, 7))
    single = values.astype(np.float32)
    thinned = values * (rng.random(values.shape) < 0.3)
    wide_indices = sp.csr_array(thinned)
    wide_indices.indices, wide_indices.indptr = (
        a.astype(np.int64) for a in (wide_indices.indices, wide_indices.indptr)
    )
    codes = np.column_stack([rng.choice([0, 1, 2, 5, 6], ROWS), rng.choice([3, 4, 5], ROWS)]).astype(np.int32)
    blends = np.array([[0.2, 0.3, 0.5, 0, 0], [0, 0, 0, 0.9, 0.1]])
    levels = CategoricalBlock(codes, 5, sp.csr_array(blends))
    one_hot = np.vstack([np.eye(5), np.zeros(5), blends])[codes].sum(axis=1)
    centre = np.array([1e9, 0, 0, 3, 0, 0, 0])
    return {
        "dense": (DenseBlock(values), values),
        "fortran": (DenseBlock(np.asfortranarray(values)), values),
        "strided": (DenseBlock(np.repeat(values, 2, axis=1)[:, ::2]), values),
        "float32": (DenseBlock(single), single.astype(float)),
        "centred": (DenseBlock(values + centre).shifted(centre), values + centre - centre),
        "centred fortran": (
            DenseBlock(np.asfortranarray(values + centre)).shifted(centre),
            values + centre - centre,
        ),
        "sparse": (SparseBlock(sp.csr_array(thinned)), thinned),
        "sparse int64": (SparseBlock(wide_indices), thinned),
        "sparse centred": (
            SparseBlock(sp.csr_array(thinned + centre)).shifted(centre),
            thinned + centre - centre,
        ),
        "categorical": (levels, one_hot),
        "stacked": (
            side_by_side([DenseBlock(values), levels, SparseBlock(sp.csr_array(thinned))]),
            np.hstack([values, one_hot, thinned]),
        ),
        "interleaved": (
            side_by_side(
                [DenseBlock(values), levels, SparseBlock(sp.csr_array(thinned))],
                [np.r_[2:5, 13:17], np.r_[:2, 12, 17:19], slice(5, 12)],
            ),
            np.hstack(
                [one_hot[:, :2], values[:, :3], thinned, one_hot[:, 2:3], values[:, 3:], one_hot[:, 3:]]
            ),
        ),
    }


BLOCKS = blocks()


@pytest.mark.parametrize("rows", [slice(None), slice(5, 106), slice(0), np.array([7, 3, 3, 200])], ids=str)
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", BLOCKS)
def test_products(name, compiled, rows):
    block, matrix = BLOCKS[name]
    block, matrix = (with_kernels(block) if compiled else block).take(rows), matrix[rows]
    rng = np.random.default_rng(1)
    weights = rng.random(len(matrix))

    def same(actual, desired):
        assert_allclose(actual, desired, rtol=0, atol=1e-11)

    assert block.shape == matrix.shape
    same(block.to_dense(), matrix)
    same(block.to_sparse().toarray(), matrix)
    same(block.gram(weights), matrix.T @ (weights[:, None] * matrix))
    for outputs in (1, 3, 9):
        W, R = rng.standard_normal((matrix.shape[1], outputs)), rng.standard_normal((len(matrix), outputs))
        same(block.times(W), matrix @ W)
        same(block.transpose_times(R), matrix.T @ R)
        same(block.power_sums(R), (matrix.T @ R, (matrix**2).T @ R))
    residuals = weights * (matrix @ W[:, 0] + 0.5)
    product, total = block.gram_times(weights, W[:, :1], 0.5)
    same(product[:, 0], matrix.T @ residuals)
    same(total, residuals.sum())


@pytest.mark.parametrize("name", BLOCKS)
def test_rounded_rows_are_right_to_three_digits(name):
    block, matrix = BLOCKS[name]
    rounded, W = with_kernels(block).rounded(2), np.ones((matrix.shape[1], 2))
    assert (np.abs(rounded.times(W) - matrix @ W) <= 2**-8 * np.abs(matrix) @ W + 1e-9).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_unsorted_and_repeated_sparse_cells(compiled):
    matrix = sp.csr_array(([1.0, 2.0, 3.0, 4.0], [2, 0, 2, 1], [0, 3, 4]), (2, 3))
    dense, block = np.array([[2.0, 0, 4], [0, 4, 0]]), SparseBlock(matrix)
    block = with_kernels(block) if compiled else block
    assert_allclose(block.gram(np.ones(2)), dense.T @ dense)
    assert_allclose(block.squared().to_dense(), dense**2)
    assert block.to_sparse().indices.tolist() == [0, 2, 1]
    assert matrix.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize("name", BLOCKS)
def test_what_callers_ask_in_place_of_knowing_the_storage(name):
    block, matrix = BLOCKS[name]
    terms = np.array([4, 0, 3])
    assert sp.issparse(block.stored()) != block.is_dense
    assert_allclose(sp.csr_array(block.stored()).toarray(), matrix)
    assert_allclose(block.absolute().to_dense(), np.abs(matrix))
    assert_allclose(block.take_terms(terms).to_dense(), matrix[:, terms])
    assert_allclose(block.extremes(), (matrix.min(axis=0), matrix.max(axis=0)))
