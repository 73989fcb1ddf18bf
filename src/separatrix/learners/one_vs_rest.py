"""See ``Training.against_rest``."""

from separatrix.training.problem import Training

against_rest = Training.against_rest
