"""Logistic and softmax regression."""

from typing import Any

from separatrix.estimators.inference import LikelihoodModel
from separatrix.learners.logistic import LogisticLearner


class LogisticRegression(LikelihoodModel):
    """Logistic regression for two classes and softmax regression for more.

    It minimises ``C·Σ weight·loss + ½(1 − l1_ratio)‖W‖² + l1_ratio·‖W‖₁``. The intercept is never
    penalised. Columns need no scaling, and a fit that falls short of the optimum says so.

    Parameters
    ----------
    penalty : scikit-learn's older spelling: "l2", "l1", "elasticnet" or None. "auto" follows C and l1_ratio.
    C : the inverse strength of the penalty. ``inf`` is maximum likelihood.
    l1_ratio : 0 for ridge, 1 for the lasso, between for the elastic net.
    tol : the relative gap to the optimum at which to stop. None chooses from the problem's size.
    fit_intercept : whether to fit an intercept.
    class_weight : None, "balanced", or a dict from class to weight.
    standardize : penalise each numeric coefficient times its column's standard deviation.
        Coefficients are still reported in the columns' own units.
    firth : Firth's bias-reduced fit, which is finite under separation. It replaces the penalty.
    missing : "error", or "indicate" for the mean plus an indicator, and a level of its own for categories.
    categorical, text : columns to read as categories, or as tf-idf of their words.
    basis : "products", "poly:3", "rbf:20" or "spline:5".
    solver : "auto" or "newton" choose Newton's step from the problem's shape; "newton-cholesky" and
        "newton-cg" fix it. scikit-learn's other solver names mean "auto".
    max_iter : the most iterations.
    random_state : the seed of solvers that shuffle. Newton's result does not depend on it.
    warm_start : start from the previous fit.
    verbose : print each iteration on stderr.
    n_jobs : the most threads. None uses what the process's thread limits allow.

    Attributes
    ----------
    coef_, intercept_, classes_ : as in scikit-learn.
    terms_ : the name of each coefficient.
    result_ : status, remaining gap, passes and history.

    >>> import separatrix as sx
    >>> seconds = [[1.70e9], [1.71e9], [1.72e9], [1.73e9], [1.74e9], [1.75e9]]
    >>> model = sx.LogisticRegression().fit(seconds, ["old", "old", "new", "old", "new", "new"])
    >>> model.predict([[1.70e9], [1.75e9]]).tolist(), model.result_.converged
    (['old', 'new'], True)
    """

    _learner_type = LogisticLearner

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        standardize: bool = False,
        firth: bool = False,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
        solver: str = "auto",
        max_iter: int = 100,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())
