import numpy as np
import pytest
from matplotlib.path import Path
from scipy.stats import chi2, norm

import separatrix as sx
from tests.plot.reading import anywhere, covers, drawn, notes, points


def separable(seed, rows, columns):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    z = X @ rng.standard_normal(columns)
    z = (z - np.median(z)) / z.std()
    return X[np.abs(z) > 0.3], (z > 0)[np.abs(z) > 0.3].astype(int)


@pytest.mark.parametrize(
    "data", [sx.logic_gate("not"), sx.logic_gate("and"), *(separable(s, 200, 1 + s % 2) for s in range(4))]
)
def test_the_shaded_region_is_exactly_where_every_row_is_right(data):
    X, y = data
    model = sx.Perceptron(condition=False, shuffle=False).fit(X, y)
    ax = sx.plot.weight_space(X, y, model)
    A = np.c_[np.ones(len(X)), X] * (2 * y[:, None] - 1)

    def margins(places):
        weights = places if X.shape[1] == 1 else np.c_[np.full(len(places), model.intercept_[0]), places]
        return (weights @ A.T).min(axis=1)

    region, places = points(ax, "feasible"), anywhere(ax)
    assert margins(region).min() > -1e-9
    assert np.array_equal(Path(region).contains_points(places), margins(places) > 0)
    assert Path(region).contains_points(points(ax, "end")).all()
    steps = [step.weights[0, -2:] for step in model.result_.history]
    assert np.allclose(points(ax, "path")[:-1], steps)


def test_an_empty_slice_is_told_from_no_solution():
    xor, wrong_side = (
        sx.plot.weight_space(*sx.logic_gate("xor")),
        sx.plot.weight_space(*sx.logic_gate("and"), bias=1),
    )
    assert not drawn(xor, "feasible") + drawn(wrong_side, "feasible")
    assert "No weights get every row right" in notes(xor)
    assert "outside this view" in notes(wrong_side)


def test_xors_hulls_cross_in_the_middle():
    assert points(sx.plot.hulls(*sx.logic_gate("xor")), "common") == pytest.approx(np.array([[0.5, 0.5]]))


@pytest.mark.parametrize("seed", range(3))
def test_hulls_hold_their_rows_and_the_common_point(seed):
    X, y = np.random.default_rng(seed).standard_normal((80, 2)), np.arange(80) % 2
    ax = sx.plot.hulls(X, y)
    for k in (0, 1):
        ring = points(ax, f"hull-{k}")
        inside = np.vstack([X[y == k], points(ax, "common")])
        edges, spokes = np.diff(ring, axis=0), inside[:, None] - ring[:-1]
        assert (edges[:, 0] * spokes[..., 1] - edges[:, 1] * spokes[..., 0]).min() > -1e-9


def test_hulls_that_are_apart_get_a_line_between():
    X, y = separable(1, 200, 2)
    start, end = points(sx.plot.hulls(X, y), "boundary")
    side = (X - start) @ ((end - start)[::-1] * (1, -1)) > 0
    assert (side == y).all() or (side != y).all()


def test_the_drawn_plane_parts_lifted_xor(monkeypatch):
    from mpl_toolkits.mplot3d import art3d

    sheets, original = [], art3d.Poly3DCollection.set_verts
    monkeypatch.setattr(
        art3d.Poly3DCollection,
        "set_verts",
        lambda s, v, *a, **k: (sheets.append(v[0]), original(s, v, *a, **k)),
    )
    X, y = sx.logic_gate("xor")
    (sheet,) = drawn(sx.plot.lifted(X, y), "plane")
    corners = sheets[-1]
    _, sizes, axes = np.linalg.svd(corners - corners[0])
    side = (np.c_[X, X.prod(axis=1)] - corners[0]) @ axes[2] > 0
    assert sheet.get_visible()
    assert sizes[2] < 1e-9
    assert (side == y).all() or (side != y).all()


def test_hatching_is_where_the_schemes_are_ambiguous():
    centres, spreads = [(-1, 2), (-2, -4), (0, -3)], [(0.3, 0.3), (1, 0.3), (0.3, 0.3)]
    X = np.random.default_rng(0).normal(centres, spreads, (60, 3, 2)).reshape(-1, 2)
    y = np.tile([0, 1, 2], 60)
    *voting, softmax = sx.plot.multiclass(X, y)
    for ax, scheme in zip(voting, (sx.OneVsRest, sx.OneVsOne), strict=True):
        places = anywhere(ax, 20_000)
        unsure = scheme(sx.LogisticRegression(standardize=True)).fit(X, y).ambiguous(places)
        assert (covers(ax, "ambiguous", places) != unsure).sum() < 0.1 * unsure.sum()
    assert not drawn(softmax, "ambiguous")


def test_ellipses_hold_what_they_claim(pair):
    X, y = pair
    ax = sx.plot.gaussians(sx.QuadraticDiscriminantAnalysis().fit(X, y), samples=3000)
    for k, label in enumerate(np.unique(y)):
        own = X[y == label]
        for line, mass in zip(drawn(ax, f"ellipse-{k}"), (0.5, 0.95), strict=True):
            away = line.get_xydata() - own.mean(axis=0)
            assert np.allclose(
                (away @ np.linalg.inv(np.cov(own.T, bias=True)) * away).sum(axis=1), chi2.ppf(mass, 2)
            )
            inside = Path(line.get_xydata()).contains_points(points(ax, f"rows-{k}"))
            assert inside.mean() == pytest.approx(mass, abs=0.06)


def test_one_column_of_gaussians(pair):
    X, y = pair
    x, density = points(sx.plot.gaussians(sx.QuadraticDiscriminantAnalysis().fit(X, y), 1), "density-0").T
    assert np.allclose(density, norm.pdf(x, X[y == "Adelie", 1].mean(), X[y == "Adelie", 1].std()))


def test_losses_and_their_gradients():
    values, slopes = sx.plot.losses("cross_entropy")
    z, loss = points(values, "curve").T
    assert np.allclose(loss, np.log1p(np.exp(-z)))
    assert np.allclose(points(slopes, "curve")[1:-1, 1], np.gradient(loss, z)[1:-1], atol=1e-5)


def test_convergence_is_measured_from_the_optimum(pair):
    X, y = pair[0], pair[1] == "Adelie"
    best = sx.LogisticRegression().fit(X, y).result_.objective
    model = sx.LogisticRegression(solver="sgd", random_state=0).fit(X, y)
    objectives = np.array([step.objective for step in model.result_.history])
    assert np.allclose(points(sx.plot.convergence(model), "curve")[:, 1], objectives / best - 1, rtol=1e-3)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda X, y: sx.plot.weight_space(X, y), "two classes, not 3"),
        (lambda X, y: sx.plot.lifted(X, y), "two classes, not 3"),
        (lambda X, y: sx.plot.multiclass(X, y == "Adelie"), "3 to 30 classes"),
        (lambda X, y: sx.plot.hulls(X[:, :1], y), "two numeric columns"),
        (lambda X, y: sx.plot.hulls(X, y[1:]), "one label a row"),
        (lambda X, y: sx.plot.gaussians(sx.LogisticRegression().fit(X, y)), "does not model the columns"),
        (lambda X, y: sx.plot.convergence(sx.LinearDiscriminantAnalysis().fit(X, y)), "took no steps"),
        (lambda X, y: sx.plot.losses("hinje"), "'hinge'"),
    ],
)
def test_refusals(pair, draw, message):
    with pytest.raises(sx.InputError, match=message):
        draw(*pair)
