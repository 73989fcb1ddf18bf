import re

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax

import separatrix as sx
from tests.hard_cases import cases
from tests.reference import reference_fit

HARD = {name: rest for name, *rest in cases(n=400)}
falls_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def weights_of(model):
    return np.column_stack([model.intercept_, model.coef_])


@falls_short
@pytest.mark.parametrize("options", [{"solver": "gd"}, {"solver": "sgd", "batch_size": 200}])
@pytest.mark.parametrize("C", [0.5, np.inf])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_given_rate_follows_the_textbook_in_the_users_coordinates(draw, classes, C, options):
    X, y = draw(classes)
    X[:, 0] += 30  # far enough out that the objective is centred inside
    model = sx.LogisticRegression(C=C, learning_rate=0.002, max_iter=25, **options).fit(X, y)
    design, targets = np.column_stack([np.ones(len(X)), X]), np.eye(classes)[y][:, int(classes == 2) :]
    W = np.zeros((targets.shape[1], 4))
    assert len(model.result_.history) == 26
    for entry in model.result_.history:
        np.testing.assert_allclose(entry.weights, W, atol=1e-13)
        last, scores = W, design @ W.T
        predicted = expit(scores) if classes == 2 else softmax(scores, axis=1)
        W = W - 0.002 / len(X) * ((predicted - targets).T @ design + W * [0, 1, 1, 1] / C)
    np.testing.assert_allclose(weights_of(model), last, atol=1e-13)


@falls_short
def test_a_weight_of_two_is_the_row_twice(draw):
    (X, y), counts = draw(), np.arange(200) % 3
    model = sx.LogisticRegression(solver="gd", learning_rate=0.5, max_iter=5)
    repeated = weights_of(model.fit(X.repeat(counts, axis=0), y.repeat(counts)))
    np.testing.assert_allclose(weights_of(model.fit(X, y, counts)), repeated)


@falls_short
@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("name", [name for name in HARD if name != "separated_wide"])
def test_gaps_are_true_and_convergence_is_claimed_only_when_reached(name, solver):
    X, y, weights = HARD[name]
    model = sx.LogisticRegression(solver=solver, random_state=0, max_iter=60 if solver == "sgd" else None)
    result, (_, optimum) = model.fit(X, y, weights).result_, reference_fit(X, y, weights)
    true_gaps = [1 - optimum / entry.objective for entry in result.history]
    np.testing.assert_allclose([entry.gap for entry in result.history], true_gaps, atol=1e-11)
    assert result.converged == (true_gaps[-1] <= {"gd": 1e-10, "sgd": 1e-4}[solver])
    if solver == "gd" or name not in ("one_sentinel_cell", "one_huge_weight", "separated_completely"):
        assert result.converged


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["LogisticRegression", "ProbitRegression", "LossClassifier", "LinearSVC"])
def test_every_solver_reaches_newtons_optimum_on_raw_units(draw, name, classes, solver):
    X, y = draw(classes)
    X = X * [1e4, 1, 0.5] + [1e7, 0, 0]
    options = {"loss": "squared"} if name == "LossClassifier" else {}
    newton = getattr(sx, name)(solver="newton", **options).fit(X, y)
    other = getattr(sx, name)(solver=solver, random_state=0, **options).fit(X, y)
    assert (other.result_.solver, other.result_.converged) == (solver, True)
    assert other.result_.objective == pytest.approx(
        newton.result_.objective, rel=1e-4 if solver == "sgd" else 1e-9
    )


def test_a_crawl_is_not_convergence(draw):
    with pytest.warns(sx.ConvergenceWarning, match="max_iter=50"):
        model = sx.LogisticRegression(solver="gd", learning_rate=1e-14, max_iter=50).fit(*draw())
    assert model.result_.gap > 0.1


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("loss", ["cross_entropy", "squared", "probit", "squared_hinge"])
def test_divergence_names_its_cause_and_a_rate_that_works(draw, loss, solver):
    X, y = draw()
    X[:, 1] *= 1000
    model = sx.LossClassifier(loss, solver=solver, learning_rate=1.0, max_iter=40, random_state=0)
    with pytest.warns(sx.ConvergenceWarning, match="overshoots.*'x1'"):
        model.fit(X, y)
    assert model.result_.status == "diverged"
    rate = float(re.search(r"Use learning_rate=([^,]+),", model.result_.message)[1])
    with pytest.warns(sx.ConvergenceWarning, match="max_iter"):
        history = model.set_params(learning_rate=rate).fit(X, y).result_.history
    assert history[-1].objective < history[0].objective


@pytest.mark.parametrize("rate", [None, 0.5])
def test_descent_on_separated_data_says_so_and_keeps_its_weights(rate):
    X, y = sx.logic_gate("and")
    with pytest.warns(sx.SeparationWarning):
        model = sx.LogisticRegression(C=np.inf, solver="gd", learning_rate=rate, max_iter=200).fit(X, y)
    assert model.result_.status == "separated"
    np.testing.assert_allclose(weights_of(model), model.result_.history[-1].weights)
    np.testing.assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("solver", ["newton", "gd", "sgd"])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_solver_starts_where_it_is_told(draw, classes, solver):
    X, y = draw(classes)
    best = sx.ProbitRegression().fit(X + 50, y)
    model = sx.ProbitRegression(solver=solver, random_state=0, warm_start=True)
    model.fit(X + 50, y, coef_init=-3 * best.coef_, intercept_init=-3 * best.intercept_)
    np.testing.assert_allclose(model.result_.history[0].weights, -3 * weights_of(best))
    assert model.result_.objective == pytest.approx(best.result_.objective, rel=1e-4)
    with pytest.raises(sx.InputError, match="shape of coef_"):
        model.fit(X, y, coef_init=[1, 2])


def test_sgd_is_seeded_and_indifferent_to_storage(draw):
    X, y = draw()

    def fit(X, seed):
        return sx.LogisticRegression(solver="sgd", random_state=seed).fit(X, y).coef_

    np.testing.assert_array_equal(fit(X, 1), fit(X, 1))
    np.testing.assert_allclose(fit(sp.csr_array(X), 1), fit(X, 1))
    assert (fit(X, 1) != fit(X, 2)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 0.1}, "has no learning_rate"),
        ({"solver": "gd", "batch_size": 8}, "has no batch_size"),
        ({"solver": "gd", "learning_rate": 0}, "positive"),
        ({"solver": "sgd", "batch_size": 0}, "1 or more"),
        ({"solver": "sgd", "random_state": "seed"}, "random_state"),
        ({"solver": "sgd", "l1_ratio": 1}, "L1"),
        ({"solver": "gd", "firth": True}, "Firth|firth"),
    ],
)
def test_options_of_another_solver_are_refused(draw, options, message):
    with pytest.raises(sx.InputError, match=message):
        sx.LogisticRegression(**options).fit(*draw())


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_a_bad_cell_is_located(draw, solver):
    X, y = draw()
    X[7, 1] = np.nan
    with pytest.raises(sx.InputError, match="row 7"):
        sx.LogisticRegression(solver=solver).fit(X, y)
