"""At the loosest default gap, probabilities are still the optimum's to 1e-4."""

import numpy as np
import pytest
import scipy.sparse as sp

import separatrix as sx
from benchmarks.draws import draw


@pytest.mark.parametrize("spread", [0, 2.5], ids=["even", "uneven"])
@pytest.mark.parametrize(
    ("estimator", "classes"),
    [(sx.LogisticRegression, 2), (sx.LogisticRegression, 3), (sx.ProbitRegression, 2)],
)
def test_rare_words_and_light_rows(estimator, classes, spread, monkeypatch):
    monkeypatch.setattr("separatrix.learners.smooth.default_tolerance", lambda objective: 1e-6)
    random, rows, words = np.random.default_rng(0), 3000, 4200
    chances = 1 / np.arange(1, words + 1)
    used = random.choice(words, 10 * rows, p=chances / chances.sum())
    X = sp.csr_array((np.ones(len(used)), (np.arange(len(used)) // 10, used)), (rows, words))
    y = (X @ random.normal(size=(words, classes)) / 2 + random.gumbel(size=(rows, classes))).argmax(axis=1)
    weights = random.lognormal(0, spread, rows)
    default, exact = (estimator(tol=tol).fit(X, y, weights) for tol in (None, 1e-15))
    assert np.abs(default.predict_proba(X) - exact.predict_proba(X)).max() < 1e-4
    assert default.result_.passes < exact.result_.passes


@pytest.mark.parametrize("solver", ["auto", "newton-cg"])
def test_long_texts(solver):
    problem = draw(1, 20)
    X, y = problem.data()
    default, exact = (sx.LogisticRegression(C=problem.C, solver=solver, tol=tol) for tol in (None, 1e-14))
    assert np.abs(default.fit(X, y).predict_proba(X) - exact.fit(X, y).predict_proba(X)).max() < 1e-4
