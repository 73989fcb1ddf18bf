"""Linear discriminants that give scores alone: least squares, the perceptron, and the fewest errors."""

from typing import Any, Self

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.estimators.linear import LinearModel
from separatrix.learners.closed_form.least_squares import LeastSquaresLearner
from separatrix.learners.perceptron import PerceptronLearner
from separatrix.learners.zero_one import ZeroOneLearner


class LeastSquaresClassifier(LinearModel):
    """Linear regression on one-hot targets. The class with the highest score is predicted.

    It minimises ``Σ weight·‖scores − target‖² + alpha·‖W‖²``, with the intercept free. Where columns
    depend on one another, the shortest W is taken, as the pseudo-inverse does. The scores sum to 1
    but leave [0, 1], so there are no probabilities.

    Parameters
    ----------
    alpha : the strength of the ridge penalty, as in scikit-learn's ``RidgeClassifier``.
    class_weight : None, "balanced", or a dict from class to weight.
    missing, categorical, text, basis : as in ``LogisticRegression``.

    Attributes
    ----------
    coef_, intercept_ : one row for each class; for two classes, the second's row less the first's.

    >>> import separatrix as sx
    >>> model = sx.LeastSquaresClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[4]]).tolist(), model.class_scores([[4]]).round(2).tolist()
    (['yes'], [[-0.5, 1.5]])
    """

    _learner_type = LeastSquaresLearner

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        class_weight: Any = None,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
        **words: Any,
    ) -> None:
        self._remember(locals())

    def class_scores(self, X: Any) -> Floats:
        """The fitted one-hot targets: shape (rows, classes), for two classes as well."""
        scores = self._fitted.scores(X)
        return np.asarray((1 + scores * (-1.0, 1.0)) / 2) if scores.shape[1] == 1 else scores


class Perceptron(LinearModel):
    """Rosenblatt's perceptron: on each mistake, move the weights towards the row.

    With more than two classes, the true class's weights move towards the row and its best rival's away.
    The fit ends with no training error, or warns that it did not.

    Parameters
    ----------
    variant : "plain" returns the last weights, "averaged" their mean over all rows visited, and "pocket"
        those seen with the fewest training errors. The last two suit classes that overlap.
    condition : centre, scale and whiten internally, so that units and outliers do not slow the fit.
        False gives the textbook update, ``w += eta0·s·x``. Either way ``coef_`` is in the columns' units.
    fit_intercept : whether to fit an intercept.
    eta0 : the step. From zero weights it changes only their scale.
    max_iter : the most epochs.
    tol, n_iter_no_change : give up after so many epochs in which the share of mistakes has not fallen by
        more than ``tol``. ``tol=None`` never does; ``n_iter_no_change=None`` waits longer on smaller data.
    shuffle, random_state : whether each epoch visits the rows in a new order, and its seed.
    missing, categorical, text, basis : how columns become terms, as in ``LogisticRegression``.
    verbose : print each epoch on stderr.
    n_jobs, penalty, alpha : accepted for scikit-learn's sake. They change nothing; penalty must be None.

    Attributes
    ----------
    coef_, intercept_, classes_ : as in scikit-learn.
    result_ : ``objective`` is the model's training errors, and ``history`` has each epoch's mistakes.

    >>> import separatrix as sx
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> model = sx.Perceptron(condition=False, shuffle=False).fit(X, y)
    >>> model.intercept_.tolist(), model.coef_.tolist(), model.result_.converged
    ([-4.0], [[3.0, 2.0]], True)
    """

    _learner_type = PerceptronLearner

    def __init__(
        self,
        *,
        variant: str = "plain",
        condition: bool = True,
        fit_intercept: bool = True,
        eta0: float = 1.0,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        n_iter_no_change: int | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        penalty: str | None = None,
        alpha: float = 1e-4,
        **words: Any,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Fit to an array, sparse matrix or data frame X, with labels y of any type."""
        return super().fit(X, y)

    @property
    def n_iter_(self) -> int:
        """The number of epochs."""
        return self.result_.iterations


class ZeroOneClassifier(LinearModel):
    """The linear classifier with the fewest training errors, found by integer programming.

    The problem is NP-hard: a proof is practical for about a hundred rows, or more if few are wrong.
    Without one, the fit returns the best boundary found and warns.

    Parameters
    ----------
    time_limit : the most seconds to search. A search that this cuts short is not reproducible.
        None allows 10, but without ``max_iter`` skips the exact search where a proof looks out of reach.
    max_iter : the most branch-and-bound nodes, which is a reproducible limit. None sets no limit.
    bound : the proof covers the boundaries whose weights on standardised columns lie within ±bound, once
        scaled so that each right row scores at least 1 and at least its largest standardised cell.
    fit_intercept : whether to fit an intercept.
    missing, categorical, text, basis : how columns become terms, as in ``LogisticRegression``.

    Attributes
    ----------
    coef_, intercept_, classes_ : as in scikit-learn.
    result_ : ``objective`` is the weight of the wrong training rows, ``converged`` says whether that is
        proved the least, and ``message`` says within what bound.

    >>> import separatrix as sx
    >>> result = sx.ZeroOneClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).result_
    >>> result.objective, result.message
    (1.0, 'Proved optimal among boundaries with standardised weights within ±1000.')
    """

    _learner_type = ZeroOneLearner

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        max_iter: int | None = None,
        bound: float = 1000.0,
        fit_intercept: bool = True,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
        **words: Any,
    ) -> None:
        self._remember(locals())
