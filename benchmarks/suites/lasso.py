"""Lassos: single fits on each shape of data, and a cross-validated path."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

import separatrix as sx
from benchmarks import calibration, workloads
from benchmarks.cache import cached
from benchmarks.measure import isolated, once
from benchmarks.needs import Unavailable
from benchmarks.peers import adelie_answer, adelie_path
from benchmarks.problem import Data, Problem
from benchmarks.problems import LIBLINEAR, PROBLEMS, SAGA
from benchmarks.race import race
from benchmarks.results import OURS, Result, Target, Timing
from benchmarks.scoring import ACCURACY
from separatrix.learners.fit import prepare
from separatrix.learners.likelihood import LogisticLearner
from separatrix.learners.tuning.path_fits import fit_path

ORDER = 15
ADELIE = ("adelie in 3 steps", "adelie in 8 steps", "adelie on all cores")


def _drawn_classes(X, columns, classes, size):
    rng = np.random.default_rng(1)
    scores = X[:, rng.choice(X.shape[1], columns, replace=False)] @ rng.normal(0, size, (columns, classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def correlated_classes():
    return _drawn_classes(workloads.tall(20_000, 100)[0], 100, 20, 0.2)


def wide_classes():
    return _drawn_classes(workloads.genes(500, 5_000)[0], 40, 5, 0.6)


def _times_emptiest(factor, kind, X, y):
    return factor * Data(kind, X, y).emptiest_C


GENES = Problem(
    "genes-l1", partial(cached, workloads.genes), ADELIE, "l1", partial(_times_emptiest, 20, "l1")
)
GROUPS = Problem("genes-group", wide_classes, ADELIE[1::-1], "group", partial(_times_emptiest, 10, "group"))
SOFTMAX = Problem("softmax-l1", correlated_classes, (SAGA,), "l1")
LEVELS = Problem(
    "tailnum-l1", PROBLEMS["flights-tailnum"].load, (LIBLINEAR, "glum irls-cd", "adelie in 3 steps"), "l1"
)


def outrun(problem, title, options):
    """A race with peers that may take many minutes, and are stopped at twice our time."""
    result = race(problem, title, replace(options, ours_only=True))
    if options.ours_only or result.ours is None:
        return result
    optimum, cap = calibration.recorded(problem)["optimum"], 2 * result.ours.seconds
    for peer in problem.peers:
        try:
            found = calibration.calibrate_peer(problem, peer, optimum, cap, {})
            if found["gap"] is None:  # not one fit ended in time, but a looser one might
                found = calibration.calibrate_peer(problem, peer, optimum, cap, {"tolerance": 1.0})
        except Unavailable as error:
            result.notes.append(f"{peer} was not run: {error}")
        else:
            result.peers.append(Timing(peer, found["seconds"], found["gap"], over="tolerance" not in found))
    result.expect_ratio(1)
    return result


def _path_task():
    from sklearn.model_selection import StratifiedKFold

    data = GENES.data()
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(data.y, data.y))
    return data, np.geomspace(data.emptiest_C, data.C, 100), folds


def _time_our_path(optimum):
    """The gap is that of the last and hardest fit, to all rows. Finding it also warms the kernels."""
    data, Cs, folds = _path_task()
    learner = LogisticLearner(l1_ratio=1)
    objective = learner.objective(training := prepare(learner, data.X, data.y))
    *_, last = fit_path(learner, training, objective, Cs)
    scorer = learner.scorer(objective, last.theta)
    fit = partial(sx.LogisticRegressionCV(Cs=Cs, cv=folds, l1_ratios=[1]).fit, data.X, data.y)
    with warnings.catch_warnings(action="ignore", category=sx.DataWarning):
        seconds, memory, _ = once(fit)
    gap = data.score(scorer.coefficients, scorer.intercepts) / optimum - 1
    return Timing(OURS, seconds, gap, memory, setting="defaults"), data.X.nbytes


def _time_their_path(optimum, tol):
    """Each fold by weights of zero, as in its ``cv_grpnet``, and all rows. It is spared the scoring."""
    data, Cs, folds = _path_task()
    solve = adelie_path(data)
    for rung in range(calibration.rung_of(tol), calibration.LAST_RUNG + 1):
        seconds, memory, state = once(partial(solve, Cs, tol := calibration.tolerance(rung)))
        if (gap := data.score(*adelie_answer(state)) / optimum - 1) <= ACCURACY:
            break
    for train, _ in folds:
        seconds += once(partial(solve, Cs, tol, np.bincount(train, minlength=len(data.y)).astype(float)))[0]
    return Timing("adelie", seconds, gap, memory, over=gap > ACCURACY, setting=f"tolerance {tol:g}")


def path(options):
    entry = calibration.settings(GENES, peers=not options.ours_only)
    ours, size = isolated(_time_our_path, entry["optimum"])
    result = Result("a lasso path on genes: 5 folds, 100 values", ours)
    if not options.ours_only:
        loosest = max((peer.get("tolerance", 0) for peer in entry["peers"].values()), default=1e-6)
        try:
            result.peers.append(isolated(_time_their_path, entry["optimum"], loosest))
        except Unavailable as error:
            result.notes.append(f"adelie was not run: {error}")
    result.expect_ratio(2)
    result.targets.append(Target("gap", ours.gap, ACCURACY, style="{:.0e}"))
    if ours.memory is not None:
        result.targets.append(Target("memory over X", ours.memory / size, 0.5, style="{:.0%}"))
    return result


WORKLOADS = {
    "nouns-l1": partial(race, PROBLEMS["nouns-l1"], "L1 logistic", ratio=2.5),
    "genes-l1": partial(
        race, GENES, "L1, at 20 times the C that selects nothing", ratio=1.5, memory_share=0.5
    ),
    "genes-path": path,
    "genes-group": partial(race, GROUPS, "the group lasso, 500 × 5,000, five classes", ratio=1),
    "softmax-l1": partial(outrun, SOFTMAX, "L1, 20,000 × 100 correlated, 20 classes"),
    "tailnum-l1": partial(outrun, LEVELS, "L1 on flights, with about 4,000 nested levels"),
}
