"""New rows from a generative model."""

from numbers import Integral
from typing import Any

import numpy as np

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.encoding import match_labels
from separatrix.model.gaussians import Gaussians
from separatrix.model.model import Model
from separatrix.model.scorers import LdaScorer, QdaScorer


def gaussians_of(model: Model) -> Gaussians:
    """The model's class densities, if it has any."""
    if not isinstance(model.scorer, LdaScorer | QdaScorer):
        raise InputError(
            f"{model.estimator} does not model the columns, so it cannot generate rows. "
            + either(
                "Fit LinearDiscriminantAnalysis or QuadraticDiscriminantAnalysis.", "Fit --model lda or qda."
            )
        )
    return model.scorer.gaussians


def sample(model: Model, n: int, random_state: Any = None, label: Any = None) -> tuple[Floats, Array]:
    """``n`` rows of the source columns and their classes: all ``label``, or drawn from the priors."""
    gaussians = gaussians_of(model)
    _require_numbers(model)
    if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 0:
        raise InputError(f"The number of rows to sample must be a whole number, 0 or more, not {n!r}.")
    rng = _generator(random_state)
    if label is None:
        shares = model.assumed_prior * (gaussians.moments.weights > 0)
        labels = rng.choice(len(shares), int(n), p=shares / shares.sum())
    else:
        position = match_labels([label], model.classes)[0]
        if not gaussians.moments.weights[position]:
            raise InputError(f"Class {label!r} has had no rows yet. Give it some with partial_fit.")
        labels = np.full(int(n), position)
    return gaussians.draw(labels, rng)[:, model.encoding.term_map.numbers], model.classes[labels]


def _require_numbers(model: Model) -> None:
    encoding = model.encoding
    others = [c.name for c in encoding.columns or () if c.holds != "number" or c.width != 1]
    if others:
        raise InputError(
            f"Sampling needs numeric columns, since a Gaussian cannot draw {listing(others)}. "
            "Fit the model on the numeric columns alone."
        )
    if encoding.basis is not None:
        raise InputError(
            "Sampling needs plain numeric columns, and this model's Gaussians are over basis functions. "
            "Fit it without a basis."
        )


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            option("random_state")
            + f" must be None, a whole number of 0 or more, or a generator, not {random_state!r}."
        ) from None
