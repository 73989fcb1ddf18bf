import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from separatrix.core.errors import DataWarning, InputError
from separatrix.encoding import EncodingOptions, learn_encoding, require_finite

X = np.array([[1.0, 0, 3], [0, 5, 0], [7, 0, 2], [0, 0, 1]])


def learn(data, weights=None, **options):
    return learn_encoding(data, weights, EncodingOptions(**options))


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return X


FORMS = [X.tolist(), ArrayLike(), np.ma.array(X), X.view(np.matrix), np.repeat(X, 2, 1)[:, ::2]]
FORMS += [X.astype(dtype) for dtype in ("i1", "u8", "f2", "f4", ">f8", "g", object, str)]
FORMS += [kind(X).asformat(f) for kind in (sp.csr_array, sp.csr_matrix) for f in ("csc", "coo", "lil", "dok")]
FORMS += [sp.dia_array(X), sp.bsr_array(X), sp.csr_array(X.astype(int))]


@pytest.mark.parametrize("form", FORMS, ids=lambda form: type(form).__name__)
def test_every_container_gives_the_same_terms(form):
    encoding, block = learn(form)
    assert_array_equal(block.to_dense(), X)
    assert_array_equal(encoding.encode(X).to_dense(), X)
    assert_array_equal(learn(X)[0].encode(form).to_dense(), X)
    assert [term.name for term in encoding.terms] == ["x0", "x1", "x2"]
    assert encoding.column_names is None


def test_floats_and_csr_are_not_copied():
    for array in (X, np.asfortranarray(X), X.astype(np.float32)):
        assert learn(array)[1].values is array
    csr = sp.csr_matrix(X)
    csr.indices, csr.indptr = csr.indices.astype(np.int64), csr.indptr.astype(np.int64)
    matrix = learn(csr)[1].matrix
    assert np.shares_memory(matrix.data, csr.data)
    assert np.shares_memory(matrix.indices, csr.indices)


def test_duplicate_entries_are_summed_in_a_copy():
    csr = sp.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert_array_equal(learn(csr)[1].to_sparse().data, [2, 5])
    assert_array_equal(csr.data, [1, 2, 4])


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "inf"), (1e200, "1e\\+200")])
def test_unusable_cells_are_named_but_not_looked_for_while_learning(form, value, word):
    bad = X.copy()
    bad[2, 1] = value
    encoding, block = learn(form(bad))
    with pytest.raises(InputError, match=f"'x1'.*{word}.*row 12"):
        require_finite(block, encoding, first_row=10)
    with pytest.raises(InputError, match=word):
        encoding.encode(form(bad))
    if word != "NaN":
        with pytest.raises(InputError, match=word):
            learn(form(bad), missing="indicate")


def test_large_float32_is_usable_and_its_infinity_is_not():
    encoding, _ = learn(X)
    assert encoding.encode(np.full((2, 3), 3e38, np.float32)).shape == (2, 3)
    with pytest.raises(InputError, match="inf"):
        encoding.encode(np.full((2, 3), np.inf, np.float32))


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array, np.ma.masked_invalid])
def test_indicate_fills_weighted_means(form):
    gappy = form(np.array([[1, 0], [np.nan, 2], [0, 4], [4, np.nan]]))
    encoding, block = learn(gappy, np.array([1.0, 1, 2, 0]), missing="indicate")
    assert [term.name for term in encoding.terms] == ["x0", "x0=(missing)", "x1"]
    assert_allclose(block.to_dense(), [[1, 0, 0], [1 / 3, 1, 2], [0, 0, 4], [4, 0, 2.5]])
    assert encoding.numeric.tolist() == [True, False, True]
    with pytest.warns(DataWarning, match="'x1'.*mean"):
        assert_array_equal(encoding.encode(gappy).to_dense(), block.to_dense())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X[0], "Reshape your data"),
        (X[None], "shape"),
        (None, "NoneType"),
        ("file.csv", "got a str"),
        (X + 1j, "Complex data not supported"),
        (X[:0], "0 sample"),
        (X[:, :0], r"0 feature\(s\) \(shape=\(4, 0\)\) while a minimum of 1 is required."),
        ([[1, 2], [3]], "differ in length"),
        ([[1.5], ["oops"]], "mixes.*'oops' in row 1"),
    ],
)
def test_bad_shapes_and_types(data, message):
    with pytest.raises(InputError, match=message):
        learn(data)


def test_scikit_learns_wording():
    with pytest.raises(InputError, match="X has 1 features, but Mine is expecting 3 features as input"):
        learn(X)[0].encode(X[:, :1], owner="Mine")
    objects = X.astype(object)
    objects[1, 0] = {}
    with pytest.raises(TypeError, match=r"row 1.*argument must be .* string.* number"):
        learn(objects)


def test_arrays_may_hold_levels():
    assert_array_equal(learn([[1.5, "b"], [2, "a"]])[1].to_dense(), [[1.5, 0, 1], [2, 1, 0]])
    encoding, block = learn(X, categorical=[1])
    assert [term.name for term in encoding.terms] == ["x0", "x1=0", "x1=5", "x2"]
    assert_array_equal(encoding.encode(X.astype(int)).to_dense(), block.to_dense())


def test_dask_is_never_collected():
    da = pytest.importorskip("dask.array")
    with pytest.raises(InputError, match="Dask"):
        learn(da.from_array(X))


@pytest.mark.parametrize(
    "options", [{"missing": "skip"}, {"basis": "poly:0"}, {"basis": "cubic"}, {"basis": 3}, {"text": [1.5]}]
)
def test_options_are_checked(options):
    with pytest.raises(InputError, match=next(iter(options))):
        EncodingOptions(**options)


def test_no_heavy_library_is_loaded():
    script = """
import sys, polars as pl
from separatrix.encoding import *
frame = pl.DataFrame({"a": [1, None], "b": ["x", "y"], "c": ["hi there", "yo"]})
learn_encoding(frame, None, EncodingOptions("indicate", text="c", basis="poly:2"))[0].encode(frame)
encode_labels(frame["b"], None)
print({"sklearn", "numba", "pandas", "pyarrow"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("options", [{}, {"missing": "indicate"}, {"basis": "poly:2"}])
def test_unsorted_and_repeated_entries(options):
    X = sp.csr_array(([1.0, 2.0, 3.0, 4.0, 5.0], [1, 0, 1, 1, 0], [0, 3, 5]), shape=(2, 2))
    encoding, block = learn_encoding(X, None, EncodingOptions(**options))
    _, expected = learn_encoding(np.array([[2.0, 4.0], [5.0, 4.0]]), None, EncodingOptions(**options))
    np.testing.assert_array_equal(block.to_dense(), expected.to_dense())
    np.testing.assert_array_equal(encoding.encode(X).to_dense(), expected.to_dense())
    assert np.shares_memory(block.matrix.data, X.data) == (not options)
    assert X.indices.tolist() == [1, 0, 1, 1, 0]
