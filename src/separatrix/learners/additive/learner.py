"""The additive model's own step: search on a sample, then one penalised fit to all the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.datasets import Chunk
from separatrix.datasets.sampling import uniforms
from separatrix.encoding import CategoricalColumn, Encoding
from separatrix.encoding.additive import COEFFICIENT_UNIT
from separatrix.learners.additive import binning
from separatrix.learners.additive.features import Feature, column_cells
from separatrix.learners.additive.layout import Layout, Prior, laid_out
from separatrix.learners.additive.sample import sample_of
from separatrix.learners.additive.search import Search
from separatrix.learners.additive.solving import fitted
from separatrix.learners.base import Estimate, Needs, TermLearner
from separatrix.model.additive import Additive, Binning
from separatrix.model.scorers import LinearScorer
from separatrix.training.problem import Training

MAX_COLUMNS, MAX_CLASSES = 2000, 100
_MOST_PAIRS = 20
_CARD_ROWS = 30_000


@dataclass(frozen=True, kw_only=True)
class AdditiveLearner(TermLearner):
    """The options of ``AdditiveClassifier``."""

    estimator = "AdditiveClassifier"
    has_coefficients = False
    chooses_terms = True

    missing: str = "indicate"
    interactions: Any = "auto"
    monotone: Any = None
    class_weight: Any = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        pairs = self.interactions
        is_count = isinstance(pairs, Integral) and not isinstance(pairs, bool) and int(pairs) >= 0
        is_list = _is_sequence(pairs) and all(_is_sequence(pair) and len(pair) == 2 for pair in pairs)
        if not (is_count or is_list or (isinstance(pairs, str) and pairs == "auto")):
            raise InputError(
                option("interactions")
                + " must be auto"
                + either(", the most pairs, or a list of pairs of columns", " or the most pairs")
                + f", not {pairs!r}."
            )
        if not isinstance(self.monotone, Mapping | None):
            raise InputError(option("monotone") + f" must map columns to 1 or -1, not {self.monotone!r}.")
        for column, direction in (self.monotone or {}).items():
            if isinstance(direction, bool) or not (np.isscalar(direction) and direction in (-1, 0, 1)):
                raise InputError(
                    option("monotone")
                    + f" gives {direction!r} for {column!r}. Give 1 to rise or -1 to fall.",
                    column=str(column),
                )
        super().__post_init__()

    @property
    def needs(self) -> Needs:
        for name in ("text", "basis"):
            if getattr(self, name):
                raise InputError(
                    "An additive model chooses its own terms, from numbers and levels. Leave out "
                    + option(name)
                    + "."
                )
        return Needs(class_weight=self.class_weight, n_jobs=self.n_jobs)

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name not in ("text", "basis")}

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        plain = training.encoding
        _require_within_limits(plain, len(training.classes))
        directions, (most, named) = self._directions(plain, training.classes), self._pairs(plain)
        terms = _chosen(training, directions, most, named)
        solution, means = fitted(training, terms.layout, terms.prior, terms.doubt)
        scorer = _scorer(terms.layout.encoding, terms.prior, solution.theta, means)
        card = None
        if terms.card is not None:
            binned, rows = terms.card
            card = replace(binned, model_auc=binning.auc_of(scorer.scores(rows.X)[:, 0], rows.response))
        found = Additive(terms.prior.errors, card)
        return Estimate(
            scorer, solution.result, term_means=means, encoding=terms.layout.encoding, additive=found
        )

    def _directions(self, encoding: Encoding, classes: Array) -> dict[int, int]:
        directions = {}
        for key, direction in (self.monotone or {}).items():
            position = _position(encoding, key, "monotone")
            column = encoding.source_columns[position]
            if direction and isinstance(column, CategoricalColumn) and not column.order:
                raise InputError(
                    option("monotone")
                    + f" names {column.name!r}, whose levels have no order. Give it as "
                    + either("an ordered pandas Categorical, a Polars Enum or numbers", "numbers")
                    + ", in the order that you mean.",
                    kind="unordered",
                    column=column.name,
                )
            if direction and len(classes) > 2:
                raise InputError(
                    option("monotone")
                    + f" says how {column.name!r} moves one class against another, but there "
                    f"are {len(classes):,}: {listing(classes.tolist())}. Fit one class against the rest.",
                    kind="two-classes",
                    column=column.name,
                )
            directions[position] = int(direction)
        return directions

    def _pairs(self, encoding: Encoding) -> tuple[int, list[tuple[int, int]] | None]:
        """The most pairs, and those that were named."""
        if not _is_sequence(self.interactions):
            return _MOST_PAIRS if self.interactions == "auto" else int(self.interactions), None
        named: dict[frozenset[int], tuple[int, int]] = {}
        for pair in self.interactions:
            first, second = (_position(encoding, key, "interactions") for key in pair)
            if first == second:
                raise InputError(
                    option("interactions") + f" pairs {pair[0]!r} with itself. Name two columns.",
                    column=str(pair[0]),
                )
            named.setdefault(frozenset((first, second)), (first, second))
        return len(named), list(named.values())


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)


def _position(encoding: Encoding, key: Any, argument: str) -> int:
    is_position = isinstance(key, Integral) and str(key) not in (encoding.column_names or ())
    try:
        return encoding.term_map.position(int(key) if is_position else str(key))
    except InputError as error:
        raise error.saying("In " + option(argument) + ", " + error.message) from None


def _require_within_limits(encoding: Encoding, classes: int) -> None:
    for count, limit, what in (
        (encoding.n_columns, MAX_COLUMNS, "columns"),
        (classes, MAX_CLASSES, "classes"),
    ):
        if count > limit:
            raise InputError(
                f"An additive model takes up to {limit:,} {what}, and there are {count:,}. Use "
                + either("LogisticRegression.", "--model logistic."),
                kind="too-large",
            )


class _Chosen(NamedTuple):
    """All that outlives the search. ``card`` comes with rows on which to judge the whole model beside it."""

    layout: Layout
    prior: Prior
    doubt: float
    card: tuple[Binning, Chunk] | None


def _chosen(
    training: Training, directions: dict[int, int], most: int, named: list[tuple[int, int]] | None
) -> _Chosen:
    plain, classes = training.encoding, len(training.classes)
    sample, weights, scale, doubt = sample_of(training)
    progress.report(f"binning {len(sample):,} rows")
    features = [
        Feature.of(column, column_cells(sample.X, plain, at), weights, directions.get(at, 0))
        for at, column in enumerate(plain.source_columns)
    ]
    search = Search(features, sample.labels, weights, classes)
    judged = np.flatnonzero(uniforms(len(sample), 0) * len(sample) < _CARD_ROWS)
    sample = sample.take(judged)
    search.settle(4)
    binned = binning.binned_columns(search) if classes == 2 else None
    if most:
        search.add_pairs(most, named)
    search.settle(1)
    search.drop_faint()
    search.settle(1)
    encoding, prior = laid_out(search, plain, scale)
    layout = Layout(plain, encoding)
    card = (
        None
        if binned is None
        else (binning.finished(binned, search, judged), replace(sample, X=layout.block(sample.X)))
    )
    return _Chosen(layout, prior, doubt, card)


def _scorer(encoding: Encoding, prior: Prior, theta: Floats, means: Floats) -> LinearScorer:
    """Coefficients that are zero on average within each column and pair, and so are its effects."""
    coefficients, bias = (prior.mapping @ theta[:-1]).T.copy(), theta[-1].copy()
    for group, terms in encoding.term_map.groups:
        centre = coefficients[:, terms] @ means[terms]
        coefficients[:, terms] -= centre[:, None]
        bias += centre
        if group.kind == "curve" and not means[terms[-1]]:
            coefficients[:, terms[-1]] = 0  # a gap that training never had gets the average effect
    if prior.is_bounded.any():
        coefficients = np.rint(coefficients / COEFFICIENT_UNIT) * COEFFICIENT_UNIT
    return LinearScorer(coefficients, bias, "logit")
