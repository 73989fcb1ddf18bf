"""``separatrix fit`` as a whole process, against a pandas and scikit-learn script."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import separatrix as sx
from benchmarks import calibration, pandas_script
from benchmarks.cache import cache_path
from benchmarks.measure import ROOT, Failed, best_of, empty_cache, once
from benchmarks.problem import Problem
from benchmarks.problems import CG, CHOLESKY, LBFGS
from benchmarks.results import OURS, Result, Target, Timing
from benchmarks.scoring import ACCURACY
from separatrix.core.atomic import atomic_write

ORDER = 40
REPEAT_SECONDS = 4.0


def mixed_table(rows):
    """Eight numbers in different units and four categoricals; one of each has missing values."""
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((rows, 8))
    scores = numbers @ rng.normal(0, 0.4, 8) - 1
    table = pd.DataFrame(((numbers + 3) * np.logspace(0, 4, 8)).round(2)).add_prefix("x")
    for name, levels in {"plan": 3, "channel": 6, "product": 12, "region": 30}.items():
        codes = rng.choice(levels, rows, p=rng.dirichlet(np.full(levels, 2.0)))
        scores += rng.normal(0, 0.5, levels)[codes]
        table[name] = np.array([f"{name}_{level}" for level in range(levels)])[codes]
    for name in ("x3", "channel"):
        table[name] = table[name].mask(rng.random(rows) < 0.03)
    return table.assign(y=np.where(rng.random(rows) < expit(scores), "yes", "no"))


def million():
    path = cache_path(mixed_table, ".csv", 1_000_000)
    if not path.exists():
        with atomic_write(path) as stream:
            mixed_table(1_000_000).to_csv(stream, index=False)
    return path, "y"


def penguins():
    return ROOT / "examples" / "penguins.csv", "species"


def _encoded(source):
    path, target = source()
    table = pd.read_csv(path)
    y = pd.factorize(table.pop(target), sort=True)[0]
    return *pandas_script.encode(table), y


def _load(source):
    X, _, y = _encoded(source)
    return X, y


def in_script_units(model, terms):
    """Our coefficients and intercept for the columns of ``pandas_script.encode``."""
    position = {term: index for index, term in enumerate(model.terms_)}
    order = [
        position.pop(f"{name}={level}" if level else name) if level != "" else None
        for name, level, *_ in terms
    ]
    for index, (name, level, *_) in enumerate(terms):
        if level == "":  # the column's one remaining term is its indicator, whatever it is called
            order[index] = position.pop(min((term for term in position if name in term), key=len))
    coef = model.coef_[:, order]
    centres, scales = np.array([term[2:] for term in terms]).T
    return coef * scales, model.intercept_ + coef @ centres


def _run(*command, env=None):
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    if process.returncode:
        raise Failed(process.stderr[-1500:])


def _first_seconds(command):
    with empty_cache() as env:
        return once(partial(command, env=env))[0]


def _time_script(source, entry, score, output):
    finishers = {name: peer for name, peer in entry["peers"].items() if "tolerance" in peer}
    name = min(finishers, key=lambda name: finishers[name]["seconds"])
    for rung in range(calibration.rung_of(finishers[name]["tolerance"]), calibration.LAST_RUNG + 1):
        tol = f"{calibration.tolerance(rung):g}"
        command = (sys.executable, pandas_script.__file__, *source(), output, name.split()[1], tol)
        seconds = best_of(partial(_run, *command), budget=REPEAT_SECONDS)[0]
        gap = score(**json.loads(output.read_text()))
        if gap <= ACCURACY:
            break
    return Timing(f"pandas, {name}", seconds, gap, over=gap > ACCURACY, setting=f"tolerance {tol}")


def whole_process(source, title, options, *, ratio=1, first_run=False):
    problem = Problem(f"csv-{source.__name__}", partial(_load, source), (CHOLESKY, LBFGS, CG))
    entry = calibration.settings(problem, calibrate=options.calibrate, peers=not options.ours_only)
    data, (path, target), result = problem.data(), source(), Result(title)

    def score(coef, intercept):
        return data.score(coef, intercept) / entry["optimum"] - 1

    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "model.json"
        if not options.ours_only:
            result.peers.append(_time_script(source, entry, score, output))
        program = Path(sys.executable).with_name("separatrix")
        fit = partial(_run, program, "fit", path, "--target", target, "-o", output)
        if first_run:
            seconds = min(_first_seconds(fit) for _ in range(2))
        else:
            seconds = best_of(fit, budget=REPEAT_SECONDS, always_warm=True)[0]
        gap = score(*in_script_units(sx.load(output), _encoded(source)[1]))
    result.ours = Timing(OURS, seconds, gap, setting="defaults")
    result.expect_ratio(ratio)
    result.targets.append(Target("gap", gap, ACCURACY, style="{:.0e}"))
    return result


WORKLOADS = {
    "csv-million": partial(whole_process, million, "`separatrix fit` on 1,000,000 mixed rows", ratio=3),
    "csv-million-first": partial(whole_process, million, "its very first run", ratio=3, first_run=True),
    "csv-penguins": partial(whole_process, penguins, "`separatrix fit` on 344 rows"),
    "csv-penguins-first": partial(whole_process, penguins, "its very first run", first_run=True),
}
