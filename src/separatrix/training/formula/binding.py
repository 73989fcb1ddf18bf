"""Where a variable meets the data: its columns get their types, and ``mean(age)`` becomes a number."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from separatrix.core.arrays import Bools, Floats
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.encoding.cells import READERS, Numbers, spell, spell_each
from separatrix.encoding.column import LocatedFrame
from separatrix.encoding.formula.expression import FUNCTIONS, Call, Expression, Name, values_or_nan
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.encoding.matching import Spellings, suggestion
from separatrix.training.formula.variables import Tree, Variable, refuse

CONSTANTS = {"pi": math.pi, "T": 1.0, "F": 0.0}
"""What these names mean unless they are columns."""

_MOST_BINS = 1000
_CUT = "x", "breaks", "labels", "include.lowest", "right"
_SIDES = ("right", 1.0), ("include.lowest", 0.0)
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "IQR": lambda values: np.ptp(np.quantile(values, [0.25, 0.75])),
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
        values = self._series(tree)
        if not all(isinstance(value, float) and math.isfinite(value) for value in values):
            self.refuse(f"{name} must be a number, or numbers such as c(20, 40).")
        return np.array(values, np.float64)

    def _series(self, tree: Tree) -> list[Expression]:
        """The parts of ``c()``, among which ``quantile`` and ``seq`` give several."""
        if not isinstance(tree, Call) or tree.function not in ("c", "quantile", "seq"):
            return [self.bound(tree)]
        if tree.function == "c":
            return [value for part in tree.arguments for value in self._series(part)]
        if tree.function == "quantile":
            given = self.arguments(tree, "x", "probs", "na.rm")
            shares = self.numbers(given["probs"], "probs") if "probs" in given else np.linspace(0, 1, 5)
            if not ((shares >= 0) & (shares <= 1)).all():
                self.refuse("probs must lie from 0 to 1.")
            return list(np.quantile(self.observed(self.bound(given["x"])), shares).tolist())
        given = self.arguments(tree, "from", "to", "by")
        first, last, step = self.numbers(
            Call("c", tuple(given.get(key, 1.0) for key in ("from", "to", "by"))), "seq"
        )[:3]
        if not (step and 0 <= (count := (last - first) / step) <= _MOST_BINS):
            self.refuse(f"seq() must reach its end in {_MOST_BINS:,} steps at most.")
        return list((first + step * np.arange(int(count + 1e-10) + 1)).round(12).tolist())

    def count(self, tree: Tree, name: str, least: int, most: int) -> int:
        """An argument that is a whole number."""
        value = self.bound(tree)
        if not (isinstance(value, float) and value.is_integer() and least <= value <= most):
            choice = "TRUE or FALSE" if most == 1 else f"a whole number from {least:,} to {most:,}"
            self.refuse(f"{name} must be {choice} here.")
        return int(value)

    def levels(self, tree: Tree) -> list[str]:
        """An argument that is a level, or several in ``c()``."""
        if isinstance(tree, Call) and tree.function == "c":
            return [level for part in tree.arguments for level in self.levels(part)]
        parts = self._series(tree) if isinstance(tree, Call) and tree.function == "seq" else [tree]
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
        if function in ("<", "<=", ">", ">=", "as.Date") and any(isinstance(part, str) for part in parts):
            call = Call(function, parts := self._with_days(parts))
        if function in ("I", "as.Date", "as.numeric", "center", *_STATISTICS):
            return self._of_one(function, self.bound(self.arguments(call, "x", "na.rm")["x"]))
        if function == "scale":
            return self._scaled(call)
        if function == "log" and len(parts) == 2:
            given = self.arguments(call, "x", "base")
            return self.bound(Call("/", (Call("log", (given["x"],)), Call("log", (given["base"],)))))
        if function == "cut":
            if "labels" in self.arguments(call, *_CUT):
                self.refuse("here cut() counts its bins from 1. Leave out its labels.")
            return self.cut(call)[0]
        if function == "quantile" and len(values := self._series(call)) == 1:
            return values[0]
        if function == "is.na":
            return self._gap_test(self.arguments(call, "x")["x"])
        return self._arithmetic(function, parts)

    def _arithmetic(self, function: str, parts: Sequence[Tree]) -> Expression:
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
        if any(isinstance(part, float) and math.isinf(part) for part in arguments):
            self.refuse("Inf can only be a break of cut().")
        return Call(function, arguments)

    def cut(self, call: Call) -> tuple[Call, dict[str, str]]:
        """R's ``cut``, as the number of each row's bin; and what each number is called."""
        given = self.arguments(call, *_CUT)
        x, breaks = self.bound(given["x"]), self._series(given.get("breaks", 0.0))
        if len(breaks) == 1:  # so many of one width, of which the outer ones reach a little further
            values, count = (
                self.observed(x),
                self.count(breaks[0], "breaks, if it is no list,", 2, _MOST_BINS),
            )
            breaks = np.linspace(values.min(), values.max(), count + 1).tolist()
            breaks[::count] = values.min() - np.ptp(values) / 1000, values.max() + np.ptp(values) / 1000
        if not all(isinstance(part, float) and part == part for part in breaks) or len({*breaks}) < len(
            breaks
        ):
            self.refuse("breaks must be different numbers, such as c(0, 18, 65, Inf).")
        ends = np.sort(np.array(breaks, np.float64))
        is_right, is_closed = (self.count(given.get(*pair), pair[0], 0, 1) for pair in _SIDES)
        is_above = np.full(len(ends), bool(is_right))  # whether a value on the break goes to the bin before
        is_above[is_right - 1] ^= bool(is_closed)
        labels = self.levels(given["labels"]) if "labels" in given else _intervals(ends, is_above)
        if not len({*labels}) == len(labels) == len(ends) - 1:
            self.refuse(f"labels must be {len(ends) - 1:,} different names, one for each bin.")
        edges = np.clip(ends, -2 * MAX_MAGNITUDE, 2 * MAX_MAGNITUDE)
        edges = np.where(is_above, np.maximum(np.nextafter(edges, np.inf), edges + 1e-300), edges)
        return Call("cut", (x, *edges.tolist())), {str(at): label for at, label in enumerate(labels, 1)}

    def _gap_test(self, tree: Tree) -> Call:
        if not isinstance(tree, Name) or tree.column not in self.whole.positions:
            self.refuse("is.na() takes the name of a column.")
        name = self._name(tree.column)
        is_number = isinstance(self.whole.frame.cells(self.whole.positions[tree.column]), Numbers)
        return Call("is.na", (name if is_number else Call("in", (tree,)),))

    def _with_days(self, parts: Sequence[Tree]) -> tuple[Tree, ...]:
        """The sides of a comparison, with the days since 1970 in place of a date's text."""
        for part in (self.bound(part) for part in parts if not isinstance(part, str)):
            if not (isinstance(part, Name) and part.unit == "date"):
                self.refuse(
                    "only a column of dates can be above or below a text. Levels take ==, != or %in%."
                )
        try:
            return tuple(READERS["date"][0](part) if isinstance(part, str) else part for part in parts)
        except ValueError:
            self.refuse("write a date as in '2024-12-31'.")

    def _scaled(self, call: Call) -> Expression:
        given = self.arguments(call, "x", "center", "scale")
        is_centred, is_scaled = (self.count(given.get(key, 1.0), key, 0, 1) for key in ("center", "scale"))
        if not is_centred:
            self.refuse("scale() always centres here. Write I(x / sd(x)).")
        return self._of_one("scale" if is_scaled else "center", self.bound(given["x"]))

    def _of_one(self, function: str, x: Expression) -> Expression:
        if function in ("I", "as.Date", "as.numeric"):
            return x if function != "as.numeric" or isinstance(x, float) else Call("*", (x, 1.0))
        values = self.observed(x)
        if function in _STATISTICS:
            return float(_STATISTICS[function](values))
        centred = Call("-", (x, float(values.mean())))
        return centred if function == "center" else Call("/", (centred, float(values.std(ddof=1))))

    def _membership(self, call: Call) -> Expression:
        name, wanted = call.arguments[:: -1 if isinstance(call.arguments[0], str) else 1]
        if not isinstance(name, Name) or name.column not in self.whole.positions:
            self.refuse("only a column can be compared with levels.")
        known = spell_each(self.whole.codes(name.column).values)
        levels = [self.level_among(known, level, name.column) for level in self.levels(wanted)]
        test = Call("in", (Name(name.column), *levels))
        return Call("!", (test,)) if call.function == "!=" else test

    def level_among(self, known: Sequence[str], level: Any, column: str) -> str:
        """The known spelling of a level. One that no row has is a slip."""
        if (position := Spellings(known).find(level)[0]) is None:
            hint = suggestion(spell(level), known)
            self.refuse(f"{column!r} has no level {level!r}. {hint}Its levels are {listing(known)}.")
        return known[position]


def _intervals(ends: Floats, is_above: Bools) -> list[str]:
    """The names of the bins, with as few digits as tell their ends apart, but whole numbers in full."""
    for digits in range(3, 18):
        words = [
            f"{end:.{digits if end % 1 else 15}g}" if math.isfinite(end) else f"{end:F}".title()
            for end in ends
        ]
        if len({*words}) == len(words):
            break
    sides = pairwise(zip(words, is_above.tolist(), strict=True))
    return [f"{'[('[opens]}{low},{high}{')]'[closes]}" for (low, opens), (high, closes) in sides]
