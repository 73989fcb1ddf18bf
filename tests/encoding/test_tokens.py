"""Runs of words and letters, the choice of a vocabulary, and texts given without a frame."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV

import separatrix as sx
from separatrix.encoding import EncodingOptions, learn_encoding, text
from separatrix.encoding.profile import profile_columns
from separatrix.encoding.tokens import Tokenizer

PLAIN = ["pay", "now", "a", "Free", "prize", "see", "you", "at", "10", "!", "£", "(", "x_1", "winning"]
ODD = [
    "免费领取",
    "ก่อน",
    "नमस्ते",
    "ΟΔΟΣ",
    "İz",
    "ｆｕｌｌ",
    "e\u0301té",
    "🙂",
    "\ud800",
    "\0",
    "・",
    "฿",
    "*",
    "\x1f",
]
RICH = {"ngrams": 2, "char_ngrams": (3, 4), "punctuation": True, "sublinear_tf": True, "min_count": 2}


def corpus(rows, words=PLAIN, gaps=(" ",)):
    rng = np.random.default_rng(rows)
    lengths = rng.integers(0, 9, rows)
    return [
        "".join(words[rng.integers(len(words))] + gaps[rng.integers(len(gaps))] for _ in range(length))
        for length in lengths
    ]


@pytest.mark.parametrize("punctuation", [False, True])
@pytest.mark.parametrize("ngrams", [1, 2, 3])
def test_runs_of_words_equal_scikit_learns(ngrams, punctuation):
    texts, pattern = corpus(60), r"\w+|[^\w\s]" if punctuation else r"\w\w+"
    peer = TfidfVectorizer(ngram_range=(1, ngrams), min_df=2, token_pattern=pattern, sublinear_tf=ngrams == 2)
    options = EncodingOptions(ngrams=ngrams, min_count=2, punctuation=punctuation, sublinear_tf=ngrams == 2)
    encoding, block = learn_encoding(texts, None, options)
    np.testing.assert_allclose(block.to_dense(), peer.fit_transform(texts).toarray(), atol=1e-14)
    assert list(encoding.columns[0].vocabulary) == list(peer.get_feature_names_out())
    for at in range(8):
        np.testing.assert_allclose(encoding.encode([texts[at]]).to_dense()[0], block.to_dense()[at])


def test_runs_of_letters_equal_scikit_learns():
    peer = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4)).build_analyzer()("winning prize")
    ours = Tokenizer(char_ngrams=(2, 4)).tokens("winning prize")[2:]
    assert Counter(f" {token} ".replace(" *", "").replace("* ", "") for token in ours) == Counter(peer)


@pytest.mark.parametrize("rows", [0, 40, 120, 121, 122])
@pytest.mark.parametrize("tokenizer", [Tokenizer(), Tokenizer(3, (1, 4), True), Tokenizer(2, (3, 5))])
def test_many_texts_are_split_as_each_alone(rows, tokenizer, monkeypatch):
    monkeypatch.setattr("separatrix.encoding.tokens._CHARACTERS_AT_ONCE", 1000)
    texts = [*corpus(rows, PLAIN[:10] + ODD[-2:] if rows % 2 else PLAIN + ODD, (" ", "", "\n")), ""]
    if rows == 122:  # an alphabet of two bytes, in a text that is longer than a batch
        texts.insert(0, " ".join(map(chr, range(0, 0x3200, 7))))
    tokens, counts = tokenizer.count(texts)
    assert len(set(tokens)) == len(tokens)
    for at, each in enumerate(texts):
        stored = slice(*counts.indptr[at : at + 2])
        found = dict(zip((tokens[j] for j in counts.indices[stored]), counts.data[stored], strict=True))
        assert found == Counter(tokenizer.tokens(each))


def test_the_vocabulary_does_not_depend_on_the_parts():
    texts, options = corpus(90), EncodingOptions(ngrams=3, max_words=150)
    parts = [profile_columns(part, None, options) for part in (texts[50:], texts[:50])]
    vocabulary = (parts[0] + parts[1]).encoding().columns[0].vocabulary
    assert vocabulary == learn_encoding(texts, None, options)[0].columns[0].vocabulary
    rows = Counter(token for each in texts for token in set(Tokenizer(3).tokens(each)))
    assert sorted(rows[token] for token in vocabulary) == sorted(rows.values())[-150:]


@pytest.mark.parametrize(("weights", "kept"), [([0.1, 0.1, 0.1], ("aa",)), ([1, 0, 2], ("dd",))])
def test_min_count_counts_rows(weights, kept):
    encoding, _ = learn_encoding(
        ["aa bb", "aa cc", "dd"], np.array(weights, float), EncodingOptions(min_count=2)
    )
    assert encoding.columns[0].vocabulary == kept


def test_a_cap_lifts_the_limit_on_words(monkeypatch):
    monkeypatch.setattr(text, "MAX_WORDS", 6)
    texts = [f"always w{number}" for number in range(9)]
    with pytest.raises(sx.InputError, match="max_words"):
        learn_encoding(texts, None, EncodingOptions())
    assert learn_encoding(texts, None, EncodingOptions(max_words=1))[0].columns[0].vocabulary == ("always",)


@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("kind", [sx.LogisticRegression, sx.LinearSVC, sx.Perceptron])
def test_texts_without_a_frame(holder, kind, tmp_path):
    texts = corpus(40)
    y = ["prize" in each for each in texts]
    expected = kind(text=["body"], **RICH).fit({"body": texts}, y).decision_function({"body": texts})
    model = clone(kind(**RICH)).fit(holder(texts), y)
    model.save(tmp_path / "model.json")
    loaded = sx.load(tmp_path / "model.json")
    np.testing.assert_allclose(model.decision_function(holder(texts)), expected)
    np.testing.assert_array_equal(loaded.decision_function(texts), model.decision_function(texts))
    np.testing.assert_allclose(loaded.decision_function(texts[3]), expected[3:4])
    assert loaded.get_params()["ngrams"] == 2


def test_texts_in_folds():
    texts = corpus(200, ["not", "good", "very"])
    y = ["not good" in each for each in texts]
    search = GridSearchCV(sx.LogisticRegression(C=100), {"ngrams": [1, 2]}, cv=2).fit(texts, y)
    assert search.best_params_ == {"ngrams": 2}
    tuned = sx.LogisticRegressionCV(Cs=[100], cv=2, ngrams=2, missing="drop").fit([None, *texts], [True, *y])
    assert "text:not good" in tuned.terms_


@pytest.mark.parametrize(
    "options",
    [
        {"ngrams": 0},
        {"ngrams": (1, 2)},
        {"char_ngrams": 3},
        {"char_ngrams": (5, 3)},
        {"min_count": 0.5},
        {"min_count": 9},
        {"max_words": 0},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(sx.InputError, match=next(iter(options))):
        sx.LogisticRegression(**options).fit(["pay now", "see you"], [0, 1])


def test_options_need_text_and_texts_need_a_text_model():
    with pytest.raises(sx.InputError, match="ngrams is for text"):
        sx.LogisticRegression(ngrams=2).fit({"note": ["pay now", "see you"]}, [0, 1])
    with pytest.raises(sx.InputError, match="2D"):
        sx.LogisticRegression().fit([[0], [1]], [0, 1]).predict(["pay now"])
    with pytest.raises(TypeError, match="ngram"):
        sx.LogisticRegression(ngram=2)
    with pytest.raises(TypeError, match="Use min_count"):
        sx.LogisticRegression(min_df=2)
    with pytest.raises(sx.InputError, match="OneVsRest"):
        sx.LogisticRegression().fit(["pay now", "see you"], pd.Series([["a"], ["a", "b"]]))
