"""Estimators that can go on from given weights, or learn from one part of the data at a time."""

from typing import Any, Self, cast

from sklearn.utils.metaestimators import available_if

from separatrix.estimators.base import Classifier
from separatrix.learners.smooth import SmoothLearner
from separatrix.learners.starts import fit_from


def _uses_sgd(estimator: Any) -> bool:
    if estimator.solver != "sgd":
        raise AttributeError("partial_fit needs solver='sgd'.")
    return True


class Incremental(Classifier):
    """For estimators whose learner is a ``SmoothLearner``."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to an array, sparse matrix or data frame X, with labels y of any type.

        A row of weight 2 counts as that row twice, and one of weight 0 as no row. ``coef_init`` and
        ``intercept_init``, shaped like ``coef_`` and ``intercept_``, are where the solver starts.

        >>> import separatrix as sx
        >>> X, y = sx.logic_gate("and")
        >>> model = sx.LogisticRegression().fit(X, y, coef_init=[-5, -5], intercept_init=3)
        >>> model.result_.history[0].weights.tolist()
        [[3.0, -5.0, -5.0]]
        """
        if coef_init is None and intercept_init is None:
            super().fit(X, y, sample_weight)
        else:
            learner = cast(SmoothLearner, self._learner())
            self._model = fit_from(learner, X, y, sample_weight, coef_init, intercept_init)
        self.__dict__.pop("_experience", None)
        return self

    @available_if(_uses_sgd)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch over these rows, going on from the present weights. It needs ``solver="sgd"``.

        The first call lists all ``classes``, and its rows fix the levels, words and basis functions.
        A prior, threshold or costs that were set stay.

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression(solver="sgd", random_state=0)
        >>> for _ in range(5):
        ...     _ = model.partial_fit([[0], [1], [4], [5]], list("aabb"), classes=["a", "b"])
        >>> model.predict([[0], [5]]).tolist()
        ['a', 'b']
        """
        from separatrix.learners.incremental import partial_fit

        learner = cast(SmoothLearner, self._learner())
        self._model, self._experience = partial_fit(
            learner, self._earlier, vars(self).get("_experience"), (X, y, sample_weight), classes
        )
        return self
