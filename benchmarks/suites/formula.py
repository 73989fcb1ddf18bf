"""From a formula to its printed table, with standard errors, on the flights."""

import json
import warnings
from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.measure import ROOT, best_of, isolated
from benchmarks.needs import need_module
from benchmarks.results import OURS, Result, Target, Timing

ORDER = 25
FORMULA = "y ~ carrier * origin + dest + month + hour + bs(distance, df=5)"


def _ours(data):
    import separatrix as sx

    fit = sx.glm(FORMULA, data)
    return str(fit.summary()), lambda: fit.predict_proba(data)[:, 1]


def _statsmodels(data):
    import statsmodels.api as sm

    # It gets R's stopping rule, which is looser than its own, and the solver that copes with empty cells.
    model = sm.GLM.from_formula(FORMULA, data, family=sm.families.Binomial())
    fit = model.fit(atol=0, rtol=1e-8, maxiter=25, wls_method="pinv")
    return str(fit.summary()), lambda: fit.fittedvalues.to_numpy()


def _glum(data):
    """Some carriers never fly from some airports, so glum needs a trace of a penalty, and gives no errors."""
    from glum import GeneralizedLinearRegressor

    settings = {"alpha": 1e-10, "drop_first": True, "gradient_tol": 1e-8}
    fit = GeneralizedLinearRegressor(family="binomial", formula=FORMULA, **settings).fit(data)
    return str(dict(zip(fit.feature_names_, fit.coef_, strict=True))), lambda: fit.predict(data)


_CONTENDERS = {OURS: _ours, "statsmodels": _statsmodels, "glum": _glum}


def _time(who, step):
    """Its timing, and the mean log loss of its fit."""
    if who != OURS:
        need_module(who)
    X, y = workloads.flights_frame()
    data = X.assign(y=y)[::step]
    for name in data.select_dtypes("category"):
        data[name] = data[name].cat.remove_unused_categories()
    warnings.simplefilter("ignore")
    seconds, memory, (_, fitted) = best_of(partial(_CONTENDERS[who], data), always_warm=who != "statsmodels")
    loss = -np.log(np.where(data["y"], chances := fitted(), 1 - chances)).mean()
    return Timing(who, seconds, memory=memory), loss


def _stored_statsmodels():
    """It takes two minutes and 6 GB, so only ``--calibrate`` times it again."""
    stored = json.loads((ROOT / "benchmarks" / "results.json").read_text("utf-8"))
    result = Result.from_dict(stored["flights-formula"]["result"])
    return next(timing for timing in result.peers + result.skipped if timing.who == "statsmodels")


def formula_to_table(options, step=1):
    """``step`` takes every so many rows, for a quick trial."""
    ours, loss = isolated(_time, OURS, step)
    result = Result("flights, from a formula to its table", ours)
    if not options.ours_only:
        is_timed = options.calibrate or step > 1
        # Its own threads and those of BLAS can fight, so it gets the better of two settings.
        tries = (isolated(_time, "glum", step, env=env) for env in ({}, {"OPENBLAS_NUM_THREADS": "1"}))
        runs = [isolated(_time, "statsmodels", step)] if is_timed else []
        runs.append(min(tries, key=lambda run: run[0].seconds))
        result.peers = [timing for timing, _ in runs]
        result.skipped = [] if is_timed else [_stored_statsmodels()]
        result.expect_ratio(10)
        result.notes.append(
            "glum is timed without standard errors, which it refuses for this formula, and with BLAS on one "
            "thread if that is quicker. Only 30,265 rows are distinct, and Separatrix merges the others."
        )
        least = min(theirs for _, theirs in runs)
        result.targets.append(
            Target("log loss above the best peer's", loss / least - 1, 1e-8, style="{:.0e}")
        )
        if ours.memory is not None:
            share = ours.memory / (result.skipped or result.peers)[0].memory
            result.targets.append(Target("memory over statsmodels'", share, 0.25))
    return result


WORKLOADS = {"flights-formula": formula_to_table}
