"""Which values of C to try, and which to take."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.messages import either
from separatrix.training.problem import Training

_MOST_VALUES = 40
_MATTERS = 2e-3  # the relative fall in held-out loss, over a decade of C, that is worth a warning


def default_grid(
    training: Training, l1_ratios: Sequence[float], standardize: bool, factors: Floats | None = None
) -> Floats:
    """Two values a decade, from where the widest column is shrunk away to where the narrowest is free."""
    spreads = training.moments.deviations / (training.penalty_scales() if standardize else 1.0)
    if not spreads.any():
        return np.ones(1)
    total, prior = float(training.census.class_weights.sum()), training.census.prior
    # Logarithms throughout, since the square of a spread may underflow.
    weight, variance = math.log10(total), math.log10(float((prior * (1 - prior)).max()) or 1e-16)
    widest, narrowest = math.log10(spreads.max()), math.log10(_narrowest(training, spreads))
    lows, highs = [], []
    for ratio in l1_ratios:
        ridge = -1.5 - weight - variance - 2 * widest  # a penalty 30 times the loss's curvature
        lasso = math.log10(ratio) - weight - variance / 2 - widest if ratio else -math.inf  # all zero
        lows.append(lasso if ratio == 1 else max(lasso, ridge + math.log10(1 - ratio)))
        highs.append(3 - narrowest if ratio == 1 else 4 - 2 * narrowest - min(ratio * 2, 1))
    if factors is not None and factors.any():  # a term's own C is C over its factor
        lows, highs = (
            [min(lows) + math.log10(factors[factors > 0].min())],
            [max(highs) + math.log10(factors.max())],
        )
    low = math.floor(2 * max(min(lows), -200)) / 2
    high = math.ceil(2 * min(max(max(highs) + max(1 - weight, 0), low + 4), 200)) / 2
    return np.logspace(low, high, min(round(2 * (high - low)) + 1, _MOST_VALUES))


def _narrowest(training: Training, spreads: Floats) -> float:
    """The least spread that a coefficient may have to make up for. Being rare is not being narrow."""
    whole, numeric = training.rows.in_memory(), training.encoding.numeric
    if training.encoding.columns is None and whole is not None and not whole.X.is_dense:
        return float(np.hypot.reduce(spreads))
    return float(np.where(numeric, spreads, 1.0)[spreads > 0].min())


def choose(means: Floats, errors: Floats, one_standard_error: bool) -> tuple[int, int]:
    """The row (mix) and column (C) of the least loss, or of the least C within one error of it."""
    row, column = divmod(int(means.argmin()), means.shape[1])
    if one_standard_error:
        column = int(np.argmax(means[row] <= means[row, column] + np.nan_to_num(errors[row, column])))
    return row, column


def edge_notice(Cs: Floats, means: Floats) -> str | None:
    """What to say if the loss is still falling appreciably where the grid ends."""
    best = int(means.argmin())
    if len(Cs) < 2 or 0 < best < len(Cs) - 1:
        return None
    inner, side, remedy = (1, "smallest", "smaller") if best == 0 else (best - 1, "largest", "larger")
    fall = (means[inner] - means[best]) / abs(math.log10(Cs[inner] / Cs[best]))
    # A loss that is already next to nothing, as on separable classes, has nothing left to gain.
    if not fall > _MATTERS * max(means[best], 0.5):
        return None
    return (
        f"The held-out log loss is least at the {side} C tried, {Cs[best]:.3g}, and still falling there "
        f"({means[inner]:.4g} to {means[best]:.4g}). Give "
        + either(f"Cs with {remedy} values.", f"a {remedy} --C.")
    )


def downhill(loss: Callable[[int], float], start: int, count: int) -> int:
    """The position of the least loss, from a walk each way that crosses plateaus and stops at a rise."""
    best = start
    for way in (1, -1):
        at = start + way
        while 0 <= at < count and loss(at) <= loss(best) * (1 + _MATTERS):
            best, at = min(best, at, key=loss), at + way
        if loss(best) * (1 + _MATTERS) < loss(start):
            break
    return best
