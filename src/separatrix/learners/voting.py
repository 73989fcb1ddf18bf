"""Fitting one of our learners to every contest of a multiclass scheme, on rows that are encoded once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import warn
from separatrix.datasets import Chunk, Response
from separatrix.encoding import EncodingOptions, class_factors
from separatrix.learners.base import Learner
from separatrix.learners.one_vs_rest import joined_result
from separatrix.model.model import Model
from separatrix.model.scorers import LdaScorer, QdaScorer, VotingScorer
from separatrix.model.voting import Scheme, contests
from separatrix.training.inputs import comes_in_parts
from separatrix.training.problem import Training

BINARY = np.arange(2)
"""The classes of every contest, as in scikit-learn: 1 is the positive side."""


def contest_rows(labels: Ints, negative: int | None, positive: int) -> slice | Ints:
    """The rows that take part."""
    return slice(None) if negative is None else np.flatnonzero((labels == negative) | (labels == positive))


@dataclass(frozen=True, kw_only=True)
class VotingLearner(Learner):
    """The options on columns are those of ``inner``."""

    scheme: ClassVar[Scheme]

    inner: Learner

    def prepare(self, X: Any, y: Any, sample_weight: Any) -> Training:
        if comes_in_parts(X):
            self.require_streamable()
        unweighted: dict[str, Any] = {} if self._side_weight is None else {"class_weight": None}
        return replace(self.inner, **unweighted).prepare(X, y, sample_weight)

    @property
    def _side_weight(self) -> Any:
        """The class weights, if they are for the sides 0 and 1 of each contest and not the user's classes."""
        given = getattr(self.inner, "class_weight", None)
        return None if isinstance(given, Mapping) and not set(given) <= {0, 1} else given

    def encoding_options(self) -> EncodingOptions:
        return self.inner.encoding_options()

    def train(self, training: Training, start: Model | None = None) -> Model:
        whole = training.whole(self.estimator, f"{self.inner.estimator} itself")
        class_weight, count = self._side_weight, len(training.classes)
        if (
            count > 2
            and isinstance(class_weight, Mapping)
            and set(class_weight) & set(training.classes.tolist())
        ):
            warn(
                f"Inside {self.estimator}, class_weight={class_weight} was applied to the sides 0 and 1 of "
                "each contest, as in scikit-learn. To weight your own classes, name all of them."
            )
        models = [
            self.inner.train(_contest(training, whole, class_weight, *pair))
            for pair in contests(self.scheme, count)
        ]
        notes = (
            f"{' against '.join(m.classes[::-1])}: {m.result.message}" for m in models if m.result.message
        )
        result = joined_result([model.result for model in models], np.arange(len(models)))
        voters: Any = tuple(model.scorer for model in models)
        scorer = VotingScorer(self.scheme, count, voters)
        joined = self.assemble(training, scorer, replace(result, message=" ".join(notes)))
        return replace(
            joined, settings={"estimator": {"name": models[0].estimator, "settings": models[0].settings}}
        )


class OneVsRestLearner(VotingLearner):
    """The learner of ``OneVsRest``."""

    estimator = "OneVsRest"
    scheme = "one-vs-rest"


class OneVsOneLearner(VotingLearner):
    """The learner of ``OneVsOne``."""

    estimator = "OneVsOne"
    scheme = "one-vs-one"


def voter_models(model: Model) -> list[Model]:
    """The binary models inside one of all the classes. They share its result, and have no standard errors."""
    scorer, prior, inner = model.scorer, model.training_prior, model.settings.get("estimator")
    is_described = isinstance(inner, dict) and "name" in inner and isinstance(inner.get("settings"), dict)
    if not (isinstance(scorer, VotingScorer) and inner and is_described):
        raise ValueError(f"the binary classifiers of {model.estimator} are not described")
    models = []
    for (negative, positive), voter in zip(contests(scorer.scheme, len(prior)), scorer.voters, strict=True):
        rest = np.delete(prior, positive).sum() if negative is None else prior[negative]
        shares = np.array([rest, prior[positive]]) / (rest + prior[positive])
        assumed = voter.gaussians.priors if isinstance(voter, LdaScorer | QdaScorer) else None
        parts = BINARY, shares, model.rows, model.result, model.encoding, voter
        models.append(Model(inner["name"], inner["settings"], *parts, prior=assumed))
    return models


def _contest(
    training: Training, whole: Chunk, class_weight: Any, negative: int | None, positive: int
) -> Training:
    part = whole if len(training.classes) == 2 else whole.take(contest_rows(whole.labels, negative, positive))
    labels = (part.labels == positive).astype(np.int32)
    weights: Floats | None = part.weights
    if class_weight is not None:
        factors = class_factors(class_weight, BINARY, np.bincount(labels, weights, 2).astype(float))
        weights = part.row_weights * factors[labels]
    names: Array = np.array(
        ["the rest" if side is None else str(training.classes[side]) for side in (negative, positive)]
    )
    return Training.of(
        Chunk(part.X, Response(labels, weights)), training.encoding, names, training.rows.threads
    )
