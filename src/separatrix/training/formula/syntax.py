"""A formula's operators: parsed by formulaic, which evaluates nothing here, and expanded by R's rules.

>>> sides = Syntax.of("y ~ (a + b + c)^2 - a:c").expanded([])
>>> [":".join(variable.label for variable in term) for term in sides.terms]
['a', 'b', 'c', 'a:b', 'b:c']
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from separatrix.core.errors import InputError, warn
from separatrix.encoding.formula.expression import Name, sources_of
from separatrix.encoding.limits import MAX_FORMULA_TERMS
from separatrix.training.formula.variables import MAX_NESTING, Variable, read_variable, refuse

MAX_CHARACTERS = 100_000
_MOST_PRODUCTS = 200_000
_Terms: TypeAlias = dict[frozenset[Variable], None]  # an ordered set
_LEFT_SIDE = re.compile(r"""(?:`[^`]*`|"[^"]*"|'[^']*'|[^~`"'])*(?=~)""")
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_EXAMPLE = "'ill ~ age + smoke'"
_OPERATORS = "A formula joins columns with + - * : / and ^. For arithmetic use I(), as in I(age^2)."


class Expanded(NamedTuple):
    """A formula's parts. Terms are in R's order: by their number of variables, then as written."""

    text: str
    response: Variable
    terms: list[tuple[Variable, ...]]
    offsets: list[Variable]
    has_intercept: bool


@dataclass(frozen=True)
class Syntax:
    """A parsed formula. ``variables`` are those of its right side, by where each starts."""

    text: str
    response: Variable
    right: Any
    variables: dict[int, Variable]
    has_dot: bool

    @classmethod
    def of(cls, text: Any) -> "Syntax":
        """Parse, or say where the fault is."""
        if not isinstance(text, str):
            raise InputError(
                f"The formula comes first, as text such as {_EXAMPLE}, not a {type(text).__name__}."
            )
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"The formula is over {MAX_CHARACTERS:,} characters, the limit. '.' is every column."
            )
        end = _end_of_test(text)
        tokens, tree = _parsed(text, "y" * end + text[end:])
        operands = [token for token in tokens if token.kind.value in ("name", "python")]
        variables = {token.source_start: _variable(text, token) for token in operands}
        sides = list(tree.args) if _symbol(tree) == "~" else []
        if len(sides) != 2:
            refuse(text, 0, f"it needs an outcome, then ~, then the terms, as in {_EXAMPLE}.")
        if (start := getattr(sides[0], "source_start", None)) not in variables:
            refuse(
                text,
                0,
                "the left side must be one outcome. Quote a name with spaces in `backticks`, "
                "and put arithmetic in I().",
            )
        response = variables.pop(start)
        response = read_variable(text, 0, end) if end else response
        return cls(text, response, sides[1], variables, any(map(_is_dot, tokens)))

    @property
    def columns(self) -> tuple[str, ...]:
        """The names that it spells out."""
        return sources_of(self.response.tree, *(variable.tree for variable in self.variables.values()))

    def expanded(self, spare: Sequence[str]) -> Expanded:
        """``.`` stands for the ``spare`` columns, less those of the outcome and the offsets."""
        offsets = [variable for variable in self.variables.values() if variable.function == "offset"]
        used = set(sources_of(*(variable.tree for variable in (self.response, *offsets))))
        expander = _Expander(self, [Variable(Name(name), name) for name in spare if name not in used])
        terms = expander.terms(self.right, True, 0)
        places = {variable: at for at, variable in enumerate(expander.seen)}
        ordered = [tuple(sorted(term, key=places.__getitem__)) for term in sorted(terms, key=len)]
        for variable in chain.from_iterable(ordered):
            if variable == self.response:
                refuse(
                    self.text, variable.at, f"{variable.label!r} is the outcome, so it cannot be a term too."
                )
        for variable in chain.from_iterable(term for term in ordered if len(term) > 1):
            if variable in offsets:
                refuse(
                    self.text,
                    variable.at,
                    "an offset has no coefficient, so it cannot interact. Add it with +.",
                )
        kept = [term for term in ordered if term[0] not in offsets]
        offsets = [term[0] for term in ordered if term[0] in offsets]
        return Expanded(self.text, self.response, kept, offsets, expander.has_intercept)


def _end_of_test(text: str) -> int:
    """Where a left side such as ``sex == "male"`` ends, or 0. R takes it as it is, and formulaic does not."""
    left = match[0] if (match := _LEFT_SIDE.match(text)) else ""
    return len(left) if re.search("[<>]|[=!]=|%in%", _QUOTED.sub("", left)) else 0


def _parsed(text: str, masked: str) -> tuple[list[Any], Any]:
    """The tokens and their tree. formulaic's next step would hand calls to Python, and is left out."""
    from formulaic.errors import FormulaSyntaxError
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.algos import tokenize, tokens_to_ast

    tokens: list[Any] = []
    try:
        tokens.extend(tokenize(masked))
        _check_neighbours(text, tokens)
        return tokens, tokens_to_ast(tokens, DefaultOperatorResolver())
    except FormulaSyntaxError as error:
        problem, _, shown = str(error).rpartition("\n\n")
        if "quote context" in problem:
            problem = "a bracket or quotation mark that opens here is never closed."
        elif "context marker" in problem:
            problem = "this bracket has no partner."
        else:
            problem = f"this is out of place. {_OPERATORS}"
        refuse(text, max(shown.find("⧛"), 0), problem)


def _check_neighbours(text: str, tokens: list[Any]) -> None:
    """Operands and operators must alternate. The parser notices only later, and cannot always say where."""
    wants_operand = True
    for token in tokens:
        kind, at = token.kind.value, token.source_start
        if kind == "operator":
            first, rest = token.token[0], token.token[2 if token.token.startswith(("**", "in")) else 1 :]
            if first == "|":
                refuse(
                    text, at, "random effects are not fitted. Give the groups as clusters or matched sets."
                )
            if first not in "~+-*/:^i" or rest.strip("+-") or (wants_operand and first not in "~+-"):
                refuse(text, at, f"{token.token!r} is out of place. {_OPERATORS}")
        elif wants_operand == (kind == "context" and token.token in ")]"):
            problem = "an operator such as + is missing. Quote a name with spaces in `backticks`."
            refuse(text, at, "a term is missing." if wants_operand else problem)
        wants_operand = kind == "operator" or (kind == "context" and token.token in "([")
    if wants_operand and tokens:
        refuse(text, len(text.rstrip()), "a term is missing. For the intercept alone, write ~ 1.")


def _variable(text: str, token: Any) -> Variable:
    start = token.source_start
    if token.kind.value == "name":
        return Variable(Name(token.token), token.token, start)
    return read_variable(text, start + (text[start] == "{"), token.source_end + 1)


def _symbol(node: Any) -> str:
    return str(node.operator.symbol) if hasattr(node, "operator") else ""


def _is_dot(token: Any) -> bool:
    return bool(token.kind.value == "value" and token.token == ".")


@dataclass
class _Expander:
    """From a tree to a set of terms. ``seen`` is the order in which the variables come."""

    syntax: Syntax
    dot: list[Variable]
    seen: dict[Variable, Variable] = field(default_factory=dict)
    has_intercept: bool = True

    def terms(self, node: Any, is_added: bool, depth: int) -> _Terms:
        if depth > MAX_NESTING:
            raise InputError(f"The formula nests deeper than {MAX_NESTING} levels, the limit. Simplify it.")
        symbol = _symbol(node)
        if symbol in ("+", "-"):
            return self._sum(node, is_added, depth + 1)
        if not symbol:
            return self._operand(node, is_added)
        first, second = (
            node.args[:: -1 if symbol == "in" else 1][:2] if symbol != "~" else self._refuse_tilde()
        )
        left = self.terms(first, is_added, depth + 1)
        if symbol in ("^", "**"):
            return self._power(left, second)
        right = self.terms(second, is_added, depth + 1)
        if symbol in ("/", "in"):
            nested = _crossed([frozenset(chain.from_iterable(left))], right)
            return left | nested if symbol == "/" else nested
        return left | right | _crossed(left, right) if symbol == "*" else _crossed(left, right)

    def _refuse_tilde(self) -> Any:
        refuse(self.syntax.text, self.syntax.text.rfind("~"), "a formula has only one ~.")

    def _sum(self, node: Any, is_added: bool, depth: int) -> _Terms:
        """A long sum leans left, so it is unwound without recursion."""
        steps = []
        while _symbol(node) in ("+", "-"):
            *before, last = node.args
            steps.append((_symbol(node) == "+", last))
            node = before[0] if before else None
        terms = {} if node is None else self.terms(node, is_added, depth)
        for is_plus, operand in reversed(steps):
            for term in self.terms(operand, is_added == is_plus, depth):
                terms.setdefault(term) if is_plus else terms.pop(term, None)
        return terms

    def _operand(self, token: Any, is_added: bool) -> _Terms:
        if token.source_start in self.syntax.variables or _is_dot(token):
            found = self.dot if _is_dot(token) else [self.syntax.variables[token.source_start]]
            return {frozenset([self.seen.setdefault(variable, variable)]): None for variable in found}
        if token.token not in ("0", "1"):
            problem = f"{token.token} is not a column. Quote an odd name in `backticks`. {_OPERATORS}"
            refuse(self.syntax.text, token.source_start, problem)
        self.has_intercept = is_added == (token.token == "1")
        return {}

    def _power(self, base: _Terms, exponent: Any) -> _Terms:
        text = "" if _symbol(exponent) else exponent.token
        if not (text.isdecimal() and len(text) < 4 and int(text)):
            at = getattr(exponent, "source_start", 0)
            refuse(
                self.syntax.text, at, "^ takes the highest order of interaction, a whole number such as 2."
            )
        if len(base) == 1:
            label = ":".join(variable.label for variable in next(iter(base)))
            warn(
                f"In a formula ^ crosses terms, so {label}^{text} is just {label}. "
                f"The power is I({label}^{text})."
            )
        terms = base
        for _ in range(min(int(text), len(base)) - 1):
            terms = _crossed(base, terms)
        return terms


def _crossed(left: Iterable[frozenset[Variable]], right: _Terms) -> _Terms:
    left = list(left)
    is_few = len(left) * len(right) <= _MOST_PRODUCTS
    terms = {first | second: None for first in left for second in right} if is_few else {}
    if not is_few or len(terms) > MAX_FORMULA_TERMS:
        raise InputError(f"The formula has over {MAX_FORMULA_TERMS:,} terms, the limit. Cross fewer columns.")
    return terms
