"""Checking a user's loss before training with it."""

from collections.abc import Callable

import numpy as np

from separatrix.core.arrays import Bools, Floats
from separatrix.core.errors import InputError
from separatrix.losses import Loss

_SCORES = np.linspace(-12, 12, 2401) + np.pi / 1000  # off the round numbers, where pieces usually meet
_STEP = 1e-6


def audit(loss: Loss) -> None:
    """Refuse a loss that would mislead a solver, and say where it does."""
    for target in (0, 1):
        with np.errstate(all="ignore"):
            _audit_target(loss, target)


def _audit_target(loss: Loss, target: int) -> None:
    values, slopes = loss.value(_SCORES, target), loss.derivative(_SCORES, target)

    def refuse(faults: Bools, problem: Callable[[int], str], remedy: str) -> None:
        if faults.any():
            at = int(np.where(faults, np.abs(_SCORES[: len(faults)]), np.inf).argmin())
            raise InputError(
                f"At z = {_SCORES[at]:.3f}, t = {target}, the loss {loss.name!r} {problem(at)}. {remedy}"
            )

    def compare(name: str, given: Floats, integral: Callable[[Floats, int], Floats]) -> None:
        above, below = integral(_SCORES + _STEP, target), integral(_SCORES - _STEP, target)
        found = (above - below) / (2 * _STEP)
        slack = (
            1e-4 * np.abs(found) + 1e-8 * np.abs(above) + 1e-6 * np.median(np.abs(integral(_SCORES, target)))
        )
        refuse(
            ~(np.abs(given - found) <= slack + 1e-9),
            lambda at: f"gives the {name} {given[at]:.6g}, but finite differences give {found[at]:.6g}",
            f"Correct the {name}: it is taken in z, and t is 0 or 1.",
        )

    refuse(~np.isfinite(values + slopes), lambda at: "is not finite", "Write it so that it cannot overflow.")
    refuse(values < 0, lambda at: "is negative", "Add a constant, so that its least value is 0.")
    compare("derivative", slopes, loss.value)
    refuse(_jumps(values), lambda at: "jumps", "Use a continuous loss.")
    refuse(_jumps(slopes), lambda at: "has a corner", "Round it off, as the squared hinge does the hinge's.")
    compare("curvature", loss.curvature(_SCORES, target), loss.derivative)
    if loss.convex:
        falls = np.diff(slopes) < -1e-9 * (1 + np.abs(slopes[1:]))
        refuse(falls, lambda at: "bends downwards, so it is not convex", "Use convex=False.")


def _jumps(samples: Floats) -> Bools:
    """Where one difference dwarfs those on both sides of it."""
    changes = np.abs(np.diff(samples))
    neighbours = np.maximum(np.append(changes[1:], np.inf), np.insert(changes[:-1], 0, np.inf))
    return np.asarray(changes > 10 * neighbours + 1e-6 * (1 + np.abs(samples[1:])))
