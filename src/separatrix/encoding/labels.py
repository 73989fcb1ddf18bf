"""The target: from labels of any type to sorted classes and integer codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import option
from separatrix.core.spelling import listing, nearest
from separatrix.encoding.cells import Coded, add_totals, spell
from separatrix.encoding.limits import MAX_CLASSES
from separatrix.encoding.matching import Spellings, warn_respelled
from separatrix.encoding.target import read_target, require_class_labels
from separatrix.encoding.weights import EVERY_WEIGHT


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
                option("y")
                + f" has more than {MAX_CLASSES:,} classes, the limit. If it is a continuous quantity or an "
                "identifier, choose another target, or group its values into classes."
            )

    def __add__(self, other: "LabelCounts") -> "LabelCounts":
        parts = [part for part in (self, other) if part.weights] or [self]
        examples = [next(iter(part.weights), None) for part in parts]
        if isinstance(examples[0], str) != isinstance(examples[-1], str):
            raise InputError(
                option("y")
                + f" mixes text and numbers: one part of the data has {examples[0]!r} and another "
                f"{examples[-1]!r}. Give the target one type in every part."
            )
        dtype = np.result_type(*(part.dtype for part in parts))
        return LabelCounts(self.rows + other.rows, add_totals(self.weights, other.weights), dtype)

    def classes(self) -> Array:
        """The sorted labels that have weight, of which there must be two or more."""
        if not self.rows:
            raise InputError(
                option("y") + " has no rows: found 0 sample(s) while a minimum of 1 is required."
            )
        if not self.weights:
            raise InputError(
                EVERY_WEIGHT + " is zero, so no class is left. Give some rows a positive weight."
            )
        if len(self.weights) == 1:
            raise InputError(
                option("y")
                + f" has only one class, {next(iter(self.weights))!r}, among the rows that have weight. "
                "A classifier needs rows of at least 2 classes."
            )
        if len(self.weights) > max(20, self.rows / 2):
            warn(
                option("y")
                + f" has {len(self.weights):,} classes in {self.rows:,} rows. If it is a quantity or an "
                "identifier, it is not a target for a classifier."
            )
        return np.array(sorted(self.weights), self.dtype)

    def totals(self) -> Floats:
        """The weight of each class, in their order."""
        return np.array([self.weights[label] for label in sorted(self.weights)])


def count_labels(y: Any, weights: Floats | None, first_row: int = 0) -> LabelCounts:
    """Count the labels of one part of the data, which may have one class or no rows."""
    cells, dtype = read_target(y, weights, first_row)
    return _counts(cells, cells.totals(weights), dtype, first_row)


def encode_labels(y: Any, weights: Floats | None) -> tuple[Array, Ints]:
    """The sorted classes, and each row's position among them. A class of no weight is left out.

    >>> encode_labels([1, -1, 1], None)
    (array([-1,  1]), array([1, 0, 1], dtype=int32))
    """
    cells, dtype = read_target(y, weights, 0)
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
    cells, _ = read_target(y, weights, first_row)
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
    natural = require_class_labels(cells, first_row)
    weights = {label: total for label, total in zip(cells.values, totals.tolist(), strict=False) if total > 0}
    return LabelCounts(len(cells.codes), weights, natural if dtype is None else dtype)


def _recode(cells: Coded, positions: list[int]) -> Ints:
    if positions == list(range(len(positions))):
        return cells.codes.astype(np.int32, copy=False)
    return np.array(positions, np.int32).take(cells.codes)
