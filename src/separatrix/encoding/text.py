"""Text columns as tf-idf of their tokens."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, repeat
from typing import ClassVar

import numpy as np

from separatrix.blocks.sparse import csr_view
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.encoding.cells import Coded, add_totals, spell
from separatrix.encoding.column import Column, LocatedFrame, Storage
from separatrix.encoding.inputs import Frame, Matrix
from separatrix.encoding.limits import MAX_WORDS
from separatrix.encoding.numeric import missing_error
from separatrix.encoding.options import EncodingOptions, WordOptions
from separatrix.encoding.record import Term, require
from separatrix.encoding.tokens import Counted, Tokenizer

_FRAGMENT_WEIGHT = 0.5  # a word has many runs of letters, which at full weight would drown it


def _texts(cells: Coded) -> list[str]:
    """Every distinct text. A missing cell, whose code is -1, is a last and empty one."""
    return [*(value if type(value) is str else spell(value) for value in cells.values), ""]


@dataclass(frozen=True, eq=False)
class TextColumn(Column):
    """A column with one term for each word: its count times ``idf``, each row then scaled to length 1."""

    kind: ClassVar[str] = "text"
    storage: ClassVar[Storage] = "sparse"
    vocabulary: tuple[str, ...]
    idf: Floats
    ngrams: int = 1
    char_ngrams: tuple[int, ...] = ()
    punctuation: bool = False

    def __post_init__(self) -> None:
        WordOptions(ngrams=self.ngrams, char_ngrams=self.char_ngrams or None)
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
        extras = ["signs"] * self.punctuation + [f"runs of up to {self.ngrams}"] * (self.ngrams > 1)
        extras += ["parts of words"] * bool(self.char_ngrams)
        among = f" (with {', '.join(extras)})" if extras else ""
        return f"text, as tf-idf of {self.width:,} words{among}"

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """How its texts are split."""
        return Tokenizer(self.ngrams, self.char_ngrams, self.punctuation)

    @cached_property
    def is_fragment(self) -> Bools:
        """Which terms are runs of a word's letters."""
        return _are_fragments(self.vocabulary) if self.char_ngrams else np.zeros(self.width, bool)

    @cached_property
    def shares(self) -> Floats:
        """About what share of the training rows have each term."""
        return np.asarray(np.exp(1 - self.idf / np.where(self.is_fragment, _FRAGMENT_WEIGHT, 1)))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self.vocabulary)}

    def encode(self, rows: LocatedFrame) -> Matrix:
        """The rows' terms. Words outside the vocabulary are ignored."""
        cells = rows.codes(self.name)
        if rows.strict and (gaps := int((cells.codes < 0).sum())):
            raise missing_error(self.name, rows.first_row + cells.first_row(-1), gaps)
        if rows.frame.shape[0] == 1:
            return self._encode_one(spell(cells.values[cells.codes[0]]) if cells.codes[0] >= 0 else "")
        learned = rows.frame.tokens.pop((rows.positions[self.name], self.tokenizer), None)
        tokens, counts = learned or self.tokenizer.count(_texts(cells))
        positions = self._find(tokens)[counts.indices]
        known = positions >= 0
        pointers = np.concatenate([[0], np.cumsum(known)])[counts.indptr].astype(counts.indptr.dtype)
        columns = positions[known].astype(pointers.dtype, copy=False)
        matrix = csr_view(counts.data[known] * self.idf[columns], columns, pointers, self.width)
        matrix.sort_indices()
        lengths = np.sqrt(matrix.power(2) @ np.ones(self.width))
        matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
        return matrix[cells.codes.astype(np.intp)]

    def _find(self, tokens: list[str]) -> Ints:
        return np.fromiter(map(self._positions.get, tokens, repeat(-1)), np.int32, len(tokens))

    def _encode_one(self, text: str) -> Matrix:
        """The same numbers, without the matrices that pay only for many texts."""
        counts = Counter(map(self._positions.get, self.tokenizer.tokens(text), repeat(-1)))
        counts.pop(-1, None)
        known = sorted(counts)
        columns = np.array(known, np.int32)
        values = self.idf[columns] * list(map(counts.__getitem__, known))
        values /= np.sqrt(np.square(values).cumsum()[-1:])
        return csr_view(values, columns, np.array([0, len(known)], np.int32), self.width)

    def squared_sizes(self, coefficients: Floats) -> Floats:
        """Each word counts by its part of a typical row, whose squares add up to one."""
        parts = self.shares * self.idf**2
        return np.asarray(np.square(coefficients) * (parts / parts.sum()))


@dataclass(frozen=True)
class WordCounts:
    """The weight of all rows, and of the rows that contain each word.

    Towards ``min_count`` a row of weight below 1 counts once: ``shortfalls`` is what such rows lack.
    """

    name: str
    rows: float
    weights: dict[str, float]
    shortfalls: dict[str, float]
    options: WordOptions

    @classmethod
    def of(
        cls,
        frame: Frame,
        position: int,
        weights: Floats | None,
        options: WordOptions | None = None,
        *,
        is_whole: bool = False,
    ) -> "WordCounts":
        """Count the words of one part of the data. The whole is encoded next, and needs no rare runs."""
        options, cells, repeats, shortfalls = options or WordOptions(), frame.codes(position), None, {}
        if is_whole and options.min_count > 1:
            repeats = cells.totals(None if weights is None else np.maximum(weights, 1))
        counted = (tokenizer := _tokenizer(options)).count(_texts(cells), repeats, options.min_count)
        if is_whole:
            frame.tokens[position, tokenizer] = counted
        if weights is not None and (options.min_count > 1 or options.max_words):
            shortfalls = _containing(counted, cells, np.where(weights > 0, np.maximum(1 - weights, 0), 0))
        rows = float(cells.totals(weights).sum())
        found = cls(frame.names[position], rows, _containing(counted, cells, weights), shortfalls, options)
        return found._bounded()

    def __add__(self, other: "WordCounts") -> "WordCounts":
        weights = add_totals(self.weights, other.weights)
        shortfalls = add_totals(self.shortfalls, other.shortfalls)
        return replace(self, rows=self.rows + other.rows, weights=weights, shortfalls=shortfalls)._bounded()

    def _bounded(self) -> "WordCounts":
        """Under a cap, the rarest words are forgotten whenever there are too many to count."""
        if len(self.weights) <= MAX_WORDS:
            return self
        if self.options.max_words is None:
            raise InputError(
                f"Column {self.name!r} has more than {MAX_WORDS:,} different words, the limit. Keep the "
                "commonest with " + option("max_words", 100_000) + ", or remove identifiers, links and "
                "encoded data from the text.",
                kind="too-many-words",
                column=self.name,
            )
        kept = self._commonest(max(MAX_WORDS // 2, self.options.max_words), 1)
        shortfalls = {word: self.shortfalls[word] for word in kept if word in self.shortfalls}
        return replace(self, weights={word: self.weights[word] for word in kept}, shortfalls=shortfalls)

    def _commonest(self, most: int | None, least: int) -> list[str]:
        """Of equally common ones, single words go before runs of words, and then by their spelling."""
        words, counts = list(self.weights), np.fromiter(self.weights.values(), float)
        if self.shortfalls:
            counts += np.fromiter(map(self.shortfalls.get, words, repeat(0.0)), float)
        counts = counts.round(6)  # the order in which parts were added must not decide
        if most is None or (counts >= least).sum() <= most:
            return words if least == 1 else list(compress(words, (counts >= least).tolist()))
        cut = np.partition(counts, -most)[-most]
        tied = sorted(sorted(compress(words, (counts == cut).tolist())), key=lambda word: word.count(" "))
        return [*compress(words, (counts > cut).tolist()), *tied][:most]

    def column(self, options: EncodingOptions, is_first: bool) -> TextColumn:
        """The learned column, with scikit-learn's smoothed idf."""
        if not self.weights:
            raise InputError(
                f"Text column {self.name!r} has no word of two or more letters. "
                "Leave it out, or treat it as categorical.",
                kind="no-words",
                column=self.name,
            )
        if not (vocabulary := tuple(sorted(self._commonest(options.max_words, options.min_count)))):
            raise InputError(
                f"No word of text column {self.name!r} is in {options.min_count:,} rows. Lower "
                + option("min_count")
                + ".",
                kind="no-words",
                column=self.name,
            )
        containing = np.fromiter(map(self.weights.__getitem__, vocabulary), float)
        idf = np.log((1 + self.rows) / (1 + containing)) + 1
        if options.char_ngrams:
            idf[_are_fragments(vocabulary)] *= _FRAGMENT_WEIGHT
        return TextColumn(self.name, vocabulary, idf, **vars(_tokenizer(options)))


def _tokenizer(options: WordOptions) -> Tokenizer:
    sizes = tuple(map(int, options.char_ngrams or ()))
    return Tokenizer(int(options.ngrams), sizes, bool(options.punctuation))


def _are_fragments(vocabulary: tuple[str, ...]) -> Bools:
    return np.array(["*" in word and " " not in word and word != "*" for word in vocabulary], bool)


def _containing(counted: Counted, cells: Coded, weights: Floats | None) -> dict[str, float]:
    totals = cells.totals(weights) @ counted.counts.sign()
    return dict(compress(zip(counted.tokens, totals.tolist(), strict=True), (totals > 0).tolist()))
