"""Logistic regression that chooses its own penalty, by log loss or by one of scikit-learn's scorers."""

from dataclasses import replace
from typing import Any, Self, cast

from sklearn.utils.metadata_routing import get_routing_for_object

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.encoding.alignment import in_row_order
from separatrix.estimators.likelihood import LikelihoodModel, LogisticRegression
from separatrix.learners.base import Learner
from separatrix.learners.fit import declared_positive, fit
from separatrix.learners.tuning.logistic_cv import LogisticCVLearner, Scoring
from separatrix.model.model import Model, RegularisationPath
from separatrix.training.inputs import LabelledRows


class LogisticRegressionCV(LikelihoodModel):
    """``LogisticRegression`` with the C that has the least held-out log loss, refitted on all rows.

    Each fold learns its own encoding, standardisation and class weights, from its training rows alone.

    Parameters
    ----------
    Cs : the values to try, or a count of them from 1e-4 to 1e4. None fits the range to the columns' units,
        and for a ridge on over 4,000 coefficients tries only the values near the best.
    l1_ratios : the mixes to try, from 0 for ridge to 1 for the lasso. None is ridge.
    cv : a number of shuffled, stratified folds (None is 5); "time" or "time:3" for folds that train only
        on the past; a scikit-learn splitter; or pairs of train and test positions.
    one_standard_error : choose the least C whose loss is within one standard error of the best.
    scoring : a scikit-learn scorer or its name, to choose by instead of log loss. ``score`` then uses it too.
    random_state : the seed of the shuffle. None is a fixed seed, so that a fit can be repeated.
    penalty, tol, fit_intercept, class_weight, standardize, missing, categorical, text, basis, offset,
    penalty_factor, bounds, grouped, solver, max_iter, n_jobs : as in ``LogisticRegression``.
        Class weights also weigh the held-out loss.

    Attributes
    ----------
    C_, l1_ratio_ : the chosen values.
    Cs_, l1_ratios_ : the values tried. ``Cs_`` rises.
    scores_ : each held-out score, or minus the log loss, with shape (folds, l1_ratios, Cs).
    path_ : the coefficients and the held-out loss at each C.

    >>> import separatrix as sx
    >>> X, y = [[x] for x in range(40)], [0] * 15 + [0, 1] * 5 + [1] * 15
    >>> model = sx.LogisticRegressionCV().fit(X, y)
    >>> bool(model.Cs_[0] < model.C_ < model.Cs_[-1]), model.predict([[3], [36]]).tolist()
    (True, [0, 1])
    """

    _learner_type = LogisticCVLearner

    def __init__(
        self,
        *,
        Cs: Any = None,
        l1_ratios: Any = None,
        penalty_factor: Any = None,
        bounds: Any = None,
        grouped: bool = False,
        cv: Any = None,
        one_standard_error: bool = False,
        scoring: Any = None,
        penalty: str | None = "auto",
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
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        **words: Any,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose C and fit. Rows with the same value in ``groups`` are held out together.

        With ``cv="time"``, ``groups`` is each row's time; without it the rows are taken to be in time order.
        """
        self._model = fit(self._learner(y), X, y, sample_weight, groups=groups)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """What ``scoring`` gives on these rows, or without it, the accuracy."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        return _scored(self.scoring, self._fitted, X, *in_row_order(X, y, sample_weight))

    def get_metadata_routing(self) -> Any:
        """For scikit-learn's routing: ``fit`` asks for ``groups`` if its splitter does."""
        request = super().get_metadata_routing()
        if request.fit.requests["groups"] is None and get_routing_for_object(self.cv).consumes(
            "split", ["groups"]
        ):
            request.fit.add_request(param="groups", alias=True)
        return request

    def _learner(self, y: Any = None) -> Learner:
        learner = cast(LogisticCVLearner, super()._learner())
        if self.scoring in (None, "neg_log_loss"):
            return learner
        _scorer(self.scoring)  # a wrong name is refused before any fit

        def held_out(model: Model, rows: LabelledRows) -> float:
            if len(model.classes) == 2:
                model = model.with_positive(declared_positive(y, model.classes))
            return _scored(self.scoring, model, rows.X, rows.y, rows.weights)

        return replace(learner, scoring=Scoring(self.scoring, held_out))

    @property
    def path_(self) -> RegularisationPath:
        """``Cs``, ``coefficients``, ``mean_loss``, ``loss_error`` and ``chosen``."""
        if (path := self._fitted.path) is None:
            raise AttributeError("This model holds no path. Fit it again.")
        return path

    @property
    def C_(self) -> float:
        """The chosen C."""
        return self.path_.chosen

    @property
    def l1_ratio_(self) -> float:
        """The chosen mix of L1 and L2."""
        return self.path_.l1_ratio

    @property
    def Cs_(self) -> Floats:
        """The values of C that were tried, rising."""
        return self.path_.Cs

    @property
    def l1_ratios_(self) -> Floats:
        """The mixes that were tried."""
        return self.path_.l1_ratios

    @property
    def scores_(self) -> Floats:
        """Each held-out score, or minus the log loss, with shape (folds, l1_ratios, Cs)."""
        return -self.path_.fold_losses


def _scorer(scoring: Any) -> Any:
    from sklearn.metrics import get_scorer, get_scorer_names

    if not callable(scoring) and not (isinstance(scoring, str) and scoring in get_scorer_names()):
        raise InputError(
            option("scoring")
            + f" must be a scorer, or a name in sklearn.metrics.get_scorer_names(), not {scoring!r}."
        )
    return get_scorer(scoring)


def _scored(scoring: Any, model: Model, X: Any, y: Any, weights: Any) -> float:
    from sklearn import metrics

    scorer = _scorer(scoring)
    if scoring in ("f1", "precision", "recall", "jaccard", "average_precision") and len(model.classes) == 2:
        scorer = metrics.make_scorer(  # by name, they are for the label 1
            getattr(metrics, f"{scoring}_score"),
            response_method="decision_function" if scoring == "average_precision" else "predict",
            pos_label=model.classes.tolist()[model.positive],
        )
    weighted = {} if weights is None else {"sample_weight": weights}
    return float(scorer(LogisticRegression()._around(model), X, y, **weighted))
