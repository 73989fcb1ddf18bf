"""Texts as tokens. No database or ONNX runtime splits text exactly as we do, so exports start from these."""

import json
from typing import Any

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.checks import require_choice
from separatrix.core.errors import InputError
from separatrix.encoding import Encoding, TextColumn
from separatrix.encoding.cells import spell
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.record import MISSING
from separatrix.model.model import model_of


def to_tokens(model: Any, X: Any, *, format: str = "sql") -> dict[str, Array]:
    """What an export reads in place of each text column of X, under the column's name plus ``_tokens``.

    For "sql" a row's tokens are a JSON list, or None for a missing text. For "onnx" they are a row of a
    matrix, filled up with empty strings.

    >>> import separatrix as sx
    >>> model = sx.LogisticRegression(text=["note"]).fit({"note": ["pay now", "see you"]}, [1, 0])
    >>> sx.to_tokens(model, {"note": ["Pay!"]})
    {'note_tokens': array(['["pay"]'], dtype=object)}
    """
    require_choice("format", format, ("sql", "onnx"))
    fitted = model_of(model, multilabel=True)
    encoding = fitted.encoding
    columns = [column for column in encoding.columns or () if isinstance(column, TextColumn)]
    if not columns:
        raise InputError("This model has no text column, so its exports read the columns as they are.")
    rows = encoding.read(X, owner=fitted.estimator)
    assert isinstance(rows, LocatedFrame)
    found = {}
    for column in columns:
        cells = rows.codes(column.name)
        lists = [column.tokenizer.tokens(spell(text)) for text in cells.values]
        found[tokens_name(column.name)] = (_json if format == "sql" else _padded)(lists)[cells.codes]
    return found


def tokens_name(name: str) -> str:
    """The input that holds a text column's tokens. It has a name of its own, so that it is not fed text."""
    return f"{name}_tokens"


def input_names(encoding: Encoding) -> list[str]:
    """What an export reads for each column."""
    names = [tokens_name(c.name) if isinstance(c, TextColumn) else c.name for c in encoding.source_columns]
    if len(set(names)) < len(names):
        clash = next(name for name in names if names.count(name) > 1)
        raise InputError(f"An export needs the name {clash!r} for a text's tokens. Rename that column.")
    return names


def _json(lists: list[list[str]]) -> Array:
    return np.array([*(json.dumps(tokens, ensure_ascii=False) for tokens in lists), None], object)


def _padded(lists: list[list[str]]) -> Array:
    matrix = np.full((len(lists) + 1, max([1, *map(len, lists)])), "", object)
    for row, tokens in zip(matrix[:-1], lists, strict=True):
        row[: len(tokens)] = tokens
    matrix[-1, 0] = MISSING
    return matrix
