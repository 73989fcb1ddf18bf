import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_class_weight

from separatrix.core.errors import DataWarning, InputError
from separatrix.encoding import (
    UnknownLabelsError,
    check_weights,
    class_factors,
    count_labels,
    encode_labels,
    match_labels,
)

HOLDERS = [list, np.array, pd.Series, pl.Series, pd.array, pd.Categorical, lambda y: np.array(y, object)]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "y", [["b", "a", "b"], [True, False], [1, -1, 1], [2.0, 1.0], [10**12, 3, 7], [5, 0, 9], [1e15, 0.0]]
)
def test_classes_keep_their_type(holder, y):
    classes, codes = encode_labels(holder(y), None)
    assert classes.tolist() == sorted(set(y))
    assert type(classes.tolist()[0]) is type(y[0])
    assert classes[codes].tolist() == y
    assert codes.dtype == np.int32
    assert_array_equal(match_labels(holder(y), classes), codes)


def test_a_class_in_one_row_of_many_is_found():
    y = np.tile([0, 2], 20_000)
    y[12_345] = 1
    assert_array_equal(encode_labels(y, None)[0], [0, 1, 2])


def test_unused_and_weightless_classes_are_left_out():
    y = pd.Categorical(["z", "m", "a"], ["z", "q", "m", "a"])
    assert encode_labels(pd.Series(y), None)[0].tolist() == ["a", "m", "z"]
    classes, codes = encode_labels(pd.Series(y), np.array([1.0, 0, 1]))
    assert (classes.tolist(), codes.tolist()) == (["a", "z"], [1, 0, 0])


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 2))), st.integers(0, 9))
def test_counts_of_parts_add_up(rows, cut):
    y, weights = np.array([*rows, (0, 1), (1, 1)]).T
    weights = weights.astype(float)
    counts = count_labels(y[:cut], weights[:cut]) + count_labels(y[cut:], weights[cut:])
    assert_array_equal(counts.classes(), np.unique(y[weights > 0]))
    assert_array_equal(counts.totals(), [weights[y == label].sum() for label in counts.classes()])
    assert_array_equal(match_labels(y, counts.classes(), weights), encode_labels(y, weights)[1])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([], "no rows"),
        (["a", "a"], "one class"),
        (["a", None, "b"], "missing label.*row 1"),
        ([0, 1, np.nan], "missing label.*row 2"),
        (pd.Series([True, None], dtype="boolean"), "missing label"),
        (pl.Series([1, None]), "missing label"),
        ([0, np.inf], "inf in row 1"),
        ([0, 0.5], "Unknown label type: continuous.*row 1"),
        (["a", 1], "mixes"),
        ([1j, 2], "Complex data not supported"),
        (np.eye(3), "1d array"),
        (np.arange(20_000), "limit"),
    ],
)
def test_bad_targets(y, message):
    with pytest.raises(InputError, match=message):
        encode_labels(y, None)


@pytest.mark.parametrize(
    "y", [np.array([[0], [1]]), pd.DataFrame({"y": [0, 1]}), pl.DataFrame({"y": [0, 1]})]
)
def test_a_column_vector_is_used_with_a_warning(y):
    with pytest.warns(DataConversionWarning, match="A column-vector y"):
        assert encode_labels(y, None)[1].tolist() == [0, 1]


def test_matching_labels():
    classes = np.array(["<=50K", ">50K"])
    with pytest.warns(DataWarning, match="' >50k' as '>50K'"):
        assert match_labels([" >50k"], classes).tolist() == [1]
    with pytest.raises(UnknownLabelsError, match="nearest") as caught:
        match_labels([">50K.", "<=50K"], classes)
    assert pickle.loads(pickle.dumps(caught.value)).nearest == {">50K.": ">50K"}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative.*row 1"),
        ([np.nan, 1], "NaN.*row 0"),
        ([1, np.inf], "inf"),
        ([0, 0], "weight is zero"),
        ([1], "2 rows"),
        (np.ones((2, 2)), "shape"),
        ([1, "heavy"], "row 1"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        check_weights(weights, 2)


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 5}, {0: 1, 1: 2, 2: 3, 9: 4}])
def test_class_factors_are_scikit_learns(class_weight):
    y, weights, classes = np.array([0, 0, 1, 2, 2]), np.array([1.0, 2, 3, 4, 5]), np.arange(3)
    expected = compute_class_weight(class_weight, classes=classes, y=y, sample_weight=weights)
    assert_allclose(class_factors(class_weight, classes, np.bincount(y, weights)), expected)


@pytest.mark.parametrize("class_weight", ["even", {7: 1}, {0: -1}, {0: 0, 1: 0}])
def test_bad_class_weights(class_weight):
    with pytest.raises(InputError, match="class_weight"):
        class_factors(class_weight, np.arange(2), np.ones(2))
