"""What every estimator shares: fitting through its learner, prediction, and the fitted attributes."""

import copy
import inspect
import os
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning as ConvergenceWarning
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from separatrix.core.arrays import Array, Floats
from separatrix.core.messages import option
from separatrix.core.result import FitResult
from separatrix.encoding.alignment import in_row_order
from separatrix.encoding.options import WORD_OPTIONS
from separatrix.estimators.selection import refuse_renumbering
from separatrix.evaluation.operating_point import reaching
from separatrix.learners.base import Learner, option_names
from separatrix.learners.fit import fit
from separatrix.learners.parts import Unbuilt, built
from separatrix.model.explanation import Explanation, explain
from separatrix.model.file import save_model
from separatrix.model.left_out import LeftOut
from separatrix.model.model import Model
from separatrix.model.reasons import reasons
from separatrix.model.rules import Threshold
from separatrix.model.settings import settings_from_json
from separatrix.model.words import top_words
from separatrix.training.inputs import is_dask

_VECTORIZER_OPTIONS = {
    "ngram_range": option("ngrams", 2),
    "min_df": "min_count",
    "max_features": "max_words",
    "analyzer": option("char_ngrams", (3, 5)),
}


def _has_probabilities(estimator: "Classifier") -> bool:
    model: Model | Unbuilt | None = estimator.__dict__.get("_model")
    return estimator._gives_probabilities() if model is None else built(model).has_probabilities


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of all estimators. A subclass lists its arguments in ``__init__`` and names its learner."""

    _learner_type: ClassVar[type[Learner]]
    _model: Model | Unbuilt

    def __init_subclass__(cls, **options: Any) -> None:
        """Spell out ``**words`` as the options on text, since scikit-learn reads the signature."""
        signature = inspect.signature(cls.__init__)
        *named, last = signature.parameters.values()
        if last.name == "words" and last.kind is last.VAR_KEYWORD:
            named += [
                last.replace(name=name, kind=last.KEYWORD_ONLY, default=usual)
                for name, usual in WORD_OPTIONS.items()
            ]
            vars(cls.__init__)["__signature__"] = signature.replace(parameters=named)
        super().__init_subclass__(**options)

    def _remember(self, arguments: dict[str, Any]) -> None:
        """Store ``__init__``'s ``locals()`` unchanged, as scikit-learn requires."""
        if (words := arguments.get("words")) is not None:
            if unknown := words.keys() - WORD_OPTIONS:
                name = min(unknown)
                hint = f". Use {_VECTORIZER_OPTIONS[name]}" if name in _VECTORIZER_OPTIONS else ""
                raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {name!r}{hint}")
            self.__dict__.update(WORD_OPTIONS | words)
        self.__dict__.update(
            (name, value) for name, value in arguments.items() if name not in ("self", "__class__", "words")
        )

    def _learner(self) -> Learner:
        return self._learner_type(**{name: getattr(self, name) for name in option_names(self._learner_type)})

    def _gives_probabilities(self) -> bool:
        """Whether a fit with these arguments will. They may not be valid yet."""
        return self._learner_type.has_probabilities

    @staticmethod
    def _inner_models(model: Model) -> list[Model]:
        """The models of the estimators that this one holds."""
        return []

    @classmethod
    def _from_model(cls, model: Model, *inner: "Classifier") -> Self:
        """The fitted estimator, given those of ``_inner_models``."""
        estimator = cls(**settings_from_json(model.settings))
        estimator._model = model
        return estimator

    @property
    def _fitted(self) -> Model:
        model: Model | Unbuilt | None = self.__dict__.get("_model")
        if model is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call fit first.")
        return built(model)

    @property
    def _earlier(self) -> Model | None:
        """The model that a further fit would go on from."""
        return self._fitted if "_model" in self.__dict__ else None

    def __sklearn_clone__(self) -> Any:
        refuse_renumbering(self)
        return super().__sklearn_clone__()

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", None) in ("indicate", "drop")
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to an array, sparse matrix or data frame X, with labels y of any type.

        A row of weight 2 counts as that row twice, and one of weight 0 as no row.
        """
        self._model = fit(self._learner(), X, y, sample_weight)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Scores: shape (rows,) for two classes, positive for ``classes_[1]``; else (rows, classes).

        They follow a corrected prior and a calibration, but not a threshold or costs.
        """
        if is_dask(X):
            return self._lazily("decision_function", X)
        model = self._fitted
        scores = model.final_scores(model.scores(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        if is_dask(X):
            return self._lazily("predict", X)
        model = self._fitted
        return np.asarray(model.classes[model.decide(model.scores(X))])

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of ``classes_``."""
        if is_dask(X):
            return self._lazily("predict_proba", X)
        model = self._fitted
        return model.probabilities(model.scores(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``, which stays finite where that rounds to zero."""
        if is_dask(X):
            return self._lazily("predict_log_proba", X)
        model = self._fitted
        return model.log_probabilities(model.scores(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly."""
        if is_dask(X):
            from separatrix.training.dask_parts import accuracy

            return accuracy(self._fitted, X, y, sample_weight)
        return float(super().score(X, *in_row_order(X, y, sample_weight)))

    def _lazily(self, method: str, X: Any) -> Array:
        """A Dask collection, which stands in for the array that ``method`` would give."""
        from separatrix.training.dask_parts import lazily

        return cast(Array, lazily(self._fitted, method, X))

    def explain(self, X: Any, *, label: Any = None) -> Explanation:
        """Split each row's linear score into a baseline and a contribution from each original column.

        ``label`` is the class whose score is split: by default ``positive_``, or if that is None, each row's
        prediction. The result has ``columns``, ``contributions``, ``baseline``, ``scores`` and ``largest()``.

        >>> import separatrix as sx
        >>> X = {"age": [20, 30, 40, 50], "city": ["a", "b", "a", "b"]}
        >>> model = sx.LogisticRegression().fit(X, [0, 0, 1, 1])
        >>> list(model.explain({"age": [60], "city": ["a"]}).largest()[0])
        ['age', 'city']
        """
        return explain(self._fitted, X, label=label)

    def reasons(self, X: Any, n: int = 4, *, label: Any = None) -> list[list[dict[str, Any]]]:
        """For each row, the columns that pushed it towards a class, greatest first: at most ``n`` of them.

        Each is a dict of the ``column``, the row's ``value`` in it, and its ``contribution`` to the score,
        measured from the average training row. The class is ``label``, or by default as for ``explain``.

        >>> import separatrix as sx
        >>> X = {"debt": [1, 2, 8, 9], "years": [9, 7, 3, 1]}
        >>> model = sx.LogisticRegression().fit(X, ["good", "good", "bad", "bad"]).with_positive("bad")
        >>> [(reason["column"], reason["value"]) for reason in model.reasons({"debt": 12, "years": 6})[0]]
        [('debt', 12)]
        """
        return reasons(self._fitted, X, n, label=label)

    def top_words(self, n: int = 10) -> dict[Any, list[str]]:
        """For each class, the ``n`` words of the text columns that count most towards it.

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression().fit(["free prize", "free gift", "lunch"], ["spam", "spam", "ok"])
        >>> model.top_words(1)
        {'ok': ['lunch'], 'spam': ['free']}
        """
        return top_words(self._fitted, n)

    def with_prior(self, prior: Any) -> Self:
        """A new model whose probabilities are right for a population with these class shares.

        ``prior`` is a dict from class to share, a sequence in the order of ``classes_``, or "uniform".

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression().fit([[-1], [1]], ["ok", "fraud"])
        >>> model.with_prior({"fraud": 0.01}).predict_proba([[0]]).round(2).tolist()
        [[0.01, 0.99]]
        """
        return self._around(self._fitted.with_prior(prior))

    def with_positive(self, positive: Any) -> Self:
        """A new model whose summary, explanations, plots and later thresholds are for this class.

        Predictions, ``coef_`` and ``decision_function`` do not change.

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression().fit([[-1], [1]], ["ok", "fraud"])
        >>> model.positive_, model.with_positive("fraud").explain([[1]]).labels.tolist()
        ('ok', ['fraud'])
        """
        return self._around(self._fitted.with_positive(positive))

    def with_threshold(self, threshold: float | None, *, positive: Any = None) -> Self:
        """A new model that predicts ``positive`` wherever its probability is at least ``threshold``.

        For a model without probabilities the threshold is on the class's score. ``positive`` becomes
        ``positive_``, its default. It replaces any earlier threshold or costs, and None just removes them.

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression().fit([[-1], [1]], ["ok", "fraud"])
        >>> model.with_threshold(0.1, positive="fraud").predict([[-1]]).tolist()
        ['fraud']
        """
        return self._around(self._fitted.with_threshold(threshold, positive=positive))

    def with_costs(self, costs: Any) -> Self:
        """A new model that predicts the class of least expected cost.

        ``costs`` is a matrix with a row for each true class and a column for each prediction, or a dict from
        ``(true, predicted)`` to a cost, or from a class to the cost of missing it. Other mistakes cost 1.

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression().fit([[-1], [1]], ["ok", "fraud"])
        >>> model.with_costs({"fraud": 20}).predict([[-1]]).tolist()
        ['fraud']
        """
        return self._around(self._fitted.with_costs(costs))

    def with_precision(
        self, precision: float, X: Any, y: Any, sample_weight: Any = None, *, positive: Any = None
    ) -> Self:
        """A new model whose threshold has the best recall at this precision or more, on the given rows.

        >>> import separatrix as sx
        >>> X, y = [[0], [1], [2], [3], [4]], [0, 1, 0, 1, 1]
        >>> sx.LogisticRegression().fit(X, y).with_precision(1.0, X, y).predict(X).tolist()
        [0, 0, 0, 1, 1]
        """
        return self._around(
            reaching(self._fitted, "precision", precision, X, y, sample_weight, positive=positive)
        )

    def with_recall(
        self, recall: float, X: Any, y: Any, sample_weight: Any = None, *, positive: Any = None
    ) -> Self:
        """A new model whose threshold has the best precision at this recall or more, on the given rows.

        >>> import separatrix as sx
        >>> X, y = [[0], [1], [2], [3], [4]], [0, 1, 0, 1, 1]
        >>> sx.LogisticRegression().fit(X, y).with_recall(1.0, X, y).predict(X).tolist()
        [0, 1, 1, 1, 1]
        """
        return self._around(reaching(self._fitted, "recall", recall, X, y, sample_weight, positive=positive))

    def _around(self, model: Model) -> Self:
        """An estimator like this one, which is left as it was."""
        twin = copy.copy(self)
        if "estimator" in vars(self):  # or set_params on one would reach into the other
            twin.__dict__["estimator"] = copy.deepcopy(vars(self)["estimator"])
        twin._model = model
        return twin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, gzipped if the name ends in ``.gz``. ``separatrix.load`` reads it."""
        save_model(self._fitted, path)

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return self._fitted.classes

    @property
    def positive_(self) -> Any:
        """The class that results are shown for: the one named, else the second of two, or None of more."""
        model = self._fitted
        is_settled = len(model.classes) == 2 or model.chosen_positive is not None
        return model.classes.tolist()[model.positive] if is_settled else None

    @property
    def training_prior_(self) -> Floats:
        """Each class's weighted share of the training rows."""
        return self._fitted.training_prior

    @property
    def prior_(self) -> Floats:
        """The class shares that the probabilities assume: the training prior, until it is corrected."""
        return self._fitted.assumed_prior

    @property
    def threshold_(self) -> float | None:
        """The threshold that ``predict`` uses, if one was set."""
        rule = self._fitted.rule
        return rule.value if isinstance(rule, Threshold) else None

    @property
    def result_(self) -> FitResult:
        """How the fit ended: status, remaining gap, passes and history."""
        return self._fitted.result

    @property
    def left_out_(self) -> LeftOut:
        """The ``rows`` that ``missing="drop"`` left out, the gaps in their ``columns``, and a ``note``."""
        return self._fitted.left_out or LeftOut()

    @property
    def terms_(self) -> list[str]:
        """The name of each encoded column, such as ``age`` or ``sex=male``, in the order of ``coef_``."""
        return [term.name for term in self._fitted.encoding.terms]

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._fitted.encoding.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns of X, if it had them."""
        if (names := self._fitted.encoding.column_names) is None:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns")
        return np.array(names, dtype=object)
