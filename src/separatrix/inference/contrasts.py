"""From a model's parameters to what users read: their own units, and classes against a reference."""

from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.model.inference import Inference, Likelihood
from separatrix.model.model import Model


def in_user_units(theta: Floats, centre: Floats) -> Floats:
    """θ, or changes of it, with the bias at the centre turned into the intercept at zero."""
    if len(theta) == len(centre) or not centre.any():
        return theta
    return np.concatenate([theta[:-1], theta[-1:] - np.tensordot(centre, theta[:-1], 1)])


def against(values: Floats, reference: int | None) -> Floats:
    """Each other class less the reference, along the second axis. A single score is left as it is."""
    if reference is None:
        return values
    if values.shape[1] == 1:
        return -values if reference else values
    return np.asarray(np.delete(values, reference, axis=1) - values[:, reference, None])


def lengths(roots: Floats) -> Floats:
    """Standard errors from roots along the last axis, without overflow in extreme units."""
    return np.asarray(np.hypot.reduce(roots, axis=-1, initial=0.0))


def infinite_signs(fit: Likelihood, reference: int | None) -> Floats | None:
    """+1 or −1 for each estimate that is that infinity, else 0; None without separation."""
    signs = None
    for direction in () if fit.directions is None else fit.directions:
        found = np.sign(against(direction, reference))
        signs = found if signs is None else np.where(signs != 0, signs, found)
    return signs


@dataclass(frozen=True, eq=False)
class Part:
    """One likelihood with its parameters. ``positive`` is its class, if it was fitted against the rest."""

    fit: Likelihood
    theta: Floats
    centre: Floats
    positive: int | None = None

    @property
    def fitted_theta(self) -> Floats:
        """θ before any change of prior."""
        width = len(self.centre)
        return np.vstack([self.theta[:width], self.fit.bias])[: len(self.theta)]


def parts_of(model: Model, inference: Inference) -> list[Part]:
    """The model's likelihoods: one, or one for each class."""
    scorer = model.linear
    centre = np.zeros(model.encoding.width) if scorer.centre is None else scorer.centre
    theta = np.vstack([scorer.coefficients.T, scorer.bias])[: len(centre) + inference.intercept]
    if len(inference.fits) == theta.shape[1] > 1:
        parts = [Part(fit, theta[:, [k]], centre, k) for k, fit in enumerate(inference.fits)]
    else:
        parts = [Part(fit, theta, centre) for fit in inference.fits]
    is_counted = len(parts) in (1, theta.shape[1])
    if not (is_counted and all(part.fit.fits(*part.theta.shape) for part in parts)):
        raise InputError("The model's standard errors do not match its coefficients. Fit it again.")
    return parts


def row_tiles(rows: int, width: int) -> list[slice]:
    """Runs of rows short enough that ``width`` numbers for each take little memory."""
    height = max(64, 1_000_000 // max(width, 1))
    return [slice(start, start + height) for start in range(0, rows, height)]
