"""``partial_fit`` on wide, sparse rows, such as hashed text. Only the terms that a part has are worked on."""

from dataclasses import replace

import numpy as np

from separatrix.blocks import Block, SparseBlock
from separatrix.blocks.sparse import csr_view, stored_csr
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

_WIDE = 1000  # terms
_FAR = 1000  # a column beyond this, such as a timestamp, needs the centring that only epochs do
_OF_INTERCEPT = 0.1  # its first precision, so that a part of one class does not send it to infinity


def suits_online(learner: SmoothLearner, training: Training, start: LinearScorer | None) -> bool:
    """Whether the steps are ours to choose, and a mini-batch would touch few of the weights."""
    is_plain = learner.learning_rate is None and learner.batch_size is None and not learner.standardize
    is_sparse = not any(part.is_dense for part, _ in _whole(training).X.spans)
    if not (training.census.width >= _WIDE and is_sparse and is_plain and learner.is_all_penalised):
        return False
    return bool(np.abs(training.centre).max() < _FAR) if start is None else start.centre is None


def first_precision(learner: SmoothLearner, earlier: Model | None, training: Training) -> Floats:
    """Shape (outputs, terms and intercept): the penalty's, and a guess at what an ``earlier`` model saw."""
    classes, width = len(training.classes), training.census.width
    precision = np.full((1 if classes == 2 else classes, width + 1), 1 / learner.strength[0])
    precision[:, -1] = _OF_INTERCEPT
    if earlier is None or earlier.term_means is None:
        return precision
    cells, means = _whole(training).X.to_sparse().data, np.abs(earlier.term_means)
    typical = np.square(cells).sum() / max(np.abs(cells).sum(), 1e-300)
    shares = earlier.training_prior[-len(precision) :, None]
    precision += earlier.rows * shares * (1 - shares) * np.append(means * np.maximum(means, typical), 1)
    return precision


def online_step(
    learner: SmoothLearner,
    training: Training,
    start: LinearScorer | None,
    precision: Floats,
    means: Floats,
    share: float,
) -> tuple[Estimate, Floats]:
    """The estimate and its precision after these rows, whose ``share`` of the ``means`` is added to those."""
    narrow, terms = _narrowed(training)
    centre = means[terms] = means[terms] + share * narrow.term_means()
    squares, places = _whole(narrow).X.squared(), np.append(terms, training.census.width)
    own, labels = precision.take(places, axis=1), training.classes.tolist()
    own[:, :-1] = np.maximum(own[:, :-1], _worth_of_a_row(narrow, squares))

    def step(rows: Training, start: LinearScorer | None) -> Estimate:
        objective = learner.objective(rows)
        theta = learner.start_from(start, objective)
        theta = objective.origin() if theta is None else theta
        first = 0 if rows.positive is None else labels.index(rows.positive)
        held = own[first : first + theta.shape[1], : len(theta)].T
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            found = updated(_whole(rows), squares, objective.loss, theta, held.copy(), centre)
        theta, held[:], *losses, passes = found
        before, after = (objective.unit * loss for loss in losses)
        history = Iteration(before, None, 0.0), Iteration(after, None, passes)
        result = FitResult(Status.MAX_ITER, after, None, passes, "sgd", "", history)
        return Estimate(learner.scorer(objective, theta), result)

    few = start and replace(start, coefficients=start.coefficients.take(terms, axis=1))
    estimate = solve(step, learner.needs, narrow, few)
    assert isinstance(estimate.scorer, LinearScorer)
    coefficients = np.zeros((len(own), training.census.width)) if start is None else start.coefficients.copy()
    precision = precision.copy()
    coefficients[:, terms], precision[:, places] = estimate.scorer.coefficients, own
    scorer = replace(estimate.scorer, coefficients=coefficients)
    return replace(estimate, scorer=scorer, term_means=means), precision


def _worth_of_a_row(training: Training, squares: Block) -> Floats:
    """The least precision of each term. Under a weak penalty, the first rows would else be fitted wildly."""
    cells, weights = stored_csr(squares), _whole(training).row_weights
    sums, counts = (np.bincount(cells.indices, each, cells.shape[1]) for each in (cells.data, None))
    return np.asarray(weights.mean() / 4 * sums / np.maximum(counts, 1))


def _whole(training: Training) -> Chunk:
    return training.whole("partial_fit", "fit")


def _narrowed(training: Training) -> tuple[Training, Ints]:
    """The rows with only the terms that they have, or else the first; and those terms."""
    whole = _whole(training)
    cells = whole.X.to_sparse()
    is_used, positions = np.zeros(cells.shape[1], bool), np.empty(cells.shape[1], cells.indptr.dtype)
    is_used[cells.indices if cells.nnz else 0] = True
    terms = np.flatnonzero(is_used)
    positions[terms] = np.arange(len(terms))
    X = SparseBlock(csr_view(cells.data, positions.take(cells.indices), cells.indptr, len(terms)))
    rows, census = RowsInMemory(replace(whole, X=X), 1), replace(training.census, width=len(terms))
    return replace(training, rows=rows, census=census, centre=np.zeros(len(terms)), compiled=False), terms
