import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import separatrix as sx
from tests.plot.reading import anywhere, covers, drawn, notes, points


@pytest.mark.parametrize(("scale", "offset"), [((1, 1), 0), ((1e-6, 1e5), 0), ((1, 1), 1e7)])
def test_the_boundary_has_score_zero_and_the_arrow_is_its_normal(pair, scale, offset):
    X, y = pair[0] * scale + offset, pair[1] == "Adelie"
    model = sx.LogisticRegression(standardize=True).fit(X, y)
    ax = sx.plot.data_space(model, X, y)
    line = points(ax, "boundary")
    assert np.abs(model.decision_function(line)).max() < 1e-6
    assert np.allclose(model.predict_proba(points(ax, "probability-1"))[:, 1], 0.9)
    assert np.allclose(model.predict_proba(points(ax, "probability-0"))[:, 0], 0.9)
    (arrow,) = drawn(ax, "normal")
    foot, tip = model.decision_function([arrow.xyann, arrow.xy])
    assert abs(foot) < 1e-6 < tip
    ax.figure.draw_without_rendering()
    along, across = (
        np.diff(ax.transData.transform(e), axis=0)[0] for e in (line[[0, -1]], [arrow.xyann, arrow.xy])
    )
    assert abs(along @ across) < 1e-4 * np.linalg.norm(along) * np.linalg.norm(across)


def test_margins_pass_through_the_support_rows_and_the_arrow_is_w():
    X, y = sx.logic_gate("and")
    model = sx.LinearSVC(loss="hinge", C=np.inf).fit(X, y)
    ax = sx.plot.data_space(model, X, y)
    assert set(points(ax, "margin").sum(axis=1).round(4)) == {1, 2}
    (arrow,) = drawn(ax, "normal")
    step = np.subtract(arrow.xy, arrow.xyann)
    assert step / np.linalg.norm(step) == pytest.approx([0.5**0.5] * 2)


@pytest.mark.parametrize("model", [sx.QuadraticDiscriminantAnalysis(), sx.LogisticRegression(basis="poly:2")])
def test_curved_boundaries_have_score_zero(pair, model):
    X, y = pair[0], pair[1] == "Chinstrap"
    line = points(sx.plot.data_space(model.fit(X, y), X, y), "boundary")
    assert np.abs(model.decision_function(line)).max() < 2e-3
    assert np.linalg.svd(line - line.mean(axis=0))[1][1] > 1


FITS = {
    "softmax": lambda X, y: sx.LogisticRegression().fit(X, y),
    "costs": lambda X, y: sx.LogisticRegression().fit(X, y).with_costs({"Chinstrap": 200}),
    "threshold": lambda X, y: sx.LogisticRegression().fit(X, y).with_threshold(0.01, positive="Gentoo"),
    "prior": lambda X, y: sx.QuadraticDiscriminantAnalysis().fit(X, y).with_prior({"Adelie": 0.001}),
    "votes": lambda X, y: sx.OneVsOne(sx.LeastSquaresClassifier()).fit(X, y),
    "binary": lambda X, y: sx.ProbitRegression().fit(X, y == "Adelie").with_threshold(0.999),
    "constant": lambda X, y: sx.LogisticRegression().fit(X, y == "Adelie").with_threshold(0),
}


@pytest.mark.parametrize("name", FITS)
def test_regions_are_the_predictions(pair, name):
    X, y = pair
    model = FITS[name](X, y)
    ax = sx.plot.data_space(model, X, y if len(model.classes_) == 3 else y == "Adelie")
    places = anywhere(ax)
    for k, label in enumerate(model.classes_):
        assert (covers(ax, f"region-{k}", places) != (model.predict(places) == label)).sum() <= 3


def test_a_slice_holds_the_other_columns_at_their_means(penguins):
    X, y = penguins.select("sex", "body_mass_g", "year", "bill_length_mm"), penguins["species"] == "Adelie"
    model = sx.LogisticRegression(missing="indicate").fit(X, y)
    ax = sx.plot.data_space(model, X, y, ["bill_length_mm", 1])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("bill_length_mm", "body_mass_g")
    assert "2 rows with a missing cell left out" in notes(ax)
    assert len(points(ax, "rows-0")) + len(points(ax, "rows-1")) == 342
    for bill, mass in points(ax, "boundary")[::100]:
        moved = {
            "sex": X["sex"].to_list(),
            "year": X["year"],
            "bill_length_mm": [bill] * 344,
            "body_mass_g": [mass] * 344,
        }
        assert model.decision_function(moved).mean() == pytest.approx(0, abs=1e-7)


def test_fishers_projection_is_scikit_learns_and_loses_nothing_of_lda(penguins):
    complete = penguins.drop_nulls()
    X, y = complete[:, 2:6].to_numpy(), complete["species"].to_numpy()
    ax = sx.plot.data_space(sx.LinearDiscriminantAnalysis().fit(X, y), X, y)
    ours = np.vstack([points(ax, f"rows-{k}") for k in range(3)])
    theirs = LinearDiscriminantAnalysis().fit_transform(X, y)[y.argsort(kind="stable")]
    assert all(abs(np.corrcoef(a, b)[0, 1]) > 1 - 1e-8 for a, b in zip(ours.T, theirs.T, strict=True))
    assert notes(ax) == "Fisher's projection of 4 terms. 100% of rows lie in the region of their prediction."


def test_one_column():
    X, y = [[0], [1], [2], [3], [7]], [0, 1, 0, 1, 1]
    model = sx.LogisticRegression().fit(X, y)
    ax = sx.plot.data_space(model, X, y)
    assert model.decision_function(points(ax, "boundary")[:, :1]) == pytest.approx(0, abs=1e-9)
    curve = points(ax, "curve-1")
    assert np.allclose(model.predict_proba(curve[:, :1])[:, 1], curve[:, 1])


def test_many_rows_are_thinned_but_a_rare_class_stays():
    X = np.random.default_rng(0).standard_normal((50_000, 2))
    y = np.arange(50_000) < 7
    ax = sx.plot.data_space(sx.LinearDiscriminantAnalysis().fit(X, y), X, y)
    assert np.array_equal(points(ax, "rows-1"), X[:7])
    assert "4,006 of 50,000 rows are drawn. Rare classes are over-represented." in notes(ax)


def test_wide_sparse_rows_need_columns():
    X, y = sp.random_array((60, 3000), density=0.2, rng=0, format="csr"), np.arange(60) % 2
    model = sx.LogisticRegression().fit(X, y)
    with pytest.raises(sx.InputError, match="Choose two numeric columns"):
        sx.plot.data_space(model, X, y)
    assert np.array_equal(
        points(sx.plot.data_space(model, X, y, [5, 9]), "rows-0"), X.toarray()[::2][:, [5, 9]]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["age", "city"]}, "'city' is not one. Choose from 'age'"),
        ({"columns": ["age", "age"]}, "two different"),
        ({"projection": "pca"}, "projection='fisher'"),
        ({"probabilities": [90]}, "between 0 and 1"),
        ({"ax": "left"}, "one Matplotlib Axes"),
    ],
)
def test_bad_options(options, message):
    X, y = {"age": [1, 2, 3, 4, 5, 6], "city": list("abbaab")}, [0, 0, 1, 0, 1, 1]
    with pytest.raises(sx.InputError, match=message):
        sx.plot.data_space(sx.LogisticRegression().fit(X, y), X, y, **options)
