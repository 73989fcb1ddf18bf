"""The user's choices about how columns become terms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.encoding.limits import MAX_BUMPS, MAX_DEGREE, MAX_KNOTS, MAX_NGRAM, MAX_WORDS

# For each family of basis functions: what its number means, its default, and its range.
_SIZES = {
    "poly": ("degree", 2, 1, MAX_DEGREE),
    "rbf": ("number of bumps", 20, 1, MAX_BUMPS),
    "spline": ("number of knots", 5, 2, MAX_KNOTS),
}


@dataclass(frozen=True, kw_only=True)
class WordOptions:
    """How text becomes terms. Whatever takes ``text`` takes these too.

    Attributes
    ----------
    ngrams : the longest run of words that is a term.
    char_ngrams : the shortest and longest run of a word's letters that is a term, or None.
    punctuation : whether signs, and words of one letter, count as words.
    sublinear_tf : whether a term that a text has n times counts as 1 + ln n.
    min_count : the fewest rows that a term must be in.
    max_words : the most terms of a column, or None. Those in the most rows are kept.
    """

    ngrams: int = 1
    char_ngrams: tuple[int, ...] | None = None
    punctuation: bool = False
    sublinear_tf: bool = False
    min_count: int = 1
    max_words: int | None = None

    def __post_init__(self) -> None:
        for name, most in (("ngrams", MAX_NGRAM), ("min_count", 10**9), ("max_words", MAX_WORDS)):
            value = getattr(self, name)
            if not (_is_count(value, most) or (name == "max_words" and value is None)):
                raise InputError(option(name) + f" must be a whole number from 1 to {most:,}, not {value!r}.")
        if (sizes := self.char_ngrams) is not None:
            is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2
            if not (is_pair and _is_count(sizes[1], MAX_NGRAM) and _is_count(sizes[0], sizes[1])):
                raise InputError(
                    option("char_ngrams") + f" must be the shortest and longest run, from 1 to {MAX_NGRAM}, "
                    "as in " + option("char_ngrams", (3, 5)) + f", not {sizes!r}."
                )
        for name in ("punctuation", "sublinear_tf"):
            if (value := getattr(self, name)) not in (True, False):
                raise InputError(option(name) + f" must be True or False, not {value!r}.")

    @property
    def word_options(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        return {
            name: value for name, usual in WORD_OPTIONS.items() if (value := getattr(self, name)) != usual
        }


WORD_OPTIONS: dict[str, Any] = {field.name: field.default for field in fields(WordOptions)}
"""Their names and defaults."""


def _is_count(value: Any, most: int) -> bool:
    return isinstance(value, int | Integral) and not isinstance(value, bool) and 1 <= int(value) <= most


@dataclass(frozen=True)
class EncodingOptions(WordOptions):
    """How to encode. ``categorical`` and ``text`` hold column names or positions, ``offset`` one.

    ``reference`` says which categorical columns drop their first level: ``"none"`` for a ridge fit,
    ``"two-level"`` for a lasso, where such a column then acts as one of 0 and 1 does,
    ``"all"`` for an unpenalised one, ``"all-but-first"`` for an unpenalised one without an intercept.
    The ``unpenalised`` columns always drop it.
    ``numbers_first`` is for learning again the encoding of a model that has it.

    >>> EncodingOptions(categorical="zip").categorical
    ('zip',)
    """

    missing: str = "error"
    categorical: tuple[str | int, ...] = ()
    text: tuple[str | int, ...] = ()
    basis: str | None = None
    reference: str = "none"
    offset: Any = None
    numbers_first: bool = False
    unpenalised: tuple[str | int, ...] = ()
    negates_offset: bool = False  # given as offset={column: -1}

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.offset, dict) and list(self.offset.values()) == [-1]:
            object.__setattr__(self, "offset", next(iter(self.offset)))
            object.__setattr__(self, "negates_offset", True)
        _require_choice("missing", self.missing, ("error", "indicate", "drop"))
        _require_choice("reference", self.reference, ("none", "two-level", "all", "all-but-first"))
        for name in ("categorical", "text"):
            object.__setattr__(self, name, _column_list(name, getattr(self, name)))
        if isinstance(self.offset, bool) or not isinstance(self.offset, str | Integral | None):
            raise InputError(
                option("offset")
                + f" must be the name or position of a column of X, not a {type(self.offset).__name__}."
            )
        if self.basis is not None:
            parse_basis(self.basis)

    @property
    def chosen(self) -> dict[str, tuple[str | int, ...]]:
        """The columns that the user gave a kind, under the option that is named after it."""
        offset = _column_list("offset", self.offset)
        return {"categorical": self.categorical, "text": self.text, "offset": offset}

    @property
    def mergeable(self) -> bool:
        """Whether the encoding can be learned part by part. Knots and bumps need all rows at once."""
        return self.basis is None or parse_basis(self.basis)[0] in ("products", "poly")

    def require_mergeable(self) -> None:
        """Refuse, before any data is read, options that cannot be learned from a stream or a cluster."""
        if not self.mergeable:
            raise InputError(
                option("basis", self.basis)
                + " is placed by looking at all rows at once, so it cannot be learned "
                "from data that comes in parts. Use 'poly:3' or 'products', or fit on rows held in memory."
            )


def parse_basis(basis: object) -> tuple[str, int]:
    """Split a basis such as ``"poly:3"`` into its family and size.

    >>> parse_basis("poly:3"), parse_basis("spline")
    (('poly', 3), ('spline', 5))
    """
    family, colon, size = basis.strip().lower().partition(":") if isinstance(basis, str) else ("", "", "")
    if family == "products" and not colon:
        return family, 2
    if family not in _SIZES:
        raise InputError(
            option("basis", basis)
            + " is not known. Use 'products', 'poly:DEGREE', 'rbf:BUMPS' or 'spline:KNOTS', "
            "such as 'poly:3'."
        )
    meaning, default, least, most = _SIZES[family]
    if not colon:
        return family, default
    if not (size.strip().isdecimal() and len(size) < 20 and least <= int(size) <= most):
        raise InputError(
            "In "
            + option("basis", basis)
            + f" the {meaning} must be a whole number from {least} to {most:,}."
        )
    return family, int(size)


def _require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(option(name) + f" must be {' or '.join(map(repr, choices))}, not {value!r}.")


def _column_list(name: str, given: object) -> tuple[str | int, ...]:
    if given is None:
        return ()
    if isinstance(given, Mapping):
        raise InputError(
            option(name)
            + f" lists columns and takes no values, so {given!r} would not be honoured. Give "
            + option(name, list(given))
            + ". A reference level is the first of a pandas Categorical or Polars Enum."
        )
    items: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if any(isinstance(item, bool) or not isinstance(item, str | Integral) for item in items):
        raise InputError(option(name) + f" must list column names or positions, not {given!r}.")
    return tuple(str(item) if isinstance(item, str) else int(item) for item in items)
