"""Whether p-values keep their level: for each kind of weight, error and gap, how often noise is significant.

Each case draws data in which the columns named ``noise...`` do nothing, and gives the table that a user gets.
"""

import time
import warnings
import zlib
from functools import partial

import numpy as np

import separatrix as sx
from benchmarks.results import OURS, Result, Target, Timing
from separatrix.inference.revisit import with_profile
from separatrix.inference.summary import summarise
from separatrix.learners.fit import fit, prepare
from separatrix.learners.likelihood import LogisticLearner
from separatrix.model.model import model_of

ORDER = 90
FITS, LEVEL, LEAST, MOST = 1000, 0.05, 0.03, 0.07


def draw(rng, rows, shift=0.0, slope=0.7):
    X = {name: rng.standard_normal(rows) for name in ("signal", "noise1", "noise2", "noise3")}
    return X, rng.logistic(size=rows) < slope * X["signal"] + shift


def unpenalised(**options):
    return sx.LogisticRegression(C=np.inf, **options)


def plain(rng, model):
    return model.fit(*draw(rng, 300)).summary()


def profile(rng):
    X, y = draw(rng, 100)
    learner = LogisticLearner(C=np.inf)
    training = prepare(learner, {name: X[name] for name in ("signal", "noise1")}, y)
    return summarise(with_profile(fit(learner, training), training, (0.95,)))


def firth(rng):
    X, y = draw(rng, 80)
    return sx.LogisticRegression(firth=True).fit({"noise": X["noise1"]}, y).summary()


def robust(rng, cov):
    X, y = draw(rng, 200)
    return unpenalised().fit(X, y).summary(X, y, cov=cov)


def counts(rng):
    """A contingency table, whose cells are the rows."""
    X, y = draw(rng, 400)
    cells, weights = np.unique(np.column_stack([*X.values(), y]) > 0, axis=0, return_counts=True)
    return unpenalised().fit(dict(zip(X, cells.T, strict=False)), cells[:, -1], weights).summary()


def class_weights(rng, rows=1000, shift=-3.5):
    return unpenalised(class_weight="balanced").fit(*draw(rng, rows, shift)).summary()


def class_weights_of_three(rng):
    X, y = draw(rng, 400)
    return (
        unpenalised(class_weight={0: 1, 1: 1, 2: 8}).fit(X, np.where(rng.random(400) < 0.1, 2, y)).summary()
    )


def balanced(rng, method):
    return summarise(model_of(sx.Balanced(unpenalised(), method=method).fit(*draw(rng, 1000, -2.5))))


def sampling_weights(rng, spread, effects=False):
    X, y = draw(rng, 300, -1)
    weights = 1000 * rng.lognormal(0, spread, 300)
    model = unpenalised().fit(X, y, weights)
    return model.marginal_effects(X, sample_weight=weights) if effects else model.summary()


def clustered(rng, groups, is_shared):
    """Rows share their group's luck, and the noise columns are wholly or partly the group's too."""
    codes = rng.integers(groups, size=600)
    X, y = draw(rng, 600, 0.7 * rng.standard_normal(groups)[codes])
    for name in ("noise1", "noise2") if is_shared else ():
        X[name] = rng.standard_normal(groups)[codes]
    del X["noise3"]
    return unpenalised().fit(X, y).summary(X, y, cov="cluster", groups=codes)


def clusters_as_levels(rng):
    X, y = draw(rng, 600)
    X["clinic"] = np.arange(600) % 12
    table = unpenalised(categorical=["clinic"]).fit(X, y).summary(X, y, cov="cluster", groups="clinic")
    if any(row["p_value"] is not None for row in table.to_dicts() if row["term"].startswith("clinic")):
        raise AssertionError("a cluster's own level was tested")
    return table


def two_way(rng):
    codes = np.column_stack(np.divmod(np.arange(600), 15))
    firm, year = rng.standard_normal((2, 4, 40))
    shared = 0.5 * (firm[:, codes[:, 0]] + year[:, codes[:, 1]])
    X, y = draw(rng, 600, shared[0])
    X |= {f"noise{j}": X[f"noise{j}"] + shared[j] for j in (1, 2, 3)}
    return unpenalised().fit(X, y).summary(X, y, cov="cluster", groups=codes)


def survey(rng, strata, each):
    codes = np.arange(600) % (strata * each)
    X, y = draw(rng, 600, 0.5 * rng.standard_normal(strata * each)[codes])
    X["noise1"] = X["noise1"] + rng.standard_normal(strata * each)[codes]
    weights = np.rint(100 * rng.lognormal(0, 0.5, strata * each))[codes]
    model = unpenalised().fit(X, y, weights)
    return model.summary(X, y, sample_weight=weights, cov="survey", groups=codes, strata=codes % strata)


def gaps_in_a_confounder(rng):
    X, y = draw(rng, 600, slope=1.5)
    X["noise1"] = 0.8 * X["signal"] + 0.6 * X["noise1"]
    X["signal"][rng.random(600) < 0.4] = np.nan
    return unpenalised(missing="drop").fit({name: X[name] for name in ("signal", "noise1")}, y).summary()


CASES = {
    "logistic": partial(plain, model=unpenalised()),
    "probit": partial(plain, model=sx.ProbitRegression(C=np.inf)),
    "profile": profile,
    "Firth": firth,
    "counts": counts,
    **{cov: partial(robust, cov=cov) for cov in ("HC0", "HC1", "HC2", "HC3")},
    "class weights, 35 events": class_weights,
    "class weights, three classes": class_weights_of_three,
    **{f"Balanced, {way}": partial(balanced, method=way) for way in ("weights", "oversample", "undersample")},
    "sampling weights": partial(sampling_weights, spread=0.5),
    "very unequal sampling weights": partial(sampling_weights, spread=1.2),
    "marginal effects, sampling weights": partial(sampling_weights, spread=0.5, effects=True),
    "4 clusters": partial(clustered, groups=4, is_shared=False),
    "12 clusters, their own columns": partial(clustered, groups=12, is_shared=True),
    "50 clusters, their own columns": partial(clustered, groups=50, is_shared=True),
    "clusters that are also levels": clusters_as_levels,
    "40 by 15 clusters": two_way,
    "3 strata of 8 clusters": partial(survey, strata=3, each=8),
    "15 strata of 2 clusters": partial(survey, strata=15, each=2),
    "gaps in a confounder, dropped": gaps_in_a_confounder,
}


def rejections(name, fits=FITS):
    """The share of the case's printed p-values that are under the level, and the share that were withheld."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    with warnings.catch_warnings(action="ignore", category=sx.SeparationWarning):
        rows = [row for _ in range(fits) for row in CASES[name](rng).to_dicts()]
    found = np.array([row["p_value"] for row in rows if row["term"].startswith("noise")], float)
    return float(np.mean(found[~np.isnan(found)] < LEVEL)), float(np.isnan(found).mean())


def null_fits(options):
    started = time.process_time()
    found = {name: rejections(name) for name in CASES}
    rates = [rate for rate, _ in found.values()]
    figures = (
        f"{name} {rate:.1%}" + f" ({withheld:.1%} withheld)" * (withheld > 0)
        for name, (rate, withheld) in found.items()
    )
    return Result(
        f"{FITS:,} null fits of each of {len(CASES)} kinds",
        Timing(OURS, time.process_time() - started),
        targets=[
            Target("least rejection", float(np.min(rates)), LEAST, at_least=True, style="{:.1%}"),
            Target("most rejection", float(np.max(rates)), MOST, style="{:.1%}"),
        ],
        notes=[f"Rejected at {LEVEL:.0%}: {'; '.join(figures)}."],
    )


WORKLOADS = {"p-values": null_fits}
