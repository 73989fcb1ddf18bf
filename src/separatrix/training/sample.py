"""Old names."""

from typing import Any

from separatrix.datasets import Response
from separatrix.training.problem import Training

term_means, class_sizes = Training.term_means, Training.class_sizes


def effective_sizes(labels: Any, weights: Any, classes: int) -> Any:
    """See ``Response.effective_sizes``."""
    return Response(labels, weights).effective_sizes(classes)
