"""The term map against each column encoded alone, and against the order in which terms are made."""

import warnings
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from separatrix.core.errors import InputError
from separatrix.encoding import EncodingOptions, Term, TermGroup, learn_encoding
from separatrix.encoding.column import Levels

ROWS = 30


def learn(data, **options):
    return learn_encoding(data, None, EncodingOptions(**options))


def table(rng):
    makers = {
        "number": lambda: rng.standard_normal(ROWS),
        "gappy": lambda: np.where(np.arange(ROWS) % 4, rng.standard_normal(ROWS), np.nan),
        "level": lambda: rng.choice(list("abc"), ROWS).tolist(),
        "text": lambda: rng.choice(["red cat", "big dog", "big cat"], ROWS).tolist(),
    }
    kinds = rng.permutation(["number", *rng.choice(list(makers), 5)])
    return {f"{kind}{at}": makers[kind]() for at, kind in enumerate(kinds)}


@pytest.mark.parametrize("basis", [None, "poly:3", "spline:3", "products"])
@pytest.mark.parametrize("seed", range(4))
def test_each_column_has_the_terms_that_it_has_alone(seed, basis):
    X = table(np.random.default_rng(seed))
    options = {"missing": "indicate", "reference": "all" if seed % 2 else "none"}
    encoding, block = learn(X, text=[name for name in X if "text" in name], basis=basis, **options)
    values, end = block.to_dense(), 0
    for entry in encoding.term_map:
        own = (
            {"text": entry.name} if entry.kind == "text" else {"basis": basis if entry.standardized else None}
        )
        alone, expected = learn({entry.name: X[entry.name]}, **own, **options)
        assert entry.terms.tolist() == list(range(end, end := end + alone.width))
        assert tuple(encoding.terms[j] for j in entry.terms) == alone.terms
        assert_array_equal(encoding.numeric[entry.terms], alone.numeric)
        assert_allclose(values[:, entry.terms], expected.to_dense(), atol=1e-12)
        assert entry.reference == ("a" if "level" in entry.name and seed % 2 else None)
    assert all(len(term.columns) > 1 for term in encoding.terms[end:])
    assert_allclose(encoding.term_map.shares.sum(axis=1), 1)
    grouped = replace(encoding, numbers_first=True)
    ranks = {"number": 0, "indicator": 1, "basis": 2, "level": 3, "word": 4}
    assert (roles := [ranks[term.role] for term in grouped.terms]) == sorted(roles)
    order = [encoding.terms.index(term) for term in grouped.terms]
    assert_array_equal(grouped.encode(X).to_dense(), values[:, order])


@pytest.mark.parametrize("reference", ["none", "all"])
def test_one_row_among_many_levels(reference):
    X = {"a": [f"a{i}" for i in range(ROWS)], "x": np.arange(ROWS), "b": [f"b{i % 7}" for i in range(ROWS)]}
    encoding, block = learn(X, reference=reference, categorical=["a"])
    weights = np.random.default_rng(0).standard_normal((encoding.width, 2))
    for row in (0, 9):
        assert_allclose(block.take(slice(row, row + 1)).times(weights), block.to_dense()[[row]] @ weights)


def test_a_wide_matrix_is_mapped_without_naming_its_columns():
    term_map = learn(sp.csr_array((2, 2_000_000)))[0].term_map
    assert (term_map.width, term_map[-1].name, term_map[7].terms.tolist()) == (2_000_000, "x1999999", [7])
    assert "terms" not in vars(term_map)


def test_an_unknown_column_gets_the_nearest_name():
    with pytest.raises(InputError, match="nearest name to 'aeg' is 'age'") as caught:
        learn({"age": [1, 2]})[0].term_map["aeg"]
    assert caught.value.column == "aeg"


def test_an_offset_is_read_but_has_no_term():
    encoding, block = learn({"a": [1, 2], "o": [0.5, 4], "b": [5, 6]}, offset="o", missing="indicate")
    assert [entry.terms.tolist() for entry in encoding.term_map] == [[0], [], [1]]
    assert_array_equal(block.to_dense(), [[1, 5], [2, 6]])
    assert encoding.encode_with_offsets({"o": [7], "b": [0], "a": [0]})[1].tolist() == [7]
    with pytest.raises(InputError) as caught:
        encoding.encode_with_offsets({"a": [1, 2], "o": [1, None], "b": [5, 6]}, 10)
    assert (caught.value.column, caught.value.row) == ("o", 11)


@dataclass(frozen=True, eq=False)
class Square(TermGroup):
    sources, width, standardized = ("x",), 1, True

    def terms(self):
        return [Term("x²", self.sources, "basis")]

    def encode(self, rows):
        return rows.numbers("x")[:, None] ** 2


@dataclass(frozen=True, eq=False)
class Bins(TermGroup):
    sources, width, storage = ("x",), 1, "codes"

    def terms(self):
        return [Term("x>2", self.sources, "level")]

    def encode(self, rows):
        return Levels((rows.numbers("x") > 2).astype(int), np.arange(2), np.full(2, 0.5), True)


@dataclass(frozen=True, eq=False)
class Product(TermGroup):
    sources, width, storage = ("x", "z"), 1, "sparse"

    def terms(self):
        return [Term("x:z", self.sources, "basis")]

    def encode(self, rows):
        return sp.csr_array((rows.numbers("x") * rows.numbers("z"))[:, None])


def test_a_new_kind_of_term_is_one_class():
    X = {"x": [2, 3], "city": ["a", "b"], "z": [5, 7]}
    encoding = replace(learn(X)[0], derived=(Product(), Bins(), Square()))
    assert [term.name for term in encoding.terms] == ["x", "x²", "x>2", "city=a", "city=b", "z", "x:z"]
    assert_array_equal(encoding.encode(X).to_dense(), [[2, 4, 0, 1, 0, 5, 10], [3, 9, 1, 0, 1, 7, 21]])
    assert encoding.numeric.tolist() == [True, True, False, False, False, True, False]
    assert encoding.term_map.shares.toarray()[-1].tolist() == [0.5, 0, 0.5]


def test_notices_of_batches_add_up_to_that_of_the_whole():
    encoding, _ = learn({"city": ["Oslo", "Rome"], "age": [1, 2]}, missing="indicate")
    X = {"city": ["oslo", "Bern", None, "Bern", "Graz", "ROME"], "age": [1, None, 3, 4, None, None]}

    def notices(*batches):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for rows in batches:
                encoding.encode({name: cells[rows] for name, cells in X.items()})
        return [warning.message for warning in caught]

    whole, parts = notices(slice(6)), notices(slice(3), slice(3, 6))
    assert [(notice.kind, notice.column) for notice in whole] == [
        ("new-gaps", None),
        ("respelled-levels", "city"),
        ("unseen-levels", "city"),
    ]
    for notice in whole:
        assert reduce(add, (part.counts for part in parts if part.kind == notice.kind)) == notice.counts
