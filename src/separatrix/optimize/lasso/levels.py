"""Steps for one score, where most terms are the levels of one column, and the others are few.

No row has two levels, so their block of the Hessian is diagonal, and each level's best value follows from
the other terms by a soft threshold. What is left is a small lasso, on the Schur complement.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from separatrix.blocks import Block, DenseBlock, SparseBlock, with_kernels
from separatrix.blocks.sparse import csr_view, stored_csr
from separatrix.core.arrays import Floats, Ints
from separatrix.core.threads import even_runs
from separatrix.datasets import Chunk
from separatrix.optimize.lasso.gram import Blocks, GramModel
from separatrix.optimize.lasso.working_set import FARTHEST_MOVE, LAST_GAP, Iterate, limits_of
from separatrix.optimize.newton.costs import hessian_budget, is_dense
from separatrix.optimize.objective import Objective, Point
from separatrix.optimize.passes import RowValues, bordered_gram

_PROBED_ROWS = 300
_SORTED_ROWS = 20_000  # at once, since that copies them several times
_MOST_ROUNDS = 100
_LEAST_DAMPING = 1e-6
_NO_SHIFTS = np.zeros((0, 1), np.intp)


class _Split(NamedTuple):
    """A chunk's other terms, and its levels as a CSR matrix with a line for each."""

    chunk: Chunk
    others: Block
    levels: Any


class Levels:
    """An objective's rows, split at the ``run`` of terms that are levels."""

    def __init__(self, objective: Objective, run: slice, compiled: bool) -> None:
        terms = np.arange(objective.shape[0])
        self._run, self._others, self._compiled = terms[run], np.delete(terms, run), compiled

        others = self._others[self._others < objective.census.width]

        def split(chunk: Chunk) -> _Split:
            rest, levels = chunk.X.take_terms(others), stored_csr(chunk.X.take_terms(self._run)).T.tocsr()
            levels.sum_duplicates()
            return _Split(chunk, with_kernels(rest) if compiled else rest, levels)

        objective.meter.charge(objective.census.entries)
        self._rows = objective.rows.derive(split)

    @classmethod
    def of(cls, objective: Objective, whole: Chunk, compiled: bool) -> "Levels | None":
        """None unless there are such levels, and the Hessian of the other terms is cheap."""
        census, budget = objective.census, hessian_budget(objective)
        is_plain = objective.loss.outputs == 1 and objective.penalty.groups is None
        if not is_plain or is_dense(objective) or census.gram_cost > budget:
            return None

        def longest_run(partners: Ints) -> slice | None:
            ends = np.minimum.accumulate(partners[::-1])[::-1]
            first = int((ends - np.arange(len(ends))).argmax())
            others = census.width - int(ends[first] - first)
            return slice(first, ends[first]) if 2 * others < census.width and others**3 < budget else None

        probes = np.arange(0, len(whole), max(len(whole) // _PROBED_ROWS, 1))
        run = longest_run(_partners(whole.take(probes))) and longest_run(
            objective.rows.reduce(_partners, np.minimum)
        )
        return run and cls(objective, run, compiled)

    def step(self, objective: Objective, point: Point, weights: RowValues, target: float) -> Iterate:
        """The quadratic model's minimum over all terms, resolved finely only if it gains near ``target``."""
        objective.meter.charge(objective.census.entries)
        gram, crossed, sums = self._rows.reduce(
            partial(_products, weights=weights, intercept=objective.intercept),
            lambda first, second: [a + b for a, b in zip(first, second, strict=True)],
        )
        is_full = 8 * crossed.nnz > crossed.shape[0] * crossed.shape[1]
        border: Block = DenseBlock(crossed.toarray()) if is_full else SparseBlock(crossed)
        others, run, theta, gradient = self._others, self._run, point.theta[:, 0], point.gradient[:, 0]
        penalty, own = objective.penalty.of_terms(others), objective.penalty.of_terms(run)
        gram += np.diag(penalty.l2)
        (l1, *bounds), curvature = limits_of(own), sums[1] + own.l2
        inverse = np.divide(1, curvature, out=np.zeros(len(run)), where=curvature > 1e-300)
        reach = FARTHEST_MOVE * np.divide(sums[0], sums[1], out=np.full(len(run), np.inf), where=sums[1] > 0)
        reach[inverse == 0] = np.abs(theta[run][inverse == 0])
        lower, upper = (np.clip(theta[run] + way * reach, *bounds) for way in (-1, 1))

        def at(values: Floats) -> tuple[Iterate, Floats]:
            """The model at these values of the other terms, and the levels' best values there."""
            change = values - theta[others]
            slopes = gradient[run] + border.times(change[:, None])[:, 0]
            pull = theta[run] * curvature - slopes
            levels = np.clip((pull - np.clip(pull, -l1, l1)) * inverse, lower, upper)
            moves, image = levels - theta[run], gram @ change
            rise = change @ (gradient[others] + image / 2) + moves @ (slopes + curvature * moves / 2)
            rise += penalty.l1_change(theta[others], change) + own.l1_change(theta[run], moves)
            image += gradient[others] + border.transpose_times(moves[:, None])[:, 0]
            return Iterate(values, image, -float(rise)), levels

        (current, levels), damping = at(penalty.clipped(theta[others])), 0.1
        for _ in range(_MOST_ROUNDS):
            is_free = ((levels != 0) | (l1 == 0)) & (lower < levels) & (levels < upper)
            # Nested levels leave their parent no curvature until one comes to zero. With a damping of 1 each
            # keeps just enough to bound the model from above.
            nearness = np.maximum(l1 / (l1 + np.abs(levels) * curvature + 1e-300), 1e-6)
            taken = border.gram(is_free * inverse * np.maximum(1 - damping * nearness, 0))
            blocks = Blocks([gram - taken], np.zeros(len(others)), _NO_SHIFTS)
            guide = GramModel(current.values, current.slopes, penalty, _NO_SHIFTS, blocks, self._compiled)
            slight = 1e-2 * max(current.decrease, 0.1 * target)
            values, _, promised = guide.minimise(slight)
            start, halvings, best = current, 0, -np.inf
            while halvings < 30 and (trial := at(values))[0].decrease > best:
                if (best := trial[0].decrease) > start.decrease:
                    current, levels = trial
                if best > start.decrease + promised / 2:
                    break
                values, halvings = (values + start.values) / 2, halvings + 1
            if promised > slight:
                damping *= 2.0 ** (halvings - 3)
            elif damping > _LEAST_DAMPING and current.decrease < max(target, LAST_GAP * point.value):
                damping /= 1000
            else:
                break
        else:
            current = current._replace(decrease=current.decrease + promised)
        found = np.empty(len(theta))
        found[others], found[run] = current.values, levels
        return current._replace(values=found)


def _partners(chunk: Chunk) -> Ints:
    """For each term, the first later one that shares a row with it, or the width."""
    if len(chunk) > _SORTED_ROWS:
        return np.minimum(*(_partners(chunk.take(run)) for run in even_runs(len(chunk), 2)))
    matrix = chunk.X.to_sparse()
    terms, width = matrix.indices[: matrix.indptr[-1]], matrix.shape[1]
    following, partners = np.roll(terms, -1), np.full(width, width, terms.dtype)
    following[matrix.indptr[matrix.indptr > 0] - 1] = width
    np.minimum.at(partners, terms, following)
    return partners


def _products(part: _Split, weights: RowValues, intercept: bool) -> list[Any]:
    """The others' Hessian, its border with the levels, and the levels' weighted sizes and squares."""
    own, levels, others = np.ascontiguousarray(weights.of(part.chunk)[:, 0]), part.levels, part.others
    weighted = csr_view(levels.data * own[levels.indices], levels.indices, levels.indptr, len(own))
    ones, terms = np.ones(len(own)), np.arange(others.shape[1] + intercept, dtype=np.int32)
    pieces = [weighted @ each.stored() for each, _ in others.spans] + [(weighted @ ones)[:, None]] * intercept
    crossed = hstack([csr_array(piece) for piece in pieces], format="csr")
    places = np.concatenate(
        [*(terms[: others.shape[1]][at] for _, at in others.spans), terms[others.shape[1] :]]
    )
    crossed = csr_array((crossed.data, places[crossed.indices], crossed.indptr), crossed.shape)
    sizes = abs(weighted) @ ones
    weighted.data *= levels.data
    return [bordered_gram(others, own, intercept), crossed, np.array([sizes, weighted @ ones])]
