"""``partial_fit`` on wide, sparse rows, such as text. Only the terms that a part has are worked on."""

import numpy as np

from separatrix.blocks import SparseBlock
from separatrix.core.arrays import Floats, Ints
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.datasets import Chunk
from separatrix.learners.base import Estimate
from separatrix.learners.multiclass import joined_result
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.online import narrowed, updated
from separatrix.training.problem import Training

_WIDE = 1000  # sparse terms
_FAR = 1000  # a few rows make any column seem far from zero, but only one beyond this loses digits
_OF_INTERCEPT = 0.1  # its own precision, in rows, so that a part of one class does not send it to infinity
_MOST_SCORES = 100_000
_COMMON = 10  # rows of a part, from which they tell a term's spread


def suits_online(learner: SmoothLearner, training: Training) -> bool:
    """Whether the steps are ours to choose, and a mini-batch would touch few of the weights."""
    is_plain = learner.learning_rate is None and learner.batch_size is None and not learner.standardize
    sparse_terms = sum(part.shape[1] for part, _ in _whole(training).X.spans if not part.is_dense)
    return sparse_terms >= _WIDE and is_plain and learner.is_all_penalised


def first_precision(earlier: Model, training: Training) -> Floats:
    """Shape (outputs, terms and intercept): a guess at the curvature of an ``earlier`` model's rows."""
    outputs = _outputs(training)
    if (means := earlier.term_means) is None:
        return np.zeros((outputs, training.census.width + 1))
    cells = _whole(training).X.to_sparse()
    typical = np.median(np.abs(cells.data)) if cells.nnz else 0.0
    found = cells.indices, np.square(cells.data - means.take(cells.indices))
    squares, counts = np.bincount(*found, len(means)), np.bincount(cells.indices, None, len(means))
    # A rare term is taken to be a typical cell or nothing. Others, such as an age, have units of their own.
    is_common = (counts >= _COMMON) | (np.abs(means) > typical)
    measured = (squares + (cells.shape[0] - counts) * means**2) / cells.shape[0]
    variances = np.append(np.where(is_common, measured, np.abs(means) * typical), 1)
    shares = earlier.training_prior[-outputs:, None]
    return np.asarray(earlier.rows * earlier.mean_weight * shares * (1 - shares) * variances)


class Posterior:
    """What the parts have taught of each term, which the next one changes in place.

    A term's line has a weight for each score, a precision for each, and its sum less its centre.
    The intercept has line 0. Terms get theirs as they come, so memory is touched only for those that occur.
    """

    def __init__(self, training: Training, centre: Floats | None) -> None:
        outputs, width = _outputs(training), training.census.width
        self._theta, self._precision, self._sums = (
            np.zeros((width + 1, size)) for size in (outputs, outputs, 1)
        )
        self._lines, self._places = np.zeros((2, width), np.int32)
        self._centre, self._count, self._weight = centre, 1, 0.0

    @classmethod
    def at_origin(cls, learner: SmoothLearner, training: Training) -> "Posterior":
        """Before these first rows."""
        centre = training.centre if learner.fit_intercept and training.centre.any() else None
        posterior = cls(training, None if centre is None else centre * (np.abs(centre) >= _FAR))
        posterior._theta[0] -= training.census.typical_offset or 0.0
        return posterior

    @classmethod
    def about(
        cls, learner: SmoothLearner, earlier: Model, precision: Floats, training: Training
    ) -> "Posterior":
        """From a model at its training prior. ``precision`` is shaped as ``first_precision`` gives it."""
        start = earlier.linear
        posterior = cls(training, start.centre)
        posterior._count = len(posterior._theta)
        posterior._lines[:] = np.arange(1, posterior._count)
        posterior._theta[0], posterior._theta[1:] = start.bias + learner.cut, start.coefficients.T
        posterior._precision[0], posterior._precision[1:] = precision[:, -1], precision.T[:-1]
        if (means := earlier.term_means) is not None:
            posterior._weight = earlier.rows * earlier.mean_weight
            posterior._sums[1:, 0] = posterior._weight * (
                means if start.centre is None else means - start.centre
            )
        return posterior

    def precision(self) -> Floats:
        """A copy, shaped as ``first_precision`` gives it."""
        return np.column_stack([*self._by_term(self._precision), self._precision[0]])

    def estimate(self, learner: SmoothLearner, result: FitResult) -> Estimate:
        """A copy of the present state."""
        coefficients, (means,) = self._by_term(self._theta, self._sums)
        means /= self._weight
        bias = self._theta[0] - learner.cut
        scorer = LinearScorer(coefficients, bias, learner.scorer_link, self._centre)
        return Estimate(scorer, result, term_means=means if self._centre is None else means + self._centre)

    def _by_term(self, *tables: Floats) -> list[Floats]:
        """Their columns, as rows over all the terms."""
        found, lines = [], self._lines.astype(np.intp)
        for table in tables:
            rows = table[: self._count].T.copy()
            rows[:, 0] = 0  # for the terms that have no line
            found.append(rows.take(lines, axis=1))
        return found

    def learn(self, learner: SmoothLearner, training: Training) -> FitResult:
        """Take in these rows. Where they have very many scores, random shares of them take turns in cache."""
        whole, loss = _whole(training), learner.loss_for(training)
        X = SparseBlock((whole.X if self._centre is None else whole.X.shifted(self._centre)).to_sparse())
        rows, typical = Chunk(X, whole.response), float(training.census.class_weights.sum()) / len(whole)
        if (shares := len(rows) * loss.outputs // _MOST_SCORES + 1) == 1:
            return self._learn(learner, loss, rows, typical, training.compiled)
        order = np.random.default_rng(0).permutation(len(rows))
        parts = (rows.take(np.sort(order[at::shares])) for at in range(shares))
        found = [
            self._learn(learner, loss, each, typical, training.compiled)
            for each in parts
            if each.row_weights.any()
        ]
        before, after = (sum(each.history[at].objective for each in found) for at in (0, -1))
        return _result(before, after, sum(each.passes for each in found) / shares)

    def _learn(
        self, learner: SmoothLearner, loss: Loss, rows: Chunk, typical: float, compiled: bool
    ) -> FitResult:
        X, terms, sums = narrowed(rows.X.stored(), weights := rows.row_weights, self._places, compiled)
        lines, weight = self._lines_of(terms), self._weight + float(weights.sum())
        tables, (weighted, counts, plain, squares) = (self._theta, self._precision, self._sums), sums.T
        theta, held, totals = known = [table.take(lines, axis=0) for table in tables]
        totals[:, 0] += weighted
        theta[-1] *= learner.fit_intercept
        means = totals[:, 0] * (learner.fit_intercept / weight)
        penalty = np.full((len(lines), 1), 1 / learner.strength[0])
        penalty[-1] = _OF_INTERCEPT * typical
        # Each term is held at least as one row would hold it, or a weak penalty lets the first rows run wild.
        spreads = (squares - 2 * means * plain) / np.maximum(counts, 1) + means * means
        held += penalty
        np.maximum(held, (typical / 4 * spreads)[:, None], out=held)
        result = _update(learner, loss, Chunk(X, rows.response), theta, held, means)
        held -= penalty
        for table, part in zip(tables, known, strict=True):
            line = f"V{part[0].nbytes}"  # NumPy scatters whole lines far more quickly as single items
            table.view(line)[:, 0][lines] = part.view(line)[:, 0]
        self._weight = weight
        return result

    def _lines_of(self, terms: Ints) -> Ints:
        """Those of distinct terms, of which some may be new, and then the intercept's."""
        lines = np.zeros(len(terms) + 1, np.intp)
        lines[:-1] = self._lines.take(terms)
        new, first = np.flatnonzero(lines[:-1] == 0), self._count
        self._count += len(new)
        lines[new] = self._lines[terms.take(new)] = np.arange(first, self._count)
        return lines


def _update(
    learner: SmoothLearner, loss: Loss, rows: Chunk, theta: Floats, precision: Floats, means: Floats
) -> FitResult:
    """Change θ and its precision in place: at once, or for each class against the rest."""
    C, results = learner.strength[0], []
    for first in range(0, theta.shape[1], loss.outputs):
        own, part = np.s_[:, first : first + loss.outputs], rows
        if loss.outputs < theta.shape[1]:
            part = rows.responding(labels=(rows.labels == first).astype(rows.labels.dtype))
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            found = updated(part, loss, theta[own], precision[own], means, learner.fit_intercept)
        theta[own], precision[own], before, after, passes = found
        results.append(_result(C * before, C * after, passes))
    return results[0] if len(results) == 1 else joined_result(results, map(str, range(len(results))))


def _result(before: float, after: float, passes: float) -> FitResult:
    history = Iteration(before, None, 0.0), Iteration(after, None, passes)
    return FitResult(Status.MAX_ITER, after, None, passes, "sgd", "", history)


def _outputs(training: Training) -> int:
    return 1 if len(training.classes) == 2 else len(training.classes)


def _whole(training: Training) -> Chunk:
    return training.whole("partial_fit", "fit")
