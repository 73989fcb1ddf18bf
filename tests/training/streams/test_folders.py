"""Which files, columns and indices of a folder are the table."""

import errno
import json
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import separatrix as sx
from separatrix.cli import main
from separatrix.tables import libsvm
from separatrix.training.scanning.scan import find_files


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x,y\n1,a\n2,b\n")


def commit(folder, version, *actions):
    (folder / "_delta_log").mkdir(exist_ok=True)
    (folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_unfinished_hidden_and_linked_parts(tmp_path):
    touch(tmp_path, "d/a/1.csv", "d/_temporary/0/1.csv", "d/.1.csv", "d/~$1.csv", "elsewhere/2.csv")
    (tmp_path / "d/b").symlink_to(tmp_path / "elsewhere")
    assert find_files("d/**/*.csv") == ("d/a/1.csv", "d/b/2.csv")
    assert find_files("d/_temporary/*/*.csv") == ("d/_temporary/0/1.csv",)
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "d")
    with pytest.warns(sx.DataWarning, match="may not have finished"):
        assert find_files("d") == ("d/a/1.csv", "d/b/2.csv")


@pytest.mark.parametrize("source", ["d", "d/*/*.parquet", "d/k=a b"])
def test_a_delta_table_is_its_latest_version(source, tmp_path):
    touch(tmp_path, *(f"d/k=a b/{name}.parquet" for name in ("old", "new", "uncommitted")))
    commit(tmp_path / "d", 0, {"metaData": {}}, {"add": {"path": "k=a%20b/old.parquet"}})
    commit(
        tmp_path / "d",
        1,
        {"remove": {"path": "k=a%20b/old.parquet"}},
        {"add": {"path": "k=a%20b/new.parquet"}},
    )
    assert find_files(source) == ("d/k=a b/new.parquet",)


@pytest.mark.parametrize(
    ("version", "added", "why"),
    [
        (0, {"deletionVector": {"cardinality": 1}}, "marks rows as deleted"),
        (10, {}, "lacks its first versions"),
    ],
)
def test_a_delta_log_that_needs_its_own_reader(version, added, why, tmp_path):
    touch(tmp_path, "a.parquet")
    commit(tmp_path, version, {"add": {"path": "a.parquet", **added}})
    with pytest.raises(sx.InputError, match=why):
        find_files(".")


@pytest.mark.parametrize(("mark", "name"), [(".hoodie/a", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")])
def test_other_tables_with_a_log_are_refused(mark, name, tmp_path):
    touch(tmp_path, mark, "data/a.parquet")
    with pytest.raises(sx.InputError, match=name):
        find_files("data/*.parquet")


@pytest.mark.parametrize(("name", "index"), [("a.parquet", None), ("a.parquet", "key"), ("a.csv", None)])
def test_the_index_of_a_pandas_frame_is_no_feature(name, index):
    frame = pd.DataFrame({"x": np.sin(np.arange(40)), "y": np.arange(40) > 20}).sample(30, random_state=0)
    frame = frame.rename_axis(index)
    frame.to_csv(name) if name.endswith("csv") else frame.to_parquet(name)
    with pytest.warns(sx.DataWarning, match="Left out.*index"):
        assert sx.LogisticRegression().fit(sx.scan(name, target="y")).terms_ == ["x"]
    if index:
        assert len(sx.LogisticRegression().fit(sx.scan(name, target="y", columns=["x", index])).terms_) == 2


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_parts_share_their_base_and_width(zero_based, tmp_path):
    X = (np.random.default_rng(0).random((200, 5)) < 0.4) * 1.0
    X[:100, 0] = X[100:, 4] = 0
    y = X[:, 1].astype(int)
    for name, rows in (("a.svm", slice(100)), ("b.svm", slice(100, None))):
        dump_svmlight_file(X[rows], y[rows], name, zero_based=zero_based)
    streamed = sx.LogisticRegression().fit(sx.scan(tmp_path, target="label"))
    np.testing.assert_allclose(streamed.coef_, sx.LogisticRegression().fit(X, y).coef_, atol=1e-3)


def test_the_base_of_libsvm_is_never_guessed_for_a_model_of_a_matrix(capsys):
    sx.LogisticRegression().fit(np.eye(4), [0, 1, 0, 0], [1, 30, 30, 30]).save("m.json")

    def predict(columns, zero_based, *flags):
        dump_svmlight_file(np.eye(4)[columns], [0] * len(columns), "t.svm", zero_based=zero_based)
        main(["predict", "m.json", "t.svm", *flags])
        out, err = capsys.readouterr()
        return err or [line[0] for line in out.splitlines()[1:]]

    assert "--zero-based or --no-zero-based" in predict([1, 2], True)
    assert predict([1, 2], True, "--zero-based") == predict([1, 2], False, "--no-zero-based") == ["1", "0"]
    assert predict([1, 0], True) == predict([1, 3], False) == ["1", "0"]


@pytest.mark.parametrize(("index", "why"), [(95_000_000, "than the limit"), (9_000_000, "more than is free")])
def test_a_few_values_with_an_enormous_index_are_refused(index, why, tmp_path, monkeypatch):
    monkeypatch.setattr(libsvm, "has_room", lambda size: size < 2**30)
    (tmp_path / "a.svm").write_text(f"1 1:1\n0 2:1\n1 {index}:1\n0 1:2\n")
    with pytest.raises(sx.InputError, match=f"only 4 values.*{why}"):
        sx.LogisticRegression().fit(sx.scan("a.svm", target="label"))


def test_any_failure_of_the_cache_names_its_folder(tmp_path, monkeypatch):
    touch(tmp_path, "a.csv")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(sx.InputError, match=r"Writing to .*gone failed.*TMPDIR") as caught:
        sx.LogisticRegression().fit(sx.scan("a.csv", target="y"))
    assert caught.value.__cause__.errno == errno.ENOENT
