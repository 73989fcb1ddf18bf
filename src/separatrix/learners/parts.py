"""``fit`` for rows that come a part at a time, each of which may lack some classes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.errors import InputError, silently, warn_unconverged
from separatrix.core.messages import option
from separatrix.core.result import Status
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas
from separatrix.datasets import Census, RowsInMemory
from separatrix.encoding import Encoding, count_labels
from separatrix.encoding.alignment import in_row_order
from separatrix.evaluation.binning import unit_of_scores
from separatrix.learners.base import Estimate, Learner
from separatrix.learners.fit import build, declared_positive, profile_of_sample
from separatrix.model.left_out import LeftOut
from separatrix.model.model import Model
from separatrix.model.profile import PendingProfile
from separatrix.training import preparation
from separatrix.training.gaps import without_gaps
from separatrix.training.inputs import LabelledRows, indexable, length_of, read_response
from separatrix.training.problem import Training, encoded, is_worth_compiling
from separatrix.training.running_sample import RunningSample


@dataclass(frozen=True, eq=False)
class Unbuilt:
    """A model that is built when first wanted, since that takes longer than learning from a few sparse rows.

    Its ``estimate`` may read arrays that the next part changes, so only ``model`` may be handed out.
    ``training`` is that of the last part, and ``origin`` the model that the parts went on from.
    """

    learner: Learner
    training: Training
    estimate: Callable[[], Estimate]
    sample: RunningSample | None
    origin: Model | None
    positive: Any = None

    @cached_property
    def model(self) -> Model:
        """The prior, rule, positive class and source of the origin stay."""
        model, origin = build(self.learner, self.training, self.estimate()), self.origin
        profile = None if self.sample is None else _running_profile(model, origin, self.sample)
        if origin is None:
            return replace(model, profile=profile).with_positive(self.positive)
        return replace(
            model if origin.prior is None else model.with_prior(origin.prior),
            rule=origin.rule,
            source=origin.source,
            named_positive=origin.named_positive,
            profile=profile,
        )


def built(model: Model | Unbuilt) -> Model:
    """The model, in either form."""
    return model.model if isinstance(model, Unbuilt) else model


def partial_fit(
    learner: Learner,
    step: Callable[[Training], Estimate | Callable[[], Estimate] | None],
    earlier: Model | Unbuilt | None,
    part: tuple[Any, Any, Any],
    classes: Any,
) -> Model | Unbuilt:
    """Go on from ``earlier`` with ``part`` (X, y, sample_weight). The first part decides the encoding.

    ``step`` gives the estimate from all rows so far, or None if these change nothing. If it gives a function
    that makes the estimate, the model is left unbuilt.
    """
    known = earlier.training if isinstance(earlier, Unbuilt) else earlier
    with serial_blas():
        training = _prepare_part(learner, known, *part, _classes(known, classes))
        if (estimate := step(training)) is None:
            if earlier is None:
                raise InputError(
                    "No row of the first call to partial_fit has any weight. Give it one that has."
                )
            return replace(built(earlier), left_out=training.left_out)
        if isinstance(earlier, Unbuilt):
            past, origin, positive = earlier.sample, earlier.origin, earlier.positive
        elif earlier is not None:
            past, origin, positive = earlier.profile.sample if earlier.profile else None, earlier, None
        else:
            past, origin, positive = None, None, declared_positive(part[1], training.classes)
        sample = _running_sample(past, training)
        if callable(estimate):
            facts = replace(training, rows=cast(Any, None), raw=None)  # the user's rows are let go
            return Unbuilt(learner, facts, estimate, sample, origin, positive)
        model = Unbuilt(learner, training, lambda: estimate, sample, origin, positive).model
    if model.result.status is Status.DIVERGED:
        warn_unconverged(f"{learner.estimator} diverged. " + model.result.message)
    return model


def _running_sample(past: RunningSample | None, training: Training) -> RunningSample | None:
    if not isinstance(rows := training.raw, LabelledRows):
        return None
    if past is None:
        return RunningSample.of(training.encoding, rows)
    weight = rows.response.own_weights.sum()
    return past + RunningSample.of(training.encoding, rows, weight / (past.weight + weight))


def _running_profile(model: Model, origin: Model | None, sample: RunningSample) -> PendingProfile:
    """Of all the parts since the model was made, loaded or fitted all at once, unless those are too few."""
    if origin and not sample.stands_for(model.rows) and (kept := origin.training_profile) is not None:
        unit = kept.unit * unit_of_scores(model) / unit_of_scores(origin)  # the scores keep their scale
        return PendingProfile(replace(kept, unit=unit), sample)
    return PendingProfile(partial(profile_of_sample, model, sample), sample)


def _prepare_part(
    learner: Learner,
    earlier: Model | Training | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    classes: Array | None,
) -> Training:
    if isinstance(class_weight := learner.needs.class_weight, str):
        raise InputError(
            option("class_weight", class_weight) + " is not supported for partial_fit, which never sees all "
            "the labels. Give a dict from class to weight."
        )
    if earlier is not None:
        left_out = None
        if learner.missing == "drop":
            (X, y, sample_weight), _, left_out = without_gaps(
                X, y, sample_weight, earlier.encoding.needed_columns
            )
            left_out += earlier.left_out or LeftOut()
        else:
            y, sample_weight = in_row_order(X, y, sample_weight)
        classes, response = read_response(y, sample_weight, class_weight, classes=classes, part=True)
        encoding, whole = earlier.encoding, encoded(earlier.encoding, X, response, owner=learner.estimator)
        raw = LabelledRows(_own_columns(X, encoding), classes, response)
        if isinstance(earlier, Model):
            return replace(Training.of(whole, encoding, classes, raw=raw), left_out=left_out)
        # An unbuilt model has its centre already, and works on a narrower copy of X.
        rows, census = RowsInMemory(whole, 1), Census.of(whole, len(classes))
        compiled = is_worth_compiling(census.entries, census.rows * census.width, len(classes))
        return Training(rows, census, encoding, classes, earlier.centre, compiled, left_out=left_out, raw=raw)
    if length_of(X) == 0:
        raise InputError("The first call to partial_fit has no rows. Give it at least one.")
    return preparation.prepare(X, y, sample_weight, learner.encoding_options(), class_weight, classes=classes)


def _own_columns(X: Any, encoding: Encoding) -> Any:
    """X in a form that rows can be taken from. Records need not agree on keys that the model ignores."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        with silently():
            rows = encoding.read(X)
        return {name: rows.frame.series(at) for name, at in rows.positions.items()}
    return indexable([X] if isinstance(X, str) else X, by_column=encoding.needs_frame)[0]


def _classes(model: Model | Training | None, given: Any) -> Array | None:
    if given is None:
        return None if model is None else model.classes
    if model is not None and type(given) in (list, np.ndarray) and _are_same(given, model.classes):
        return model.classes
    counts = count_labels(given, None)
    if len(counts.weights) < 2:
        raise InputError(
            option("classes") + f" must list every class that will come, at least two, not {given!r}."
        )
    classes = np.array(sorted(counts.weights), counts.dtype)
    if model is not None and classes.tolist() != model.classes.tolist():
        raise InputError(
            option("classes")
            + f"={listing(classes.tolist())} is not the same as on the first call to partial_fit, "
            f"{listing(model.classes.tolist())}. Give all the classes then, or start again with fit."
        )
    return classes if model is None else model.classes


def _are_same(given: list[Any] | Array, classes: Array) -> bool:
    """A quick test, for the usual case that every call lists the classes again."""
    labels, known = given if isinstance(given, list) else given.tolist(), classes.tolist()
    return isinstance(labels, list) and list(map(repr, labels)) == list(map(repr, known))
