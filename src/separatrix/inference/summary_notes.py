"""The words around a table of estimates: what it is, what it assumes, and why a part is missing."""

from collections.abc import Iterator

import numpy as np

from separatrix.core.arrays import Array
from separatrix.inference.evidence import Evidence
from separatrix.model.model import Model

_METHODS = {
    "likelihood": "maximum likelihood",
    "firth": "Firth's penalised likelihood",
    "ridge": "L2 penalty, C={:g}",
    "lasso": "L1 penalty, C={:g}",
}
_INTERVALS = {
    "wald": "Wald intervals and p-values, from the inverse information.",
    "profile": "Profile-likelihood intervals and penalised likelihood-ratio p-values.",
    "sandwich": "Sandwich (HC0) standard errors, with Wald intervals and p-values.",
    "cluster": "Cluster-robust standard errors over {:,} groups, with Wald intervals and p-values.",
    "laplace": "Laplace posterior intervals, which read the penalty as a normal prior. They are not "
    "confidence intervals, and there are no p-values: fit with C=inf for those.",
}
_FEW_CLUSTERS = 30


def coefficient_title(model: Model, reference: int | None) -> str:
    """The model, its method, and which classes are compared."""
    inference, classes = model.inference, model.classes.tolist()
    method = "" if inference is None else f" ({_METHODS[inference.method].format(inference.C)})"
    if reference is not None:
        compared = repr(classes[1 - reference]) if len(classes) == 2 else "each class"
        return f"{model.estimator}{method}: {compared} against {classes[reference]!r}"
    is_one_vs_rest = inference is not None and len(inference.fits) > 1
    return f"{model.estimator}{method}: each class{' against the rest' if is_one_vs_rest else ''}"


def coefficient_notes(
    model: Model, evidence: Evidence, interval: str | None, figures: dict[str, Array]
) -> Iterator[str]:
    """The notes under a table of coefficients."""
    yield from uncertainty_notes(model, evidence, interval)
    if evidence.inference.method == "firth" and interval == "wald":
        yield (
            "The model keeps no profile likelihood for this size of problem, level or reference class, and "
            "Wald figures are poor near separation. summary(X, y) computes the profile."
        )
    if infinite := int((figures["note"] == "infinite").sum()):
        count = "1 estimate is" if infinite == 1 else f"{infinite:,} estimates are"
        others = "The others, and their errors, are the limiting values. " if interval else ""
        yield (
            f"The classes are separated, so {count} infinite. {others}"
            "A penalty (finite C) or Firth's logistic fit gives finite estimates."
        )
    if (figures["note"] == "aliased").any():
        yield (
            "An aliased term is an exact combination of other terms, so it has no estimate of its own. "
            "Those terms absorb its effect."
        )
    yield from _prior_notes(model, evidence)
    if any(term.role in ("date", "duration") for term in model.encoding.terms):
        yield "Dates and durations are in days."


def _prior_notes(model: Model, evidence: Evidence) -> Iterator[str]:
    if model.is_remapped:
        yield "This table is of the fit, before a new prior or calibration adjusted its probabilities."
    if np.array_equal(np.concatenate([part.fit.bias for part in evidence.parts]), model.linear.bias):
        return
    if evidence.inference.intercept:
        yield (
            "The intercept includes the shift to a new prior. Its error treats that shift as known, and the "
            "statistics describe the fit before it."
        )
    else:
        yield "The fit had no intercept. The shift to a new prior, in intercept_, is not in this table."


def uncertainty_notes(model: Model, evidence: Evidence, interval: str | None) -> Iterator[str]:
    """How the errors were found or why they were not, and what is assumed of weights."""
    if model.result.status not in ("converged", "separated"):
        yield f"The fit did not converge, so these are not the optimum. {model.result.message}"
    if any(part.fit.is_undetermined for part in evidence.parts):
        yield "The check for separation proved nothing either way, so a very large estimate may be infinite."
    if interval is not None:
        yield _INTERVALS[interval].format(evidence.clusters)
    if interval == "cluster" and evidence.clusters < _FEW_CLUSTERS:
        yield "With so few groups these errors tend to be too small."
    for part in evidence.parts:
        if part.fit.absent and (interval is None or part.fit.errors is None):
            which = "" if part.positive is None else f" for class {model.classes.tolist()[part.positive]!r}"
            remedy = " Pass the training rows, X and y, to compute them." * part.fit.recoverable
            yield f"There are no standard errors or intervals{which}: {part.fit.absent}.{remedy}"
    if interval is not None and evidence.inference.weighted:
        yield "Weights count as frequencies: a row of weight 2 is two independent rows."
        if model.settings.get("class_weight") is not None and evidence.cov == "model":
            yield "So do class weights here, which misstates the errors. cov='sandwich' allows for them."


def effect_notes(model: Model, evidence: Evidence, interval: str | None, caveats: Array) -> Iterator[str]:
    """The notes under a table of marginal effects."""
    yield (
        "A number's effect is the slope of the probability for each unit. A level's is the change from the "
        "column's first level."
    )
    if model.encoding.basis is not None:
        yield "Slopes include the column's basis terms, and true-or-false columns count as numbers."
    yield from uncertainty_notes(model, evidence, interval)
    if (caveats == "separated").any():
        yield "An effect marked separated rests on an infinite coefficient, so it has no standard error."
    if evidence.parts[0].fit.aliased is not None and len(evidence.parts[0].fit.aliased):
        yield "The terms that determine an aliased one cannot change alone: read their effects with care."
    if model.prior is not None:
        yield "The probabilities are under the model's new prior, which is treated as known."
