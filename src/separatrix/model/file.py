"""The model file: versioned JSON, optionally gzipped, with no code in it."""

import gzip
import json
import os
import zlib
from typing import Any

from separatrix.core import __version__
from separatrix.core.atomic import atomic_write
from separatrix.core.errors import InputError
from separatrix.core.messages import either
from separatrix.model.codec import MAX_DEPTH, DamageError, UnknownNameError
from separatrix.model.model import Model, refusal_of_labels
from separatrix.model.schema import FORMAT_VERSION, from_json, to_json

FORMAT = "separatrix-model"
MAX_BYTES = 1 << 30
_WRITER = f"separatrix {__version__}"


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write ``model`` atomically, gzipped if the name ends in ``.gz``."""
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": _WRITER}
    content = (_layout(header | to_json(model)) + "\n").encode(errors="backslashreplace")
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{os.fspath(path)} would hold {len(content):,} bytes, over the limit of {MAX_BYTES:,} for a "
            "model file. Fit fewer columns or classes" + either(", or pickle the estimator.", ".")
        )
    with atomic_write(path) as stream:
        stream.write(
            gzip.compress(content, 6, mtime=0) if os.fspath(path).lower().endswith(".gz") else content
        )


def _layout(value: Any, indent: str = "") -> str:
    """Indented JSON, but with each innermost list and each short record on one line."""
    inner = indent + "  "
    is_nested_list = isinstance(value, list) and value and isinstance(value[0], list | dict)
    if is_nested_list:
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    if isinstance(value, dict) and (
        len(value) > 6 or any(isinstance(v, list | dict) for v in value.values())
    ):
        lines = (f"{inner}{_layout(key)}: {_layout(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def load_model(path: str | os.PathLike[str], *, multilabel: bool = False) -> Model:
    """Read a model file, or say what is wrong with it. A ``multilabel`` one is only for those who ask."""
    name = os.fspath(path)
    document = _parse(_read(name), name)
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise _foreign(name)
    version, writer = document.pop("format_version", None), document.pop("written_by", None)
    if type(version) is not int or version < 1:
        raise damaged(name, "it has no format version")
    if version > FORMAT_VERSION:
        reason = f"its format version is {version}, newer than this one reads (up to {FORMAT_VERSION})"
        raise _later(name, writer, reason)
    try:
        model = from_json(document, version)
    except UnknownNameError as error:
        raise _later(name, writer, f"{error} that this one knows") from None
    except DamageError as error:
        raise damaged(name, str(error)) from None
    if model.is_multilabel and not multilabel:
        raise InputError(refusal_of_labels(name), kind="multi-label")
    return model


def _read(name: str) -> bytes:
    try:
        with open(name, "rb") as stream:
            source = gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
            pieces = [source.read(1 << 20)]
            if not pieces[0].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                raise _foreign(name) if pieces[0] else damaged(name, "it is empty")
            while pieces[-1] and len(pieces) << 20 <= MAX_BYTES + (1 << 20):
                pieces.append(source.read(1 << 20))
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise damaged(name, "its compressed data is cut short or corrupt") from None
    except OSError as error:
        raise InputError(f"Cannot read the model file {name}: {error.strerror}. Check the path.") from None
    if pieces[-1]:
        raise damaged(name, f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
    return b"".join(pieces)


def _parse(content: bytes, name: str) -> Any:
    try:
        return json.loads(content)
    except RecursionError:
        raise damaged(name, f"it nests deeper than the limit of {MAX_DEPTH} levels") from None
    except ValueError as error:
        if FORMAT.encode() not in content[:200] and len(content) > 40:
            raise _foreign(name) from None
        raise damaged(name, f"it is cut short or is not valid JSON ({error})") from None


def _foreign(name: str) -> InputError:
    return InputError(
        f"{name} is not a Separatrix model file. Give a file written by `separatrix fit` or save().",
        kind="foreign-file",
    )


def _later(name: str, writer: Any, reason: str) -> InputError:
    release = f" ({writer})" if isinstance(writer, str) and writer != _WRITER else ""
    return InputError(
        f"The model file {name} is from a later release{release}: {reason}. Upgrade separatrix.",
        kind="later-release",
    )


def damaged(name: str, reason: str) -> InputError:
    """The error for a model file that no release would write."""
    return InputError(
        f"The model file {name} is damaged: {reason}. Restore it from a copy, or fit it again.",
        kind="damaged-file",
    )
