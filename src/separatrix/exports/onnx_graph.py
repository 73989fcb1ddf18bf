"""A small builder of ONNX graphs, in which constants may stand wherever a tensor's name does."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from separatrix.core import __version__

_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8


class Graph:
    """Nodes in the order added. Generated names avoid the ``reserved`` ones."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._reserved = set(reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, shape: Sequence[int], about: str) -> str:
        """Declare an input with any number of rows, each of this shape."""
        self._inputs.append(_declared(name, dtype, shape, about))
        return name

    def output(self, name: str, tensor: str, dtype: Any, shape: Sequence[int], about: str) -> None:
        """Give ``tensor`` out under ``name``."""
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_declared(name, dtype, shape, about))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node and return its result's name. An operand that is not a name is a constant."""
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = self._fresh(operator)
        domain = "ai.onnx.ml" if operator == "LabelEncoder" else None
        self._nodes.append(helper.make_node(operator, inputs, [result], domain=domain, **attributes))
        return result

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

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        self._constants.append(numpy_helper.from_array(array, name := self._fresh("constant")))
        return name

    def _fresh(self, stem: str) -> str:
        name = f"{stem}_{len(self._nodes) + len(self._constants)}"
        while name in self._reserved:
            name += "_"
        return name


def _declared(name: str, dtype: Any, shape: Sequence[int], about: str) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *shape], about)
