"""Penalties on the coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separatrix.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Penalty:
    """``½ Σ l2[j]·‖w_j‖² + Σ l1[j]·‖w_j‖₁``, with a strength for each row j of the parameters.

    Both arrays have shape (rows, 1). The L2 part is smooth and belongs to the objective's gradient
    and Hessian; the L1 part is reached through ``prox`` and ``violation``.
    """

    l2: Floats
    l1: Floats | None = None

    @cached_property
    def is_zero(self) -> bool:
        """Whether this is maximum likelihood."""
        return self.l1 is None and not self.l2.any()

    def value(self, theta: Floats) -> float:
        """Both parts."""
        smooth = 0.5 * float(np.vdot(theta, self.l2 * theta))
        return smooth if self.l1 is None else smooth + float((self.l1 * np.abs(theta)).sum())

    def l1_change(self, theta: Floats, direction: Floats) -> float:
        """How much a whole step changes the L1 part."""
        return (
            0.0 if self.l1 is None else float((self.l1 * (np.abs(theta + direction) - np.abs(theta))).sum())
        )

    def prox(self, theta: Floats, step: Floats | float) -> Floats:
        """The proximal map of ``step`` times the L1 part."""
        if self.l1 is None:
            return theta
        return np.asarray(np.sign(theta) * np.maximum(np.abs(theta) - step * self.l1, 0))

    def violation(self, theta: Floats, gradient: Floats) -> Floats:
        """The smallest subgradient, given the smooth gradient: zero exactly at the optimum."""
        if self.l1 is None:
            return gradient
        return np.where(theta == 0, self.prox(gradient, 1.0), gradient + self.l1 * np.sign(theta))

    def scaled(self, factor: float) -> "Penalty":
        """``factor`` times as strong."""
        return Penalty(self.l2 * factor, None if self.l1 is None else self.l1 * factor)
