import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

from separatrix.core.errors import InputError
from separatrix.encoding import EncodingOptions, learn_encoding, profile_columns

X = np.random.default_rng(0).standard_normal((200, 3))


def learn(data, weights=None, **options):
    return learn_encoding(data, weights, EncodingOptions(**options))


def test_tfidf_is_scikit_learns():
    texts = ["Win a FREE prize, win now!", "don't call_me at 10:30", "", "Café now", "Café now"]
    new = ["free free café unknown", "?"]
    encoding, block = learn({"t": texts}, text="t")
    peer = TfidfVectorizer().fit(texts)
    assert [term.value for term in encoding.terms] == peer.get_feature_names_out().tolist()
    assert_allclose(block.to_dense(), peer.transform(texts).toarray())
    assert_allclose(encoding.encode({"t": new}).to_dense(), peer.transform(new).toarray())
    assert encoding.encode({"t": ["?"]}).to_sparse().nnz == 0


def test_tfidf_of_real_messages(public_data):
    table = pl.read_csv(public_data / "sms_spam.csv").select("text")
    table = table.filter(~pl.col("text").str.contains(r"[^\x00-\x7f]"))
    difference = learn(table, text="text")[1].to_sparse() - TfidfVectorizer().fit_transform(table["text"])
    assert abs(difference).max() < 1e-14


def test_scripts_without_spaces_give_characters_and_pairs():
    encoding, _ = learn({"t": ["免费领ＶＩＰ卡，好", "हिन्दी"]}, text="t")
    assert {term.value for term in encoding.terms} == {*"免费领卡好", "免费", "费领", "vip", "हिन्दी"}


def test_missing_text():
    with pytest.raises(InputError, match="row 1"):
        learn({"t": ["hello", None]}, text="t")
    assert_allclose(learn({"t": ["hello", None]}, text="t", missing="indicate")[1].to_dense(), [[1], [0]])


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize(("basis", "degree"), [("products", 2), ("poly:1", 1), ("poly:2", 2), ("poly:4", 4)])
def test_polynomials_are_scikit_learns(form, columns, basis, degree):
    data = (X * (X > -0.3))[:, :columns]
    peer = PolynomialFeatures(degree, interaction_only=basis == "products", include_bias=False).fit(data)
    encoding, block = learn(form(data), basis=basis)
    order = np.argsort(
        [powers.argmax() if (powers > 0).sum() == 1 else columns for powers in peer.powers_], kind="stable"
    )
    assert_allclose(block.to_dense(), peer.transform(data)[:, order])
    names = [term.name.replace("*", " ") for term in encoding.terms]
    assert names == peer.get_feature_names_out()[order].tolist()
    assert hasattr(block, "matrix") == (form is sp.csr_array)


def unexplained(terms, targets):
    """The largest residual of a least-squares fit with an intercept."""
    terms = terms - terms.mean(0)
    design = np.column_stack([np.ones(len(terms)), terms / terms.std(0)])
    return np.abs(design @ np.linalg.lstsq(design, targets)[0] - targets).max()


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_powers_of_a_timestamp_keep_their_curve(form):
    seconds = 1.7e9 + np.arange(100.0)[:, None]
    encoding, block = learn(form(seconds), basis="poly:3")
    assert encoding.terms[1].name == "(x0-1700000050)^2"
    assert unexplained(block.to_dense(), (np.arange(100) / 100) ** 3) < 1e-12


def test_splines_span_scikit_learns_inside_and_outside_the_range():
    encoding, _ = learn(X[:, :1], basis="spline:5")
    grid = np.linspace(-6, 6, 300)[:, None]
    peer = SplineTransformer(knots=encoding.basis.knots[0][:, None], extrapolation="linear").fit(X[:, :1])
    terms = encoding.encode(grid).to_dense()
    assert unexplained(terms, peer.transform(grid)) < 1e-10
    assert np.linalg.matrix_rank(terms - terms.mean(0)) == encoding.width == 6
    assert learn(X > 0, basis="spline:5")[0].width == 3


def test_bumps_follow_their_formula_and_fit_a_ring():
    encoding, block = learn(X[:, :2], basis="rbf:20")
    bumps = encoding.basis
    squares = (((X[:, None, :2] - bumps.centres) / bumps.widths) ** 2).sum(2)
    assert_allclose(block.to_dense()[:, 2:], np.exp(-squares / 2))
    assert unexplained(block.to_dense(), np.exp(-(X[:, :2] ** 2).sum(1) / 2)) < 0.1
    assert learn([[0, 0], [0, 1], [1, 0], [1, 1]], basis="rbf:20")[0].width == 6


@pytest.mark.parametrize("basis", ["spline:6", "rbf:9"])
def test_knots_and_centres_ignore_order_and_units_and_honour_weights(basis):
    rng = np.random.default_rng(1)
    data, repeats = X.round(1), rng.integers(0, 4, len(X))
    _, block = learn(data, repeats.astype(float), basis=basis)
    rescaled = data * [1e-3, 1, 1e6] + [0, 5, 1.7e9]
    encoding, _ = learn(rng.permutation(np.repeat(rescaled, repeats, 0)), basis=basis)
    curves = encoding.term_map.basis
    assert_allclose(encoding.encode(rescaled).to_dense()[:, curves], block.to_dense()[:, curves], atol=1e-9)


def test_refusals():
    with pytest.raises(InputError, match=r"[\d,]+ terms, too many for memory"):
        learn(np.ones((2, 784)), basis="poly:3")
    with pytest.raises(InputError, match=r"[\d,.]+ GB"):
        learn(np.ones((100_000, 20)), basis="poly:8")
    with pytest.raises(InputError, match="sparse"):
        learn(sp.csr_array(X), basis="rbf:3")
    with pytest.raises(InputError, match=r"'x0\^3'.*lower degree"):
        learn(X[:, :1] * 1e60, basis="poly:3")
    with pytest.raises(InputError, match="has none"):
        learn({"a": ["x"]}, basis="products")
    with pytest.raises(InputError, match=r"'x0'.*NaN"):
        learn(np.where(X > 9, X, np.nan), basis="rbf:3")
    part = profile_columns(X, None, EncodingOptions(basis="spline:4"))
    with pytest.raises(InputError, match="in parts"):
        part + part
