"""See ``likelihood``."""

from separatrix.learners.likelihood import LogisticLearner

__all__ = ["LogisticLearner"]
