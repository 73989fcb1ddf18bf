"""What a workload is asked for, and what it returns."""

from dataclasses import dataclass, field

OURS = "Separatrix"


@dataclass(frozen=True)
class Options:
    ours_only: bool = False
    calibrate: bool = False
    curves: bool = False


@dataclass
class Timing:
    """One contender. If it was stopped short of the optimum (``over``), ``seconds`` is a lower bound."""

    who: str
    seconds: float
    gap: float | None = None
    memory: int | None = None
    over: bool = False
    setting: str = ""
    curve: list = field(default_factory=list)  # (seconds, gap) pairs, for the plot


@dataclass
class Target:
    """``value`` must be at least ``bound``, or at most it. ``style`` formats both."""

    what: str
    value: float
    bound: float
    at_least: bool = False
    style: str = "{:.3g}×"

    @property
    def met(self):
        return self.value >= self.bound if self.at_least else self.value <= self.bound


@dataclass
class Result:
    """One row of the table. ``skipped`` holds peers that were not run, with their calibration figures."""

    title: str
    ours: Timing | None = None
    peers: list[Timing] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    skipped: list[Timing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    passes: float | None = None
    reads: float | None = None

    @property
    def fastest(self):
        return min(self.peers, key=lambda peer: (peer.over, peer.seconds), default=None)

    @property
    def ratio(self):
        return self.fastest.seconds / self.ours.seconds if self.ours and self.peers else None

    def expect_ratio(self, bound):
        """Add the target that the fastest peer takes ``bound`` times as long, if any peer ran."""
        if self.ratio is not None:
            self.targets.append(Target("ratio", self.ratio, bound, at_least=True))

    @classmethod
    def from_dict(cls, fields):
        """The inverse of ``dataclasses.asdict``."""
        nested = {key: [Timing(**each) for each in fields[key]] for key in ("peers", "skipped")}
        nested["targets"] = [Target(**each) for each in fields["targets"]]
        nested["ours"] = fields["ours"] and Timing(**fields["ours"])
        return cls(**fields | nested)
