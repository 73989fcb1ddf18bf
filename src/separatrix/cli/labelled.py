"""From a model and a labelled file to batches of scores, true classes and weights."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from separatrix.cli.batches import Batch, model_tables, scored, words_format
from separatrix.cli.decisions import score_shift, with_estimated_prior
from separatrix.cli.files import paths_of
from separatrix.cli.formula_rows import FormulaRows
from separatrix.cli.options import LabelFlags, ReadingFlags
from separatrix.cli.wording import FileTerms
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.column_format import ColumnFormat
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import fold, listing
from separatrix.encoding import UnknownLabelsError, match_labels
from separatrix.encoding.cells import spell
from separatrix.encoding.matching import Spellings
from separatrix.encoding.series import read_codes
from separatrix.evaluation.metrics import Evaluation
from separatrix.evaluation.watch import Watch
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
        self._formula = FormulaRows.of(model, has_target=bool(flags.target))
        self.name, self.target = file, self._target()
        self.weight: str | None = None
        self.rows = self.unlabelled = 0
        self.watch = Watch(model)

    @property
    def is_training_data(self) -> bool | None:
        """Whether these are the rows that the model was fitted to; None if the model does not record them."""
        saved = self._model.source and self._model.source.fingerprint
        return saved == self._fingerprint.digest() if saved else None

    def recounted(self, evaluation: Evaluation) -> Evaluation:
        """With the file's own count of rows, where each row of trials came once for each class."""
        has_trials = self._formula and self._formula.sources and self._formula.formula.trials is not None
        return replace(evaluation, rows=self.rows) if has_trials else evaluation

    def __iter__(self) -> Iterator[LabelledBatch]:
        besides = [self._weight] if self._weight else []
        for batch in scored(self._model, self._labelled_tables(), besides=besides):
            table = batch.table
            with FileTerms(table.place, self.target, self.weight).applied():
                weights = row_weights(table, self.weight, part=True)
            if self._formula and (counts := self._formula.counts(table)) is not None:
                weights = counts if weights is None else counts * weights
            labels = class_codes(table, self._model.classes, self._mapping, weights)
            self.watch.add(batch.X, weights)
            yield LabelledBatch(table, batch.X, batch.scores, labels, weights)
        if self._formula and self._formula.left_out:
            warn(self._formula.left_out.note)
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
        optional = [*optional, *filter(None, [model.settings.get("matched")])]
        sources = self._formula.sources if self._formula else ()
        labels = None if sources else self._label_format()
        for whole in model_tables(
            model, self._file, self._options, labels=labels, numbers=[*required, *sources], optional=optional
        ):
            table, unlabelled = (whole, 0) if sources else with_labels(whole)
            table = self._formula.complete(table) if self._formula else table
            self.name = table.origin.name if self._is_one_file else self._file
            self.rows += len(table)
            self.unlabelled += unlabelled
            self.weight = _column_like(self._weight, table.frame) if self._weight else None
            if model.source and model.source.fingerprint:
                self._fingerprint.add(table, model.encoding.column_names or ())
            if len(table):
                yield self._formula.with_outcome(table) if self._formula and sources else table

    def _target(self) -> str:
        source = self._model.source
        if self._formula and self._formula.sources:
            return self._formula.formula.outcome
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
    model: Model, batches: Iterable[Outcomes], watch: Watch
) -> tuple[Model, list[dict[str, Any]], Iterator[Outcomes]]:
    """The model for class shares estimated without the labels, those shares, and the rows scored anew."""
    held = list(batches)
    weights = np.concatenate([np.ones(len(labels)) if w is None else w for _, labels, w in held])
    corrected, shares = with_estimated_prior(model, [scores for scores, _, _ in held], weights, watch)
    shift = score_shift(model, corrected)
    return corrected, shares, ((scores + shift, labels, w) for scores, labels, w in held)


def _column_like(name: str, frame: pl.DataFrame) -> str | None:
    return name if name in frame.columns else next((c for c in frame.columns if fold(c) == fold(name)), None)


def class_codes(table: Table, classes: Array, mapping: dict[str, str], weights: Floats | None) -> Ints:
    """Each row's position in ``classes``. A row of no weight may have any label."""
    cells = read_codes(table.frame[table.target or ""], "the target")
    known, old, new = classes.tolist(), Spellings(list(mapping)), list(mapping.values())
    labels = np.empty(len(cells.values), object)
    for code, label in enumerate(cells.values):
        position = old.find(label)[0]
        labels[code] = _like(known[0], label) if position is None else new[position]
    totals = cells.totals(weights)[:-1]
    try:
        return match_labels(labels, classes, totals).take(cells.codes)
    except UnknownLabelsError as error:
        is_unknown = np.array([label in error.unknown for label in labels]) & (totals > 0)
        raise _unknown(error, table.place(int(is_unknown[cells.codes].argmax()))) from None


def _like(known: Any, label: Any) -> Any:
    """Where the classes are numbers, "+1" is 1 even in a column that also holds words."""
    if isinstance(label, str) and not isinstance(known, str):
        with suppress(ValueError):
            return int(label)
    return label


def _unknown(error: UnknownLabelsError, place: str) -> InputError:
    message = f"{place}: the model has never seen the label(s) {listing(error.unknown)}. "
    message += f"Its classes are {listing(error.classes)}. "
    pairs = list(error.nearest.items())[:8]
    if len(pairs) == min(len(error.unknown), 8):
        flags = " ".join(map_label_flag(old, new, error.classes) for old, new in pairs)
        return InputError(f"{message}If the nearest ones are meant, add: {flags}")
    old = error.unknown[0]
    example = map_label_flag(old, error.nearest.get(old, error.classes[0]), error.classes)
    return InputError(f"{message}Check --target, or say which class each stands for, as in: {example}")


def label_map(given: Sequence[str] | None, classes: Sequence[Any]) -> dict[str, str]:
    """Each ``--map-label OLD=NEW``, cut at the equals sign that leaves a class of the model on the right.

    Should two cuts do so, the longer class wins. An equals sign after a backslash is never the cut.

    >>> label_map(["<=50K.=<=50K", ">50K.=>50K"], ["<=50K", ">50K"])
    {'<=50K.': '<=50K', '>50K.': '>50K'}
    """
    known = [spell(label) for label in classes]
    spellings, mapping = Spellings(known), dict[str, str]()
    for pair in given or ():
        cuts = [at for at, sign in enumerate(pair) if sign == "=" and at and pair[at - 1] != "\\"]
        found = [(at, spellings.find(pair[at + 1 :].strip())[0]) for at in cuts]
        valid = [(pair[:at], known[position]) for at, position in found if position is not None]
        if not valid:
            raise InputError(
                f"--map-label {pair!r} must be OLD=NEW, where NEW is one of the classes {listing(classes)}."
            )
        old, new = valid[0][0].replace("\\=", "=").strip(), valid[0][1]
        if mapping.setdefault(old, new) != new:
            raise InputError(f"--map-label maps {old!r} to both {mapping[old]!r} and {new!r}. Keep one.")
    return mapping


def map_label_flag(old: Any, new: Any, classes: Sequence[Any]) -> str:
    """The flag that maps one label, ready to paste into a shell."""
    old, new = spell(old), spell(new)
    pair = f"{old}={new}"
    if old.endswith("\\"):
        pair = f"{old} ={new}"
    if label_map([pair], classes) != {old: new}:
        pair = old.replace("=", "\\=") + f" ={new}"
    return f"--map-label {shlex.quote(pair)}"
