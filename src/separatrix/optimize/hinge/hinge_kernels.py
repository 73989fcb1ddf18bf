"""The compiled loop of dual coordinate descent for the hinge."""

from separatrix.blocks.jit import kernel
from separatrix.core.arrays import Floats, Ints


@kernel
def sweep(
    values: Floats,
    columns: Ints,
    pointers: Ints,
    order: Ints,
    by_row: Floats,
    weights: Floats,
    bias: float,
    stiffness: float,
) -> float:
    """Maximise the dual over each row of ``order`` in turn, and return the new bias.

    ``by_row`` holds α, sign, cost and squared norm side by side; α and ``weights`` are updated in place.
    """
    for row in order:
        first, last = pointers[row], pointers[row + 1]
        score = bias
        for at in range(first, last):
            score += values[at] * weights[columns[at]]
        alpha, sign, bend = by_row[row, 0], by_row[row, 1], by_row[row, 3] + stiffness
        best = min(max(alpha + (1 - sign * score) / bend, 0.0), by_row[row, 2])
        if best != alpha:
            by_row[row, 0] = best
            step = sign * (best - alpha)
            bias += stiffness * step
            for at in range(first, last):
                weights[columns[at]] += step * values[at]
    return bias
