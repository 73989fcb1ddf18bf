"""The perceptron."""

from typing import Any, Self

from separatrix.estimators.linear import LinearModel
from separatrix.learners.perceptron import PerceptronLearner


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
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Fit to an array, sparse matrix or data frame X, with labels y of any type."""
        return super().fit(X, y)

    @property
    def n_iter_(self) -> int:
        """The number of epochs."""
        return self.result_.iterations

    def _gives_probabilities(self) -> bool:
        return False
