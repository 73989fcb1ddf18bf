import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import separatrix as sx
from separatrix.blocks import DenseBlock
from separatrix.datasets import Chunk, Response
from separatrix.training.problem import sampled_means
from tests.evaluation.populations import gaussian_rows, reloaded


def table(rows=200):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "note": [" ".join(rng.choice(["red", "blue", "fast", "slow"], 3)) for _ in range(rows)],
            "city": rng.choice(["a", "b", "c"], rows),
            "seconds": 1.7e9 + rng.normal(size=rows),
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
        }
    )


@pytest.mark.parametrize("basis", [None, "spline:3", "rbf:4"])
@pytest.mark.parametrize("classes", [2, 3])
def test_contributions_sum_to_the_score_and_average_zero(classes, basis, tmp_path):
    X, y = table(), np.random.default_rng(1).integers(classes, size=200)
    fitted = sx.LogisticRegression(missing="indicate", text=["note"], basis=basis).fit(X, y)
    model = reloaded(fitted.with_prior("uniform"), tmp_path)
    found, scores = model.explain(X), model.decision_function(X)
    assert found.columns == tuple(X.columns)
    expected = scores if classes == 2 else scores.max(axis=1)
    np.testing.assert_allclose(found.baseline + found.contributions.sum(axis=1), expected, atol=1e-9)
    first = model.explain(X, label=0)
    np.testing.assert_allclose(first.scores, -scores if classes == 2 else scores[:, 0])
    np.testing.assert_allclose(first.contributions.mean(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("column", ["note", "city", "seconds", "size"])
def test_changing_one_column_moves_only_its_contribution(column):
    X = table()
    model = sx.LogisticRegression(missing="indicate", text=["note"]).fit(X, np.arange(200) % 2)
    changed = X.assign(**{column: X[column].to_numpy()[::-1]})
    moved = model.explain(changed).contributions - model.explain(X).contributions
    expected = np.outer(model.decision_function(changed) - model.decision_function(X), X.columns == column)
    np.testing.assert_allclose(moved, expected, atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", ["LinearSVC", "LinearDiscriminantAnalysis", "LeastSquaresClassifier"])
def test_plain_matrices_are_measured_from_their_weighted_means(kind, container):
    X, y = gaussian_rows(np.random.default_rng(2), 60, [0.5, 0.5])
    weights = np.arange(60) % 3
    model = getattr(sx, kind)().fit(container(X), y, weights)
    found, expected = model.explain(container(X)), (X - np.average(X, 0, weights)) * model.coef_
    np.testing.assert_allclose(found.contributions, expected, atol=1e-12)
    order = np.argsort(-abs(expected[0]))[:2]
    assert list(found.largest(2)[0]) == [f"x{at}" for at in order]
    assert str(found).endswith("and 50 more rows")


@pytest.mark.parametrize("weighted", [False, True])
def test_sampled_means_survive_sorted_and_periodic_rows(weighted):
    rows = np.arange(8192 * 64)
    X, weights = np.c_[rows, rows % 2].astype(float), 1.0 * (rows > 300_000) if weighted else None
    means = sampled_means(Chunk(DenseBlock(X), Response(rows % 2, weights)))
    assert (abs(means - np.average(X, 0, weights)) < 0.04 * X.std(axis=0)).all()


def test_a_curved_model_refuses():
    X, y = gaussian_rows(np.random.default_rng(3), 60, [0.5, 0.5])
    with pytest.raises(sx.InputError, match="no single linear score"):
        sx.QuadraticDiscriminantAnalysis().fit(X, y).explain(X)


@pytest.mark.parametrize("options", [{}, {"C": np.inf}])
@pytest.mark.parametrize("classes", [2, 3])
def test_an_unseen_level_is_the_mean_of_the_known_ones(classes, options):
    X = table().drop(columns=["note", "size"]).assign(shop=np.arange(200) % 4, same="x")
    y = np.random.default_rng(1).integers(classes, size=200)
    model = sx.LogisticRegression(categorical=["shop"], **options).fit(X, y)
    known = model.explain(X.assign(city="a", seconds=1.7e9), label=1)
    with pytest.warns(sx.DataWarning):
        found = model.explain(X[:2].assign(city="a", seconds=1.7e9, shop=[9, 1], same="y"), label=1)
    np.testing.assert_allclose(found.scores, [known.scores.mean(), known.scores[1]])
    expected = [known.contributions.mean(axis=0), known.contributions[1]]
    np.testing.assert_allclose(found.contributions, expected, atol=1e-12)
