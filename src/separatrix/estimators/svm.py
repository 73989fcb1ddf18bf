"""The linear support vector machine."""

from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.encoding.alignment import aligned
from separatrix.estimators.linear import SmoothModel
from separatrix.learners.svm import SvmLearner

_ON_MARGIN = 1e-3


class LinearSVC(SmoothModel):
    """The linear support vector machine. More than two classes are fitted one against the rest.

    It minimises ``C·Σ weight·loss + ½‖w‖²``. The intercept is never penalised, as in scikit-learn's
    ``SVC(kernel="linear")`` and unlike its ``LinearSVC``. Columns need no scaling.

    Parameters
    ----------
    penalty : "l2", or with the squared hinge "l1".
    loss : "squared_hinge", or "hinge", which needs all rows in memory.
    dual, intercept_scaling : accepted for scikit-learn's sake. They change nothing.
    multi_class : only "ovr", one against the rest.
    tol : the relative gap to the optimum at which to stop. None chooses from the problem's size;
        for the hinge it is a duality gap of at most 1e-6.
    C : the cost of a row inside the margin. ``inf`` is the hard margin, and needs separable classes.
    fit_intercept : whether to fit an intercept.
    class_weight : None, "balanced", or a dict from class to weight. With more than two classes, a class's
        weight applies only in its own fit against the rest, as in scikit-learn.
    standardize : penalise each numeric coefficient times its column's standard deviation.
    missing, categorical, text, basis : how columns become terms, as in ``LogisticRegression``.
    solver, learning_rate, batch_size, random_state, warm_start : for the squared hinge,
        as in ``LogisticRegression``.
    max_iter, verbose, n_jobs : as in ``LogisticRegression``.

    Attributes
    ----------
    coef_, intercept_, classes_ : as in scikit-learn.
    margin_ : the distance from the boundary to where the score is ±1.
    result_ : status, remaining gap, passes and history.

    >>> import separatrix as sx
    >>> X, y = [[0.0], [1.0], [5.0], [9.0]], ["low", "low", "high", "high"]
    >>> model = sx.LinearSVC(loss="hinge").fit(X, y)
    >>> model.margin_.round(6).tolist(), model.support_rows(X, y).tolist()
    ([2.0], [1, 2])
    """

    _learner_type = SvmLearner

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float | None = None,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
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
        **words: Any,
    ) -> None:
        self._remember(locals())

    @property
    def n_iter_(self) -> int:
        """The number of iterations."""
        return self.result_.iterations

    @property
    def margin_(self) -> Floats:
        """``1 / ‖w‖`` for each row of ``coef_``: half the width of the band between the classes."""
        with np.errstate(divide="ignore"):
            return np.asarray(1 / np.linalg.norm(self.coef_, axis=1))

    def support_rows(self, X: Any, y: Any) -> Ints:
        """The positions of the rows on or inside a margin, to within a thousandth of a score.

        On the training data these are the support vectors: the fit would be the same without the others.
        """
        scores, labels = self._fitted.scores(X), np.asarray(aligned(y, X, "y")).reshape(-1, 1)
        if len(labels) != len(scores):
            raise InputError(
                option("X")
                + f" has {len(scores):,} rows and "
                + option("y")
                + f" {len(labels):,} labels. Give one label a row."
            )
        is_own = labels.astype(object) == self.classes_.astype(object)
        if not (known := is_own.any(axis=1)).all():
            at = int(known.argmin())
            raise InputError(
                f"y[{at}] is {labels[at].tolist()[0]!r}, which is not in classes_. Use those labels."
            )
        margins = np.where(is_own[:, -scores.shape[1] :], scores, -scores)
        return np.flatnonzero(margins.min(axis=1) <= 1 + _ON_MARGIN)
