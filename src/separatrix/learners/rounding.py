"""Shorter coefficients for a large vocabulary, whose digits would otherwise be most of its model file."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Ints
from separatrix.encoding import TextColumn
from separatrix.encoding.tokens import Tokenizer
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, VotingScorer

ROUNDED_ABOVE = 500_000
"""Coefficients of words, over all classes."""
_STEPS = 1000


def with_short_coefficients(model: Model) -> Model:
    """Round those of words to a decimal step of at most a thousandth of the largest, if there are very many.

    A text's terms have length 1, so a score moves by about 0.3 steps. A column of plain words is left alone.
    """
    if model.encoding.width * len(model.classes) ** 2 <= ROUNDED_ABOVE or model.encoding.columns is None:
        return model
    groups, scorer = model.encoding.term_map.groups, model.scorer
    runs = [at for group, at in groups if isinstance(group, TextColumn) and group.tokenizer != Tokenizer()]
    voters = scorer.voters if isinstance(scorer, VotingScorer) else (scorer,)
    outputs = sum(len(voter.bias) for voter in voters if type(voter) is LinearScorer)
    if outputs * sum(map(len, runs)) <= ROUNDED_ABOVE:
        return model
    rounded = tuple(_rounded(voter, np.concatenate(runs)) for voter in voters)
    return replace(
        model, scorer=replace(scorer, voters=rounded) if isinstance(scorer, VotingScorer) else rounded[0]
    )


def _rounded(scorer: Any, terms: Ints) -> Any:
    if type(scorer) is not LinearScorer or not (
        largest := np.abs(words := scorer.coefficients[:, terms]).max()
    ):
        return scorer
    coefficients = scorer.coefficients.copy()
    coefficients[:, terms] = words.round(math.ceil(math.log10(_STEPS / largest))) + 0.0  # and no -0.0
    return replace(scorer, coefficients=coefficients)
