"""Standard errors that do not trust the model's variance, or the independence of rows in a group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option, row
from separatrix.datasets import Chunk, Response
from separatrix.encoding.inputs import as_array
from separatrix.inference.evidence import row_tiles
from separatrix.model.inference import Likelihood
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import loss_terms, scores


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's group, and how many groups have weight."""

    codes: Ints
    count: int

    @classmethod
    def of(cls, groups: Any, X: Any, response: Response) -> "Clusters":
        """From one label a row, or the name of a column of X."""
        values = as_array(_column(X, groups) if isinstance(groups, str) else groups, "groups")
        if values.shape != (len(response),):
            raise InputError(
                option("groups")
                + f" has shape {values.shape}, but "
                + option("X")
                + f" has {len(response):,} rows. Give one group a row."
            )
        known: dict[Any, int] = {}
        codes = np.array([known.setdefault(value, len(known)) for value in values.tolist()])
        for value, code in known.items():
            # pandas' own missing value is neither equal nor unequal to itself.
            if value is None or not isinstance(same := value == value, bool | np.bool_) or not same:
                raise InputError(
                    option("groups")
                    + " is missing in "
                    + row(int(np.argmax(codes == code)))
                    + ". Give every row a group."
                )
        if (count := len(np.unique(codes[response.own_weights > 0]))) < 2:
            raise InputError(
                option("groups") + " has only one group. Cluster-robust errors need two or more."
            )
        return cls(codes, count)


def _column(X: Any, name: str) -> Any:
    try:
        return X[name]
    except Exception:  # each frame library has its own
        raise InputError(
            option("groups", name) + " is not a column of " + option("X") + ". Pass one group for each row.",
            column=name,
        ) from None


def sandwiched(fit: Likelihood, objective: Objective, theta: Floats, clusters: Clusters | None) -> Likelihood:
    """``fit`` with the covariance H⁻¹·(Σ score·scoreᵀ)·H⁻¹, over rows or over the totals of groups."""
    root = fit.covariance_root()
    if root is None or fit.root is None or not root.size:
        return fit
    influence = _Influence(objective.loss, theta, root)
    if clusters is None:
        meat = objective.rows.reduce(influence.row_products, result_bytes=8 * root.shape[2] ** 2)
    else:
        whole = objective.rows.in_memory()
        assert whole is not None
        meat = influence.group_products(whole, clusters.codes)
        meat *= _small_sample_factor(fit, objective, whole.response.own_weights, clusters.count)
    sizes, axes = np.linalg.eigh(meat)
    return replace(fit, root=fit.root @ (axes * np.sqrt(np.maximum(sizes, 0))))


@dataclass(frozen=True, eq=False)
class _Influence:
    """Rows' scores in coordinates where the information is the identity, so that no digits cancel."""

    loss: Loss
    theta: Floats
    root: Floats

    def row_products(self, chunk: Chunk) -> Floats:
        """Σ score·scoreᵀ. A row that the user gave weight w is w rows, each with a wth of its score."""
        counts = chunk.response.own_weights
        shares = np.sqrt(np.divide(1, counts, out=np.zeros(len(chunk)), where=counts > 0))
        total = np.zeros((self.root.shape[2],) * 2)
        for rows in row_tiles(len(chunk), len(total)):
            scaled = self._of(chunk.take(rows)) * shares[rows, None]
            total += scaled.T @ scaled
        return total

    def group_products(self, whole: Chunk, codes: Ints) -> Floats:
        """The same over each group's total score."""
        totals = np.zeros((codes.max() + 1, self.root.shape[2]))
        for rows in row_tiles(len(whole), totals.shape[1]):
            groups, local = np.unique(codes[rows], return_inverse=True)
            members = sp.csr_array((np.ones(len(local)), (local, np.arange(len(local)))))
            totals[groups] += members @ self._of(whole.take(rows))
        return totals.T @ totals

    def _of(self, chunk: Chunk) -> Floats:
        slopes = loss_terms(chunk, self.loss, self.theta).slopes
        total = np.zeros((len(chunk), self.root.shape[2]))
        for output in range(slopes.shape[1]):
            total += scores(chunk.X, np.ascontiguousarray(self.root[:, output])) * slopes[:, output, None]
        return total


def _small_sample_factor(fit: Likelihood, objective: Objective, frequencies: Floats, groups: int) -> float:
    """statsmodels' correction. Weights that were scaled to a small total still count each row once."""
    rows = max(float(frequencies.sum()), float(np.count_nonzero(frequencies)))
    terms = objective.shape[0] - (0 if fit.aliased is None else len(fit.aliased))
    return groups / (groups - 1) * (rows - 1) / max(rows - terms * (objective.census.classes - 1), 1)
