"""scikit-learn's warning, so that existing filters apply to ours."""

from sklearn.exceptions import ConvergenceWarning

__all__ = ["ConvergenceWarning"]
