"""A small builder of ONNX graphs, in which constants may stand wherever a tensor's name does."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from separatrix.core import __version__
from separatrix.exports.values import refusal

_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8
_MAX_NUMBERS = 250_000_000  # a protocol buffer holds 2 GiB


class Graph:
    """Nodes in the order added. Generated names avoid the ``reserved`` ones."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._reserved = set(reserved)
        self._serials, self._numbers = count(), 0
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, shape: Sequence[int | str], about: str) -> str:
        """Declare an input with any number of rows, each of this shape."""
        self._inputs.append(_declared(name, dtype, shape, about))
        return name

    def output(self, name: str, tensor: str, dtype: Any, shape: Sequence[int | str], about: str) -> None:
        """Give ``tensor`` out under ``name``."""
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_declared(name, dtype, shape, about))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node and return its result's name. An operand that is not a name is a constant."""
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, outputs: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        """Add a node that has so many results."""
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        results = [self._fresh(operator) for _ in range(outputs)]
        domain = "ai.onnx.ml" if operator == "LabelEncoder" else None
        self._nodes.append(helper.make_node(operator, inputs, results, domain=domain, **attributes))
        return results

    def floats(self, tensor: str) -> str:
        """The same numbers in float64."""
        return self("Cast", tensor, to=onnx.TensorProto.DOUBLE)

    def finished(self, name: str, metadata: dict[str, str]) -> onnx.ModelProto:
        """The whole model."""
        model = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="separatrix",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model

    def constant(self, value: Any) -> str:
        """Add a constant and return its name."""
        array = np.asarray(value)
        self._numbers += array.size
        if self._numbers > _MAX_NUMBERS:
            raise refusal("ONNX", f"more than {_MAX_NUMBERS:,} coefficients", "Fit fewer terms or classes.")
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        self._constants.append(numpy_helper.from_array(array, name := self._fresh("constant")))
        return name

    def _fresh(self, stem: str) -> str:
        name = f"{stem}_{next(self._serials)}"
        while name in self._reserved:
            name += "_"
        return name


def _declared(name: str, dtype: Any, shape: Sequence[int | str], about: str) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *shape], about)
