"""The library's messages, reworded for people who typed flags and are looking at a file."""

import ast
import re
import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from separatrix.core.errors import InputError
from separatrix.core.messages import Either, Fact, Message, Option, Row
from separatrix.core.text_table import TextTable

# Quoted text is the user's, and is left as it is. An apostrophe within a word opens no quotation.
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMBER = r"(?:np\.)?inf|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_VALUE = rf"""\[(?:{_QUOTED})\]|{_QUOTED}|float\(["']inf["']\)|True|False|None|{_NUMBER}"""

_FLAGS = {
    "C": "--C",
    "alpha": "--alpha",
    "batch_size": "--batch-size",
    "basis": "--basis",
    "by": "--by",
    "categorical": "--categorical",
    "class_weight": "--class-weight",
    "eta0": "--learning-rate",
    "firth": "--firth",
    "fit_intercept": "--intercept",
    "l1_ratio": "--l1-ratio",
    "learning_rate": "--learning-rate",
    "loss": "--loss",
    "max_iter": "--max-iter",
    "missing": "--missing",
    "positive": "--positive",
    "random_state": "--seed",
    "reg_param": "--shrinkage",
    "restore_prior": "--restore-prior",
    "shrinkage": "--shrinkage",
    "solver": "--solver",
    "standardize": "--standardize",
    "text": "--text",
    "threshold": "--threshold",
    "tol": "--tol",
    "variant": "--variant",
}
_PHRASES = {
    "separability(X, y)": "`separatrix check`",
    "finite C": "finite --C",
    " and n_iter_no_change": "",
    "Calibrate it first": "Fit it with --calibrate platt",
    "Calibrate it, or say": "Add --calibrate platt, or",
    "LinearDiscriminantAnalysis or QuadraticDiscriminantAnalysis (--model lda or qda)": "--model lda or qda",
    "loss='squared_hinge'": "--loss squared-hinge",
    "Set shrinkage": "Set --shrinkage",
    "Firth's method": "--firth",
    "prior names": "--prior names",
    "costs names": "--costs names",
    "threshold is a probability": "--threshold is a probability",
    ", or partial_fit on each part": "",
    "Give it priors instead.": "Use fit --prior instead.",
}
_MODELS = {
    "LeastSquaresClassifier": "least-squares",
    "LinearDiscriminantAnalysis": "lda",
    "LinearSVC": "svm",
    "LogisticRegression": "logistic",
    "QuadraticDiscriminantAnalysis": "qda",
}
_ADVISED_MODEL = rf"(?:(?<=[Uu]se )|(?<= or ))(?P<model>{'|'.join(_MODELS)})\b"
_NAMES = "|".join(_FLAGS)
_NOT_WORDS = "|".join(name for name in _FLAGS if "_" in name or name == "tol")
_ARGUMENT = (
    rf"(?<![\w./\\-])(?:(?P<name>{_NAMES})=(?P<value>{_VALUE})(?![./]?\w)"
    rf"|(?P<bare>(?:{_NOT_WORDS})\b(?![./\\-]\w)|(?:{_NAMES})(?= must | lists )))"
)
_PYTHON_ASIDE = rf" \(\w+=(?:{_QUOTED}|[^()'\"])*? in Python\)"


def _outside_quotes(pattern: str, swap: Callable[[re.Match[str]], str], message: str) -> str:
    skipping = rf"(?P<quoted>(?<!\w)(?:{_QUOTED}))|{pattern}"
    return re.sub(skipping, lambda match: match["quoted"] or swap(match), message)


def _old_flags(message: str) -> str:
    """Write Python arguments as the flags that set them.

    >>> _old_flags("Column 'C=1' has gaps. Use missing='indicate' or firth=True, or raise max_iter.")
    "Column 'C=1' has gaps. Use --missing indicate or --firth, or raise --max-iter."
    """
    message = _outside_quotes(_PYTHON_ASIDE, lambda _: "", message)
    message = _outside_quotes("|".join(map(re.escape, _PHRASES)), lambda match: _PHRASES[match[0]], message)
    message = _outside_quotes(_ADVISED_MODEL, lambda match: f"--model {_MODELS[match['model']]}", message)
    return _outside_quotes(_ARGUMENT, _flag, message)


def _flag(match: re.Match[str]) -> str:
    if match["bare"]:
        return _FLAGS[match["bare"]]
    flag, value = _FLAGS[match["name"]], match["value"]
    if value == "None":
        return f"no {flag}"
    if value in ("True", "False"):
        return flag if value == "True" else f"--no-{flag[2:]}"
    if value[0] in "['\"":
        return f"{flag} {shlex.quote(ast.literal_eval(value.removeprefix('[').removesuffix(']')))}"
    return f"{flag} {'inf' if 'inf' in value else value}"


def _old_in_file(message: str, place: Callable[[int], str], target: str | None, weight: str | None) -> str:
    """Name the file's lines and columns where a message about arrays has rows from 0, y and sample_weight.

    >>> _old_in_file("y has 'row 1' in row 0.", lambda row: f"line {row + 2}", "paid", None)
    "The target 'paid' has 'row 1' in line 2."
    """
    names = {"y": f"the target {target!r}", "X": "the data", "sample_weight": f"the weight {weight!r}"}

    def swap(match: re.Match[str]) -> str:
        if match["row"]:
            return place(int(match["row"].replace(",", "")))
        name = names[match["array"]]
        if message[: match.start()].endswith("Every "):
            return f"value of {name}"
        opens_sentence = message[: match.start()][-2:] in ("", ". ")
        return name[0].upper() + name[1:] if opens_sentence else name

    pattern = r"\brow (?P<row>\d+(?:,\d{3})*)|(?<!\S)(?P<array>[yX](?= has | mixes )|sample_weight\b)"
    return _outside_quotes(pattern, swap, message)


_OTHER_NAMES = {
    "cv": "folds",
    "eta0": "learning_rate",
    "fit_intercept": "intercept",
    "groups": "group",
    "random_state": "seed",
    "reg_param": "shrinkage",
}
_ARRAYS = {"X": "the data", "y": "the target", "sample_weight": "the weight"}
_HYPHENATED = ("by", "kind", "loss")  # their values are our own names, not the user's text


def as_flags(message: str) -> str:
    """A message in the command line's words.

    >>> from separatrix.core.messages import option
    >>> as_flags("Column 'C=1' has gaps. Use " + option("missing", "indicate") + ".")
    "Column 'C=1' has gaps. Use --missing indicate."
    """
    text = ""
    for part in _for_commands(message).parts:
        words = _typed(part) if isinstance(part, Option) else str(part)
        opens_sentence = isinstance(part, Option) and text[-2:] in ("", ". ")
        text = "".join([text, words[0].upper() + words[1:] if opens_sentence else words])
    return _old_flags(text)


@dataclass(frozen=True)
class FileTerms:
    """What a file calls the rows, the labels and the weights that the library got as arrays.

    >>> from separatrix.core.messages import option, row
    >>> terms = FileTerms(lambda index: f"line {index + 2}", "paid", None)
    >>> terms.word(option("y") + " has a gap in " + row(0))
    "The target 'paid' has a gap in line 2"
    """

    place: Callable[[int], str]
    target: str | None
    weight: str | None

    def word(self, message: str) -> str:
        """A message in the command line's words, with this file's lines and columns."""
        return as_flags(self._placed(message))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give this file's lines and columns to the block's warnings and its ``InputError``."""
        show = warnings.showwarning
        warnings.showwarning = lambda warning, *rest: show(self._placed(str(warning)), *rest)
        try:
            yield
        except InputError as error:
            raise error.saying(self._placed(error.message)) from None
        finally:
            warnings.showwarning = show

    def _placed(self, message: str) -> Message:
        parts = Message(message).parts
        message = Message(
            *(
                _old_in_file(p, self.place, self.target, self.weight) if isinstance(p, str) else p
                for p in parts
            )
        )
        return _for_commands(message).reworded(self._fact)

    def _fact(self, fact: Fact) -> Fact:
        if isinstance(fact, Row):
            return Row(fact.index, fact.place or self.place(fact.index))
        columns = {"y": self.target, "sample_weight": self.weight}
        if isinstance(fact, Option) and (column := columns.get(fact.name)):
            return Option(fact.name, column)
        return fact


def with_flags(table: TextTable) -> TextTable:
    """The table, with its notes in the command line's words."""
    return replace(table, notes=[as_flags(note) for note in table.notes])


def _for_commands(message: str) -> Message:
    return Message(message).reworded(lambda f: _for_commands(f.command) if isinstance(f, Either) else f)


def _typed(option: Option) -> str:
    name, value = option.name, option.value
    if name in _ARRAYS:
        return _ARRAYS[name] + ("" if value is ... else f" {value!r}")
    flag = _OTHER_NAMES.get(name, name).removeprefix("--").replace("_", "-")
    if value is ... or value is True:
        return f"--{flag}"
    if value is False or value is None:
        return f"--no-{flag}" if value is False else f"no --{flag}"
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"--{flag} {shlex.quote(text.replace('_', '-') if name in _HYPHENATED else text)}"
