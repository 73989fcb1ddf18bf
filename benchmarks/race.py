"""Ours at default settings against each peer at its loosest sufficient tolerance."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from threadpoolctl import threadpool_info

from benchmarks import calibration
from benchmarks.calibration import DECADE, LAST_RUNG, rung_of, tolerance
from benchmarks.measure import LONG_SECONDS, Failed, best_of, isolated, once, time_cap
from benchmarks.needs import Unavailable
from benchmarks.peers import PEERS, our_estimator
from benchmarks.publish import PLOTTED
from benchmarks.results import OURS, Result, Target, Timing
from benchmarks.scoring import ACCURACY


def race(problem, title, options, *, ratio=None, memory_share=None):
    """Time every contender in its own process. The keywords are targets."""
    entry = calibration.settings(problem, calibrate=options.calibrate, peers=not options.ours_only)
    result = Result(title)
    if not options.ours_only:
        _add_peers(result, problem, entry, options.curves and problem.name in PLOTTED)
    try:
        result.ours, result.passes, result.reads, size = isolated(_time_ours, problem, entry["optimum"])
    except Failed as error:
        result.notes.append(f"{OURS} failed: {error}")
        return result
    if ratio is not None:
        result.expect_ratio(ratio)
    result.targets.append(Target("gap", result.ours.gap, ACCURACY, style="{:.0e}"))
    if memory_share is not None and result.ours.memory is not None:
        result.targets.append(
            Target("memory over X", result.ours.memory / size, memory_share, style="{:.0%}")
        )
    return result


def _time_ours(problem, optimum):
    data = problem.data()
    seconds, memory, model = best_of(
        lambda: our_estimator(data.kind, data.C).fit(data.X, data.y), budget=3.0, always_warm=True
    )
    gap = data.score(data.coef_of(model), model.intercept_) / optimum - 1
    # The history's clock starts with the solver. Ending it at the whole fit's time counts the input checks.
    history = model.result_.history
    stretch = min(1.0, seconds / history[-1].seconds) if history and history[-1].seconds else 1.0
    # Within L-BFGS an objective may be rounded to below the optimum. Its own estimate of the gap is not.
    is_rounded = model.result_.solver == "l-bfgs"
    gaps = [max(step.objective / optimum - 1, is_rounded * min(step.gap or 0, 1e-3)) for step in history[:-1]]
    curve = [
        (seconds - stretch * (history[-1].seconds - step.seconds), own)
        for step, own in zip(history, [*gaps, gap], strict=False)
    ]
    arrays = _storage(data.X)
    timing = Timing(OURS, seconds, gap, memory, setting="defaults", curve=curve)
    return timing, float(model.result_.passes), seconds / _read_seconds(arrays), sum(a.nbytes for a in arrays)


def _storage(X):
    if isinstance(X, pd.DataFrame):
        return [(c.cat.codes if c.dtype == "category" else c).to_numpy() for _, c in X.items()]
    return [X.data, X.indices, X.indptr] if sp.issparse(X) else [X]


def _read_seconds(arrays):
    """The least time in which one thread, or all of them, can look at every byte of the arrays."""
    raw = [array.ravel(order="K").view(np.uint8) for array in arrays]
    threads = max(pool["num_threads"] for pool in threadpool_info())
    parts = [part for array in raw for part in np.array_split(array, threads)]
    alone = best_of(lambda: [array.max() for array in raw], budget=0.2)[0]
    with ThreadPoolExecutor(threads) as pool:
        return min(alone, best_of(lambda: list(pool.map(np.max, parts)), budget=0.2)[0])


def worth_running(peers):
    """From calibration: any solver near the fastest, and each library's best unless it is far behind."""
    finishers = {name: peer["seconds"] for name, peer in peers.items() if "tolerance" in peer}
    if not finishers:
        return set(peers)
    best = min(finishers.values())
    near = 1.5 * best if best < LONG_SECONDS else 1.25 * best
    chosen, libraries = set(), set()
    for name in sorted(finishers, key=finishers.get):
        library = name.split()[0]
        if finishers[name] <= (near if library in libraries else max(2 * best, LONG_SECONDS)):
            chosen.add(name)
        libraries.add(library)
    return chosen


def _add_peers(result, problem, entry, curves):
    known = {name: peer for name, peer in entry["peers"].items() if name in problem.peers}
    chosen = worth_running(known)
    for peer in problem.peers:
        if peer in known and peer not in chosen:
            over = "tolerance" not in known[peer]
            result.skipped.append(Timing(peer, known[peer]["seconds"], known[peer]["gap"], over=over))
            continue
        try:
            result.peers.append(_confirm(problem, peer, entry["optimum"], known.get(peer, {}), curves))
        except (Unavailable, Failed) as error:
            result.notes.append(f"{peer} was not run: {error}")


def _confirm(problem, peer, optimum, known, curves):
    rung = rung_of(known.get("tolerance", 1e-4))
    cap = max(60.0, 3 * known.get("seconds", 0))
    trials = isolated(_time_peer, problem, peer, optimum, rung, cap)
    if not trials:
        return Timing(peer, cap, over=True)
    timing = trials[-1]
    if curves:
        timing.curve = [*isolated(_looser, problem, peer, optimum, rung), (timing.seconds, timing.gap)]
    return timing


def _time_peer(problem, peer, optimum, rung, cap):
    """Yield a timing at the recorded tolerance, then at tighter ones for as long as they miss."""
    data = problem.data()
    fit, read = PEERS[peer](data)
    for tol in map(tolerance, range(rung, LAST_RUNG + 1)):
        with time_cap(cap):
            seconds, memory, model = best_of(partial(fit, tol))
        gap = data.score(*read(model)) / optimum - 1
        yield Timing(peer, seconds, gap, memory, over=not gap <= ACCURACY, setting=f"tolerance {tol:g}")
        if gap <= ACCURACY:
            return


def _looser(problem, peer, optimum, rung):
    """Seconds and gaps at tolerances 1,000, 100 and 10 times looser."""
    data = problem.data()
    fit, read = PEERS[peer](data)
    fit(tolerance(0))
    trials = [once(partial(fit, tolerance(r))) for r in range(rung - 3 * DECADE, rung, DECADE) if r > 0]
    return [(seconds, data.score(*read(model)) / optimum - 1) for seconds, _, model in trials]
