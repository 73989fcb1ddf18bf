"""The folds that the flags describe."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from separatrix.cli.fit_options import FoldFlags
from separatrix.core.arrays import Ints
from separatrix.core.errors import InputError, warn
from separatrix.training.folds import Fold, LabelledRows, make_folds

if TYPE_CHECKING:
    from separatrix.cli.training import TrainingTable

_FOLDS = 5


def fold_flags_given(flags: FoldFlags) -> list[str]:
    """The flags that were typed, once they are known to agree."""
    given = [
        f"--{name.replace('_', '-')}" for name, v in vars(flags).items() if v is not None and v is not False
    ]
    if len(kinds := [name for name in given if name != "--folds"]) > 1:
        raise InputError(f"{kinds[0]} and {kinds[1]} are two ways to cut the folds. Give one.")
    if flags.folds is not None and flags.folds < 2:
        raise InputError(f"--folds must be 2 or more, not {flags.folds}.")
    return given


@dataclass(frozen=True, eq=False)
class Folding:
    """``keys`` ranks each row's group or time."""

    count: int
    in_time: bool
    keys: Ints | None
    seed: int

    @classmethod
    def of(cls, flags: FoldFlags, data: "TrainingTable", seed: int | None) -> "Folding":
        """For the rows of ``data``."""
        keys, in_time = None, flags.time is not None or flags.time_order
        if data.fold_column is not None:
            cells = data.table.frame[data.fold_column]
            if cells.has_nulls():
                place = data.table.place(cells.is_null().arg_true()[0])
                raise InputError(f"{place}: {cells.name!r} is missing, so the row has no fold. Fill it in.")
            if in_time and cells.dtype == pl.String:
                warn(
                    f"{cells.name!r} holds neither dates nor numbers, so its order was taken as alphabetical."
                )
            keys = cells.rank("dense").to_numpy().astype(np.intp)
        return cls(flags.folds or _FOLDS, in_time, keys, seed or 0)

    @property
    def cv(self) -> int | str:
        """As the library takes it, with ``keys`` as the groups."""
        return f"time:{self.count}" if self.in_time else self.count

    def take(self, rows: Ints) -> "Folding":
        """For some of the rows, in their order."""
        return self if self.keys is None else replace(self, keys=self.keys[rows])

    def folds(self, rows: LabelledRows) -> list[Fold]:
        """The positions to fit on and to hold out."""
        return make_folds(self.cv, rows, groups=self.keys, seed=self.seed)

    def split(self, X: Any, y: Any, groups: Any = None) -> list[Fold]:
        """As a scikit-learn splitter, for a learner that takes no groups."""
        return self.folds(LabelledRows.of(X, y))
