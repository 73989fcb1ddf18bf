"""What a report or a picture is about: a model and the labelled rows of one file."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from separatrix.cli.description import with_file_names
from separatrix.cli.labelled import LabelledFile
from separatrix.cli.options import LabelFlags, ReadingFlags
from separatrix.cli.wording import FileTerms
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import silently
from separatrix.evaluation.drift import Drift, drift
from separatrix.evaluation.evaluator import Evaluator
from separatrix.evaluation.metrics import Evaluation
from separatrix.evaluation.within_sets import concordance, sets_in
from separatrix.model.model import Model
from separatrix.tables.table import Origin


@dataclass(frozen=True, eq=False)
class Subject:
    """The rows that have a label and some weight. Matched sets have a ``concordance`` and no evaluation."""

    model: Model
    X: Any
    y: Array
    weights: Floats | None
    _evaluation: Evaluation | None
    file: LabelledFile
    origin: Origin
    lines: Ints
    concordance: tuple[float, float] | None = None

    @property
    def evaluation(self) -> Evaluation:
        """How well the model classifies these rows."""
        if self._evaluation is None:
            self.model.require_class_scores("This picture")
        assert self._evaluation is not None
        return self._evaluation

    @property
    def name(self) -> str:
        """The file's name without its folders, which are no business of a report's readers."""
        return PurePath(self.origin.name).name

    @cached_property
    def drift(self) -> Drift | None:
        """How these rows differ from the training rows, if the model has a profile of those."""
        if self.model.training_profile is None:
            return None
        with silently():  # scoring has given those notices
            return drift(self.model, self.X, self.weights)

    def place(self, row: int) -> str:
        """Where a row of X is in the file."""
        return replace(self.origin, name=self.name).place(int(self.lines[row]))


def read_subject(model: Model, name: str, labels: LabelFlags, reading: ReadingFlags) -> Subject:
    """Read the whole file as ``evaluate`` does, keeping its rows."""
    file = LabelledFile(model, name, labels, reading)
    evaluator = None if model.settings.get("matched") else Evaluator.for_model(model)
    parts, matched = [], []
    for batch in file:
        if evaluator is None:
            matched.append((batch.scores[:, 0], batch.table.frame))
        else:
            evaluator.add_scores(model, batch.scores, batch.labels, batch.weights)
        origin = batch.table.origin
        parts.append((batch.X, batch.labels, batch.weights, batch.table.lines))
    evaluation, within = None if evaluator is None else file.recounted(evaluator.result()), None
    frames, codes, weights, lines = zip(*parts, strict=True)
    is_sparse = sp.issparse(frames[0])
    X = sp.vstack(frames, format="csr") if is_sparse else pl.concat(frames, how="vertical_relaxed")
    y, numbers = np.concatenate(codes), np.concatenate(lines)
    weight = None if weights[0] is None else np.concatenate(weights)
    if matched:
        scores, tables = zip(*matched, strict=True)
        with FileTerms(lambda at: origin.place(int(numbers[at])), None, None).applied():
            sets = sets_in(model, pl.concat(tables, how="vertical_relaxed"))
        within = concordance(np.concatenate(scores), y, np.ones(len(y)) if weight is None else weight, sets)
    if weight is not None and not weight.all():
        kept = np.flatnonzero(weight)
        X, y, numbers, weight = X[kept], y[kept], numbers[kept], weight[kept]
    if not is_sparse and model.encoding.columns is None:
        X = X.cast(pl.Float64).to_numpy()
    return Subject(
        with_file_names(model), X, model.classes[y], weight, evaluation, file, origin, numbers, within
    )
