"""A model as an ONNX graph in float64."""

import json
from collections.abc import Callable
from functools import partial, reduce
from itertools import groupby
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from separatrix.core.arrays import Array, Ints
from separatrix.core.errors import InputError, warn
from separatrix.encoding import Encoding
from separatrix.encoding.cells import Unit
from separatrix.encoding.record import MISSING
from separatrix.exports.plan import (
    FURTHEST,
    TAIL_SCALE,
    Indicators,
    Linear,
    Link,
    Lookup,
    Numbers,
    Plan,
    Products,
    Step,
    plain_labels,
    plan_of,
    refusal,
    tail_polynomial,
)
from separatrix.model.model import Model, model_of
from separatrix.model.rules import LeastCost, Threshold

if TYPE_CHECKING:
    from onnx import ModelProto

    from separatrix.exports.onnx_graph import Graph

# ONNX strings have no null. The last three are what onnxruntime makes of Python's missing values.
_MISSING_TEXTS = ("", MISSING, "None", "nan", "<NA>")
_MAX_NUMBERS = 250_000_000  # a protocol buffer holds 2 GiB


def to_onnx(model: Any) -> "ModelProto":
    """A fitted model and its encoding as an ONNX model, for ``onnx.save`` or ``SerializeToString()``.

    A model of named columns has one input for each, of shape (rows,): strings for a categorical column,
    else float64, with dates as days since 1970. A model of an array has the one input ``X``. The outputs are
    ``label``, and ``probabilities`` or else ``scores``. A row that ``predict`` would refuse gets NaN.

    >>> import separatrix as sx
    >>> model = sx.LogisticRegression().fit({"age": [20, 60], "city": ["a", "b"]}, ["no", "yes"])
    >>> graph = sx.to_onnx(model).graph
    >>> [value.name for value in graph.input], [value.name for value in graph.output]
    (['age', 'city'], ['label', 'probabilities'])
    """
    fitted = model_of(model)
    plan = plan_of(fitted, "ONNX")
    if sum(step.weights.size for step in plan.steps) > _MAX_NUMBERS:
        raise refusal("ONNX", f"more than {_MAX_NUMBERS:,} coefficients", "Fit fewer terms or classes.")
    outputs = ["label", "probabilities" if plan.link else "scores"]
    names = _input_names(fitted.encoding, outputs)
    graph = _new_graph([*names.values(), *outputs])
    scores = _scores(graph, plan, _forms(graph, plan, names))
    ranked = evidence = scores
    if plan.link:
        logs = _log_weights(graph, plan.link, scores)
        ranked, evidence = logs if fitted.is_remapped else scores, graph("Softmax", logs, axis=1)
    # Adding this turns a row into NaN if any of its scores is, whatever Softmax and Max made of that.
    blank = graph("ReduceSum", graph("Sub", scores, scores), [1])
    labels = _labels(fitted)
    choice = graph("Where", graph("IsNaN", blank), len(labels) - 1, _choice(graph, fitted, ranked, evidence))
    label = graph("Gather", labels, graph("Squeeze", choice, [1]))
    graph.output("label", label, labels.dtype, [], "The predicted class.")
    evidence, shape = graph("Add", evidence, blank), [len(fitted.classes)]
    if not plan.link and shape == [2]:
        evidence, shape = graph("Gather", evidence, 1, axis=1), []
    graph.output(outputs[1], evidence, float, shape, "In the order of the metadata's classes.")
    return graph.finished(fitted.estimator, {"classes": json.dumps(plain_labels(fitted.classes))})


def _new_graph(reserved: list[str]) -> "Graph":
    try:
        import onnx  # noqa: F401
    except ImportError:
        raise InputError("Exporting to ONNX needs the onnx package. Run: pip install onnx") from None
    from separatrix.exports.onnx_graph import Graph

    return Graph(reserved)


def _input_names(encoding: Encoding, outputs: list[str]) -> dict[str, str]:
    """Each column's input; nothing if the model takes one matrix."""
    if not encoding.named and all(column.holds in get_args(Unit) for column in encoding.columns or ()):
        return {}
    names = {column.name: column.name for column in encoding.source_columns}
    for column in names:
        if "\0" in column:
            raise refusal("ONNX", f"the NUL character in the column name {column!r}", "Rename the column.")
        if column in ("", *outputs):
            while names[column] in names:
                names[column] += "_"
            warn(f"ONNX cannot have an input called {column!r} here, so its name is {names[column]!r}.")
    return names


def _forms(graph: "Graph", plan: Plan, names: dict[str, str]) -> str:
    cells = _declare_inputs(graph, plan.model.encoding, names)
    parts = [_added(graph, step, cells, names) for step in plan.steps]
    return graph("Add", reduce(partial(graph, "Add"), parts), plan.bias)


def _declare_inputs(graph: "Graph", encoding: Encoding, names: dict[str, str]) -> Callable[[Ints], str]:
    """The result gives the numeric columns at some positions as a matrix."""
    if not names:
        matrix = graph.input("X", float, [encoding.n_columns], "The columns, in the order of training.")
        return lambda at: matrix if len(at) == encoding.n_columns else graph("Gather", matrix, at, axis=1)
    inputs = [
        graph.input(
            names[column.name], float if column.holds in get_args(Unit) else object, [], column.describe()
        )
        for column in encoding.source_columns
    ]
    return lambda at: graph("Concat", *(graph("Unsqueeze", inputs[j], [1]) for j in at), axis=1)


def _added(graph: "Graph", step: Step, cells: Callable[[Ints], str], names: dict[str, str]) -> str:
    """What a step adds to the forms."""
    match step:
        case Lookup():
            return _looked_up(graph, step, names[step.column.name])
        case Linear():
            terms = _numbers(graph, step.numbers, cells)
        case Indicators():
            terms = graph("Where", graph("IsNaN", cells(step.positions)), 1.0, 0.0)
        case Products():
            numbers = _numbers(graph, step.numbers, cells)
            factors = (
                graph("Gather", numbers, list(alike), axis=1) for _, alike in groupby(step.factors, len)
            )
            products = [graph("ReduceProd", each, [2], keepdims=0) for each in factors]
            terms = graph("Sub", graph("Concat", *products, axis=1), step.centre)
    return graph("MatMul", terms, step.weights)


def _numbers(graph: "Graph", numbers: Numbers, cells: Callable[[Ints], str]) -> str:
    values = cells(numbers.positions)
    if numbers.means is not None:
        values = graph("Where", graph("IsNaN", values), numbers.means, values)
    values = graph("Sub", values, numbers.origins)
    return graph("Where", graph("LessOrEqual", graph("Abs", values), numbers.largest), values, np.nan)


def _looked_up(graph: "Graph", lookup: Lookup, texts: str) -> str:
    rows = dict.fromkeys(_MISSING_TEXTS, lookup.missing) | lookup.rows_by_text()
    keys, values = list(rows), list(rows.values())
    codes = graph("LabelEncoder", texts, keys_strings=keys, values_int64s=values, default_int64=lookup.unseen)
    return graph("Gather", lookup.weights, codes)


def _scores(graph: "Graph", plan: Plan, forms: str) -> str:
    if plan.peaks is None:
        return graph("Concat", graph("Neg", forms), forms, axis=1) if len(plan.bias) == 1 else forms
    count = len(plan.peaks)
    squares = graph("Reshape", graph("Mul", forms, forms), [-1, count, len(plan.bias) // count])
    return graph("Sub", plan.peaks, graph("Mul", graph("ReduceSum", squares, [2], keepdims=0), 0.5))


def _log_weights(graph: "Graph", link: Link, scores: str) -> str:
    if link.curve == "log_sigmoid":
        odds = graph("Exp", graph("Neg", graph("Abs", scores)))
        scores = graph("Sub", graph("Min", scores, 0.0), graph("Log", graph("Add", odds, 1.0)))
    elif link.curve == "log_normal_cdf":
        tail = _log_normal_tail(graph, graph("Min", graph("Abs", scores), FURTHEST))
        body = graph("Log", graph("Sub", 1.0, graph("Exp", tail)))
        scores = graph("Where", graph("Less", scores, 0.0), tail, body)
    # A vector, because onnxruntime may fold a scalar factor into a product as a float32.
    return graph("Add", graph("Mul", scores, np.full(len(link.offsets), link.slope)), link.offsets)


def _log_normal_tail(graph: "Graph", distance: str) -> str:
    t = graph("Div", TAIL_SCALE, graph("Add", distance, TAIL_SCALE))
    u = graph("Sub", graph("Add", t, t), 1.0)
    total: Any = tail_polynomial()[0]
    for coefficient in tail_polynomial()[1:]:
        total = graph("Add", graph("Mul", u, total), coefficient)
    half_square = graph("Mul", graph("Mul", distance, distance), 0.5)
    return graph("Sub", graph("Add", total, graph("Log", t)), half_square)


def _choice(graph: "Graph", model: Model, ranked: str, evidence: str) -> str:
    """The position of each row's class, of shape (rows, 1)."""
    rule = model.rule
    if isinstance(rule, LeastCost):
        return graph("ArgMin", graph("MatMul", evidence, rule.costs), axis=1)
    if isinstance(rule, Threshold):
        others = np.delete(np.arange(len(model.classes)), rule.positive)
        best = graph("Gather", others, graph("ArgMax", graph("Gather", evidence, others, axis=1), axis=1))
        reached = graph("GreaterOrEqual", graph("Gather", evidence, [rule.positive], axis=1), rule.value)
        return graph("Where", reached, rule.positive, best)
    return graph("ArgMax", ranked, axis=1)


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
