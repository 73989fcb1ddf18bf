"""The methods of estimators that maximise a likelihood."""

from separatrix.estimators.linear import LinearModel


class LikelihoodModel(LinearModel):
    """A linear model with standard errors."""
