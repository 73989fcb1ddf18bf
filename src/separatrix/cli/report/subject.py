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
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.errors import silently
from separatrix.evaluation.drift import Drift, drift
from separatrix.evaluation.metrics import Evaluation, Evaluator
from separatrix.model.model import Model
from separatrix.tables.table import Origin


@dataclass(frozen=True, eq=False)
class Subject:
    """The rows that have a label and some weight."""

    model: Model
    X: Any
    y: Array
    weights: Floats | None
    evaluation: Evaluation
    file: LabelledFile
    origin: Origin
    lines: Ints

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
    evaluator = Evaluator.for_model(model)
    parts = []
    for batch in file:
        evaluator.add_scores(model, batch.scores, batch.labels, batch.weights)
        origin = batch.table.origin
        parts.append((batch.X, batch.labels, batch.weights, batch.table.lines))
    evaluation = evaluator.result()
    frames, codes, weights, lines = zip(*parts, strict=True)
    is_sparse = sp.issparse(frames[0])
    X = sp.vstack(frames, format="csr") if is_sparse else pl.concat(frames, how="vertical_relaxed")
    y, numbers = np.concatenate(codes), np.concatenate(lines)
    weight = None if weights[0] is None else np.concatenate(weights)
    if weight is not None and not weight.all():
        kept = np.flatnonzero(weight)
        X, y, numbers, weight = X[kept], y[kept], numbers[kept], weight[kept]
    if not is_sparse and model.encoding.columns is None:
        X = X.cast(pl.Float64).to_numpy()
    return Subject(with_file_names(model), X, model.classes[y], weight, evaluation, file, origin, numbers)
