"""What a model keeps in order to state its uncertainty."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Inference:
    """The uncertainty of the coefficients."""
