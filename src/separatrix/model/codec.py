"""Dataclasses to and from JSON values, guided by their type annotations.

Only the annotated types are ever constructed, so a file cannot name code to run. A member of a union of
dataclasses is tagged with its ``kind``. A field with ``metadata={"saved": False}`` is left out.
"""

import dataclasses
import math
import types
import typing
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats, Ints

Record = TypeVar("Record")

_NOT_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}  # JSON has no such numbers


class CodecError(ValueError):
    """A value that does not fit its annotation. The message starts with its path."""


def to_json(value: Any, hint: Any = Any) -> Any:
    """Plain lists, dicts, strings and finite numbers."""
    if _is_record(value):
        tag = {"kind": value.kind} if _is_tagged(type(value)) else {}
        return tag | {
            name: to_json(getattr(value, name), hint) for name, hint in _fields(value.__class__).items()
        }
    if isinstance(value, np.ndarray):
        return _array_to_json(value, hint)
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _array_to_json(array: Array, hint: Any) -> Any:
    if hint == Array:  # labels, whose type is the user's
        return {
            "dtype": "str" if array.dtype.kind == "U" else array.dtype.name,
            "values": to_json(array.tolist()),
        }
    if array.ndim > 1 and not array.size:
        return {"shape": list(array.shape)}
    return array.tolist() if np.isfinite(array).all() else to_json(array.tolist())


def from_json(hint: type[Record], value: Any, path: str = "model") -> Record:
    """The inverse of ``to_json``, checking every value against its annotation."""
    return typing.cast(Record, _decode(hint, value, path))


def _decode(hint: Any, value: Any, path: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        return _decode_union(arguments, value, path)
    if origin is np.ndarray:
        return _decode_array(hint, value, path)
    if origin is tuple and isinstance(value, list):
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(hints) == len(value):
            return tuple(_decode(hints[at], item, f"{path}[{at}]") for at, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: _decode(arguments[1], item, f"{path}.{key}") for key, item in value.items()}
    if _is_record(hint) and isinstance(value, dict):
        return _decode_record(hint, value, path)
    if type(value) is hint or (origin is Literal and value in arguments):
        return value
    if hint is float and (type(value) is int or (isinstance(value, str) and value in _NOT_FINITE)):
        return float(value)
    raise CodecError(f"{path} has the wrong type or value")


def _decode_union(options: tuple[Any, ...], value: Any, path: str) -> Any:
    if value is None and types.NoneType in options:
        return None
    options = tuple(option for option in options if option is not types.NoneType)
    if isinstance(value, dict) and "kind" in value:
        options = tuple(
            option for option in options if not _is_tagged(option) or option.kind == value["kind"]
        )
    exact = [option for option in options if option is type(value)]
    failure = CodecError(f"{path} is of an unknown kind")
    for option in exact or options:
        try:
            return _decode(option, value, path)
        except CodecError as error:
            failure = error
    raise failure


def _decode_record(record: Any, value: dict[str, Any], path: str) -> Any:
    fields = _fields(record)
    if _is_tagged(record) and value.get("kind") != record.kind:
        raise CodecError(f"{path} is of an unknown kind")
    if unknown := set(value) - set(fields) - {"kind"}:
        raise CodecError(f"{path} has an unknown entry, {min(unknown)!r}")
    given = {
        name: _decode(hint, value[name], f"{path}.{name}") for name, hint in fields.items() if name in value
    }
    try:
        return record(**given)
    except (TypeError, ValueError, IndexError) as error:
        raise CodecError(f"{path}: {error}") from error


def _decode_array(hint: Any, value: Any, path: str) -> Array:
    try:
        if hint == Array:
            dtype = np.dtype(value["dtype"])
            if dtype.kind not in "biufUO" or dtype.itemsize > 16:
                raise TypeError
            return np.array(value["values"], dtype)
        wanted, kinds = {Floats: (np.float64, "fiU"), Ints: (np.int64, "i"), Bools: (np.bool_, "b")}[hint]
        if isinstance(value, dict) and 0 in value["shape"]:
            return np.zeros(value["shape"], wanted)
        found = np.array(value)
        if not isinstance(value, list) or (found.size and found.dtype.kind not in kinds):
            raise TypeError
        return found.astype(wanted)
    except (TypeError, ValueError, KeyError, OverflowError):
        raise CodecError(f"{path} is not an array of the right type") from None


@cache
def _fields(record: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(record)
    return {
        field.name: hints[field.name]
        for field in dataclasses.fields(record)
        if field.metadata.get("saved", True)
    }


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value)


def _is_tagged(record: Any) -> bool:
    return _is_record(record) and "kind" not in _fields(record) and hasattr(record, "kind")
