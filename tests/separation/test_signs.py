"""The sign of an infinite estimate, against linear programmes over the whole cone."""

import numpy as np
import pytest
from scipy.optimize import linprog

import separatrix as sx
from separatrix.separation import signs


def expected_marks(X, y, classes):
    """Each contrast with the first class: whether separating directions can raise it, and lower it."""
    design, others = np.column_stack([np.ones(len(X)), X]), np.eye(classes)[:, 1:]
    A = np.array(
        [np.kron(others[k] - others[j], x) for x, k in zip(design, y, strict=True) for j in range(classes)]
    )
    ways = [
        [linprog(-way * c, -A, np.zeros(len(A)), bounds=(-1, 1)).fun < -1e-7 for way in (1, -1)]
        for c in np.eye(A.shape[1])
    ]
    return [{(1, 0): "+", (0, 1): "-", (1, 1): "?", (0, 0): ""}[tuple(each)] for each in ways]


def marks(model):
    words = {np.inf: "+", -np.inf: "-", None: "?"}
    return [words.get(row["estimate"], "") for row in model.summary().to_dicts()]


@pytest.mark.parametrize("first_rows", [2000, 3])
@pytest.mark.parametrize("seed", range(12))
def test_signs_are_those_of_the_whole_cone(seed, first_rows, monkeypatch):
    monkeypatch.setattr(signs, "_MOST_ROWS", first_rows)
    monkeypatch.setattr(signs, "_MOST_PASSES", 1000)
    rng, classes = np.random.default_rng(seed), 2 + (seed % 3 == 2)
    X = rng.normal(size=(40, 3)).round(1)
    y = np.digitize(X[:, 0] + 0.3 * X[:, 1], [0, 0.8][: classes - 1])
    if seed % 2:  # only the rows that have the first column are separated
        X[:, :2] *= (is_rare := rng.random((40, 1)) < 0.3)
        y = np.where(is_rare[:, 0], y, rng.integers(classes, size=40))
    X[:, 0] += 20 * (seed % 4 == 0)
    with pytest.warns(sx.SeparationWarning):
        model = sx.LogisticRegression(C=np.inf).fit(X, y)
    assert marks(model) == expected_marks(X, y, classes)


def test_many_pure_levels_keep_their_signs_through_saving(tmp_path):
    levels = np.arange(1200) // 4
    y = np.where(levels % 3 == 0, np.arange(1200) % 2, levels % 3 == 1)
    with pytest.warns(sx.SeparationWarning):
        sx.LogisticRegression(C=np.inf, categorical=["g"]).fit({"g": levels}, y).save(tmp_path / "m.json")
    assert marks(sx.load(tmp_path / "m.json")) == ["", "+", "-"] * 100
