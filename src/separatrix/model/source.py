"""What a model fitted from a file remembers of that file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    """How the training file was read."""

    target: str
