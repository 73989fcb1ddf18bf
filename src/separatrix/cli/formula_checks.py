"""What ``separatrix glm --checks`` and ``--residuals`` give."""

from collections.abc import Callable

import numpy as np
import polars as pl

from separatrix.cli.predictions import table_output
from separatrix.core.arrays import Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.threads import serial_blas
from separatrix.inference.checks import influence, residuals
from separatrix.inference.result_table import ResultTable
from separatrix.learners.glm import GlmLearner, inflation
from separatrix.learners.outcomes.proportional import proportional_odds_test
from separatrix.learners.validation import calibration, optimism
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer
from separatrix.training.study import Study

_MOST_INFLUENTIAL = 5


def checks_of(model: Model, study: Study, lines: Ints, resamples: int) -> dict[str, ResultTable | None]:
    """Those that this kind of outcome has. One that the fit does not allow is None, with a notice."""
    learner = GlmLearner.of(model)
    design = learner.design(study)
    checks: dict[str, Callable[[], ResultTable]] = {"vif": lambda: inflation(model, study)}
    if isinstance(model.scorer, OrdinalScorer):
        checks["proportional_odds"] = lambda: proportional_odds_test(model, study, design)
    elif len(model.classes) == 2 and model.has_class_scores:
        checks["influence"] = lambda: _most_influential(model, study, lines)
        checks["calibration"] = lambda: calibration(model, study, design)
        if resamples:
            checks["optimism"] = lambda: optimism(model, study, learner, design, resamples, None)
    found: dict[str, ResultTable | None] = dict.fromkeys(checks)
    for name, check in checks.items():
        try:
            with serial_blas():
                found[name] = check()
        except InputError as error:
            warn(f"The check {name!r} was left out. " + error.message)
    return found


def write_residuals(model: Model, study: Study, lines: Ints, path: str) -> None:
    """A row for each of the file's, blank where it was left out. More classes have only Pearson's."""
    if len(model.classes) > 2:
        columns = zip(model.classes.tolist(), residuals(model, study, "pearson").T, strict=True)
        frame = pl.DataFrame({"line": lines} | {f"pearson_{label}": values for label, values in columns})
    else:
        frame = _by_row(model, study, lines)
    with table_output(path, None, "row") as write:
        write(frame.fill_nan(None))


def _by_row(model: Model, study: Study, lines: Ints) -> pl.DataFrame:
    kinds = {
        kind: residuals(model, study, kind) for kind in ("response", "pearson", "deviance", "standardized")
    }
    found = influence(model, study)
    return pl.DataFrame(
        {"line": lines, **kinds, "leverage": found.leverage, "cooks_distance": found.cooks_distance}
    )


def _most_influential(model: Model, study: Study, lines: Ints) -> ResultTable:
    frame = _by_row(model, study, lines).select("line", "cooks_distance", "leverage", "standardized")
    distances = frame["cooks_distance"].to_numpy()
    worst = np.argsort(-distances, kind="stable")[: min(_MOST_INFLUENTIAL, int(np.isfinite(distances).sum()))]
    note = "The last is the standardized deviance residual. --residuals writes these for every row."
    return ResultTable("The rows that move the estimates most", (note,), tuple(frame[worst].to_dicts()))
