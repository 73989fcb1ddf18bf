"""Linear classification that is right on raw data, says when no answer exists, and is fast.

The public interface is the names in ``__all__``. Every other module is private and may change.

>>> import separatrix as sx
>>> sx.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[3]]).tolist()
['yes']
"""

import sys

import lazy_loader

# The names are listed in __init__.pyi. Each loads on first use, so importing the package costs milliseconds.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# What to use for the names that scikit-learn's users reach for.
_OURS = {
    "SGDClassifier": "LogisticRegression, or LinearSVC for the hinge loss. The solver 'sgd' has partial_fit",
    "PassiveAggressiveClassifier": "LinearSVC, whose solver 'sgd' has partial_fit",
    "RidgeClassifier": "LeastSquaresClassifier(alpha=1.0)",
    "RidgeClassifierCV": "LeastSquaresClassifier in scikit-learn's GridSearchCV, or LogisticRegressionCV",
    "SVC": "LinearSVC, with a basis such as 'rbf:100' or 'poly:2' for a curved boundary",
    "GaussianNB": "QuadraticDiscriminantAnalysis for Gaussian classes",
    "MultinomialNB": "LogisticRegression, whose argument text names columns of raw text",
    "TfidfVectorizer": "LogisticRegression, whose argument text names columns of raw text",
    "OneHotEncoder": "LogisticRegression on the raw frame, since every estimator encodes levels itself",
    "StandardScaler": "LogisticRegression(standardize=True)",
    "OneVsRestClassifier": "OneVsRest",
    "OneVsOneClassifier": "OneVsOne",
    "CalibratedClassifierCV": "Calibrated",
    "LDA": "LinearDiscriminantAnalysis",
    "QDA": "QuadraticDiscriminantAnalysis",
    "FixedThresholdClassifier": "LogisticRegression().fit(X, y).with_threshold(0.3)",
    "TunedThresholdClassifierCV": "LogisticRegression().fit(X, y).with_costs(...) or with_precision(...)",
    "classification_report": "evaluate(model, X, y)",
}


def __getattr__(name: str) -> object:
    if name in _OURS:
        # `from separatrix import ...` would put words of its own in place of an AttributeError's.
        is_import = sys._getframe(1).f_code.co_name == "_handle_fromlist"
        raise (ImportError if is_import else AttributeError)(
            f"separatrix has no {name}. Use sx.{_OURS[name]}."
        )
    return _load(name)
