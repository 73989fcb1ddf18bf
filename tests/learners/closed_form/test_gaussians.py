"""LDA and QDA: peers, invariances, degenerate data, partial_fit and sampling."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import discriminant_analysis as peer
from sklearn.covariance import ledoit_wolf
from sklearn.naive_bayes import GaussianNB

import separatrix as sx
from separatrix.blocks import DenseBlock, SparseBlock
from separatrix.datasets import Chunk, Response
from separatrix.learners.closed_form.class_moments import ClassScatter

LDA, QDA = sx.LinearDiscriminantAnalysis, sx.QuadraticDiscriminantAnalysis
both = pytest.mark.parametrize("kind", [LDA, QDA])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (LDA(), peer.LinearDiscriminantAnalysis(solver="lsqr")),
        (QDA(), peer.QuadraticDiscriminantAnalysis()),
        (QDA(reg_param=0.3), peer.QuadraticDiscriminantAnalysis(reg_param=0.3)),
        (QDA(priors=[0.1, 0.1, 0.8]), peer.QuadraticDiscriminantAnalysis(priors=[0.1, 0.1, 0.8])),
        (QDA(shrinkage=1), GaussianNB(var_smoothing=0)),
    ],
    ids=repr,
)
def test_matches_scikit_learn(blobs, ours, theirs):
    X, y = blobs
    assert_allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-11)


def test_unbiased_covariances_and_densities(blobs):
    X, y = blobs
    each = np.array([np.cov(X[y == label].T) for label in range(3)])
    model = QDA(unbiased=True).fit(X, y)
    assert_allclose(model.covariance_, each)
    pooled = np.average(each, axis=0, weights=np.bincount(y) - 1)
    assert_allclose(LDA(unbiased=True).fit(X, y).covariance_, pooled)
    expected = [multivariate_normal(X[y == k].mean(axis=0), each[k]).logpdf(X) for k in range(3)]
    assert_allclose(model.class_log_density(X), np.transpose(expected))
    with pytest.raises(sx.InputError, match="Scale the weights up"):
        model.fit(X, y, np.full(len(y), 1 / len(y)))


def test_fisher_projection(blobs):
    X, y = blobs
    ours, theirs = LDA().fit(X, y), peer.LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert_allclose(np.abs(ours.scalings_), np.abs(theirs.scalings_[:, :2]))
    places = ours.transform(X)
    assert_allclose(places, (X - ours.xbar_) @ ours.scalings_, atol=1e-12)
    assert_allclose(LDA().fit(places, y).covariance_, np.eye(2), atol=1e-12)
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(y)) + 5)
    first = LDA(n_components=1).set_output(transform="pandas").fit_transform(frame, y)
    assert (list(first), first.index[0]) == (["lineardiscriminantanalysis0"], 5)
    assert_allclose(first, places[:, :1], atol=1e-12)
    with pytest.raises(sx.InputError, match="n_components"):
        LDA(n_components=3).fit(X, y)


@both
@pytest.mark.parametrize("shrinkage", [None, 0.3, "auto"])
def test_units_offsets_constants_and_copies_change_nothing(blobs, kind, shrinkage):
    X, y = blobs
    units = (X + np.array([0, 1e4, 0, -50])) * [1e-12, 1, -1e14, 3]
    changed = np.column_stack([np.full(len(y), 0.1), units, units[:, 0], 273.15 - 1.8 * units[:, 3]])
    plain, other = (kind(shrinkage=shrinkage).fit(data, y) for data in (X, changed))
    assert_allclose(other.predict_proba(changed), plain.predict_proba(X), atol=1e-9)
    if kind is LDA:
        assert_allclose(other.transform(changed), plain.transform(X), atol=1e-9)
    drawn, _ = other.sample(50, 0)
    assert_array_equal(drawn[:, 0], 0.1)
    assert_allclose(drawn[:, 5:], np.column_stack([drawn[:, 1], 273.15 - 1.8 * drawn[:, 4]]), rtol=1e-9)


def test_auto_shrinkage_is_close_to_ledoit_and_wolf():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 40)) + 0.5 * rng.standard_normal((200, 1)), np.arange(200) % 2
    expected = [ledoit_wolf(X[y == k] / X[y == k].std(axis=0))[1] for k in (0, 1)]
    assert_allclose(QDA(shrinkage="auto").fit(X, y).shrinkage_, expected, rtol=0.1)


def test_priors_move_only_the_bias(blobs):
    X, y = blobs
    plain, moved = LDA().fit(X, y), LDA(priors={2: 0.8, 0: 0.1, 1: 0.1}).fit(X, y)
    assert_array_equal(moved.coef_, plain.coef_)
    assert_allclose(moved.intercept_ - plain.intercept_, np.log(np.array([0.1, 0.1, 0.8]) / plain.priors_))
    assert_allclose(moved.with_prior(plain.priors_).predict_proba(X), plain.predict_proba(X))
    with pytest.warns(sx.DataWarning, match="sum to 10"):
        assert_allclose(LDA(priors=[1, 1, 8]).fit(X, y).intercept_, moved.intercept_)


@pytest.mark.parametrize(
    "options",
    [
        {"priors": [0.5, 0.5]},
        {"priors": [1, 1, -1]},
        {"priors": "even"},
        {"shrinkage": 2},
        {"shrinkage": "yes"},
    ],
    ids=str,
)
def test_bad_options_are_named(blobs, options):
    with pytest.raises(sx.InputError, match=next(iter(options))):
        QDA(**options).fit(*blobs)


@both
def test_a_column_without_spread_within_classes_is_named_and_decides(blobs, kind):
    X, y = blobs
    frame = pl.DataFrame(X, schema=list("abcd")).with_columns(leak=0.1 * y + 0.3)
    with pytest.warns(sx.DataWarning, match="no spread within classes in 'leak'.*Drop"):
        assert kind().fit(frame, y).score(frame, y) == 1


def test_a_singular_class_is_named(penguins):
    X, y = penguins
    with pytest.warns(sx.DataWarning, match="class 'Chinstrap', 'Gentoo' is singular.*island=.*shrinkage"):
        assert QDA().fit(X, y).score(X, y) > 0.98
    assert QDA(shrinkage=0.1).fit(X, y).score(X, y) > 0.98


@both
def test_frames_equal_their_dummies(penguins, kind):
    X, y = penguins[0].drop("island"), penguins[1]
    dummies = X.to_dummies("sex").to_numpy()
    assert_allclose(
        kind().fit(X, y).predict_proba(X), kind().fit(dummies, y).predict_proba(dummies), atol=1e-9
    )


@pytest.mark.parametrize("kind", [LDA, QDA, sx.LeastSquaresClassifier])
def test_constant_columns_alone_predict_the_commonest_class(kind):
    assert kind().fit(np.full((5, 2), 0.1), list("aabbb")).predict([[0.1, 7]]).tolist() == ["b"]


@pytest.mark.parametrize("kind", [LDA, QDA, sx.LeastSquaresClassifier])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("cell", [np.nan, np.inf, 1e200])
def test_a_bad_cell_is_located(blobs, kind, container, cell):
    X, y = blobs
    X[17, 2] = cell
    with pytest.raises(sx.InputError, match=r"'x2'.*row 17"):
        kind().fit(container(X), y)


@both
def test_too_wide_is_refused_with_its_size(kind):
    with pytest.raises(sx.InputError, match=r"1,000,000 terms.* GB"):
        kind().fit(sp.eye_array(4, 10**6), [0, 1, 0, 1])


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("block", [DenseBlock, lambda X: SparseBlock(sp.csr_array(X))])
def test_scatter_merges_over_empty_and_one_class_chunks(blobs, pooled, block):
    X, y = blobs
    parts = [np.arange(0), np.flatnonzero(y == 1), np.arange(0), *np.array_split(np.flatnonzero(y != 1), 2)]
    first, *rest = (
        ClassScatter.of(Chunk(block(X[at]), Response(y[at])), np.zeros(4), 3, pooled) for at in parts
    )
    each = np.array([np.cov(X[y == k].T, bias=True) * (y == k).sum() for k in range(3)])
    assert_allclose(sum(rest, first).scatters, each.sum(axis=0, keepdims=True) if pooled else each)


@both
@pytest.mark.parametrize("options", [{}, {"shrinkage": "auto", "unbiased": True, "priors": [0.2, 0.2, 0.6]}])
def test_partial_fit_equals_fit_across_a_save(blobs, kind, options, tmp_path):
    order = np.argsort(blobs[1])
    X, y, weights = blobs[0][order] + 1e8, blobs[1][order], np.arange(600) % 3
    model = kind(**options).partial_fit(X[:100], y[:100], [0, 1, 2], weights[:100])
    assert_array_equal(model.predict_proba(X[-1:]), [[1, 0, 0]])
    model.save(tmp_path / "model.json")
    model = sx.load(tmp_path / "model.json")
    for rows in (slice(100, 102), slice(102, 103), slice(103, 103), slice(103, None)):
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    whole = kind(**options).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-11)
    assert_allclose(model.training_prior_, whole.training_prior_)
    with pytest.raises(sx.InputError, match="not among"):
        model.partial_fit(X[:1], [9])


def test_partial_fit_keeps_a_prior_that_was_set(blobs):
    X, y = blobs
    model = LDA().fit(X[:300], y[:300]).with_prior([0.1, 0.1, 0.8]).partial_fit(X[300:], y[300:])
    assert_allclose(model.predict_proba(X), LDA(priors=[0.1, 0.1, 0.8]).fit(X, y).predict_proba(X))


@both
def test_refitting_on_sampled_rows_recovers_the_parameters(blobs, kind):
    model = kind().fit(*blobs).with_prior([0.3, 0.3, 0.4])
    again = kind().fit(*model.sample(50_000, random_state=1))
    assert_allclose(again.priors_, [0.3, 0.3, 0.4], atol=0.01)
    assert_allclose(again.means_, model.means_, atol=0.05)
    assert_allclose(again.covariance_, model.covariance_, atol=0.05, rtol=0.04)


def test_samples_are_seeded_and_shaped_like_the_training_data(penguins):
    X, y = penguins
    with pytest.raises(sx.InputError, match=r"numeric columns.*'island', 'sex'"):
        LDA().fit(X, y).sample(1)
    for frame in (X.drop("island", "sex"), X.drop("island", "sex").to_pandas()):
        model = QDA().fit(frame, y)
        drawn, labels = model.sample(40, 3, label="Gentoo")
        assert (type(drawn), list(drawn.columns)) == (type(frame), list(frame.columns))
        assert set(labels) == set(model.predict(drawn)) == {"Gentoo"}
        assert_array_equal(drawn, model.sample(40, 3, label="Gentoo")[0])


def test_a_bare_model_samples_without_scikit_learn():
    script = """
import sys
from separatrix.learners.fit import fit
from separatrix.learners.closed_form.gaussian import QdaLearner
from separatrix.model.generation import sample
values, _ = sample(fit(QdaLearner(), [[0], [1], [5], [7]], [0, 0, 1, 1]), 3, 0)
assert values.shape == (3, 1) and not {"sklearn", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_distance_that_overflows_is_refused(blobs):
    with pytest.raises(sx.InputError, match=r"row 1, .*overflows"):
        QDA().fit(blobs[0] * 1e-9, blobs[1]).predict([[0, 0, 0, 0], [1e149, 0, 0, 0]])


def test_scikit_learns_arguments_and_principal_axes(blobs):
    arguments = "svd", None, [0.2, 0.3, 0.5], 1, True, 1e-6
    ours, theirs = LDA(*arguments), peer.LinearDiscriminantAnalysis(*arguments)
    assert_allclose(ours.fit(*blobs).predict_proba(blobs[0]), theirs.fit(*blobs).predict_proba(blobs[0]))
    ours, theirs = QDA(tol=1e-6).fit(*blobs), peer.QuadraticDiscriminantAnalysis(tol=1e-6).fit(*blobs)
    assert_allclose(ours.scalings_, theirs.scalings_)
    assert_allclose(np.abs(ours.rotations_), np.abs(theirs.rotations_), atol=1e-9)


def test_priors_are_read_as_with_prior_reads_them(blobs):
    for prior in ({2: 0.8}, "uniform"):
        assert_allclose(LDA(priors=prior).fit(*blobs).priors_, LDA().fit(*blobs).with_prior(prior).priors_)
