"""How rough a Hessian each Newton step can do with."""

from separatrix.optimize.hessian import Rough
from separatrix.optimize.newton.leverage import relative_sizes
from separatrix.optimize.newton.preconditioners import Diagonal
from separatrix.optimize.objective import Objective
from separatrix.optimize.passes import RowValues

_OPENING_STEPS = 7
_OPENING_EFFORT = 0.3
_FAR = 0.02  # a relative decrease above which the quadratic model is too crude to deserve many rows
_FADING = 0.4


class RoughSchedule:
    """The opening steps use few rows, with damping to keep them out of directions that those rows miss.

    The opening is short whatever the progress. On separable data the objective never stops falling fast,
    and lasting damping would swamp a curvature that falls with it.
    """

    def __init__(self, objective: Objective, share: float) -> None:
        self._objective, self._share = objective, share
        self._steps, self._damping = 0, 0.0
        self._sizes: RowValues | None = None

    def next(self, diagonal: Diagonal | None, progress: float) -> Rough:
        """Given the last step's diagonal, and its decrease relative to the objective."""
        self._steps += 1
        self._damping *= _FADING
        if self._steps == 2 and diagonal is not None:
            self._damping = diagonal.stiffness() / 10
            self._sizes = relative_sizes(self._objective, diagonal.raw)
        if self._steps <= _OPENING_STEPS and progress > _FAR:
            return Rough(self._share, _OPENING_EFFORT, self._damping, self._sizes)
        return Rough(self._share, 1.0, 0.0, self._sizes)
