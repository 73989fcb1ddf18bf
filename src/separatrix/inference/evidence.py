"""What is known of a model's uncertainty, and the way from its parameters to the user's units and classes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.result import Status
from separatrix.core.spelling import listing
from separatrix.model.inference import Inference, Likelihood
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer

WITHOUT_FIRTH = "Merge sparse levels, or leave those terms out."
"""The remedy for separation among ordered classes or in matched sets, which have no Firth's fit."""

_INTERVALS = {
    "profile": "Profile-likelihood intervals and likelihood-ratio p-values.",
    "firth": "Profile-likelihood intervals and penalised likelihood-ratio p-values.",
    "laplace": "Laplace posterior intervals, which read the penalty as a normal prior. They are not "
    "confidence intervals, and there are no p-values: fit with " + option("C", math.inf) + " for those.",
}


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


def infinite_signs(fit: Likelihood, reference: int | None) -> Floats | None:
    """+1 or −1 for each estimate that is that infinity, 0 for a finite one, NaN for one that has no sign.

    It is None without separation.
    """
    if fit.directions is None:
        return None
    if reference is None and fit.directions.shape[2] > 1:  # only differences between classes have a sign
        return np.where(
            np.ptp(fit.directions, axis=2, keepdims=True).any(axis=0), np.nan, 0 * fit.directions[0]
        )
    signs, *others = (np.sign(against(direction, reference)) for direction in fit.directions)
    # The first direction lies inside the cone, so what it leaves at zero can go either way.
    is_unsigned = (signs == 0) & np.any(others, axis=0)
    if fit.unsigned is not None:
        classes = max(fit.directions.shape[2], 2)
        pairs = np.zeros((len(signs), classes, classes), bool)
        pairs.flat[fit.unsigned] = True
        is_unsigned |= np.delete(pairs[:, reference or 0], reference or 0, axis=1)
    return np.where(is_unsigned, np.nan, signs)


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
        return self.theta if len(self.theta) != width + 1 else np.vstack([self.theta[:width], self.fit.bias])

    def degrees(self, terms: Ints | list[int]) -> float:
        """The degrees of freedom of a test on these rows of θ: infinite for z, and 0 if none can hold."""
        return math.inf if self.fit.df is None else float(self.fit.df[terms].min(initial=math.inf))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The likelihoods behind a table of ``model``, and the kind of covariance that they carry."""

    model: Model
    inference: Inference
    parts: list[Part]

    @classmethod
    def of(cls, model: Model) -> "Evidence":
        """What the model kept."""
        if (inference := model.inference) is None:
            raise InputError(
                f"This {model.estimator} has no standard errors, since its coefficients did not come from "
                "maximising a likelihood over all its rows. Use fit on a logistic or probit model."
            )
        if inference.class_weighted and inference.cov == "model":
            inference = replace(inference, fits=tuple(map(_without_miscounted_errors, inference.fits)))
        return cls(model, inference, _parts_of(model, inference))

    @property
    def interval(self) -> str:
        """The kind of interval that the covariance gives."""
        return "laplace" if self.inference.method == "ridge" else self.inference.errors.interval

    @property
    def filled(self) -> list[str]:
        """The columns whose gaps were filled in training, which biases every estimate."""
        term_map = self.model.encoding.term_map
        names = [term_map[owner].name for owner in term_map.owners[term_map.indicators].tolist()]
        return names + [column.name for column, _ in term_map.levels() if column.has_missing_level]

    def claims(self, interval: str | None) -> dict[str, bool]:
        """The arguments of ``Estimates.wald`` that say what may be claimed."""
        is_posterior = interval == "laplace"
        is_valid = not (interval is None or is_posterior or self.filled)
        return {"tested": is_valid, "bounded": is_valid or is_posterior}

    def single_part(self, what: str) -> Part:
        """The one likelihood behind the probabilities, which ``what`` needs."""
        if len(self.parts) > 1 or self.model.calibration is not None:
            raise InputError(
                f"{what} need probabilities from one likelihood, and this {self.model.estimator} has "
                "calibrated or one-vs-rest ones. Use LogisticRegression, or two classes."
            )
        return self.parts[0]

    def notes(self, interval: str | None) -> Iterator[str]:
        """How the errors were found or why they were not, and what is assumed of weights."""
        if self.model.result.status not in (Status.CONVERGED, Status.SEPARATED):
            yield "The fit did not converge, so these are not the optimum. " + self.model.result.message
        if any(part.fit.is_undetermined for part in self.parts):
            yield (
                "The check for separation proved nothing either way, so a very large estimate may be "
                "infinite."
            )
        if (offset := self.model.encoding.offset) is not None:
            classes, side = self.model.classes.tolist(), int(not self.model.encoding.negates_offset)
            whose = f" for {classes[side]!r}" if len(classes) == 2 else ""
            yield f"Offset: {offset!r} is added to each row's score{whose}, and has no coefficient."
        if self.model.left_out:
            yield self.model.left_out.note
        if interval is not None and (interval == "laplace" or not self.filled):
            is_firth = interval == "profile" and self.inference.method == "firth"
            yield _INTERVALS.get("firth" if is_firth else interval) or self.inference.errors.note
        if interval is not None and self.filled:
            loss = "" if interval == "laplace" else ", so there are no p-values or intervals"
            yield (
                f"Gaps in {listing(self.filled)} were filled in, which can bias every estimate{loss}. "
                "Fit the complete rows with " + option("missing", "drop") + "."
            )
        for part in self.parts:
            if part.fit.absent and (interval is None or part.fit.errors is None):
                which = (
                    ""
                    if part.positive is None
                    else f" for class {self.model.classes.tolist()[part.positive]!r}"
                )
                remedy = " Pass the training rows, X and y, to compute them." * part.fit.recoverable
                yield f"There are no standard errors or intervals{which}: " + part.fit.absent + f".{remedy}"
        if interval is not None:
            yield from _weight_notes(self.inference)


def _weight_notes(inference: Inference) -> Iterator[str]:
    if inference.class_weighted:
        yield "The errors allow for the class weights, which add no evidence and set the intercept."
    if inference.sampling:
        yield "Weights are sampling weights: each row is one observation, whatever its weight."
    elif inference.weighted and not inference.class_weighted:
        yield "Weights count as frequencies: a row of weight 2 is two independent rows."


def _without_miscounted_errors(fit: Likelihood) -> Likelihood:
    """A file of format 1 holds errors that took class weights for rows."""
    if fit.root is None and fit.errors is None:
        return fit
    absent = "those in the model file count class weights as evidence"
    return replace(fit, root=None, errors=None, profiled=None, absent=absent, recoverable=fit.profile is None)


def _parts_of(model: Model, inference: Inference) -> list[Part]:
    """The model's likelihoods: one, or one for each class."""
    scorer = model.linear
    centre = np.zeros(model.encoding.width) if scorer.centre is None else scorer.centre
    theta = np.vstack([scorer.coefficients.T, scorer.bias])[: len(centre) + inference.intercept]
    if isinstance(scorer, OrdinalScorer):
        theta = np.vstack([theta, scorer.cuts[:, None]])
    if len(inference.fits) == theta.shape[1] > 1:
        parts = [Part(fit, theta[:, [k]], centre, k) for k, fit in enumerate(inference.fits)]
    else:
        parts = [Part(fit, theta, centre) for fit in inference.fits]
    is_counted = len(parts) in (1, theta.shape[1])
    if not (is_counted and all(part.fit.fits(*part.theta.shape) for part in parts)):
        raise InputError("The model's standard errors do not match its coefficients. Fit it again.")
    return parts


def scored(model: Model, X: Any, *, training: bool = False) -> tuple[Block, Floats]:
    """The terms of X and its scores, offsets included, from one reading."""
    block, offsets = model.encoding.encode_with_offsets(X, owner=model.estimator, training=training)
    return block, model.encoded_scores(block, offsets)


def row_tiles(rows: int, width: int) -> list[slice]:
    """Runs of rows short enough that ``width`` numbers for each take little memory."""
    height = max(64, 1_000_000 // max(width, 1))
    return [slice(start, start + height) for start in range(0, rows, height)]
