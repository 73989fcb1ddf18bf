"""Work with no tolerance to choose: the closed-form fits on ``tall``, and predicting one row."""

from functools import partial

import numpy as np

import separatrix as sx
from benchmarks import problems, workloads
from benchmarks.measure import best_of, isolated
from benchmarks.results import OURS, Result, Target, Timing

ORDER = 20


def _peer(model, solver):
    from sklearn import discriminant_analysis
    from sklearn.linear_model import RidgeClassifier

    if model == "LeastSquaresClassifier":
        return RidgeClassifier(alpha=0, solver=solver)
    return getattr(discriminant_analysis, model)(solver=solver)


def _time_fit(model, solver=None):
    """Ours, or scikit-learn's with this solver; and its predictions for some of the rows."""
    X, y = problems.tall()
    estimator = _peer(model, solver) if solver else getattr(sx, model)()
    seconds, memory, _ = best_of(partial(estimator.fit, X, y), always_warm=not solver)
    who = f"scikit-learn {solver}" if solver else OURS
    return Timing(who, seconds, memory=memory), estimator.predict(X[::20])


def _gram_seconds():
    X, _ = problems.tall()
    return best_of(lambda: X.T @ X)[0]


def closed_form(title, model, solvers, options):
    ours, predictions = isolated(_time_fit, model)
    result = Result(
        title, ours, targets=[Target("time over XᵀX's", ours.seconds / isolated(_gram_seconds), 2)]
    )
    if not options.ours_only:
        runs = [isolated(_time_fit, model, solver) for solver in solvers]
        result.peers = [timing for timing, _ in runs]
        differing = max(float(np.mean(theirs != predictions)) for _, theirs in runs)
        result.targets.append(Target("predictions that differ", differing, 1e-4, style="{:.2%}"))
    return result


def _time_prediction(who):
    from sklearn.linear_model import LogisticRegression

    X, y = workloads.tall(500, 10)
    model = (sx.LogisticRegression() if who == OURS else LogisticRegression()).fit(X, y)
    row, calls = X[:1], 100
    return Timing(who, best_of(lambda: [model.predict(row) for _ in range(calls)])[0] / calls)


def one_row(options):
    result = Result("predicting one row of 10 columns", isolated(_time_prediction, OURS))
    if not options.ours_only:
        result.peers.append(isolated(_time_prediction, "scikit-learn"))
    result.expect_ratio(3)
    return result


WORKLOADS = {
    "tall-lda": partial(closed_form, "LDA", "LinearDiscriminantAnalysis", ("lsqr", "eigen")),
    "tall-qda": partial(closed_form, "QDA", "QuadraticDiscriminantAnalysis", ("eigen", "svd")),
    "tall-least-squares": partial(closed_form, "least squares", "LeastSquaresClassifier", ("cholesky",)),
    "one-row": one_row,
}
