"""Firth's fit on separated classes, which has no peer here, against the fit without a penalty."""

import warnings

import numpy as np

import separatrix as sx
from benchmarks.measure import best_of, isolated
from benchmarks.results import OURS, Result, Target, Timing

ORDER = 31


def _time():
    from sklearn.datasets import load_iris

    warnings.simplefilter("ignore")
    X, y = load_iris(return_X_y=True)
    firth = sx.LogisticRegression(firth=True)
    seconds, memory, _ = best_of(lambda: firth.fit(X, y))
    plain, ridge = (best_of(lambda C=C: sx.LogisticRegression(C=C).fit(X, y))[0] for C in (np.inf, 1))
    profiled, _, summary = best_of(lambda: firth.fit(X, y).summary())
    if summary.interval != "profile" or not firth.result_.converged:
        raise AssertionError("Firth's fit did not give its profile intervals")
    return Timing(OURS, seconds, memory=memory), plain, ridge, profiled


def on_iris(options):
    ours, plain, ridge, profiled = isolated(_time)
    targets = [Target("time over an unpenalised fit's", ours.seconds / plain, 3)]
    note = (
        f"That is {ours.seconds / ridge:.1f} times the default ridge fit. With its 10 profile intervals and "
        f"tests, which wait for the first summary or save, it takes {profiled:.2f} s."
    )
    return Result("Firth's fit of three separated classes", ours, targets=targets, notes=[note])


WORKLOADS = {"firth-iris": on_iris}
