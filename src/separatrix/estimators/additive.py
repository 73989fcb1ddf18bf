"""The estimator that chooses a curve for each column and a few pairs, and its scorecard."""

from dataclasses import fields
from typing import Any, Self

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.estimators.base import Classifier
from separatrix.learners.additive.learner import AdditiveLearner
from separatrix.model.effects import Effects, effects_of
from separatrix.model.model import Model
from separatrix.model.scorecard import card_aucs, card_rows, card_table, points_at, scorecard_of


class AdditiveClassifier(Classifier):
    """Logistic or softmax regression on a curve for each column and tables over a few pairs.

    The data chooses each term's shape and smoothness, so there is nothing to tune and nothing random.
    A curve is flat beyond the training range, and a missing cell has an effect of its own.

    Parameters
    ----------
    interactions : "auto" for the pairs that pay, up to 20; the most pairs; or a list of pairs of columns.
    monotone : a dict from column to 1 or -1, for two classes. The probability of ``classes_[1]`` then
        never falls, or never rises, with that number, date or ordered level, whatever the others hold.
    class_weight, categorical, n_jobs : as in ``LogisticRegression``.
    missing : "indicate" to learn from gaps, or as in ``LogisticRegression``.

    >>> import separatrix as sx
    >>> X = {"age": list(range(18, 78)) * 5}
    >>> y = ["high" if age < 25 or age > 70 else "low" for age in X["age"]]
    >>> sx.AdditiveClassifier().fit(X, y).predict({"age": [20, 45, 99]}).tolist()
    ['high', 'low', 'high']
    """

    _learner_type = AdditiveLearner

    def __init__(
        self,
        *,
        interactions: Any = "auto",
        monotone: Any = None,
        class_weight: Any = None,
        missing: str = "indicate",
        categorical: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())

    def _learner(self) -> AdditiveLearner:
        names = {field.name for field in fields(AdditiveLearner)} & vars(self).keys()
        return AdditiveLearner(**{name: getattr(self, name) for name in names})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def effects(self, *, level: float = 0.95) -> Effects:
        """Each term's effect on the score with its band, most important first.

        The result prints as a table, and has ``to_dicts()``, ``importances`` and ``baseline``.

        >>> import separatrix as sx
        >>> X, y = {"city": list("ab") * 50, "noise": [0, 0, 1, 1] * 25}, [0, 1] * 45 + [1, 0] * 5
        >>> list(sx.AdditiveClassifier().fit(X, y).effects().importances)
        ['city', 'noise']
        """
        return effects_of(self._fitted, level)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's mean absolute effect on the training rows. A pair's is shared by its columns."""
        term_map, importances = self._fitted.encoding.term_map, np.zeros(self.n_features_in_)
        for term in self.effects().terms:
            importances[list(map(term_map.position, term.group.sources))] += term.importance / len(
                term.group.sources
            )
        return importances

    def scorecard(
        self, *, points: float = 600, odds: float = 50, pdo: float = 20, positive: Any = None
    ) -> "Scorecard":
        """Whole points for up to ten bins of each column, each with 1% of the rows or more, and no pairs.

        Odds of ``odds`` to one against the ``positive`` class score ``points``, and each ``pdo`` more doubles
        those odds. ``positive`` is by default ``positive_``.

        >>> import separatrix as sx
        >>> X, y = {"arrears": [0, 1] * 200}, ["good", "bad"] * 180 + ["bad", "good"] * 20
        >>> card = sx.AdditiveClassifier().fit(X, y).scorecard(odds=1, positive="bad")
        >>> card.points({"arrears": [0, 1]}).tolist()
        [663, 537]
        """
        return Scorecard._from_model(scorecard_of(self._fitted.with_positive(positive), points, odds, pdo))


class Scorecard(Classifier):
    """What ``AdditiveClassifier.scorecard`` gives. It prints, predicts, saves and exports like any model.

    Its probabilities are those that its whole points stand for.

    >>> import separatrix as sx
    >>> card = sx.AdditiveClassifier().fit({"arrears": [0, 1] * 200}, [0, 1] * 180 + [1, 0] * 20).scorecard()
    >>> [(row["column"], row["bin"]) for row in card.to_dicts()]
    [('arrears', '< 1 or (missing)'), ('arrears', '>= 1')]
    """

    _learner_type = AdditiveLearner

    @classmethod
    def _from_model(cls, model: Model, *inner: Classifier) -> Self:
        card = cls()
        card._model = model
        if model.additive is None or model.additive.binning is None:
            raise ValueError("the scorecard has no bins")
        card.to_dicts()  # a damaged file shows now
        return card

    def _learner(self) -> AdditiveLearner:
        raise InputError(
            "A scorecard is not fitted by itself. Fit an AdditiveClassifier, and call its scorecard."
        )

    def points(self, X: Any) -> Ints:
        """Each row's points: the sum of those of its bins."""
        return points_at(self._fitted, self._fitted.scores(X))

    def to_dicts(self) -> list[dict[str, Any]]:
        """A row for each ``column`` and ``bin``, with its ``points`` and ``share`` of the training rows."""
        return card_rows(self._fitted)

    def to_sql(self, **options: Any) -> str:
        """A query that gives each row's ``points`` and probabilities: see ``separatrix.to_sql``."""
        from separatrix.exports.sql_export import to_sql

        return to_sql(self, **options)

    @property
    def auc_(self) -> dict[str, float]:
        """The training AUC of the ``model``, once ``binned``, and (estimated) once ``rounded``."""
        return card_aucs(self._fitted)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return card_table(self._fitted).text() if self.__sklearn_is_fitted__() else "Scorecard()"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": card_table(self._fitted).html()}
