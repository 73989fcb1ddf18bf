import gzip
import json
import os
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import separatrix as sx
from separatrix.cli import main
from separatrix.core.messages import either, option, row
from separatrix.model import file
from tests.model.files import FOLDER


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
        (edited(lambda d: d.pop("encoding")), "damaged.*encoding"),
        (edited(lambda d: d.update(estimator=3)), "damaged.*estimator"),
        (edited(lambda d: d["scorer"].pop("kind")), "damaged.*scorer"),
        (edited(lambda d: d["scorer"].update(biaz=d["scorer"].pop("bias"))), "damaged.*bias"),
        (edited(lambda d: d["scorer"].update(bias=["a", "b", "c"])), "damaged.*bias"),
        (edited(lambda d: d["scorer"].update(bias=["nan", 0, 0])), "damaged.*finite"),
        (edited(lambda d: d["classes"]["values"].pop()), "damaged.*classes"),
        (edited(lambda d: d["settings"].update(C=json.loads("[" * 40 + "]" * 40))), "damaged.*nests deeper"),
    ],
)
def test_a_bad_file_is_named(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(sx.InputError, match=rf"model\.json .*{message}"):
        sx.load(saved)


def wrapping(name, **settings):
    return {"estimator": "Balanced", "settings": {"estimator": {"name": name, "settings": settings}}}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda d: d.update(format_version=99), "99, newer"),
        (lambda d: d.update(estimator="load"), "'load' is not an estimator"),
        (lambda d: d.update(estimator="Forest", scorer=None), "'Forest'"),
        (lambda d: d.update(wrapping("Forest")), "'Forest'"),
        (lambda d: d.update(wrapping("ProbitRegression", firth=True)), "'firth'"),
        (lambda d: d["settings"].update(surprise=1), "'surprise'"),
        (lambda d: d.update(surprise=None), "'surprise'"),
        (lambda d: d["encoding"]["columns"][1].update(surprise=1), "'surprise'"),
        (lambda d: d["encoding"]["columns"][0].update(unit="angle"), "'angle'"),
        (lambda d: d["scorer"].update(kind="tree"), "'tree'"),
        (lambda d: d["scorer"].update(link="cauchit"), "'cauchit'"),
    ],
)
def test_a_file_from_a_later_release_asks_for_an_upgrade(saved, capsys, penguins_csv, change, named):
    document = json.loads(saved.read_bytes()) | {"written_by": "separatrix 9.1"}
    change(document)
    saved.write_text(json.dumps(document))
    with pytest.raises(sx.InputError) as caught:
        sx.load(saved)
    assert main(["predict", str(saved), str(penguins_csv)]) == 2
    for message in (str(caught.value), " ".join(capsys.readouterr().err.split())):
        assert all(words in message for words in ("later release (separatrix 9.1)", named, "Upgrade"))
        assert "damaged" not in message


def places(node):
    """Each container and key below ``node``, but only the first item of a list."""
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 1)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("name", ["levels-profile", "levels-voting", "levels-path", "text-first", "isotonic"])
def test_any_wrong_value_is_read_or_refused_in_words(name, tmp_path):
    document = json.loads(gzip.decompress((FOLDER / "version_1" / f"{name}.json.gz").read_bytes()))
    refused = 0
    for node, key in places(document):
        right = node[key]
        for node[key] in (None, [[]], {"kind": []}, 10**400):
            (tmp_path / "m.json").write_text(json.dumps(document))
            try:
                file.load_model(tmp_path / "m.json")
            except sx.InputError:
                refused += 1
        node[key] = right
    assert refused > 200


def test_saved_messages_keep_their_facts(saved):
    advice = either("Pass " + option("y"), "Give " + option("tol", float("inf")))
    message = "See " + row(3) + ", and use " + option("text", ["a"]) + " or " + option("C", None) + advice
    model = file.load_model(saved)
    file.save_model(replace(model, result=replace(model.result, message=message)), saved)
    loaded = file.load_model(saved).result.message
    assert (loaded, loaded.parts) == (message, message.parts)
    assert loaded.parts[-1].command.parts == advice.parts[0].command.parts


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
