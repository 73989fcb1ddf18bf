"""One against the rest, and one against one, around any binary estimator."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, ClassVar, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from separatrix.core.arrays import Array, Bools, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.result import FitResult
from separatrix.encoding import check_weights
from separatrix.encoding.alignment import aligned, in_row_order
from separatrix.encoding.label_sets import LabelSets
from separatrix.estimators.base import Classifier, _has_probabilities
from separatrix.evaluation.multilabel import LabelTally
from separatrix.learners.base import TermLearner
from separatrix.learners.multiclass import (
    OneVsOneLearner,
    OneVsRestLearner,
    VotingLearner,
    contest_rows,
    voter_models,
)
from separatrix.learners.multilabel import fit_labels
from separatrix.learners.parts import built
from separatrix.model.by_class import require_one_label_a_row
from separatrix.model.file import save_model
from separatrix.model.model import Model, refusal_of_labels
from separatrix.model.scorers import Scheme, ambiguous, contests, normalised, tally
from separatrix.model.words import top_words
from separatrix.training.inputs import length_of, read_response


@dataclass(frozen=True, eq=False)
class ForeignVoters:
    """A fitted clone for each contest. X reaches each of them as the user gave it."""

    scheme: Scheme
    classes: Array
    estimators: list[Any]

    @classmethod
    def fit(cls, estimator: Any, scheme: Scheme, X: Any, y: Any, sample_weight: Any) -> "ForeignVoters":
        """Fit every contest."""
        if scheme == "one-vs-one" and get_tags(estimator).input_tags.pairwise:
            raise InputError("OneVsOne cannot cut a precomputed kernel into pairs of classes. Use OneVsRest.")
        y, sample_weight = in_row_order(X, y, sample_weight)
        if sp.issparse(X):
            X = X.tocsr()
        elif not (hasattr(X, "shape") or isinstance(X, list | tuple)):
            X = np.asarray(X)
        classes, response = read_response(y, sample_weight, rows=(count := length_of(X)))
        labels, weights = response.labels, response.weights
        fitted = []
        for negative, positive in contests(scheme, len(classes)):
            rows = contest_rows(labels, negative, positive)
            part = X if isinstance(rows, slice) or len(rows) == count else _safe_indexing(X, rows)
            weighted = {} if weights is None else {"sample_weight": weights[rows]}
            fitted.append(clone(estimator).fit(part, (labels[rows] == positive).astype(int), **weighted))
        return cls(scheme, classes, fitted)

    def scores(self, X: Any) -> Floats:
        """Shape (N, 1) for two classes, positive for the second; else (N, K)."""
        margins = np.column_stack([_margins(estimator, X) for estimator in self.estimators])
        return tally(self.scheme, len(self.classes), margins.astype(np.float64))

    def log_probabilities(self, X: Any) -> Floats:
        """Each class's probability against the rest, renormalised. If all are zero, they come out equal."""
        pairs = [np.asarray(estimator.predict_proba(X), np.float64) for estimator in self.estimators]
        shares = pairs[0] if len(pairs) == 1 else np.column_stack([pair[:, 1] for pair in pairs])
        return normalised(np.log(np.maximum(shares, np.finfo(np.float64).tiny)))


def _margins(estimator: Any, X: Any) -> Array:
    if hasattr(estimator, "decision_function"):
        return np.ravel(estimator.decision_function(X))
    votes = estimator.predict_proba(X)[:, 1] if hasattr(estimator, "predict_proba") else estimator.predict(X)
    return np.ravel(votes) - 0.5


class _NoModelError(InputError, AttributeError):
    """Also an ``AttributeError``, so that ``hasattr`` can ask about attributes that need a model."""


def _is_plain(estimator: Any) -> bool:
    """Whether it is ours and trains on encoded rows, as wrappers do not."""
    return isinstance(estimator, Classifier) and not hasattr(estimator, "estimator")


def _is_column(y: Any) -> bool:
    """Whether y shows without being read that it has one label a row."""
    return len(getattr(y, "shape", ())) == 1 and getattr(y.dtype, "kind", "O") != "O"


class _WeightedLikeInner:
    """A ``fit`` that lists ``sample_weight`` only if the inner one does, since scikit-learn goes by that."""

    def __init__(self, fit: Callable[..., Any]) -> None:
        self._fit = fit

    def __get__(self, voting: "Voting | None", owner: type) -> Any:
        fit = self._fit.__get__(voting, owner)
        if voting is None or has_fit_parameter(voting.estimator, "sample_weight"):
            return fit
        signature, unweighted = inspect.signature(fit), update_wrapper(partial(fit), fit)
        kept = [part for name, part in signature.parameters.items() if name != "sample_weight"]
        vars(unweighted)["__signature__"] = signature.replace(parameters=kept)
        return unweighted


class Voting(Classifier):
    """Around one of our estimators this holds a ``Model``; around any other, ``ForeignVoters``."""

    _learner_type: ClassVar[type[VotingLearner]]

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @_WeightedLikeInner
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit a copy of the estimator for each contest, with the classes 0 and 1."""
        inner = self.estimator
        if isinstance(inner, type) or not (hasattr(inner, "fit") and hasattr(inner, "get_params")):
            raise InputError(
                option("estimator") + f" must be an instance, such as LogisticRegression(), not {inner!r}."
            )
        if sample_weight is not None and not has_fit_parameter(inner, "sample_weight"):
            raise InputError(
                f"{type(inner).__name__} takes no " + option("sample_weight") + ". Repeat the rows instead."
            )
        is_rest = self._learner_type is OneVsRestLearner
        sets = LabelSets.of(aligned(y, X, "y")) if is_rest and not _is_column(y) else None
        if sets is not None and not _is_plain(inner):
            raise InputError(
                "A multi-label fit needs a plain Separatrix estimator such as LogisticRegression, not "
                f"{type(inner).__name__}. Around others, use scikit-learn's OneVsRestClassifier."
            )
        if _is_plain(inner):
            if sets is None:
                super().fit(X, y, sample_weight)
            else:
                self._model = fit_labels(cast(OneVsRestLearner, self._learner()), X, sets, sample_weight)
            self.estimators_ = [type(inner)._from_model(voter) for voter in voter_models(built(self._model))]
            self.__dict__.pop("_foreign_voters", None)
        else:
            self._foreign_voters = ForeignVoters.fit(inner, self._learner_type.scheme, X, y, sample_weight)
            self.estimators_ = self._foreign_voters.estimators
            self.__dict__.pop("_model", None)
        return self

    def ambiguous(self, X: Any) -> Bools:
        """For each row, whether the binary classifiers left it to the tie-break."""
        return ambiguous(self._learner_type.scheme, (self._foreign or self._fitted).scores(X))

    def decision_function(self, X: Any) -> Floats:
        """Scores: shape (rows,) for two classes, positive for ``classes_[1]``; else (rows, classes)."""
        if (labelling := self._labelling) is not None:
            return labelling.scores(X)
        if self._foreign is None:
            return super().decision_function(X)
        scores = self._foreign.scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class of each row; or for a multi-label model, 0 or 1 for each of ``classes_``."""
        if self._labelling is not None:
            return (self.decision_function(X) > 0).astype(int)
        if self._foreign is None:
            return super().predict(X)
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
        )

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability against the rest, scaled to sum to 1 unless it is multi-label."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``."""
        if self._foreign is not None:
            return self._foreign.log_probabilities(X)
        return self._either.log_probabilities(self._either.scores(X))

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return (self._foreign or self._either).classes

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return int(self.estimators_[0].n_features_in_) if self._foreign else self._either.encoding.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns of X, if it had them."""
        is_alike = self._foreign or self._labelling
        return np.asarray(self.estimators_[0].feature_names_in_) if is_alike else super().feature_names_in_

    @property
    def result_(self) -> FitResult:
        """How the fits ended: the worst status and gap, and all their passes."""
        return self._either.result

    def top_words(self, n: int = 10) -> dict[Any, list[str]]:
        """For each class or label, the ``n`` words of the text columns that count most towards it."""
        return top_words(self._either, n)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, gzipped if the name ends in ``.gz``. ``separatrix.load`` reads it."""
        save_model(self._either, path)

    @property
    def _labelling(self) -> Model | None:
        """The model, if it is multi-label. ``_fitted`` hides such a one from all that expects one class."""
        model: Model | None = self.__dict__.get("_model")
        return model if model is not None and model.is_multilabel else None

    @property
    def _either(self) -> Model:
        return self._labelling or self._fitted

    @property
    def _foreign(self) -> ForeignVoters | None:
        return self.__dict__.get("_foreign_voters")

    @property
    def _fitted(self) -> Model:
        if self._foreign is not None:
            raise _NoModelError(
                f"{type(self).__name__} around {type(self.estimators_[0]).__name__} can predict, but cannot "
                "be saved or used as a Separatrix model: a model file holds no code. Pickle it instead, or "
                "wrap a plain Separatrix estimator such as LogisticRegression."
            )
        if self._labelling is not None:
            raise _NoModelError(refusal_of_labels("This OneVsRest"), kind="multi-label")
        return super()._fitted

    def _learner(self) -> VotingLearner:
        if not _is_plain(self.estimator):
            raise InputError(
                f"{type(self).__name__} around {type(self.estimator).__name__} cannot go inside another "
                "estimator. Wrap a plain Separatrix estimator such as LogisticRegression."
            )
        if not isinstance(inner := self.estimator._learner(), TermLearner):
            raise InputError(
                f"{inner.estimator} encodes each fold afresh, so it cannot start from encoded rows."
            )
        if inner.chooses_terms:
            raise InputError(f"{inner.estimator} fits all the classes at once. Use it as it is.")
        return self._learner_type(inner=inner)

    def _gives_probabilities(self) -> bool:
        inner = self.estimators_[0] if self._foreign else self.estimator
        return self._learner_type.scheme == "one-vs-rest" and hasattr(inner, "predict_proba")

    @staticmethod
    def _inner_models(model: Model) -> list[Model]:
        return voter_models(model)

    @classmethod
    def _from_model(cls, model: Model, *inner: Classifier) -> Self:
        voting = cls(clone(inner[0]))
        voting._model, voting.estimators_ = model, list(inner)
        return voting

    def __sklearn_is_fitted__(self) -> bool:
        return "estimators_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


class OneVsRest(Voting):
    """One binary classifier for each class, against all the others.

    A row is ``ambiguous`` when no classifier claims it, or several do. The highest score wins either
    way, and of equal scores the earlier class. ``estimators_`` holds the classifiers.

    It is multi-label if y has a column of 0 and 1 for each label, or a list of labels for each row.

    >>> import separatrix as sx
    >>> X, y = [[-9, 0], [-8, 1], [9, 0], [8, 1], [0, 9], [1, 8]], list("aabbcc")
    >>> model = sx.OneVsRest(sx.LogisticRegression()).fit(X, y)
    >>> model.predict([[9, 0]]).tolist(), model.ambiguous([[9, 0], [40, 40]]).tolist()
    (['b'], [False, True])
    """

    _learner_type = OneVsRestLearner

    def predict_labels(self, X: Any) -> list[list[Any]]:
        """For a multi-label model, each row's labels.

        >>> import separatrix as sx
        >>> texts, labels = ["oil on canvas", "oil on wood", "ink"], [["oil", "canvas"], ["oil"], []]
        >>> sx.OneVsRest(sx.LinearSVC(C=10)).fit(texts, labels).predict_labels(texts)
        [['canvas', 'oil'], ['oil'], []]
        """
        model = self._require_labelling("predict_labels", "predict")
        return [model.classes[marks].tolist() for marks in model.scores(X) > 0]

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> dict[str, Any]:
        """For a multi-label model, its figures on these rows.

        They are ``micro_f1``, ``macro_f1``, ``exact_match``, ``precision_at_1`` (3 and 5), and ``per_label``.
        """
        model = self._require_labelling("evaluate", "separatrix.evaluate")
        y, sample_weight = in_row_order(X, y, sample_weight)
        if (sets := LabelSets.of(y)) is None:
            raise InputError(option("y") + " must have a column for each label, or a list for each row.")
        scores, tally = model.scores(X), LabelTally(model.classes.tolist())
        require_one_label_a_row(sets.marks, len(scores))
        tally.add(scores, sets.under(model.classes), check_weights(sample_weight, len(scores)))
        return tally.figures()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly: with many labels a row, in every one."""
        if self._labelling is None:
            return super().score(X, y, sample_weight)
        return float(self.evaluate(X, y, sample_weight)["exact_match"])

    def _require_labelling(self, method: str, alternative: str) -> Model:
        if not self._either.is_multilabel:
            raise InputError(f"{method} is for a multi-label model. With one class a row, use {alternative}.")
        return self._either


class OneVsOne(Voting):
    """One binary classifier for each pair of classes. The class with the most wins is predicted.

    A row is ``ambiguous`` when several classes have the most. The largest sum of margins then wins, and
    of equal sums the earlier class. ``estimators_`` holds the classifiers, for (0, 1), (0, 2), … (1, 2), ….

    >>> import separatrix as sx
    >>> X, y = [[0], [1], [4], [5], [8], [9]], list("aabbcc")
    >>> sx.OneVsOne(sx.LeastSquaresClassifier()).fit(X, y).predict([[0], [4], [9]]).tolist()
    ['a', 'b', 'c']
    """

    _learner_type = OneVsOneLearner
