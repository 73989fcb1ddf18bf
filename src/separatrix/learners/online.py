"""``partial_fit`` on wide, sparse rows, such as text. Only the terms that a part has are worked on."""

from dataclasses import replace

import numpy as np

from separatrix.blocks import SparseBlock
from separatrix.blocks.base import Csr
from separatrix.blocks.sparse import stored_csr
from separatrix.core.arrays import Floats, Ints
from separatrix.core.result import FitResult, Iteration, Status
from separatrix.datasets import Chunk, RowsInMemory
from separatrix.learners.base import Estimate
from separatrix.learners.fit import solve
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.online import updated
from separatrix.training.problem import Training

_WIDE = 1000  # sparse terms
_FAR = 1000  # a few rows make any column seem far from zero, but only one beyond this loses digits
_OF_INTERCEPT = 0.1  # its own precision, in rows, so that a part of one class does not send it to infinity
_COMMON = 10  # rows of a part, from which they tell a term's spread


def suits_online(learner: SmoothLearner, training: Training) -> bool:
    """Whether the steps are ours to choose, and a mini-batch would touch few of the weights."""
    is_plain = learner.learning_rate is None and learner.batch_size is None and not learner.standardize
    sparse_terms = sum(part.shape[1] for part, _ in _whole(training).X.spans if not part.is_dense)
    return sparse_terms >= _WIDE and is_plain and learner.is_all_penalised


def first_precision(earlier: Model | None, training: Training) -> Floats:
    """Shape (outputs, terms and intercept): a guess at the curvature of an ``earlier`` model's rows."""
    outputs = 1 if len(training.classes) == 2 else len(training.classes)
    if earlier is None or (means := earlier.term_means) is None:
        return np.zeros((outputs, training.census.width + 1))
    cells = _whole(training).X.to_sparse()
    typical = np.median(np.abs(cells.data)) if cells.nnz else 0.0
    squares, counts = _squares_about(means, cells)
    # A rare term is taken to be a typical cell or nothing. Others, such as an age, have units of their own.
    is_common = (counts >= _COMMON) | (np.abs(means) > typical)
    measured = (squares + (cells.shape[0] - counts) * means**2) / cells.shape[0]
    variances = np.append(np.where(is_common, measured, np.abs(means) * typical), 1)
    shares = earlier.training_prior[-outputs:, None]
    return np.asarray(earlier.rows * earlier.mean_weight * shares * (1 - shares) * variances)


def online_step(
    learner: SmoothLearner,
    training: Training,
    start: LinearScorer | None,
    precision: Floats,
    means: Floats,
    share: float,
) -> tuple[Estimate, Floats]:
    """The estimate and its precision after these rows, whose ``share`` of the ``means`` is added to those."""
    centre = _centre(learner, training) if start is None else start.centre
    narrow, terms = _narrowed(training, centre)
    means[terms] += share * narrow.term_means()
    if centre is not None:
        means += share * centre
    middle = means[terms] if centre is None else means[terms] - centre[terms]
    whole, places, labels = _whole(narrow), np.append(terms, training.census.width), training.classes.tolist()
    squares, weight = whole.X.squared(), whole.row_weights.mean()
    penalty = np.append(np.full(len(terms), 1 / learner.strength[0]), _OF_INTERCEPT * weight)
    own = precision.take(places, axis=1) + penalty
    # Each term is held at least as one row would hold it, or a weak penalty lets the first rows run wild.
    sums, counts = _squares_about(middle * learner.fit_intercept, stored_csr(whole.X))
    own[:, :-1] = np.maximum(own[:, :-1], weight / 4 * sums / np.maximum(counts, 1))

    def step(rows: Training, start: LinearScorer | None) -> Estimate:
        objective = learner.objective(rows)
        theta = learner.start_from(start, objective)
        theta = objective.origin() if theta is None else theta
        first = 0 if rows.positive is None else labels.index(rows.positive)
        held = own[first : first + theta.shape[1], : len(theta)].T
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            found = updated(_whole(rows), squares, objective.loss, theta, held.copy(), middle)
        theta, held[:], *losses, passes = found
        before, after = (objective.unit * loss for loss in losses)
        history = Iteration(before, None, 0.0), Iteration(after, None, passes)
        result = FitResult(Status.MAX_ITER, after, None, passes, "sgd", "", history)
        return Estimate(learner.scorer(objective, theta), result)

    few = start and replace(start, coefficients=start.coefficients.take(terms, axis=1), centre=None)
    estimate = solve(step, learner.needs, narrow, few)
    assert isinstance(estimate.scorer, LinearScorer)
    coefficients = np.zeros((len(own), training.census.width)) if start is None else start.coefficients.copy()
    precision = precision.copy()
    coefficients[:, terms], precision[:, places] = estimate.scorer.coefficients, own - penalty
    scorer = replace(estimate.scorer, coefficients=coefficients, centre=centre)
    return replace(estimate, scorer=scorer, term_means=means), precision


def _centre(learner: SmoothLearner, training: Training) -> Floats | None:
    is_far = np.abs(training.centre) >= _FAR
    return training.centre * is_far if learner.fit_intercept and is_far.any() else None


def _squares_about(means: Floats, cells: Csr) -> tuple[Floats, Ints]:
    """For each term, the squared distances of its stored cells from its mean, and their number."""
    squares = np.square(cells.data - means.take(cells.indices))
    sums, counts = (np.bincount(cells.indices, each, len(means)) for each in (squares, None))
    return np.asarray(sums, np.float64), counts


def _whole(training: Training) -> Chunk:
    return training.whole("partial_fit", "fit")


def _narrowed(training: Training, centre: Floats | None) -> tuple[Training, Ints]:
    """The rows less the centre, with only the terms that they have, or else the first; and those terms."""
    whole = _whole(training)
    cells = (whole.X if centre is None else whole.X.shifted(centre)).to_sparse()
    X, terms = SparseBlock(cells).without_empty_terms()
    rows, census = RowsInMemory(replace(whole, X=X), 1), replace(training.census, width=len(terms))
    return replace(training, rows=rows, census=census, centre=np.zeros(len(terms)), compiled=False), terms
