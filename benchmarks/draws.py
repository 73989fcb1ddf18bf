"""Problems drawn at random from a seed, so that speed is not judged only on shapes that were tuned for."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

CLASSES = (2, 2, 2, 3, 5, 10, 20, 40)
# Larger draws are drawn again, which keeps each peer's fit to seconds.
MOST_VALUES, MOST_WORK = 25_000_000, 200_000_000
SPARSE_WORK = 4  # a sparse value, or a sparse problem's coefficient, against a dense value


@dataclass(frozen=True)
class Draw:
    """``per_row`` is the mean count of stored values in a sparse row, and 0 for dense rows."""

    seed: tuple[int, int]
    rows: int
    columns: int
    classes: int
    per_row: int
    structure: str
    dtype: str
    C: float
    signal: float

    def __str__(self):
        shape = f"{self.rows:,} × {self.columns:,} {self.structure}"
        return f"{shape}, {self.classes} classes, {self.dtype}, C = {self.C:g}"

    def data(self):
        """Labels follow a softmax model whose scores have the spread ``signal``."""
        rng = np.random.default_rng(self.seed)
        X = self._sparse(rng) if self.per_row else self._dense(rng)
        scores = X @ rng.standard_normal((self.columns, self.classes))
        scores -= scores.mean(axis=0)
        y = (self.signal * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)
        return X.astype(self.dtype), np.unique(y, return_inverse=True)[1]

    def _dense(self, rng):
        X = rng.standard_normal((self.rows, self.columns))
        if self.structure == "in a chain":
            correlation = rng.uniform(0.5, 0.95)
            X = np.asfortranarray(X)
            for j in range(1, self.columns):
                X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
        elif self.structure == "with common factors":
            count, strength = rng.integers(2, 11), rng.uniform(0.3, 1.5)
            loadings = strength * rng.standard_normal((count, self.columns))
            X += rng.standard_normal((self.rows, count)) @ loadings
        return np.ascontiguousarray(X)

    def _sparse(self, rng):
        shares = 1 / np.arange(10, self.columns + 10) ** (self.structure != "evenly sparse")
        pointers = np.append(0, (1 + rng.poisson(self.per_row - 1, self.rows)).cumsum())
        used = rng.choice(self.columns, pointers[-1], p=shares / shares.sum())
        values = rng.standard_normal(len(used)) if self.structure == "evenly sparse" else np.ones(len(used))
        X = sp.csr_matrix((values, used, pointers), (self.rows, self.columns))
        X.sum_duplicates()
        if self.structure == "sparse tf-idf":
            from sklearn.feature_extraction.text import TfidfTransformer

            return TfidfTransformer().fit_transform(X)
        return X


@dataclass(frozen=True)
class HeavyTailed:
    """Rows that are multivariate Cauchy, with labels from a softmax model."""

    rows: int
    columns: int
    classes: int
    C = 1.0

    def __str__(self):
        return f"{self.rows:,} × {self.columns:,}, {self.classes} classes"

    def data(self):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((self.rows, self.columns)) / np.abs(rng.standard_normal((self.rows, 1)))
        scores = X @ rng.normal(0, 1.5 / np.sqrt(self.columns), (self.columns, self.classes))
        return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def draw(seed, index):
    """Sizes and C are uniform in their logarithms. Every third draw is sparse."""
    rng, is_sparse = np.random.default_rng([seed, index, 1]), index % 3 == 2

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    classes = int(rng.choice(CLASSES))
    scores = 1 if classes == 2 else classes
    while True:
        rows = round(between(1_000, 300_000))
        columns = round(between(1_000, 100_000) if is_sparse else between(10, 5_000))
        per_row = round(between(10, 100)) if is_sparse else 0
        values = SPARSE_WORK * (rows * per_row + 10 * columns) if is_sparse else rows * columns
        if values <= MOST_VALUES and (values + 20 * rows) * scores <= MOST_WORK:
            break
    kinds = ("sparse tf-idf", "sparse counts", "evenly sparse")
    structure = rng.choice(kinds if is_sparse else ("independent", "in a chain", "with common factors"))
    dtype, C = rng.choice(["float32", "float64"]), float(f"{between(0.1, 10):.2g}")
    return Draw((seed, index), rows, columns, classes, per_row, str(structure), str(dtype), C, between(1, 4))
