"""Proving separation or overlap: against the whole linear programme, and against the cost of a fit."""

from functools import partial

import numpy as np

import separatrix as sx
from benchmarks import problems, workloads
from benchmarks.measure import best_of, isolated
from benchmarks.results import OURS, Result, Target, Timing
from separatrix.encoding import EncodingOptions
from separatrix.separation.findings import examine

ORDER = 30


def data(kind, rows=20_000, width=20):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width))
    y = (X @ rng.standard_normal(width) + (kind != "complete") * rng.logistic(size=rows) > 0).astype(int)
    if kind == "quasi":
        X[:, -1] = y * (rng.random(rows) < 0.002)
    return X, y


def whole_lp(X, y):
    """HiGHS on every row: is there w with A·w ≥ 1, and failing that, with A·w ≥ 0 but not 0?"""
    from scipy.optimize import linprog

    A = np.column_stack([X, np.ones(len(X))]) * (2 * y - 1)[:, None]
    if linprog(np.zeros(A.shape[1]), -A, -np.ones(len(A)), bounds=(None, None)).status == 0:
        return "complete"
    return "quasi" if linprog(-A.sum(axis=0), -A, np.zeros(len(A)), bounds=(-1, 1)).fun < -1e-6 else "overlap"


def _time(kind, who):
    decide = (lambda X, y: sx.separability(X, y).kind) if who == OURS else whole_lp
    seconds, memory, verdict = best_of(partial(decide, *data(kind)))
    if verdict != kind:
        raise AssertionError(f"{who} found {verdict} in data that is {kind}")
    return Timing(who, seconds, memory=memory)


def against_lp(kind, options):
    result = Result(f"separability, 20,000 × 20, {kind}", isolated(_time, kind, OURS))
    if not options.ours_only:
        result.peers.append(isolated(_time, kind, "HiGHS on all rows"))
    result.expect_ratio(10)
    return result


def _time_tall():
    X, y = problems.tall()
    seconds, memory, answer = best_of(partial(sx.separability, X, y), always_warm=True)
    if answer.kind != "overlap" or not answer.verify(X, y):
        raise AssertionError(f"tall was found to be {answer.kind}")
    fit = best_of(partial(sx.LogisticRegression().fit, X, y), always_warm=True)[0]
    return Timing(OURS, seconds, memory=memory), fit


def against_fit(options):
    ours, fit = isolated(_time_tall)
    return Result("separability of tall", ours, targets=[Target("time over a fit's", ours.seconds / fit, 3)])


def _time_text(rows):
    """The whole of ``separatrix check``, from raw texts, of which three come again with the other label."""
    texts, classes = workloads.gloss_texts()
    order = np.random.default_rng(0).permutation(len(classes))[:rows]
    X, y = {"text": [texts[at] for at in (*order, *order[:3])]}, (classes >= 3) & (classes <= 28)
    y = np.append(y[order], ~y[order[:3]])
    seconds, memory, found = best_of(
        partial(examine, X, y, options=EncodingOptions(text=("text",))), always_warm=True
    )
    if found.separation != "quasi" or not sx.separability(X, y, text=["text"]).verify(X, y):
        raise AssertionError(f"the texts were found to be {found.separation}")
    fit = best_of(partial(sx.LogisticRegression(text=["text"]).fit, X, y), always_warm=True)[0]
    return Timing(OURS, seconds, memory=memory), fit


def on_text(rows, options):
    ours, fit = isolated(_time_text, rows)
    targets = [Target("time over a fit's", ours.seconds / fit, 3)]
    return Result(f"checking {rows:,} glosses for separation", ours, targets=targets)


WORKLOADS = {f"separability-{kind}": partial(against_lp, kind) for kind in ("overlap", "complete", "quasi")}
WORKLOADS["separability-tall"] = against_fit
WORKLOADS |= {f"check-text-{rows}": partial(on_text, rows) for rows in (600, 20_000)}
