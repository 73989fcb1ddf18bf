"""Published logistic and softmax fits. Their standard errors are tested with the summaries."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

import separatrix as sx


def test_vowel_errors(public_data):
    train, test = (pd.read_csv(public_data / f"vowel_{part}.csv") for part in ("train", "test"))
    columns = [name for name in train if name.startswith("x")]
    model = sx.LogisticRegression(C=np.inf).fit(train[columns], train["y"])
    assert [(model.predict(table) != table["y"]).sum() for table in (train, test)] == [118, 237]


def test_heart_scale(public_data):
    X, y = load_svmlight_file(str(public_data / "heart_scale"))
    assert (sx.LogisticRegression(fit_intercept=False).fit(X, y).predict(X) == y).sum() == 226


def test_adult_accuracy(public_data):
    train, test = (sx.read_table(public_data / f"adult_{part}.csv") for part in ("train", "test"))
    model = sx.LogisticRegression(standardize=True, missing="indicate").fit(
        train.drop("income"), train["income"]
    )
    assert model.score(test, test["income"].str.strip_suffix(".")) == pytest.approx(0.853, abs=0.002)
