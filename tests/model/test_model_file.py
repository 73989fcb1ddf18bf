import gzip
import json
import os
from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import separatrix as sx
from separatrix.model import file


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "größe": [None, *(1e9 + rng.standard_normal(59))],
            "城市": rng.choice(["北京", 'say "hi"', "nan"], 60),
            "day": [date(2024, 1, 1 + at % 28) for at in range(60)],
            "flag": rng.random(60) < 0.5,
        }
    )


@pytest.fixture
def saved(frame, tmp_path):
    path = tmp_path / "model.json"
    sx.LogisticRegression(missing="indicate").fit(frame, np.arange(60) % 3).save(path)
    return path


@pytest.mark.parametrize("name", ["model.json", "model.json.gz"])
@pytest.mark.parametrize(
    "labels", [["nan", "inf", "é"], [True, False], [-1, 1], [1.0, 2.0], np.array([2**63, 3], "u8")]
)
def test_reload_gives_the_same_bits(frame, tmp_path, name, labels):
    y = np.resize(labels, 60)
    model = sx.LogisticRegression(C=3, missing="indicate", class_weight={y[0].item(): 2}).fit(frame, y)
    model.save(tmp_path / name)
    loaded = sx.load(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b" if name.endswith("gz") else b"{")
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame), strict=True)
    assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)
    assert_array_equal(loaded.training_prior_, model.training_prior_)
    assert (loaded.get_params(), loaded.result_) == (model.get_params(), model.result_)


def test_the_file_is_strict_json(tmp_path):
    sx.LogisticRegression(C=np.inf).fit([[0], [1], [2]], [0, 1, 0]).save(tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    assert np.isinf(sx.load(tmp_path / "model.json").C)


def edited(change):
    def damage(content):
        document = json.loads(content)
        change(document)
        return json.dumps(document).encode()

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: gzip.compress(content)[:-20], "cut short"),
        (lambda content: b"", "empty"),
        (lambda content: b"a,b\n1,2\n", "not a Separatrix model"),
        (lambda content: b'{"weights": []}', "not a Separatrix model"),
        (lambda content: b'{"a":' * 100_000, "nests deeper"),
        (edited(lambda d: d.update(format_version=99)), "newer"),
        (edited(lambda d: d.pop("encoding")), "encoding"),
        (edited(lambda d: d.update(estimator="load")), "not an estimator"),
        (edited(lambda d: d["scorer"].update(kind="tree")), "scorer"),
        (edited(lambda d: d["scorer"].update(bias=["a", "b", "c"])), "bias"),
        (edited(lambda d: d["scorer"].update(bias=["nan", 0, 0])), "finite"),
        (edited(lambda d: d["classes"]["values"].pop()), "classes"),
        (edited(lambda d: d["settings"].update(surprise=1)), "surprise"),
    ],
)
def test_a_bad_file_is_named(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(sx.InputError, match=rf"model\.json .*{message}"):
        sx.load(saved)


def test_unpacked_size_is_limited(saved, monkeypatch):
    monkeypatch.setattr(file, "MAX_BYTES", 1 << 21)
    saved.write_bytes(gzip.compress(b"{" + b" " * (1 << 23)))
    with pytest.raises(sx.InputError, match="unpacks to more"):
        sx.load(saved)


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(sx.InputError, match="No space"):
        sx.LogisticRegression().fit([[0], [1]], [0, 1]).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
