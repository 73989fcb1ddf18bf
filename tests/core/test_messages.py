"""Errors and warnings carry facts, and keep them wherever they are sent."""

import ast
import copy
import pickle
import re
import warnings
from pathlib import Path

import pytest

import separatrix as sx
from separatrix.core.errors import warn
from separatrix.core.messages import Message, Option, Row, either, option, row

PACKAGE = Path(sx.__file__).parent
MESSAGE = "A gap in " + row(3) + ". Use " + option("missing", "indicate") + either(".", " too.")


class WithOwnArguments(sx.InputError):
    def __init__(self, count, name):
        super().__init__(MESSAGE, kind="missing", column=name)
        self.count = count


@pytest.mark.parametrize("send", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize(
    "error",
    [
        sx.InputError(MESSAGE, kind="missing", column="age"),
        sx.DataWarning(MESSAGE, kind="missing", column="age"),
        WithOwnArguments(2, "age"),
    ],
)
def test_fields_survive_a_journey(error, send):
    twin = send(error)
    assert (type(twin), vars(twin), str(twin)) == (type(error), vars(error), str(error))
    assert (twin.kind, twin.column, twin.row, twin.option) == ("missing", "age", 3, "missing")
    assert twin.message.parts == MESSAGE.parts


def test_fields_survive_other_words():
    error = WithOwnArguments(2, "age")
    twin = error.saying("In fold 2: " + error.message)
    assert (type(twin), twin.count, twin.column, twin.row) == (WithOwnArguments, 2, "age", 3)
    assert str(twin) == f"In fold 2: {error}"
    assert error.message.parts == MESSAGE.parts


def test_fields_are_none_where_they_do_not_apply():
    error = sx.InputError("Nothing in particular.")
    assert (error.kind, error.column, error.row, error.option) == (None,) * 4


def test_any_warning_keeps_the_facts():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn(Message(" ").join([row(1), option("tol")]), sx.ConvergenceWarning)
    assert str(caught[0].message).parts == (Row(1), " ", Option("tol"))


def facts_in_plain_text(source, options):
    """Each line whose words spell out an option or a row's number, which the command line could not reword.

    Any ``name=`` counts in a call that raises or warns. In other sentences, only the known ``options`` do.
    """
    known = "|".join(options)
    bare = "|".join(name for name in options if "_" in name)
    # A title such as "L2 penalty, C={}" states a value, and advises nothing.
    spelled = rf"(?:{known})=(?!\{{[^.]*$)|(?:{bare})\b"
    in_sentences = re.compile(rf"(?<![\w.-])(?:{spelled})|\b(?:in|at|of|from|but) row \{{")
    in_complaints = re.compile(r"(?<![\w.-])[a-z_]{2,}=(?:['\"\[{\d]|True|False|None)|\b[Rr]ow [{\d]")

    def visit(node, is_complaint):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
            return
        if isinstance(node, ast.JoinedStr | ast.Constant):
            pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "".join(str(piece.value) if isinstance(piece, ast.Constant) else "{}" for piece in pieces)
            is_prose = " " in text and re.search(r"[.,:;]|^[A-Z][a-z]", text)
            if (is_prose and in_sentences.search(text)) or (is_complaint and in_complaints.search(text)):
                yield node.lineno, text
            return
        name = called(node)
        if name not in ("either", "Either"):
            is_complaint |= name.endswith(("InputError", "Warning")) or name.startswith("warn")
            for child in ast.iter_child_nodes(node):
                yield from visit(child, is_complaint)

    return list(visit(source, False))


def called(node):
    return getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("raise InputError(f'Bad cell in row {i}.')", 1),
        ("warn('Use ' + f'depth={depth}.')", 1),
        ("remedy = 'Raise max_iter.'", 1),
        ("remedy = 'Use a finite C, or firth=True.'", 1),
        (
            "warn('Bad cell in ' + row(i) + '. Use ' + option('max_iter', 5) + either(' or firth=True', ''))",
            0,
        ),
    ],
)
def test_the_search_for_plain_facts(code, count):
    assert len(facts_in_plain_text(ast.parse(code), ["firth", "max_iter"])) == count


def test_no_message_spells_out_a_fact():
    sources = {
        path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
    }
    options = {
        node.args[0].value
        for source in sources.values()
        for node in ast.walk(source)
        if called(node) == "option" and isinstance(node.args[0], ast.Constant)
    }
    assert {"max_iter", "missing", "sample_weight"} <= options
    found = [
        f"{path}:{line}: {text}"
        for path, source in sources.items()
        for line, text in facts_in_plain_text(source, options)
    ]
    assert not found, "Use row(), option() or either():\n" + "\n".join(found)
