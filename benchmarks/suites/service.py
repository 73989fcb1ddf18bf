"""Answering one request: a record, a frame of one row, and the explanation of either."""

import warnings
from functools import partial

import numpy as np

import separatrix as sx
from benchmarks.measure import best_of, isolated
from benchmarks.results import OURS, Result, Target, Timing

ORDER = 21
_CALLS = 50


def _each(call):
    return best_of(lambda: [call() for _ in range(_CALLS)], budget=0.5)[0] / _CALLS


def _mixed(rows=2000):
    """Ten numbers and ten columns of eight levels."""
    import polars as pl

    rng, columns = np.random.default_rng(0), {}
    for at in range(10):
        columns |= {f"number{at}": rng.normal(size=rows), f"level{at}": rng.choice(list("abcdefgh"), rows)}
    return pl.DataFrame(columns), columns["number0"] + rng.logistic(size=rows) > 0


def _time_row(who, form):
    """The seconds of a call, and its answer. scikit-learn takes no record, so it must build a frame."""
    import polars as pl

    X, y = _mixed()
    row = X[0] if form == "frame" else X.row(0, named=True)
    if who == OURS:
        call = partial(sx.LogisticRegression().fit(X, y).predict_proba, row)
    else:
        from sklearn.compose import make_column_transformer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder

        levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False), X.columns[1::2]
        columns = make_column_transformer(levels, remainder="passthrough")
        pipeline = make_pipeline(columns, LogisticRegression(tol=1e-8, max_iter=1000)).fit(X, y)

        def call():
            return pipeline.predict_proba(row if form == "frame" else pl.DataFrame([row]))

    return Timing(who, _each(call)), call()


def one_row(title, form, microseconds, options):
    ours, answer = isolated(_time_row, OURS, form)
    result = Result(
        title, ours, targets=[Target("time", 1e6 * ours.seconds, microseconds, style="{:.0f} µs")]
    )
    if not options.ours_only:
        theirs, expected = isolated(_time_row, "scikit-learn pipeline", form)
        result.peers.append(theirs)
        result.targets.append(
            Target("difference", float(np.abs(answer - expected).max()), 1e-3, style="{:.0e}")
        )
    result.expect_ratio(3)
    return result


def _time_explanation(levels):
    rng = np.random.default_rng(0)
    rows = 100_000
    X = {"age": rng.normal(size=rows), "shop": rng.permutation(rows) % levels, "spend": rng.normal(size=rows)}
    model = sx.LogisticRegression(categorical=["shop"]).fit(X, X["age"] + rng.logistic(size=rows) > 0)
    with warnings.catch_warnings(action="ignore"):
        return [_each(partial(model.explain, {"age": 1.0, "shop": shop, "spend": 2.0})) for shop in (5, -1)]


def explanation(options):
    few, many = isolated(_time_explanation, 95), isolated(_time_explanation, 95_000)
    growth = [
        Target("time over that with 95 levels", many[0] / few[0], 1.5),
        Target("for an unseen level", many[1] / few[1], 1.5),
    ]
    return Result("explaining one record, 95,000 levels", Timing(OURS, many[0]), targets=growth)


WORKLOADS = {
    "one-record": partial(one_row, "predicting one record of 20 mixed columns", "record", 100),
    "one-frame-row": partial(one_row, "the same as a Polars frame of one row", "frame", 300),
    "one-explanation": explanation,
}
