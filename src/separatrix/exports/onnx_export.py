"""A model as an ONNX graph in float64."""

import json
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.errors import InputError, warn
from separatrix.encoding import Encoding
from separatrix.encoding.cells import Unit
from separatrix.exports.plan import Plan, plain_labels
from separatrix.exports.tokens import input_names
from separatrix.exports.values import refusal
from separatrix.model.model import Model, model_of

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any) -> "ModelProto":
    """A fitted model and its encoding as an ONNX model, for ``onnx.save`` or ``SerializeToString()``.

    A model of named columns has one input for each, of shape (rows,): strings for a categorical column,
    else float64, with dates as days since 1970. A text column is read as its tokens: see ``to_tokens``.
    A model of an array has the one input ``X``. The outputs are ``label``, and ``probabilities`` or else
    ``scores``. A row that ``predict`` would refuse gets NaN. A multi-label model's ``label`` is 1 or 0 for
    each label.

    >>> import separatrix as sx
    >>> model = sx.LogisticRegression().fit({"age": [20, 60], "city": ["a", "b"]}, ["no", "yes"])
    >>> graph = sx.to_onnx(model).graph
    >>> [value.name for value in graph.input], [value.name for value in graph.output]
    (['age', 'city'], ['label', 'probabilities'])
    """
    fitted = model_of(model, multilabel=True)
    try:
        import onnx  # noqa: F401
    except ImportError:
        raise InputError("Exporting to ONNX needs the onnx package. Run: pip install onnx") from None
    from separatrix.exports.onnx_graph import Graph
    from separatrix.exports.onnx_values import Writer

    if not fitted.encoding.n_columns:
        raise refusal("ONNX", "a model without columns", "Its answer is the same for every row.")
    plan = Plan(fitted, "ONNX")
    wanted = {"label": plan.choice, "probabilities" if plan.has_probabilities else "scores": plan.values}
    outputs = {name: value for name, value in (wanted | {"points": plan.points}).items() if value is not None}
    names = _input_names(fitted.encoding, list(outputs))
    graph = Graph([*names.values(), *outputs])
    writer, labels = Writer(graph, fitted.encoding, names), _labels(fitted)
    for name, value in outputs.items():
        tensor, shape = writer.tensor(value), [value.width]
        if value.width == 1:
            tensor, shape = graph("Squeeze", tensor, [1]), []
        if value is plan.choice and fitted.is_multilabel:
            graph.output(name, tensor, np.int64, shape, "1 or 0 for each of the metadata's classes.")
        elif value is plan.choice:
            graph.output(name, graph("Gather", labels, tensor), labels.dtype, shape, "The predicted class.")
        else:
            graph.output(name, tensor, float, shape, "In the order of the metadata's classes." * len(shape))
    return graph.finished(fitted.estimator, {"classes": json.dumps(plain_labels(fitted.classes))})


def _input_names(encoding: Encoding, outputs: list[str]) -> dict[str, str]:
    """Each column's input; nothing if the model takes one matrix."""
    if not encoding.named and all(column.holds in get_args(Unit) for column in encoding.columns or ()):
        return {}
    wanted, names = input_names(encoding), {}
    for column, name in zip(encoding.source_columns, wanted, strict=True):
        if "\0" in name:
            raise refusal("ONNX", f"the NUL character in the column name {name!r}", "Rename the column.")
        if name in ("", *outputs):
            while name in wanted:
                name += "_"
            warn(f"ONNX cannot have an input called {column.name!r} here, so its name is {name!r}.")
        names[column.name] = name
    return names


def _labels(model: Model) -> Array:
    """The classes, and last a value that is none of them, for a row without an answer."""
    labels = plain_labels(model.classes)
    if isinstance(labels[0], str):
        blank = ""
        while blank in labels:
            blank += "?"
        return np.array([*labels, blank], object)
    if isinstance(labels[0], float):
        return np.array([*labels, np.nan])
    return np.array([*labels, np.iinfo(np.int64).min], np.int64)
