"""The squared hinge."""

from separatrix.optimize.losses.base import SquaredHingeLoss

__all__ = ["SquaredHingeLoss"]
