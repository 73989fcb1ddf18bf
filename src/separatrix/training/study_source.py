"""The data of a fitted formula, which may be a file. Only a file loads the reader."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from separatrix.model.model import Model


@contextmanager
def opened(data: Any, model: Model, others: Sequence[str] = ()) -> Iterator[Any]:
    """The rows, with any ``others`` of a file's columns too. Within the block, errors name its lines."""
    if not isinstance(data, str | os.PathLike):
        yield data
        return
    from separatrix.training.study_file import StudyFile

    file = StudyFile.for_model(data, model, others)
    with file.placing():
        yield file.X
