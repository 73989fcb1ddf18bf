"""Files of every format version, and what they predicted when they were written. Never rewrite them.

``python -m tests.model.files`` writes the folder of the current version, if there is none.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
PENGUINS = FOLDER.parents[2] / "examples" / "penguins.csv"


def outputs(model, rows):
    """What a later release must reproduce from the file."""
    found = {"predict": model.predict(rows).tolist(), "scores": model.decision_function(rows).tolist()}
    if hasattr(model, "predict_proba"):
        found["probabilities"] = model.predict_proba(rows).tolist()
    if hasattr(model, "summary"):
        found["std_errors"] = [row["std_error"] for row in model.summary().to_dicts()]
    return found


def penguins():
    """The examples' penguins, with a text and a date column made from the others."""
    import polars as pl

    import separatrix as sx

    return sx.read_table(PENGUINS).with_columns(
        note=pl.format("seen on {} island", "island"), day=pl.date("year", 6, 1)
    )


def probes():
    return penguins().drop_nulls()[::60]
