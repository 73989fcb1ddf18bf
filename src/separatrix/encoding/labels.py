"""The target: from labels of any type to sorted classes and integer codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import either, option, row
from separatrix.core.spelling import listing, nearest
from separatrix.encoding.cells import CellTypeError, Coded, add_totals, one_of_each_type, spell, unit_of
from separatrix.encoding.inputs import as_array, refuse_lazy
from separatrix.encoding.limits import MAX_CLASSES, MAX_THIN_CLASSES
from separatrix.encoding.matching import Spellings, warn_respelled
from separatrix.encoding.series import is_from, read_codes
from separatrix.encoding.weights import EVERY_WEIGHT

# Whole numbers within this range are coded by a table, with no sort.
_NARROW = 1 << 16
_Y = option("y")


class UnknownLabelsError(InputError):
    """Labels that the model never saw. ``nearest`` maps each to the closest class, where one is close."""

    unknown: list[Any]
    nearest: dict[Any, Any]
    classes: list[Any]

    @classmethod
    def of(cls, unknown: list[Any], nearest: dict[Any, Any], classes: list[Any]) -> "UnknownLabelsError":
        """The error with its words."""
        hints = "".join(f" The nearest to {a!r} is {b!r}." for a, b in list(nearest.items())[:8])
        error = cls(
            f"The labels {listing(unknown)} are not among the model's classes, {listing(classes)}."
            f"{hints} Map them to those classes, or leave their rows out.",
            kind="unknown-labels",
        )
        error.unknown, error.nearest, error.classes = unknown, nearest, classes
        return error


@dataclass(frozen=True)
class LabelCounts:
    """The weight of each label in some rows. Counts of the parts add up to those of the whole.

    >>> counts = count_labels(["b", "b"], None) + count_labels(["a"], None)
    >>> counts.classes().tolist(), counts.totals().tolist()
    (['a', 'b'], [1.0, 2.0])
    """

    rows: int
    weights: dict[Any, float]
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        if len(self.weights) > MAX_CLASSES:
            raise InputError(
                _Y
                + f" has more than {MAX_CLASSES:,} classes, the limit. If it is a continuous quantity or an "
                "identifier, choose another target, or group its values into classes."
            )

    def __add__(self, other: "LabelCounts") -> "LabelCounts":
        parts = [part for part in (self, other) if part.weights] or [self]
        examples = [next(iter(part.weights), None) for part in parts]
        if isinstance(examples[0], str) != isinstance(examples[-1], str):
            raise InputError(
                _Y + f" mixes text and numbers: one part of the data has {examples[0]!r} and another "
                f"{examples[-1]!r}. Give the target one type in every part."
            )
        dtype = np.result_type(*(part.dtype for part in parts))
        return LabelCounts(self.rows + other.rows, add_totals(self.weights, other.weights), dtype)

    def classes(self) -> Array:
        """The sorted labels that have weight, of which there must be two or more."""
        if not self.rows:
            raise InputError(_Y + " has no rows: found 0 sample(s) while a minimum of 1 is required.")
        if not self.weights:
            raise InputError(
                EVERY_WEIGHT + " is zero, so no class is left. Give some rows a positive weight."
            )
        if len(self.weights) == 1:
            raise InputError(
                _Y + f" has only one class, {next(iter(self.weights))!r}, among the rows that have weight. "
                "A classifier needs rows of at least 2 classes.",
                kind="one-class",
            )
        if len(self.weights) > max(20, self.rows / 2):
            found = _Y + f" has {len(self.weights):,} classes in {self.rows:,} rows"
            if len(self.weights) > MAX_THIN_CLASSES:
                raise InputError(
                    found
                    + ", as a quantity or an identifier has. Choose another target, or group its values "
                    "into classes.",
                    kind="many-classes",
                )
            warn(
                found + ". If it is a quantity or an identifier, it is not a target for a classifier.",
                kind="many-classes",
            )
        return np.array(sorted(self.weights), self.dtype)

    def totals(self) -> Floats:
        """The weight of each class, in their order."""
        return np.array([self.weights[label] for label in sorted(self.weights)])


def count_labels(y: Any, weights: Floats | None, first_row: int = 0) -> LabelCounts:
    """Count the labels of one part of the data, which may have one class or no rows."""
    cells, dtype = _read_target(y, weights, first_row)
    return _counts(cells, cells.totals(weights), dtype, first_row)


def encode_labels(y: Any, weights: Floats | None) -> tuple[Array, Ints]:
    """The sorted classes, and each row's position among them. A class of no weight is left out.

    >>> encode_labels([1, -1, 1], None)
    (array([-1,  1]), array([1, 0, 1], dtype=int32))
    """
    cells, dtype = _read_target(y, weights, 0)
    # Only presence matters here, and without weights every value that was found is present.
    totals = np.ones(len(cells.values) + 1) if weights is None else cells.totals(weights)
    classes = _counts(cells, totals, dtype, 0).classes()
    positions = {label: position for position, label in enumerate(classes.tolist())}
    return classes, _recode(cells, [positions.get(label, 0) for label in cells.values])


def match_labels(y: Any, classes: Array, weights: Floats | None = None, first_row: int = 0) -> Ints:
    """Each label's position among a model's classes. Rows of no weight may have any label, and get 0.

    >>> match_labels(["1", "0"], np.array([0, 1]))
    array([1, 0], dtype=int32)
    """
    cells, _ = _read_target(y, weights, first_row)
    known = classes.tolist()
    exact = {label: position for position, label in enumerate(known)}
    spellings = Spellings([spell(label) for label in known])
    counted = np.ones(len(cells.values)) if weights is None else cells.totals(weights)
    positions, unknown, respelled = [], [], []
    for label, weight in zip(cells.values, counted, strict=False):
        position, same = (exact[label], True) if label in exact else spellings.find(label)
        positions.append(position or 0)
        if weight and position is None:
            unknown.append(label)
        elif weight and position is not None and not same:
            respelled.append((label, known[position]))
    if unknown:
        unknown.sort(key=spell)
        by_text = dict(zip(spellings.known, known, strict=True))
        close = {label: by_text[text] for label in unknown[:100] for text in nearest(spell(label), by_text)}
        raise UnknownLabelsError.of(unknown, close, known)
    warn_respelled("Labels", respelled)
    return _recode(cells, positions)


def _counts(cells: Coded, totals: Floats, dtype: np.dtype[Any] | None, first_row: int) -> LabelCounts:
    natural = _require_class_labels(cells, first_row)
    weights = {label: total for label, total in zip(cells.values, totals.tolist(), strict=False) if total > 0}
    return LabelCounts(len(cells.codes), weights, natural if dtype is None else dtype)


def _recode(cells: Coded, positions: list[int]) -> Ints:
    if positions == list(range(len(positions))):
        return cells.codes.astype(np.int32, copy=False)
    return np.array(positions, np.int32).take(cells.codes)


def _read_target(y: Any, weights: Floats | None, first_row: int) -> tuple[Coded, np.dtype[Any] | None]:
    """The labels that occur in y, with no missing cell, and their NumPy type if y has one."""
    series = _one_column(y)
    if weights is not None and len(weights) != len(series):
        raise InputError(
            _Y
            + f" has {len(series):,} rows but "
            + option("sample_weight")
            + f" has {len(weights):,}. Give one weight a row."
        )
    dtype = series.dtype if isinstance(series, np.ndarray) and series.dtype.kind in "biufU" else None
    cells = _narrow_integers(series) if dtype is not None and dtype.kind != "U" and len(series) else None
    if cells is None:
        if isinstance(next(iter(series), None), list | set):
            raise CellTypeError(
                _Y + " holds several labels a row. For a multi-label model, put the estimator in OneVsRest.",
                kind="wrong-type",
            )
        cells = read_codes(series, _Y).used()
        if gaps := int((cells.codes < 0).sum()):
            more = f" and {gaps - 1:,} more" if gaps > 1 else ""
            raise InputError(
                _Y
                + " has a missing label (NaN or null) in "
                + row(first_row + cells.first_row(-1))
                + f"{more}. "
                "Leave out the rows that have no label.",
                kind="missing-label",
            )
    if isinstance(y, list | tuple) and cells.values and all(isinstance(label, str) for label in cells.values):
        dtype = np.dtype(f"U{max(map(len, cells.values))}")
    return cells, dtype


def _require_class_labels(cells: Coded, first_row: int) -> np.dtype[Any]:
    """Refuse labels other than text, booleans and whole numbers, and give the NumPy type that holds them."""

    def place(code: int) -> str:
        return f"{cells.values[code]!r} in " + row(first_row + cells.first_row(code))

    examples = one_of_each_type(cells.values)
    if [type(label) for label in examples] == [int]:
        return np.dtype(np.int64 if max(map(abs, cells.values)) < 2**63 else object)
    if all(isinstance(label, str) for label in examples):
        return np.dtype(object)
    for code, label in enumerate(cells.values):
        if not isinstance(label, str) and unit_of(label) not in ("number", "boolean"):
            raise InputError(
                "Unknown label type: "
                + _Y
                + " has "
                + place(code)
                + ". Convert the labels to text or integers."
            )
        if isinstance(label, str) != isinstance(cells.values[0], str):
            raise InputError(
                "Unknown label type: "
                + _Y
                + " mixes text and numbers, with "
                + place(0)
                + " and "
                + place(code)
                + ". "
                "Convert all labels to one type."
            )
        if not isinstance(label, str | int) and not float(label).is_integer():
            remedy = "Group the values into classes, or convert them to text if they are classes already."
            if all(isinstance(value, float | int) and 0 <= value <= 1 for value in cells.values):
                remedy = (
                    "For shares of successes, give the number of trials as the weights of a formula: "
                    + either(
                        'glm("share ~ .", data, weights="trials").',
                        "separatrix glm FILE 'share ~ .' --weights trials.",
                    )
                )
            raise InputError(
                "Unknown label type: continuous. "
                + _Y
                + " has "
                + place(code)
                + ", but a classifier needs classes. "
                + remedy,
                kind="continuous-target",
            )
    if all(isinstance(label, bool) for label in examples):
        return np.dtype(bool)
    if not all(isinstance(label, int) for label in examples):
        return np.dtype(np.float64)
    return np.dtype(np.int64 if max(map(abs, cells.values)) < 2**63 else object)


def _one_column(y: Any) -> Any:
    """y as a one-dimensional array, or as a series where that is quicker to code or keeps its type."""
    if type(y) is np.ndarray and y.ndim == 1:
        return y
    if y is None:
        raise InputError(
            "A classifier requires y to be passed, but the target y is None. Pass one label a row."
        )
    refuse_lazy(y, "y")
    if sp.issparse(y):
        raise InputError("y is sparse, but y should be a 1d array with one label a row. Pass a dense one.")
    if is_from("polars", y, "LazyFrame"):
        y = y.collect()
    if is_from("pandas", y, "DataFrame") or is_from("polars", y, "DataFrame"):
        _require_single_column(y.shape)
        y = y.iloc[:, 0] if hasattr(y, "iloc") else y.to_series()
    if is_from("pandas", y, "Series"):
        return y.to_numpy() if isinstance(y.dtype, np.dtype) and y.dtype.kind in "biuf" else y
    if is_from("polars", y, "Series"):
        plain = y.dtype.is_float() or y.dtype.to_python() is bool or y.dtype.is_integer()
        return y.to_numpy() if plain and not y.null_count() and "128" not in str(y.dtype) else y
    array = as_array(y, "y")
    if array.ndim != 1:
        _require_single_column(array.shape)
    return array.reshape(-1)


def _require_single_column(shape: tuple[int, ...]) -> None:
    if shape[1:] != (1,):
        raise InputError(
            f"y should be a 1d array with one label a row, got shape {shape}. "
            "For one-hot rows, pass y.argmax(1); for several labels a row, use OneVsRest."
        )
    from sklearn.exceptions import DataConversionWarning

    warn(
        "A column-vector y was passed when a 1d array was expected. Its one column was used.",
        DataConversionWarning,
    )


def _narrow_integers(y: Array) -> Coded | None:
    low, high = y.min().item(), y.max().item()
    if not (-(2**30) < low <= high < 2**30 and high - low < _NARROW):
        return None
    codes = y.astype(np.int32)
    if y.dtype.kind == "f" and not np.array_equal(codes, y):
        return None
    if low:
        codes -= int(low)
    if (size := int(high - low) + 1) == 2:
        return Coded([low, high], codes)
    present = np.bincount(codes[:: len(y) // 4096 + 1], minlength=size) > 0
    present[[0, -1]] = True
    if not present.all():
        present[codes] = True
    if not present.all():
        codes = (np.cumsum(present, dtype=np.int32) - 1).take(codes)
    return Coded((np.flatnonzero(present) + int(low)).astype(y.dtype).tolist(), codes)
