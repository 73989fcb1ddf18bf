"""Files of every format version, and what the release that wrote them got from them.

``python -m tests.model.files`` adds those that the running release's format lacks. With ``--again`` it first
deletes that format's files, which is right only while the format is unreleased.
"""

import copy
import dataclasses
import json
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

import separatrix as sx

FOLDER = Path(__file__).parent
PENGUINS = FOLDER.parents[2] / "examples" / "penguins.csv"

_ATTRIBUTES = "terms_ coef_ intercept_ classes_ prior_ threshold_ result_ path_ means_ covariance_"
_MOST_ITEMS = 32


@cache
def penguins():
    """The examples' penguins, with columns of every other kind made from theirs."""
    return sx.read_table(PENGUINS).with_columns(
        note=pl.format("seen on {} island", "island"),
        day=pl.date("year", 6, 1),
        heavy=pl.col("body_mass_g") > 4000,
        moult=pl.duration(hours="flipper_length_mm"),
        stamp=pl.col("bill_length_mm") + 1e9,
    )


def readings(model):
    """By name, functions that give what a later release must reproduce from the model's file."""
    known = penguins().drop_nulls()
    rows, gaps = known[::60], penguins()[[3, 8]]
    labels = known["sex" if len(model.classes_) == 2 else "species"]
    if not hasattr(model, "feature_names_in_"):
        rows = gaps = known = np.sin(np.arange(3 * model.n_features_in_)).reshape(3, -1)
    found = {
        "predict": lambda: model.predict(rows),
        "scores": lambda: model.decision_function(rows),
        "scores of gaps": lambda: model.decision_function(gaps),
        "probabilities": lambda: model.predict_proba(rows),
        "explanation": lambda: model.explain(
            rows[:2], label=model.classes_[1] if len(model.classes_) == 2 else None
        ),
        "settings": lambda: {name: repr(value) for name, value in model.get_params().items()},
        "std_errors": lambda: [row["std_error"] for row in model.summary().to_dicts()],
        "summary": lambda: _table(model.summary()),
        "summary with rows": lambda: _table(model.summary(known, labels)),
        "marginal effects": lambda: model.marginal_effects(rows).to_dicts(),
        "intervals": lambda: model.predict_proba_interval(rows[:2]),
    }
    if hasattr(model, "formula"):
        found["summary with rows"] = lambda: model.drop1(penguins()).to_dicts()
    if hasattr(model, "class_log_density"):
        found["continued"] = lambda: copy.deepcopy(model).partial_fit(known, labels).decision_function(rows)
    return found | {name: lambda name=name: getattr(model, name) for name in _ATTRIBUTES.split()}


def read(model, names=None):
    """Those readings as JSON values, or else all that the model has."""
    found, functions = {}, readings(model)
    with warnings.catch_warnings(action="ignore"):
        for name in names or functions:
            with suppress(*() if names else (AttributeError, sx.InputError)):
                found[name] = _plain(functions[name]())
    return found


def recorded(folder):
    """The readings of each file in a version's folder."""
    lines = folder.with_suffix(".jsonl").read_text().splitlines()
    return dict(map(json.loads, lines))


def _table(summary):
    head = {name: getattr(summary, name) for name in ("title", "interval", "reference", "statistics")}
    return head | {"rows": summary.to_dicts(), "notes": dict.fromkeys(summary.notes, True)}


def _plain(value):
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if key != "history"}
    value = value.toarray() if sp.issparse(value) else value
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return [_plain(item) for item in value[:_MOST_ITEMS]] if isinstance(value, list | tuple) else value
