import gzip
import tracemalloc
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import separatrix as sx
from separatrix.core import progress
from separatrix.datasets import Response
from separatrix.tables import Fingerprint, load_table
from separatrix.training import reservoir
from separatrix.training.batch import Batch
from separatrix.training.preparation import open_scan
from separatrix.training.scanning import parquet, sizes
from tests.training.streams import data


def write_tall(path, rows, rare=False):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((rows, 8), dtype=np.float32)
    y = X @ rng.normal(size=8) / 2 + rng.logistic(size=rows) > 7 * rare
    frame = pl.DataFrame(X).with_columns(y=y).sort("y", "column_0")
    frame.write_parquet(path, compression="uncompressed", row_group_size=8192)
    return frame


@pytest.mark.parametrize("options", [{"C": np.inf}, {"standardize": True, "missing": "indicate"}])
@pytest.mark.parametrize("rare", [False, True])
def test_a_sorted_file_takes_at_most_eight_passes_and_all_are_counted(options, rare, tmp_path, monkeypatch):
    frame, read, rows = write_tall(tmp_path / "t.parquet", 100_000, rare), parquet.ParquetPiece.read, []
    monkeypatch.setattr(parquet, "PIECE_CELLS", 9 * 8192)
    monkeypatch.setattr(reservoir, "SAMPLE_CELLS", 8 * 10_000)
    monkeypatch.setattr(parquet.ParquetPiece, "read", lambda piece: rows.append(piece.rows) or read(piece))
    model = sx.LogisticRegression(**options).fit(sx.scan(tmp_path, target="y"))
    assert model.result_.passes == sum(rows) // len(frame) <= 8
    expected = sx.LogisticRegression(**options).fit(frame.drop("y"), frame["y"])
    assert_allclose(model.result_.objective, expected.result_.objective, rtol=1e-8)


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_CELLS", 9 * 4096)
    monkeypatch.setattr(reservoir, "SAMPLE_CELLS", 8 * 2000)
    peaks = []
    for rows in (1000, 24_000, 120_000):  # the first loads what is imported late
        write_tall(tmp_path / "t.parquet", rows)
        tracemalloc.start()
        sx.LogisticRegression(n_jobs=1).fit(sx.scan(tmp_path, target="y"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_any_number_of_threads_gives_the_same_bits(tmp_path):
    (scan,) = data.parquet(data.table(), tmp_path, True)
    assert_array_equal(*(sx.LogisticRegression(n_jobs=jobs).fit(scan).coef_ for jobs in (1, 2)))


def test_the_sample_is_bounded_and_unbiased_and_keeps_a_rare_class(monkeypatch):
    monkeypatch.setattr(reservoir, "SAMPLE_CELLS", 4000)
    x, weights = np.arange(100_000.0), np.tile([0, 1, 1, 10.0], 25_000)
    y = pl.Series(x >= 99_992)
    parts = [slice(at, at + 1000) for at in range(0, len(x), 1000)]
    batches = [
        Batch(pl.DataFrame({"x": x[p]}), Response(y[p], weights[p]), n, "", str) for n, p in enumerate(parts)
    ]
    first, *others = map(reservoir.Reservoir.of, batches)
    sample = sum(others, first).batch()
    assert len(sample) <= 4000
    assert sample.response.weights[sample.y.to_numpy()].tolist() == [1, 1, 10, 1, 1, 10]
    assert_allclose(sample.response.weights @ sample.X["x"].to_numpy(), weights @ x, rtol=0.08)


@pytest.mark.filterwarnings("ignore::separatrix.DataWarning")
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_columns_are_typed_by_the_whole_file_as_when_it_is_loaded(suffix, tmp_path):
    frame, path = data.table().drop("w"), tmp_path / f"t.{suffix}"
    frame = frame.with_columns(
        day=pl.Series([str(date(2020, 1, 1) + timedelta(row % 90)) for row in range(len(frame))]),
        code=pl.Series([str(row % 3) for row in range(len(frame) - 1)] + ["2.5"]),
        region=pl.Series([*frame["region"][:-3], "NA", " north", "North"]),
        y=(pl.col("y") == "k").cast(pl.Float32),
    )
    if suffix == "parquet":
        frame.write_parquet(path)
    else:
        path.write_bytes((gzip.compress if suffix == "csv.gz" else bytes)(frame.write_csv().encode()))
    table = load_table(path, target="y")
    expected = sx.LogisticRegression(missing="indicate").fit(table.frame.drop("y"), table.frame["y"])
    files = open_scan(sx.scan(path, target="y"))
    model = sx.LogisticRegression(missing="indicate").fit(files)
    assert model.terms_ == expected.terms_
    assert repr(model.classes_.tolist()) == "[0, 1]"
    assert_allclose(model.result_.objective, expected.result_.objective, rtol=1e-10)
    assert files.fingerprint() == Fingerprint().add(table, files.roles.features).digest()


def test_sparse_text_streams(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "t.svm"
    path.write_text("".join(f"{row % 2} {rng.integers(1, 30)}:{rng.random():.6f}\n" for row in range(9000)))
    table = load_table(path, target="label")
    expected = sx.LogisticRegression().fit(table.sparse, table.frame["label"])
    assert_allclose(
        sx.LogisticRegression().fit(sx.scan(path, target="label")).coef_, expected.coef_, atol=1e-7
    )


@pytest.mark.parametrize("write", [data.parquet, data.csv])
def test_rows_without_a_label_are_left_out_and_counted(write, tmp_path):
    frame = data.table().with_columns(y=pl.when(pl.int_range(pl.len()) >= 800).then("y"))
    with pytest.warns(sx.DataWarning, match="800 rows with no label in column 'y'"):
        model = sx.LogisticRegression().fit(*write(frame, tmp_path, False))
    expected = sx.LogisticRegression().fit(*data.in_memory(frame[800:], tmp_path, False))
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)


def test_folders_patterns_and_lists_name_each_file_once(tmp_path):
    (tmp_path / "day=2").mkdir()
    names = [tmp_path / "a[1].csv", tmp_path / "day=2" / "b.csv"]
    for path in [*names, tmp_path / "_SUCCESS", tmp_path / "day=2" / ".b.csv.crc"]:
        path.write_text("x,y\n")
    for source in (tmp_path, f"{tmp_path}/**/*.csv", [*names, tmp_path]):
        assert sx.scan(source, target="y").paths == tuple(map(str, names))


def test_chosen_columns_and_progress(tmp_path):
    data.table().write_parquet(tmp_path / "t.parquet")
    heard = []
    with progress.listening(heard.append):
        model = sx.LogisticRegression().fit(sx.scan(tmp_path, target="y", weight="w", columns=["size", "a"]))
    assert model.terms_ == ["a", "size"]
    assert {"pass 1: 50% read", "pass 2: 100% read"} <= set(heard)


def test_a_file_fits_in_memory_by_its_cells_not_its_bytes(tmp_path, monkeypatch):
    path = str(tmp_path / "zeros.parquet")
    pl.DataFrame(np.zeros((1_000_000, 2))).write_parquet(path)
    assert sizes.fits_in_memory([path, "-"])
    monkeypatch.setattr("separatrix.core.memory.available_bytes", lambda: 10_000_000)
    assert not sizes.fits_in_memory([path])


def test_a_column_that_only_folder_names_hold_is_noticed(tmp_path):
    for region, part in data.table().partition_by("region", as_dict=True, include_key=False).items():
        part.write_parquet(tmp_path / f"region={region[0]}" / "0.parquet", mkdir=True)
    with pytest.warns(sx.DataWarning, match="folder names hold 'region'"):
        sx.LogisticRegression().fit(sx.scan(tmp_path, target="y"))


@pytest.mark.parametrize("seed", range(6))
def test_a_term_that_every_row_has_is_standardized_as_in_memory(seed, tmp_path):
    rng = np.random.default_rng(seed)
    columns = {"a": rng.normal(size=300), "blank": pl.Series([None] * 300, dtype=pl.Float64)}
    frame = pl.DataFrame(columns | {"w": rng.random(300), "y": rng.integers(0, 3, 300)})
    frame.write_parquet(tmp_path / "rows.parquet")
    model = sx.LogisticRegression(standardize=True, missing="indicate", class_weight="balanced")
    X = frame["a", "blank"]
    expected = model.fit(X, frame["y"], frame["w"]).predict_proba(X)
    model.fit(sx.scan(tmp_path / "rows.parquet", target="y", weight="w"))
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)
