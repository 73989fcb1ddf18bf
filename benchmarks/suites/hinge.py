"""SVMs by dual descent, beside scikit-learn's. That would penalise an intercept, so neither has one."""

import warnings
from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.cache import cached
from benchmarks.measure import best_of, isolated, time_cap
from benchmarks.results import OURS, Result, Target, Timing
from benchmarks.scoring import ACCURACY

ORDER = 12
PEER = "scikit-learn LinearSVC"
_CAP_SECONDS = 10.0


def few_glosses(count=3000):
    X, y = cached(workloads.glosses)
    rows = np.random.default_rng(0).permutation(len(y))[:count]
    return X[rows][:, np.unique(X[rows].indices)], y[rows]


def _objective(model, X, y):
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    shortfalls = np.maximum(1 - signs * (X @ model.coef_.T), 0)
    loss = np.sum(shortfalls ** (1 if model.loss == "hinge" else 2))
    return float(model.C * loss + np.sum(model.coef_**2) / 2)


def _ours(load, settings):
    """The timing, and a lower bound on the optimum from the duality gap of a tighter fit."""
    import separatrix as sx

    X, y = load()
    seconds, memory, model = best_of(lambda: sx.LinearSVC(**settings).fit(X, y), always_warm=True)
    tight = sx.LinearSVC(tol=min(ACCURACY / 20, model.result_.gap / 2), **settings).fit(X, y)
    optimum = _objective(tight, X, y) * (1 - float(tight.result_.gap))
    return Timing(OURS, seconds, _objective(model, X, y) / optimum - 1, memory, setting="defaults"), optimum


def _peer(load, settings, optimum):
    """Yield a timing at each tolerance until one is enough."""
    from sklearn.svm import LinearSVC

    warnings.simplefilter("ignore")
    X, y = load()
    for tol in 10 ** -np.arange(1, 9, 0.5):
        model = LinearSVC(tol=tol, max_iter=10**6, dual=True, random_state=0, **settings)
        with time_cap(_CAP_SECONDS):
            seconds, memory, _ = best_of(partial(model.fit, X, y), budget=0.5)
        gap = _objective(model, X, y) / optimum - 1
        yield Timing(PEER, seconds, gap, memory, over=gap > ACCURACY, setting=f"tolerance {tol:.2g}")
        if gap <= ACCURACY:
            return


def race(title, load, options, **settings):
    settings["fit_intercept"] = False
    ours, optimum = isolated(_ours, load, settings)
    result = Result(title, ours, targets=[Target("gap", ours.gap, ACCURACY, style="{:.0e}")])
    if not options.ours_only:
        result.peers = isolated(_peer, load, settings, optimum)[-1:] or [
            Timing(PEER, _CAP_SECONDS, over=True)
        ]
        result.expect_ratio(1)
    return result


WORKLOADS = {
    "nouns-hinge": partial(race, "hinge SVM at C = 30", workloads.nouns, loss="hinge", C=30),
    "glosses-svm": partial(race, "squared-hinge SVM, 3,000 texts, 45 classes", few_glosses),
}
