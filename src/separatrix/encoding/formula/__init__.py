"""What a model keeps of its formula. All of it is data: ``training.formula`` parses and learns."""

from separatrix.encoding.formula.curves import Curve
from separatrix.encoding.formula.expression import Call, Expression, Name
from separatrix.encoding.formula.terms import (
    Category,
    Factor,
    Formula,
    FormulaOffset,
    FormulaTerm,
    InputColumn,
    Quantity,
)

__all__ = [
    "Call",
    "Category",
    "Curve",
    "Expression",
    "Factor",
    "Formula",
    "FormulaOffset",
    "FormulaTerm",
    "InputColumn",
    "Name",
    "Quantity",
]
