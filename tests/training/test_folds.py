import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

import separatrix as sx
from separatrix.encoding import EncodingOptions, learn_encoding
from separatrix.training.folds import make_folds, time_folds
from separatrix.training.inputs import LabelledRows

VALUES = np.arange(24.0).reshape(12, 2)
COLUMNS = {"a": VALUES[:, 0], "b": VALUES[:, 1]}


def rows_of(y, weights=None):
    return LabelledRows.of(np.zeros((len(y), 1)), y, weights)


@pytest.mark.parametrize(
    "X",
    [
        VALUES,
        VALUES.tolist(),
        sp.coo_matrix(VALUES),
        COLUMNS,
        pd.DataFrame(COLUMNS, index=range(12, 0, -1)),
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        np.rec.fromarrays(VALUES.T, names="a,b"),
    ],
)
def test_rows_are_taken_by_position_from_any_container(X):
    taken = LabelledRows.of(X, pd.Series(list("aab") * 4, index=range(12, 0, -1))).take(np.array([5, 0, 7]))
    assert taken.y.tolist() == ["b", "a", "a"]
    block = learn_encoding(taken.X, None, EncodingOptions())[1]
    np.testing.assert_array_equal(block.to_dense(), VALUES[[5, 0, 7]])


@given(st.lists(st.integers(2, 30), min_size=2, max_size=4), st.integers(2, 7))
def test_stratified_folds_hold_out_every_row_once_and_evenly(sizes, count):
    y = np.repeat(range(len(sizes)), sizes)
    folds = make_folds(count, rows_of(y))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(y)))
    assert all(sorted(np.r_[fold]) == list(range(len(y))) for fold in folds)
    assert np.ptp([np.bincount(y[fold.test], minlength=len(sizes)) for fold in folds], axis=0).max() <= 1


def test_groups_stay_whole_and_rare_rows_are_spread():
    groups = np.random.default_rng(0).integers(40, size=400)
    y = groups < 5
    folds = make_folds(5, rows_of(y), groups=[f"g{group}" for group in groups])
    assert not any(set(groups[fold.train]) & set(groups[fold.test]) for fold in folds)
    assert [len(set(groups[fold.test][y[fold.test]])) for fold in folds] == [1] * 5


def test_time_folds_never_train_on_the_future():
    rows = rows_of(np.arange(53) % 2)
    for ours, theirs in zip(time_folds(rows, 4), TimeSeriesSplit(4).split(rows.X), strict=True):
        assert [list(part) for part in ours] == [list(part) for part in theirs]
    times = np.random.default_rng(1).integers(12, size=53).astype("datetime64[D]")
    assert all(times[fold.train].max() < times[fold.test].min() for fold in time_folds(rows, 3, times))


def test_rows_without_weight_are_in_no_fold():
    weights = np.arange(30) % 3
    assert all(weights[np.r_[fold]].all() for fold in make_folds(3, rows_of(np.arange(30) % 2, weights)))


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (1, None, "2 or more"),
        ("five", None, "2 or more"),
        ([([0, 1, 2], [2, 3])], None, "trains and tests on row 2"),
        ([([0, 9], [1])], None, "positions"),
        (2, [0, 0, 1, 1], "no row of the class"),
        (3, [0, 1, 0, 1], "2 groups"),
        (2, [0, 1, np.nan, 1], "missing"),
    ],
)
def test_unusable_folds_are_refused(cv, groups, message):
    with pytest.raises(sx.InputError, match=message):
        make_folds(cv, rows_of([0, 0, 1, 1]), groups=groups)
