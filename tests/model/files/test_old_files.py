import gzip
import json
from functools import cache

import pytest

import separatrix as sx
from separatrix.model.file import FORMAT_VERSION
from tests.model.files import FOLDER, read, recorded

FILES = sorted(FOLDER.glob("version_*/*"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")


def document(path):
    content = path.read_bytes()
    found = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
    del found["written_by"]
    return found


@cache
def expected_of(folder):
    """What was recorded, and for the oldest files also what they gave on the day that they were written."""
    first = json.loads(path.read_text()) if (path := folder.with_suffix(".json")).exists() else {}
    return {name: values | first.get(name, {}) for name, values in recorded(folder).items()}


TABLES = "std_errors", "summary", "summary with rows"
LEVELLED = "command-formats levels-lasso levels-path levels-products mixed stream text-first unconverged"
MENDED = {f"{name}.json.gz": TABLES for name in LEVELLED.split()} | {
    "command.json": TABLES,
    "class-weights.json.gz": (*TABLES, "marginal effects", "intervals"),
}
"""Readings that misled in format 1: levels without a reference, and class weights taken for evidence."""


def assert_holds(found, expected, where):
    """A later release may say more, but not something else."""
    if isinstance(expected, dict):
        assert expected.keys() <= found.keys(), where
        for key, item in expected.items():
            assert_holds(found[key], item, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for at, item in enumerate(expected):
            assert_holds(found[at], item, f"{where}[{at}]")
    elif isinstance(expected, float) and found != expected:
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-11, nan_ok=True), where
    else:
        assert found == expected, where


def test_every_version_has_a_file_of_every_estimator_that_it_had():
    estimators = [
        {document(path)["estimator"] for path in FILES if document(path)["format_version"] == version}
        for version in range(1, FORMAT_VERSION + 1)
    ]
    assert all(len(names) >= 14 for names in estimators)
    assert estimators[-1] == {"Scorecard"} | {
        name for name in sx.__all__ if hasattr(getattr(sx, name), "predict")
    }


@pytest.mark.parametrize("name", MENDED)
def test_a_mended_table_has_the_old_estimates_less_that_of_the_reference(name):
    table, old = sx.load(FOLDER / "version_1" / name).summary(), expected_of(FOLDER / "version_1")[name]
    rows = {(row["term"], row["class"]): row for row in old["summary"]["rows"]}
    found = {(row["term"], row["class"]): row for row in table.to_dicts()}
    for term, label in (shared := found.keys() & rows.keys()):
        column, before = term.partition("=")[0], rows[term, label]
        columns = table.reference_levels.keys() & (
            table.reference_levels if term == "intercept" else {column}
        )
        absorbed = sum(rows[f"{each}={table.reference_levels[each]}", label]["estimate"] for each in columns)
        expected = before["estimate"] + (absorbed if term == "intercept" else -absorbed)
        assert found[term, label]["estimate"] == pytest.approx(expected, abs=1e-9)
        if name == "class-weights.json.gz":
            assert found[term, label]["std_error"] is None
        elif not columns:
            assert found[term, label]["std_error"] == pytest.approx(before["std_error"])
    assert len(shared) > 2


@each_file
def test_a_saved_file_opens_whole_and_survives_saving(path, tmp_path):
    model, expected = sx.load(path), expected_of(path.parent)[path.name]
    mended = MENDED.get(path.name, ()) if path.parent.name == "version_1" else ()
    expected = {name: value for name, value in expected.items() if name not in mended}
    assert_holds(read(model, expected), expected, "opened")
    model.save(tmp_path / "again.json")
    again = document(tmp_path / "again.json")
    if document(path)["format_version"] == FORMAT_VERSION:
        assert again == document(path), "a change of format needs a new version"
    else:
        assert again["format_version"] == FORMAT_VERSION
        assert_holds(read(sx.load(tmp_path / "again.json"), expected), expected, "saved again")
