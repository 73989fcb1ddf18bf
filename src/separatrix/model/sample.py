"""What a model with a formula keeps of its rows. None of them can be read back from it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MatchedSets:
    """How many sets have both cases and controls; and how many do not, with their rows."""

    used: int
    uniform: int
    uniform_rows: int


@dataclass(frozen=True)
class Sample:
    """The rows of a fit.

    Attributes
    ----------
    digests : for the outcome (under "") and each column, a checksum that the order of rows does not change.
    weightless : how many complete rows were left out for having no weight or no trials.
    trials : their total, if the outcome counts successes.
    saturated : the log-likelihood of fitting each row's own share of successes.
    constant : the logarithms of the binomial coefficients, summed. ``saturated`` leaves them out.
    sets : those of a matched study.
    observations : how many rows of trials there were, where a weight repeats each.
    """

    digests: tuple[tuple[str, str], ...]
    weightless: int = 0
    trials: float | None = None
    saturated: float = 0.0
    constant: float = 0.0
    sets: MatchedSets | None = None
    observations: float | None = None

    def matches(self, other: "Sample") -> bool:
        """Whether the outcome and every column that both have are the same."""
        theirs = dict(other.digests)
        return all(theirs.get(name, digest) == digest for name, digest in self.digests)
