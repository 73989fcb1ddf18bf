"""What cross-validation found along a path of penalties."""

from dataclasses import dataclass

import numpy as np

from separatrix.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class RegularisationPath:
    """The fits at each C, for the chosen ``l1_ratio``.

    Attributes
    ----------
    Cs : the values tried, rising.
    coefficients : shape (Cs, outputs, terms), fitted on all rows, in the units of the columns.
    terms : the positions in ``terms_`` that ``coefficients`` covers. That is all of them unless the model
        is very wide; then it is those with the largest coefficients at the chosen C.
    mean_loss, loss_error : the held-out log loss of a row at each C, and its standard error over the folds.
    chosen, l1_ratio : the C and the mix that the model was fitted with.
    l1_ratios : the mixes tried.
    fold_losses : every held-out log loss, with shape (folds, l1_ratios, Cs).
    """

    Cs: Floats
    coefficients: Floats
    terms: Ints
    mean_loss: Floats
    loss_error: Floats
    chosen: float
    l1_ratio: float
    l1_ratios: Floats
    fold_losses: Floats

    def __post_init__(self) -> None:
        if not (
            self.Cs.ndim == self.terms.ndim == self.l1_ratios.ndim == 1
            and self.Cs.shape == self.mean_loss.shape == self.loss_error.shape
            and self.coefficients.ndim == 3
            and self.coefficients.shape[::2] == (len(self.Cs), len(self.terms))
            and self.fold_losses.shape[1:] == (len(self.l1_ratios), len(self.Cs))
            and self.chosen in self.Cs
        ):
            raise ValueError("the parts of the path do not match")

    def fits(self, width: int) -> bool:
        """Whether this can belong to a model of so many terms."""
        return bool(np.all((self.terms >= 0) & (self.terms < width)))
