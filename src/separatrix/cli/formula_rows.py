"""A file as a formula's model sees it: complete rows, and an outcome that may be computed."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from separatrix.cli.wording import FileTerms
from separatrix.core.arrays import Floats
from separatrix.core.errors import warn
from separatrix.encoding.formula import Formula, Name
from separatrix.encoding.formula.expression import needs_of, sources_of
from separatrix.model.left_out import LeftOut
from separatrix.model.model import Model
from separatrix.tables import Table, find_column

_OUTCOME, _COUNT = " outcome", " count"  # the reader trims names, so no column has these


@dataclass
class FormulaRows:
    """``features`` are the columns that it needs. With ``has_target`` the user named a column of classes."""

    formula: Formula
    features: Collection[str]
    has_target: bool
    left_out: LeftOut = field(default_factory=LeftOut)

    @classmethod
    def of(cls, model: Model, *, has_target: bool) -> "FormulaRows | None":
        """None for a model without a formula."""
        formula = model.encoding.formula
        return None if formula is None else cls(formula, model.encoding.needed_columns or (), has_target)

    @property
    def sources(self) -> tuple[str, ...]:
        """The columns that the outcome is computed from; none if it is read as it stands."""
        response, trials = self.formula.response, self.formula.trials
        return (
            ()
            if self.has_target or (isinstance(response, Name) and trials is None)
            else sources_of(response, trials)
        )

    def complete(self, table: Table) -> Table:
        """Without the rows that have a gap, which are counted."""
        from separatrix.training.gaps import find_gaps

        spelled = {
            find_column(name, table.frame.columns, notice=lambda _: None): name for name in self.sources
        }
        table = replace(table, frame=table.frame.rename(spelled))
        needed = needs_of(self.formula.response, self.formula.trials) if self.sources else ()
        is_gapped, left_out = find_gaps(table.frame, columns={*self.features, *needed})
        self.left_out += left_out
        return table.filter(~is_gapped) if left_out else table

    def with_outcome(self, table: Table) -> Table:
        """With a target that is computed. A row of trials comes twice, for its failures and its successes."""
        from separatrix.training.cases import named_frame
        from separatrix.training.outcome import counts_of, labels_of

        rows, kept = named_frame(table.frame)[1], np.arange(len(table))
        with FileTerms(table.place, None, None).applied():
            if self.formula.trials is None:
                added = {_OUTCOME: labels_of(self.formula, rows)}
            else:
                added = {_OUTCOME: np.tile([0, 1], len(kept)), _COUNT: counts_of(self.formula, rows).ravel()}
                kept = kept.repeat(2)
        frame = table.frame[kept].with_columns(pl.DataFrame(added))
        return replace(table, frame=frame, lines=table.lines[kept], target=_OUTCOME)

    @staticmethod
    def counts(table: Table) -> Floats | None:
        """How often each row's outcome occurred among its trials, if it has any."""
        return table.frame[_COUNT].to_numpy() if _COUNT in table.frame.columns else None


def with_blanks(
    model: Model, tables: Iterator[Table], predicted: Callable[[Iterator[Table]], Iterator[pl.DataFrame]]
) -> Iterator[pl.DataFrame]:
    """``predicted(tables)``. A formula scores only complete rows: the others keep their places, blank."""
    if (rows := FormulaRows.of(model, has_target=True)) is None:
        yield from predicted(tables)
        return
    waiting: list[tuple[Table, Table]] = []

    def complete(table: Table) -> Table:
        numbered = rows.complete(replace(table, lines=np.arange(len(table))))
        waiting.append((table, numbered))
        return replace(numbered, lines=table.lines[numbered.lines])

    for frame in predicted(map(complete, tables)):
        whole, kept = waiting.pop(0)
        if len(kept) < len(whole):
            places = pl.repeat(None, len(whole), dtype=pl.UInt32, eager=True).scatter(
                kept.lines, range(len(kept))
            )
            copied = (cells.alias(name) for cells, name in zip(whole.kept, frame.columns, strict=False))
            frame = frame.select(pl.all().gather(places)).with_columns(copied)
        yield frame
    if rows.left_out:
        warn(f"{rows.left_out.note} Their predictions are blank.", kind="missing")
