"""Where a variable meets the data: its columns get their types, and ``mean(age)`` becomes a number."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.encoding.cells import Numbers, spell
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.formula.expression import FUNCTIONS, Call, Expression, Name, values_or_nan
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.matching import Spellings, suggestion
from separatrix.training.formula.variables import Tree, Variable, refuse

CONSTANTS = {"pi": math.pi, "T": 1.0, "F": 0.0}
"""What these names mean unless they are columns."""

_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "max": np.max,
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "sd": partial(np.std, ddof=1),
}


@dataclass(frozen=True)
class Binder:
    """For one ``variable`` of the formula ``text``.

    As in R, statistics and knots come from ``whole``: every row that has the value, complete or not.
    """

    text: str
    variable: Variable
    whole: LocatedFrame

    def refuse(self, problem: str) -> NoReturn:
        """Refuse the variable, showing its place."""
        refuse(self.text, self.variable.at, problem)

    def bound(self, tree: Tree) -> Expression:
        """The tree as arithmetic on columns."""
        if isinstance(tree, str):
            self.refuse(f"the text {tree!r} can only follow ==, != or %in%. Quote a column in `backticks`.")
        if isinstance(tree, Name):
            return self._name(tree.column)
        return self._call(tree) if isinstance(tree, Call) else tree

    def arguments(self, call: Call, *names: str) -> dict[str, Tree]:
        """By name, whether they were given so or in this order. The first is required."""
        named = [part.arguments for part in call.arguments if isinstance(part, Call) and part.function == "="]
        plain = [part for part in call.arguments if not (isinstance(part, Call) and part.function == "=")]
        given = {str(key): value for key, value in named}
        free = [name for name in names if name not in given]
        given |= zip(free, plain, strict=False)
        if len(given) < len(call.arguments) or not given.keys() <= set(names) or names[0] not in given:
            self.refuse(f"{call.function}() takes {', '.join(names)}.")
        return given

    def numbers(self, tree: Tree, name: str) -> Floats:
        """An argument that is a number, or several in ``c()``."""
        values = [self.bound(part) for part in _listed(tree)]
        if not all(isinstance(value, float) and math.isfinite(value) for value in values):
            self.refuse(f"{name} must be a number, or numbers such as c(20, 40).")
        return np.array(values, np.float64)

    def count(self, tree: Tree, name: str, least: int, most: int) -> int:
        """An argument that is a whole number."""
        value = self.bound(tree)
        if not (isinstance(value, float) and value.is_integer() and least <= value <= most):
            choice = "TRUE or FALSE" if most == 1 else f"a whole number from {least:,} to {most:,}"
            self.refuse(f"{name} must be {choice} here.")
        return int(value)

    def levels(self, tree: Tree) -> list[str]:
        """An argument that is a level, or several in ``c()``."""
        parts = _listed(tree)
        if not all(isinstance(part, str | float) for part in parts):
            self.refuse("a level is a number, or text in quotation marks.")
        return [spell(part) for part in parts]

    def observed(self, expression: Expression) -> Floats:
        """Its values, wherever it has one."""
        values = values_or_nan(expression, self.whole)
        if not -MAX_MAGNITUDE <= values.min() <= values.max() <= MAX_MAGNITUDE:
            values = values[np.abs(values) <= MAX_MAGNITUDE]
        if len(values) < 2 or values.min() == values.max():
            self.refuse(f"{self.variable.label} needs values that vary. Leave it out.")
        return values

    def _name(self, column: str) -> Expression:
        if column not in self.whole.positions:
            return CONSTANTS[column]
        cells = self.whole.frame.cells(self.whole.positions[column])
        with suppress(InputError):  # cells of mixed kinds can still be levels
            cells = self.whole.frame.infer(self.whole.positions[column], 0)
        return Name(column, cells.unit if isinstance(cells, Numbers) else "number")

    def _call(self, call: Call) -> Expression:
        function, parts = call.function, call.arguments
        if function == "%in%" or (function in ("==", "!=") and any(isinstance(part, str) for part in parts)):
            return self._membership(call)
        if function in ("I", "as.numeric", "center", "scale", *_STATISTICS):
            return self._of_one(function, self.bound(self.arguments(call, "x", "na.rm")["x"]))
        if function == "log" and len(parts) == 2:
            given = self.arguments(call, "x", "base")
            return self.bound(Call("/", (Call("log", (given["x"],)), Call("log", (given["base"],)))))
        if function not in FUNCTIONS:
            what = "a named argument" if function == "=" else f"{function}()"
            self.refuse(f"{what} cannot stand there, among arithmetic.")
        count, compute = FUNCTIONS[function]
        if len(parts) != count:
            self.refuse(f"{function}() takes {count} argument{'s' * (count > 1)}.")
        arguments = tuple(map(self.bound, parts))
        if all(isinstance(part, float) for part in arguments):
            with np.errstate(all="ignore"):
                return float(compute(*arguments))
        return Call(function, arguments)

    def _of_one(self, function: str, x: Expression) -> Expression:
        if function in ("I", "as.numeric"):
            return x if function == "I" or isinstance(x, float) else Call("*", (x, 1.0))
        values = self.observed(x)
        if function in _STATISTICS:
            return float(_STATISTICS[function](values))
        centred = Call("-", (x, float(values.mean())))
        return centred if function == "center" else Call("/", (centred, float(values.std(ddof=1))))

    def _membership(self, call: Call) -> Expression:
        name, wanted = call.arguments[:: -1 if isinstance(call.arguments[0], str) else 1]
        if not isinstance(name, Name) or name.column not in self.whole.positions:
            self.refuse("only a column can be compared with levels.")
        known = [spell(value) for value in self.whole.codes(name.column).values]
        levels = [self.level_among(known, level, name.column) for level in self.levels(wanted)]
        test = Call("in", (Name(name.column), *levels))
        return Call("!", (test,)) if call.function == "!=" else test

    def level_among(self, known: Sequence[str], level: Any, column: str) -> str:
        """The known spelling of a level. One that no row has is a slip."""
        if (position := Spellings(known).find(level)[0]) is None:
            hint = suggestion(spell(level), known)
            self.refuse(f"{column!r} has no level {level!r}. {hint}Its levels are {listing(known)}.")
        return known[position]


def _listed(tree: Tree) -> tuple[Tree, ...]:
    return tree.arguments if isinstance(tree, Call) and tree.function == "c" else (tree,)
