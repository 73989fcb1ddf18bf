import inspect
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import Perceptron as PeerPerceptron

import separatrix as sx
from separatrix.learners.fit import fit
from separatrix.learners.perceptron import PerceptronLearner
from separatrix.optimize import perceptron
from tests.hard_cases import cases

VARIANTS = pytest.mark.parametrize("variant", ["plain", "averaged", "pocket"])


def overlapping(classes=2, rows=120):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3)) * (rng.random((rows, 3)) < [1, 1, 0.3])
    return X, np.digitize(X.sum(axis=1) + rng.standard_normal(rows), [0, 1][: classes - 1])


def unconverged(X, y, **options):
    with pytest.warns(sx.ConvergenceWarning, match="training rows are wrong"):
        return sx.Perceptron(**options).fit(X, y)


@VARIANTS
def test_raw_penguins(variant, penguins_csv):
    table = pl.read_csv(penguins_csv, null_values="NA").drop_nulls()
    X, y = table.drop("species", "island", "sex"), table["species"] == "Gentoo"
    assert sx.Perceptron(variant=variant).fit(X, y).score(X, y) == 1
    X, y = table.drop("species"), table["species"]
    assert sx.Perceptron(variant=variant).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "name", ["unix_seconds", "mixed_units", "one_sentinel_cell", "signal_in_a_tiny_difference"]
)
def test_a_thin_margin_in_awkward_units(name):
    data = {case[0]: case[1:3] for case in cases(n=500)}
    X, y = data[name][0].copy(), data["separated_completely"][1]
    X[X == 999_999_999] *= 2 * y[(X == 999_999_999).any(axis=1)] - 1
    assert sx.Perceptron().fit(X, y).score(X, y) == 1


@VARIANTS
def test_the_thin_margin_of_breast_cancer(variant):
    X, y = load_breast_cancer(return_X_y=True)
    assert sx.Perceptron(variant=variant).fit(X, y).score(X, y) == 1


def test_a_thin_margin_among_too_many_columns_to_whiten(monkeypatch):
    monkeypatch.setattr(perceptron, "_MOST_RESHAPED", 0)
    X = overlapping(rows=1500)[0]
    y = X.sum(axis=1) > 0.3
    model = sx.Perceptron(n_iter_no_change=3).fit(X, y)
    assert model.score(X, y) == 1
    monkeypatch.setattr("separatrix.learners.perceptron._MOST_FOCUSES", 0)
    unconverged(X, y, n_iter_no_change=3)


def test_three_raw_classes():
    X, y = load_wine(return_X_y=True)
    assert sx.Perceptron().fit(X, y).score(X, y) == 1


def test_without_conditioning_it_is_scikit_learns_update():
    X, y = overlapping()
    options = {"shuffle": False, "max_iter": 7, "tol": None, "eta0": 0.5}
    ours, peer = unconverged(X, y, condition=False, **options), PeerPerceptron(**options).fit(X, y)
    assert ours.coef_ == pytest.approx(peer.coef_)
    assert ours.intercept_ == pytest.approx(peer.intercept_)


@pytest.mark.parametrize("variant", ["plain", "averaged"])
def test_multiclass_follows_the_textbook(variant):
    X, y = overlapping(3)
    weights, path, mistakes = np.zeros((3, 4)), [], []
    for row, own in list(zip(np.column_stack([np.ones(len(y)), X]), y, strict=True)) * 3:
        scores = weights @ row
        rival = np.where(np.arange(3) == own, -np.inf, scores).argmax()
        mistakes.append(scores[own] <= scores[rival])
        weights[own] += mistakes[-1] * row
        weights[rival] -= mistakes[-1] * row
        path.append(weights.copy())
    model = unconverged(X, y, variant=variant, condition=False, shuffle=False, max_iter=3)
    expected = weights if variant == "plain" else np.mean(path, axis=0)
    assert np.column_stack([model.intercept_, model.coef_]) == pytest.approx(expected)
    history = model.result_.history[1:]
    assert [entry.objective for entry in history] == np.reshape(mistakes, (3, -1)).sum(axis=1).tolist()
    assert history[0].weights == pytest.approx(path[len(y) - 1])


@VARIANTS
def test_it_reports_the_errors_of_the_model_it_returns(variant):
    X, y = overlapping()
    model = unconverged(X, y, variant=variant)
    assert model.result_.objective == (model.predict(X) != y).sum() > 0
    assert not model.result_.converged


def test_the_pocket_is_no_worse_than_any_epoch():
    X, y = overlapping()
    result = unconverged(X, y, variant="pocket").result_
    errors = [((entry.weights[0, 0] + X @ entry.weights[0, 1:] > 0) != y).sum() for entry in result.history]
    assert result.objective <= min(errors) < errors[-1]


@pytest.mark.parametrize("classes", [2, 3])
def test_storage_and_compilation_change_nothing(classes, monkeypatch):
    X, y = overlapping(classes)
    options = {"variant": "pocket", "max_iter": 30}
    expected = unconverged(X, y, **options).coef_
    assert unconverged(sp.csr_array(X), y, **options).coef_ == pytest.approx(expected)
    assert unconverged(X, y, random_state=1, **options).coef_ != pytest.approx(expected)
    for limit in (0, 25 * (2 * classes - 3) * 1600):  # compiled from the start, then only near the end
        monkeypatch.setattr(perceptron, "_MOST_INTERPRETED", limit)
        assert unconverged(X, y, **options).coef_ == pytest.approx(expected)


def test_weights_are_refused():
    assert "sample_weight" not in inspect.signature(sx.Perceptron.fit).parameters
    with pytest.raises(sx.InputError, match="no sample weights"):
        fit(PerceptronLearner(), [[0], [1]], [0, 1], [1, 2])


def test_small_fits_load_no_compiler():
    script = (
        "import sys; from separatrix.learners import learner_type\n"
        "from separatrix.learners.fit import fit\n"
        "for name, options in ('perceptron', {}), ('svm', {'loss': 'hinge'}):\n"
        "    fit(learner_type(name)(**options), [[0], [1], [2]], [0, 0, 1])\n"
        "assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
