"""Choosing C on ``flights``: 5 folds and 20 values, with the same folds and grid for everyone."""

import warnings
from functools import partial

import numpy as np

import separatrix as sx
from benchmarks.measure import best_of, isolated, once, time_cap
from benchmarks.problems import PROBLEMS
from benchmarks.results import OURS, Result, Target, Timing

ORDER = 25
ACCURACY = 1e-6  # in any of the 100 held-out log losses, which differ along the path by about 1e-5


def _task():
    from sklearn.model_selection import StratifiedKFold

    data = PROBLEMS["flights"].data()
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(data.y, data.y))
    return data, {"Cs": np.logspace(-4, 4, 20), "cv": folds}


def _time_ours():
    """The time includes encoding each fold, which the peers are spared. Also gives the exact scores."""
    data, arguments = _task()
    fit = partial(sx.LogisticRegressionCV(**arguments).fit, data.X, data.y)
    seconds, memory, model = best_of(fit, budget=4, always_warm=True)
    with warnings.catch_warnings(action="ignore", category=sx.DataWarning):
        exact = sx.LogisticRegressionCV(tol=1e-13, **arguments).fit(data.X, data.y).scores_
    return Timing(OURS, seconds, memory=memory), float(np.abs(model.scores_ - exact).max()), exact


def _time_peer(solver, jobs, exact, cap):
    """Yields a timing at each tolerance, until one is accurate or the cap is met."""
    from sklearn.linear_model import LogisticRegressionCV

    data, arguments = _task()
    arguments |= {"l1_ratios": (0.0,), "scoring": "neg_log_loss", "use_legacy_attributes": False}
    matrix = data.matrix
    for tol in (1e-4, 1e-6, 1e-8, 1e-10):
        peer = LogisticRegressionCV(solver=solver, tol=tol, max_iter=100_000, n_jobs=jobs, **arguments)
        with time_cap(cap), warnings.catch_warnings(action="ignore"):
            seconds, memory, _ = once(partial(peer.fit, matrix, data.y))
        is_accurate = bool(np.abs(peer.scores_ - exact).max() <= ACCURACY)
        yield Timing(
            f"scikit-learn {solver}", seconds, memory=memory, over=not is_accurate, setting=f"tol={tol}"
        )
        if is_accurate:
            return


def _time_in_threads(*arguments):
    """Threads, unlike worker processes, end with the time cap."""
    from joblib import parallel_config

    with parallel_config(backend="threading"):
        yield from _time_peer(*arguments)


def path(options):
    ours, error, exact = isolated(_time_ours)
    result = Result("choosing C on flights: 5 folds, 20 values", ours)
    result.targets.append(Target("error in a held-out loss", error, ACCURACY, style="{:.1e}"))
    if not options.ours_only:
        result.peers.append(isolated(_time_peer, "newton-cholesky", -1, exact, 0)[-1])  # 0 is no cap
        for solver in ("newton-cg", "lbfgs"):
            cap = result.fastest.seconds
            runs = isolated(_time_in_threads, solver, -1, exact, cap)
            result.peers += runs[-1:] or [Timing(f"scikit-learn {solver}", cap, over=True)]
    result.expect_ratio(5)
    return result


WORKLOADS = {"flights-path": path}
