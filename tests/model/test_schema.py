"""The schema against the classes, the saved files and the manual, so that none changes without the others."""

import dataclasses
import inspect
import re
import typing

import pytest

import separatrix as sx
from separatrix.encoding.column import Column, TermGroup
from separatrix.encoding.formula import Call, Name
from separatrix.model import schema
from separatrix.model.codec import Choice, Kinds, Record
from separatrix.model.file import load_model
from separatrix.model.profile import PendingProfile
from tests.model.files import FOLDER


def parts(node, into_records=True):
    """``node`` and every type within it."""
    yield node
    if isinstance(node, Record):
        children = [key.type for key in node.keys.values()] if into_records else []
    elif isinstance(node, Kinds):
        children = node.records.values()
    else:
        children = [node.inner] if hasattr(node, "inner") else []
    for child in children:
        yield from parts(child, into_records)


RECORDS = {part.cls: part for part in parts(schema.MODEL) if isinstance(part, Record)}


def alternatives(hint):
    """The dataclasses and literal words that an annotation allows. Some are tested on their own."""
    if hint in (Column, TermGroup, Name, Call):
        return set()
    if isinstance(hint, str) or dataclasses.is_dataclass(hint):
        return {hint}
    return set().union(*map(alternatives, typing.get_args(hint)))


@pytest.mark.parametrize("cls", RECORDS, ids=lambda cls: cls.__name__)
def test_every_field_and_kind_has_its_place(cls):
    record, hints = RECORDS[cls], typing.get_type_hints(cls)
    saved = {key.field or name: key.type for name, key in record.keys.items()}
    assert saved.keys() | record.unsaved == {field.name for field in dataclasses.fields(cls)}
    for field, type in saved.items():
        within = list(parts(type, into_records=False))
        known = {part.cls for part in within if isinstance(part, Record)}
        known |= {word for part in within if isinstance(part, Choice) for word in part.words}
        assert alternatives(hints[field]) <= known, field


def kinds_of(cls):
    """The package's classes that derive from ``cls`` and have a ``kind``."""
    ours = [each for each in cls.__subclasses__() if each.__module__.startswith("separatrix.")]
    return {each for each in ours if hasattr(each, "kind")}.union(*map(kinds_of, ours))


def test_every_kind_of_term_group_has_its_place():
    saved = [*schema.COLUMN.records.values(), *schema.DERIVED.records.values()]
    assert kinds_of(TermGroup) == {record.cls for record in saved}


def test_every_status_and_setting_has_its_place():
    assert set(schema.RESULT.keys["status"].type.words) == set(sx.Status)
    estimators = {name: cls for name in sx.__all__ if hasattr(cls := getattr(sx, name), "predict")}
    assert {name: set(settings.split()) for name, settings in schema.SETTINGS.items()} == {
        name: set(inspect.signature(cls).parameters) for name, cls in estimators.items()
    } | {"Scorecard": {"points", "odds", "pdo", "sign"}}  # it is made from a model, and takes no arguments


def classes_in(value):
    value = value.get() if isinstance(value, PendingProfile) else value
    if dataclasses.is_dataclass(value):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return {type(value)} | classes_in(tuple(fields))
    return set().union(*map(classes_in, value)) if isinstance(value, tuple) else set()


def test_every_record_is_in_a_saved_file():
    models = tuple(
        load_model(path, multilabel=True) for path in FOLDER.glob(f"version_{schema.FORMAT_VERSION}/*")
    )
    facts = {record.cls for record in schema.FACT.records.values()}
    assert classes_in(models) >= RECORDS.keys() - facts, "add a model to tests/model/files/__main__.py"


def test_the_manual_names_every_key_kind_and_choice():
    page = (FOLDER.parents[2] / "docs" / "model-file.md").read_text(encoding="utf-8")
    names = {name for record in RECORDS.values() for name in record.keys}
    names |= {f'"{kind}"' for part in parts(schema.MODEL) if isinstance(part, Kinds) for kind in part.records}
    names |= {f'"{word}"' for part in parts(schema.MODEL) if isinstance(part, Choice) for word in part.words}
    assert names - set(re.findall(r"`([^`\n]+)`", page)) == set()
    assert f"The current format version is {schema.FORMAT_VERSION}." in page
