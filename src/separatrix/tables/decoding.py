"""Text in any encoding and with any line ends, as UTF-8 blocks of whole lines."""

import codecs
import re
from collections.abc import Collection, Iterator

import numpy as np

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.tables import limits
from separatrix.tables.sources import Source, Stream

_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# The encodings to choose among, each with the confidence that it needs before it rivals the commonest.
_LEGACY = {
    **dict.fromkeys(("cp1252", "gb18030", "cp932"), 0.0),
    **dict.fromkeys(("cp1250", "cp1254", "cp1257", "mac-roman", "cp850", "big5hkscs", "cp949"), 0.02),
    **dict.fromkeys(("euc_jis_2004", "cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256"), 0.06),
    "cp874": 0.06,
}
_CLOSE = 0.7  # of the best score
_WORD = re.compile(rb"[A-Za-z]{0,20}(?:[\x80-\xff][0-9@-\xff]?[A-Za-z]*)+")  # with a letter that is not ASCII


def text_blocks(source: Source, stream: Stream) -> Iterator[bytes]:
    """Yield UTF-8 with ``\\n`` line ends. Every block ends with one."""
    rest, after_return, line = b"", False, 1
    decoder = _Decoder(source, stream)
    while (block := decoder.read(line)) is not None:
        if after_return and block.startswith(b"\n"):
            block, after_return = block[1:], False
        if block:
            after_return = block.endswith(b"\r")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        end = block.rfind(b"\n") + 1
        if len(rest) + (block.find(b"\n") if end else len(block)) > limits.MAX_LINE_BYTES:
            raise InputError(
                f"{source.name} has a line longer than the limit of {limits.MAX_LINE_BYTES:,} bytes. "
                "Check that it is a table with one row on each line."
            )
        if end:
            yield b"".join((rest, memoryview(block)[:end]))
            rest = b""
        rest += block[end:]
    if rest := rest.rstrip(b"\x1a\0"):  # DOS ends a file with Ctrl-Z
        yield rest + b"\n"


class _Decoder:
    """Reads a stream as UTF-8. The encoding stays open for as long as the text is ASCII."""

    def __init__(self, source: Source, stream: Stream) -> None:
        self._source, self._stream = source, stream
        self._encoding = source.options.encoding
        self._decoder: codecs.IncrementalDecoder | None = None
        if stream.head.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
            self._encoding = "utf-8"
        elif b"\0" in stream.head:
            self._encoding = _wide_encoding(stream.head) or self._encoding

    def read(self, line: int) -> bytes | None:
        """The next block, which begins in this ``line``, or None at the end."""
        block = self._stream.read(self._source.block_bytes)
        if self._encoding is None:
            if block.isascii():
                return block or None
            block += self._stream.read(2**16)
            self._encoding = _encoding_of(block, self._source)
        self._decoder = self._decoder or codecs.getincrementaldecoder(self._encoding)()
        if self._encoding == "utf-8" and block.isascii() and not self._decoder.getstate()[0]:
            return block or None
        try:
            text = self._decoder.decode(block, final=not block).encode()
        except UnicodeError as error:
            raise _undecodable(self._source.name, line, self._encoding, error) from error
        return text if block or text else None


def _detect(sample: bytes, encodings: Collection[str]) -> dict[str, float]:
    """The confidence in each encoding that fits, the highest first."""
    import chardet

    found = chardet.detect_all(sample, ignore_threshold=True, include_encodings=encodings, compat_names=False)
    return {name: each["confidence"] for each in found if (name := each["encoding"]) in encodings and name}


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32. Zero bytes may also be padding, and then reading them so loses the separators."""
    encoding = next(iter(_detect(head, (*_WIDE, "ascii", "utf-8", "cp1252"))), None)
    if encoding not in _WIDE:
        return None
    if encoding in ("utf-16", "utf-32"):  # a byte-order mark says so
        return encoding
    text = head.decode(encoding, "replace").rstrip("\0")
    kept, before = sum(map(text.count, ",;\t\n")), sum(map(head.count, b",;\t\n"))
    return encoding if "\0" not in text and kept >= 0.75 * before else None


def _is_utf8(text: bytes, *, final: bool = True) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(text, final)
    except UnicodeDecodeError:
        return False
    return True


def _encoding_of(block: bytes, source: Source) -> str:
    """The encoding of a block that is not ASCII, with a notice unless it is UTF-8 or was given to fit."""
    if _is_utf8(block, final=len(block) < 2**16):
        return "utf-8"
    # Each word goes in once: chardet takes a few Chinese levels, repeated down a column, for Western text.
    lines = [line for line in block.splitlines() if not line.isascii()]
    words = list(dict.fromkeys(_WORD.findall(b"\n".join(lines[:2000]))))
    # Two bytes alone may be UTF-8 by chance.
    if 2 * sum(_is_utf8(word) and (len(word) > 2 or word[0] <= 0xC3) for word in words) >= len(words):
        return "utf-8"  # with stray bytes, which decoding then places
    if (trained := source.options.trained.encoding) and not trained.startswith("utf"):
        return trained
    scores = {name: found - _LEGACY[name] for name, found in _detect(b" ".join(words), _LEGACY).items()}
    ranked = sorted((name for name in scores if scores[name] > 0), key=lambda name: -scores[name])
    best, *rivals = ranked or ["cp1252"]
    for rival in rivals:
        differing = [word for word in words if word.decode(rival, "replace") != word.decode(best, "replace")]
        if differing and best not in ("cp1252", "gb18030") and scores[rival] > _CLOSE * scores[best]:
            raise InputError(
                f"{source.name} is not UTF-8, and may be {_reading(differing[0], best)}, or "
                f"{_reading(differing[0], rival)}. Save it as UTF-8, or set " + option("encoding") + ".",
                kind="encoding",
            )
    source.notice(
        f"{source.name} is not UTF-8 and was read as {_reading(words[0], best)}. If that is wrong, set "
        + option("encoding")
        + ".",
        kind="encoding",
    )
    return best


def _reading(word: bytes, encoding: str) -> str:
    return (
        f"{encoding.replace('cp125', 'windows-125')}, which gives {word.decode(encoding, 'replace')[:30]!r}"
    )


def _undecodable(file: str, line: int, encoding: str, error: UnicodeError) -> InputError:
    near = ""
    if isinstance(error, UnicodeDecodeError):
        line += len(re.findall("\r\n?|\n", error.object[: error.start].decode(encoding, "replace")))
        around = error.object[max(0, error.start - 20) : error.end + 20]
        near = f" near {around.decode(encoding, 'replace')!r}"
    return InputError(
        f"{file}, line {line} is not valid {encoding} text{near}. Save the file again as UTF-8, or name "
        "its encoding, such as " + option("encoding", "windows-1252" if "utf" in encoding else "utf-8") + ".",
        kind="encoding",
    )
