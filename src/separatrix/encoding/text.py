"""Text columns as tf-idf of words, with characters and pairs of them for scripts written without spaces."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.encoding.cells import Coded, add_totals, spell
from separatrix.encoding.column import Column, LocatedFrame, Storage
from separatrix.encoding.inputs import Frame, Matrix
from separatrix.encoding.limits import MAX_WORDS
from separatrix.encoding.numeric import missing_error
from separatrix.encoding.options import EncodingOptions
from separatrix.encoding.record import Term, require
from separatrix.encoding.series import read_codes

if TYPE_CHECKING:
    import polars as pl

# Saved vocabularies depend on these patterns: a different way to split text needs a new kind of column.
_LETTER = r"[\p{L}\p{N}\p{M}_]"
_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_WORD = f"[{_LETTER}--{_SCRIPTS}]{{2,}}"
_UNSPACED = f"[{_LETTER}&&{_SCRIPTS}]"


@dataclass(frozen=True)
class Tokens:
    """The ``words`` of a column, how often each distinct text has each, and each row's text."""

    words: list[str]
    counts: Matrix
    cells: Coded

    @staticmethod
    def of(frame: Frame, position: int) -> "Tokens":
        """The tokens of one of a frame's columns."""
        if position not in frame.tokens:
            frame.tokens[position] = Tokens._split(frame.codes(position))
        tokens: Tokens = frame.tokens[position]
        return tokens

    @staticmethod
    def _split(cells: Coded) -> "Tokens":
        """Split every distinct text once. A missing cell, whose code is -1, is a last and empty text."""
        import polars as pl

        texts = [spell(value).encode(errors="replace").decode() for value in cells.values]
        frame = pl.DataFrame({"word": pl.Series(texts, dtype=pl.String).str.normalize("NFKC")})
        frame = frame.with_columns(pl.col("word").str.to_lowercase()).with_row_index("text")
        runs = _extract(frame, f"{_UNSPACED}+")
        shifted = runs.with_columns(pl.col("word").str.slice(1))
        found = pl.concat(
            [_extract(frame, _WORD), _extract(runs, "."), _extract(runs, ".."), _extract(shifted, "..")]
        )
        words = read_codes(found["word"], "text")
        shape = len(texts) + 1, len(words.values)
        counts = sp.csr_array(
            (np.ones(len(found)), (found["text"].cast(pl.Int32).to_numpy(), words.codes)), shape
        )
        return Tokens(words.values, counts, cells)


def _extract(frame: "pl.DataFrame", pattern: str) -> "pl.DataFrame":
    import polars as pl

    return frame.with_columns(pl.col("word").str.extract_all(pattern)).explode("word").drop_nulls()


@dataclass(frozen=True, eq=False)
class TextColumn(Column):
    """A column with one term for each word: its count times ``idf``, each row then scaled to length 1."""

    kind: ClassVar[str] = "text"
    storage: ClassVar[Storage] = "sparse"
    vocabulary: tuple[str, ...]
    idf: Floats

    def __post_init__(self) -> None:
        about = f"column {self.name!r}"
        require(len(set(self.vocabulary)) == len(self.vocabulary), f"{about} repeats a word")
        require(self.idf.shape == (len(self.vocabulary),), f"{about} lacks an idf for each word")
        require((np.isfinite(self.idf) & (self.idf > 0)).all(), f"{about} has an idf that is not positive")

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def terms(self) -> list[Term]:
        """One term for each word."""
        return [Term(f"{self.name}:{word}", (self.name,), "word", word) for word in self.vocabulary]

    def describe(self) -> str:
        return f"text, as tf-idf of {self.width:,} words"

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self.vocabulary)}

    def encode(self, rows: LocatedFrame) -> Matrix:
        """The rows' terms. Words outside the vocabulary are ignored."""
        cells = rows.codes(self.name)
        if rows.strict and (gaps := int((cells.codes < 0).sum())):
            raise missing_error(self.name, rows.first_row + cells.first_row(-1), gaps)
        tokens = Tokens.of(rows.frame, rows.positions[self.name])
        positions = np.array([self._positions.get(word, -1) for word in tokens.words], np.int32)
        counts = tokens.counts
        known = positions[counts.indices] >= 0
        columns = positions[counts.indices[known]]
        pointers = np.concatenate([[0], np.cumsum(known)])[counts.indptr].astype(counts.indptr.dtype)
        shape = counts.shape[0], self.width
        matrix = sp.csr_array((counts.data[known] * self.idf[columns], columns, pointers), shape)
        matrix.sort_indices()
        lengths = np.sqrt(matrix.power(2) @ np.ones(self.width))
        matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
        return matrix[tokens.cells.codes.astype(np.intp)]

    def squared_sizes(self, coefficients: Floats) -> Floats:
        """Each word counts by its part of a typical row, whose squares add up to one."""
        parts = np.exp(1 - self.idf) * self.idf**2  # the first factor is the share of rows that have the word
        return np.asarray(np.square(coefficients) * (parts / parts.sum()))


@dataclass(frozen=True)
class WordCounts:
    """The weight of all rows, and of the rows that contain each word."""

    name: str
    rows: float
    weights: dict[str, float]

    def __post_init__(self) -> None:
        if len(self.weights) > MAX_WORDS:
            raise InputError(
                f"Column {self.name!r} has more than {MAX_WORDS:,} different words, the limit. "
                "Remove identifiers, links and encoded data from the text.",
                kind="too-many-words",
                column=self.name,
            )

    @classmethod
    def of(cls, frame: Frame, position: int, weights: Floats | None) -> "WordCounts":
        """Count the words of one part of the data."""
        name, tokens = frame.names[position], Tokens.of(frame, position)
        totals = tokens.cells.totals(weights)
        containing: Any = totals @ tokens.counts.sign()
        pairs = zip(tokens.words, containing.tolist(), strict=True)
        return WordCounts(name, float(totals.sum()), {word: weight for word, weight in pairs if weight > 0})

    def __add__(self, other: "WordCounts") -> "WordCounts":
        return WordCounts(self.name, self.rows + other.rows, add_totals(self.weights, other.weights))

    def column(self, options: EncodingOptions, is_first: bool) -> TextColumn:
        """The learned column, with scikit-learn's smoothed idf."""
        if not self.weights:
            raise InputError(
                f"Text column {self.name!r} has no word of two or more letters. "
                "Leave it out, or treat it as categorical.",
                kind="no-words",
                column=self.name,
            )
        vocabulary = tuple(sorted(self.weights))
        containing = np.array([self.weights[word] for word in vocabulary])
        return TextColumn(self.name, vocabulary, np.log((1 + self.rows) / (1 + containing)) + 1)
