"""What is known of a model's uncertainty: what it kept, or more if its training rows are given again."""

from dataclasses import dataclass
from typing import Any

from separatrix.core.errors import InputError
from separatrix.inference.contrasts import Part, parts_of
from separatrix.model.inference import Inference
from separatrix.model.model import Model


@dataclass(frozen=True, eq=False)
class Request:
    """The training rows, if they were given, and the covariance asked for."""

    X: Any = None
    y: Any = None
    sample_weight: Any = None
    cov: str = "model"
    groups: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.cov, str) or self.cov not in ("model", "sandwich", "cluster"):
            raise InputError(f"cov must be 'model', 'sandwich' or 'cluster', not {self.cov!r}.")
        if (self.cov == "cluster") != (self.groups is not None):
            raise InputError("cov='cluster' and groups go together. Give both, with one group for each row.")
        needs_rows = self.cov != "model" or self.y is not None or self.sample_weight is not None
        if needs_rows and self.X is None:
            raise InputError("The model keeps no training rows. Pass X and y as they were given to fit.")


@dataclass(frozen=True, eq=False)
class Evidence:
    """The likelihoods behind a table, and the kind of covariance that they carry."""

    inference: Inference
    parts: list[Part]
    cov: str = "model"
    clusters: int = 0

    @property
    def interval(self) -> str:
        """The kind of interval that the covariance gives."""
        if self.cov != "model":
            return self.cov
        return "laplace" if self.inference.method == "ridge" else "wald"


def gather(model: Model, request: Request, profile: tuple[int, float] | None = None) -> Evidence:
    """The evidence asked for. ``profile`` is the reference and level wanted of a Firth fit."""
    if (inference := model.inference) is None:
        raise InputError(
            f"This {model.estimator} has no standard errors, since its coefficients did not come from "
            "maximising a likelihood over all its rows. Use fit on a logistic or probit model."
        )
    evidence = Evidence(inference, parts_of(model, inference))
    if request.X is None:
        return evidence
    from separatrix.inference.revisit import revisited

    return revisited(model, evidence, request, profile)
