"""Losses given by a formula."""

from separatrix.optimize.losses.base import FormulaLoss

__all__ = ["FormulaLoss"]
