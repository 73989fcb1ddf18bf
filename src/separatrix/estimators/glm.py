"""``glm``: a formula and a table in, a model for inference out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas
from separatrix.encoding.matching import suggestion
from separatrix.estimators.base import _has_probabilities
from separatrix.estimators.likelihood import LikelihoodModel
from separatrix.evaluation.within_sets import chances_within, highest_within, sets_in
from separatrix.inference.checks import Influence, influence, residuals
from separatrix.inference.hypotheses import Contrast, contrast
from separatrix.inference.nested import Tests
from separatrix.inference.result_table import ResultTable
from separatrix.inference.summary import Summary, summarise
from separatrix.learners.glm import GlmLearner, drop_each, fit_glm, inflation, reprofiled
from separatrix.learners.outcomes.proportional import proportional_odds_test
from separatrix.learners.validation import calibration, optimism
from separatrix.training.study import Study, blank_at_gaps, complete_rows, study_of
from separatrix.training.study_source import opened

_IN_R = {
    "family": "The outcome decides between binomial and multinomial, and no other family is fitted. Leave it "
    "out, and for another link than the logit give "
    + option("link", "probit")
    + " or 'cloglog'. For quasibinomial errors, give "
    + option("cov", "HC1")
    + ".",
    "offset": "Write it in the formula, as in 'ill ~ age + offset(log(years))'.",
    "subset": "Select the rows of the data first. In a survey, give the others a weight of 0 instead.",
    "contrasts": "Levels are set against a reference, which " + option("baseline") + " chooses.",
    **dict.fromkeys(("na_action", "missing"), "Rows with a gap are always left out, and counted."),
    **dict.fromkeys(("C", "alpha", "penalty"), "It takes no penalty but Firth's. LogisticRegression does."),
}


def glm(formula: str, data: Any, **options: Any) -> "GLM":
    """Fit a formula without a penalty, to the complete rows of a data frame, a dict of columns, or a file.

    Parameters
    ----------
    formula : as in R, such as ``"low ~ age * smoke + bs(lwt, df=4) + offset(exposure)"``. It runs no code.
        An outcome with more than two classes is multinomial.
    link : "logit", "probit" or "cloglog".
    baseline : a dict from a column, or the outcome, to its reference level. The first is the default.
    categorical : columns to read as levels, as ``C()`` does.
    firth : Firth's bias-reduced fit, which is finite under separation.
    interval : "wald" or "profile". None is Wald's, or for Firth's fit the profile.
    weights : the column that says how many times each row occurred.
    trials : the column of trials, whose successes the left side counts.
        ``cbind(successes, failures)`` on the left needs none.
    sampling_weights, strata : the columns of a survey's design.
    cluster : one column, or two, whose groups of rows are not independent.
    cov : "HC0" to "HC3" for sandwich errors.
    matched : the column of matched sets, for the conditional likelihood.
    order : the outcome's classes from lowest to highest, for proportional odds.
    max_iter : the most Newton steps. None is 100.

    >>> import separatrix as sx
    >>> data = {"ill": [2, 6, 13], "of": [20, 20, 20], "dose": [1, 2, 4]}
    >>> fit = sx.glm("ill ~ log2(dose)", data, trials="of")
    >>> [(row["term"], round(row["odds_ratio"], 2)) for row in fit.summary().to_dicts()]
    [('intercept', 0.11), ('log2(dose)', 4.14)]
    """
    known = [name for name in GLM(formula).get_params() if name != "formula"]
    for name in (name for name in options if name not in known):
        advice = _IN_R.get(name) or f"{suggestion(name, known)}Its arguments are {listing(known, 20)}."
        raise InputError(f"glm has no argument {name!r}. " + advice, kind="unknown-argument")
    return GLM(formula, **options).fit(data)


class GLM(LikelihoodModel):
    """The model that ``glm`` returns, whose arguments these are. ``classes_[0]`` is the reference class.

    >>> import separatrix as sx
    >>> fit = sx.GLM("ill ~ arm").fit({"ill": [0, 0, 1, 0, 1, 1], "arm": list("aaabbb")})
    >>> fit.terms_, fit.predict_proba({"arm": ["b"]}).round(3).tolist()
    (['arm=b'], [[0.333, 0.667]])
    """

    _learner_type = GlmLearner

    def __init__(
        self,
        formula: str,
        *,
        link: str = "logit",
        baseline: Mapping[str, Any] | None = None,
        categorical: str | Sequence[str] | None = None,
        firth: bool = False,
        interval: str | None = None,
        weights: str | None = None,
        trials: str | None = None,
        sampling_weights: str | None = None,
        strata: str | None = None,
        cluster: str | Sequence[str] | None = None,
        cov: str | None = None,
        matched: str | None = None,
        order: Sequence[Any] | None = None,
        max_iter: int | None = None,
    ) -> None:
        self._remember(locals())

    def _learner(self) -> GlmLearner:
        return GlmLearner(**self.get_params())

    def fit(self, X: Any, y: None = None, sample_weight: None = None) -> Self:
        """Fit to X, which holds the outcome and any weights too."""
        if y is not None or sample_weight is not None:
            raise InputError(
                "A formula finds its outcome and weights in the data. Put them there, and name them."
            )
        self._model = fit_glm(self._learner(), X)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each row's score, which is NaN if the row has a gap."""
        return blank_at_gaps(self._fitted, X, super().decision_function)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of ``classes_``. They are NaN for a row that has a gap.

        For matched sets it is the chance that the row is the case, were there one among its set's rows in X.
        """
        if self._fitted.settings.get("matched"):
            return chances_within(self.decision_function(X), sets_in(self._fitted, X))
        return blank_at_gaps(self._fitted, X, super().predict_proba)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``."""
        return blank_at_gaps(self._fitted, X, super().predict_log_proba)

    def predict_proba_interval(self, X: Any, *, level: float = 0.95) -> tuple[Floats, Floats]:  # type: ignore[override]
        """Lower and upper bounds for ``predict_proba``, each of its shape. A row with a gap has NaN."""
        bounds = partial(super().predict_proba_interval, level=level)
        both = blank_at_gaps(self._fitted, X, lambda rows: np.stack(bounds(rows), axis=1))
        return both[:, 0], both[:, 1]

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row. For matched sets, the cases are each set's highest rows."""
        if not self._fitted.settings.get("matched"):
            return super().predict(X)
        scores, sets = super().decision_function(X), sets_in(self._fitted, X)
        return np.asarray(self.classes_[(scores == highest_within(scores, sets)).astype(np.intp)])

    def summary(self, data: Any = None, *, level: float = 0.95, reference: Any = None) -> Summary:  # type: ignore[override]
        """Each coefficient with its error, test and interval, the reference levels, and the rows left out.

        ``reference`` is the class that the others are set against. The ``data`` of the fit is needed only for
        a profile interval at a ``level`` other than 0.9, 0.95 and 0.99.
        """
        model = self._fitted
        if data is not None:
            with opened(data, self._fitted) as rows:
                model = reprofiled(model, study_of(model, rows), level)
        return summarise(model, level=level, reference=reference)

    def drop1(self, data: Any) -> Tests:
        """The likelihood-ratio test of each term that no interaction contains, on the ``data`` of the fit.

        Under robust errors they are Wald tests. ``to_dicts()`` has term, df, statistic and p_value.

        >>> import separatrix as sx
        >>> data = {"ill": [0, 0, 0, 1, 0, 1, 1, 1], "dose": [0, 0, 0, 0, 1, 1, 1, 1]}
        >>> [row] = sx.glm("ill ~ dose", data).drop1(data).to_dicts()
        >>> row["term"], round(row["p_value"], 3)
        ('dose', 0.148)
        """
        with self._study(data) as study:
            return drop_each(self._fitted, study)

    def contrast(self, weights: Mapping[Any, float], *, level: float = 0.95) -> Contrast:
        """A sum of coefficients, each times its weight, with its error, Wald test and interval.

        The keys are terms, or for a multinomial outcome pairs of a class and a term.

        >>> import separatrix as sx
        >>> data = {"ill": [0, 1, 0, 0, 1, 0, 1, 1], "arm": list("aabbbccc")}
        >>> round(sx.glm("ill ~ arm", data).contrast({"arm=c": 1, "arm=b": -1}).odds_ratio, 6)
        4.0
        """
        return contrast(self._fitted, weights, level)

    def marginal_effects(self, data: Any, **options: Any) -> Summary:  # type: ignore[override]
        """Each column's effect through all of its terms, averaged over the complete rows of ``data``.

        Rows count by their weights and trials, if ``data`` has those columns. ``level`` and ``scale`` are
        as in ``LogisticRegression.marginal_effects``: ``scale="ratio"`` gives risk ratios.
        """
        with opened(data, self._fitted) as given:
            rows, weights = complete_rows(self._fitted, given)
        options.setdefault("sample_weight", weights)
        return super().marginal_effects(rows, **options)

    def average_predictions(self, data: Any, column: str, **options: Any) -> Summary:  # type: ignore[override]
        """The mean probability over the complete rows of ``data``, at each value of one column.

        ``at``, ``by`` and ``level`` are as in ``LogisticRegression.average_predictions``.
        """
        with opened(data, self._fitted) as given:
            rows, weights = complete_rows(self._fitted, given)
        options.setdefault("sample_weight", weights)
        return super().average_predictions(rows, column, **options)

    def residuals(self, data: Any, kind: str = "deviance") -> Floats:
        """One for each row of the ``data`` of the fit, with NaN for those left out.

        ``kind`` is "deviance", "pearson", "response", "standardized" (deviance) or "standardized-pearson",
        for ``classes_[1]``. More than two classes have "response" and "pearson", by class.

        >>> import separatrix as sx
        >>> data = {"ill": [0, 0, 1, None, 1]}
        >>> sx.glm("ill ~ 1", data).residuals(data, "pearson").round(3).tolist()
        [-1.0, -1.0, 1.0, nan, 1.0]
        """
        with self._study(data) as study:
            return residuals(self._fitted, study, kind)

    def influence(self, data: Any) -> Influence:
        """Each row's ``leverage``, ``cooks_distance``, ``dfbeta`` and ``dfbetas``, for two classes.

        >>> import separatrix as sx
        >>> data = {"ill": [0, 1, 0, 1, 1, 1], "arm": list("aabbbb")}
        >>> sx.glm("ill ~ arm", data).influence(data).leverage.round(3).tolist()
        [0.5, 0.5, 0.25, 0.25, 0.25, 0.25]
        """
        with self._study(data) as study:
            return influence(self._fitted, study)

    def vif(self, data: Any) -> ResultTable:
        """Each term's generalised variance inflation factor. Its rows have term, df, vif and error_ratio.

        >>> import separatrix as sx
        >>> data = {"ill": [0, 1] * 4, "age": [1, 1, 2, 2, 3, 3, 4, 4], "dose": [1, 1, 2, 2, 4, 4, 3, 3]}
        >>> round(sx.glm("ill ~ age + dose", data).vif(data)["age"]["vif"], 2)
        2.78
        """
        with self._study(data) as study:
            return inflation(self._fitted, study)

    def calibration(self, data: Any) -> ResultTable:
        """The "auc", "brier" score, and calibration "slope" and "intercept" on any rows with their outcome.

        Each has an estimate, and where there is an interval, lower and upper.

        >>> import separatrix as sx
        >>> data = {"ill": [0, 0, 0, 1, 0, 1, 1, 1], "dose": [0, 0, 0, 0, 1, 1, 1, 1]}
        >>> found = sx.glm("ill ~ dose", data).calibration(data | {"dose": [-1] * 4 + [2] * 4})
        >>> round(found["slope"]["estimate"], 3)
        0.333
        """
        with self._study(data, is_new=True) as study:
            return calibration(self._fitted, study, GlmLearner.of(self._fitted).design(study))

    def optimism(self, data: Any, *, resamples: int = 200, random_state: Any = None) -> ResultTable:
        """The measures of ``calibration``, apparent and corrected by bootstrapping the ``data`` of the fit.

        Clusters are drawn whole, within strata. A ``random_state`` of None is a fixed seed.

        >>> import separatrix as sx
        >>> data = {"ill": [0, 0, 1, 0, 1, 1, 0] * 9, "ward": list("abcdefghi") * 7, "age": list(range(63))}
        >>> auc = sx.glm("ill ~ ward + age", data).optimism(data, resamples=10)["auc"]
        >>> auc["corrected"] < auc["apparent"]
        True
        """
        learner = GlmLearner.of(self._fitted)
        with self._study(data) as study:
            return optimism(self._fitted, study, learner, learner.design(study), resamples, random_state)

    def proportional_odds_test(self, data: Any) -> Tests:
        """For an ordinal outcome, score tests that each term, and last all, have one effect at every cut.

        >>> import separatrix as sx
        >>> data = {"pain": [0, 1, 2] * 2, "arm": list("aaabbb"), "n": [20, 10, 20, 5, 40, 5]}
        >>> fit = sx.glm("pain ~ arm", data, order=[0, 1, 2], weights="n")
        >>> fit.proportional_odds_test(data).p_value < 0.001
        True
        """
        with self._study(data) as study:
            return proportional_odds_test(self._fitted, study, GlmLearner.of(self._fitted).design(study))

    @contextmanager
    def _study(self, data: Any, *, is_new: bool = False) -> Iterator[Study]:
        with opened(data, self._fitted) as rows, serial_blas():
            yield study_of(self._fitted, rows, is_new=is_new)
