"""Pictures of classifiers and their data. Each function takes ``ax`` and returns it."""

from separatrix.plot.additive import effects
from separatrix.plot.averages import predictions
from separatrix.plot.curves import confusion, cost, precision_recall, reliability, roc
from separatrix.plot.densities import gaussians
from separatrix.plot.estimates import coefficients, path
from separatrix.plot.learning import convergence, losses
from separatrix.plot.proofs import hulls, lifted
from separatrix.plot.schemes import multiclass
from separatrix.plot.shifts import drift
from separatrix.plot.space import data_space
from separatrix.plot.weights import weight_space

__all__ = [
    "coefficients",
    "confusion",
    "convergence",
    "cost",
    "data_space",
    "drift",
    "effects",
    "gaussians",
    "hulls",
    "lifted",
    "losses",
    "multiclass",
    "path",
    "precision_recall",
    "predictions",
    "reliability",
    "roc",
    "weight_space",
]
