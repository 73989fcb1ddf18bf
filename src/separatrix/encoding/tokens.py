"""From texts to tokens: words, runs of them, and runs of their letters.

Saved vocabularies depend on every rule here, so a different way to split text needs a new option.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, groupby, pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.blocks.sparse import csr_view
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.encoding.cells import Coded
from separatrix.encoding.inputs import Matrix
from separatrix.encoding.spans import factorised, letters_of, numbered_spans

# The only letters in these ranges are Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese.
_UNSPACED = (
    "[\u0e01-\u109d\u1780-\u17f9\u3005\u3007-\u3029\u3038-\u303b\u3041-\u3096\u309d-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\ua9e0-\ua9fe\uaa60-\uaa7f\uf900-\ufad9\uff66-\uff6f\uff71-\uff9d\U000116d0-\U000116e3"
    "\U00016fe3\U00016ff0\U00016ff1\U0001aff0-\U0001b167\U00020000-\U000323af]"
)
_FIRST_UNSPACED = "\u0e01"
_SIGN = r"[^\s\x00-\x1f\x7f-\x9f]"
_GAP, _PUNCTUATION, _LETTER, _UNSPACED_LETTER = range(4)
_WORTH_ARRAYS = 100  # texts
_CHARACTERS_AT_ONCE = 1 << 22


class Counted(NamedTuple):
    """Distinct ``tokens``, and how often each text has each."""

    tokens: list[str]
    counts: Matrix


@dataclass(frozen=True)
class Tokenizer:
    """How a text is split. A ``*`` stands for the rest of a word.

    >>> Tokenizer(ngrams=2, punctuation=True).tokens("Pay 5!")
    ['pay', '5', '!', 'pay 5', '5 !']
    >>> Tokenizer(char_ngrams=(3, 3)).tokens("Prize")
    ['prize', 'pr*', '*pri*', '*riz*', '*ize*', '*ze']
    """

    ngrams: int = 1
    char_ngrams: tuple[int, ...] = ()
    punctuation: bool = False

    def tokens(self, text: str) -> list[str]:
        """The tokens of one text, with repeats."""
        units = self._units(text)
        is_plain = text.isascii()
        runs = [units] if is_plain else [list(run) for skip, run in groupby(units, _is_unspaced) if not skip]
        tokens = list(chain.from_iterable(runs))
        for size in range(2, self.ngrams + 1):
            for run in runs:
                tokens += map(" ".join, zip(*(run[at:] for at in range(size)), strict=False))
        if self.char_ngrams or not is_plain:
            tokens += chain.from_iterable(map(self._pieces, units))
        return tokens

    def count(self, texts: list[str], repeats: Floats | None = None, least: int = 1) -> Counted:
        """The ``tokens`` of many texts. Each distinct one is spelled once, and the rest is arithmetic.

        Given each text's ``repeats``, runs of words that occur fewer than ``least`` times are left out.
        """
        units, owners = self._coded_units(texts)
        codes, names = units.codes.astype(np.int64), units.values
        is_spaced = np.ones(len(names), bool)
        if max(names, default="") >= _FIRST_UNSPACED:
            is_spaced = ~np.fromiter(map(_is_unspaced, names), bool, len(names))
        counts = _tallied(owners, codes, len(texts), len(names))
        parts = [Counted(names, counts)]
        if not is_spaced.all():
            parts = [Counted([names[at] for at in np.flatnonzero(is_spaced).tolist()], counts[:, is_spaced])]
        joins = np.append((owners[1:] == owners[:-1]) & is_spaced[codes[1:]], False)
        starts = np.flatnonzero(is_spaced[codes])
        shorter: Ints = codes[starts]
        spelled = names
        for size in range(2, self.ngrams + 1):
            goes_on = joins[starts + size - 2]
            starts = starts[goes_on]
            keys = shorter[goes_on] * len(names) + codes[starts + size - 1]
            distinct, shorter = factorised(keys)
            if repeats is not None:
                is_common = np.bincount(shorter, repeats[owners[starts]]).round(6) >= least
                starts, distinct = starts[is_kept := is_common[shorter]], distinct[is_common]
                shorter = (is_common.cumsum() - 1)[shorter[is_kept]]
            heads, tails = (part.tolist() for part in np.divmod(distinct, max(len(names), 1)))
            spelled = [f"{spelled[head]} {names[tail]}" for head, tail in zip(heads, tails, strict=True)]
            parts.append(Counted(spelled, _tallied(owners[starts], shorter, len(texts), len(spelled))))
        if self.char_ngrams or not is_spaced.all():
            pieces, words = _coded(map(self._pieces, names))
            by_word = _tallied(words, pieces.codes, len(names), len(pieces.values))
            parts.append(Counted(pieces.values, counts @ by_word))
        if len(parts) == 1:
            return parts[0]
        tokens = list(chain.from_iterable(part.tokens for part in parts))
        return Counted(tokens, sp.hstack([part.counts for part in parts], format="csr"))

    def _units(self, text: str) -> list[str]:
        """Words, signs, and whole runs of a script without spaces, in order."""
        return _pattern(self.punctuation, text.isascii()).findall(_normal(text))

    def _coded_units(self, texts: list[str]) -> tuple[Coded, Ints]:
        """The ``_units`` of all texts, and the text of each."""
        if len(texts) < _WORTH_ARRAYS:
            return _coded(map(self._units, texts))
        normal = list(map(_normal, texts))
        ends = np.cumsum(np.fromiter(map(len, normal), np.int64, len(normal)) + 1)
        cuts = [0, *(np.flatnonzero(np.diff(ends // _CHARACTERS_AT_ONCE)) + 1).tolist(), len(texts)]
        numbers: dict[str, int] = defaultdict(count().__next__)
        codes, lengths = [], []
        for first, stop in pairwise(cuts):
            joined = "\n".join(normal[first:stop])
            letters, alphabet = letters_of(joined)
            starts, sizes = self._spans(np.array(list(map(_kind, alphabet)), np.uint8).take(letters))
            codes.append(numbered_spans(joined, letters, starts, sizes, numbers))
            offset = ends[first - 1] if first else 0
            lengths.append(np.diff(starts.searchsorted(ends[first:stop] - offset), prepend=0))
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), np.concatenate(lengths))
        return Coded(list(numbers), np.concatenate(codes)), owners

    def _spans(self, kinds: Array) -> tuple[Ints, Ints]:
        """Where each unit starts and how long it is, from the ``_kind`` of each character."""
        is_edge = np.ones(len(kinds) + 1, bool)
        is_edge[1:-1] = (kinds[1:] != kinds[:-1]) | (kinds[1:] == _PUNCTUATION)
        is_used = kinds != _GAP if self.punctuation else kinds > _PUNCTUATION
        starts = np.flatnonzero(is_edge[:-1] & is_used)
        sizes = np.flatnonzero(is_edge[1:] & is_used) + 1 - starts
        if self.punctuation:
            return starts, sizes
        is_kept = (sizes > 1) | (kinds[starts] == _UNSPACED_LETTER)
        return starts[is_kept], sizes[is_kept]

    def _pieces(self, unit: str) -> list[str]:
        """Of a run without spaces, its characters and their pairs. Of a word, runs with its ends counted."""
        if _is_unspaced(unit):
            return [*unit, *map(str.__add__, unit, unit[1:])]
        if not self.char_ngrams or len(unit) < 2:
            return []
        pieces = []
        for size in range(self.char_ngrams[0], min(self.char_ngrams[1], len(unit) + 1) + 1):
            inside = [f"*{unit[at : at + size]}*" for at in range(len(unit) - size + 1)]
            pieces += [unit[: size - 1] + "*", *inside, "*" + unit[1 - size :]] if size > 1 else inside
        return pieces


@cache
def _pattern(punctuation: bool, is_ascii: bool) -> re.Pattern[str]:
    if is_ascii:
        return re.compile(r"\w+|[!-~]" if punctuation else r"\w\w+", re.ASCII)
    points = map(chr, chain(range(0x300, 0x1F000), range(0xE0100, 0xE01F0)))
    letter = rf"[\w{''.join(point for point in points if unicodedata.category(point)[0] == 'M')}]"
    spaced, unspaced = f"(?:(?!{_UNSPACED}){letter})", f"(?:(?={_UNSPACED}){letter})"
    return re.compile(f"{spaced}+|{unspaced}+|{_SIGN}" if punctuation else f"{spaced}{{2,}}|{unspaced}+")


@cache
def _kind(character: str) -> int:
    """What ``_pattern`` takes it for."""
    if re.match(r"\w", character) or unicodedata.category(character)[0] == "M":
        return _UNSPACED_LETTER if re.match(_UNSPACED, character) else _LETTER
    return _PUNCTUATION if re.match(_SIGN, character) else _GAP


def _is_unspaced(unit: str) -> bool:
    return (
        unit >= _FIRST_UNSPACED
        and bool(re.match(_UNSPACED, unit))
        and unicodedata.category(unit[0])[0] not in "PS"
    )


def _normal(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).lower()


def _coded(lists: Iterable[list[str]]) -> tuple[Coded, Ints]:
    """The items of all the lists, and the list of each."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    codes: list[int] = []
    lengths = []
    for items in lists:
        codes += map(numbers.__getitem__, items)
        lengths.append(len(items))
    owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return Coded(list(numbers), np.array(codes, np.int32)), owners


def _tallied(rows: Ints, columns: Ints, height: int, width: int) -> Matrix:
    """How often each pair occurs. One sort of integers takes a third of SciPy's time."""
    cells = np.sort(rows.astype(np.int64) << 32 | columns)
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    cells, index_type = cells[firsts], np.int32 if len(firsts) < 2**31 else np.int64
    pointers = cells.searchsorted(np.arange(height + 1) << 32).astype(index_type)
    counts = np.diff(firsts, append=len(rows)).astype(np.float64)
    return csr_view(counts, (cells & 0xFFFFFFFF).astype(index_type), pointers, width)
