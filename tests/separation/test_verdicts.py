"""Verdicts, names and proofs, against a plain linear programme and cases with known answers."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import separatrix as sx
from separatrix.separation import cones
from tests.hard_cases import cases
from tests.separation.plain_lp import small_data, verdict

SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]


def assert_answer(X, y, kind, rows, columns):
    answer = sx.separability(X, y)
    assert (answer.kind, answer.rows.tolist()) == (kind, rows.tolist())
    assert columns is None or answer.columns == columns
    assert answer.verify(X, y)
    if kind == "complete":
        assert (answer.predict(X) == y).all()


@pytest.mark.parametrize("seed", range(80))
def test_agrees_with_a_plain_lp_in_any_units(seed):
    X, y = small_data(seed)
    rng, expected = np.random.default_rng(seed), verdict(X, y)
    assert_answer(sp.csr_array(X) if seed % 3 == 0 else X, y, *expected)
    moved = X + 2.0**40 * rng.integers(0, 2, X.shape[1]) if seed % 4 < 2 else X  # exact for whole numbers
    assert_answer(moved * 2.0 ** rng.integers(-40, 40, X.shape[1]), y, *expected)


@pytest.mark.parametrize("seed", range(20))
def test_the_method_for_large_problems_agrees_too(seed, monkeypatch):
    monkeypatch.setattr(cones, "suits_least_squares", lambda *_: False)
    X, y = small_data(seed)
    assert_answer(X, y, *verdict(X, y))


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("sentinel", [999_999_999, 1e18])
def test_the_size_of_a_sentinel_does_not_matter(seed, sentinel):
    X, y = small_data(4 * seed + seed % 2)
    X[1, 0] = 1e4
    expected = verdict(X, y)
    X[1, 0] = sentinel
    assert_answer(X, y, *expected)


@pytest.mark.parametrize(("name", "X", "y", "weights"), list(cases()), ids=[case[0] for case in cases()])
def test_hard_cases(name, X, y, weights):
    answer = sx.separability(X, y, sample_weight=weights)
    expected = "quasi" if "rare_level" in name else "complete" if name.startswith("separated") else "overlap"
    assert answer.kind == expected
    assert answer.verify(X, y)


def test_xor_meets_in_the_middle_and_has_no_rule():
    answer = sx.separability(SQUARE, [0, 1, 1, 0])
    assert (answer.kind, answer.columns) == ("overlap", [])
    assert answer.point == pytest.approx([0.5, 0.5])
    assert answer.proof.meeting.weights == pytest.approx([0.5] * 4)
    assert "(0.5, 0.5)" in repr(answer)
    assert not hasattr(answer, "coef_")
    with pytest.raises(sx.InputError, match="no separating rule"):
        answer.predict(SQUARE)


def test_the_weights_are_in_the_users_units():
    X, y = np.array(SQUARE) * [1e-10, 5] + [0, 1000], np.array([0, 0, 0, 1])
    answer = sx.separability(X, y)
    assert (np.sign(X @ answer.coef_[0] + answer.intercept_) == 2 * y - 1).all()


@pytest.mark.parametrize(("gap", "kind"), [(1e-11, "complete"), (0, "quasi"), (-1e-11, "overlap")])
def test_thin_margins(gap, kind):
    assert sx.separability([[0], [1], [1 + gap], [2]], [0, 0, 1, 1]).kind == kind


@pytest.mark.parametrize(("step", "kind"), [(1024, "complete"), (0, "quasi"), (-1024, "overlap")])
def test_nanosecond_timestamps(step, kind):
    stamps = 1_700_000_000_000_000_000 + np.array([[0], [2**20], [2**20 + step], [2**21]])
    assert sx.separability(stamps, [0, 0, 1, 1]).kind == kind


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("pure", ["a", "c", "e"])
def test_a_level_is_named_as_itself_even_as_the_reference_or_aliased(pure, classes):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(0, 5, 3000), rng.integers(0, classes, 3000)
    site = np.array(list("abcde"))[codes]
    y[(site == pure) & (y == 1)] = 0
    X = pl.DataFrame(
        {"rank": codes**2, "north": np.where(codes < 2, "n", "s"), "site": site, "x": rng.random(3000)}
    )
    answer = sx.separability(X, y)
    assert (answer.kind, answer.columns) == ("quasi", [f"site={pure}"])
    assert answer.rows.tolist() == np.flatnonzero(site == pure).tolist()
    assert answer.verify(X, y)


def test_rows_outside_the_first_sample_decide():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 6))
    y = (X[:, 0] + X[:, 1] > 0).astype(int)
    assert (sx.separability(X, y).predict(X) == y).all()
    X[12_345], y[12_345] = [1, 1, 0, 0, 0, 0], 0
    answer = sx.separability(X, y)
    assert answer.kind == "overlap"
    assert 12_345 in answer.proof.meeting.rows
    assert len(answer.proof.meeting.rows) <= 8
    assert sx.separability(X, y, sample_weight=np.arange(20_000) != 12_345).kind == "complete"


def test_a_column_that_suffices_is_named_alone():
    X = np.random.default_rng(0).standard_normal((200, 4))
    assert sx.separability(X, X[:, 2] > 0.3).columns == ["x2"]


def test_a_sparse_matrix_too_large_to_densify():
    rng = np.random.default_rng(0)
    cells = np.repeat(np.arange(400), 3), rng.integers(0, 30_000, 1200)
    X, y = sp.csr_array((np.ones(1200), cells), (400, 30_000)), rng.integers(0, 2, 400)
    assert (sx.separability(X, y).predict(X) == y).all()
    answer = sx.separability(sp.vstack([X, X[:1]]), np.r_[y, 1 - y[0]])
    assert (answer.kind, answer.proof.meeting.rows.tolist()) == ("quasi", [0, 400])


def test_no_proof_means_undetermined(monkeypatch):
    monkeypatch.setattr(cones, "split", lambda A, by_newton: cones.Split(np.ones(3), [], [], None))
    answer = sx.separability(SQUARE, [0, 1, 1, 0])
    assert (answer.kind, answer.proof, answer.verify(SQUARE, [0, 1, 1, 0])) == ("undetermined", None, False)


def tamperings(answer):
    proof = answer.proof
    yield from (replace(answer, kind=kind) for kind in {"complete", "quasi", "overlap"} - {answer.kind})
    yield replace(answer, columns=[*answer.columns, "other"])
    yield replace(answer, rows=np.append(answer.rows, 0))
    yield replace(answer, proof=replace(proof, weights=-proof.weights - 1e-9))
    yield replace(answer, proof=replace(proof, bias=proof.bias * np.nan))
    for part in ("meeting", "tied") if proof.meeting else ():
        balance = getattr(proof, part)
        nudged = balance.weights * (1 + 1e-8 * (np.arange(len(balance.weights)) == 0))
        changes = [{"weights": weights} for weights in (nudged, 0 * nudged, -balance.weights)]
        changes += [{"rows": balance.rows + 1000}, {"rivals": balance.rivals[:-1]}]
        changes += [] if balance.point is None else [{"point": balance.point + 1e-6}]
        for change in changes:
            yield replace(answer, proof=replace(proof, **{part: replace(balance, **change)}))
    if answer.kind == "quasi":  # passing it off as overlap
        flat = replace(proof, weights=0 * proof.weights, bias=0 * proof.bias)
        yield replace(answer, kind="overlap", columns=[], rows=answer.rows[:0], proof=flat)


@pytest.mark.parametrize("seed", range(12))
def test_a_tampered_proof_fails(seed):
    X, y = small_data(seed)
    assert not any(changed.verify(X, y) for changed in tamperings(sx.separability(X, y)))


def test_a_proof_fails_on_other_data():
    labellings = [[0, 1, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0]]
    for y in labellings:
        answer = sx.separability(SQUARE, y)
        assert [answer.verify(SQUARE, other) for other in labellings] == [other == y for other in labellings]
        assert not answer.verify(np.array(SQUARE)[:, :1], y)


def test_bad_cells_are_named():
    with pytest.raises(sx.InputError, match=r"'x1'.*row 2"):
        sx.separability(np.array([[0, 0], [0, 1], [1, np.nan]]), [0, 1, 1])


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 2), (3, 3)])
def test_rare_words_are_peeled_and_far_ties_found_as_a_plain_lp_finds_them(seed, classes, monkeypatch):
    monkeypatch.setattr(cones, "suits_newton", lambda A: True)
    monkeypatch.setattr(cones, "_SATURATED", [8.0, 1.5][seed % 2])  # many tied rows then look separated
    rng = np.random.default_rng(seed)
    X = (rng.random((120, 40)) < 0.7 / np.arange(1, 41)) * rng.uniform(0.5, 1, (120, 40))
    y = (2 * X @ rng.standard_normal((40, classes)) + rng.gumbel(size=(120, classes))).argmax(axis=1)
    monkeypatch.setattr(cones, "_balancing_weights", None)  # the other method is not needed
    answer, (kind, rows, _) = sx.separability(X, y), verdict(X, y)
    assert (answer.kind, answer.rows.tolist(), answer.verify(X, y)) == (kind, list(rows), True)
