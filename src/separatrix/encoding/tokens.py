"""From texts to tokens: words, runs of them, and runs of their letters.

Saved vocabularies depend on every rule here, so a different way to split text needs a new option.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, groupby
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Floats, Ints
from separatrix.core.threads import is_forked
from separatrix.encoding.cells import Coded
from separatrix.encoding.inputs import Matrix
from separatrix.encoding.series import read_codes

# The only letters in these ranges are Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese.
_UNSPACED = (
    "[\u0e01-\u109d\u1780-\u17f9\u3005\u3007-\u3029\u3038-\u303b\u3041-\u3096\u309d-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\ua9e0-\ua9fe\uaa60-\uaa7f\uf900-\ufad9\uff66-\uff6f\uff71-\uff9d\U000116d0-\U000116e3"
    "\U00016fe3\U00016ff0\U00016ff1\U0001aff0-\U0001b167\U00020000-\U000323af]"
)
_SIGN = r"[^\s\x00-\x1f\x7f-\x9f]"
_WORTH_POLARS = 500  # texts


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
        is_spaced = ~np.fromiter(map(_is_unspaced, names), bool, len(names))
        counts = _tallied(owners, codes, len(texts), len(names))
        parts = [Counted(names, counts)]
        if not is_spaced.all():
            parts = [Counted([names[at] for at in np.flatnonzero(is_spaced).tolist()], counts[:, is_spaced])]
        joins = np.append((owners[1:] == owners[:-1]) & is_spaced[codes[1:]], False)
        starts = np.flatnonzero(is_spaced[codes])
        shorter, spelled = codes[starts], names
        for size in range(2, self.ngrams + 1):
            goes_on = joins[starts + size - 2]
            starts = starts[goes_on]
            keys = shorter[goes_on] * len(names) + codes[starts + size - 1]
            distinct, shorter = np.unique(keys, return_inverse=True)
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
        if text.isascii():
            return _pattern(self.punctuation, True).findall(text.lower())
        return _pattern(self.punctuation, False).findall(unicodedata.normalize("NFKC", _valid(text)).lower())

    def _coded_units(self, texts: list[str]) -> tuple[Coded, Ints]:
        """The ``_units`` of all texts, and the text of each."""
        if len(texts) < _WORTH_POLARS or is_forked():
            return _coded(map(self._units, texts))
        import polars as pl

        if all(map(str.isascii, texts)):
            pattern = f"(?-u){_pattern(self.punctuation, True).pattern}"
            found = pl.Series(list(map(str.lower, texts)), dtype=pl.String).str.extract_all(pattern)
        else:
            letter = r"[\p{L}\p{N}\p{M}_]"
            pattern = _either(f"[{letter}--{_UNSPACED}]", f"[{letter}&&{_UNSPACED}]", self.punctuation)
            normal = pl.Series(list(map(_valid, texts)), dtype=pl.String).str.normalize("NFKC")
            found = normal.str.to_lowercase().str.extract_all(pattern)
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), found.list.len().to_numpy())
        return read_codes(found.explode().drop_nulls(), "text"), owners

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


def _either(spaced: str, unspaced: str, punctuation: bool) -> str:
    return f"{spaced}+|{unspaced}+|{_SIGN}" if punctuation else f"{spaced}{{2,}}|{unspaced}+"


@cache
def _pattern(punctuation: bool, is_ascii: bool) -> re.Pattern[str]:
    if is_ascii:
        return re.compile(r"\w+|[!-~]" if punctuation else r"\w\w+", re.ASCII)
    points = map(chr, chain(range(0x300, 0x1F000), range(0xE0100, 0xE01F0)))
    letter = rf"[\w{''.join(point for point in points if unicodedata.category(point)[0] == 'M')}]"
    return re.compile(_either(f"(?:(?!{_UNSPACED}){letter})", f"(?:(?={_UNSPACED}){letter})", punctuation))


def _is_unspaced(unit: str) -> bool:
    return (
        unit >= "\u0e01" and bool(re.match(_UNSPACED, unit)) and unicodedata.category(unit[0])[0] not in "PS"
    )


def _valid(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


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


def _tallied(rows: Ints, columns: Ints, *shape: int) -> Matrix:
    return sp.csr_array((np.ones(len(rows)), (rows, columns.astype(np.int32, copy=False))), shape)
