"""See ``likelihood``."""

from separatrix.learners.likelihood import ProbitLearner

__all__ = ["ProbitLearner"]
