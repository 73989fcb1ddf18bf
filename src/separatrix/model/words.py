"""The words that a model of text goes by."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.blocks import Block
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.checks import require_count
from separatrix.core.errors import InputError
from separatrix.encoding import Encoding, TextColumn
from separatrix.encoding.inputs import Matrix
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, VotingScorer


def text_terms(encoding: Encoding) -> list[tuple[TextColumn, Ints]]:
    """Each text column with its terms."""
    groups = encoding.term_map.groups if encoding.columns else []
    return [(group, terms) for group, terms in groups if isinstance(group, TextColumn)]


@dataclass(frozen=True, eq=False)
class WordEffects:
    """What each word that a row has in one text ``column`` adds to its score, sparse (rows, words)."""

    column: TextColumn
    effects: Matrix

    def leading(self, count: int, *, favouring: bool = False) -> tuple[Array, Floats]:
        """Each row's words of greatest effect, or of greatest positive effect, and then None and 0."""
        effects, rows = self.effects, self.effects.shape[0]
        owners = np.repeat(np.arange(rows), np.diff(effects.indptr))
        sizes = effects.data if favouring else np.abs(effects.data)
        order, ranks = np.lexsort((-sizes, owners)), np.arange(len(owners)) - effects.indptr[owners]
        is_kept = (ranks < count) & (sizes[order] > 0)
        shape = rows, min(count, self.column.width)
        words, values = np.full(shape, None, object), np.zeros(shape)
        places, cells = (owners[is_kept], ranks[is_kept]), order[is_kept]
        words[places] = [self.column.vocabulary[at] for at in effects.indices[cells].tolist()]
        values[places] = effects.data[cells]
        return words, values


def word_effects(model: Model, block: Block, outputs: Ints, signs: Floats) -> dict[int, WordEffects]:
    """By the position of each text column, for each row's score at ``outputs`` times its sign."""
    found, means = {}, model.term_means
    assert means is not None
    for column, terms in text_terms(model.encoding):
        part, held = block.spans[-1]  # the sparse one
        first = terms[0] - held.start if isinstance(held, slice) else held.searchsorted(terms[0])
        cells: Matrix = part.stored()
        cells = cells if cells.shape[1] == len(terms) else cells[:, first : first + len(terms)]
        owners, at = np.repeat(np.arange(len(outputs)), np.diff(cells.indptr)), terms[cells.indices]
        effects = (cells.data - means[at]) * model.linear.coefficients[outputs[owners], at] * signs[owners]
        matrix = sp.csr_array((effects, cells.indices, cells.indptr), cells.shape)
        found[model.encoding.term_map.position(column.name)] = WordEffects(column, matrix)
    return found


def class_coefficients(model: Model) -> Floats | None:
    """One row for each class or label, if each has a linear score."""
    scorer = model.scorer
    is_split = isinstance(scorer, VotingScorer) and scorer.scheme != "one-vs-one"
    voters = scorer.voters if isinstance(scorer, VotingScorer) and is_split else (scorer,)
    rows = [voter.coefficients for voter in voters if isinstance(voter, LinearScorer)]
    if len(rows) < len(voters) or not model.has_class_scores:
        return None
    coefficients = np.vstack(rows)
    return coefficients * [[-1], [1]] if len(coefficients) == 1 else coefficients


def top_words(model: Model, n: int = 10) -> dict[Any, list[str]]:
    """Each class's words of greatest positive coefficient, named with their column if there are several."""
    require_count("n", n, 1)
    if not (columns := text_terms(model.encoding)):
        raise InputError(f"This {model.estimator} has no text column, and so no words.")
    if (coefficients := class_coefficients(model)) is None:
        raise InputError(f"This {model.estimator} has no coefficients for each class. Use a linear model.")
    names = [f"{c.name}:{word}" if len(columns) > 1 else word for c, _ in columns for word in c.vocabulary]
    is_word = np.concatenate([~column.is_fragment for column, _ in columns])
    weights = coefficients[:, np.concatenate([terms for _, terms in columns])] * is_word
    found = {}
    for label, row in zip(model.classes.tolist(), weights, strict=True):
        contenders = np.flatnonzero(
            (row > 0) & (row >= np.partition(row, -min(n, len(row)))[-min(n, len(row))])
        )
        found[label] = [names[at] for at in contenders[np.argsort(-row[contenders], kind="stable")[:n]]]
    return found


def shown_words(model: Model) -> list[dict[str, Any]]:
    """``top_words`` for a report: empty where there are none."""
    if not text_terms(model.encoding) or class_coefficients(model) is None:
        return []
    return [{"class": label, "words": words} for label, words in top_words(model, 8).items()]
