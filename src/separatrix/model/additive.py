"""What an additive model keeps beside its coefficients. It holds no training rows."""

from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.encoding.additive import Bins


@dataclass(frozen=True, eq=False)
class Binning:
    """The columns' effects in a few bins each, without pairs: what a scorecard is scaled from.

    Attributes
    ----------
    effects, shares : for each bin in turn, what it adds to ``bias``, and its part of the training weight.
    spread : the standard deviation of the binned score within a class.
    model_auc, binned_auc : on the training rows.
    """

    columns: tuple[Bins, ...]
    effects: Floats
    shares: Floats
    bias: float
    spread: float
    model_auc: float
    binned_auc: float

    def __post_init__(self) -> None:
        width = sum(column.width for column in self.columns)
        numbers = np.r_[self.effects, self.shares, self.bias, self.spread, self.model_auc, self.binned_auc]
        if not (self.effects.shape == self.shares.shape == (width,) and np.isfinite(numbers).all()):
            raise ValueError("the scorecard's effects do not match its bins")


@dataclass(frozen=True, eq=False)
class Additive:
    """``errors`` are the coefficients' posterior standard deviations; None in a scorecard."""

    errors: Floats | None
    binning: Binning | None = None
