"""Ridge, lasso and group-lasso penalties with a strength for each term, and bounds on the coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from separatrix.core.arrays import Array, Bools, Floats, Ints

_BISECTIONS = 60
_DAMPING = 0.3


@dataclass(frozen=True, eq=False)
class Penalty:
    """``½ Σ l2[j]·‖w_j‖² + Σ l1[j]·‖w_j‖₁`` within ``bounds``, for the rows j of the parameters.

    The strengths and the lower and upper bounds have shape (rows, 1). With ``groups``, which numbers each
    row's group, the second sum is of ``‖l1·W‖₂`` over each group's rows and all classes.

    The L2 part is smooth, and belongs to the objective's gradient and Hessian. The rest needs
    ``proximal_newton``; ``l1`` is None when there is no such rest.
    """

    l2: Floats
    l1: Floats | None = None
    groups: Ints | None = None
    bounds: tuple[Floats, Floats] | None = None

    def __post_init__(self) -> None:
        if self.bounds is not None and self.l1 is None:
            object.__setattr__(self, "l1", np.zeros_like(self.l2))

    @cached_property
    def is_zero(self) -> bool:
        """Whether this is maximum likelihood."""
        return self.l1 is None and not self.l2.any()

    @cached_property
    def unpenalised(self) -> Bools:
        """For each row, whether it has no strength."""
        return np.asarray((self.l2 if self.l1 is None else self.l2 + self.l1).ravel() == 0)

    def value(self, theta: Floats) -> float:
        """Both parts."""
        smooth = 0.5 * float(np.vdot(theta, self.l2 * theta))
        return smooth if self.l1 is None else smooth + float(self._norms(self.l1 * theta).sum())

    def l1_change(self, theta: Floats, direction: Floats) -> float:
        """How much a whole step changes the L1 part."""
        if self.l1 is None:
            return 0.0
        if self.groups is None:
            return float((self.l1 * (np.abs(theta + direction) - np.abs(theta))).sum())
        return float((self._norms(self.l1 * (theta + direction)) - self._norms(self.l1 * theta)).sum())

    def as_ridge(self, rows: int, means: Array, squares: Array) -> "Penalty":
        """One to precondition with, for terms of these means and mean squares.

        A term that the L1 part lets go has that much slope, and so some curvature, by the size of its cells.
        """
        if self.l1 is None:
            return self
        sizes = np.minimum(squares / (np.abs(means) + 1e-30), np.sqrt(rows * squares) / 3)
        ridge = self.l2.astype(np.float32)
        ridge[: len(sizes), 0] += _DAMPING * self.l1[: len(sizes), 0] * np.where(sizes > 0, sizes, 1)
        return Penalty(ridge)  # type: ignore[arg-type]

    def scaled(self, factor: float | Floats) -> "Penalty":
        """``factor`` times as strong."""
        return replace(self, l2=self.l2 * factor, l1=None if self.l1 is None else self.l1 * factor)

    def of_terms(self, terms: Ints) -> "Penalty":
        """The penalty on a vector of parameters, which come from these rows."""
        assert self.l1 is not None
        groups = None if self.groups is None else np.unique(self.groups[terms], return_inverse=True)[1]
        bounds = None if self.bounds is None else (self.bounds[0][terms, 0], self.bounds[1][terms, 0])
        return Penalty(self.l2[terms, 0], self.l1[terms, 0], groups, bounds)

    def take(self, rows: Ints) -> "Penalty":
        """The penalty on these rows alone, which hold whole groups."""
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        bounds = None if self.bounds is None else (self.bounds[0][rows], self.bounds[1][rows])
        return Penalty(self.l2[rows], None if self.l1 is None else self.l1[rows], groups, bounds)

    def clipped(self, theta: Floats) -> Floats:
        """The nearest parameters within the bounds."""
        return theta if self.bounds is None else np.clip(theta, *self.bounds)

    def at_bound(self, theta: Floats) -> Bools:
        """Which parameters have reached a bound."""
        if self.bounds is None:
            return np.zeros(theta.shape, bool)
        return np.asarray((theta <= self.bounds[0]) | (theta >= self.bounds[1]))

    def sizes(self, values: Floats) -> Floats:
        """For each parameter, the length of these values over its group."""
        if self.groups is None:
            return np.abs(values)
        return np.broadcast_to(self._norms(values)[self.groups].reshape(self.l2.shape), values.shape)

    def is_active(self, theta: Floats) -> Bools:
        """Which parameters the L1 part does not hold at zero."""
        assert self.l1 is not None
        return np.asarray(
            ((theta if self.groups is None else self.sizes(self.l1 * theta)) != 0) | (self.l1 == 0)
        )

    def pressure(self, gradient: Floats) -> Floats:
        """For parameters at zero, the smooth gradient over what the L1 part resists. Above 1 they move."""
        assert self.l1 is not None
        if self.bounds is not None:
            gradient = np.where(np.where(gradient > 0, *self.bounds) == 0, 0.0, gradient)
        return self.sizes(np.divide(gradient, self.l1, out=np.zeros_like(gradient), where=self.l1 > 0))

    def shrunk(self, target: Floats, stiffness: Floats) -> Floats:
        """The vector z within bounds with the least ``½ Σ stiffness·(l1·(z − target))²`` plus group norms.

        ``stiffness`` is the same throughout a group, so z is a multiple of ``target`` there, clipped.
        """
        l1 = self.l1
        assert l1 is not None

        def multiple(share: Floats) -> Floats:
            return np.where(l1 > 0, share * target, target)

        if self.bounds is not None:
            target = np.where(np.where(target < 0, *self.bounds) == 0, 0.0, target)
        values = multiple(1 - 1 / np.maximum(stiffness * self.sizes(l1 * target), 1))
        if (self.clipped(values) == values)[l1 > 0].all():
            return self.clipped(values)
        low, high = np.zeros(len(l1)), np.ones(len(l1))
        for _ in range(_BISECTIONS):
            share = (low + high) / 2
            is_short = (1 - share) * stiffness * self.sizes(l1 * self.clipped(share * target)) > share
            low, high = np.where(is_short, share, low), np.where(is_short, high, share)
        return self.clipped(multiple(low))

    def _norms(self, values: Floats) -> Floats:
        if self.groups is None:
            return np.abs(values)
        return np.sqrt(np.bincount(self.groups, np.square(values).reshape(len(values), -1).sum(axis=1)))
