"""The function that solvers minimise. It owns the intercept, centring and softmax's free direction."""

import math
import operator
import time
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.memory import available_bytes, bands, has_room
from separatrix.core.messages import option
from separatrix.datasets import Census, Chunk, Dataset, RowsInMemory
from separatrix.datasets.sampling import class_rates
from separatrix.optimize import passes
from separatrix.optimize.losses.base import LogisticLoss, Loss, SoftmaxLoss
from separatrix.optimize.penalty import Penalty


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at θ. ``gradient`` covers its smooth part; ``loss_hessian`` leaves the penalty out."""

    theta: Floats
    value: float
    gradient: Floats
    loss_hessian: Floats | None = None
    kept: passes.RowValues | None = None

    @property
    def is_finite(self) -> bool:
        """False when X holds NaN or infinity, or a score overflowed."""
        return math.isfinite(self.value + self.gradient.sum())


@dataclass
class Meter:
    """The reads of X and the time that a fit has used, shared by the objectives derived from one."""

    entries: int
    passes: float = 0.0
    started: float = field(default_factory=time.perf_counter)

    def charge(self, entries: float) -> None:
        """Count a read of so many stored values."""
        self.passes += entries / max(self.entries, 1)

    @property
    def seconds(self) -> float:
        """Time since the fit began."""
        return time.perf_counter() - self.started


@dataclass(frozen=True, eq=False)
class Objective:
    """``Σ weight·loss((x − centre)·W + b + offset) + penalty(W)`` as a function of θ = (W; b).

    ``rows`` are already centred. Centring is a change of variables that only the intercept feels.
    Multiplying a value by ``unit`` (C, or 1 without a penalty) gives the objective that users see.
    With ``keeps_rows`` a point holds each row's score or curvature, which saves ``Hessian`` a read.
    """

    rows: Dataset[Chunk]
    census: Census
    loss: Loss
    penalty: Penalty
    intercept: bool
    centre: Floats
    meter: Meter
    unit: float = 1.0
    keeps_rows: bool = False

    @classmethod
    def over(
        cls,
        rows: Dataset[Chunk],
        census: Census,
        loss: Loss,
        *,
        centre: Floats | None,
        C: float = np.inf,
        l1_ratio: float = 0.0,
        scales: Floats | None = None,
    ) -> "Objective":
        """Join uncentred rows to a loss. A ``centre`` of None means no intercept.

        Each coefficient is penalised after multiplying it by its entry of ``scales``.
        """
        intercept = centre is not None
        if not (intercept or census.width):
            raise InputError(
                "There is no term to fit. Add a column, or use " + option("fit_intercept", True) + "."
            )
        _require_room(census, loss.outputs, rows.out_of_core)
        centre = np.zeros(census.width) if centre is None else centre
        if centre.any():
            rows = rows.remake(partial(_shifted, centre=centre))
        strength = np.zeros((census.width + intercept, 1))
        strength[: census.width, 0] = 1.0 if scales is None else scales
        l1 = l1_ratio / C * strength if l1_ratio > 0 and np.isfinite(C) else None
        is_lasso = l1_ratio == 1  # its ridge is then zeros that take no memory
        penalty = Penalty(np.zeros(strength.shape) if is_lasso else (1 - l1_ratio) / C * strength**2, l1)
        unit = C if np.isfinite(C) else 1.0
        return cls(rows, census, loss, penalty, intercept, centre, Meter(census.entries), unit)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The shape of θ."""
        return self.census.width + self.intercept, self.loss.outputs

    @cached_property
    def size(self) -> int:
        """The number of parameters."""
        return self.shape[0] * self.shape[1]

    @cached_property
    def may_run_away(self) -> bool:
        """Whether some term has no penalty, so that there may be no optimum."""
        width = self.census.width
        return bool(np.count_nonzero(self.penalty.unpenalised[:width])) if width else self.penalty.is_zero

    def weighted(self, factors: Floats | None) -> "Objective":
        """With each term's penalty multiplied by its factor."""
        if factors is None:
            return self
        return replace(self, penalty=self.penalty.scaled(np.pad(factors, (0, int(self.intercept)))[:, None]))

    def bounded(self, lower: Floats, upper: Floats) -> "Objective":
        """With each term's coefficients kept within its bounds, which may be infinite."""
        rest = (0, int(self.intercept))
        bounds = np.pad(lower, rest, constant_values=-np.inf), np.pad(upper, rest, constant_values=np.inf)
        return replace(self, penalty=replace(self.penalty, bounds=(bounds[0][:, None], bounds[1][:, None])))

    def grouped(self, groups: Ints) -> "Objective":
        """With the group lasso for its L1 part. A group weighs the root of its number of penalised terms."""
        if (l1 := self.penalty.l1) is None:
            return self
        groups = np.pad(groups, (0, int(self.intercept)))
        weights = np.sqrt(np.bincount(groups, l1[:, 0] > 0))[groups, None]
        return replace(self, penalty=replace(self.penalty, l1=l1 * weights, groups=groups))

    def origin(self) -> Floats:
        """The θ that gives a typical row the score zero."""
        theta = np.zeros(self.shape)
        if self.intercept and self.census.typical_offset:
            theta[-1] = -self.census.typical_offset
        return theta

    def without_offset(self) -> "Objective":
        """The objective in which θ = 0 gives every row the score zero."""
        if self.census.typical_offset is None:
            return self
        rows = self.rows.remake(partial(Chunk.responding, offset=None))
        return replace(self, rows=rows, census=replace(self.census, typical_offset=None))

    def null_parameters(self) -> Floats:
        """The best θ that ignores X; with an offset, or bounds that rule out zero, one that is near it."""
        theta = self.origin()
        if self.intercept:
            theta[-1] += self.loss.null_scores(self.census.prior)
        return self.penalty.clipped(theta)

    def null_value(self) -> float:
        """The objective at ``null_parameters``, which costs a pass only with an offset or bounds."""
        if self.census.typical_offset is not None or self.penalty.bounds is not None:
            return self.evaluate(self.null_parameters()).value
        if self.intercept and isinstance(self.loss, LogisticLoss | SoftmaxLoss):
            total = sum(weights := self.census.class_weights.tolist())
            return float(sum(weight * math.log(total / weight) for weight in weights if weight))
        constant = self.null_parameters()[-1] if self.intercept else np.zeros(self.loss.outputs)
        labels = np.arange(self.census.classes, dtype=np.int32)
        scores = constant[None].repeat(len(labels), axis=0)
        return self.loss.evaluate(scores, labels, self.census.class_weights).value

    def parameters(self, coefficients: Floats, intercepts: Floats) -> Floats:
        """θ for (outputs, D) coefficients and intercepts in the user's units."""
        if not self.intercept:
            return np.array(coefficients.T, dtype=np.float64, order="C")
        return np.ascontiguousarray(np.vstack([coefficients.T, intercepts + coefficients @ self.centre]))

    def evaluate(self, theta: Floats, *, with_hessian: bool = False) -> Point:
        """One pass over the rows."""
        kept = None
        if self.keeps_rows and (whole := self.rows.in_memory()) is not None:
            kept = passes.RowValues(np.empty((len(whole), self.loss.outputs)), whole.start)
        penalty, sums = self.penalty.value(theta), self.loss_sums(theta, with_hessian, kept)
        gradient = sums.gradient if sums.gradient.flags.carray else sums.gradient.copy()
        for band in bands(*theta.shape):
            gradient[band] += self.penalty.l2[band] * theta[band]
        return Point(theta, sums.value + penalty, gradient, sums.hessian, kept)

    def loss_sums(
        self, theta: Floats, with_hessian: bool = False, kept: passes.RowValues | None = None
    ) -> passes.Sums:
        """The loss's part of that."""
        self.meter.charge(self.census.entries)
        rows, whole, is_plain = self.rows, self.rows.in_memory(), not with_hessian and kept is None
        if whole is not None:
            has_kernel = passes.is_tiled(whole, self.loss) or passes.is_sparse_softmax(whole, self.loss)
            rows = rows.coarse() if passes.is_fused(whole.X, self.loss) or (is_plain and has_kernel) else rows
            theta = theta if whole.X.is_dense else np.ascontiguousarray(theta)  # or each thread would copy it
        task = partial(passes.loss_sums, loss=self.loss, theta=theta, with_hessian=with_hessian, kept=kept)
        sums: passes.Sums = rows.reduce(task, operator.iadd, result_bytes=8 * self.size ** (1 + with_hessian))
        return sums

    def rounded(self) -> "Objective":
        """Nearly the same function, at a fraction of the cost of a pass; or itself, where there is none."""
        if (whole := self.rows.in_memory()) is None or not passes.is_tiled(whole, self.loss, rounded=True):
            return self
        rough = replace(self, rows=self.rows.coarse().derive(partial(_rounded, outputs=self.loss.outputs)))
        return rough if rough.rounding else self

    @cached_property
    def rounding(self) -> float:
        """That of its rows: see ``Block.rounding``."""
        return self.rows.coarse().reduce(lambda chunk: chunk.X.rounding, max)

    def largest_moves(self, theta: Floats, steps: list[Floats]) -> Floats:
        """For each step, the most that it changes a score in which the loss has curvature at θ."""
        self.meter.charge(self.census.entries)
        return self.rows.reduce(
            partial(passes.largest_moves, loss=self.loss, theta=theta, steps=steps), np.maximum
        )

    def scattered(self, free: Ints, columns: Floats) -> Floats:
        """M columns over the Hessian's ``free`` indices, as M changes of θ: (rows of θ, M, outputs)."""
        whole = np.zeros((self.size, columns.shape[1]))
        whole[free] = columns
        return np.ascontiguousarray(whole.reshape(*self.shape[::-1], -1).transpose(1, 2, 0))

    def without_free_direction(self, theta: Floats) -> Floats:
        """Softmax ignores a shift common to all classes; this picks the equivalent that sums to zero."""
        outputs = theta.shape[-1]
        if outputs == 1:
            return theta
        return theta - (theta @ np.full(outputs, 1 / outputs, theta.dtype))[..., None]

    def moved_to(self, copy: Chunk) -> "Objective":
        """The same function, of a copy of the rows as they were before centring."""
        return replace(self, rows=RowsInMemory(_shifted(copy, self.centre), 1))

    def sample(self, rows: int) -> "Objective":
        """An unbiased estimate of this objective from about so many rows, with rare classes topped up."""
        return self.on(self.rows.sample(class_rates(self.census, rows)))

    def on(self, kept: Dataset[Chunk]) -> "Objective":
        """The same function of a reweighted sample of the rows."""
        census = kept.coarse().reduce(partial(Census.of, classes=self.census.classes))
        self.meter.charge(self.census.entries if self.rows.out_of_core else census.entries)
        return replace(self, rows=kept, census=census)


def _require_room(census: Census, outputs: int, out_of_core: bool) -> None:
    """Every solver holds several copies of θ, and with many classes, of each row's probabilities."""
    rows = 0 if out_of_core or outputs < 100 else census.rows
    if not has_room(size := 8 * outputs * (8 * census.width + 2 * rows)):
        raise InputError(
            f"{census.width:,} terms and {census.classes:,} classes in {census.rows:,} rows need at least "
            f"{size / 1e9:,.1f} GB, and {available_bytes() / 1e9:,.1f} GB is free. Use fewer of them.",
            kind="too-large",
        )


def _rounded(chunk: Chunk, outputs: int) -> Chunk:
    return replace(chunk, X=chunk.X.rounded(outputs))


def _shifted(chunk: Chunk, centre: Floats) -> Chunk:
    return chunk if (X := chunk.X.shifted(centre)) is chunk.X else replace(chunk, X=X)
