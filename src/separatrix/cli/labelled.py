"""From a model and a labelled file to batches of scores, true classes and weights."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from separatrix.cli.batches import Batch, model_tables, scored, words_format
from separatrix.cli.decisions import score_shift, with_estimated_prior
from separatrix.cli.labels import class_codes, label_map
from separatrix.cli.notices import rewording
from separatrix.cli.options import LabelFlags, ReadingFlags
from separatrix.cli.paths import paths_of
from separatrix.cli.wording import in_file
from separatrix.core.arrays import Floats, Ints
from separatrix.core.column_format import ColumnFormat
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import fold
from separatrix.model.model import Model
from separatrix.tables import Fingerprint, Table, file_format
from separatrix.training.rows import require_labelled, row_weights, with_labels

Outcomes: TypeAlias = tuple[Floats, Ints, Floats | None]
"""Some rows' scores, true classes and weights."""


@dataclass(frozen=True)
class LabelledBatch(Batch):
    """``labels`` are positions in the model's classes."""

    labels: Ints
    weights: Floats | None


class LabelledFile:
    """Iterate once. The attributes are complete after that."""

    def __init__(self, model: Model, file: str, flags: LabelFlags, reading: ReadingFlags) -> None:
        if flags.weight and flags.no_weight:
            raise InputError("--weight and --no-weight contradict each other. Give one.")
        self._model, self._file, self._flags, self._options = model, file, flags, reading.options()
        self._mapping = label_map(flags.map_label, model.classes.tolist())
        self._fingerprint, self._is_one_file = Fingerprint(), len(paths_of(file)) == 1
        self._weight = None if flags.no_weight else flags.weight or (model.source and model.source.weight)
        self.name, self.target = file, self._target()
        self.weight: str | None = None
        self.rows = self.unlabelled = 0

    @property
    def is_training_data(self) -> bool | None:
        """Whether these are the rows that the model was fitted to; None if the model does not record them."""
        saved = self._model.source and self._model.source.fingerprint
        return saved == self._fingerprint.digest() if saved else None

    def __iter__(self) -> Iterator[LabelledBatch]:
        besides = [self._weight] if self._weight else []
        for batch in scored(self._model, self._labelled_tables(), besides=besides):
            table = batch.table
            with rewording(lambda message: in_file(message, table.place, self.target, self.weight)):  # noqa: B023
                weights = row_weights(table, self.weight, part=True)
            labels = class_codes(table, self._model.classes, self._mapping, weights)
            yield LabelledBatch(table, batch.X, batch.scores, labels, weights)
        require_labelled(self.name, self.target, self.rows, self.unlabelled)
        if self._weight and not self._flags.weight:
            warn(
                f"Rows were weighted by column {self.weight!r}, as in training. --no-weight counts each once."
                if self.weight
                else f"{self.name} lacks the training weights, {self._weight!r}, so each row counts once."
            )

    def _labelled_tables(self) -> Iterator[Table]:
        model, weight = self._model, [self._weight] if self._weight else []
        required, optional = (weight, []) if self._flags.weight else ([], weight)
        for whole in model_tables(
            model, self._file, self._options, labels=self._label_format(), numbers=required, optional=optional
        ):
            table, unlabelled = with_labels(whole)
            self.name = table.origin.name if self._is_one_file else self._file
            self.rows += len(table)
            self.unlabelled += unlabelled
            self.weight = _column_like(self._weight, table.frame) if self._weight else None
            if model.source and model.source.fingerprint:
                self._fingerprint.add(table, model.encoding.column_names or ())
            if len(table):
                yield table

    def _target(self) -> str:
        source = self._model.source
        if target := self._flags.target or (source and source.target):
            if target in (self._model.encoding.column_names or ()):
                raise InputError(
                    f"--target names {target!r}, which the model predicts from. Name the labels."
                )
            return target
        if file_format(paths_of(self._file)[0], self._options) == "libsvm":
            return "label"
        raise InputError("The model was fitted in Python, so name the column of true classes with --target.")

    def _label_format(self) -> ColumnFormat | str:
        """Labels that were words keep their spelling. Others are typed by what the file holds."""
        classes, source = self._model.classes.tolist(), self._model.source
        if not isinstance(classes[0], str):
            return self.target
        if source and source.labels and source.labels.missing_values is not None:
            return replace(source.labels, name=self.target)
        return words_format(self.target, [*classes, *self._mapping])


def adapted(
    model: Model, batches: Iterable[Outcomes]
) -> tuple[Model, list[dict[str, Any]], Iterator[Outcomes]]:
    """The model for class shares estimated without the labels, those shares, and the rows scored anew."""
    held = list(batches)
    weights = np.concatenate([np.ones(len(labels)) if w is None else w for _, labels, w in held])
    corrected, shares = with_estimated_prior(model, [scores for scores, _, _ in held], weights)
    shift = score_shift(model, corrected)
    return corrected, shares, ((scores + shift, labels, w) for scores, labels, w in held)


def _column_like(name: str, frame: pl.DataFrame) -> str | None:
    return name if name in frame.columns else next((c for c in frame.columns if fold(c) == fold(name)), None)
