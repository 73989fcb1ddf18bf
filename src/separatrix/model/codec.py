"""The types that a schema is written in. Each turns a value into JSON, and reads it back with checks.

Only the classes that the schema names are ever constructed, so a file cannot name code to run.

>>> pair = Record(complex, real=NUMBER, imaginary=optional(NUMBER, 0.0, field="imag"))
>>> pair.write(1 + 2j), pair.write(3 + 0j), pair.read({"real": "inf"}, "z")
({'real': 1.0, 'imaginary': 2.0}, {'real': 3.0}, (inf+0j))
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

MAX_DEPTH = 32
_NOT_FINITE = ("nan", "inf", "-inf")  # JSON has no such numbers


class DamageError(ValueError):
    """No release writes such a value."""


class UnknownNameError(ValueError):
    """The name of a key, kind, choice or setting that a later release may have added."""

    def __init__(self, name: str, role: str) -> None:
        super().__init__(f"{name!r} is not {role}")


class Type(Protocol):
    """A part of a schema."""

    def write(self, value: Any) -> Any:
        """As plain lists, dicts, strings and finite numbers."""

    def read(self, found: Any, path: str) -> Any:
        """The inverse of ``write``. ``path`` says where in the file ``found`` is."""


def expect(found: Any, wanted: type, path: str) -> Any:
    """``found``, if it is of exactly that JSON type."""
    if type(found) is not wanted:
        raise DamageError(f"{path} has the wrong type")
    return found


@dataclass(frozen=True)
class Scalar:
    """Text, a whole number, a boolean, or a number that need not be finite."""

    python: type

    def write(self, value: Any) -> Any:
        return _plain(self.python(value))

    def read(self, found: Any, path: str) -> Any:
        if self.python is float and (type(found) is int or found in _NOT_FINITE):
            return float(found)
        return expect(found, self.python, path)


class Choice:
    """One of a few words."""

    def __init__(self, *words: str) -> None:
        self.words = words

    def write(self, value: Any) -> Any:
        return self.words[self.words.index(value)]

    def read(self, found: Any, path: str) -> Any:
        if expect(found, str, path) not in self.words:
            raise UnknownNameError(found, f"a value of {path}")
        return found


@dataclass(frozen=True)
class Nullable:
    """A value, or null."""

    inner: Type

    def write(self, value: Any) -> Any:
        return None if value is None else self.inner.write(value)

    def read(self, found: Any, path: str) -> Any:
        return None if found is None else self.inner.read(found, path)


@dataclass(frozen=True)
class ListOf:
    """A list in the file, and a tuple in memory."""

    inner: Type

    def write(self, value: Any) -> Any:
        return list(value) if self.inner is TEXT else [self.inner.write(item) for item in value]

    def read(self, found: Any, path: str) -> Any:
        expect(found, list, path)
        if self.inner is TEXT and set(map(type, found)) == {str}:  # a vocabulary may hold millions
            return tuple(found)
        return tuple(self.inner.read(item, f"{path}[{at}]") for at, item in enumerate(found))


@dataclass(frozen=True)
class Numbers:
    """An array as nested lists. An empty one of several dimensions is ``{"shape": [...]}``."""

    dtype: type
    kinds: str  # the dtype kinds that NumPy may find in the lists

    def write(self, value: Any) -> Any:
        if value.ndim > 1 and not value.size:
            return {"shape": list(value.shape)}
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())

    def read(self, found: Any, path: str) -> Any:
        try:
            if isinstance(found, dict) and 0 in found["shape"]:
                return np.zeros(found["shape"], self.dtype)
            array = np.array(expect(found, list, path))
            if array.size and array.dtype.kind not in self.kinds:
                raise TypeError
            return array.astype(self.dtype, copy=False)
        except (TypeError, ValueError, KeyError, OverflowError):
            raise DamageError(f"{path} is not an array of the right type") from None


class Labels:
    """An array whose type is the user's: ``{"dtype": ..., "values": [...]}``."""

    def write(self, value: Any) -> Any:
        dtype = "str" if value.dtype.kind == "U" else value.dtype.name
        return {"dtype": dtype, "values": _plain(value.tolist())}

    def read(self, found: Any, path: str) -> Any:
        try:
            dtype = np.dtype(found["dtype"])
            if dtype.kind not in "biufUO" or dtype.itemsize > 16:
                raise TypeError
            return np.array(found["values"], dtype)
        except (TypeError, ValueError, KeyError, OverflowError):
            raise DamageError(f"{path} is not an array of the right type") from None


class Json:
    """Any JSON value, kept as it is."""

    def write(self, value: Any) -> Any:
        return _plain(value)

    def read(self, found: Any, path: str) -> Any:
        level = [found]
        for _ in range(MAX_DEPTH):
            groups = (node for node in level if isinstance(node, dict | list))
            level = [item for node in groups for item in (node.values() if isinstance(node, dict) else node)]
        if level:
            raise DamageError(f"{path} nests deeper than the limit of {MAX_DEPTH} levels")
        return found


@dataclass(frozen=True)
class Converted:
    """A value that is stored as ``inner`` after passing through ``pack``."""

    inner: Type
    pack: Callable[[Any], Any]
    unpack: Callable[[Any], Any]

    def write(self, value: Any) -> Any:
        return self.inner.write(self.pack(value))

    def read(self, found: Any, path: str) -> Any:
        return self.unpack(self.inner.read(found, path))


@dataclass(frozen=True)
class Key:
    """A key of a record. ``field`` is the attribute that holds its value, where the names differ."""

    type: Type
    field: str = ""
    is_optional: bool = False
    default: Any = None


def optional(type: Type, default: Any = None, *, field: str = "") -> Key:
    """A key that is left out at its default, so that files without it still open, in older releases too."""
    return Key(type, field, True, default)


class Record:
    """An object with these keys, for an instance of ``cls``. A field that is set to None is not saved."""

    def __init__(self, cls: type, /, **keys: Type | Key | None) -> None:
        self.cls = cls
        self.unsaved = {name for name, key in keys.items() if key is None}
        self.keys = {name: key if isinstance(key, Key) else Key(key) for name, key in keys.items() if key}

    def write(self, value: Any) -> Any:
        written = {}
        for name, key in self.keys.items():
            part = getattr(value, key.field or name)
            is_default = type(part) is type(key.default) and part == key.default
            if not (key.is_optional and is_default):
                written[name] = key.type.write(part)
        return written

    def read(self, found: Any, path: str) -> Any:
        expect(found, dict, path)
        if absent := [name for name, key in self.keys.items() if name not in found and not key.is_optional]:
            raise DamageError(f"{path} lacks {absent[0]!r}")
        if unknown := found.keys() - self.keys:
            raise UnknownNameError(min(unknown), f"a key of {path}")
        try:
            fields = {
                key.field or name: key.type.read(found[name], f"{path}.{name}")
                if name in found
                else key.default
                for name, key in self.keys.items()
            }
            return self.cls(**fields)
        except (DamageError, UnknownNameError):
            raise
        except (TypeError, ValueError, LookupError, OverflowError) as error:
            raise DamageError(f"{path}: {error}") from error


class Kinds:
    """One of several records, told apart by the key ``kind``."""

    def __init__(self, **records: Record) -> None:
        self.records = records
        self._names = {record.cls: name for name, record in records.items()}

    def write(self, value: Any) -> Any:
        kind = self._names[type(value)]
        return {"kind": kind} | self.records[kind].write(value)

    def read(self, found: Any, path: str) -> Any:
        keys = dict(expect(found, dict, path))
        kind = expect(keys.pop("kind", None), str, f"{path}.kind")
        if kind not in self.records:
            raise UnknownNameError(kind, f"a kind of {path}")
        return self.records[kind].read(keys, path)


@dataclass(frozen=True)
class TextOr:
    """Plain text, or else a value of ``inner``."""

    inner: Type

    def write(self, value: Any) -> Any:
        return value if isinstance(value, str) else self.inner.write(value)

    def read(self, found: Any, path: str) -> Any:
        return found if isinstance(found, str) else self.inner.read(found, path)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


TEXT, INTEGER, BOOLEAN, NUMBER = Scalar(str), Scalar(int), Scalar(bool), Scalar(float)
FLOATS, INTEGERS = Numbers(np.float64, "fiU"), Numbers(np.int64, "i")
LABELS, JSON = Labels(), Json()
