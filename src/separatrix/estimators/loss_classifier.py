"""A linear classifier for any differentiable loss."""

from typing import Any

from separatrix.estimators.linear import SmoothModel
from separatrix.learners.loss_classifier import LossLearner, link_of
from separatrix.losses import Loss


class LossClassifier(SmoothModel):
    """Minimises ``C·Σ weight·loss(z, t) + ½‖w‖²`` for a loss of your choice.

    With more than two classes, cross-entropy is softmax, and other losses fit each class against the
    rest. Only cross-entropy and probit give probabilities. For a loss that is not convex the answer is
    a local minimum, and ``result_.gap`` is None. The loss's threshold is subtracted from ``intercept_``,
    so the class always changes where ``decision_function`` is zero.

    Parameters
    ----------
    loss : a differentiable member of ``separatrix.losses``, its name, or a ``Loss`` of your own.
        A saved model does not hold your own loss's code: it loads, and predicts.

    The other parameters and the attributes mean what they do in ``LogisticRegression``.

    >>> import numpy as np, separatrix as sx
    >>> exponential = sx.losses.Loss(
    ...     value=lambda z, t: np.exp((1 - 2 * t) * z),
    ...     derivative=lambda z, t: (1 - 2 * t) * np.exp((1 - 2 * t) * z),
    ...     convex=True,
    ... )
    >>> X, y = sx.logic_gate("or")
    >>> sx.LossClassifier(exponential, C=10).fit(X, y).predict(X).tolist()
    [0, 1, 1, 1]
    """

    _learner_type = LossLearner

    def __init__(
        self,
        loss: str | Loss = "cross_entropy",
        *,
        C: float = 1.0,
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        standardize: bool = False,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
        offset: str | int | None = None,
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        **words: Any,
    ) -> None:
        self._remember(locals())

    def _gives_probabilities(self) -> bool:
        return link_of(vars(self)["loss"]) != "none"
