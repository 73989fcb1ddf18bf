"""The peers, each set to our objective.

``PEERS[name](data)`` converts the data to the peer's best form, which is not timed. It returns
``fit(tolerance)``, which is, and ``read(model)``, which gives the coefficients and the intercept.
"""

import ctypes
import os
from functools import partial

import numpy as np
import scipy.sparse as sp

import separatrix as sx
from benchmarks.needs import need_module
from benchmarks.scoring import LASSOS


def our_estimator(kind, C=1.0):
    """At default settings, but for the objective."""
    if kind == "svm":
        return sx.LinearSVC(C=C)
    return sx.LogisticRegression(C=C, l1_ratio=float(kind in LASSOS), grouped=kind == "group")


def _scikit_learn(solver, data):
    from sklearn.linear_model import LogisticRegression

    X = data.matrix
    options = {"solver": solver, "l1_ratio": float(data.kind == "l1"), "max_iter": 100_000, "random_state": 0}
    return lambda tol: LogisticRegression(C=data.C, tol=tol, **options).fit(X, data.y), _attributes


def _glum(solver, data):
    need_module("glum")
    from glum import GeneralizedLinearRegressor

    X = data.X.tocsc() if sp.issparse(data.X) else data.X
    y = data.y.astype(data.matrix.dtype)
    options = {"family": "binomial", "solver": solver, "max_iter": 10_000}
    options |= {"alpha": 1 / (data.C * len(y)), "l1_ratio": float(data.kind == "l1")}
    return lambda tol: GeneralizedLinearRegressor(gradient_tol=tol, **options).fit(X, y), _attributes


def _attributes(model):
    return model.coef_, model.intercept_


def _liblinear(data):
    need_module("liblinear", "liblinear-official")
    from liblinear import liblinearutil

    problem = liblinearutil.problem(data.y, sp.csr_matrix(data.matrix, dtype=float), bias=1)
    solver = {"logistic": 0, "svm": 2, "l1": 6}[data.kind]

    def fit(tol):
        ctypes.CDLL(None).srand(1)  # its coordinate descent shuffles with the C library's generator
        return liblinearutil.train(problem, f"-s {solver} -c {data.C} -e {tol} -B 1 -R -q")

    def read(model):
        coef, intercept = model.get_decfun(model.get_labels().index(1))
        return np.array([coef]), intercept

    return fit, read


def adelie_path(data, threads=1):
    """``solve(Cs, tolerance, weights)``, which gives adelie's state at the end of a path of rising C."""
    need_module("adelie", "--no-deps adelie")
    import adelie

    X, classes = data.matrix, data.coef_shape[0]
    X = adelie.matrix.sparse(X.tocsc(), n_threads=threads) if sp.issparse(X) else np.asfortranarray(X)
    family = adelie.glm.binomial if classes == 1 else adelie.glm.multinomial
    y = data.y.astype(float) if classes == 1 else np.eye(classes)[data.y]
    options = {
        "penalty": np.ones(X.shape[1]),
        "early_exit": False,
        "progress_bar": False,
        "n_threads": threads,
    }

    def solve(Cs, tol, weights=None):
        total = len(y) if weights is None else weights.sum()
        glm = family(y, weights=None if weights is None else weights / total)
        strengths = 1 / (Cs * total * classes)  # it averages the loss over rows and classes
        return adelie.grpnet(X, glm, lmda_path=strengths, tol=tol, irls_tol=tol, max_iters=10**7, **options)

    return solve


def adelie_answer(state):
    """The coefficients and the intercept at the end of its path."""
    intercept = np.atleast_1d(state.intercepts[-1])
    return state.betas[-1].toarray().reshape(-1, len(intercept)).T, intercept


def _adelie(steps, threads, data):
    """It is several times quicker by way of a few stronger penalties than from a cold start."""
    solve, Cs = adelie_path(data, threads), np.geomspace(data.emptiest_C, data.C, steps + 1)[1:]
    return partial(solve, Cs), adelie_answer


PEERS = {
    **{
        f"scikit-learn {solver}": partial(_scikit_learn, solver)
        for solver in ("newton-cholesky", "newton-cg", "lbfgs", "sag", "saga")
    },
    **{f"glum {solver}": partial(_glum, solver) for solver in ("irls-ls", "irls-cd", "lbfgs")},
    "LIBLINEAR": _liblinear,
    **{f"adelie in {steps} steps": partial(_adelie, steps, 1) for steps in (3, 8)},
    "adelie on all cores": partial(_adelie, 3, os.cpu_count()),
}
