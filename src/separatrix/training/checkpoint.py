"""Saving a long fit's weights as it goes, and going on from them after an interruption."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.atomic import atomic_write
from separatrix.core.errors import InputError
from separatrix.core.result import Iteration
from separatrix.core.spelling import listing

if TYPE_CHECKING:
    from separatrix.optimize.newton.loop import Stopping
    from separatrix.optimize.objective import Objective
    from separatrix.training.problem import Training

_FORMAT = "separatrix checkpoint 1"
_MAY_CHANGE = ("max_iter", "n_jobs", "tol", "verbose", "warm_start")  # none of them moves the optimum
_SECONDS_APART = 1.0


@dataclass
class _Journal:
    """The latest weights of each minimisation in one fit. One against the rest has several."""

    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    data: str = ""
    stages: list[dict[str, Any]] = field(default_factory=list)
    begun: int = 0
    written: float = -math.inf
    unwritten: dict[int, Callable[[], dict[str, Any]]] = field(default_factory=dict)

    def write(self) -> None:
        while self.unwritten:
            position, stage = self.unwritten.popitem()
            self.stages[position] = stage()
        content = {"format": _FORMAT, "settings": self.settings, "data": self.data, "stages": self.stages}
        with atomic_write(self.path) as file:
            file.write(json.dumps(content).encode())
        self.written = time.monotonic()

    def refusal(self, what: str) -> InputError:
        return InputError(
            f"The checkpoint {self.path} is of a fit with other {what}. Delete it to start afresh, or name "
            "another file."
        )


_path: ContextVar[Path | None] = ContextVar("checkpoint", default=None)
_journal: ContextVar[_Journal | None] = ContextVar("journal", default=None)


@contextmanager
def checkpoint(path: str | os.PathLike[str]) -> Iterator[None]:
    """Within the block, a fit saves its weights to ``path`` as it goes, and resumes from there if it can.

    The file is replaced whole each time, and is removed when the fit converges. One from other data or
    settings is refused; ``max_iter`` and ``tol`` may change. Put one fit in the block.

    >>> import os, tempfile, separatrix as sx
    >>> with tempfile.TemporaryDirectory() as folder, sx.checkpoint(os.path.join(folder, "fit.json")):
    ...     sx.LogisticRegression().fit([[0.0], [1.0], [2.0]], [0, 1, 1]).result_.converged
    True
    """
    place = Path(path).expanduser().absolute()
    if place.is_dir() or not os.access(place.parent, os.W_OK):
        raise InputError(f"Cannot write a checkpoint to {os.fspath(path)}. Name a file in a writable folder.")
    _read(place)
    token = _path.set(place)
    try:
        yield
    finally:
        _path.reset(token)


def is_wanted() -> bool:
    """Whether a fit that starts now should keep a checkpoint."""
    return _path.get() is not None and _journal.get() is None


def require_same_settings(settings: dict[str, Any], unsettled: tuple[str, ...] = ()) -> _Journal:
    """The checkpoint so far, if it is of a fit with these settings, but for any that are ``unsettled``."""
    path = _path.get()
    assert path is not None
    wanted = json.loads(json.dumps({name: v for name, v in settings.items() if name not in _MAY_CHANGE}))
    journal = _read(path) or _Journal(path, wanted)
    names = (name for name in wanted | journal.settings if name not in unsettled)
    if odd := [name for name in names if wanted.get(name) != journal.settings.get(name)]:
        raise journal.refusal(f"settings ({listing(odd[:1] if odd[0] == 'estimator' else odd)})")
    return journal


@contextmanager
def keeping(settings: dict[str, Any], training: "Training") -> Iterator[Path]:
    """Let the minimisations within the block save and resume. Yields the file."""
    journal, census = require_same_settings(settings), training.census
    terms = [term.name for term in training.encoding.terms] if training.encoding.columns else census.width
    outline = (census.rows, census.class_rows.tolist(), training.classes.tolist(), terms)
    data = hashlib.sha256(repr(outline).encode()).hexdigest()
    if journal.data not in ("", data):
        raise journal.refusal("data")
    journal.data = data
    token = _journal.set(journal)
    try:
        yield journal.path
    finally:
        _journal.reset(token)
        if journal.unwritten:
            journal.write()


def resumed(
    objective: "Objective", start: Floats | None, stopping: "Stopping"
) -> tuple[Floats | None, "Stopping"]:
    """The start and stopping rule of a minimisation: as given, unless a checkpoint is being kept."""
    if (journal := _journal.get()) is None:
        return start, stopping
    position, journal.begun = journal.begun, journal.begun + 1
    journal.stages += [{}] * (journal.begun - len(journal.stages))
    saved, expected = journal.stages[position], []
    if saved and np.shape(saved["theta"]) == objective.shape:
        progress.report(f"resuming from {journal.path}")
        start = np.array(saved["theta"], np.float64)
        if objective.intercept:  # the centre is an estimate, which other partitions would change
            start[-1] += (objective.centre - saved["centre"]) @ start[:-1]
        expected = [saved["objective"]] if position == 0 else []

    def exact(iteration: Iteration, theta: Floats) -> float:
        """The objective, which depends on every cell. In memory, a solver may report that of rounded rows."""
        if position or objective.rows.in_memory() is None:
            return iteration.objective
        return objective.unit * objective.evaluate(theta).value

    def stage(iteration: Iteration, theta: Floats) -> dict[str, Any]:
        return {
            "objective": exact(iteration, theta),
            "theta": theta.tolist(),
            "centre": objective.centre.tolist(),
        }

    def observe(iteration: Iteration, theta: Floats) -> None:
        if expected and not math.isclose(exact(iteration, theta), expected.pop(), rel_tol=1e-10):
            raise journal.refusal("data")
        if math.isfinite(iteration.objective):
            journal.unwritten[position] = partial(stage, iteration, theta.copy())
            if objective.rows.out_of_core or time.monotonic() > journal.written + _SECONDS_APART:
                journal.write()
        if stopping.observer is not None:
            stopping.observer(iteration, theta)

    return start, replace(stopping, observer=observe)


def _read(path: Path) -> _Journal | None:
    """A file that is not a checkpoint is someone's work, and must not be overwritten."""
    if not path.exists():
        return None
    try:
        with path.open("rb") as file:
            if _FORMAT.encode() not in file.read(64):
                raise ValueError
        content = json.loads(path.read_bytes())
        for stage in filter(None, content["stages"]):
            theta, centre = np.array(stage["theta"], np.float64), np.array(stage["centre"], np.float64)
            total = float(stage["objective"]) + theta.sum() + centre.sum()
            if not np.isfinite(total) or centre.ndim != 1 or len(theta) - len(centre) not in (0, 1):
                raise ValueError
        return _Journal(path, dict(content["settings"]), str(content["data"]), list(content["stages"]))
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{path} is not a checkpoint, or is damaged. Name another file, and the fit starts afresh."
        ) from error
