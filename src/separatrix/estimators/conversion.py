"""Fitted linear classifiers from scikit-learn, and back."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np
from sklearn import discriminant_analysis, linear_model, svm
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Status
from separatrix.encoding import Encoding, NumericColumn
from separatrix.estimators.base import Classifier
from separatrix.estimators.loading import estimator_of
from separatrix.exports.plan import linear_forms, voters_of
from separatrix.exports.values import refusal
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.by_class import read_prior
from separatrix.model.calibration import Temperature
from separatrix.model.model import Model, model_of
from separatrix.model.scorers import LinearScorer, QdaScorer, VotingScorer
from separatrix.model.settings import settings_to_json

_LOGISTIC = (linear_model.LogisticRegression, linear_model.LogisticRegressionCV)
# Each source, the class that holds it if it has only scores, and the arguments that mean the same there.
_SOURCES: list[tuple[Any, str, tuple[str, ...]]] = [
    (_LOGISTIC, "LinearSVC", ("C", "fit_intercept", "class_weight")),
    (svm.LinearSVC, "LinearSVC", ("C", "penalty", "loss", "fit_intercept", "class_weight")),
    (linear_model.Perceptron, "Perceptron", ("fit_intercept", "eta0")),
    (linear_model.RidgeClassifier, "LeastSquaresClassifier", ("alpha", "class_weight")),
    (linear_model.RidgeClassifierCV, "LeastSquaresClassifier", ("class_weight",)),
    (linear_model.SGDClassifier, "LinearSVC", ("fit_intercept", "class_weight")),
    (discriminant_analysis.LinearDiscriminantAnalysis, "LinearSVC", ()),
    ((svm.SVC, svm.NuSVC), "LinearSVC", ("C", "class_weight")),
]
_CONVERTED = FitResult(Status.CONVERTED, None, None, 0.0, "scikit-learn", "It was fitted by scikit-learn.")
_PROBES = 32
# Folding a centre into the intercept costs each score about 1e-16 of their product.
_LARGEST_FOLD = 1e6


def from_sklearn(estimator: Any, *, training_prior: Any = None, probabilities: bool = True) -> Any:
    """A fitted scikit-learn linear classifier as a Separatrix one with the same predictions.

    Parameters
    ----------
    estimator : the classifier, or a pipeline of it after a ``StandardScaler``, which is folded in.
    training_prior : each class's share of the training rows, as for ``with_prior``, which needs it.
    probabilities : False keeps just scores and predictions, where the probabilities are not a softmax.

    >>> import separatrix as sx
    >>> from sklearn.linear_model import LogisticRegression
    >>> theirs = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> sx.from_sklearn(theirs, training_prior="uniform").predict([[3]]).tolist()
    ['yes']
    """
    scalers, last = _steps(estimator)
    name, shared = _source(last)
    has_probabilities = probabilities and hasattr(last, "predict_proba")
    classes = np.array(last.classes_)
    classes = np.array(classes.tolist()) if classes.dtype == object else classes
    prior = _prior(last, classes, training_prior)
    settings = {key: getattr(last, key) for key in shared if hasattr(last, key)}
    if has_probabilities:
        name, settings = "LogisticRegression", settings | _penalty(last)
    scorer = _scorer(scalers, last, has_probabilities)
    model = Model(
        estimator=name,
        settings=settings_to_json(settings | ({"standardize": True} if scalers and "C" in settings else {})),
        classes=classes,
        training_prior=np.full(len(classes), 1 / len(classes)) if prior is None else prior,
        rows=0,
        result=_CONVERTED,
        encoding=_encoding((scalers or [last])[0], last.n_features_in_),
        scorer=scorer,
        prior=prior,
    )
    _require_agreement(model, estimator, type(last).__name__)
    return estimator_of(model)


def _steps(estimator: Any) -> tuple[list[Any], Any]:
    if not isinstance(estimator, Pipeline):
        return [], estimator
    *scalers, last = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    for step in scalers:
        if type(step) is not StandardScaler:
            raise InputError(
                f"Only a StandardScaler can be folded into a model, not a {type(step).__name__}. "
                "Convert pipeline[-1] and give it transformed rows, or fit the raw columns with Separatrix."
            )
    return scalers, last


def _source(estimator: Any) -> tuple[str, tuple[str, ...]]:
    name = type(estimator).__name__
    found = next((row[1:] for row in _SOURCES if isinstance(estimator, row[0])), None)
    if found is None:
        remedy = "Use a LogisticRegression, LinearSVC, SGDClassifier, Perceptron, RidgeClassifier or LDA."
        if isinstance(estimator, Classifier):
            remedy = "It is a Separatrix model already."
        elif hasattr(estimator, "best_estimator_"):
            remedy = "Convert its best_estimator_."
        raise InputError(f"Cannot convert a {name}: it is not a linear classifier of scikit-learn. {remedy}")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"This {name} is not fitted yet. Call fit first.") from None
    if getattr(estimator, "kernel", "linear") != "linear":
        raise InputError(
            f"This {name} has the kernel {estimator.kernel!r}. Fit it with "
            + option("kernel", "linear")
            + "."
        )
    if hasattr(estimator, "kernel") and len(estimator.classes_) > 2:
        raise InputError(f"With more than two classes, {name} decides by one-vs-one voting. Use LinearSVC.")
    if getattr(getattr(estimator, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
        raise InputError(f"This {name} gives several labels to a row. Fit one model for each label.")
    return found


def _penalty(estimator: Any) -> dict[str, Any]:
    """A logistic regression's penalty, as chosen by cross-validation if it was."""
    if not isinstance(estimator, _LOGISTIC):
        return {}
    C, ratio = (
        np.ravel(getattr(estimator, f"{name}_", getattr(estimator, name, 0.0)))[0]
        for name in ("C", "l1_ratio")
    )
    penalty = getattr(estimator, "penalty", "")
    return {
        "C": np.inf if penalty is None else C,
        "l1_ratio": {"l1": 1.0, "l2": 0.0}.get(penalty, ratio or 0.0),
    }


def _prior(estimator: Any, classes: Array, given: Any) -> Floats | None:
    """The class shares that the probabilities assume, which class weights change; None if unknown."""
    equal, weights = np.full(len(classes), 1 / len(classes)), getattr(estimator, "class_weight", None)
    if hasattr(estimator, "priors_"):
        shares = np.array(estimator.priors_, float)
    elif weights == "balanced":
        shares = equal
    elif given is None:
        return None
    else:
        shares = read_prior(given, classes, equal)
        if isinstance(weights, Mapping):
            shares = shares * [weights.get(label, 1.0) for label in classes.tolist()]
    return np.asarray(shares / shares.sum()) if (shares > 0).all() else None


def _scorer(scalers: list[Any], estimator: Any, has_probabilities: bool) -> LinearScorer:
    dense = estimator.coef_.toarray() if hasattr(estimator.coef_, "toarray") else estimator.coef_
    coefficients = np.array(dense, float, ndmin=2)
    bias = np.zeros(len(coefficients)) + np.ravel(estimator.intercept_)
    if not (np.isfinite(coefficients).all() and np.isfinite(bias).all()):
        raise InputError(
            f"This {type(estimator).__name__} has coefficients that are not finite. Fit it again."
        )
    centre, scales = np.zeros(coefficients.shape[1]), np.ones(coefficients.shape[1])
    for scaler in scalers:
        centre = centre + scales * scaler.mean_ if scaler.with_mean else centre
        scales = scales * scaler.scale_ if scaler.with_std else scales
    return LinearScorer(coefficients / scales, bias, "logit" if has_probabilities else "none", centre)


def _encoding(first_step: Any, width: int) -> Encoding:
    if not hasattr(first_step, "feature_names_in_"):
        return Encoding(width)
    return Encoding(width, tuple(NumericColumn(str(n), "number") for n in first_step.feature_names_in_), True)


def _require_agreement(model: Model, estimator: Any, name: str) -> None:
    """Compare the two on rows near the boundaries, so that no option or subclass can go unnoticed."""
    scorer = model.linear
    coefficients = scorer.coefficients
    count = max(2, min(_PROBES, 4_000_000 // coefficients.shape[1]))
    scores = 2 * np.random.default_rng(0).standard_normal((count, len(coefficients)))
    rows = (scores - scorer.bias) @ np.linalg.pinv(coefficients, rtol=1e-8).T
    rows += 0 if scorer.centre is None else scorer.centre
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # both sides remark that the rows have no column names
        scores, labels = model.scores(rows), estimator.predict(rows)
        theirs = estimator.predict_proba(rows) if model.has_probabilities else None
    if theirs is not None and not np.allclose(model.probabilities(scores), theirs, rtol=0, atol=1e-6):
        raise InputError(
            f"The probabilities of this {name} are not a softmax of its scores: they are one-vs-rest, "
            "clipped or calibrated. Pass "
            + option("probabilities", False)
            + " to keep just its scores and predictions."
        )
    if not np.array_equal(model.classes[model.decide(scores)], labels):
        raise InputError(
            f"This {name} does not predict the class of the highest linear score. Refit it here."
        )


def to_sklearn(model: Any) -> Any:
    """A linear model of numeric columns as a fitted scikit-learn estimator with the same predictions.

    It is a ``LogisticRegression`` if the model has probabilities, else a ``LinearSVC``. Columns so far from
    zero that the intercept would lose digits get a centring step before it, in a pipeline.

    >>> import separatrix as sx
    >>> ours = sx.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> sx.to_sklearn(ours).predict([[3]]).tolist()
    ['yes']
    """
    fitted = model_of(model)
    coefficients, bias, centre = _flattened(fitted)
    estimator = linear_model.LogisticRegression() if fitted.has_probabilities else svm.LinearSVC()
    if fitted.estimator.removesuffix("CV") == type(estimator).__name__:
        estimator.set_params(**_same_problem(fitted))
    estimator.classes_, estimator.coef_, estimator.intercept_ = fitted.classes.copy(), coefficients, bias
    estimator.n_features_in_, estimator.n_iter_ = len(centre), np.array([fitted.result.iterations])
    if (np.abs(coefficients) @ np.abs(centre)).max() <= _LARGEST_FOLD:
        estimator.intercept_ = bias - coefficients @ centre
        first = whole = estimator
    else:
        first = StandardScaler(with_std=False).fit(centre[None, :])
        whole = make_pipeline(first, estimator)
    if (names := fitted.encoding.column_names) is not None:
        first.feature_names_in_ = np.array(names, object)
    return whole


def _flattened(model: Model) -> tuple[Floats, Floats, Floats]:
    """The coefficients, bias and centre of scores that hold any calibration and change of prior."""
    remedy = "Use the model as it is: it works in scikit-learn's pipelines and searches."
    for feature in _features_beyond_sklearn(model):
        raise refusal("scikit-learn", feature, remedy)
    if model.rule is not None:
        kind = "threshold" if model.costs is None else "costs"
        raise refusal("scikit-learn", f"the rule of its {kind}", "Remove it with with_threshold(None).")
    forms = linear_forms(voters_of(model.scorer))
    coefficients, bias = forms.coefficients, forms.bias
    if isinstance(calibration := model.calibration, Temperature):
        coefficients, bias = calibration.slope * coefficients, calibration.slope * bias + calibration.biases
    if model.reweighting is not None:
        bias = bias + (np.diff(model.reweighting) if len(bias) == 1 else model.reweighting)
    return coefficients, bias, np.zeros(model.encoding.width) if forms.centre is None else forms.centre


def _features_beyond_sklearn(model: Model) -> Iterator[str]:
    for term in model.encoding.terms:
        if term.role not in ("number", "boolean"):
            yield f"the {term.role} term {term.name!r}"
    for group, _ in model.encoding.term_map.groups:
        yield f"the {group.kind} column {group.sources[0]!r}"
    if not model.has_class_scores:
        yield "ordered classes or matched sets"
    scorer, voters = model.scorer, voters_of(model.scorer)
    if any(isinstance(voter, QdaScorer) for voter in voters):
        yield "a quadratic boundary"
    if isinstance(scorer, VotingScorer) and len(voters) > 1:
        if scorer.scheme != "one-vs-rest":
            yield f"{scorer.scheme} voting"
        if scorer.has_probabilities and model.calibration is None:
            yield "one-vs-rest probabilities"
    if model.calibration is None:
        if (link := linear_forms(voters).link) not in ("logit", "none"):
            yield f"{link} probabilities"
    elif not isinstance(model.calibration, Temperature):
        yield "isotonic or class-by-class calibration"


def _same_problem(model: Model) -> dict[str, Any]:
    """The arguments with which scikit-learn would fit the same objective again."""
    ours = estimator_of(model).get_params()
    shared = {key: ours[key] for key in ("fit_intercept", "class_weight")}
    if model.estimator == "LinearSVC":
        return shared | {key: ours[key] for key in ("C", "penalty", "loss")}
    if model.path is not None:
        C, ratio = model.path.chosen, model.path.l1_ratio
    else:
        C, ratio = cast(SmoothLearner, estimator_of(model)._learner()).strength
    has_l1 = ratio > 0 and np.isfinite(C)
    return shared | {"C": C, "l1_ratio": ratio * has_l1} | ({"solver": "saga"} if has_l1 else {})
