"""Which columns have moved since training, how far, and what that did to the scores."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.core.text_table import TextTable
from separatrix.core.threads import thread_count
from separatrix.datasets import Response
from separatrix.encoding import EncodingOptions
from separatrix.encoding.alignment import aligned
from separatrix.encoding.series import is_from
from separatrix.evaluation.binning import unit_of_scores
from separatrix.evaluation.profiling import profile_of
from separatrix.evaluation.shifts import (
    MOVED,
    Shift,
    column_shifts,
    nearest_mix,
    score_shifts,
)
from separatrix.evaluation.tally import Tally
from separatrix.model.model import Model, model_of
from separatrix.model.profile import TrainingProfile
from separatrix.model.scorecard import SCORECARD
from separatrix.training.batch import Batch
from separatrix.training.inputs import LabelledRows, comes_in_parts, indexable, is_dask
from separatrix.training.preparation import parts_of

_PRINTED_COLUMNS = 30
_ROWS_A_TERM = 10  # with fewer, a model may score its training rows unlike any others


@dataclass(frozen=True, eq=False, repr=False)
class Drift:
    """How later rows differ from the training rows. ``effect`` counts towards the class ``subject``."""

    rows: int
    score_psi: float
    score_moved: bool | None
    subject: Any
    unprofiled: int
    _columns: tuple[dict[str, Any], ...]

    @classmethod
    def of(cls, model: Model, profile: TrainingProfile, tally: Tally | None) -> "Drift":
        """From the tally of all the rows."""
        if tally is None or not tally.rows:
            raise InputError("There are no rows to compare with training. Give at least one that has weight.")
        mix = nearest_mix(model, profile, tally)
        shifts, scores = column_shifts(model, profile, tally, mix), score_shifts(profile, tally, mix)
        columns = map(_entry, shifts, _effects(model, profile, tally), (tally.new / tally.weight).tolist())
        has_moved = any(shift.exceeds(MOVED) for shift in scores)
        may_overfit = profile is model.training_profile and model.rows < _ROWS_A_TERM * model.encoding.width
        is_doubtful = has_moved and may_overfit and not any(shift.exceeds(MOVED) for shift in shifts)
        return cls(
            tally.rows,
            max(shift.psi for shift in scores),
            None if is_doubtful else has_moved,
            model.classes.tolist()[model.positive] if len(model.classes) == 2 and len(scores) == 1 else None,
            model.encoding.n_columns - len(shifts),
            tuple(sorted(columns, key=lambda entry: (not entry["moved"], -entry["psi"]))),
        )

    @property
    def moved(self) -> list[str]:
        """The columns that moved, furthest first."""
        return [entry["column"] for entry in self._columns if entry["moved"]]

    def to_dicts(self) -> list[dict[str, Any]]:
        """One for each column, those that moved first, and then by ``psi``."""
        return [dict(entry) for entry in self._columns]

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values."""
        score = {"psi": self.score_psi, "moved": self.score_moved, "class": self.subject}
        about = {"rows": self.rows, "moved": self.moved, "score": score, "unprofiled": self.unprofiled}
        return about | {"columns": self.to_dicts()}

    @property
    def verdict(self) -> str:
        """One sentence."""
        count = len(self.moved)
        if not count:
            return (
                "No column has moved, though the scores have." if self.score_moved else "No column has moved."
            )
        return f"{count:,} column{' has' if count == 1 else 's have'} moved: {listing(self.moved, 5)}."

    def table(self) -> TextTable:
        """The leading columns, with notes on how to read them."""
        entries = self._columns[:_PRINTED_COLUMNS]
        cells: dict[str, list[Any]] = {
            "column": [entry["column"] for entry in entries],
            "PSI": [f"{entry['psi']:.3f}" for entry in entries],
            "effect": ["" if entry["effect"] is None else f"{entry['effect']:+z,.3f}" for entry in entries],
            "missing": [_share(entry["missing"]) for entry in entries],
            "new levels": [_share(entry["new_levels"]) for entry in entries],
            "out of range": [_share(entry["out_of_range"]) for entry in entries],
            "what moved": [entry["change"] if entry["moved"] else "" for entry in entries],
        }
        shown = {heading: column for heading, column in cells.items() if any(column)}
        words = [at for at, heading in enumerate(shown) if heading in ("column", "what moved")]
        return TextTable(list(shown), list(zip(*shown.values(), strict=True)), words, self._notes())

    def _notes(self) -> list[str]:
        scores = {
            True: "The scores have moved",
            False: "The scores have not moved",
            None: "The scores differ, but with so many terms that may be overfitting rather than drift",
        }[self.score_moved]
        notes = [
            f"{scores}: their PSI is {self.score_psi:.3f}. "
            f"To have moved is to have a PSI above {MOVED}, by more than chance gives {self.rows:,} rows."
        ]
        if any(entry["effect"] is not None for entry in self._columns):
            score = "of the class most affected" if self.subject is None else f"of {self.subject!r}"
            notes.append(f"The effect is how far the column has shifted the mean score {score}.")
            movers = [entry for entry in self._columns if entry["moved"] and entry["effect"]]
            if len(movers) > 1:
                movers.sort(key=lambda entry: -abs(entry["effect"]))
                notes[-1] += f" By its size: {listing([entry['column'] for entry in movers], 5)}."
        if (hidden := len(self._columns) - _PRINTED_COLUMNS) > 0:
            notes.append(f"{hidden:,} more columns moved less than these.")
        if self.unprofiled:
            notes.append(f"{self.unprofiled:,} lesser columns have no profile, and show only in the scores.")
        return notes

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self.table().text()}"


def _share(share: float | None) -> str:
    return "" if not share else "<0.1%" if share < 5e-4 else f"{share:.1%}"


def _entry(shift: Shift, effect: float | None, new: float) -> dict[str, Any]:
    assert shift.column is not None
    has_range = len(shift.histogram.edges) > 1
    return {
        "column": shift.column.name,
        "psi": shift.psi,
        "moved": shift.exceeds(MOVED),
        "effect": effect,
        "change": shift.change(),
        "missing": float(shift.found[-1]),
        "missing_in_training": float(shift.expected[-1]),
        "new_levels": None if shift.is_numeric else new,
        "out_of_range": float(shift.found[0] + shift.found[-2]) if has_range else None,
    }


def _effects(model: Model, profile: TrainingProfile, tally: Tally) -> list[Any]:
    if not tally.effects.size:
        return [None] * len(profile.columns)
    earlier = np.array([histogram.effect for histogram in profile.columns])
    effects = tally.effects / tally.weight - earlier * (unit_of_scores(model) / profile.unit)
    sizes = effects[:, 0] * model.positive_sign if effects.shape[1] == 1 else np.abs(effects).max(axis=1)
    pairs = zip(profile.columns, (sizes + 0.0).tolist(), strict=True)
    unknown = set(map(model.encoding.term_map.position, model.encoding.offset_sources))
    return [None if histogram.position in unknown else size for histogram, size in pairs]


def drift(model: Any, X: Any, sample_weight: Any = None, *, training: Any = None) -> Drift:
    """Compare later rows with those that the model was fitted to, column by column. It needs no labels.

    Parameters
    ----------
    X : whatever ``predict`` takes; or, read in bounded memory, an iterator of batches, a Polars
        ``LazyFrame``, a ``scan`` or a Dask collection.
    training : rows in memory to compare with instead, such as last month's, or those of a model that has
        no profile of its own.

    The result prints as a table. ``moved`` lists the columns whose population stability index is above 0.1
    by more than chance; rows from the training population move none in over 99% of batches of any size.
    ``score_psi`` and ``score_moved`` say the same of the scores. The latter is None where overfitting could
    be the cause; held-out rows as ``training`` then settle it. ``to_dicts()`` gives each ``column`` with its
    ``psi``, ``moved``, ``effect`` on the mean score, greatest ``change``, and its shares ``missing``,
    ``missing_in_training``, of ``new_levels`` and ``out_of_range``.

    >>> import numpy as np, separatrix as sx
    >>> age, income = np.random.default_rng(0).normal([[40], [3000]], [[9], [700]], (2, 500))
    >>> model = sx.LogisticRegression().fit({"age": age, "income": income}, np.arange(500) % 2)
    >>> sx.drift(model, {"age": age, "income": 100 * income}).moved
    ['income']
    """
    fitted = model_of(model, multilabel=True)
    profile = saved_profile(fitted) if training is None else _profile_of_rows(fitted, training)
    is_lazy = is_from("polars", X, "LazyFrame")
    if not (is_lazy or isinstance(X, Iterator) or comes_in_parts(X)):
        tally = Tally.of(fitted, profile, X, aligned(sample_weight, X, "sample_weight"))
        return Drift.of(fitted, profile, tally)
    if sample_weight is not None:
        raise InputError(option("sample_weight") + " needs X in memory. A scan can name a column of weights.")
    return Drift.of(fitted, profile, _streamed(fitted, profile, X.collect_batches() if is_lazy else X))


def _streamed(model: Model, profile: TrainingProfile, X: Any) -> Tally | None:
    if is_dask(X):
        from separatrix.training.dask_parts import added_over_partitions

        return added_over_partitions(partial(Tally.of, model, profile), X)
    if comes_in_parts(X):
        columns = model.encoding.columns or ()
        levels, texts = (
            tuple(c.name for c in columns if c.holds == kind) for kind in ("categorical", "text")
        )
        parts = parts_of(X, None, None, EncodingOptions(categorical=levels, text=texts))
        return parts.batches(thread_count()).reduce(partial(_tallied_batch, model, profile))
    tallies = (Tally.of(model, profile, batch) for batch in X)
    return None if (first := next(tallies, None)) is None else reduce(operator.add, tallies, first)


def _tallied_batch(model: Model, profile: TrainingProfile, batch: Batch) -> Tally:
    return Tally.of(model, profile, batch.X, batch.response.weights)


def saved_profile(model: Model) -> TrainingProfile:
    """The model's profile, or an error that says how to get one."""
    if model.estimator == SCORECARD:
        raise InputError(
            "A scorecard has no profile of its training rows. Check the model that it was made from.",
            kind="no-profile",
        )
    if (profile := model.training_profile) is None:
        raise InputError(
            f"This {model.estimator} has no profile of its training rows: it is from an earlier release, or "
            "was converted. Refit it"
            + either(", or pass some of those rows as " + option("training") + ".", " with separatrix fit."),
            kind="no-profile",
        )
    return profile


def _profile_of_rows(model: Model, X: Any) -> TrainingProfile:
    X, count = indexable(X, by_column=model.encoding.needs_frame)
    if not count:
        raise InputError(
            option("training") + " has no rows. Give some of those that the model was fitted to."
        )
    rows = LabelledRows(X, model.classes[:1], Response(np.zeros(count, np.int32)))
    if (profile := profile_of(model, rows)) is None:
        model.scores(X)  # names the cell
    assert profile is not None
    return profile
