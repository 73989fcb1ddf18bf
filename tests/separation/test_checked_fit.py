"""Unpenalised fits that check themselves."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import separatrix as sx
from separatrix.datasets import MemoryDataset
from separatrix.learners.fit import prepare
from separatrix.learners.likelihood import LogisticLearner
from separatrix.separation import diagnosis
from tests.separation.plain_lp import small_data, verdict


def checked(X, y, start=None, parts=0, **options):
    learner = LogisticLearner(C=np.inf, **options)
    training = prepare(learner, X, y)
    if parts:
        whole, step = training.rows.in_memory(), len(y) // parts + 1
        rows = MemoryDataset([whole.take(slice(at, at + step)) for at in range(0, len(y), step)])
        training = replace(training, rows=rows)
    objective = learner.objective(training)
    return learner.diagnose(training, objective, learner.solve(training, objective, start))


def infinite(fit, reference=0):
    """Shaped like θ: ±1 where the estimate is that infinity, else 0."""
    directions = fit.directions
    if directions.shape[2] > 1:
        directions = directions - directions[:, :, reference, None]
    signs = np.zeros(directions.shape[1:])
    for direction in directions[::-1]:
        signs = np.where(direction != 0, np.sign(direction), signs)
    return signs


def noisy(rows=400, classes=2):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    return X, (X @ rng.standard_normal((3, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def with_pure_flag(X, y):
    return np.column_stack([X, (y == 1) & (np.arange(len(y)) % 20 == 0)])


@pytest.mark.parametrize("seed", range(100, 160))
def test_agrees_with_a_plain_lp(seed):
    X, y = small_data(seed)
    kind, _, columns = verdict(X, y)
    fit = checked(X, y, parts=seed % 3)
    assert (fit.kind, fit.solution.result.status) == (kind, "converged" if kind == "overlap" else "separated")
    if columns is not None:
        assert [f"x{j}" for j in np.flatnonzero(infinite(fit)[:-1].any(axis=1))] == columns


@pytest.mark.parametrize("seed", range(200, 230))
def test_agrees_without_an_intercept(seed):
    X, y = small_data(seed)
    assert checked(X, y, fit_intercept=False).kind == verdict(X, y, intercept=False)[0]


def test_nothing_to_estimate():
    fit = checked([[0.0], [0.0]], [0, 1], fit_intercept=False)
    assert (fit.kind, fit.aliased.tolist()) == ("overlap", [True])


@pytest.mark.parametrize("options", [{}, {"solver": "newton-cg"}, {"max_iter": 2}, {"parts": 5}])
def test_finite_estimates_and_errors_are_those_of_the_other_rows(options):
    X, y = noisy()
    flagged = with_pure_flag(X, y)
    rest = flagged[:, 3] == 0
    peer = sm.Logit(y[rest], sm.add_constant(X[rest], prepend=False)).fit(disp=0, tol=1e-12)
    fit = checked(flagged, y, **options)
    assert infinite(fit)[:, 0].tolist() == [0, 0, 0, 1, 0]
    free = ~fit.held[:, 0]
    assert fit.solution.theta[free, 0] == pytest.approx(peer.params, abs=1e-8)
    covariance = np.linalg.inv(fit.solution.loss_hessian[np.ix_(free, free)])
    assert np.sqrt(covariance.diagonal()) == pytest.approx(peer.bse, rel=1e-6)


def test_a_start_that_saturates_the_rows_hides_nothing():
    X, y = noisy()
    start = np.array([[0], [0], [0], [5000.0], [0]])
    assert checked(with_pure_flag(X, y), y, start).kind == "quasi"


def test_softmax_answers_for_any_reference():
    X, y = noisy(classes=3)
    fit = checked(np.column_stack([X, (y != 1) & (np.arange(400) % 10 == 0)]), y)
    assert [infinite(fit, reference)[3].tolist() for reference in range(3)] == [
        [0, -1, 0],
        [1, 0, 1],
        [0, -1, 0],
    ]
    assert not infinite(fit, 2)[[0, 1, 2, 4]].any()


@pytest.mark.parametrize("sentinel", [1e12, 1e18])
def test_a_sentinel_is_not_separation(sentinel):
    X, y = noisy()
    peer = sm.Logit(y[1:], sm.add_constant(X[1:], prepend=False)).fit(disp=0, tol=1e-12)
    X[0, 0] = sentinel * np.sign(peer.params[0]) * (2 * y[0] - 1)
    assert sx.LogisticRegression(C=np.inf).fit(X, y).coef_[0] == pytest.approx(peer.params[:3], abs=1e-6)


def test_the_ordinary_case_needs_no_search(monkeypatch):
    monkeypatch.delattr(diagnosis, "find_cone")
    monkeypatch.delattr(diagnosis, "find_aliasing")
    assert checked(*noisy()).kind == "overlap"


def test_an_unproved_runaway_is_not_called_separation(monkeypatch):
    monkeypatch.setattr(diagnosis, "find_cone", lambda problem: None)
    monkeypatch.setattr(diagnosis, "read_from_fit", lambda *_: None)
    X, y = noisy()
    fit = checked(with_pure_flag(X, y), y)
    assert (fit.kind, fit.solution.result.status, fit.warning) == ("undetermined", "stalled", "")


@pytest.mark.parametrize("model", ["LogisticRegression", "ProbitRegression"])
def test_the_warning_names_columns_and_remedies(model):
    X, y = noisy()
    with pytest.warns(sx.SeparationWarning, match=r"'x3' rules out.*finite C.*Firth"):
        fitted = getattr(sx, model)(C=np.inf).fit(with_pure_flag(X, y), y)
    assert fitted.predict([[0, 0, 0, 1]]).tolist() == [1]


def test_gradient_descent_keeps_its_path():
    X, y = np.array([[0.0], [1], [2], [3]]), np.array([0, 0, 1, 1])
    learner = LogisticLearner(C=np.inf, solver="gd", max_iter=2)
    training = prepare(learner, X, y)
    plain = learner.solve(training, learner.objective(training), None)
    fit = checked(X, y, solver="gd", max_iter=2)
    assert fit.kind == "complete"
    assert (fit.solution.theta == plain.theta).all()


def test_later_columns_are_the_aliased_ones():
    X, y = noisy()
    wide = np.column_stack([X[:, 0], 1e6 * X[:, 0] + 5, X[:, 1:], np.full(400, 0.1), X[:, 1] - 2 * X[:, 2]])
    fit = checked(wide, y)
    assert fit.dependencies == (("x0", "x1"), ("x4",), ("x2", "x3", "x5"))
    assert np.flatnonzero(fit.aliased).tolist() == [1, 4, 5]
    peer = sm.Logit(y, sm.add_constant(X, prepend=False)).fit(disp=0, tol=1e-12)
    assert fit.solution.theta[[0, 2, 3, 6], 0] == pytest.approx(peer.params, abs=1e-7)
    assert not fit.solution.theta[[1, 4, 5]].any()


def test_nearly_dependent_columns_are_not_aliased():
    X, y = noisy()
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    fit = checked(X, y)
    assert (fit.kind, fit.dependencies) == ("overlap", ())


def test_endometrial_limits(public_data):
    table = pl.read_csv(public_data / "endometrial.csv")
    with pytest.warns(sx.SeparationWarning, match="'NV' rules out a class in 13 rows"):
        model = sx.LogisticRegression(C=np.inf).fit(table.drop("HG"), table["HG"])
    assert [*model.coef_[0, 1:], *model.intercept_] == pytest.approx([-0.04218, -2.90261, 4.30452], abs=6e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("seed", range(4))
def test_the_proofs_from_levels_and_from_a_fit_are_that_of_the_search(link, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    data = {
        "a": rng.choice(list("pqr"), 90),
        "b": rng.choice(list("stu"), 90),
        "x": 1e4 * rng.normal(size=90),
    }
    data["y"] = np.where(
        (data["a"] == "pq"[seed % 2]) & (data["b"] == "st"[seed % 2]), seed // 2, rng.random(90) < 0.5
    )
    found = []
    for absent in (["find_cone"], ["find_cone", "proved_limit"], ["read_from_fit", "proved_limit"]):
        monkeypatch.undo()
        for name in absent:
            monkeypatch.setattr(diagnosis, name, lambda *_: None)
        with pytest.warns(sx.SeparationWarning) as caught:
            rows = sx.glm("y ~ a * b + x", data, link=link).summary().to_dicts()
        found.append(([str(warning.message) for warning in caught], rows))
    assert found[0][0] == found[1][0] == found[2][0]
    for ours, theirs in zip(found[0][1] + found[1][1], found[2][1] * 2, strict=True):
        assert ours["note"] == theirs["note"]
        for key in ("estimate", "std_error"):
            assert ours[key] == (theirs[key] and pytest.approx(theirs[key], rel=1e-6))
