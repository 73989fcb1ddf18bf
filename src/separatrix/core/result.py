"""What a solver reports."""

from dataclasses import dataclass, field
from enum import StrEnum

from separatrix.core.arrays import Floats


class Status(StrEnum):
    """How a fit ended. Each member is equal to its string.

    >>> Status.CONVERGED == "converged"
    True
    """

    CONVERGED = "converged"
    SEPARATED = "separated"
    MAX_ITER = "max_iter"
    STALLED = "stalled"
    DIVERGED = "diverged"
    CONVERTED = "converted"

    __repr__ = str.__repr__


@dataclass(frozen=True)
class Iteration:
    """One entry of ``result_.history``: the objective and relative gap after so many passes over X.

    ``seconds`` is not saved, so that equal fits give equal files. ``weights`` is filled only by the
    solvers whose path is worth drawing, on small problems: rows of (intercept, coefficients).
    """

    objective: float
    gap: float | None
    passes: float
    seconds: float = field(default=0.0, compare=False)
    weights: Floats | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class FitResult:
    """How a fit ended.

    Attributes
    ----------
    status : a ``Status``: "converged", or why not, such as "max_iter", "stalled", "diverged" or "separated".
    objective : the value reached, in scikit-learn's scaling (with ``C=inf``, the summed loss).
    gap : how far above the optimum it may still be, relative to ``objective``; None when unknown.
    passes : reads of X, where a read of a tenth of the rows counts a tenth.
    solver : the method that ran.
    message : the cause and remedy in words, when the fit fell short.
    history : one entry for the start and one for each iteration.

    >>> import separatrix as sx
    >>> result = sx.LogisticRegression().fit([[0.0], [1.0], [2.0]], [0, 1, 0]).result_
    >>> result.converged, result.status, result.gap < 1e-8
    (True, 'converged', True)
    """

    status: Status
    objective: float | None
    gap: float | None
    passes: float
    solver: str
    message: str = ""
    history: tuple[Iteration, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "status", Status(self.status))

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached to the tolerance."""
        return self.status is Status.CONVERGED

    @property
    def iterations(self) -> int:
        """How many steps the solver took on the whole data."""
        return max(len(self.history) - 1, 0)
