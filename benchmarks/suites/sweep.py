"""Random problems, each raced against every solver of scikit-learn that could win it.

``SWEEP_SEED`` in the environment draws others. Each peer is stopped from outside the moment that it is
within 1e-6, which no setting of its tolerance could better.
"""

import os
import statistics
import time
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp

import separatrix as sx
from benchmarks.draws import Draw, HeavyTailed, draw
from benchmarks.measure import LONG_SECONDS, best_of, isolated, once
from benchmarks.needs import Unavailable
from benchmarks.problem import Data
from benchmarks.results import OURS, Result, Target, Timing
from benchmarks.scoring import ACCURACY, lower_bound

ORDER = 5
DRAWS = 24
HOPELESS, AMPLE = 20, 5  # times our own time, at which a peer is stopped: at once, or when it is long
MOST_FACTORISED = 1000  # parameters; with more, one Hessian takes longer than the other solvers' fits
# Rows, columns, classes, values in a sparse row, and structure: too large for a fixed workspace to matter.
LARGE = [
    (60_000, 500_000, 2, 40, "evenly sparse"),
    (150_000, 400_000, 2, 40, "sparse counts"),
    (500_000, 200_000, 2, 20, "sparse tf-idf"),
    (300_000, 200_000, 3, 40, "sparse tf-idf"),
    (30_000, 100_000, 10, 30, "evenly sparse"),
    (40_000, 5_000, 40, 30, "evenly sparse"),
    (2_000_000, 10, 2, 0, "in a chain"),
    (500_000, 15, 5, 0, "with common factors"),
    (12_000, 1_400, 5, 0, "in a chain"),
    (2_000, 5_000, 20, 0, "with common factors"),
]


class Stop(Exception):
    """Ends a peer's fit, with its seconds and whether it had arrived."""


def _watched(solver, data, optimum, cap):
    """Seconds until the solver evaluates a point that the judge accepts. Judging is not timed."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.linear_model._linear_loss import LinearModelLoss

    evaluate, clock = LinearModelLoss.loss_gradient, [time.perf_counter()]

    def watch(self, coef, *given, **options):
        value, gradient = evaluate(self, coef, *given, **options)
        seconds = time.perf_counter() - clock[0]
        if float(value) * len(data.y) <= optimum * (1 + 2 * ACCURACY):  # its own value may be float32
            if data.score(*self.weight_intercept(coef)) <= optimum * (1 + ACCURACY):
                raise Stop(seconds, True)
            clock[0] = time.perf_counter() - seconds
        if seconds > cap:
            raise Stop(seconds, False)
        return value, gradient

    try:
        with patch.object(LinearModelLoss, "loss_gradient", watch):
            LogisticRegression(C=data.C, solver=solver, tol=1e-15, max_iter=10**5).fit(data.X, data.y)
    except Stop as stop:
        return stop.args
    return np.inf, False  # it stalled short of the optimum


def _by_epochs(solver, data, optimum, cap):
    """The same for a solver that cannot be watched. It is given the epochs that its pace calls for."""
    from sklearn.linear_model import LogisticRegression

    epochs, last = 2, (0, 1.0)
    while True:
        start = time.perf_counter()
        peer = LogisticRegression(C=data.C, solver=solver, tol=0, max_iter=epochs, random_state=0)
        peer.fit(data.X, data.y)
        seconds, gap = time.perf_counter() - start, data.score(peer.coef_, peer.intercept_) / optimum - 1
        if gap <= ACCURACY:
            return seconds, True
        pace = min(np.log(gap / last[1]) / (epochs - last[0]), -1e-3)
        more = int(np.ceil(np.log(ACCURACY / gap) / pace)) if epochs > 2 else 4
        if seconds * (1 + max(more, 8 - epochs) / epochs) > 1.5 * cap:
            return np.inf, False
        epochs, last = epochs + more, (epochs, gap)


def _fastest_peer(data, optimum, cap):
    runs = {"lbfgs": _watched, "newton-cg": _watched}
    if sp.issparse(data.X):
        runs = {"newton-cg": _watched, "sag": _by_epochs} | runs
    if np.prod(data.coef_shape) <= MOST_FACTORISED:
        runs["newton-cholesky"] = _watched
    best = Timing("scikit-learn", cap, over=True)
    for solver, run in runs.items():
        spent, seconds = 0.0, 0.0
        while spent + seconds < 1:  # quick fits are repeated, as ours are
            seconds, arrived = run(solver, data, optimum, best.seconds)
            spent += max(seconds, 0.2)
            if arrived and seconds < best.seconds:
                best = Timing(f"scikit-learn {solver}", seconds)
    return best


def _allowed(X, model):
    """Half of X, or ten copies of the coefficients and one of the scores."""
    arrays, (rows, width) = [X.data, X.indices] if sp.issparse(X) else [X], X.shape
    return max(sum(array.nbytes for array in arrays) / 2, 8 * len(model.coef_) * (10 * width + rows))


def _race(problem, ours_only):
    """Our timing, the fastest peer's, and the memory that we are allowed."""
    data = Data("logistic", *problem.data(), problem.C)
    fit = partial(sx.LogisticRegression(C=data.C).fit, data.X, data.y)
    seconds, memory, model = best_of(fit, budget=1.0, always_warm=True)
    found = data.score(model.coef_, model.intercept_)
    # The judge's bound holds whoever supplies the point, but is tight only very near the optimum.
    start = {"coef_init": model.coef_, "intercept_init": model.intercept_}
    solver = "newton-cholesky" if isinstance(problem, HeavyTailed) else "auto"  # wild cells need more digits
    tight = sx.LogisticRegression(C=data.C, tol=1e-12, solver=solver).fit(data.X, data.y, **start)
    bound = lower_bound(data.kind, data.X, data.y, tight.coef_, tight.intercept_, data.C)
    ours = Timing(OURS, seconds, found / bound - 1, memory)
    cap = min(HOPELESS * seconds, max(AMPLE * seconds, LONG_SECONDS))
    with warnings.catch_warnings(action="ignore"):
        return ours, None if ours_only else _fastest_peer(data, found, cap), _allowed(data.X, model)


def sweep(options):
    seed, rows, excesses = int(os.environ.get("SWEEP_SEED", "1")), [], []
    for problem in (draw(seed, index) for index in range(DRAWS)):
        ours, peer, allowed = isolated(_race, problem, options.ours_only)
        beside = f", {'over ' * peer.over}{peer.seconds / ours.seconds:.1f}× {peer.who}" if peer else ""
        memory = f", {ours.memory / 1e6:.0f} MB of {allowed / 1e6:.0f}" if ours.memory is not None else ""
        print(f"  {problem}: {ours.seconds:.3g} s{beside}{memory}", flush=True)
        rows.append((problem, ours, peer))
        excesses += [ours.memory - allowed] if ours.memory is not None else []
    mean = statistics.geometric_mean
    title = f"{DRAWS} random problems from seed {seed}, in geometric mean"
    result = Result(title, Timing(OURS, mean(ours.seconds for _, ours, _ in rows)))
    result.targets.append(Target("gap", max(ours.gap for _, ours, _ in rows), ACCURACY, style="{:.0e}"))
    if excesses:
        over = sum(excess > 0 for excess in excesses)
        result.targets.append(Target("draws over the memory limit", over, 0, style="{:.0f}"))
        result.notes += [
            f"The most by which a draw passes that limit is {max(excesses) / 1e6:.0f} MB."
        ] * bool(over)
    if not options.ours_only:
        result.peers.append(Timing("scikit-learn's fastest", mean(peer.seconds for *_, peer in rows)))
        problem, ours, peer = min(rows, key=lambda row: row[2].seconds / row[1].seconds)
        result.expect_ratio(5)
        result.targets.append(Target("worst draw", peer.seconds / ours.seconds, 1.5, at_least=True))
        result.notes.append(f"The worst draw is {problem}.")
    return result


def _lasso_and_ridge(problem):
    X, y = problem.data()
    ridge, lasso = (partial(sx.LogisticRegression(C=problem.C, l1_ratio=r).fit, X, y) for r in (0, 1))
    seconds, memory, model = best_of(lasso, budget=1.0, always_warm=True)
    if not model.result_.converged:
        raise ArithmeticError(model.result_.message)
    return Timing(OURS, seconds, memory=memory), seconds / best_of(ridge, budget=0.5, always_warm=True)[0]


def lassos(options):
    seed, rows = int(os.environ.get("SWEEP_SEED", "1")), []
    for problem in (draw(seed, index) for index in range(DRAWS)):
        rows.append((*isolated(_lasso_and_ridge, problem), problem))
        print(f"  {problem}: {rows[-1][0].seconds:.3g} s, {rows[-1][1]:.1f} ridge fits", flush=True)
    mean, (_, most, problem) = statistics.geometric_mean, max(rows, key=lambda row: row[1])
    result = Result("the same draws as lassos", Timing(OURS, mean(row[0].seconds for row in rows)))
    result.targets.append(Target("time over a ridge fit's", mean(row[1] for row in rows), 3))
    result.notes.append(f"The worst draw takes {most:.1f} times its ridge fit: {problem}.")
    return result


def heavy_tails(options):
    problems = [
        HeavyTailed(*shape) for shape in [(5_000, 20, 2), (200_000, 50, 2), (20_000, 400, 2), (5_000, 30, 5)]
    ]
    rows = [(problem, *isolated(_race, problem, options.ours_only)[:2]) for problem in problems]
    problem, ours, peer = min(rows, key=lambda row: row[2].seconds / row[1].seconds if row[2] else 0)
    result = Result(f"Cauchy rows, the worst of four shapes: {problem}", ours, [peer] if peer else [])
    result.targets.append(Target("gap", max(ours.gap for _, ours, _ in rows), ACCURACY, style="{:.0e}"))
    result.expect_ratio(1)
    return result


def _share_of_limit(problem):
    X, y = problem.data()
    fit = partial(sx.LogisticRegression(C=problem.C).fit, X, y)
    fit()
    seconds, memory, model = once(fit)
    if memory is None:
        raise Unavailable("Memory is measured only on Linux.")
    return memory / _allowed(X, model), Timing(OURS, seconds, memory=memory)


def large_memory(options):
    rows = []
    for *shape, structure in LARGE:
        problem = Draw((0, 0), *shape, structure, "float32", 1.0, 2.5)
        rows.append((*isolated(_share_of_limit, problem), problem))
        print(f"  {problem}: {rows[-1][0]:.2f} of the limit", flush=True)
    share, ours, problem = max(rows, key=lambda row: row[0])
    result = Result(f"the worst for memory of {len(rows)} large shapes: {problem}", ours)
    result.targets.append(Target("memory over the limit", share, 1))
    mean = statistics.geometric_mean(row[0] for row in rows)
    result.notes.append(
        f"{sum(row[0] <= 1 for row in rows)} are within the limit, and the mean is {mean:.2f} of it."
    )
    return result


WORKLOADS = {"sweep": sweep, "sweep-l1": lassos, "cauchy": heavy_tails, "memory": large_memory}
