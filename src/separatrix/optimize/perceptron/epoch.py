"""One epoch of the perceptron, written so that it runs on lists in Python or on arrays once compiled."""

from typing import Any


def epoch(rows: Any, order: Any, labels: Any, state: Any, clock: int, record: int) -> tuple[int, int]:
    """Visit the rows in ``order``. Return the mistakes made and the longest run of right answers so far.

    ``rows`` is (dense cells row by row, their width, and the values, terms and pointers of the others).
    ``state`` is (weights, lag, pocket, scores), each flat with one stretch for each score, and is updated
    in place. ``weights − lag / clock`` is the mean of all weights so far. ``pocket`` takes the weights
    that end a run longer than ``record``.
    """
    cells, width, values, terms, pointers = rows
    weights, lag, pocket, scores = state
    outputs, size = len(scores), len(weights) // len(scores)
    mistakes = run = 0
    for row in order:
        first, own = row * width, labels[row]
        for output in range(outputs):
            base, score = output * size, 0.0
            for at in range(width):
                score += cells[first + at] * weights[base + at]
            for at in range(pointers[row], pointers[row + 1]):
                score += values[at] * weights[base + terms[at]]
            scores[output] = score
        rival = 1 if own == 0 else 0
        for output in range(rival + 1, outputs):
            if output != own and scores[output] > scores[rival]:
                rival = output
        clock += 1
        if (scores[0] * (2 * own - 1) if outputs == 1 else scores[own] - scores[rival]) > 0:
            run += 1
            continue
        if run > record:
            record, pocket[:] = run, weights
        mistakes, run = mistakes + 1, 0
        for side in range(min(outputs, 2)):
            base = 0 if outputs == 1 else size * (rival if side else own)
            sign = 2.0 * own - 1 if outputs == 1 else 1.0 - 2 * side
            for at in range(width):
                weights[base + at] += sign * cells[first + at]
                lag[base + at] += (clock - 1) * sign * cells[first + at]
            for at in range(pointers[row], pointers[row + 1]):
                weights[base + terms[at]] += sign * values[at]
                lag[base + terms[at]] += (clock - 1) * sign * values[at]
    return mistakes, record
