"""Estimators that maximise a likelihood, and so have standard errors: logistic and probit regression."""

from typing import Any

from separatrix.core.arrays import Floats
from separatrix.estimators.linear import LinearModel, SmoothModel
from separatrix.inference.marginal_effects import average_predictions, marginal_effects
from separatrix.inference.probability_intervals import probability_intervals
from separatrix.inference.summary import Summary, summarise
from separatrix.learners.likelihood import LogisticLearner, ProbitLearner


class LikelihoodModel(LinearModel):
    """A linear model with standard errors."""

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        level: float = 0.95,
        reference: Any = None,
        cov: str = "model",
        groups: Any = None,
        strata: Any = None,
    ) -> Summary:
        """Each coefficient with its standard error, p-value, interval and odds ratio.

        A penalised fit has Laplace posterior intervals and no p-values. Whole-number weights count as
        repeated rows. Other weights, and class weights, get sandwich errors.

        Parameters
        ----------
        X, y, sample_weight : the training rows, which the model does not keep. Robust errors need them, and
            so does a large fit that went without its intervals.
        level : the coverage of the intervals.
        reference : the class that the others are set against; the first by default.
        cov : "model" for the model's own errors, "HC0" (or "sandwich") to "HC3", "cluster", or "survey",
            under which weights are sampling weights even if they are whole numbers.
        groups : each row's cluster, or the name of the column of X that holds it; or two of either.
        strata : for "survey", the same for each row's stratum.

        >>> import separatrix as sx
        >>> X, y = {"dose": [0, 0, 0, 1, 1, 1]}, ["ill", "ill", "well", "ill", "well", "well"]
        >>> print(sx.LogisticRegression(C=float("inf")).fit(X, y).summary())
        LogisticRegression (maximum likelihood): 'well' against 'ill'
        <BLANKLINE>
        term        estimate  std error      z      p  lower 95%  upper 95%  odds ratio    95% interval
        intercept  -0.693147      1.225  -0.57  0.571    -3.0936     1.7073         0.5  0.0453 to 5.51
        dose         1.38629      1.732   0.80  0.423    -2.0085     4.7811           4    0.134 to 119
        ...
        """
        return summarise(
            self._fitted,
            X,
            y,
            sample_weight=sample_weight,
            level=level,
            reference=reference,
            cov=cov,
            groups=groups,
            strata=strata,
        )

    def marginal_effects(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        level: float = 0.95,
        scale: str = "difference",
        cov: str = "model",
        groups: Any = None,
        strata: Any = None,
    ) -> Summary:
        """Each column's effect on the probabilities, averaged over the rows of X.

        A number's effect is a slope. That of a level, or of a column of 0 and 1, is a risk difference from
        the first, or with ``scale="ratio"`` a risk ratio. Give y only with the training rows, where
        ``summary`` would need them or the model has a new prior. The other arguments are as in ``summary``.

        >>> import separatrix as sx
        >>> X, y = {"arm": ["a", "a", "a", "b", "b", "b"]}, [0, 0, 1, 0, 1, 1]
        >>> [row] = sx.LogisticRegression(C=float("inf")).fit(X, y).marginal_effects(X).to_dicts()
        >>> row["term"], round(row["estimate"], 4)
        ('arm=b', 0.3333)
        """
        errors = {"sample_weight": sample_weight, "cov": cov, "groups": groups, "strata": strata}
        return marginal_effects(self._fitted, X, y, level=level, scale=scale, **errors)

    def average_predictions(
        self, X: Any, column: str | int, y: Any = None, *, at: Any = None, by: Any = None, **options: Any
    ) -> Summary:
        """The mean probability, with its interval, had every row of X held each value ``at`` in ``column``.

        By default those are its levels, or values over its range. ``by`` names a second column, at each of
        whose levels, or three of whose quantiles, this is repeated. ``to_dicts`` has them as value and by.
        y and the ``options`` (sample_weight, level, cov, groups, strata) are as in ``marginal_effects``.

        >>> import separatrix as sx
        >>> X, y = {"arm": ["a", "a", "a", "b", "b", "b"]}, [0, 0, 1, 0, 1, 1]
        >>> table = sx.LogisticRegression(C=float("inf")).fit(X, y).average_predictions(X, "arm")
        >>> [(row["value"], round(row["estimate"], 4)) for row in table.to_dicts()]
        [('a', 0.3333), ('b', 0.6667)]
        """
        return average_predictions(self._fitted, X, column, y, at=at, by=by, **options)

    def predict_proba_interval(
        self, X: Any, *, level: float = 0.95, training: Any = None
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds for ``predict_proba``, each of its shape.

        A large fit that went without its covariance needs ``training=(X, y)`` or ``(X, y, sample_weight)``.

        >>> import separatrix as sx
        >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
        >>> model = sx.LogisticRegression(C=float("inf")).fit(X, y)
        >>> lower, upper = model.predict_proba_interval([[1]])
        >>> lower.round(2), upper.round(2)
        (array([[0.04, 0.15]]), array([[0.85, 0.96]]))
        """
        return probability_intervals(self._fitted, X, level=level, training=training)


class LogisticRegression(SmoothModel, LikelihoodModel):
    """Logistic regression for two classes and softmax regression for more.

    It minimises ``C·Σ weight·loss + ½(1 − l1_ratio)‖W‖² + l1_ratio·‖W‖₁``. The intercept is never
    penalised. Columns need no scaling, and a fit that falls short of the optimum says so.

    Parameters
    ----------
    penalty : scikit-learn's older spelling: "l2", "l1", "elasticnet" or None. "auto" follows C and l1_ratio.
    C : the inverse strength of the penalty. ``inf`` is maximum likelihood.
    l1_ratio : 0 for ridge, 1 for the lasso, between for the elastic net.
    penalty_factor : multiplies each term's penalty; 0 exempts it. A dict by column or term, such as
        ``{"dose": 0}``, or a list with one for each column. Unlike glmnet's, the factors are not rescaled.
    bounds : ``(lower, upper)`` for coefficients, given in the same ways or as one pair for all. None is no
        limit. With more than two classes they hold for each class's own coefficient.
    grouped : the lasso keeps or drops all of a column's terms, for all classes. Its ``‖W‖₁`` becomes the sum
        of each column's ``‖W‖₂`` times the root of its number of terms.
    tol : the relative gap to the optimum at which to stop. None chooses from the problem's size.
    fit_intercept : whether to fit an intercept.
    class_weight : None, "balanced", or a dict from class to weight.
    standardize : penalise each numeric coefficient times its column's standard deviation.
        Coefficients are still reported in the columns' own units.
    firth : Firth's bias-reduced fit, which is finite under separation. It replaces the penalty.
    missing : "error"; "indicate" for the mean plus an indicator, and a level of its own for categories; or
        "drop" to fit the complete rows. Later gaps are then filled with the mean, with a warning.
    categorical, text : columns to read as categories, or as tf-idf of their words.
    ngrams, char_ngrams : for text, the longest run of words, and the (shortest, longest) run of letters.
    punctuation : for text, whether signs and single letters count as words.
    sublinear_tf : for text, whether n repeats of a term count as 1 + ln n.
    min_count, max_words : the fewest rows that a text's term must be in, and the most terms to keep.
    basis : "products", "poly:3", "rbf:20" or "spline:5".
    offset : the name or position of a column of X that is added to the score as it is, here and in
        prediction. It has no coefficient, and is for two classes: it raises the odds of the second, in
        y's own order if it has one. ``{column: -1}`` is for the first in ``classes_``.
    solver : "auto" or "newton" choose Newton's method, L-BFGS or dual ascent from the problem's shape;
        "newton-cholesky" and "newton-cg" fix it. scikit-learn's other solver names mean "auto". "gd" is
        gradient descent from zero, and "sgd" its mini-batch form, which also offers ``partial_fit``.
    learning_rate : for "gd" and "sgd", the α of ``w −= (α/N)·Σ (y − t)·x``. None chooses each step.
    batch_size : for "sgd", the rows in a batch. None is 32, or more on large data.
    max_iter : the most iterations, or epochs. None is 1,000 for "gd" and "sgd", and otherwise 100.
    random_state : the seed of "sgd". The other solvers' results do not depend on it.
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
        penalty_factor: Any = None,
        bounds: Any = None,
        grouped: bool = False,
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        standardize: bool = False,
        firth: bool = False,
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
        dual: bool = False,
        intercept_scaling: float = 1,
        **words: Any,
    ) -> None:
        self._remember(locals())


class ProbitRegression(SmoothModel, LikelihoodModel):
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
        penalty_factor: Any = None,
        bounds: Any = None,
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
