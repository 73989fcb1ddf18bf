"""What ordered classes and matched sets share: Newton's method, the proof of separation, and the errors.

θ has one column, with a row for each term and then for each of the model's own parameters, such as cuts.
The model holds them in the user's units, with no centre.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import qr

from separatrix.blocks import SparseBlock
from separatrix.blocks.base import Csr
from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.checks import require_count
from separatrix.core.errors import InputError, SeparationWarning, warn
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Status
from separatrix.core.spelling import listing
from separatrix.datasets import Census, Chunk, Response, RowsInMemory
from separatrix.inference.covariance import is_weighted
from separatrix.inference.design import Design
from separatrix.inference.evidence import Evidence
from separatrix.inference.profile import profile_of
from separatrix.inference.sandwich import robust_covariance
from separatrix.learners.base import Estimate, Needs, TermLearner
from separatrix.model.inference import Inference, Likelihood, Profile
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.newton.loop import Solution, Stopping, newton
from separatrix.optimize.objective import Meter, Objective
from separatrix.optimize.penalty import Penalty
from separatrix.separation.collinearity import Aliasing, cancelled, dependency_phrase
from separatrix.separation.culprits import Culprits, infinite_terms
from separatrix.separation.limit import HeldStep
from separatrix.separation.row_generation import Cone, Problem, find_cone
from separatrix.separation.signs import unsigned_estimates
from separatrix.training.problem import Training
from separatrix.training.study import Study

_TOLERANCE = 1e-12
_UNPROVED = (
    "No proof was found of whether the outcome is separated, so a very large estimate may be infinite."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class JointObjective(Objective, ABC):
    """A negative log-likelihood of rows in memory, whose ``names`` are those of the rows of θ."""

    names: tuple[str, ...]

    @staticmethod
    def parts(study: Study, whole: Chunk, names: tuple[str, ...]) -> dict[str, Any]:
        """The fields that do not depend on the kind of outcome."""
        census, penalty = Census.of(whole, len(study.classes)), Penalty(np.zeros((len(names), 1)))
        rows, meter = RowsInMemory(whole, 1), Meter(census.entries)
        return {"rows": rows, "census": census, "penalty": penalty, "meter": meter, "names": names}

    @cached_property
    def whole(self) -> Chunk:
        """All the rows."""
        whole = self.rows.in_memory()
        assert whole is not None
        return whole

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.names), 1

    @cached_property
    def to_user(self) -> Floats:
        """The matrix that takes θ to the user's units. ``2·I`` less it is its inverse."""
        matrix = np.eye(self.size)
        matrix[self.census.width :, : self.census.width] = self.centre
        return matrix

    def from_user(self, theta: Floats) -> Floats:
        """θ for parameters in the user's units."""
        return np.asarray(2 * theta - self.to_user @ theta)

    @abstractmethod
    def aliasing(self) -> Aliasing:
        """The terms that the others determine."""

    @abstractmethod
    def constraints(self) -> tuple[Csr, Ints]:
        """A matrix A such that the likelihood never falls along w if ``A·w ≥ 0``, and each row's source.

        Any columns beyond those of θ are nuisance parameters.
        """

    @abstractmethod
    def unit_scores(self, theta: Floats) -> Floats:
        """The gradient of each independent observation, with its weight: shape (observations, rows of θ)."""


@dataclass(frozen=True, kw_only=True)
class JointLearner(TermLearner):
    """Maximum likelihood for a ``Study``. A subclass gives its objective and its scorer."""

    estimator = "GLM"

    max_iter: int | None = None

    def __post_init__(self) -> None:
        if self.max_iter is not None:
            require_count("max_iter", self.max_iter)

    @property
    def needs(self) -> Needs:
        return Needs(rows_in_memory="A formula needs all rows in memory.")

    @abstractmethod
    def objective(self, study: Study) -> JointObjective:
        """The function to minimise."""

    @abstractmethod
    def scorer(self, theta: Floats, width: int) -> LinearScorer:
        """The model of these parameters, which are in the user's units."""

    def separation(self, culprits: Culprits) -> str:
        """What is wrong, without a remedy or a full stop."""
        return culprits.sentence

    def dependency(self, group: tuple[str, ...], aliased: list[str]) -> str:
        """One group of dependent columns in words."""
        return dependency_phrase(group, aliased)

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        assert isinstance(training, Study)
        objective, width = self.objective(training), training.census.width
        aliasing = objective.aliasing()
        aliased, free = np.flatnonzero(aliasing.aliased), np.ones(objective.shape, bool)
        free[aliased] = False
        if groups := aliasing.groups(training.encoding):
            causes = "; ".join(self.dependency(*group) for group in list(groups.items())[:5])
            warn(
                f"Some columns add nothing to the others: {causes}. The fit went on with "
                f"{listing([objective.names[j] for j in aliased])} aliased, at zero. Leave them out."
            )
        null = objective.null_parameters()
        own = np.arange(objective.size)[:, None] >= width
        if own.any() and objective.census.typical_offset is not None:
            null = self._solve(objective, null, own, runs_on=True).theta
        solution, free, findings = self._checked(objective, self._solve(objective, null, free), free)
        theta, result = objective.to_user @ solution.theta, solution.result
        point = objective.evaluate(solution.theta, with_hessian=True)
        root, absent = None, "the fit did not converge"
        if result.status in (Status.CONVERGED, Status.SEPARATED):
            root = information_root(objective, point.loss_hessian, free)
            absent = "the information matrix is singular to working precision" if root is None else ""
        fit = Likelihood(
            -point.value,
            -objective.evaluate(null).value,
            np.zeros(1),
            None if root is None else (objective.to_user @ root)[:, None],
            absent=absent,
            aliased=aliased,
            held=np.flatnonzero(~free),
            **findings,
        )
        weight = float(objective.whole.row_weights.sum())
        inference = Inference("likelihood", False, weight, is_weighted(training.census), (fit,))
        return Estimate(self.scorer(theta[:, 0], width), result, inference)

    def _solve(self, objective: Objective, start: Floats, free: Bools, *, runs_on: bool = False) -> Solution:
        steps = 100 if self.max_iter is None else self.max_iter
        stopping = Stopping(_TOLERANCE, steps, stop_on_runaway=not runs_on)
        with np.errstate(all="ignore"):
            point = objective.evaluate(start, with_hessian=True)
            if not point.is_finite:
                raise InputError("The likelihood overflows. Rescale the largest columns, weights or offsets.")
            if not free.any():
                return Solution(start, FitResult(Status.CONVERGED, point.value, 0.0, 1.0, HeldStep.name))
            return newton(objective, point, HeldStep(objective, free), stopping)

    def _checked(
        self, objective: JointObjective, solution: Solution, free: Bools
    ) -> tuple[Solution, Bools, dict[str, Any]]:
        """The fit once it is proved whether an optimum exists, what is free in it, and what was found."""
        result, hessian = solution.result, solution.loss_hessian
        if not free.any():
            return solution, free, {}
        if (
            result.converged
            and hessian is not None
            and HeldStep(objective, free).factor(hessian).is_well_conditioned
        ):
            return solution, free, {}  # so small a Newton step proves overlap, as in ``diagnose``
        problem, sources = _problem(objective, free)
        if (cone := find_cone(problem)) is None:
            warn(_UNPROVED)
            if result.status is Status.SEPARATED:
                solution = solution._replace(result=replace(result, status=Status.STALLED, message=_UNPROVED))
            return solution, free, {"is_undetermined": True}
        if cone.kind == "overlap":
            if result.status is Status.SEPARATED:  # a false alarm, such as one extreme cell raises
                solution = self._solve(objective, solution.theta, free, runs_on=True)
            return solution, free, {}
        names = np.array(objective.names, object)[: objective.census.width]
        names = names[infinite_terms(cone)[: len(names)] | ((cone.probes is None) & free[: len(names), 0])]
        rows = np.unique(sources[problem.rows.reduce(lambda chunk: [cone.judge(chunk)[0][:, 0]])[0]])
        repeats = objective.whole.response.repeats
        culprits = Culprits(
            cone.kind, names.tolist(), len(rows) if repeats is None else int(repeats[rows].sum())
        )
        message = f"{self.separation(culprits)}. Merge sparse levels, or leave those terms out."
        warn(message, SeparationWarning)
        if result.status is not Status.MAX_ITER:
            solution = solution._replace(result=replace(result, status=Status.SEPARATED, message=message))
        free = np.zeros_like(free) if cone.probes is None else free & ~_pivots(cone, problem, objective.size)
        return solution, free, _directions(objective, problem, cone)

    def design(self, study: Study, by_row: Design) -> Design:
        """The design of the independent observations, from that of the rows."""
        return by_row

    def with_errors(self, model: Model, study: Study, design: Design) -> Model:
        """The model of ``study``, with the standard errors of its rows' ``design``."""
        design, evidence = self.design(study, design), Evidence.of(model)
        fit, objective = evidence.parts[0].fit, self.objective(study)
        if design.errors.cov == "model":
            return model
        if fit.root is not None and fit.root.size:
            root, scores = fit.root[:, 0], objective.unit_scores(objective.from_user(evidence.parts[0].theta))
            robust = robust_covariance(scores @ objective.from_user(np.eye(objective.size)), root, design)
            fit = replace(fit, root=robust.root[:, None], df=robust.df[:, None])
        sampling = evidence.inference.weighted and not design.is_counted
        inference = replace(evidence.inference, fits=(fit,), errors=design.errors, sampling=sampling)
        return replace(model, inference=inference)

    def with_profile(self, model: Model, study: Study, levels: tuple[float, ...]) -> Model:
        """The model with profile-likelihood intervals at these ascending levels."""
        evidence, objective = Evidence.of(model), self.objective(study)
        part, inverse = evidence.parts[0], objective.from_user(np.eye(objective.size))
        if evidence.inference.cov != "model":
            raise InputError(
                "Profile intervals need model-based errors. Use " + option("interval", "wald") + "."
            )
        if part.fit.root is None or not part.fit.root.size:
            return model

        def function(theta: Floats) -> tuple[float, Floats]:
            point = objective.evaluate(inverse @ theta[:, None])
            return point.value, point.gradient[:, 0] @ inverse

        p_values, bounds = profile_of(function, part.theta[:, 0], part.fit.root[:, 0], levels)
        fit = replace(part.fit, profiled=Profile(levels, ((1, 0),), p_values[None], bounds[None]))
        return replace(model, inference=replace(evidence.inference, fits=(fit,)))


def information_root(objective: Objective, hessian: Floats | None, free: Bools) -> Floats | None:
    """A root of the inverse Hessian over the ``free`` parameters, with zeros for the others."""
    root = np.zeros((objective.size, int(free.sum())))
    if not root.size:
        return root
    assert hessian is not None
    found = HeldStep(objective, free).factor(hessian).inverse_root()
    if found.shape[1] < root.shape[1] or not np.isfinite(found).all():
        return None
    root[free[:, 0]] = found
    return root


def _problem(objective: JointObjective, free: Bools) -> tuple[Problem, Ints]:
    """The constraints as rows of one class, with no intercept."""
    A, sources = objective.constraints()
    chunk, fixed = Chunk(SparseBlock(A), Response(np.ones(A.shape[0], np.int32))), np.flatnonzero(~free)
    aliasing = Aliasing.fixing(fixed, A.shape[1])
    return Problem(RowsInMemory(chunk, 1).coarse(), Census.of(chunk, 2), aliasing), sources


def _pivots(cone: Cone, problem: Problem, size: int) -> Bools:
    """Rows of θ that leave no separating direction once held. The cone's own may be nuisance parameters."""
    assert cone.pivots is not None
    assert cone.freedom is not None
    if len(cone.pivots) == size:
        return cone.pivots
    places = np.flatnonzero(problem.free[:size])
    basis, pivots = cone.freedom.basis[: len(places)].toarray(), np.zeros((size, 1), bool)
    pivots[places[qr(basis.T, mode="r", pivoting=True)[1][: np.linalg.matrix_rank(basis)]]] = True
    return pivots


def _directions(objective: JointObjective, problem: Problem, cone: Cone) -> dict[str, Any]:
    """The ``directions`` and ``unsigned`` of a ``Likelihood``."""
    size, to_user = objective.size, objective.to_user
    probes = cone.probes or [problem.as_theta(1 + np.random.default_rng(0).random(int(problem.free.sum())))]
    changes = np.array([cone.direction, *probes])[:, :size]
    unsigned = unsigned_estimates(problem, cone, cone.direction, np.zeros(len(cone.direction)))
    directions = cancelled(to_user @ changes, np.abs(to_user) @ np.abs(changes), 1e-13)
    moved = np.flatnonzero((directions != changes).any(axis=(0, 2)) & (directions[0, :, 0] != 0))
    return {
        "directions": directions,
        "unsigned": np.union1d(unsigned[unsigned < 4 * size], [*4 * moved + 1, *4 * moved + 2]).astype(
            np.intp
        ),
    }
