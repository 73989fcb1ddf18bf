"""How the rows were drawn, which decides the standard errors that are valid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Bools, Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import Message, option, row
from separatrix.core.spelling import listing
from separatrix.encoding.cells import Coded
from separatrix.encoding.inputs import as_array
from separatrix.encoding.series import read_codes
from separatrix.model.inference import COVARIANCES, ErrorKind

_ROUNDING = 1e-9


def are_counts(weights: Floats | None) -> bool:
    """Whether weights can stand for repeated rows. Any others are sampling weights.

    >>> are_counts(np.array([0.35 * 20, 1000])), are_counts(np.array([1, 2.5]))
    (True, False)
    """
    return weights is None or bool((np.abs(weights - np.rint(weights)) <= _ROUNDING * weights).all())


def covariance_name(cov: Any) -> str:
    """The checked name of a kind of covariance."""
    if isinstance(cov, str) and cov in (*COVARIANCES, "sandwich"):
        return "HC0" if cov == "sandwich" else cov
    raise InputError(
        option("cov") + f" must be 'model', 'sandwich', 'HC0' to 'HC3', 'cluster' or 'survey', not {cov!r}."
    )


@dataclass(frozen=True, eq=False)
class Design:
    """The kind of covariance, with each row's cluster in each of the ``groupings``, and its stratum.

    A row of no weight has the code -1. With ``is_counted`` a row of weight 2 is two observations, and
    otherwise one. ``weights`` are the user's own, for scores that do not come with a response.

    A survey's clusters or rows of no weight are still draws, which might have had some. ``drawn`` counts all
    in each stratum, for each of the ``ways``. With trials, ``observations`` counts their rows.

    >>> Design.of(rows=4, clusters={"site": ["a", "a", "b", "c"]}).errors
    ErrorKind(cov='cluster', clusters=(3,), strata=0)
    """

    errors: ErrorKind
    is_counted: bool = True
    groupings: tuple[Ints, ...] = ()
    strata: Ints | None = None
    weights: Floats | None = None
    drawn: tuple[Ints, ...] = ()
    observations: float | None = None

    @classmethod
    def of(
        cls,
        cov: str = "model",
        *,
        rows: int,
        weights: Floats | None = None,
        clusters: Mapping[str, Any] | None = None,
        strata: Any = None,
        sampling: bool = False,
        units: Any = None,
    ) -> "Design":
        """Check and code a design. Clusters, strata and ``sampling`` weights choose their own covariance.

        ``clusters`` maps one or two names to each row's cluster, which is nested in its stratum. Rows with
        the same ``units`` are one observation, as the successes and failures of some trials are.
        """
        cov, clusters = covariance_name(cov), clusters or {}
        is_counted = not sampling and are_counts(weights)
        if sampling or strata is not None or cov == "survey":
            cov, is_counted = _overruled(cov, "survey"), False
        elif clusters:
            cov = _overruled(cov, "cluster")
        elif cov == "cluster":
            raise InputError(option("cov", "cluster") + " needs each row's cluster. Give the clusters too.")
        elif cov == "model" and not is_counted:
            cov = "survey"
        if len(clusters) > (2 if strata is None else 1):
            raise InputError(
                f"There are clusters by {listing(list(clusters))}. Give two at most, or one in strata."
            )
        present = np.ones(rows, bool) if weights is None else weights > 0
        groupings = [_cells(values, name, present).codes for name, values in clusters.items()]
        if not groupings and (units is not None or strata is not None):
            groupings = [np.arange(rows) if units is None else _cells(units, "units", present).codes]
        layers = None if strata is None else _cells(strata, "strata", present)
        drawn: list[Ints] = []
        if cov == "survey" and rows:
            ways = [[codes] for codes in groupings or [np.arange(rows)]] + [groupings] * (len(groupings) == 2)
            drawn = [_drawn(way, layers, present, "cluster" if clusters else "row") for way in ways]
        groupings = [_numbered(present, codes, *([layers.codes] if layers else [])) for codes in groupings]
        counts = tuple(int(codes.max()) + 1 for codes in groupings[: len(clusters)])
        for name, count in zip(clusters, counts, strict=True):
            if count < 2:
                raise InputError(
                    _named(name) + " has only one group. Cluster-robust errors need two or more."
                )
        numbers = None if layers is None else _numbered(present, layers.codes)
        errors = ErrorKind(cov, counts, 0 if numbers is None else int(numbers.max()) + 1)
        return cls(errors, is_counted, tuple(groupings), numbers, weights, tuple(drawn))

    def take(self, rows: Ints | slice) -> "Design":
        """For these rows, which must include all that have weight."""
        strata = None if self.strata is None else self.strata[rows]
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, groupings=tuple(codes[rows] for codes in self.groupings), strata=strata, weights=weights
        )

    def ways(self) -> list[tuple[int, Ints]]:
        """The groupings whose covariances are added, each with its sign. Two count their overlap twice."""
        ways = [(1, codes) for codes in self.groupings]
        if len(ways) == 2:
            ways.append((-1, _numbered(self.groupings[0] >= 0, *self.groupings)))
        return ways


MODEL_BASED = Design(ErrorKind())


def _overruled(cov: str, needed: str) -> str:
    if cov not in ("model", "cluster", needed):
        cause = "Clusters" if needed == "cluster" else "Sampling weights and strata"
        raise InputError(f"{cause} have standard errors of their own. Leave out " + option("cov") + ".")
    return needed


def _named(name: str) -> Message:
    return option(name) if name in ("groups", "strata") else Message(f"Column {name!r}")


def _cells(values: Any, name: str, present: Bools) -> Coded:
    array, rows = as_array(values, name), len(present)
    if array.shape != (rows,):
        raise InputError(
            _named(name) + f" has shape {array.shape}, but there are {rows:,} rows. Give one group a row."
        )
    cells = read_codes(array, name)
    if (gaps := (cells.codes < 0) & present).any():
        raise InputError(
            _named(name) + " is missing in " + row(int(gaps.argmax())) + ". Give every row a group."
        )
    return cells


def _numbered(present: Bools, *codes: Ints) -> Ints:
    """The combinations of codes that rows with weight have, counted from 0."""
    combined = np.zeros(len(present), np.int64)
    for each in codes:
        combined = combined * (int(each.max()) + 1) + each
    numbers = np.full(len(present), -1)
    numbers[present] = np.unique(combined[present], return_inverse=True)[1]
    return numbers


def _drawn(groupings: list[Ints], strata: Coded | None, present: Bools, unit: str) -> Ints:
    """How many clusters each stratum has, with weight or without. Strata with no weight are left out."""
    layers = np.zeros(len(present), np.intp) if strata is None else strata.codes
    is_placed = np.min([layers, *groupings], axis=0) >= 0
    numbers, first_rows = np.unique(_numbered(is_placed, layers, *groupings), return_index=True)
    used = np.unique(layers[present])
    sizes = np.bincount(layers[first_rows[numbers >= 0]])[used]
    if strata is not None and (lone := [strata.values[code] for code in used[sizes == 1]]):
        subject = (
            f"The stratum {lone[0]!r} has" if len(lone) == 1 else f"The strata {listing(lone)} each have"
        )
        raise InputError(
            f"{subject} only one {unit}, so the variance within it is unknown. Merge it with a similar "
            "stratum, or leave out " + option("strata") + ". For a subpopulation, keep the other rows, with "
            "a weight of 0.",
            kind="lone-cluster",
        )
    return np.asarray(sizes)
