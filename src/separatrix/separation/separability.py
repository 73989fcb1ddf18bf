"""Whether a linear rule can separate the classes, with a proof whose check needs only sums and a rank."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas
from separatrix.datasets import Chunk
from separatrix.encoding import Encoding, EncodingOptions
from separatrix.encoding.alignment import in_row_order
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.losses.base import cross_entropy
from separatrix.optimize.objective import Objective
from separatrix.separation import cones
from separatrix.separation.collinearity import Aliasing, find_aliasing
from separatrix.separation.culprits import find_culprits
from separatrix.separation.pairs import gather_positions, present
from separatrix.separation.row_generation import Cone, Core, Problem, find_cone
from separatrix.training.gaps import require_complete_rows, zero_at_gaps
from separatrix.training.inputs import comes_in_parts, indexable
from separatrix.training.preparation import prepare
from separatrix.training.problem import Training

_MOST_CLASS_PAIRS = 45


@dataclass(frozen=True, eq=False)
class Balance:
    """Rows that no linear rule can all put strictly on their own side.

    Attributes
    ----------
    rows : positions in X.
    rivals : for each, the position in ``classes_`` of the class that it is weighed against.
    weights : positive. For each class, the weighted sum of (1, x) over its own rows equals that over the
        rows whose rival it is.
    point : when only two classes take part, the weights of each sum to 1, and this is where the two convex
        combinations meet: a value for each term. Otherwise None.
    """

    rows: Ints
    rivals: Ints
    weights: Floats
    point: Floats | None

    @classmethod
    def of(cls, core: Core, centre: Floats) -> "Balance":
        """The public form of pairs from rows that had ``centre`` subtracted."""
        order = core.rows.positions.argsort(kind="stable")
        rows, weights = core.rows.take(order), core.weights[order] * (2 / core.weights.sum())
        point = rows.X.T @ weights / 2 + centre if len(np.unique(rows.labels)) == 2 else None
        return cls(rows.positions, core.rivals[order], weights, point)


@dataclass(frozen=True, eq=False)
class Proof:
    """What ``verify`` checks.

    Attributes
    ----------
    weights, bias, centre : the scores ``(x − centre)·weightsᵀ + bias``, one for two classes and else one a
        class. No row's own class scores less than another. All are zero under overlap.
    meeting : a few rows whose convex combinations meet, so that separation is not complete.
    tied : balanced rows that span all the rows left on the boundary, so that no more can be separated.
    """

    weights: Floats
    bias: Floats
    centre: Floats
    meeting: Balance | None
    tied: Balance | None


@dataclass(frozen=True, eq=False, repr=False)
class Separability:
    """The answer of ``separability``.

    Attributes
    ----------
    kind : ``"complete"``, ``"quasi"``, ``"overlap"``, or ``"undetermined"`` when no proof was found.
    columns : the terms whose unpenalised estimates are infinite. Under complete separation that is all of
        them, so if some columns separate the classes alone, only those are named.
    rows : the positions of the rows in which a class is ruled out.
    classes_ : the labels.
    proof : a ``Proof``, or None when undetermined.
    message : the verdict in words.
    """

    kind: str
    columns: list[str]
    rows: Ints
    classes_: Array
    proof: Proof | None
    message: str
    _encoding: Encoding
    _options: EncodingOptions
    _sample_weight: Floats | None

    @property
    def terms(self) -> list[str]:
        """The names of the columns of ``coef_`` and of the entries of ``point``."""
        return [term.name for term in self._encoding.terms]

    @property
    def point(self) -> Floats | None:
        """A point in the convex hulls of two classes, if the proof has one."""
        return self.proof.meeting.point if self.proof and self.proof.meeting else None

    @property
    def coef_(self) -> Floats:
        """The separating weights in the user's units, in scikit-learn's shape."""
        return self._scorer().coefficients

    @property
    def intercept_(self) -> Floats:
        """The separating rule's scores at x = 0."""
        return self._scorer().intercepts

    def decision_function(self, X: Any) -> Floats:
        """The rule's scores: shape (N,) for two classes, positive for the second; else (N, K)."""
        scores = self._scorer().scores(self._encoding.encode(X, owner="separability"))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Classify by the separating rule, which under complete separation gets every training row right."""
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]
        )

    def verify(self, X: Any, y: Any) -> bool:
        """Whether the proof, ``kind``, ``columns`` and ``rows`` hold for this data. It runs no solver."""
        weights = self._sample_weight
        if self.proof is None or (weights is not None and len(weights) != len(y)):
            return False
        with serial_blas():
            training = prepare_in_place(X, y, weights, self._options)
            training.require_finite()
            if (
                training.encoding.terms != self._encoding.terms
                or training.classes.tolist() != self.classes_.tolist()
            ):
                return False
            checked = _checked(training, self.proof)
            if checked is None or checked[1].kind != self.kind:
                return False
            columns, rows, _ = _consequences(*checked, training.encoding)
        return columns == list(self.columns) and np.array_equal(rows, self.rows)

    def __repr__(self) -> str:
        lines = [f"Separability: {self.kind}", f"{self.message}."]
        if self.proof and (meeting := self.proof.meeting):
            rows = listing(np.unique(meeting.rows).tolist())
            where = ""
            if meeting.point is not None and len(meeting.point) <= 8:
                where = f" at ({', '.join(f'{value:.6g}' for value in meeting.point)})"
            lines.append(
                f"No linear rule gets all of rows {rows} right: their convex combinations meet{where}."
            )
        return "\n".join(lines)

    def _scorer(self) -> LinearScorer:
        if self.proof is None or self.kind == "overlap":
            raise NoRuleError(
                f"There is no separating rule: the verdict is {self.kind!r}. Fit LogisticRegression instead."
            )
        return LinearScorer(self.proof.weights, self.proof.bias, "none", self.proof.centre)


class NoRuleError(InputError, AttributeError):
    """Also an AttributeError, so that ``hasattr(answer, "coef_")`` works."""


def separability(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    missing: str = "error",
    categorical: Any = None,
    text: Any = None,
    basis: str | None = None,
    **words: Any,
) -> Separability:
    """Decide whether a linear rule with an intercept separates the classes, and prove it.

    Parameters
    ----------
    X, y : an array, sparse matrix or data frame, and labels of two or more classes.
    sample_weight : rows of weight zero are left out. Other weights do not change the verdict.
    missing, categorical, text, basis, words : how columns become terms, as in ``LogisticRegression``.

    Examples
    --------
    >>> import separatrix as sx
    >>> X, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> answer = sx.separability(X, xor)
    >>> answer.kind, answer.point.round(9).tolist(), answer.verify(X, xor)
    ('overlap', [0.5, 0.5], True)
    >>> sx.separability(X, xor, basis="products").predict(X).tolist()
    [0, 1, 1, 0]
    """
    options = EncodingOptions(missing, categorical, text, basis, "all", **words)
    with serial_blas():
        training = prepare_in_place(X, y, sample_weight, options)
        training.require_finite()
        return decide(training, centred_problem(training, training.centre), options)


def prepare_in_place(X: Any, y: Any, sample_weight: Any, options: EncodingOptions) -> Training:
    """Proofs name rows by position, so any that are dropped for a gap stay, with no weight."""
    if options.missing == "drop" and not comes_in_parts(X):
        y, sample_weight = in_row_order(X, y, sample_weight)
        X, count = indexable(X)
        sample_weight, left_out = zero_at_gaps(X, sample_weight, options)
        require_complete_rows(count, left_out)
        if left_out:
            warn(left_out.note, kind="missing")
        options = replace(options, missing="indicate")
    return prepare(X, y, sample_weight, options)


def centred_problem(training: Training, centre: Floats) -> Problem:
    """The rows less ``centre``, with their dependencies, unless those are bound to be many and idle."""
    census = training.census
    rows = Objective.over(training.rows, census, cross_entropy(census.classes, False), centre=centre).rows
    words = sum(column.width for column in training.encoding.columns or () if column.holds == "text")
    if (census.width if census.class_rows.sum() <= census.width else words) > cones.FEW_PARAMETERS:
        return Problem(rows, census, Aliasing.none(census.width, True, is_known=False))
    return Problem(rows, census, find_aliasing(rows, census, True))


def decide(training: Training, problem: Problem, options: EncodingOptions) -> Separability:
    """The answer for rows that are encoded, and centred on ``training.centre``."""
    cone, centre, proof = find_cone(problem), training.centre, None
    if cone is not None:
        meeting = Balance.of(_smallest_core(problem, cone.core), centre) if cone.core else None
        tied = Balance.of(cone.core, centre) if cone.core else None
        proof = Proof(cone.direction[:-1].T.copy(), cone.direction[-1].copy(), centre, meeting, tied)
    columns, rows, sentence = _consequences(problem, cone, training.encoding)
    whole = training.rows.in_memory()
    weights = None if whole is None or whole.weights is None else whole.weights.copy()
    kind = "undetermined" if cone is None else cone.kind
    return Separability(
        kind, columns, rows, training.classes, proof, sentence, training.encoding, options, weights
    )


def _consequences(problem: Problem, cone: Cone | None, encoding: Encoding) -> tuple[list[str], Ints, str]:
    if cone is None:
        return (
            [],
            np.zeros(0, np.intp),
            "No proof was found: the data is too large, or within rounding of another verdict",
        )
    if cone.kind == "overlap":
        return [], np.zeros(0, np.intp), "The classes overlap, so every unpenalised estimate is finite"
    culprits = find_culprits(problem, cone, encoding)
    rows = np.concatenate(problem.rows.reduce(partial(_separated_rows, cone=cone)))
    return culprits.names, rows, culprits.sentence


def _separated_rows(chunk: Chunk, cone: Cone) -> list[Ints]:
    return [
        chunk.start
        + np.flatnonzero(present(chunk) if cone.probes is None else cone.judge(chunk)[0].any(axis=1))
    ]


def _checked(training: Training, proof: Proof) -> tuple[Problem, Cone] | None:
    width, classes = training.census.width, training.census.classes
    outputs, parts = 1 if classes == 2 else classes, (proof.weights, proof.bias, proof.centre)
    if tuple(map(np.shape, parts)) != ((outputs, width), (outputs,), (width,)):
        return None
    if not all(np.isfinite(part).all() for part in parts) or (proof.meeting is None) != (proof.tied is None):
        return None
    problem, core = centred_problem(training, proof.centre), None
    for balance in filter(None, (proof.meeting, proof.tied)):
        if (core := _checked_core(problem, balance, proof.centre)) is None:
            return None
    cone = _checked_cone(
        problem, np.vstack([np.transpose(proof.weights), proof.bias]).astype(np.float64), core
    )
    return None if cone is None else (problem, cone)


def _smallest_core(problem: Problem, core: Core) -> Core:
    """A few of these pairs that balance by themselves, from only two classes if there are such."""
    A, lengths, _ = problem.constraints(core.rows, core.rivals)
    duels = (
        np.flatnonzero(np.isin(core.rows.labels, two) & np.isin(core.rivals, two))
        for two in combinations(np.unique(core.rivals), 2)
    )
    for pairs in (*islice(filter(len, duels), _MOST_CLASS_PAIRS), np.arange(len(core.rivals))):
        if (found := cones.fewest_balanced(A[pairs])) is not None:
            chosen = pairs[found[0]]
            return Core(core.rows.take(chosen), core.rivals[chosen], found[1] / lengths[chosen])
    return core


def _checked_core(problem: Problem, balance: Balance, centre: Floats) -> Core | None:
    """The pairs of ``balance`` in this data, if they do balance and meet where it says."""
    positions, rivals = np.asarray(balance.rows), np.asarray(balance.rivals)
    weights = np.asarray(balance.weights, np.float64)
    if not (positions.ndim == 1 and len(positions) and positions.shape == rivals.shape == weights.shape):
        return None
    if positions.dtype.kind not in "iu" or not np.isin(rivals, np.arange(problem.census.classes)).all():
        return None
    rows = gather_positions(problem.rows, positions)
    if rows is None or (rows.labels == rivals).any():
        return None
    core = Core(rows, rivals.astype(np.intp), weights)
    A, lengths, _ = problem.constraints(rows, core.rivals)
    scaled = weights * lengths
    if not (cones.is_balanced(A, scaled) and abs(weights.sum() - 2) < 1e-9):
        return None
    # What rounding left over could hide a thin margin, unless removing it barely changes any weight.
    if not (np.abs(cones.rebalanced(A, scaled) - scaled) < scaled / 2).all():
        return None
    if balance.point is not None:
        point, sizes = Balance.of(core, centre).point, abs(rows.X).T @ weights + np.abs(centre)
        if point is None or np.shape(balance.point) != point.shape:
            return None
        if not (np.abs(balance.point - point) <= cones.TIE * sizes).all():
            return None
    return core


def _checked_cone(problem: Problem, direction: Floats, core: Core | None) -> Cone | None:
    """The cone, if ``direction`` gives every pair a margin, except for ties within the span of ``core``."""
    cone = Cone(direction)
    if core is not None:
        A, _, units = problem.constraints(core.rows, core.rivals)
        if (freedom := cones.Freedom.of(A)) is None:
            return None
        cone = problem.cone(direction, freedom, units, core)
    return None if len(problem.objections(cone)) else cone
