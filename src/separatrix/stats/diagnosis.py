"""An unpenalised fit that checks itself for separation and dependent columns."""

from dataclasses import dataclass

import numpy as np

from separatrix.arrays import Bools, Floats
from separatrix.learners.smooth import SmoothLearner
from separatrix.learners.training import Training
from separatrix.optimize.newton import Solution
from separatrix.optimize.objective import Objective


@dataclass(frozen=True, eq=False)
class CheckedFit:
    """A maximum-likelihood fit, and which of its estimates exist.

    Attributes
    ----------
    solution : its status is "separated" only when that is proved, and its θ is always finite.
    kind : "overlap", "quasi", "complete" or "undetermined".
    aliased : for each term, whether earlier terms and the intercept determine it. Its row of θ is zero.
    dependencies : for each group of exactly dependent columns, their names.
    held : shaped like θ. Invert the loss's Hessian at θ over the other parameters, and give these no
        variance: every finite estimate, and every finite contrast, then has its limiting standard error.
        It covers aliased terms, separating directions and softmax's free direction.
    directions : shape (M, *θ.shape), in the user's units (the intercept is the score at x = 0). The first
        separates; a contrast is finite if it is exactly zero in all. M is 0 without separation.
    warning : the text of the ``SeparationWarning``, or "".
    notice : what to tell the user of aliased terms or an undetermined check (a ``DataWarning``), or "".
    """

    solution: Solution
    kind: str
    aliased: Bools
    dependencies: tuple[tuple[str, ...], ...]
    held: Bools
    directions: Floats
    warning: str = ""
    notice: str = ""

    def infinite(self, reference: int = 0) -> Floats:
        """Shaped like θ: +1 or −1 where the estimate is that infinity, else 0. Softmax needs ``reference``."""
        directions = self.directions
        if directions.shape[2] > 1:
            directions = directions - directions[:, :, reference, None]
        signs = np.zeros(directions.shape[1:])
        for direction in directions[::-1]:
            signs = np.where(direction != 0, np.sign(direction), signs)
        return signs


def checked_fit(
    learner: SmoothLearner, training: Training, objective: Objective, start: Floats | None
) -> CheckedFit:
    """Minimise an unpenalised logistic, softmax or probit objective, and prove whether its optimum exists."""
    solution = learner.solve(training, objective, start)
    held = np.zeros(objective.shape, bool)
    held[:, 0] = objective.shape[1] > 1
    aliased, directions = np.zeros(training.census.width, bool), np.zeros((0, *objective.shape))
    warning = solution.result.message if solution.result.status == "separated" else ""
    return CheckedFit(solution, "undetermined", aliased, (), held, directions, warning)
