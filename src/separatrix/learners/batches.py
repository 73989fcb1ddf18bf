"""The rows of one call to ``partial_fit``, which may lack some of the classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.datasets import Chunk, Response
from separatrix.encoding import check_weights, count_labels, encode_labels, learn_encoding, match_labels
from separatrix.learners.base import Learner
from separatrix.model.model import Model
from separatrix.training.problem import Training


def batch(
    model: Model | None, X: Any, y: Any, classes: Any, sample_weight: Any, learner: Learner
) -> Training:
    """Encoded as ``model`` has it. Without a model, these rows decide the encoding."""
    weights = None
    if sample_weight is not None:
        rows = count_labels(y, np.zeros(len(y)) if np.ndim(y) else None).rows
        weights = check_weights(sample_weight, rows, part=model is not None)
    known = _classes(model, classes)
    known, labels = encode_labels(y, weights) if known is None else (known, match_labels(y, known, weights))
    if model is None:
        encoding, block = learn_encoding(X, weights, learner.encoding_options())
    else:
        encoding, block = model.encoding, model.encoding.encode(X, owner=learner.estimator)
    if block.shape[0] != len(labels):
        raise InputError(
            f"X has {block.shape[0]:,} rows, but y has {len(labels):,} labels. Give one label a row."
        )
    if model is None and not len(labels):
        raise InputError("The first call to partial_fit has no rows. Give it at least one.")
    return Training.of(Chunk(block, Response(labels, weights)), encoding, known)


def with_decisions_of(earlier: Model, updated: Model) -> Model:
    """``updated`` with the prior, the rule and the source that the user had put on ``earlier``."""
    if earlier.prior is not None:
        updated = updated.with_prior(earlier.prior)
    return replace(updated, rule=earlier.rule, source=earlier.source)


def _classes(model: Model | None, given: Any) -> Array | None:
    if given is None:
        return None if model is None else model.classes
    counts = count_labels(given, None)
    if len(counts.weights) < 2:
        raise InputError(f"classes must list every class that will come, at least two, not {given!r}.")
    classes = np.array(sorted(counts.weights), counts.dtype)
    if model is not None and classes.tolist() != model.classes.tolist():
        raise InputError(
            f"classes={listing(classes.tolist())} is not the same as on the first call to partial_fit, "
            f"{listing(model.classes.tolist())}. Give all the classes then, or start again with fit."
        )
    return classes if model is None else model.classes
