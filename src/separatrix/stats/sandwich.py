"""Standard errors that do not trust the model's variance, or the independence of rows in a group."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.arrays import Floats, Ints
from separatrix.datasets import Chunk
from separatrix.encoding.inputs import as_array
from separatrix.errors import InputError
from separatrix.model.inference import Likelihood
from separatrix.optimize.losses import Loss
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import loss_terms, scores
from separatrix.stats.contrasts import row_tiles


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's group, and how many groups have weight."""

    codes: Ints
    count: int

    @classmethod
    def of(cls, groups: Any, X: Any, frequencies: Floats) -> "Clusters":
        """From one label a row, or the name of a column of X."""
        values = as_array(_column(X, groups) if isinstance(groups, str) else groups, "groups")
        if values.shape != frequencies.shape:
            raise InputError(
                f"groups has shape {values.shape}, but X has {len(frequencies):,} rows. Give one group a row."
            )
        known: dict[Any, int] = {}
        codes = np.array([known.setdefault(value, len(known)) for value in values.tolist()])
        for value, code in known.items():
            # pandas' own missing value is neither equal nor unequal to itself.
            if value is None or not isinstance(same := value == value, bool | np.bool_) or not same:
                raise InputError(
                    f"groups is missing in row {np.argmax(codes == code)}. Give every row a group."
                )
        if (count := len(np.unique(codes[frequencies > 0]))) < 2:
            raise InputError("groups has only one group. Cluster-robust errors need two or more.")
        return cls(codes, count)


def _column(X: Any, name: str) -> Any:
    try:
        return X[name]
    except Exception:  # each frame library has its own
        raise InputError(f"groups={name!r} is not a column of X. Pass one group for each row.") from None


def sandwiched(
    fit: Likelihood, objective: Objective, theta: Floats, frequencies: Floats, clusters: Clusters | None
) -> Likelihood:
    """``fit`` with the covariance H⁻¹·(Σ score·scoreᵀ)·H⁻¹, over rows or over the totals of groups."""
    root = fit.covariance_root()
    if root is None or fit.root is None or not root.size:
        return fit
    whole = objective.rows.in_memory()
    assert whole is not None
    influence = partial(_influence, loss=objective.loss, theta=theta, root=root)
    tiles = row_tiles(len(whole), root.shape[2])
    if clusters is None:
        # A row of weight w is w rows, each with a wth of its score.
        shares = np.sqrt(np.divide(1, frequencies, out=np.zeros(len(whole)), where=frequencies > 0))
        meat = sum(_gram(influence(whole.take(rows)) * shares[rows, None]) for rows in tiles)
    else:
        totals = np.zeros((clusters.codes.max() + 1, root.shape[2]))
        for rows in tiles:
            groups, local = np.unique(clusters.codes[rows], return_inverse=True)
            members = sp.csr_array((np.ones(len(local)), (local, np.arange(len(local)))))
            totals[groups] += members @ influence(whole.take(rows))
        meat = _gram(totals) * _small_sample_factor(fit, objective, frequencies, clusters.count)
    sizes, axes = np.linalg.eigh(meat)
    return replace(fit, root=fit.root @ (axes * np.sqrt(np.maximum(sizes, 0))))


def _influence(chunk: Chunk, loss: Loss, theta: Floats, root: Floats) -> Floats:
    """Each row's score in coordinates where the information is the identity, so that no digits cancel."""
    slopes = loss_terms(chunk, loss, theta).slopes
    total = np.zeros((len(chunk), root.shape[2]))
    for output in range(slopes.shape[1]):
        total += scores(chunk.X, np.ascontiguousarray(root[:, output])) * slopes[:, output, None]
    return total


def _gram(rows: Floats) -> Floats:
    return rows.T @ rows


def _small_sample_factor(fit: Likelihood, objective: Objective, frequencies: Floats, groups: int) -> float:
    """statsmodels' correction. Weights that were scaled to a small total still count each row once."""
    rows = max(float(frequencies.sum()), float(np.count_nonzero(frequencies)))
    terms = objective.shape[0] - (0 if fit.aliased is None else len(fit.aliased))
    return groups / (groups - 1) * (rows - 1) / max(rows - terms * (objective.census.classes - 1), 1)
