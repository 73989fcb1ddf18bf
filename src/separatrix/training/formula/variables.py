"""What stands between a formula's operators, such as ``log(dose + 1)``, read with R's precedence.

The result is a tree whose calls are all on a fixed list. No part of the text reaches Python's compiler.

>>> read_variable("y ~ I(-x^2)", 4, 11).tree
Call(function='I', arguments=(Call(function='neg', arguments=(Call(function='^', arguments=(Name(...
"""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn, TypeAlias

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import nearest
from separatrix.encoding.formula.expression import FUNCTIONS, Call, Expression, Name

Tree: TypeAlias = Expression | str
"""Until it meets the data it may also hold text, named arguments as calls of "=", and any of ``CALLS``."""

MAX_NESTING = 28  # within what a model file may hold
STATISTICS = ("IQR", "max", "mean", "median", "min", "sd")
CALLS = frozenset(
    {name for name in FUNCTIONS if name[0].isalpha() and name != "neg"}
    | {*STATISTICS, "C", "I", "Q", "Treatment", "as.Date", "as.numeric", "bs", "c", "cbind", "center", "ns"}
    | {"offset", "poly", "quantile", "scale", "seq"}
)
_SYNONYMS = {
    **dict.fromkeys(("factor", "as.factor", "relevel"), "C"),
    **{"ceil": "ceiling", "maximum": "pmax", "minimum": "pmin", "where": "ifelse", "standardize": "scale"},
    **dict.fromkeys(("isnan", "isna", "is_na"), "is.na"),
    **{"**": "^", "&&": "&", "||": "|", "and": "&", "or": "|", "not": "!", "//": "%/%", "in": "%in%"},
}
_INSTEAD = {
    "strata": "Name the column in " + option("matched") + ", or for a survey in " + option("strata") + ".",
    "cluster": "Name the column in " + option("cluster") + ".",
    "ordered": "Use factor(), and for an outcome list its classes in " + option("order") + ".",
    "interaction": "Write a:b.",
    **dict.fromkeys(("rcs", "s", "cr", "pspline"), "For a restricted cubic spline, write ns(x, df=3)."),
}
_WORDS = {"Inf": math.inf, "TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}
_PRECEDENCE = {
    **{"|": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, "%%": 7, "%/%": 7, "%in%": 7, ":": 8, "^": 10},
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 4),
}
_NOT, _SIGN = 3, 9
_TOKEN = re.compile(
    r"""(?P<quoted>`[^`]*`)|(?P<text>"[^"]*"|'[^']*')|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))"""
    r"|(?P<name>(?:splines::)?[\w.]+)|(?P<sign>%in%|%/%|%%|\*\*|//|[=!<>]=|&&|\|\||\S)"
)
_CONTEXT = 30


def refuse(formula: str, at: int, problem: str, kind: str = "formula") -> NoReturn:
    """Refuse a formula, showing the place of the fault."""
    before, after = formula[max(at - _CONTEXT, 0) : at], formula[at : at + _CONTEXT]
    shown = " ".join(
        f"{'...' * (at > _CONTEXT)}{before}--> {after}{'...' * (len(formula) > at + _CONTEXT)}".split()
    )
    raise InputError(f"In the formula, at character {at + 1} ({shown}): " + problem, kind=kind)


@dataclass(frozen=True)
class Variable:
    """Two are the same if their trees are. ``label`` is as typed, and ``at`` is where."""

    tree: Tree
    label: str = field(compare=False)
    at: int = field(default=0, compare=False)

    @property
    def function(self) -> str:
        """The outermost call, or ""."""
        return self.tree.function if isinstance(self.tree, Call) else ""


def read_variable(formula: str, start: int, end: int) -> Variable:
    """The variable that ``formula[start:end]`` spells."""
    reader = _Reader(formula, start, end)
    tree = reader.expression(0, 0)
    reader.expect("")
    label = tree.column if isinstance(tree, Name) else " ".join(formula[start:end].split())
    return Variable(tree, label, start)


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


class _Reader:
    """Precedence climbing."""

    def __init__(self, formula: str, start: int, end: int) -> None:
        self.formula = formula
        found = [_Token(m.lastgroup or "", m[0], m.start()) for m in _TOKEN.finditer(formula, start, end)]
        self.left = [_Token("end", "", end), *reversed(found)]

    def expect(self, text: str) -> None:
        if not self._skipped(text):
            token = self.left[-1]
            wanted = f"expected {text!r}" if text else "expected an operator such as +"
            refuse(self.formula, token.at, wanted + f", not {token.text!r}" * bool(token.text) + ".")

    def expression(self, least: int, depth: int) -> Tree:
        """As much as binds at least so tightly."""
        at = self.left[-1].at
        if depth > MAX_NESTING:
            self._too_deep(at)
        tree = self._operand(depth + 1)
        while (rank := _PRECEDENCE.get(sign := self._sign(), -1)) >= least:
            self.left.pop()
            tree = Call(
                "seq" if sign == ":" else sign, (tree, self.expression(rank + (sign != "^"), depth + 1))
            )
            if depth + _height(tree) > MAX_NESTING:
                self._too_deep(at)
        return tree

    def _too_deep(self, at: int) -> NoReturn:
        refuse(
            self.formula, at, f"this has over {MAX_NESTING} steps, the limit. Make it a column of the data."
        )

    def _sign(self) -> str:
        return _SYNONYMS.get(self.left[-1].text, self.left[-1].text)

    def _skipped(self, text: str) -> bool:
        if is_next := self.left[-1].text == text:
            self.left.pop()
        return is_next

    def _operand(self, depth: int) -> Tree:
        sign, (kind, text, at) = self._sign(), self.left.pop()
        if sign in ("-", "+", "!"):
            inner = self.expression(_NOT if sign == "!" else _SIGN, depth)
            if sign == "-" and isinstance(inner, float):
                return -inner
            return inner if sign == "+" else Call("neg" if sign == "-" else "!", (inner,))
        if kind == "name":
            return self._call(text, at, depth) if self._skipped("(") else _WORDS.get(text, Name(text))
        if kind in ("quoted", "text", "number"):
            return Name(text[1:-1]) if kind == "quoted" else text[1:-1] if kind == "text" else float(text)
        if text == "[":
            return Call("c", self._arguments("]", depth))
        if text != "(":
            refuse(self.formula, at, "expected a column or a number" + f", not {text!r}" * bool(text) + ".")
        inner = self.expression(0, depth)
        self.expect(")")
        return inner

    def _call(self, typed: str, at: int, depth: int) -> Tree:
        plain = typed.removeprefix("np.").removeprefix("splines::")
        if (function := _SYNONYMS.get(plain, plain)) not in CALLS:
            if plain in _INSTEAD:
                problem = f"{typed}() is not a function that a formula may use. " + _INSTEAD[plain]
                refuse(self.formula, at, problem, "unknown-function")
            hint = "".join(f" The nearest is {close}()." for close in nearest(plain, CALLS) if len(plain) > 2)
            problem = (
                f"{typed}() is not a function that a formula may use.{hint} It runs no code, and knows only "
            )
            problem += f"{', '.join(sorted(CALLS))}. Compute anything else as a column of the data."
            refuse(self.formula, at, problem, "unknown-function")
        arguments = self._arguments(")", depth)
        inner = arguments[0] if arguments else None
        if function == "C" and isinstance(inner, Call) and inner.function == "C":  # relevel(factor(x), ref)
            return Call("C", (*inner.arguments, *arguments[1:]))
        is_quoted_name = function == "Q" and len(arguments) == 1 and isinstance(arguments[0], str)
        return Name(str(arguments[0])) if is_quoted_name else Call(function, arguments)

    def _arguments(self, closing: str, depth: int) -> tuple[Tree, ...]:
        arguments: list[Tree] = []
        while not self._skipped(closing):
            if arguments:
                self.expect("," if self.left[-1].text else closing)
            keyword = None
            if self.left[-1].kind == "name" and self.left[-2].text == "=":
                keyword, _ = self.left.pop().text, self.left.pop()
            value = self.expression(0, depth)
            arguments.append(value if keyword is None else Call("=", (keyword, value)))
        return tuple(arguments)


def _height(tree: Tree) -> int:
    return 1 + max(map(_height, tree.arguments), default=0) if isinstance(tree, Call) else 0
