"""Newton's method with L-BFGS between its Hessians, in Python so plain that a kernel compiles it too.

It proves nothing: ``small_fit`` checks where it ends. θ is flat, as in ``copied_rows``.
For sparse rows a Hessian is flat too: for each parameter, its entry beside the intercept's and its own.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from separatrix.core.arrays import Array, Floats
from separatrix.optimize.newton.certificate import ITERATION, steps_saved
from separatrix.optimize.newton.pairs import Pairs, admit, first_loop, second_loop

_FAR = 3e-3  # a gap above which the curvature changes more than a small sample errs
_MOST_STEPS = 200
_MOST_SETBACKS = 36  # trials that fail, in all; more call for the line search of Newton's method
_MOST_IDLE = 2  # steps that find no smaller gap, after which a small one is taken for rounding


class Rows(Protocol):
    """See ``CopiedRows``."""

    def evaluate(self, theta: Floats) -> tuple[float, Array]:
        """The loss and its gradient."""

    def hessian(self, every: int) -> Array:
        """At the last θ. Only its lower triangle is read."""


class Ridge(NamedTuple):
    """A penalty whose Hessian is ``kron(mix, diag(strengths))``. ``ease`` inverts strengths other than 0."""

    mix: Floats
    strengths: Floats
    ease: Floats


class Sample(NamedTuple):
    """A Hessian from one row in so many: its price in steps, and the share of a gap that its noise leaves."""

    every: int
    price: float
    noise: float


class Plan(NamedTuple):
    """``rough`` Hessians serve far from the optimum, and ``fine`` ones near it.

    ``rounding`` is that of a value. A loss that ``saturates`` loses curvature as the fit improves, so steps
    fall short. From the null model, ``stretch`` turns a slope into the share of variance that it explains.
    """

    rough: Sample
    fine: Sample
    tol: float
    needs_proof: bool
    rounding: float
    saturates: bool
    stretch: float


class End(NamedTuple):
    """Where it stopped, with its last Hessian of the loss, the factor of that, and the steps since.

    The ``value`` and the ``gap`` are those expected at θ. The gap is infinite if it stopped short.
    """

    theta: Floats
    value: float
    gap: float
    hessian: Array
    lower: Array
    scale: float
    steps: int
    iterations: int
    passes: int


def pull(ridge: Ridge, theta: Floats) -> Floats:
    """The penalty's gradient."""
    if len(ridge.mix) == 1:
        return ridge.strengths * theta
    return (ridge.mix.dot(theta.reshape(len(ridge.mix), -1)) * ridge.strengths).ravel()  # type: ignore[no-any-return]


def centred(hessian: Array, ridge: Ridge) -> Array:
    """A flat Hessian's factor: the terms' means, then one over each curvature once they are centred."""
    size = len(ridge.strengths)
    factor, share = np.empty(2 * size), 0.0 if ridge.strengths[-1] else 1 / hessian[-1]
    for j in range(size):
        border, own = hessian[2 * j], hessian[2 * j + 1]
        factor[j] = border * share
        factor[size + j] = 1 / (max(own - border * factor[j], 1e-5 * own) + ridge.strengths[j])
    if share:
        factor[size - 1], factor[-1] = 0, share
    return factor


def solved_centred(factor: Array, right: Floats) -> Floats:
    """With such a factor."""
    means, solution = factor[: len(right)], (right - right[-1] * factor[: len(right)]) * factor[len(right) :]
    solution[-1] -= means.dot(solution)
    return solution  # type: ignore[no-any-return]


def factorised(hessian: Array, ridge: Ridge, damping: float) -> Array:
    """The Cholesky factor of their sum, with the diagonal raised by a share of itself."""
    matrix, scores, size = hessian.astype(np.float64), len(ridge.mix), len(ridge.strengths)
    diagonal = matrix.ravel()[:: len(matrix) + 1]
    if scores == 1:
        diagonal += ridge.strengths
    else:
        terms = np.arange(size)
        matrix.reshape(scores, size, scores, size)[:, terms, :, terms] += np.multiply.outer(
            ridge.strengths, ridge.mix
        )
    diagonal *= 1 + damping
    upper, failed = lapack.dpotrf(matrix.T, 0, 0, 1)
    if failed:
        raise np.linalg.LinAlgError
    return upper.T  # type: ignore[no-any-return]


def solved(lower: Array, right: Floats) -> Floats:
    """With such a factor."""
    return solved_centred(lower, right) if lower.ndim == 1 else lapack.dpotrs(lower.T, right)[0]


def direction(pairs: Pairs, steps: int, lower: Array, scale: float, gradient: Floats) -> Floats:
    """The step, so many after the factor was made."""
    descent = np.negative(gradient)
    if not steps:
        return solved(lower, descent)
    shares = first_loop(pairs, descent)
    step = solved(lower, descent) * scale
    return step + second_loop(pairs, shares, step)


def is_worth_buying(sample: Sample, gap: float, pace: float, aim: float, steps: int) -> bool:
    """Whether a Hessian pays at this gap, so many steps after the last."""
    if gap > _FAR:
        return sample.price < 1 or steps > max(2 * sample.price, 5)
    if steps < sample.price / 3:  # the pace of so few says too little
        return False
    better = min(2 * gap + sample.noise + 1e-5, 0.1)
    return steps_saved(aim / gap, pace, better) > sample.price or not sample.price


def descend(
    rows: Rows, theta: Floats, ridge: Ridge, hessian: Array, plan: Plan, pairs: Pairs, path: Floats
) -> End:
    """From θ, where the loss's ``hessian`` is guessed or is empty, until ``path`` is full at the latest.

    A line of ``path`` is an iteration's value, gap, passes and, if there is room, θ.
    """
    value, slopes = rows.evaluate(theta)
    gradient, sample = pull(ridge, theta), plan.rough
    value += float(gradient.dot(theta)) / 2
    gradient += slopes
    if not len(hessian):
        hessian = rows.hessian(sample.every)
    lower = factorised(hessian, ridge, plan.rounding)
    scale, gap, pace, iterations, passes, steps = 1.0, math.inf, 1.0, 0, 1, 0
    least, idle, setbacks = gap, 0, 0
    while iterations < len(path) and passes < _MOST_STEPS:
        step = direction(pairs, steps, lower, scale, gradient)
        slope = float(gradient.dot(step))
        fall, gap = -slope / 2 / value / gap, -slope / 2 / value
        if not (gap > 0 and math.isfinite(gap)):
            break
        pace = min(max(fall, math.sqrt(fall * pace)), 0.9) if steps else min(max(2 * gap, sample.noise), 0.2)
        is_iteration = steps % ITERATION == 0
        if is_iteration:
            path[iterations, 0], path[iterations, 1], path[iterations, 2] = value, gap, passes
            np.positive(theta[: path.shape[1] - 3], path[iterations, 3:])
            iterations += 1
        aim = plan.tol
        if plan.needs_proof and gap < 1e-2:  # by the penalty's curvature alone
            worth = float(gradient.dot(gradient * ridge.ease))
            aim *= min(-slope / (worth + 1e-300), 1.0) / 3
        aim = max(aim, plan.rounding**2 / 300)
        least, idle = min(least, gap), 0 if gap < least else idle + 1
        if gap * pace <= aim or (idle > _MOST_IDLE and least < plan.rounding / 1000):
            return End(
                theta + step, value * (1 - gap), gap * pace, hessian, lower, scale, steps, iterations, passes
            )

        length = 1.0
        if plan.saturates and not steps:
            is_first = passes == 1 and plan.stretch > 0
            length = 1 / max(1 + plan.stretch * slope, 1 / 3) if is_first else 1 + min(2 * gap, 0.8)
        while True:
            moved = theta + length * step
            loss, slopes = rows.evaluate(moved)
            turned, passes = pull(ridge, moved), passes + 1
            reached = loss + float(turned.dot(moved)) / 2
            turned += slopes
            if reached <= value * (1 + plan.rounding):
                break
            setbacks += 1
            if setbacks == _MOST_SETBACKS:
                return End(
                    theta, value, math.inf, hessian, lower, scale, steps, iterations - is_iteration, passes
                )
            # To where the tangents meet, as in ``line_search``: the corner, if one wild row makes a kink.
            rising = float(turned.dot(step))
            meeting = (rising - (reached - value) / length) / (rising - slope + 1e-300)
            length *= max(meeting, 1e-4) if 0 < meeting < 1 else 0.1

        sample = plan.rough if gap * pace > _FAR else plan.fine
        if is_worth_buying(sample, gap * pace, pace, aim, steps + 1):
            hessian = rows.hessian(sample.every)
            lower, scale, steps = factorised(hessian, ridge, plan.rounding), 1.0, 0
        else:
            ease = admit(pairs, steps, (theta, gradient), (moved, turned))
            scale *= math.sqrt(min(max(-length * length * slope * ease, 0.1), 4.0))
            steps += 1
        theta, value, gradient = moved, reached, turned
    return End(theta, value, math.inf, hessian, lower, scale, steps, iterations, passes)
