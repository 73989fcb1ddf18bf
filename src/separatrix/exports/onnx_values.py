"""Values as ONNX tensors of shape (rows, width)."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.encoding import Column, Encoding, TextColumn
from separatrix.encoding.record import MISSING
from separatrix.exports.onnx_graph import Graph
from separatrix.exports.spellings import by_text
from separatrix.exports.values import Value, in_order

_OPERATORS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negate": "Neg",
    "abs": "Abs",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "floor": "Floor",
    "power": "Pow",
    "sin": "Sin",
    "less": "Less",
    "at_most": "LessOrEqual",
    "equal": "Equal",
    "is_missing": "IsNaN",
    "where": "Where",
}
# ONNX strings have no null. The last four are what onnxruntime makes of Python's missing values.
_MISSING_TEXTS = ("", MISSING, "None", "nan", "<NA>", "NaT")


class Writer:
    """Spells out values in one graph. ``names`` are the columns' inputs, or none for one matrix."""

    def __init__(self, graph: Graph, encoding: Encoding, names: dict[str, str]) -> None:
        self._graph, self._encoding, self._names = graph, encoding, names
        self._written: dict[Value, str] = {}
        if not names:
            graph.input("X", float, [encoding.n_columns], "The columns, in the order of training.")
        for column in encoding.source_columns if names else ():
            graph.input(names[column.name], *_type_and_shape(column), column.describe())

    def tensor(self, result: Value) -> str:
        """The name of a value's tensor."""
        for value in in_order([result]):
            if value not in self._written:
                self._written[value] = self._spelled_out(value) if value.operands else self._read(value)
        return self._written[result]

    def _spelled_out(self, value: Value) -> str:
        graph = self._graph
        # Constants are matrices, because onnxruntime may fold a scalar factor into a product as a float32.
        operands: list[Any] = [self._written[p] if isinstance(p, Value) else p[None] for p in value.operands]
        first = operands[0]
        match value.operation:
            case "add":
                return str(reduce(partial(graph, "Add"), operands))
            case "square":
                return graph("Mul", first, first)
            case "take":
                return graph("Gather", first, value.detail, axis=1)
            case "concat":
                return graph("Concat", *operands, axis=1)
            case "matmul":
                return graph("MatMul", first, value.detail)
            case "row_max":
                return graph("ReduceMax", first, [1])
            case "argmax":
                return graph("ArgMax", first, axis=1)
            case "bucket":
                return self._bucket(first, value.detail)
            case "choose":
                return self._chosen(value.detail, operands)
        return graph(_OPERATORS[value.operation], *operands)

    def _read(self, value: Value) -> str:
        if value.operation == "numbers":
            return self._numbers(value.detail)
        return self._level(*value.detail) if value.operation == "level" else self._words(*value.detail)

    def _numbers(self, positions: Ints) -> str:
        graph = self._graph
        if not self._names:
            return (
                "X" if len(positions) == self._encoding.n_columns else graph("Gather", "X", positions, axis=1)
            )
        columns = map(self._encoding.source_columns.__getitem__, positions.tolist())
        # A formula may also compute with a column of levels.
        inputs = (
            graph.floats(self._names[c.name]) if c.holds == "categorical" else self._names[c.name]
            for c in columns
        )
        return graph("Concat", *(graph("Unsqueeze", name, [1]) for name in inputs), axis=1)

    def _level(self, name: str, levels: Sequence[str]) -> str:
        known = dict.fromkeys(_MISSING_TEXTS, len(levels) + 1) | by_text(levels, ("", "+00:00", "Z"))
        return self._graph("Unsqueeze", self._positions(self._names[name], known, len(levels)), [1])

    def _positions(self, texts: str, known: dict[str, int], otherwise: int) -> str:
        keys, values = list(known), list(known.values())
        return self._graph(
            "LabelEncoder", texts, keys_strings=keys, values_int64s=values, default_int64=otherwise
        )

    def _words(self, column: TextColumn, weights: Floats) -> str:
        """Each token brings its share of its word's term. Two more words stand for unknown and missing."""
        graph, unknown = self._graph, column.width
        known = {MISSING: unknown + 1} | {word: at for at, word in enumerate(column.vocabulary)}
        words = self._positions(self._names[column.name], known, unknown)
        idf = graph("Gather", np.append(column.idf, [0, np.nan]), words)
        repeats = self._repeats(words, unknown + 2)
        if column.sublinear_tf:
            idf = graph("Mul", idf, graph("Div", graph("Add", graph("Log", repeats), 1.0), repeats))
        squares = graph("Mul", graph("Mul", idf, idf), repeats)
        length = graph("Sqrt", graph("ReduceSum", squares, [1]))
        rows = graph("Gather", np.pad(weights, ((0, 2), (0, 0))), words)
        sums = graph("ReduceSum", graph("Mul", rows, graph("Unsqueeze", idf, [2])), [1], keepdims=0)
        return graph("Div", sums, graph("Where", graph("Greater", length, 0.0), length, 1.0))

    def _repeats(self, words: str, count: int) -> str:
        """For each token, how often its row has that word."""
        graph = self._graph
        shape = graph("Shape", words)
        starts = graph("Mul", graph("Range", 0, graph("Gather", shape, 0), 1), count)
        keys = graph("Reshape", graph("Add", words, graph("Unsqueeze", starts, [1])), [-1])
        _, _, groups, sizes = graph.several(4, "Unique", keys)
        return graph.floats(graph("Reshape", graph("Gather", sizes, groups), shape, allowzero=1))

    def _bucket(self, x: str, breaks: Floats) -> str:
        """A binary search. Nothing reaches the NaNs that fill up the breaks."""
        graph, steps = self._graph, max(len(breaks).bit_length(), 1)
        limits = graph.constant(np.pad(breaks, (1, 2**steps - 1 - len(breaks)), constant_values=np.nan))
        found = graph.constant([[0]])
        for step in reversed(range(steps)):
            further = graph("Add", found, 2**step)
            found = graph("Where", graph("LessOrEqual", graph("Gather", limits, further), x), further, found)
        return found

    def _chosen(self, table: Floats, positions: list[str]) -> str:
        return self._graph("GatherND", table, self._graph("Concat", *positions, axis=1))


def _type_and_shape(column: Column) -> tuple[type, list[int | str]]:
    if column.holds == "text":
        return object, [f"tokens of {column.name}"]
    return object if column.holds == "categorical" else float, []
