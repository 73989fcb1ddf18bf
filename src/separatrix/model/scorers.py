"""Every way from encoded rows to a score for each class, and from scores to probabilities."""

from typing import TypeAlias

from separatrix.model.gaussian_scorers import LdaScorer, QdaScorer
from separatrix.model.linear_scorer import LinearScorer, Link, normalised
from separatrix.model.voting import VotingScorer

__all__ = ["LdaScorer", "LinearScorer", "Link", "QdaScorer", "Scorer", "VotingScorer", "normalised"]

Scorer: TypeAlias = LinearScorer | LdaScorer | QdaScorer | VotingScorer
"""What a model file may hold. Each has ``has_probabilities``, ``fits``, ``scores``, ``log_probabilities``."""
