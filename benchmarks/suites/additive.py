"""Additive models beside EBM, boosted trees and our logistic model, and cards beside optbinning's.

EBM takes minutes a table, so its figures and optbinning's are stored. ``--calibrate`` renews them.
"""

import json
import statistics
import time
import warnings
from functools import partial

import numpy as np

import separatrix as sx
from benchmarks.measure import ROOT, best_of, isolated
from benchmarks.needs import Unavailable, need_module
from benchmarks.public_tables import NAMES, split
from benchmarks.results import OURS, Result, Target, Timing

ORDER = 27
STORE = ROOT / "benchmarks" / "additive_peers.json"
EBM, CARD, TREES = "InterpretML EBM", "optbinning", "scikit-learn boosted trees"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def _scored(model, X, X_test, y, y_test):
    """The fit's CPU time and the test log loss."""
    from sklearn.metrics import log_loss

    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
        return {"seconds": seconds, "log_loss": log_loss(y_test, model.predict_proba(X_test))}


def _auc(points, y):
    """Of a card whose points fall with the second class."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(y == np.unique(y)[0], points))


def _ebm(name):
    need_module("interpret", "interpret-core")
    from interpret.glassbox import ExplainableBoostingClassifier

    return _scored(ExplainableBoostingClassifier(n_jobs=1), *split(name))


def _their_card(name):
    need_module("optbinning")
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    X, X_test, y, y_test = split(name)
    if len(np.unique(y)) > 2:
        return None
    levels = list(X.select_dtypes("category"))
    card = Scorecard(
        BinningProcess(list(X), categorical_variables=levels),
        LogisticRegression(max_iter=1000),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
        rounding=True,
    )
    X, X_test = (part.astype(dict.fromkeys(levels, object)) for part in (X, X_test))
    with warnings.catch_warnings(action="ignore"):
        card.fit(X, (y == np.unique(y)[1]).astype(int))
        return {"auc": _auc(card.score(X_test), y_test)}


def _stored(calibrate):
    stored = json.loads(STORE.read_text(encoding="utf-8"))
    for name in NAMES if calibrate else ():
        for who, run in ((EBM, _ebm), (CARD, _their_card)):
            try:
                stored[who][name] = isolated(run, name, env=ONE_THREAD)
            except Unavailable as error:
                print(f"  {name}: {error}")
            STORE.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")
    return stored


def _quick_figures(names):
    from sklearn.ensemble import HistGradientBoostingClassifier

    for name in names:
        data, model = split(name), sx.AdditiveClassifier()
        if len(data[0]) > 10_000:
            model.fit(data[0], data[2])  # this loads kernels
        found = {
            OURS: _scored(model, *data),
            "logistic": _scored(sx.LogisticRegression(missing="indicate"), *data),
        }
        found[TREES] = _scored(HistGradientBoostingClassifier(random_state=0), *data)
        if len(model.classes_) == 2:
            found["auc"] = _auc(model.scorecard().points(data[1]), data[3])
        yield found


def _note(name, row, ebm, card):
    parts = [f"log loss {row[OURS]['log_loss']:.4f} in {row[OURS]['seconds']:.2f} s"]
    parts.append(f"EBM {ebm['log_loss']:.4f} in {ebm['seconds']:.0f} s" if ebm else "EBM not run")
    parts += [f"trees {row[TREES]['log_loss']:.4f}", f"logistic {row['logistic']['log_loss']:.4f}"]
    if card:
        parts.append(f"card's AUC {row['auc']:.4f} against {card['auc']:.4f}")
    return f"{name}: {'; '.join(parts)}"


def tables(options, names=NAMES):
    stored = _stored(options.calibrate)
    rows = dict(zip(names, isolated(_quick_figures, names, env=ONE_THREAD), strict=True))
    both = {name: (row[OURS], stored[EBM][name]) for name, row in rows.items() if name in stored[EBM]}
    ours, theirs = (sum(pair[side]["seconds"] for pair in both.values()) for side in (0, 1))
    title = f"additive models of {len(rows)} tables; CPU time on the {len(both)} that EBM was run on"
    result = Result(title, Timing(OURS, ours), [Timing(EBM, theirs, setting="stored")])
    losses = [own["log_loss"] / peer["log_loss"] for own, peer in both.values()]
    speeds = [peer["seconds"] / own["seconds"] for own, peer in both.values()]
    plain = [row[OURS]["log_loss"] / row["logistic"]["log_loss"] for row in rows.values()]
    cards = [row["auc"] - card["auc"] for name, row in rows.items() if (card := stored[CARD].get(name))]
    result.targets += [
        Target("log loss over EBM's", statistics.geometric_mean(losses), 1.01, style="{:.3f}×"),
        Target("at worst", max(losses), 1.08, style="{:.3f}×"),
        Target("over logistic's at worst", max(plain), 1.01, style="{:.3f}×"),
        Target("EBM's time over ours at least", min(speeds), 20, at_least=True),
        Target("card's AUC less optbinning's at worst", min(cards), 0, at_least=True, style="{:+.4f}"),
    ]
    result.notes += [
        _note(name, row, stored[EBM].get(name), stored[CARD].get(name)) for name, row in rows.items()
    ]
    return result


def _time_flights(who):
    from sklearn.ensemble import HistGradientBoostingClassifier

    X, _, y, _ = split("flights")
    model = sx.AdditiveClassifier() if who == OURS else HistGradientBoostingClassifier(random_state=0)
    seconds, memory, _ = best_of(partial(model.fit, X, y), budget=4, always_warm=True)
    return Timing(who, seconds, memory=memory), int(X.memory_usage(deep=True, index=False).sum())


def flights(options):
    ours, size = isolated(_time_flights, OURS)
    result = Result("an additive model of 229,142 flights", ours)
    if ours.memory is not None:
        result.targets.append(Target("memory over the frame's", ours.memory / size, 3))
    if not options.ours_only:
        result.peers.append(isolated(_time_flights, TREES)[0])
    result.expect_ratio(1)
    return result


WORKLOADS = {"additive": tables, "flights-additive": flights}
