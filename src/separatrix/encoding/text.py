"""Text columns as tf-idf of their tokens."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, repeat
from typing import ClassVar

import numpy as np

from separatrix.blocks.sparse import csr_view
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.encoding.cells import Coded, spell_each
from separatrix.encoding.column import Column, LocatedFrame, Storage
from separatrix.encoding.inputs import Frame, Matrix
from separatrix.encoding.limits import MAX_WORDS
from separatrix.encoding.numeric import missing_error
from separatrix.encoding.options import EncodingOptions, WordOptions
from separatrix.encoding.record import Term, require
from separatrix.encoding.tokens import Tokenizer

_FRAGMENT_WEIGHT = 0.5  # a word has many runs of letters, which at full weight would drown it


def _texts(cells: Coded) -> list[str]:
    """Every distinct text. A missing cell, whose code is -1, is a last and empty one."""
    return [*spell_each(cells.values), ""]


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
    sublinear_tf: bool = False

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
            words, values = self.one_text(_texts(cells)[cells.codes[0]])
            return csr_view(values, words, np.array([0, len(words)], np.int32), self.width)
        counts = rows.frame.tokens.pop((rows.positions[self.name], self.tokenizer, self.vocabulary), None)
        if counts is None:
            tokens, counts = self.tokenizer.count(_texts(cells))
            positions = np.fromiter(map(self._positions.get, tokens, repeat(-1)), np.int32, len(tokens))
            counts = _renumbered(counts, positions, self.width)
        counts.data = self._counted(counts.data) * self.idf[counts.indices]
        squares = csr_view(np.square(counts.data), counts.indices, counts.indptr, self.width)
        counts.data /= np.repeat(np.sqrt(squares @ np.ones(self.width)), np.diff(counts.indptr))
        return counts[cells.codes.astype(np.intp)]

    def one_text(self, text: str) -> tuple[Ints, Floats]:
        """The terms that it has and their values, without the matrices that pay only for many texts."""
        counts = Counter(map(self._positions.get, self.tokenizer.tokens(text), repeat(-1)))
        counts.pop(-1, None)
        known = sorted(counts)
        words = np.array(known, np.int32)
        values = self.idf.take(words) * self._counted(np.array(list(map(counts.__getitem__, known)), float))
        values /= np.sqrt(np.square(values).cumsum()[-1:])
        return words, values

    def _counted(self, times: Floats) -> Floats:
        return 1 + np.log(times) if self.sublinear_tf else times

    def squared_sizes(self, coefficients: Floats) -> Floats:
        """Each word counts by its part of a typical row, whose squares add up to one."""
        parts = self.shares * self.idf**2
        return np.asarray(np.square(coefficients) * (parts / parts.sum()))


@dataclass(frozen=True, eq=False)
class WordCounts:
    """The weight of all rows, and the ``weights`` of the rows that contain each of the ``words``.

    ``counts`` are the same, except that a row of weight below 1 counts once, as it does for ``min_count``.
    """

    name: str
    rows: float
    words: Sequence[str]
    weights: Floats
    counts: Floats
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
        """Count the words of one part of the data. The whole is encoded next, and needs no rare ones."""
        options, cells = options or WordOptions(), frame.codes(position)
        totals = repeats = cells.totals(weights)
        if weights is not None:
            repeats = cells.totals(np.where(weights > 0, np.maximum(weights, 1), 0))
        tokenizer, is_pruned = _tokenizer(options), is_whole and options.min_count > 1
        words, counts = tokenizer.count(_texts(cells), repeats if is_pruned else None, options.min_count)
        marks = csr_view(np.ones(counts.nnz), counts.indices, counts.indptr, len(words))
        containing = totals @ marks
        rows = containing if weights is None else repeats @ marks
        found = cls(frame.names[position], float(totals.sum()), words, containing, rows, options)
        if not (is_whole and len(kept := found._vocabulary())):
            return (found if containing.all() else found._only(np.flatnonzero(containing)))._bounded()
        positions, found = np.full(len(words), -1, np.int32), found._only(kept)
        positions[kept] = np.arange(len(kept))
        frame.tokens[position, tokenizer, found.words] = _renumbered(counts, positions, len(kept))
        return found._bounded()

    def __add__(self, other: "WordCounts") -> "WordCounts":
        numbers = defaultdict(count(len(self.words)).__next__, zip(self.words, count()))
        places = np.fromiter(map(numbers.__getitem__, other.words), np.intp, len(other.words))
        weights, counts = (np.pad(own, (0, len(numbers) - len(own))) for own in (self.weights, self.counts))
        weights[places] += other.weights
        counts[places] += other.counts
        return WordCounts(
            self.name, self.rows + other.rows, list(numbers), weights, counts, self.options
        )._bounded()

    def _only(self, kept: Ints) -> "WordCounts":
        words = tuple(map(self.words.__getitem__, kept.tolist()))
        return replace(self, words=words, weights=self.weights[kept], counts=self.counts[kept])

    def _bounded(self) -> "WordCounts":
        """Under a cap, the rarest words are forgotten whenever there are too many to count."""
        if len(self.words) <= MAX_WORDS:
            return self
        if self.options.max_words is None:
            raise InputError(
                f"Column {self.name!r} has more than {MAX_WORDS:,} different words, the limit. Keep the "
                "commonest with " + option("max_words", 100_000) + ", or remove identifiers, links and "
                "encoded data from the text.",
                kind="too-many-words",
                column=self.name,
            )
        return self._only(np.array(self._commonest(max(MAX_WORDS // 2, self.options.max_words), 1), np.intp))

    def _commonest(self, most: int | None, least: int) -> list[int]:
        """Their positions. Of equally common ones, single words go before runs, and then by spelling."""
        counts, words = self.counts.round(6), self.words  # the order of the parts must not decide
        if most is None or (counts >= least).sum() <= most:
            return list(np.flatnonzero(counts >= least).tolist())
        cut = np.partition(counts, -most)[-most]
        tied = sorted(np.flatnonzero(counts == cut).tolist(), key=words.__getitem__)
        tied.sort(key=lambda at: words[at].count(" "))
        return [*np.flatnonzero(counts > cut).tolist(), *tied][:most]

    def _vocabulary(self) -> Ints:
        """The positions of the words that become terms, in their order."""
        kept = self._commonest(self.options.max_words, self.options.min_count)
        return np.array(sorted(kept, key=self.words.__getitem__), np.intp)

    def column(self, options: EncodingOptions, is_first: bool) -> TextColumn:
        """The learned column, with scikit-learn's smoothed idf."""
        if not self.words:
            raise InputError(
                f"Text column {self.name!r} has no word of two or more letters. "
                "Leave it out, or treat it as categorical.",
                kind="no-words",
                column=self.name,
            )
        kept = self._only(self._vocabulary())
        if not (vocabulary := tuple(kept.words)):
            raise InputError(
                f"No word of text column {self.name!r} is in {options.min_count:,} rows. Lower "
                + option("min_count")
                + ".",
                kind="no-words",
                column=self.name,
            )
        idf = np.log((1 + self.rows) / (1 + kept.weights)) + 1
        if options.char_ngrams:
            idf[_are_fragments(vocabulary)] *= _FRAGMENT_WEIGHT
        rules = vars(_tokenizer(options))
        return TextColumn(self.name, vocabulary, idf, **rules, sublinear_tf=bool(options.sublinear_tf))


def _tokenizer(options: WordOptions) -> Tokenizer:
    sizes = tuple(map(int, options.char_ngrams or ()))
    return Tokenizer(int(options.ngrams), sizes, bool(options.punctuation))


def _are_fragments(vocabulary: tuple[str, ...]) -> Bools:
    return np.array(["*" in word and " " not in word and word != "*" for word in vocabulary], bool)


def _renumbered(counts: Matrix, positions: Ints, width: int) -> Matrix:
    """With each token's column moved to its position, or left out where that is -1."""
    columns = positions.take(counts.indices)
    known = np.flatnonzero(columns >= 0)
    pointers = known.searchsorted(counts.indptr).astype(counts.indptr.dtype)
    matrix = csr_view(counts.data[known], columns[known].astype(pointers.dtype, copy=False), pointers, width)
    matrix.sort_indices()
    return matrix
