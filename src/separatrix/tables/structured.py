"""JSON Lines, and what all files share whose columns bring types of their own."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from separatrix.core.arrays import Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import either
from separatrix.core.spelling import listing
from separatrix.tables import limits, words
from separatrix.tables.decoding import text_blocks
from separatrix.tables.request import Request, Selection, Wanted, absent, check_width, column_names, select
from separatrix.tables.sources import Source, Stream
from separatrix.tables.table import Cells, Origin, nameless


def read_json(source: Source, stream: Stream, request: Request) -> Iterator[tuple[Cells, Selection]]:
    """Yield batches of objects. A key that an object lacks is a missing value."""
    seen: dict[str, None] = {}
    for frame, lines, origin in _json_frames(source, stream):
        frame = flattened(frame, source)
        seen.update(dict.fromkeys(frame.columns))
        check_width(len(seen), source)
        saved = [form.name for form in request.formats or ()]
        lacking = absent(saved, list(seen))
        if lacking and len(lacking) < len(saved):
            source.notice(
                f"{source.name} starts without the keys {listing(lacking)}, which count as missing."
            )
            seen.update(dict.fromkeys(lacking))
        selection = select(request, list(seen), source)
        nulls = [pl.Series(name, [None] * len(frame)) for name in selection.columns if name not in frame]
        yield Cells(simplified(frame.hstack(nulls), selection, source.name), lines, origin), selection


def _json_frames(source: Source, stream: Stream) -> Iterator[tuple[pl.DataFrame, Ints, Origin]]:
    blocks = text_blocks(source, stream)
    first = next(blocks, b"")
    if re.match(rb"\s*(\[|\{\s*\n)", first):  # an array, or one object over several lines
        try:
            objects = json.loads(b"".join([first, *blocks]))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source.name} is not valid JSON ({error}). Correct it.") from error
        objects = objects if isinstance(objects, list) else [objects]
        lines = np.arange(len(objects)) + 1
        origin = Origin(source.name, "json")
        yield _irregular_objects([json.dumps(item) for item in objects], lines, 0, origin), lines, origin
        return
    line, row, origin = 1, 0, Origin(source.name, "jsonl")
    for block in chain([first], blocks):
        texts = pl.Series([block.decode()]).str.split("\n").explode(empty_as_null=False)[:-1]
        is_filled = texts.str.strip_chars() != ""
        lines, line = is_filled.arg_true().to_numpy().astype(np.int64) + line, line + len(texts)
        if len(lines):
            yield _objects(block, texts.filter(is_filled), lines, row, origin), lines, origin
        row += len(lines)
    if line == 1 or not first.strip():
        raise source.empty()


def _objects(block: bytes, texts: pl.Series, lines: Ints, first_row: int, origin: Origin) -> pl.DataFrame:
    """Flat objects go to Polars. It would coerce or drop what is nested, mixed or enormous."""
    if not texts.str.contains(r"^\s*[^{\s]|:\s*[\[{]|[0-9]{19}").any():
        try:
            frame = pl.read_ndjson(io.BytesIO(block), infer_schema_length=None)
            if len(frame) == len(lines) and not _mixes_truth(block, frame):
                return frame
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            pass
    return _irregular_objects(texts.to_list(), lines, first_row, origin)


def _mixes_truth(block: bytes, frame: pl.DataFrame) -> bool:
    booleans = sum(column.count() for column in frame if column.dtype == pl.Boolean)
    return len(re.findall(rb":\s*(?:true|false)", block)) > booleans


def _irregular_objects(texts: list[str], lines: Ints, first_row: int, origin: Origin) -> pl.DataFrame:
    """Every value as its text, with nested keys joined by points."""
    columns: dict[str, list[str | None]] = {}
    lists = set()
    for row, text in enumerate(texts):
        try:
            item = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
            if not isinstance(item, dict):
                raise ValueError("not an object")
            for key, value in _leaves(item, "", 1):
                if key not in columns:
                    if len(columns) == limits.MAX_COLUMNS:
                        raise ValueError(f"more keys than the limit of {limits.MAX_COLUMNS:,}")
                    columns[key] = [None] * len(texts)
                if isinstance(value, list):
                    lists.add(key)
                columns[key][row] = value if value is None or isinstance(value, str) else json.dumps(value)
        except (ValueError, RecursionError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise InputError(
                origin.cite(first_row + row, lines[row])
                + f" cannot be read as a JSON object ({reason}): {text[:60]!r}. "
                "Write one whole object on each line."
            ) from error
    if not columns:
        raise InputError(f"{origin.name} has no keys, so it has no columns. Check the step that wrote it.")
    series = [pl.Series(key, values, pl.String) for key, values in columns.items()]
    return pl.DataFrame(
        [cells.reshape((-1, 1)).arr.to_list() if cells.name in lists else cells for cells in series]
    )


def _leaves(item: dict[str, object], prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    if depth > limits.MAX_JSON_DEPTH:
        raise ValueError(f"nested deeper than the limit of {limits.MAX_JSON_DEPTH}")
    for key, value in item.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def flattened(frame: pl.DataFrame, source: Source) -> pl.DataFrame:
    """A column for each nested key, and clean names."""

    def leaves(column: pl.Series) -> list[pl.Series]:
        if column.dtype != pl.Struct:
            return [column]
        fields = column.struct.unnest()
        return [leaf for field in fields for leaf in leaves(field.alias(f"{column.name}.{field.name}"))]

    columns = [leaf for column in frame for leaf in leaves(column)]
    names = column_names([column.name for column in columns], source)
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])


def simplified(frame: pl.DataFrame, selection: Selection, file: str) -> pl.DataFrame:
    """The wanted columns in the few types that the rest of the reader knows."""
    columns = {name: frame[name] for name in selection.columns}
    for wanted in selection.wanted:
        columns[wanted.column] = _simple(nameless(columns[wanted.column]), wanted, file).alias(wanted.column)
    return pl.DataFrame(list(columns.values()))


def _simple(column: pl.Series, wanted: Wanted, file: str) -> pl.Series:
    dtype, is_words = column.dtype, wanted.is_words
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise InputError(
            f"Column {wanted.column!r} of {file} holds lists or bytes, not single values. "
            "Spread it over columns of its own, or leave it out" + either("", " with --ignore") + ".",
            column=wanted.column,
        )
    if is_words and dtype in (pl.Float32, pl.Time):  # widening would turn the level 0.1 into 0.10000000149
        return words.as_text(column)
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == column.null_count() else column.cast(pl.String)
    if dtype.is_numeric():
        return column.cast(pl.Float64)
    if isinstance(dtype, pl.Datetime):
        return column.to_physical().cast(pl.Datetime(dtype.time_unit)) if dtype.time_zone else column  # UTC
    if dtype in (pl.Time, pl.Duration):
        elapsed = column.to_physical().cast(pl.Duration("ns")) if dtype == pl.Time else column
        is_seconds = is_words or wanted.is_numbers or wanted.is_target
        return elapsed.dt.total_microseconds() / 1e6 if is_seconds else elapsed
    return column if dtype in (pl.Boolean, pl.Date, pl.Null) else column.cast(pl.String)
