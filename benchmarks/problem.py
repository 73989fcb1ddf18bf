"""A data set and an objective, as the contenders and the judge see them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from benchmarks.scoring import objective
from benchmarks.workloads import one_hot


@dataclass(frozen=True)
class Problem:
    """``load`` is a module-level function that returns ``(X, y)``; ``kind`` is as in ``scoring``.

    ``peers`` are names from ``peers.PEERS``, the likeliest winner first: its time caps the others'.
    ``C`` is a number, or a module-level function of ``(X, y)``.
    """

    name: str
    load: Callable
    peers: tuple[str, ...]
    kind: str = "logistic"
    C: float | Callable = 1.0

    def data(self):
        X, y = self.load()
        return Data(self.kind, X, y, float(self.C(X, y)) if callable(self.C) else self.C)


@dataclass
class Data:
    kind: str
    X: object
    y: np.ndarray
    C: float = 1.0

    @cached_property
    def _encoded(self):
        return one_hot(self.X) if isinstance(self.X, pd.DataFrame) else (self.X, None)

    @property
    def matrix(self):
        """X as numbers: a frame becomes CSR."""
        return self._encoded[0]

    @property
    def coef_shape(self):
        classes = int(self.y.max()) + 1
        return (classes if classes > 2 else 1, self.matrix.shape[1])

    @property
    def emptiest_C(self):
        """The largest C at which a lasso selects nothing."""
        truth = np.eye(int(self.y.max()) + 1)[self.y]
        slopes = self.matrix.T @ (truth - truth.mean(axis=0))
        return float(1 / (np.linalg.norm(slopes, axis=1) if self.kind == "group" else np.abs(slopes)).max())

    def coef_of(self, model):
        """The coefficients of our model, in the order of the columns of ``matrix``."""
        names = self._encoded[1]
        if names is None:
            return model.coef_
        position = {term: index for index, term in enumerate(model.terms_)}
        return model.coef_[:, [position[name] for name in names]]

    def score(self, coef, intercept):
        return objective(self.kind, self.matrix, self.y, coef, intercept, self.C)

    def fingerprint(self):
        """The objective at a fixed point, which tells whether a recorded optimum is for these data."""
        rows, columns = self.coef_shape
        return self.score(np.sin(np.arange(rows * columns)).reshape(rows, columns) / 100, 0.0)
