"""Why each row got its score: the part that each original column played."""

from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import Block, DenseBlock
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.model.by_class import class_position
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.model.words import WordEffects, word_effects

MAX_CONTRIBUTIONS = 250_000_000
_PRINTED_ROWS = 10
_averages: WeakKeyDictionary[Model, tuple[Floats, dict[tuple[int, int], Floats]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """``baseline + contributions.sum(axis=1)`` is ``scores``.

    Attributes
    ----------
    columns : the names of the original columns.
    contributions : shape (rows, columns), each column's effect against an average training row.
        An offset contributes its own value.
    baseline : for each row, the score of that average row.
    scores : each row's score.
    labels : for each row, the class that its score favours when it rises.
    words : by a text column's position, the effects of its words, which ``largest`` names.
    """

    columns: tuple[str, ...]
    contributions: Floats
    baseline: Floats
    scores: Floats
    labels: Array
    words: dict[int, WordEffects] = field(default_factory=dict)

    def largest(self, count: int = 3) -> list[dict[str, float]]:
        """For each row, the ``count`` contributions of greatest size by column, greatest first.

        A text column gives those of the row's own words instead, such as ``message:prize``.
        """
        names, values = self._named(count)
        return [
            {name: value for name, value in zip(*row, strict=True) if name is not None}
            for row in zip(names.tolist(), values.tolist(), strict=True)
        ]

    def _named(self, count: int) -> tuple[Array, Floats]:
        """``largest`` as names and values, with None and 0 where a row has too few."""
        if not (isinstance(count, int | np.integer) and count >= 1):
            raise InputError(option("count") + f" must be a whole number, 1 or more, not {count!r}.")
        names = np.broadcast_to(np.array(self.columns, object), self.contributions.shape)
        values = self.contributions
        if self.words:
            parts = [(np.delete(names, list(self.words), 1), np.delete(values, list(self.words), 1))]
            for each in self.words.values():
                words, effects = each.leading(count)
                words[effects != 0] = f"{each.column.name}:" + words[effects != 0]
                parts.append((words, effects))
            names, values = map(np.hstack, zip(*parts, strict=True))
        chosen = greatest(np.abs(values), count)
        return np.take_along_axis(names, chosen, axis=1), np.take_along_axis(values, chosen, axis=1)

    def __repr__(self) -> str:
        names = "contributions", "baseline", "scores", "labels"
        words = {at: replace(each, effects=each.effects[:_PRINTED_ROWS]) for at, each in self.words.items()}
        head = replace(self, words=words, **{name: getattr(self, name)[:_PRINTED_ROWS] for name in names})
        lines = []
        for row, largest in enumerate(head.largest()):
            terms = [f"{value:+.3g} {name}" for name, value in largest.items()]
            if len(largest) < len(self.columns) or self.words:
                terms.append(f"{head.contributions[row].sum() - sum(largest.values()):+.3g} others")
            opening = f"row {row}: {head.scores[row]:.3g} for {head.labels[row]} = {head.baseline[row]:.3g}"
            lines.append(f"{opening} baseline {' '.join(terms)}")
        more = len(self.scores) - len(lines)
        return "\n".join(lines + [f"and {more:,} more rows"] * (more > 0))


def greatest(sizes: Floats, count: int) -> Ints:
    """The positions of each row's ``count`` greatest, in falling order."""
    count = min(count, sizes.shape[1])
    chosen = np.sort(np.argpartition(-sizes, count - 1, axis=1)[:, :count], axis=1)
    order = np.argsort(-np.take_along_axis(sizes, chosen, axis=1), axis=1, kind="stable")
    return np.take_along_axis(chosen, order, axis=1)


def explain(model: Model, X: Any, first_row: int = 0, *, label: Any = None) -> Explanation:
    """Explain the score of ``label``: by default the positive class, or of many, each row's prediction."""
    explainable(model)
    block, offset = model.encoding.encode_with_offsets(X, first_row, owner=model.estimator)
    rows, width = block.shape[0], model.encoding.n_columns
    if rows * width > MAX_CONTRIBUTIONS:
        raise InputError(
            f"{rows:,} rows of {width:,} columns make more than {MAX_CONTRIBUTIONS:,} contributions, the "
            f"limit. Explain {max(MAX_CONTRIBUTIONS // width, 1):,} rows or fewer at a time."
        )
    scores, (baselines, _) = model.encoded_scores(block, offset), _average(model)
    # An ordinal score sets the highest class against the lowest.
    classes = model.classes if model.has_class_scores else model.classes[[0, -1]]
    if label is not None:
        chosen = np.full(rows, class_position(label, classes, "label"))
    elif len(classes) < len(model.classes):
        chosen = np.ones(rows, np.intp)
    elif len(model.classes) == 2 or model.chosen_positive is not None:
        chosen = np.full(rows, model.positive)
    else:
        chosen = model.decide(scores)
    is_binary = len(classes) == 2
    outputs = 0 * chosen if is_binary else chosen
    contributions = _contributions(model, block, outputs)
    words = word_effects(model, block, outputs, 2.0 * chosen - 1 if is_binary else np.ones(rows))
    if is_binary:
        signs = np.array([-1.0, 1.0])
        scores, baselines = scores * signs, baselines * signs
        contributions *= signs[chosen, None]
    names = tuple(column.name for column in model.encoding.source_columns)
    if offset is not None:
        sources = [names.index(name) for name in model.encoding.offset_sources]
        contributions[:, sources] += np.where(chosen, offset, -offset)[:, None] / len(sources)
    return Explanation(
        names, contributions, baselines[chosen], scores[np.arange(rows), chosen], classes[chosen], words
    )


def _contributions(model: Model, block: Block, outputs: Ints) -> Floats:
    """Each column's part of each row's score at ``outputs``, in a time that goes by the cells stored."""
    (scorer, means), shares = explainable(model), model.encoding.term_map.shares
    total = np.zeros((block.shape[0], shares.shape[1]))
    block, unseen = block.without_unseen()
    if unseen is not None:  # all the terms of a coded column have the same owners
        firsts = model.encoding.coded_terms.take(model.encoding.blends.indptr[:-1], mode="clip")
        total += unseen * model.unseen_scores.T[outputs] @ shares[firsts]
    for part, terms in block.spans:
        if part.is_dense:
            centred = part.shifted(means[terms]).to_dense()
            weights = scorer.coefficients[:, terms]
            total += centred * weights[outputs if len(weights) > 1 else 0] @ shares[terms]
            continue
        cells = part.to_sparse()
        at = cells.indices + terms.start if isinstance(terms, slice) else terms[cells.indices]
        effects = cells.data * scorer.coefficients[np.repeat(outputs, np.diff(cells.indptr)), at]
        total += (sp.csr_array((effects, at, cells.indptr), block.shape) @ shares).toarray()
        key = terms.start if isinstance(terms, slice) else int(terms[0]), part.shape[1]
        parts = _average(model)[1]
        if key not in parts:
            parts[key] = scorer.coefficients[:, terms] * means[terms] @ shares[terms]
        total -= parts[key][outputs]
    return total


def _average(model: Model) -> tuple[Floats, dict[tuple[int, int], Floats]]:
    """The average row's scores; and, once met, what each run of sparse terms adds to them by column."""
    if model not in _averages:
        scorer, means = explainable(model)
        _averages[model] = scorer.scores(DenseBlock(means[None]))[0], {}
    return _averages[model]


def explainable(model: Model) -> tuple[LinearScorer, Floats]:
    """The scorer and the average training row, or an error that says why there are none."""
    if not isinstance(model.scorer, LinearScorer):
        raise InputError(
            f"This {model.estimator} has no single linear score, so its scores cannot be split into "
            "contributions. Use a linear model, with "
            + option("basis", "poly:2")
            + " if the boundary must curve."
        )
    if model.term_means is None:
        raise InputError(
            f"This {model.estimator} does not hold the means of its training rows, which contributions are "
            "measured from. Fit it again with Separatrix."
        )
    return model.scorer, model.term_means
