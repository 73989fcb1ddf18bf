"""Folds in time follow time, and do with what a rare class leaves them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import separatrix as sx
from separatrix.learners.fit import fit
from separatrix.learners.threshold import ThresholdLearner
from separatrix.learners.tuning.logistic_cv import LogisticCVLearner
from separatrix.learners.wrappers import CalibratedLearner
from separatrix.training.folds import make_folds
from separatrix.training.inputs import LabelledRows

MONTHS = pd.date_range("2020-07-01", periods=12, freq="MS").repeat(4)
NAMES = MONTHS.strftime("%b")
X, Y = np.arange(48.0)[:, None], np.arange(48) % 2


def held_out(times):
    return [fold.test.tolist() for fold in make_folds("time:3", LabelledRows.of(X, Y, groups=times))]


@pytest.mark.parametrize(
    "times",
    [
        MONTHS,
        list(MONTHS.strftime("%Y-%m-%d")),
        list(MONTHS.strftime("%Y/%m")),
        [f"wave {month:02}" for month in np.arange(48) // 4],
        pd.Series(pd.Categorical(NAMES, NAMES.unique(), ordered=True)),
        pl.Series(list(NAMES), dtype=pl.Enum(list(NAMES.unique()))),
    ],
)
def test_times_are_taken_in_their_own_order(times):
    assert held_out(times) == np.arange(12, 48).reshape(3, 12).tolist()


@pytest.mark.parametrize("times", [MONTHS.strftime("%d/%m/%Y"), NAMES, [f"wave {i // 4}" for i in range(48)]])
def test_text_that_sorts_otherwise_is_refused(times):
    with pytest.raises(sx.InputError, match="alphabetical"):
        held_out(list(times))


def test_folds_before_a_class_appears_are_left_out():
    with pytest.warns(sx.DataWarning, match="2 of the 3 folds"):
        folds = make_folds("time:3", LabelledRows.of(X, Y * (np.arange(48) > 15)))
    assert [fold.test[0] for fold in folds] == [24, 36]
    with pytest.raises(sx.InputError, match="only in the last period"):
        make_folds("time:3", LabelledRows.of(X, np.arange(48) > 40))


@pytest.mark.filterwarnings("ignore::separatrix.DataWarning")
def test_nested_folds_take_a_rare_class_and_choose_c_without_the_held_out_rows(monkeypatch):
    y = np.isin(np.arange(120), [29, 50, 57, 70, 85, 100, 110])
    x = (3 * y + np.sin(np.arange(120)))[:, None]
    seen, choose = [], LogisticCVLearner.fit_rows
    monkeypatch.setattr(
        LogisticCVLearner, "fit_rows", lambda self, rows: seen.append(len(rows.y)) or choose(self, rows)
    )
    calibrated = CalibratedLearner(inner=LogisticCVLearner(Cs=[0.1, 10], cv="time:3"), cv="time:3")
    fit(calibrated, x, y)
    assert seen == [120, 30, 60, 90]
    model = fit(ThresholdLearner(inner=calibrated, measure="recall", goal=0.9, cv="time:3"), x, y)
    assert (model.decide(model.scores(x)) == y).mean() > 0.9
