"""Which infinite estimates have a sign: those that no separating direction moves the other way.

By Farkas' lemma that holds exactly when the estimate is a non-negative mix of rows' margins, apart from
tied ones. The mix is sought among a few rows. If there is none, what is left over is a direction that those
rows allow and that reverses the sign, and the rows that object to it are added.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
import scipy.sparse as sp

from separatrix.blocks.base import Csr
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.separation import cones
from separatrix.separation.pairs import Gathered, rivals_of
from separatrix.separation.row_generation import Cone, Problem

_MOST_ROWS, _MOST_ENTRIES = 2000, 2e6  # in the first constraints
_MOST_PASSES = 100
_MOST_WORK = 5e9  # multiplications in least squares


def unsigned_estimates(problem: Problem, cone: Cone, direction: Floats, centre: Floats) -> Ints:
    """Flat positions in (rows of θ, classes, classes) of the contrasts that were not proved to keep a sign.

    Only those that ``direction``, the cone's own in the user's units, moves are looked at.
    """
    size, outputs = direction.shape
    by_class = direction if outputs > 1 else np.hstack([0 * direction, direction])
    classes = by_class.shape[1]
    readings = sp.eye_array(size, format="csr")
    if size > len(centre):
        readings = sp.vstack([readings[:-1], sp.csr_array([[*-centre, 1.0]])], format="csr")
    places, contrasts = [], []
    for second, first in combinations(range(classes), 2):
        signs = np.sign(by_class[:, first] - by_class[:, second])
        terms, pair = np.flatnonzero(signs), (np.eye(classes)[first] - np.eye(classes)[second])[-outputs:]
        contrasts.append(sp.kron([pair], sp.diags_array(signs[terms]) @ readings[terms], format="csr"))
        places += [(term, first, second) for term in terms.tolist()]
    is_unsigned = np.zeros((size, classes, classes), bool)
    with np.errstate(all="ignore"):
        is_unsigned[tuple(np.array(places, int).reshape(-1, 3).T)] = ~_Prover(problem, cone).signed(
            sp.vstack(contrasts, format="csr")
        )
    return np.flatnonzero(is_unsigned | is_unsigned.transpose(0, 2, 1))


class _Prover:
    """Works in the coordinates that the tied rows leave free, with rows that are not tied."""

    def __init__(self, problem: Problem, cone: Cone) -> None:
        self.problem, self.cone, self.passes, self.work = problem, cone, 0, 0.0
        census = problem.census
        self.most = (
            int(min(_MOST_ROWS, _MOST_ENTRIES / (census.entries / census.rows + 1) / census.classes)) + 1
        )
        if cone.rows is not None and len(cone.rows) < self.most:
            self.rows = cone.rows
        else:
            self.rows = problem.objections(replace(cone, direction=0 * cone.direction), self.most)
        self.is_whole = len(self.rows) < self.most
        self.units = problem.constraints(*self._pairs())[2] if cone.units is None else cone.units
        count = len(self.units)
        self.freedom = cone.freedom or cones.Freedom(sp.eye_array(count, format="csr"), np.arange(count))

    def signed(self, contrasts: Csr) -> Bools:
        """Whether each row of ``contrasts``, over θ taken column by column, is proved never negative."""
        if not len(self.freedom.pivots):
            return np.zeros(contrasts.shape[0], bool)
        wanted, margins = self._reduced(contrasts), self._margins()
        # A margin in one coordinate bounds that coordinate, which settles most levels without any solving.
        single = margins[np.diff(margins.indptr) == 1]
        bounds = np.zeros(wanted.shape[1])
        bounds[single.indices] = np.sign(single.data)
        is_signed = np.asarray(wanted.sign() @ bounds == np.diff(wanted.indptr))
        for at in np.flatnonzero(~is_signed).tolist():
            while self.work + (cost := margins.shape[0] * margins.shape[1] ** 2) < _MOST_WORK:
                self.work += cost
                left = cones.left_over(margins.toarray(), contrast := wanted[[at]].toarray()[0])
                is_signed[at] = not left.any()
                if is_signed[at] or not self._adds_objections(contrast, left):
                    break
                margins = self._margins()
        return is_signed

    def _adds_objections(self, contrast: Floats, left: Floats) -> bool:
        """Whether other rows rule out the direction that reverses the contrast."""
        if self.is_whole or self.passes == _MOST_PASSES:
            return False
        self.passes += 1
        theta = self.cone.direction
        theta = theta if theta.shape[1] == 1 else theta - theta[:, :1]
        inside = (theta.T[self.problem.free.T] * self.units)[self.freedom.pivots]
        mix = inside * (contrast @ left / (contrast @ inside) / 2) - left
        direction = self.problem.as_theta(self.freedom.basis @ mix / self.units)
        found = self.problem.objections(replace(self.cone, direction=direction), self.most // 10 + 1)
        new = np.flatnonzero(~np.isin(found.positions, self.rows.positions))
        self.rows += found.take(new)
        return bool(len(new))

    def _pairs(self) -> tuple[Gathered, Ints]:
        classes = self.problem.census.classes
        pairs = self.rows.take(np.repeat(np.arange(len(self.rows)), classes - 1))
        return pairs, rivals_of(self.rows.labels, classes).ravel()

    def _margins(self) -> Csr:
        (pairs, rivals), (size, outputs) = self._pairs(), self.problem.free.shape
        return self._reduced(pairs.constraints(rivals, (size, outputs)))

    def _reduced(self, A: Csr) -> Csr:
        A = A[:, np.flatnonzero(self.problem.free.T)] @ sp.diags_array(1 / self.units)
        return cones.unit_rows(self.freedom.reduced(A))[0]
