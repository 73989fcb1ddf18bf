"""Losses of a score z and a target t, to evaluate, to plot, or to train ``LossClassifier`` with.

The target is 0 or 1, and ``s = 2t − 1``. Arguments broadcast, and results have one entry for each row.

>>> import separatrix as sx
>>> sx.losses.hinge.value([-1.0, 0.5, 2.0], 1).tolist()
[2.0, 0.5, 0.0]
>>> sx.losses.cross_entropy.derivative(0.0, [0, 1]).tolist()
[0.5, -0.5]
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.model.scorers import normalised
from separatrix.optimize.losses import base as _solver
from separatrix.optimize.losses.base import SquaredHingeLoss
from separatrix.optimize.losses.probit import ProbitLoss, probit_terms

__all__ = [
    "Loss",
    "cross_entropy",
    "hinge",
    "perceptron",
    "probit",
    "sigmoid_squared",
    "softmax_cross_entropy",
    "squared",
    "squared_hinge",
    "zero_one",
]

_Function = Callable[[Floats, Floats], Any]
_STEP = 1e-5  # of a central difference, which is then good to about ten digits


class Loss:
    """A loss of your own, from functions of two NumPy arrays of one shape: z, and t of 0s and 1s.

    Parameters
    ----------
    value : the loss on each row, which must not be negative.
    derivative : its derivative in z. Before training, it is checked against finite differences.
    curvature : its second derivative. None takes finite differences of ``derivative``.
    convex : whether it is convex in z. Only then can a fit claim the global optimum.
    threshold : the score above which the class is 1.
    name : what messages and pictures call it.

    >>> import separatrix as sx
    >>> quartic = sx.losses.Loss(lambda z, t: (z - t) ** 4, lambda z, t: 4 * (z - t) ** 3, threshold=0.5)
    >>> float(quartic.value(3, 1)), round(float(quartic.curvature(3, 1)), 6)
    (16.0, 48.0)
    """

    def __init__(
        self,
        value: _Function,
        derivative: _Function,
        curvature: _Function | None = None,
        *,
        convex: bool = False,
        threshold: float = 0.0,
        name: str = "custom",
    ) -> None:
        if not (callable(value) and callable(derivative) and (curvature is None or callable(curvature))):
            raise InputError("A loss's value, derivative and curvature must be functions of (z, t).")
        if not np.isfinite(threshold):
            raise InputError(option("threshold") + f" must be a finite number, not {threshold!r}.")
        self._value, self._derivative, self._curvature = value, derivative, curvature
        self.convex, self.threshold, self.name = bool(convex), float(threshold), name

    def value(self, z: Any, t: Any) -> Floats:
        """The loss on each row."""
        return self._apply(self._value, z, t)

    def derivative(self, z: Any, t: Any) -> Floats:
        """The derivative in z. At a corner it is that of the side where the row is wrong."""
        return self._apply(self._derivative, z, t)

    def curvature(self, z: Any, t: Any) -> Floats:
        """The second derivative in z."""
        return self._apply(self._curvature or partial(_central_difference, self._derivative), z, t)

    def _apply(self, function: _Function, z: Any, t: Any) -> Floats:
        z, t = self._arguments(z, t)
        result = np.asarray(function(z, t), np.float64)
        if result.shape != z.shape and (result.ndim or function is self._value):
            raise InputError(
                f"The loss {self.name!r} returned shape {result.shape} for scores of shape {z.shape}. "
                "Return one number for each row, without summing."
            )
        return result + np.zeros(z.shape)

    def _arguments(self, z: Any, t: Any) -> tuple[Floats, Floats]:
        """Copies, so that a function which works in place harms nobody."""
        try:
            z, t = (np.array(array, np.float64) for array in np.broadcast_arrays(z, t))
        except (TypeError, ValueError):
            raise InputError("z and t must be numbers, in arrays whose shapes broadcast.") from None
        if ((t != 0) & (t != 1)).any():
            raise InputError("The targets t must be 0 or 1. For labels of ±1, pass (t + 1) / 2.")
        return z, t

    def __repr__(self) -> str:
        return f"separatrix.losses.{self.name}" if self._is_ours else f"Loss(name={self.name!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Copies and pickles of a built-in loss are that very loss.
        return self.name if self._is_ours else super().__reduce_ex__(protocol)

    @property
    def _is_ours(self) -> bool:
        return globals().get(self.name) is self


class _SoftmaxLoss(Loss):
    """``logsumexp(z) − z_true``, for z of shape (..., K) and t either one-hot or the class's position."""

    def value(self, z: Any, t: Any) -> Floats:
        z, t = self._arguments(z, t)
        return np.asarray(self._value(z, t))

    def _arguments(self, z: Any, t: Any) -> tuple[Floats, Floats]:
        z, t = np.asarray(z), np.asarray(t)
        if z.ndim and t.shape == z.shape[:-1]:
            t = t[..., None] == np.arange(z.shape[-1])
        z, t = super()._arguments(z, t)
        if not z.ndim or (t.sum(axis=-1) != 1).any():
            raise InputError(
                "Give softmax one score for each class, and t as one-hot rows or class positions."
            )
        return z, t


def _central_difference(function: _Function, z: Floats, t: Floats) -> Floats:
    step = _STEP * np.maximum(1, np.abs(z) / 100)
    return np.asarray((function(z + step, t.copy()) - function(z - step, t.copy())) / (2 * step))


def _solver_terms(loss: _solver.Loss, z: Floats, t: Floats) -> _solver.LossTerms:
    if loss.outputs == 1:
        return loss.evaluate(z.reshape(-1, 1), t.ravel().astype(np.int32), None)
    return loss.evaluate(z.reshape(-1, loss.outputs), t.argmax(axis=-1).ravel(), None)


def _slopes_of(loss: _solver.Loss) -> _Function:
    return lambda z, t: _solver_terms(loss, z, t).slopes.reshape(z.shape)


def _curvature_of(loss: _solver.Loss) -> _Function:
    return lambda z, t: _solver_terms(loss, z, t).curvature.diagonal().reshape(z.shape)


def _margin(z: Floats, t: Floats) -> Floats:
    return (2 * t - 1) * z


def _flat(z: Floats, t: Floats) -> float:
    return 0.0


def _ramp(corner: float, name: str) -> Loss:
    return Loss(
        lambda z, t: np.maximum(corner - _margin(z, t), 0),
        lambda z, t: (1 - 2 * t) * (_margin(z, t) <= corner),
        _flat,
        convex=True,
        name=name,
    )


def _sigmoid_slope(z: Floats, t: Floats) -> Floats:
    return np.asarray(expit(z) * expit(-z))


def _sigmoid_squared_curvature(z: Floats, t: Floats) -> Floats:
    error = expit(-_margin(z, t))
    return np.asarray(error * _sigmoid_slope(z, t) * (2 - 3 * error))


def _log_softmax(z: Floats) -> Floats:
    return normalised(z.reshape(-1, z.shape[-1])).reshape(z.shape)


zero_one = Loss(lambda z, t: _margin(z, t) <= 0, _flat, _flat, name="zero_one")
"""1 where ``s·z ≤ 0``. It is flat almost everywhere, so no gradient can lower it."""

squared = Loss(
    lambda z, t: (z - t) ** 2 / 2, np.subtract, lambda z, t: 1.0, convex=True, threshold=0.5, name="squared"
)
"""``½(z − t)²``, which also punishes a row for being confidently right."""

cross_entropy = Loss(
    lambda z, t: np.logaddexp(0, -_margin(z, t)),
    _slopes_of(_solver.LogisticLoss()),
    _sigmoid_slope,
    convex=True,
    name="cross_entropy",
)
"""``log(1 + exp(−s·z))``, whose derivative is ``σ(z) − t``."""

sigmoid_squared = Loss(
    lambda z, t: expit(-_margin(z, t)) ** 2 / 2,
    lambda z, t: cross_entropy.derivative(z, t) * _sigmoid_slope(z, t),
    _sigmoid_squared_curvature,
    name="sigmoid_squared",
)
"""``½(σ(z) − t)²``. It is not convex, and its derivative vanishes on a badly wrong row."""

probit = Loss(
    lambda z, t: probit_terms(_margin(z, t).ravel())[0].reshape(z.shape),
    _slopes_of(ProbitLoss()),
    _curvature_of(ProbitLoss()),
    convex=True,
    name="probit",
)
"""``−log Φ(s·z)``, which grows as z²/2 on a wrong row."""

hinge = _ramp(1.0, "hinge")
"""``max(0, 1 − s·z)``."""

perceptron = _ramp(0.0, "perceptron")
"""``max(0, −s·z)``. A step of 1 against its derivative is the perceptron's update."""

squared_hinge = Loss(
    lambda z, t: hinge.value(z, t) ** 2,
    _slopes_of(SquaredHingeLoss()),
    _curvature_of(SquaredHingeLoss()),
    convex=True,
    name="squared_hinge",
)
"""``max(0, 1 − s·z)²``."""

softmax_cross_entropy: Loss = _SoftmaxLoss(
    lambda z, t: -_log_softmax(z).sum(axis=-1, where=t == 1),
    lambda z, t: _slopes_of(_solver.SoftmaxLoss(z.shape[-1]))(z, t),
    lambda z, t: -np.exp(_log_softmax(z)) * np.expm1(_log_softmax(z)),
    convex=True,
    name="softmax_cross_entropy",
)
"""``logsumexp(z) − z_true``, for z of shape (rows, K). Its curvature is that in each score alone."""
