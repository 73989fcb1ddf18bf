"""The fewest errors, as a mixed-integer programme for HiGHS.

``constraints`` has a row for each data row and wrong class, whose product with the weights is how far the
true class leads. A data row is right when all its leads reach 1; a binary variable excuses it at a cost.
"""

import ctypes
import math
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from separatrix.blocks.base import Csr
from separatrix.core.arrays import Bools, Floats, Ints

_DEBUG_LINE = re.compile(rb"HighsMipSolverData::.*\n")
_STDOUT = 1
_turn = threading.Lock()


class Search(NamedTuple):
    """The best weights found, if any, and a proved lower bound on the cost."""

    weights: Floats | None
    lower: float
    was_cut_short: bool


@dataclass(frozen=True, eq=False)
class ZeroOneProgramme:
    """Weights lie within ±``bound``. ``owners`` is each constraint's data row, and ``costs`` each row's."""

    constraints: Csr
    owners: Ints
    costs: Floats
    bound: float

    @classmethod
    def of(cls, cells: Floats, labels: Ints, costs: Floats, classes: int, bound: float) -> "ZeroOneProgramme":
        """The first class scores zero, and each other has a stretch of weights."""
        from scipy.sparse import csr_array

        owners, rivals = np.nonzero(labels[:, None] != np.arange(classes))
        contrasts = (np.eye(classes)[labels[owners]] - np.eye(classes)[rivals])[:, 1:]
        leads = contrasts[:, :, None] * cells[owners, None, :]
        return cls(csr_array(leads.reshape(len(owners), -1)), owners, costs, bound)

    def is_right(self, weights: Floats) -> Bools:
        """Whether each data row leads all its rivals."""
        return np.asarray(np.bincount(self.owners, self.constraints @ weights <= 0, len(self.costs)) == 0)

    def least_shortfall(self, seconds: float, earlier: Floats | None = None) -> Floats | None:
        """The weights that minimise the hinge: a quick answer, and the best one on separable data.

        Rows count less the further ``earlier`` weights left them short, which brings the hinge nearer 0-1.
        """
        shortfalls = np.zeros(len(self.costs))
        if earlier is not None:
            np.maximum.at(shortfalls, self.owners, 1 - self.constraints @ earlier)
        discounted = replace(self, costs=self.costs / (1 + np.minimum(shortfalls, 1e4)))
        return discounted._solve(np.ones(len(self.owners)), False, {"time_limit": seconds}).weights

    def proof_size(self, weights: Floats) -> int:
        """About how many cases prove that nothing beats ``weights``: each vertex, or way to err less."""
        leads, size = self.constraints.shape
        return int(
            min(math.comb(leads, min(size, leads // 2)), (size + 1) ** int((~self.is_right(weights)).sum()))
        )

    def search(self, seconds: float, nodes: int | None) -> Search:
        """Branch and bound."""
        reach = 1 + self.bound * abs(self.constraints).sum(axis=1)
        limits = {"time_limit": seconds} | ({} if nodes is None else {"node_limit": nodes})
        return self._solve(reach, True, limits | {"mip_rel_gap": 0.0})

    def centred(self, weights: Floats) -> Floats:
        """Weights that get the same rows right by the widest lead, so that the boundary touches none."""
        from scipy.optimize import linprog
        from scipy.sparse import hstack

        kept = self.constraints[np.flatnonzero(self.is_right(weights)[self.owners])]
        found = linprog(
            np.append(np.zeros(len(weights)), -1.0),
            A_ub=hstack([-kept, np.ones((kept.shape[0], 1))]),
            b_ub=np.zeros(kept.shape[0]),
            bounds=[(-1, 1)] * len(weights) + [(0, None)],
        )
        return np.asarray(found.x[:-1] / found.x[-1]) if found.success and found.x[-1] > 0 else weights

    def _solve(self, reach: Floats, integral: bool, options: dict[str, float]) -> Search:
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import csr_array, hstack

        # In units of a negligible cost, the others would be beyond what HiGHS takes for infinity.
        size, unit = self.constraints.shape[1], float(max(self.costs.min(), 1e-8 * self.costs.max()))
        excuses = csr_array((reach, (np.arange(len(reach)), self.owners)))
        is_excuse = np.arange(size + len(self.costs)) >= size
        most = np.where(is_excuse, 1 if integral else np.inf, self.bound)
        with without_debug_lines() if integral else nullcontext():
            found = milp(
                np.append(np.zeros(size), self.costs / unit),
                constraints=LinearConstraint(hstack([self.constraints, excuses]), lb=1),
                integrality=is_excuse & integral,
                bounds=Bounds(np.where(is_excuse, 0, -self.bound), most),
                options=options,
            )
        lower = max(found.mip_dual_bound or 0.0, 0.0) * unit
        return Search(None if found.x is None else found.x[:size], lower, not found.success)


@contextmanager
def without_debug_lines() -> Iterator[None]:
    """Hold back what the process prints, and then print all but a line that no option of HiGHS silences."""
    with ExitStack() as stack:
        # The descriptor belongs to the whole process, so a second thread leaves it to the first.
        if os.name == "posix" and _turn.acquire(blocking=False):
            stack.callback(_turn.release)
            with suppress(OSError):  # there is no stdout, or nowhere to hold it
                stack.enter_context(_filtered())
        yield


@contextmanager
def _filtered() -> Iterator[None]:
    with os.fdopen(os.dup(_STDOUT), "wb") as real, tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), _STDOUT)
        try:
            yield
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(real.fileno(), _STDOUT)
            held.seek(0)
            real.write(_DEBUG_LINE.sub(b"", held.read()))
