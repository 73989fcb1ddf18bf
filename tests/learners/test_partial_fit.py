import copy
import pickle

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.metrics import log_loss

import separatrix as sx
from separatrix.model.model import model_of


def test_only_sgd_offers_it():
    assert not hasattr(sx.LogisticRegression(), "partial_fit")
    assert hasattr(sx.LogisticRegression(solver="sgd"), "partial_fit")


def test_a_given_rate_takes_the_textbook_step_on_each_row(draw):
    X, y = draw(rows=20)
    model, w = sx.LogisticRegression(C=np.inf, solver="sgd", learning_rate=0.1), np.zeros(4)
    for x, t in zip(X, y, strict=True):
        model.partial_fit([x], [t], classes=[0, 1])
        w -= 0.1 * (expit(w @ [1, *x]) - t) * np.array([1, *x])
    np.testing.assert_allclose([*model.intercept_, *model.coef_[0]], w)
    assert not model.result_.converged
    np.testing.assert_allclose(model.training_prior_, np.bincount(y) / 20)


@pytest.mark.parametrize(
    ("classes", "rows", "part"), [(2, 4000, 200), (3, 4000, 200), (2, 300, 1), (3, 400, 4)]
)
@pytest.mark.parametrize("estimator", [sx.LogisticRegression, sx.ProbitRegression])
def test_one_sweep_over_raw_units_comes_close_to_the_whole_fit(draw, estimator, classes, rows, part):
    X, y = draw(classes, rows)
    X = X * [1e4, 1, 0.3] + [1.7e9, 0, 0]
    model = estimator(solver="sgd", random_state=0)
    for first in range(0, rows, part):
        model.partial_fit(X[first : first + part], y[first : first + part], classes=range(classes))
    best = log_loss(y, estimator().fit(X, y).predict_proba(X))
    assert log_loss(y, model.predict_proba(X)) < best * (1.02 if rows > 1000 else 1.1)


@pytest.mark.parametrize("standardize", [False, True])
def test_all_parts_share_one_penalty(draw, standardize):
    X, y = draw(rows=4000)
    X, options = X * [3, 1, 0.5], {"C": 0.002, "standardize": standardize}
    model = sx.LogisticRegression(solver="sgd", random_state=0, **options)
    for part in np.split(np.arange(4000), 20):
        model.partial_fit(X[part], y[part], classes=[0, 1])
    np.testing.assert_allclose(model.coef_, sx.LogisticRegression(**options).fit(X, y).coef_, atol=0.08)


def test_a_loaded_model_goes_on_from_its_weights(draw, tmp_path):
    X, y = draw(rows=1000)
    frame = pl.DataFrame({"size": X[:, 0] + 100, "kind": np.where(X[:, 1] > 0, "a", "b")})
    model = sx.LogisticRegression(solver="sgd", random_state=0).fit(frame, y)
    model.save(tmp_path / "model.json")
    loaded = sx.load(tmp_path / "model.json").partial_fit(frame[:1], y[:1]).partial_fit(frame, y)
    assert (loaded.coef_ != model.coef_).all()
    np.testing.assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame), atol=0.06)


def test_bad_parts_are_refused_and_change_nothing(draw):
    X, y = draw()
    model = sx.LogisticRegression(solver="sgd")
    with pytest.raises(sx.InputError, match="first call"):
        model.partial_fit(X, y)
    before = model.partial_fit(X, y, classes=[0, 1]).coef_.copy()
    for part, message in [
        ((X, y, [0, 1, 2]), "not the same"),
        ((X, y + 1), "not among"),
        ((X[:, :2], y), "features"),
        ((X, y[:5]), "one label a row"),
        ((X * np.nan, y), "NaN"),
    ]:
        with pytest.raises(sx.InputError, match=message):
            model.partial_fit(*part)
    with pytest.raises(sx.InputError, match="Give a dict"):
        model.set_params(class_weight="balanced").partial_fit(X, y)
    np.testing.assert_array_equal(model.coef_, before)


def test_class_weights_are_row_weights_and_a_part_of_no_weight_is_no_part(draw):
    X, y = draw()
    by_class = sx.LogisticRegression(solver="sgd", random_state=0, class_weight={1: 3}).partial_fit(
        X, y, [0, 1]
    )
    by_row = sx.LogisticRegression(solver="sgd", random_state=0).partial_fit(X, y, [0, 1], 1 + 2 * y)
    np.testing.assert_array_equal(by_class.coef_, by_row.partial_fit(X, y, sample_weight=0 * y).coef_)


def test_divergence_is_reported(draw):
    model = sx.LossClassifier("squared", solver="sgd", learning_rate=1.0, random_state=0)
    X, y = draw()
    with pytest.warns(sx.ConvergenceWarning, match="overshoots"):
        model.partial_fit(100 * X, y, classes=[0, 1])
    assert model.result_.status == "diverged"


@pytest.mark.parametrize("kind", [sx.LogisticRegression, sx.ProbitRegression])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_prior_and_a_threshold_stay(kind, classes, draw, tmp_path):
    X, y = draw(rows=60)[0], np.arange(60) % classes

    def decided(model):
        return model.with_prior({1: 0.05}).with_threshold(0.3, positive=1)

    def reloaded(model):
        model.save(tmp_path / "model.json")
        return sx.load(tmp_path / "model.json")

    first = kind(solver="sgd", random_state=0).partial_fit(X[:30], y[:30], classes=range(classes))
    before = reloaded(decided(first)).partial_fit(X[30:], y[30:])
    after = decided(reloaded(first).partial_fit(X[30:], y[30:]))
    np.testing.assert_allclose(before.predict_proba(X), after.predict_proba(X))
    assert before.threshold_ == 0.3


def word_counts(classes, rows=1500, width=1200):
    rng = np.random.default_rng(classes)
    words = np.minimum(rng.zipf(1.3, (rows, 8)), width) - 1
    X = sp.csr_array((np.full(words.size, 0.4), words.ravel(), 8 * np.arange(rows + 1)), (rows, width))
    return X, (X @ rng.normal(0, 2, (width, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)


@pytest.mark.parametrize(
    ("estimator", "classes", "options"),
    [
        (sx.LogisticRegression, 2, {}),
        (sx.LogisticRegression, 3, {"fit_intercept": False}),
        (sx.ProbitRegression, 3, {}),
        (sx.LinearSVC, 2, {"C": 0.1}),
    ],
)
def test_wide_sparse_parts_come_close_to_the_whole_fit(estimator, classes, options, tmp_path):
    X, y = word_counts(classes)
    model, whole = estimator(solver="sgd", **options), estimator(**options).fit(X, y)
    for first, stop in [(0, 1), (1, 2), *((at, at + 150) for at in range(2, 1500, 150))]:
        model.partial_fit(X[first:stop], y[first:stop], classes=range(classes))
        if first == 752:
            model.save(tmp_path / "model.json")
            model = sx.load(tmp_path / "model.json")
    ours, best = model.decision_function(X), whole.decision_function(X)
    assert np.std(ours - best) < 0.3 * np.std(best)
    assert model.score(X, y) > whole.score(X, y) - 0.02
    np.testing.assert_allclose(model._fitted.term_means, X.mean(axis=0))
    assert not model.coef_[:, X.sum(axis=0) == 0].any()


def test_a_large_part_sorted_by_class_is_learned_as_well_in_shares(monkeypatch):
    X, y = word_counts(5)
    X, y = X[np.argsort(y)], np.sort(y)
    whole = sx.LogisticRegression().fit(X, y)
    monkeypatch.setattr("separatrix.learners.online._MOST_SCORES", 2000)
    model = sx.LogisticRegression(solver="sgd").partial_fit(X, y, classes=range(5))
    ours, best = model.decision_function(X), whole.decision_function(X)
    assert np.std(ours - best) < 0.3 * np.std(best)
    np.testing.assert_allclose(model._fitted.term_means, X.mean(axis=0))


@pytest.mark.parametrize("weight", [0.01, 100])
def test_a_loaded_model_knows_what_its_rows_weighed(weight, tmp_path):
    X, y = word_counts(2, 400)

    def resumed(weight):
        model, weights = sx.LogisticRegression(solver="sgd", C=1 / weight), np.full(200, weight)
        model.partial_fit(X[:200], y[:200], [0, 1], weights).save(tmp_path / "model.json")
        return sx.load(tmp_path / "model.json").partial_fit(X[200:], y[200:], sample_weight=weights)

    model = resumed(weight)
    np.testing.assert_allclose(model.training_prior_, np.bincount(y) / 400)
    np.testing.assert_allclose(model.predict_proba(X), resumed(1).predict_proba(X), atol=0.03)


def test_a_number_beside_words_may_have_any_origin_and_unit(tmp_path):
    X, y = word_counts(2, 600)
    texts = [" ".join(f"w{word} u{row} v{row}" for word in X[[row]].indices) for row in range(600)]
    number, options = y + np.random.default_rng(0).normal(size=600), {"text": ["note"], "C": 10}

    def scores(origin, unit):
        frame = pl.DataFrame({"note": texts, "number": origin + unit * number})
        model = sx.LogisticRegression(solver="sgd", **options).partial_fit(frame[:400], y[:400], [0, 1])
        model.save(tmp_path / "model.json")
        model = sx.load(tmp_path / "model.json").partial_fit(frame[400:], y[400:])
        assert model._fitted.term_means[-1] == pytest.approx(frame["number"].mean(), rel=1e-12)
        return model.decision_function(frame)

    usual = scores(0, 10)
    assert np.mean((usual > 0) == y) > 0.9
    for origin, unit in (900, 10), (5e4, 2e4), (1.7e9, 100):
        np.testing.assert_allclose(scores(origin, unit), usual, atol=0.02)


def test_a_part_without_words_moves_the_intercept():
    X, y = word_counts(2, 100)
    model = sx.LogisticRegression(solver="sgd").partial_fit(X, y, classes=[0, 1])
    coefficients, intercept = model.coef_, model.intercept_
    model.partial_fit(sp.csr_array((5, X.shape[1])), [1] * 5)
    np.testing.assert_array_equal(model.coef_[:, 1:], coefficients[:, 1:])
    assert model.intercept_ > intercept


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "twin_of",
    [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), lambda m: m.with_positive(1)],
)
def test_a_copy_between_wide_parts_goes_its_own_way(classes, twin_of):
    X, y = word_counts(classes, 300)

    def after(model, *parts):
        for part in parts:
            model.partial_fit(X[part::4], y[part::4], classes=range(classes))
        return model

    model = after(sx.LogisticRegression(solver="sgd"), 0, 1)
    twin, held = twin_of(model), model._fitted
    after(model, 2)
    for each, parts in [(model, (0, 1, 2)), (held, (0, 1)), (after(twin, 3), (0, 1, 3))]:
        found, alone = model_of(each), after(sx.LogisticRegression(solver="sgd"), *parts)._fitted
        np.testing.assert_allclose(found.scores(X), alone.scores(X), atol=1e-9)
        np.testing.assert_allclose(found.term_means, alone.term_means, atol=1e-12)
        assert found.rows == 75 * len(parts)


@pytest.mark.parametrize(
    ("classes", "options"),
    [(3, {}), (11, {"fit_intercept": False}), (2, {"fit_intercept": False, "C": 100}), (2, {"offset": 0})],
    ids=str,
)
@pytest.mark.parametrize("estimator", [sx.LogisticRegression, sx.ProbitRegression])
def test_wide_parts_give_the_same_weights_in_the_kernel(estimator, classes, options, monkeypatch):
    X, y = word_counts(classes, 300)
    weights = np.random.default_rng(0).integers(3, size=300)
    if "offset" in options:
        texts = [
            " ".join(f"w{word} u{row} v{row} x{row} y{row}" for word in X[[row]].indices)
            for row in range(300)
        ]
        X, options = pl.DataFrame({"shift": y - 3.0, "note": texts}), {"offset": "shift", "text": ["note"]}

    def learned():
        model = estimator(solver="sgd", **options).partial_fit(X, y, np.unique(y))
        return model.partial_fit(X, y, sample_weight=weights).partial_fit(X[:9], y[:9])

    twin = learned()
    monkeypatch.setattr("separatrix.training.problem.COMPILE_ABOVE", 0)
    model = learned()
    np.testing.assert_allclose(model.decision_function(X), twin.decision_function(X), atol=1e-7)
    assert model.result_.objective == pytest.approx(twin.result_.objective)


def test_wide_parts_heed_edits_and_outlast_a_refusal():
    X, y = word_counts(2, 200)
    model = sx.LogisticRegression(solver="sgd").partial_fit(X[:100], y[:100], classes=[0, 1])
    absent = np.flatnonzero(X.sum(axis=0) == 0)[-1]
    model.coef_[0, absent] = 7
    model.partial_fit(X[100:], y[100:])
    with pytest.raises(sx.InputError, match="NaN"):
        model.partial_fit(X * np.nan, y)
    assert model.coef_[0, absent] == 7
    assert model.set_params(C=0.5).partial_fit(X, y)._fitted.settings["C"] == 0.5
    assert model.set_params(batch_size=50).partial_fit(X, y)._fitted.rows == 600
