"""Logistic and softmax regression."""

from typing import Any

from separatrix.estimators.incremental import Incremental
from separatrix.estimators.inference import LikelihoodModel
from separatrix.learners.logistic import LogisticLearner


class LogisticRegression(Incremental, LikelihoodModel):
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
        "newton-cg" fix it. scikit-learn's other solver names mean "auto". "gd" is gradient descent
        from zero, and "sgd" its mini-batch form, which also offers ``partial_fit``.
    learning_rate : for "gd" and "sgd", the α of ``w −= (α/N)·Σ (y − t)·x``. None chooses each step.
    batch_size : for "sgd", the rows in a batch. None is 32, or more on large data.
    max_iter : the most iterations, or epochs. None is 100 for Newton's method and 1,000 otherwise.
    random_state : the seed of solvers that shuffle. Newton's result does not depend on it.
    warm_start : start from the previous fit.
    verbose : print each iteration on stderr.
    n_jobs : the most threads. None uses what the process's thread limits allow.
    dual, intercept_scaling : accepted so that scikit-learn code runs. They steer LIBLINEAR towards the
        optimum with a free intercept, which is what is fitted here whatever they say.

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
        learning_rate: float | None = None,
        batch_size: int | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        dual: bool = False,
        intercept_scaling: float = 1,
    ) -> None:
        self._remember(locals())
