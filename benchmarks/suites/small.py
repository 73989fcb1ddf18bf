"""Fits so small that checks and set-up are much of their time, beside scikit-learn's estimator."""

from functools import partial

from benchmarks import workloads
from benchmarks.problem import Problem
from benchmarks.problems import CG, CHOLESKY, LBFGS
from benchmarks.race import race

ORDER = 11
WORKLOADS = {
    name: partial(
        race,
        Problem(name, partial(workloads.tall, rows, columns), (CHOLESKY, LBFGS, CG)),
        f"{rows:,} × {columns}",
        ratio=ratio,
    )
    for name, rows, columns, ratio in [
        ("small", 500, 10, 2),
        ("small-5000", 5_000, 20, 3),
        ("small-50000", 50_000, 50, 6),
    ]
}
