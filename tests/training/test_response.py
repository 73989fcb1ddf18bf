"""The response reaches a fit whole, from every kind of source."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_sample_weight

import separatrix as sx
from separatrix.datasets import Response, Weighting
from separatrix.encoding import EncodingOptions
from separatrix.training.inputs import LabelledRows, read_response
from separatrix.training.preparation import prepare
from tests.training.streams import data


def whole_response(training):
    return Response.joined(training.rows.reduce(lambda chunk: [chunk.response]))


def test_every_field_is_taken_and_joined():
    numbers = np.arange(6.0)
    whole = Response(np.arange(6) % 2, numbers, Weighting.SAMPLING, numbers + 1, numbers + 2, numbers + 3)
    again = Response.joined([whole.take(slice(4)), whole.take(np.array([4, 5]))])
    for name, value in vars(whole).items():
        assert_array_equal(getattr(again, name), value)


@pytest.mark.parametrize(
    ("y", "class_weight", "weighting"),
    [
        ("aab", None, "counts"),
        ("aab", {"a": 1, "b": 1}, "counts"),
        ("abab", "balanced", "counts"),
        ("aab", "balanced", "class"),
        ("aab", {"b": 3}, "class"),
    ],
)
def test_the_weighting_says_whether_class_weights_changed_anything(y, class_weight, weighting):
    assert read_response(list(y), None, class_weight)[1].weighting == weighting


def test_sampling_weights_stay_such_under_class_weights():
    response = Response(np.arange(2), np.array([2.0, 3]), Weighting.SAMPLING).class_weighted(
        np.array([5.0, 1])
    )
    assert response.weighting == "sampling"
    assert (response.row_weights.tolist(), response.own_weights.tolist()) == ([10, 3], [2, 3])


@pytest.mark.parametrize("source", [data.in_memory, data.parquet, data.dask_frame])
def test_the_users_weights_survive_class_weights(source, tmp_path):
    frame, factors = data.table(900), {"k": 2, "l": 0.5}
    X, y, weights = (*source(frame, tmp_path, True), None, None)[:3]
    training = prepare(X, y, weights, EncodingOptions(), factors)
    response, own = whole_response(training), frame["w"].to_numpy()
    assert training.weighting == response.weighting == training.against_rest(0).weighting == "class"
    assert_array_equal(response.own_weights, own)
    assert_allclose(response.weights, own * compute_sample_weight(factors, frame["y"].to_numpy()))


def test_labelled_rows_keep_their_response_through_a_fold_and_lose_absent_classes():
    counts = np.arange(1.0, 7)
    response = Response(np.arange(6) % 3, counts, Weighting.SAMPLING, trials=10 * counts)
    rows = LabelledRows(np.eye(6), np.array(["a", "b", "c"]), response).take(np.array([5, 0, 2]))
    training = prepare(rows, None, None, EncodingOptions())
    seen = whole_response(training)
    assert training.classes[seen.labels].tolist() == ["c", "a", "c"]
    assert (training.weighting, len(training.classes), seen.trials.tolist()) == ("sampling", 2, [60, 10, 30])


def test_labels_of_another_length_are_refused():
    with pytest.raises(sx.InputError, match="3 rows and 2 labels"):
        LabelledRows.of(np.eye(3), [0, 1])
