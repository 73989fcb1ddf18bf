import numpy as np
import pytest

import separatrix as sx


def with_weights(coefficients, intercepts):
    classes = max(len(intercepts), 2)
    model = sx.LogisticRegression().fit(np.arange(2.0 * classes).reshape(-1, 2), list("abc")[:classes])
    model.coef_, model.intercept_ = coefficients, intercepts
    return model


@pytest.mark.parametrize(
    ("gate", "rule"), [("and", np.logical_and), ("or", np.logical_or), ("XOR", np.logical_xor)]
)
def test_gates_are_their_truth_tables(gate, rule):
    X, y = sx.logic_gate(gate)
    assert len(np.unique(X, axis=0)) == 4
    np.testing.assert_array_equal(y, rule(*X.T))


def test_not_has_one_input_and_other_gates_are_refused():
    assert [array.tolist() for array in sx.logic_gate("not")] == [[[0], [1]], [1, 0]]
    with pytest.raises(sx.InputError, match="xor"):
        sx.logic_gate("nand")


@pytest.mark.parametrize("estimator", [sx.LogisticRegression, sx.ProbitRegression, sx.LossClassifier])
def test_xor_fails_raw_and_succeeds_with_products(estimator):
    X, y = sx.logic_gate("xor")
    np.testing.assert_allclose(estimator(C=1e3).fit(X, y).predict_proba(X), 0.5)
    assert estimator(C=1e3, basis="products").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("threshold", [None, 0.2])
@pytest.mark.parametrize("estimator", [sx.LogisticRegression, sx.ProbitRegression])
def test_walking_the_signed_distance_lands_on_the_boundary_in_force(draw, estimator, threshold):
    X, y = draw()
    model = estimator().fit(X, y).with_threshold(threshold)
    (normal, offset), distances = model.boundary(), model.signed_distance(X)
    feet = X - np.outer(distances, normal / np.linalg.norm(normal))
    np.testing.assert_allclose(model.predict_proba(feet)[:, 1], threshold or 0.5)
    np.testing.assert_allclose(feet @ normal + offset, 0, atol=1e-12)
    np.testing.assert_array_equal(distances > 0, model.predict(X))
    np.testing.assert_array_equal(model.boundary(1, 0)[0], -normal)


def test_distances_among_three_classes():
    model = with_weights([[0, 0], [2, 0], [0, 2]], [0, -2, -2])  # "a" holds x < 1 and y < 1
    np.testing.assert_allclose(model.signed_distance([[0.5, -2]]), [[0.5, -0.5, -3]])
    np.testing.assert_allclose(model.signed_distance([[4, 3]])[0, 1], 0.5**0.5)
    normal, offset = model.boundary("a", "c")
    assert (normal.tolist(), offset) == ([0, 2], -2)
    for names, message in [((), "Name the two"), (("a", "a"), "Name another"), (("a", "z"), "'z'")]:
        with pytest.raises(sx.InputError, match=message):
            model.boundary(*names)
    with pytest.raises(sx.InputError, match="as it was fitted"):
        model.with_threshold(0.1, positive="a").signed_distance([[0, 0]])


def test_weights_of_zero_or_nearly():
    assert with_weights([0, 0], [-1]).signed_distance([[1, 1]]).tolist() == [-np.inf]
    assert with_weights([0, 0], [0]).signed_distance([[1, 1]]).tolist() == [0]
    assert with_weights([3e-200, 4e-200], [0]).signed_distance([[3, 4]]) == pytest.approx(5)
    flat = with_weights(np.zeros((3, 2)), [0, 1, 0])
    assert flat.signed_distance([[1, 1]]).tolist() == [[-np.inf, np.inf, -np.inf]]


def test_weights_of_the_wrong_shape_are_refused():
    with pytest.raises(sx.InputError, match=r"coef_ must be .* \(1, 2\)"):
        with_weights([1, 2, 3], [0])


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_weights_may_be_edited_in_place(offset, draw, tmp_path):
    X, y = draw(rows=60)
    X = X + np.array([offset, 0, 0])
    model = sx.LogisticRegression().fit(X, y)
    twin, scores, coefficients = model.with_threshold(None), model.decision_function(X), model.coef_
    model.intercept_[0] += 1
    model.intercept_ += 1
    np.testing.assert_allclose(model.decision_function(X), scores + 2, atol=1e-5)
    model.coef_[0, 0] = 0
    model.save(tmp_path / "model.json")
    expected = X[:, 1:] @ coefficients[0, 1:] + model.intercept_
    np.testing.assert_allclose(sx.load(tmp_path / "model.json").decision_function(X), expected)
    np.testing.assert_array_equal(twin.decision_function(X), scores)
