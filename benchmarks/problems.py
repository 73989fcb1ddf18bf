"""The problems on which we race the peers to the optimum."""

from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.cache import cached
from benchmarks.problem import Problem

CHOLESKY, CG, LBFGS, SAG, SAGA = (
    f"scikit-learn {solver}" for solver in ("newton-cholesky", "newton-cg", "lbfgs", "sag", "saga")
)
GLUM, GLUM_LBFGS, LIBLINEAR = "glum irls-ls", "glum lbfgs", "LIBLINEAR"
EVERY_PEER = (CHOLESKY, GLUM, LBFGS, CG, LIBLINEAR, GLUM_LBFGS, SAG, SAGA)

tall = partial(cached, workloads.tall)


def tall_float32():
    X, y = tall()
    return X.astype(np.float32), y


def tall_fortran():
    X, y = tall()
    return np.asfortranarray(X), y


def tall_sorted():
    X, y = tall()
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def tall_raw():
    """Units from 0.001 to 100,000, with means up to 100 standard deviations from zero."""
    X, y = tall()
    rng = np.random.default_rng(1)
    X += rng.uniform(0, 100, X.shape[1])
    X *= rng.permutation(np.logspace(-3, 5, X.shape[1]))
    return X, y


def tall_awkward():
    """Tails like Student's t with three degrees of freedom, and ten flags as rare as one row in 100,000."""
    X, _ = tall()
    rng = np.random.default_rng(2)
    X /= np.sqrt(rng.chisquare(3, (len(X), 1)) / 3)
    X[:, :10] = rng.random((len(X), 10)) < np.logspace(-5, -1, 10)
    return X, (X @ rng.normal(0, 0.3, X.shape[1]) + rng.logistic(size=len(X)) > 2).astype(np.int64)


# Left out: solvers that form the Hessian, on text, where it would take gigabytes; and glum and LIBLINEAR
# where there are more than two classes, since neither fits softmax. The layouts of `tall` race only its
# fastest peer, and `fashion` only two solvers, because each trial there takes minutes.
PROBLEMS = {
    problem.name: problem
    for problem in [
        Problem("tall", tall, EVERY_PEER),
        Problem("flights", partial(cached, workloads.flights_frame), EVERY_PEER),
        Problem("shirts", workloads.shirts, EVERY_PEER),
        Problem("fashion", partial(cached, workloads.fashion), (CG, LBFGS)),
        Problem("nouns", workloads.nouns, (LIBLINEAR, CG, LBFGS, SAG, SAGA, GLUM_LBFGS)),
        Problem("glosses", partial(cached, workloads.glosses), (SAG, SAGA, CG, LBFGS)),
        Problem("nouns-svm", workloads.nouns, (LIBLINEAR,), "svm"),
        Problem("nouns-l1", workloads.nouns, (LIBLINEAR, "adelie in 3 steps", SAGA), "l1"),
        Problem("factors", workloads.factors, (CG, LBFGS, CHOLESKY)),
        Problem("genes", workloads.genes, (CG, LBFGS)),
        Problem("probe", partial(cached, workloads.probe), (CG, LBFGS)),
        Problem("clicks", partial(cached, workloads.clicks), (CG, LIBLINEAR)),
        Problem(
            "flights-tailnum",
            partial(cached, workloads.flights_frame, ("tailnum",)),
            (CHOLESKY, GLUM, LIBLINEAR, CG, LBFGS),
        ),
        Problem("tall-float32", tall_float32, (GLUM,)),
        Problem("tall-fortran", tall_fortran, (GLUM,)),
        Problem("tall-sorted", tall_sorted, (GLUM,)),
        Problem("tall-raw", tall_raw, (GLUM,)),
        Problem("tall-awkward", tall_awkward, (GLUM, CHOLESKY)),
    ]
}
