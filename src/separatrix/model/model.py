"""A fitted classifier, free of the code that fitted it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.arrays import Array, Floats, Ints
from separatrix.encoding import Encoding
from separatrix.errors import InputError
from separatrix.model.inference import Inference
from separatrix.model.scorers import LinearScorer, Scorer
from separatrix.model.source import Source
from separatrix.optimize.result import FitResult


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that a model file holds.

    ``estimator`` names the public class and ``settings`` holds its arguments as JSON values.
    ``training_prior`` is each class's weighted share of the ``rows`` training rows.
    """

    estimator: str
    settings: dict[str, Any]
    classes: Array
    training_prior: Floats
    rows: int
    result: FitResult
    encoding: Encoding
    scorer: Scorer
    inference: Inference | None = None
    source: Source | None = None

    def __post_init__(self) -> None:
        if (
            self.classes.ndim != 1
            or len(set(self.classes.tolist())) != len(self.classes)
            or len(self.classes) < 2
        ):
            raise ValueError("a model needs two or more distinct classes")
        if self.training_prior.shape != self.classes.shape or not (self.training_prior > 0).all():
            raise ValueError("the training prior does not match the classes")
        if not self.scorer.fits(self.encoding.width, len(self.classes)):
            raise ValueError("the coefficients do not match the columns and classes")

    @property
    def has_probabilities(self) -> bool:
        """Whether ``probabilities`` is available."""
        return self.scorer.has_probabilities

    @property
    def linear(self) -> LinearScorer:
        """The scorer, for uses that need a flat boundary."""
        if not isinstance(self.scorer, LinearScorer):
            raise InputError(
                f"This {self.estimator} has no single set of linear coefficients. Use a linear model."
            )
        return self.scorer

    def scores(self, X: Any, first_row: int = 0) -> Floats:
        """Encode and score rows: shape (N, 1) for two classes, else (N, K)."""
        return self.scorer.scores(self.encoding.encode(X, first_row, owner=self.estimator))

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K), from ``scores``."""
        if not self.has_probabilities:
            raise InputError(f"{self.estimator} gives scores, not probabilities. Calibrate it to get them.")
        return self.scorer.log_probabilities(scores)

    def probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K), from ``scores``."""
        return np.exp(self.log_probabilities(scores))

    def decide(self, scores: Floats) -> Ints:
        """Each row's predicted position in ``classes``. A tie goes to the earlier class."""
        return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)
