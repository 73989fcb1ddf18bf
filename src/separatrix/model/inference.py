"""What a model keeps in order to state its uncertainty. No training row is saved with it.

Parameters θ have a row for each term, then one for the bias if there is an intercept, and a column for each
score. They act on columns less the scorer's centre.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.later import Later, MayWait

Method: TypeAlias = Literal["likelihood", "firth", "ridge", "lasso"]
COVARIANCES = ("model", "HC0", "HC1", "HC2", "HC3", "cluster", "survey")


@dataclass(frozen=True)
class ErrorKind:
    """How standard errors were found: one of the ``COVARIANCES``, over so many clusters in each grouping."""

    cov: str = "model"
    clusters: tuple[int, ...] = ()
    strata: int = 0

    @property
    def interval(self) -> str:
        """The word for it in a ``Summary``."""
        return "wald" if self.cov == "model" else "sandwich" if self.cov.startswith("HC") else self.cov

    def degrees(self, rows: int) -> float:
        """The usual degrees of freedom of a test on so many rows."""
        if self.cov not in ("cluster", "survey"):
            return math.inf
        return min(self.clusters, default=rows) - max(self.strata, 1)

    @property
    def note(self) -> str:
        """For the foot of a table."""
        if self.cov == "model":
            return "Wald intervals and p-values, from the inverse information."
        if self.interval == "sandwich":
            return f"Sandwich ({self.cov}) standard errors, with Wald intervals and p-values."
        kind = "Cluster-robust" if self.cov == "cluster" else "Survey (linearised)"
        groups = f" over {' by '.join(f'{count:,}' for count in self.clusters)} groups" * bool(self.clusters)
        strata = f" in {self.strata:,} strata" * (self.strata > 1)
        return f"{kind} standard errors{groups}{strata}, with t intervals and p-values."


@dataclass(frozen=True, eq=False)
class Profile:
    """Profile-likelihood results in the user's units, for pairs of a class and an earlier reference.

    ``p_values`` has shape (pairs, rows of θ), and ``bounds`` has shape (pairs, rows of θ, levels, 2).
    """

    levels: tuple[float, ...]
    pairs: tuple[tuple[int, int], ...]
    p_values: Floats
    bounds: Floats

    def __post_init__(self) -> None:
        if self.p_values.ndim != 2 or len(self.p_values) != len(self.pairs):
            raise ValueError("the profile's p-values do not match its classes")
        if self.bounds.shape != (*self.p_values.shape, len(self.levels), 2):
            raise ValueError("the profile's bounds do not match its levels")

    def against(self, reference: int, others: Sequence[int], level: float) -> Floats | None:
        """The p-value, lower and upper bound, shaped (3, rows of θ, others); None if they were not kept."""
        wanted = [(max(other, reference), min(other, reference)) for other in others]
        at = [at for at, kept in enumerate(self.levels) if math.isclose(kept, level, rel_tol=1e-12)]
        if not at or not set(wanted) <= set(self.pairs):
            return None
        columns = []
        for other, pair in zip(others, map(self.pairs.index, wanted), strict=True):
            bounds = self.bounds[pair, :, at[0]].T
            columns.append([self.p_values[pair], *(bounds if other > reference else -bounds[::-1])])
        return np.array(columns).transpose(1, 2, 0)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """One maximised likelihood.

    Attributes
    ----------
    bias : as fitted, so that a later change of prior is noticed.
    root : a square root of the covariance of θ less its first class, shaped (rows of θ, classes − 1, M).
        The covariance itself would lose the digits of nearly dependent columns.
    errors : in place of a root too large to keep, the standard errors against the first class.
    absent : why there is no root. It is ``recoverable`` if the training rows would give one.
    aliased : the terms that earlier ones determine.
    held : the positions in ``θ.ravel("F")`` that an unpenalised fit holds still to invert its Hessian.
    directions : under separation, changes of θ in the user's units. A finite contrast is zero in all.
    unsigned : flat positions in (rows of θ, classes, classes) of the contrasts that the first direction
        moves, but that were not proved to keep their sign in every separating direction.
    is_undetermined : whether the check for separation proved nothing either way.
    df : with robust errors, each test's degrees of freedom, shaped like ``errors``. 0 means no test.
    """

    log_likelihood: float
    null_log_likelihood: float
    bias: Floats
    root: MayWait[Floats | None] = MayWait(None)
    errors: Floats | None = None
    absent: MayWait[str] = MayWait("")
    recoverable: bool = False
    aliased: Ints | None = None
    held: Ints | None = None
    directions: Floats | None = None
    is_undetermined: bool = False
    profiled: Profile | Later[Profile | None] | None = None
    unsigned: Ints | None = None
    df: Floats | None = None

    @property
    def profile(self) -> Profile | None:
        """The profile likelihood, which Firth's fit leaves until now."""
        return self.profiled.get() if isinstance(self.profiled, Later) else self.profiled

    def covariance_root(self) -> Floats | None:
        """R of shape (rows of θ, scores, M), such that ``θ + R @ z`` is a draw when z is standard normal."""
        if self.root is None or len(self.bias) == 1:
            return self.root
        return np.concatenate([np.zeros_like(self.root[:, :1]), self.root], axis=1)

    def fits(self, size: int, outputs: int) -> bool:
        """Whether this describes a θ of that shape, as a damaged file might not."""
        contrasts = size, max(outputs - 1, 1)
        bounded = [
            (self.aliased, size),
            (self.held, size * outputs),
            (self.unsigned, size * max(outputs, 2) ** 2),
        ]
        return (
            self.bias.shape == (outputs,)
            and (self.root is None or self.root.shape[:-1] == contrasts)
            and (self.errors is None or self.errors.shape == contrasts)
            and (self.df is None or (self.df.shape == contrasts and bool((self.df >= 0).all())))
            and (self.directions is None or self.directions.shape[1:] == (size, outputs))
            and (not isinstance(self.profiled, Profile) or self.profiled.p_values.shape[1] == size)
            and all(at is None or ((at >= 0) & (at < limit)).all() for at, limit in bounded)
        )


@dataclass(frozen=True, eq=False)
class Inference:
    """The uncertainty of a model's coefficients: one fit, or one for each class against the rest.

    ``weight`` is the rows' total. ``C`` and ``standardize`` restate a ridge penalty, to rebuild its Hessian.
    With ``sampling`` weights a row is one observation; other weights are counts, or ``class_weighted`` ones.
    """

    method: Method
    intercept: bool
    weight: float
    weighted: bool
    fits: tuple[Likelihood, ...]
    C: float = math.inf
    standardize: bool = False
    errors: ErrorKind = ErrorKind()
    sampling: bool = False
    class_weighted: bool = False

    @property
    def cov(self) -> str:
        """The kind of covariance. Likelihood-ratio tests hold only under "model"."""
        return self.errors.cov

    @staticmethod
    def joined(parts: Sequence["Inference"]) -> "Inference":
        """The inference of binary fits to the same rows, in the order of their classes."""
        return replace(parts[0], fits=tuple(fit for part in parts for fit in part.fits))
