"""Logistic regression whose penalty is chosen by cross-validation."""

from typing import Any, Self, cast

from separatrix.core.arrays import Floats
from separatrix.estimators.inference import LikelihoodModel
from separatrix.learners.tuning.logistic_cv import LogisticCVLearner
from separatrix.model.path import RegularisationPath


class LogisticRegressionCV(LikelihoodModel):
    """``LogisticRegression`` with the C that has the least held-out log loss, refitted on all rows.

    Each fold learns its own encoding, standardisation and class weights, from its training rows alone.

    Parameters
    ----------
    Cs : the values to try, or a count of them from 1e-4 to 1e4. None fits the range to the columns' units.
    l1_ratios : the mixes to try, from 0 for ridge to 1 for the lasso. None is ridge.
    cv : a number of shuffled, stratified folds (None is 5); "time" or "time:3" for folds that train only
        on the past; a scikit-learn splitter; or pairs of train and test positions.
    one_standard_error : choose the least C whose loss is within one standard error of the best.
    scoring : None or "neg_log_loss", which mean the same.
    random_state : the seed of the shuffle. None is a fixed seed, so that a fit can be repeated.
    penalty, tol, fit_intercept, class_weight, standardize, missing, categorical, text, basis, solver,
    max_iter, n_jobs : as in ``LogisticRegression``. Class weights also weigh the held-out loss.

    Attributes
    ----------
    C_, l1_ratio_ : the chosen values.
    Cs_, l1_ratios_ : the values tried. ``Cs_`` rises.
    scores_ : minus each held-out log loss, with shape (folds, l1_ratios, Cs).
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
        cv: Any = None,
        one_standard_error: bool = False,
        scoring: str | None = None,
        penalty: str | None = "auto",
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        standardize: bool = False,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
        solver: str = "auto",
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose C and fit. Rows with the same value in ``groups`` are held out together.

        With ``cv="time"``, ``groups`` is each row's time; without it the rows are taken to be in time order.
        """
        self._model = cast(LogisticCVLearner, self._learner()).fit(X, y, sample_weight, groups=groups)
        return self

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
        """Minus each held-out log loss, with shape (folds, l1_ratios, Cs)."""
        return -self.path_.fold_losses
