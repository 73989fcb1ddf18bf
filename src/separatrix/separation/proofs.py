"""Proofs about separation, and their check, which needs only sums and a rank."""

from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.separation import cones
from separatrix.separation.pairs import gather_positions
from separatrix.separation.row_generation import Cone, Core, Problem

_MOST_CLASS_PAIRS = 45


@dataclass(frozen=True, eq=False)
class Balance:
    """Rows that no linear rule can all put strictly on their own side.

    Attributes
    ----------
    rows : positions in X.
    rivals : for each, the position in ``classes_`` of the class that it is weighed against.
    weights : positive. For each class, the weighted sum of (1, x) over its own rows equals that over the
        rows whose rival it is.
    point : when only two classes take part, the weights of each sum to 1, and this is where the two convex
        combinations meet: a value for each term. Otherwise None.
    """

    rows: Ints
    rivals: Ints
    weights: Floats
    point: Floats | None

    @classmethod
    def of(cls, core: Core, centre: Floats) -> "Balance":
        """The public form of pairs from rows that had ``centre`` subtracted."""
        order = core.rows.positions.argsort(kind="stable")
        rows, weights = core.rows.take(order), core.weights[order] * (2 / core.weights.sum())
        point = rows.X.T @ weights / 2 + centre if len(np.unique(rows.labels)) == 2 else None
        return cls(rows.positions, core.rivals[order], weights, point)


def smallest_core(problem: Problem, core: Core) -> Core:
    """A few of these pairs that balance by themselves, from only two classes if there are such."""
    A, lengths, _ = problem.constraints(core.rows, core.rivals)
    duels = (
        np.flatnonzero(np.isin(core.rows.labels, two) & np.isin(core.rivals, two))
        for two in combinations(np.unique(core.rivals), 2)
    )
    for pairs in (*islice(filter(len, duels), _MOST_CLASS_PAIRS), np.arange(len(core.rivals))):
        if (found := cones.fewest_balanced(A[pairs])) is not None:
            chosen = pairs[found[0]]
            return Core(core.rows.take(chosen), core.rivals[chosen], found[1] / lengths[chosen])
    return core


def checked_core(problem: Problem, balance: Balance, centre: Floats) -> Core | None:
    """The pairs of ``balance`` in this data, if they do balance and meet where it says."""
    positions, rivals = np.asarray(balance.rows), np.asarray(balance.rivals)
    weights = np.asarray(balance.weights, np.float64)
    if not (positions.ndim == 1 and len(positions) and positions.shape == rivals.shape == weights.shape):
        return None
    if positions.dtype.kind not in "iu" or not np.isin(rivals, np.arange(problem.census.classes)).all():
        return None
    rows = gather_positions(problem.rows, positions)
    if rows is None or (rows.labels == rivals).any():
        return None
    core = Core(rows, rivals.astype(np.intp), weights)
    A, lengths, _ = problem.constraints(rows, core.rivals)
    scaled = weights * lengths
    if not (cones.is_balanced(A, scaled) and abs(weights.sum() - 2) < 1e-9):
        return None
    # What rounding left over could hide a thin margin, unless removing it barely changes any weight.
    if not (np.abs(cones.rebalanced(A, scaled) - scaled) < scaled / 2).all():
        return None
    if balance.point is not None:
        point, sizes = Balance.of(core, centre).point, abs(rows.X).T @ weights + np.abs(centre)
        if point is None or np.shape(balance.point) != point.shape:
            return None
        if not (np.abs(balance.point - point) <= cones.TIE * sizes).all():
            return None
    return core


def checked_cone(problem: Problem, direction: Floats, core: Core | None) -> Cone | None:
    """The cone, if ``direction`` gives every pair a margin, except for ties within the span of ``core``."""
    cone = Cone(direction)
    if core is not None:
        A, _, units = problem.constraints(core.rows, core.rivals)
        if (freedom := cones.Freedom.of(A)) is None:
            return None
        cone = problem.cone(direction, freedom, units, core)
    return None if len(problem.objections(cone)) else cone
