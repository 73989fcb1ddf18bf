"""Training on balanced classes, without forgetting how rare they really are."""

from typing import Any

from separatrix.estimators.base import Classifier
from separatrix.estimators.wrapper import Wrapper
from separatrix.learners.balanced import BalancedLearner


class Balanced(Wrapper):
    """Fit ``estimator`` as if the classes were equally common, then correct it to their true shares.

    Resampling is part of ``fit``, so under cross-validation it happens inside each fold. Not rebalancing
    at all, with ``with_costs`` to make the decisions, is usually at least as good.

    Parameters
    ----------
    estimator : any Separatrix classifier.
    method : "weights" reweighs the classes; "undersample" keeps a random part of the larger ones;
        "oversample" repeats random rows of the smaller ones.
    restore_prior : correct the probabilities to the class shares of y. It needs probabilities.
    random_state : the seed of the resampling.

    Attributes
    ----------
    training_prior_ : the balanced shares.
    prior_ : the shares that the probabilities assume.

    >>> import separatrix as sx
    >>> X, y = [[0], [1], [2], [3], [4]], ["ok", "ok", "ok", "ok", "fraud"]
    >>> model = sx.Balanced(sx.LogisticRegression()).fit(X, y)
    >>> model.training_prior_.tolist(), model.prior_.tolist()
    ([0.5, 0.5], [0.2, 0.8])
    """

    method: str
    restore_prior: bool
    random_state: Any

    def __init__(
        self, estimator: Any, *, method: str = "weights", restore_prior: bool = True, random_state: Any = 0
    ) -> None:
        self._remember(locals())

    def _learner(self) -> BalancedLearner:
        return BalancedLearner(
            inner=self._inner._learner(),
            method=self.method,
            restore_prior=self.restore_prior,
            random_state=self.random_state,
        )

    def _gives_probabilities(self) -> bool:
        return isinstance(self.estimator, Classifier) and self.estimator._gives_probabilities()
