"""Each problem's optimum, and the loosest tolerance at which each peer comes within 1e-6 of it.

Tolerances lie on a ladder with four rungs to a power of ten. What is found is kept in calibration.json.
"""

import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from benchmarks.measure import Failed, isolated, once, time_cap
from benchmarks.needs import Unavailable
from benchmarks.peers import PEERS, our_estimator
from benchmarks.scoring import ACCURACY, LASSOS, lower_bound
from separatrix.core.atomic import atomic_write

FILE = Path(__file__).with_name("calibration.json")
DECADE, LAST_RUNG = 4, 48
CERTAINTY = 1e-8
LONGEST_SECONDS = 400.0


def tolerance(rung):
    return float(f"{10 ** (-rung / DECADE):.2g}")


def rung_of(tol):
    return round(-DECADE * math.log10(tol))


def next_rung(miss, hit, step):
    """Walk until there is both a ``miss`` and a ``hit`` (each starts off the ladder), then bisect."""
    if hit > LAST_RUNG:
        return min(miss + step, LAST_RUNG)
    return max(hit - step, 0) if miss < 0 else (miss + hit) // 2


def recorded(problem):
    """The problem's entry in the file, or an empty one."""
    return _read().get(problem.name, {})


def record(problem, entry):
    entries = _read() | {problem.name: entry}
    with atomic_write(FILE) as stream:
        stream.write(json.dumps(dict(sorted(entries.items())), indent=1).encode() + b"\n")


def _read():
    return json.loads(FILE.read_text()) if FILE.exists() else {}


def settings(problem, *, calibrate=False, peers=True):
    """The problem's entry; whatever is missing from it, or belongs to other data, is found first."""
    entry = recorded(problem)
    fingerprint = isolated(_fingerprint, problem)
    if not math.isclose(entry.get("fingerprint", math.nan), fingerprint, rel_tol=1e-9):
        print(f"  finding the optimum of {problem.name}", flush=True)
        entry = {"fingerprint": fingerprint, **isolated(_optimum, problem), "peers": {}}
        record(problem, entry)
    found = {}
    for peer in problem.peers if peers else ():
        known = entry["peers"].get(peer)
        if calibrate or known is None:
            try:
                known = calibrate_peer(problem, peer, entry["optimum"], _cap(found), known or {})
            except Unavailable:
                continue  # said when the peer's turn comes to be timed
            print(f"  calibrated {peer}: {known}", flush=True)
            entry["peers"][peer] = known
            record(problem, entry)
        found[peer] = known
    return entry


def _fingerprint(problem):
    return problem.data().fingerprint()


def _optimum(problem):
    """An answer at a tight tolerance, accepted only when the judge proves it optimal.

    It is a peer's, but for a lasso, whose proof needs more digits than peers reach.
    """
    data = problem.data()
    if data.matrix.dtype != float:
        data.X = data.X.astype(float)
    direct = math.prod(data.coef_shape) < 5000
    smooth = "scikit-learn newton-cholesky" if direct else "scikit-learn newton-cg"
    peer = _ours if data.kind in LASSOS else PEERS[smooth if data.kind == "logistic" else "LIBLINEAR"]
    fit, read = peer(data)
    is_plain = direct and data.kind == "logistic" and data.coef_shape[0] == 1 and not sp.issparse(data.matrix)
    for tol in (1e-8, 1e-10, 1e-12, 1e-14):
        answer = _textbook_newton(data.matrix, data.y, data.C, tol) if is_plain else read(fit(tol))
        optimum = data.score(*answer)
        doubt = 1 - lower_bound(data.kind, data.matrix, data.y, *answer, data.C) / optimum
        if doubt <= CERTAINTY:
            return {"optimum": optimum, "proven_within": float(f"{max(doubt, 1e-15):.1e}")}
    raise Failed(f"The optimum of {problem.name} is proven only to within {doubt:.1e}.")


def _ours(data):
    def fit(tol):
        return our_estimator(data.kind, data.C).set_params(tol=tol**1.5).fit(data.X, data.y)

    return fit, lambda model: (data.coef_of(model), model.intercept_)


def _textbook_newton(X, y, C, tol):
    """On centred, scaled columns. In raw units scikit-learn gives up on its Hessian and never finishes."""
    means, spreads = X.mean(axis=0), X.std(axis=0)
    Z = np.column_stack([(X - means) / spreads, np.ones(len(X))])
    ridge, theta = np.append(spreads**-2 / C, 0), np.zeros(Z.shape[1])
    for _ in range(50):
        p = expit(Z @ theta)
        step = np.linalg.solve((Z.T * (p * (1 - p))) @ Z + np.diag(ridge), Z.T @ (p - y) + ridge * theta)
        theta -= step
        if np.abs(step).max() < tol:
            break
    coef = theta[:-1] / spreads
    return coef[None], np.array([theta[-1] - coef @ means])


def _cap(found):
    """Long enough to show that a solver is not the fastest."""
    best = min((peer["seconds"] for peer in found.values() if "tolerance" in peer), default=LONGEST_SECONDS)
    return float(f"{min(3 * best + 2, best + 10):.2g}")


def calibrate_peer(problem, peer, optimum, cap, known):
    """Its loosest sufficient tolerance and time, or how near it came with ``cap`` seconds for each fit."""
    start, step = (rung_of(known["tolerance"]), 1) if "tolerance" in known else (2 * DECADE, DECADE)
    trials = isolated(_climb, problem, peer, optimum, cap, start, step)
    hits = [trial for trial in trials if trial["gap"] <= ACCURACY]
    if hits:
        return max(hits, key=lambda trial: trial["tolerance"])
    closest = min((trial["gap"] for trial in trials), default=None)
    exhausted = trials and trials[-1]["tolerance"] == tolerance(LAST_RUNG)
    return {"seconds": trials[-1]["seconds"] if exhausted else cap, "gap": closest}


def _climb(problem, peer, optimum, cap, start, step):
    """Yield each trial as it ends, so that those before a time cap survive it."""
    data = problem.data()
    fit, read = PEERS[peer](data)
    miss, hit, rung = -1, LAST_RUNG + 1, start
    while hit - miss > 1:
        with time_cap(cap):
            seconds, _, model = once(partial(fit, tolerance(rung)))
        gap = data.score(*read(model)) / optimum - 1
        yield {"tolerance": tolerance(rung), "seconds": float(f"{seconds:.3g}"), "gap": float(f"{gap:.3g}")}
        miss, hit = (miss, rung) if gap <= ACCURACY else (rung, hit)
        rung = next_rung(miss, hit, step)
