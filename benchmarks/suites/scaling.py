"""How our time on ``tall`` changes with its layout, its rows and the threads, and on the first call."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from timeit import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import best_of, empty_cache, isolated, once
from benchmarks.problems import PROBLEMS
from benchmarks.race import our_estimator, race
from benchmarks.results import OURS, Result, Target, Timing
from separatrix.training import problem as training

ORDER = 30
COMPILED = (
    "tall",
    "flights",
    "nouns",
    "glosses",
    "nouns-svm",
    "nouns-l1",
    "shirts",
    "fashion",
    "flights-tailnum",
)


def _tall_seconds(rows=None):
    X, y = PROBLEMS["tall"].load()
    return best_of(lambda: our_estimator("logistic").fit(X[:rows], y[:rows]), always_warm=True)[0]


def variant(name, title, options):
    result = race(PROBLEMS[name], title, options)
    if result.ours:
        result.targets.insert(0, Target("time over tall's", result.ours.seconds / isolated(_tall_seconds), 2))
    return result


def rows(options):
    few, many = isolated(_tall_seconds, 200_000), isolated(_tall_seconds)
    target = Target("time over a tenth's", many / few, 12)
    return Result("2,000,000 rows against 200,000", Timing(OURS, many), targets=[target])


def _seconds_by_threads():
    """Of a fit and of a bare read of X, on one thread and two. They take turns, to share any slow spell."""
    X, y = PROBLEMS["tall"].load()
    fit, fits, reads = partial(our_estimator("logistic").fit, X, y), {1: [], 2: []}, {1: [], 2: []}
    with ThreadPoolExecutor(2) as pool:
        for count in [1, 2] * 10:
            with threadpool_limits(count):
                fits[count].append(timeit(fit, number=1))
            parts = np.array_split(X, count)
            reads[count].append(timeit(lambda parts=parts: list(pool.map(np.max, parts)), number=1))
    return fits, reads


def threads(options):
    fits, reads = isolated(_seconds_by_threads)
    target = Target("speed-up", min(fits[1]) / min(fits[2]), 1.6, at_least=True)
    fit, read = (np.median(times[1]) / np.median(times[2]) for times in (fits, reads))
    note = f"Between median times the speed-up is {fit:.2f}×, and that of merely reading X is {read:.2f}×."
    return Result("two threads against one", Timing(OURS, min(fits[2])), targets=[target], notes=[note])


def _first_seconds(problem, with_kernels):
    if not with_kernels:
        training.COMPILE_ABOVE = training.LEAST_COMPILED = math.inf
    data = problem.data()
    return once(partial(our_estimator(data.kind).fit, data.X, data.y))[0]


def first_call(options):
    """Each kind of fit starts from an empty cache of compiled code."""
    seconds = {}
    for name in COMPILED:
        with empty_cache() as env:
            first = isolated(_first_seconds, PROBLEMS[name], True, env=env)
        if PROBLEMS[name].kind == "l1":  # its kernels have no twins, and must be in the cache for comparison
            isolated(_first_seconds, PROBLEMS[name], False)
        seconds[name] = first, isolated(_first_seconds, PROBLEMS[name], False)
    worst = max(first - plain for first, plain in seconds.values())
    pairs = (f"{name} {first:.1f} s ({plain:.1f})" for name, (first, plain) in seconds.items())
    return Result(
        "the most that an empty cache adds to a fit in NumPy",
        Timing(OURS, worst),
        targets=[Target("delay", worst, 2, style="{:.3g} s")],
        notes=["First fits, and in NumPy alone: " + ", ".join(pairs)],
    )


WORKLOADS = {
    "tall-float32": partial(variant, "tall-float32", "in float32"),
    "tall-fortran": partial(variant, "tall-fortran", "in Fortran order"),
    "tall-sorted": partial(variant, "tall-sorted", "sorted by label"),
    "tall-raw": partial(variant, "tall-raw", "in raw units"),
    "tall-awkward": partial(race, PROBLEMS["tall-awkward"], "with heavy tails and rare flags"),
    "tall-rows": rows,
    "tall-threads": threads,
    "compile": first_call,
}
