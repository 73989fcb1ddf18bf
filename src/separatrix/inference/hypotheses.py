"""Wald tests from a model's saved covariance: of one combination of coefficients, or of several at once."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.encoding.formula import Category, FormulaTerm
from separatrix.encoding.matching import suggestion
from separatrix.inference.evidence import WITHOUT_FIRTH, Evidence, Part, against, in_user_units
from separatrix.inference.summary_table import Estimates, standard_errors
from separatrix.model.by_class import class_position
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer, cut_names

_SINGULAR = 1e-7


@dataclass(frozen=True)
class Contrast:
    """A sum of coefficients, each times its weight, with its Wald test against zero and its interval.

    ``df`` is infinite unless the errors call for a t test. The odds ratios are None unless the link is logit.
    """

    estimate: float
    std_error: float
    z: float
    df: float
    p_value: float
    lower: float
    upper: float
    odds_ratio: float | None = None
    odds_lower: float | None = None
    odds_upper: float | None = None


def contrast(model: Model, weights: Mapping[Any, float], level: float) -> Contrast:
    """The arguments are those of ``GLM.contrast``."""
    part = Evidence.of(model).single_part("Contrasts")
    theta, root = _against_first(part, "A contrast")
    reading = _reading(model, weights, theta.shape)
    terms = np.flatnonzero(reading.any(axis=1))
    if part.fit.aliased is not None and len(aliased := np.intersect1d(terms, part.fit.aliased)):
        names = listing([model.encoding.terms[term].name for term in aliased])
        raise InputError(
            f"The contrast has no estimate, because other terms determine {names}. Leave that out."
        )
    for direction in () if part.fit.directions is None else part.fit.directions:
        moves = reading * against(direction, 0)
        if abs(moves.sum()) > 1e-9 * np.abs(moves).sum():
            raise InputError(
                "The contrast rests on an estimate that separation makes infinite. "
                + ("Fit with " + option("firth", True) + "." if model.has_class_scores else WITHOUT_FIRTH),
                kind="separation",
            )
    df = part.degrees(terms)
    error = standard_errors(np.tensordot(reading, root, 2)[None])
    figures = Estimates.of(np.array([np.vdot(reading, theta)]), error, np.array([df])).wald(level)
    found = {
        name: float(figures[name][0]) for name in ("estimate", "std_error", "z", "p_value", "lower", "upper")
    }
    if model.linear.link == "logit":
        with np.errstate(over="ignore"):
            odds = np.exp([found[name] for name in ("estimate", "lower", "upper")]).tolist()
        found |= zip(("odds_ratio", "odds_lower", "odds_upper"), odds, strict=True)
    return Contrast(df=df, **found)


def _against_first(part: Part, subject: str) -> tuple[Floats, Floats]:
    """θ and the root of its covariance, in the user's units and against the first class."""
    if (root := part.fit.covariance_root()) is None:
        raise InputError(f"{subject} needs the covariance, but " + part.fit.absent + ".")
    return against(in_user_units(part.fitted_theta, part.centre), 0), against(
        in_user_units(root, part.centre), 0
    )


def _reading(model: Model, weights: Mapping[Any, float], shape: tuple[int, ...]) -> Floats:
    """The weights, shaped like θ against the first class. A reference level or class counts as zero."""
    if not isinstance(weights, Mapping) or not all(
        isinstance(w, Real) and math.isfinite(w) for w in weights.values()
    ):
        raise InputError("A contrast is a dict from terms to numbers, such as {'arm=b': 1, 'arm=c': -1}.")
    names = [term.name for term in model.encoding.terms]
    names += cut_names(model.classes) if isinstance(model.scorer, OrdinalScorer) else ["intercept"]
    places = {name: at for at, name in enumerate(names[: shape[0]])}
    reading = np.zeros((shape[0], shape[1] + 1))
    for key, weight in weights.items():
        is_pair = isinstance(key, tuple) and len(key) == 2
        if not is_pair and shape[1] > 1:
            example = model.classes.tolist()[1], key
            raise InputError(
                f"Each class has its own coefficients, so name a class and a term, as in {example!r}."
            )
        name, k = (key[1], class_position(key[0], model.classes, "contrast")) if is_pair else (key, 1)
        if name not in places:  # an interaction may be written either way round
            name = next((known for known in places if _parts(known) == _parts(name)), name)
        if names[: shape[0]].count(name) > 1:
            raise InputError(f"Two coefficients are called {name!r}. Rename the column, and fit again.")
        if name in places:
            reading[places[name], min(k, shape[1])] += weight
        elif _parts(name) not in map(_parts, _with_references(model)):
            raise InputError(
                f"{name!r} is not a term. {suggestion(str(name), list(places))}"
                f"The terms are {listing(list(places), 20)}.",
                kind="unknown-term",
            )
    if not reading[:, 1:].any():
        raise InputError("The contrast is zero whatever the estimates are. Give some term a weight.")
    return reading[:, 1:]


def _parts(name: Any) -> list[str]:
    return sorted(str(name).split(":"))


def _with_references(model: Model) -> Iterator[str]:
    """The names that the terms would have if no level were left out."""
    for column, _ in model.encoding.term_map.levels():
        yield column.level_names[0]
    for group in model.encoding.derived:
        if isinstance(group, FormulaTerm):
            names = (f.level_names if isinstance(f, Category) else f.names for f in group.factors)
            yield from map(":".join, product(*names))


def joint_test(model: Model, terms: Ints, within: Floats | None = None) -> tuple[int, float, float]:
    """The count of these terms' coefficients, Wald's χ² that all are zero, and the errors' own df.

    χ² is NaN if an estimate is infinite, or the clusters are too few to show the errors of so many.
    With ``within``, the hypothesis is that they are its first column plus some mix of its others.
    """
    part = Evidence.of(model).single_part("Tests")
    theta, root = _against_first(part, "A Wald test")
    terms = terms if part.fit.aliased is None else np.setdiff1d(terms, part.fit.aliased)
    theta, root = theta[terms], root[terms]
    if within is not None:
        scales = standard_errors(root.reshape(len(terms), -1))
        scales[scales == 0] = 1
        beyond = np.linalg.qr(within[:, 1:] / scales[:, None], "complete").Q[:, within.shape[1] - 1 :].T
        terms, beyond = terms[(np.abs(beyond) > _SINGULAR).any(axis=0)], beyond / scales
        theta, root = beyond @ (theta - within[:, :1]), np.tensordot(beyond, root, 1)
    values, df = theta.ravel(), part.degrees(terms)
    root = root.reshape(len(values), root.shape[2])
    errors = standard_errors(root)
    is_infinite = part.fit.directions is not None and any(
        against(d, 0)[terms].any() for d in part.fit.directions
    )
    if is_infinite or not (len(values) and df and errors.all()):
        return len(values), math.nan, df
    draws, _, rank, _ = np.linalg.lstsq(root / errors[:, None], values / errors, rcond=_SINGULAR)
    return len(values), float(draws @ draws) if rank == len(values) else math.nan, df
