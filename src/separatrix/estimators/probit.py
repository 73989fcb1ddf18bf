"""Probit regression."""

from typing import Any

from separatrix.estimators.incremental import Incremental
from separatrix.estimators.inference import LikelihoodModel
from separatrix.learners.probit import ProbitLearner


class ProbitRegression(Incremental, LikelihoodModel):
    """``p(classes_[1] | x) = Φ(w·x + b)``, where Φ is the normal distribution function.

    It minimises ``C·Σ weight·(−log Φ(s·z)) + ½‖w‖²``, so ``C=inf`` is maximum likelihood. Nothing is
    clipped, however far a row lies on the wrong side. With more than two classes, each is fitted
    against the rest, and the probabilities are divided by their sum.

    The parameters and attributes mean what they do in ``LogisticRegression``.

    >>> import separatrix as sx
    >>> dose, died = [[0], [0], [0], [0], [1], [1], [1], [1]], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> model = sx.ProbitRegression(C=float("inf")).fit(dose, died)
    >>> model.intercept_.round(4).tolist(), model.predict_proba([[1]]).round(4).tolist()
    ([-0.6745], [[0.25, 0.75]])
    """

    _learner_type = ProbitLearner

    def __init__(
        self,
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
        solver: str = "auto",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())
