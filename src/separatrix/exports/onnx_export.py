"""A model as an ONNX graph in float64."""

import json
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.core.arrays import Array
from separatrix.core.errors import InputError, warn
from separatrix.encoding import CategoricalColumn, Encoding
from separatrix.encoding.record import MISSING
from separatrix.exports.labels import plain_labels
from separatrix.exports.normal_tail import FURTHEST, SCALE, tail_polynomial
from separatrix.exports.recipe import Link, Lookup, Recipe, recipe_of, refusal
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
    recipe = recipe_of(fitted, "ONNX")
    if recipe.weights.size + sum(lookup.table.size for lookup in recipe.lookups) > _MAX_NUMBERS:
        raise refusal("ONNX", f"more than {_MAX_NUMBERS:,} coefficients", "Fit fewer terms or classes.")
    outputs = ["label", "probabilities" if recipe.link else "scores"]
    names = _input_names(fitted.encoding, outputs)
    graph = _new_graph([*names.values(), *outputs])
    scores = _scores(graph, recipe, _forms(graph, recipe, names))
    ranked = evidence = scores
    if recipe.link:
        logs = _log_weights(graph, recipe.link, scores)
        ranked, evidence = logs if fitted.is_remapped else scores, graph("Softmax", logs, axis=1)
    # Adding this turns a row into NaN if any of its scores is, whatever Softmax and Max made of that.
    blank = graph("ReduceSum", graph("Sub", scores, scores), [1])
    labels = _labels(fitted)
    choice = graph("Where", graph("IsNaN", blank), len(labels) - 1, _choice(graph, fitted, ranked, evidence))
    label = graph("Gather", labels, graph("Squeeze", choice, [1]))
    graph.output("label", label, labels.dtype, [], "The predicted class.")
    evidence, shape = graph("Add", evidence, blank), [len(fitted.classes)]
    if not recipe.link and shape == [2]:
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
    if not encoding.named and encoding.n_numeric == encoding.n_columns:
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


def _forms(graph: "Graph", recipe: Recipe, names: dict[str, str]) -> str:
    encoding = recipe.model.encoding
    if names:
        for column in encoding.source_columns:
            dtype = object if isinstance(column, CategoricalColumn) else float
            graph.input(names[column.name], dtype, [], column.describe())
    parts = []
    if encoding.n_numeric:
        if names:
            columns = [graph("Unsqueeze", names[column.name], [1]) for column in encoding.numeric_columns]
            cells = graph("Concat", *columns, axis=1)
        else:
            cells = graph.input("X", float, [encoding.n_columns], "The columns, in the order of training.")
        centred = graph("Sub", _terms(graph, recipe, cells), recipe.centre)
        parts.append(graph("MatMul", centred, recipe.weights))
    parts += [_looked_up(graph, lookup, names[lookup.column.name]) for lookup in recipe.lookups]
    return graph("Add", reduce(partial(graph, "Add"), parts), recipe.bias)


def _terms(graph: "Graph", recipe: Recipe, cells: str) -> str:
    indicators = []
    if (imputation := recipe.model.encoding.imputation) is not None:
        missing = graph("IsNaN", cells)
        cells = graph("Where", missing, imputation.means, cells)
        if len(imputation.indicated):
            indicators = [graph("Where", graph("Gather", missing, imputation.indicated, axis=1), 1.0, 0.0)]
    cells = _bounded(graph, cells, recipe.largest_cell)
    products = []
    if polynomial := recipe.polynomial:
        factors = _bounded(graph, graph("Sub", cells, polynomial.origins), recipe.largest_factor)
        for degree in range(2, polynomial.degree + 1):
            if terms := [term for term in polynomial.factors() if len(term) == degree]:
                products.append(graph("ReduceProd", graph("Gather", factors, terms, axis=1), [2], keepdims=0))
    return graph("Concat", cells, *indicators, *products, axis=1)


def _bounded(graph: "Graph", values: str, largest: float) -> str:
    return graph("Where", graph("LessOrEqual", graph("Abs", values), largest), values, np.nan)


def _looked_up(graph: "Graph", lookup: Lookup, texts: str) -> str:
    rows = dict.fromkeys(_MISSING_TEXTS, lookup.missing) | lookup.rows_by_text()
    keys, values = list(rows), list(rows.values())
    codes = graph("LabelEncoder", texts, keys_strings=keys, values_int64s=values, default_int64=lookup.unseen)
    return graph("Gather", lookup.table, codes)


def _scores(graph: "Graph", recipe: Recipe, forms: str) -> str:
    if recipe.peaks is None:
        return graph("Concat", graph("Neg", forms), forms, axis=1) if len(recipe.bias) == 1 else forms
    count = len(recipe.peaks)
    squares = graph("Reshape", graph("Mul", forms, forms), [-1, count, len(recipe.bias) // count])
    return graph("Sub", recipe.peaks, graph("Mul", graph("ReduceSum", squares, [2], keepdims=0), 0.5))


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
    t = graph("Div", SCALE, graph("Add", distance, SCALE))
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
