"""The exact minimiser of the 0-1 loss."""

from typing import Any

from separatrix.estimators.linear import LinearModel
from separatrix.learners.zero_one import ZeroOneLearner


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
    ) -> None:
        self._remember(locals())

    def _gives_probabilities(self) -> bool:
        return False
