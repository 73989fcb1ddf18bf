"""Pictures of classifiers and their data. Each function takes ``ax`` and returns it."""

from separatrix.plot.curves import cost, precision_recall, reliability, roc
from separatrix.plot.estimates import coefficients, path
from separatrix.plot.matrix import confusion

__all__ = ["coefficients", "confusion", "cost", "path", "precision_recall", "reliability", "roc"]
