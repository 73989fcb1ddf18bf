"""Text in any encoding and with any line ends, as UTF-8 blocks of whole lines."""

import codecs
import re
from collections.abc import Iterator

from separatrix.core.errors import InputError
from separatrix.tables import limits
from separatrix.tables.options import remedy
from separatrix.tables.sources import Source, Stream

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_HIGH_RUN = re.compile(rb"([A-Za-z]?)([\x80-\xff]+)(?=([A-Za-z]?))")
# Neighbouring accented letters of Western languages (ção, öß, ää), and signs beside a no-break space.
_WESTERN_PAIR = re.compile("(?i)ç[ãõé]|[öüä]ß|ää|öö|é[éeçâ]|[ñí][íóáñú]|\xa0[€£«»°%]|[€£«»°]\xa0")
_NOT_WESTERN = re.compile(rb"[\x81-\x83\x86-\x89\x8d\x8f\x90\x9d]")


def text_blocks(source: Source, stream: Stream) -> Iterator[bytes]:
    """Yield UTF-8 with ``\\n`` line ends. Every block ends with one."""
    rest, after_return = b"", False
    for block in _utf8(source, stream):
        if after_return and block.startswith(b"\n"):
            block, after_return = block[1:], False
        if block:
            after_return = block.endswith(b"\r")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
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


def _utf8(source: Source, stream: Stream) -> Iterator[bytes]:
    encoding = _declared(stream.head, source.options.encoding)
    decoder = None
    started = False
    while block := stream.read(source.block_bytes):
        if encoding is None and not block.isascii():  # ASCII reads the same in every candidate
            block += stream.read(2**16)
            encoding = _infer(source, block)
        if encoding is not None:
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            if encoding != "utf-8" or decoder.getstate()[0] or not block.isascii():
                block = _decode(source, decoder, block, encoding)
        if not started and block:
            block, started = block.removeprefix(codecs.BOM_UTF8), True
        yield block
    if decoder and encoding:
        yield _decode(source, decoder, b"", encoding)


def _decode(source: Source, decoder: codecs.IncrementalDecoder, block: bytes, encoding: str) -> bytes:
    try:
        return decoder.decode(block, final=not block).encode()
    except UnicodeError as error:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            around = error.object[max(0, error.start - 20) : error.end + 20]
            near = f" near {around.decode(encoding, 'replace')!r}"
        raise InputError(
            f"{source.name} is not valid {encoding} text{near}. Save it again as UTF-8, or name its "
            f"encoding, such as {remedy('encoding', 'windows-1252')}."
        ) from error


def _declared(head: bytes, given: str | None) -> str | None:
    """The encoding that a byte-order mark, the user, or the zero bytes of UTF-16 declare."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if given in (None, "utf-16"):
        even, odd = head[0::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) / 10 and min(even, odd) < max(even, odd) / 4:
            return "utf-16-le" if odd > even else "utf-16-be"
    return given


def _infer(source: Source, block: bytes) -> str:
    if _decodes(block, "utf-8"):
        return "utf-8"
    found = _HIGH_RUN.search(block)
    start = block.rfind(b"\n", 0, found.start() if found else 0) + 1
    sample = block[start : start + 2**18]
    runs = _HIGH_RUN.findall(sample)
    if sum(_decodes(run + b" ", "utf-8") for _, run, _ in runs) > len(runs) / 2:
        return "utf-8"  # damaged or mixed, which decoding then reports
    chinese = sum(_looks_chinese(*run) for run in runs)
    western = sum(len(run) <= 3 and not _NOT_WESTERN.search(run) for _, run, _ in runs)
    if chinese > len(runs) / 2 and _decodes(block, "gb18030"):
        encoding = "gb18030"
    elif western >= 0.9 * len(runs):
        encoding = "windows-1252"
    else:
        raise InputError(
            f"{source.name} is not UTF-8, UTF-16, Windows-1252 or GB18030 text. Save it as UTF-8, or name "
            f"its encoding, such as {remedy('encoding', 'shift_jis')}."
        )
    word = re.search(r"\w{0,12}[^\0-\x7f]\w{0,12}", sample.decode(encoding, "replace"))
    source.notice(
        f"{source.name} is not UTF-8 and was read as {encoding}, which gives {word[0] if word else ''!r}. "
        "If that is wrong, name the encoding with --encoding (encoding= in Python)."
    )
    return encoding


def _looks_chinese(before: bytes, run: bytes, after: bytes) -> bool:
    """Whether non-ASCII bytes are mostly everyday Chinese characters, not accents inside a word."""
    if len(run) == 2 and _WESTERN_PAIR.fullmatch(run.decode("latin-1").replace("\x80", "€")):
        return not (before or after) and b"\xa0" not in run
    if len(run) < 2 or (len(run) <= 3 and before and after):
        return False
    everyday = sum(
        0xA1 <= lead <= 0xD7 and trail >= 0xA1 for lead, trail in zip(run[::2], run[1::2], strict=False)
    )
    return 4 * everyday >= len(run)


def _decodes(block: bytes, encoding: str) -> bool:
    """Whether the block is valid. It may stop inside a character, unless the file clearly ends there."""
    try:
        codecs.getincrementaldecoder(encoding)().decode(block, final=len(block) < 2**16)
    except UnicodeDecodeError:
        return False
    return True
