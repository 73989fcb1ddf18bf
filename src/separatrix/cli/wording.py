"""The library's messages, reworded for people who typed flags and are looking at a file."""

import ast
import re
import shlex
from collections.abc import Callable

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


def _outside_quotes(pattern: str, replace: Callable[[re.Match[str]], str], message: str) -> str:
    skipping = rf"(?P<quoted>(?<!\w)(?:{_QUOTED}))|{pattern}"
    return re.sub(skipping, lambda match: match["quoted"] or replace(match), message)


def as_flags(message: str) -> str:
    """Write Python arguments as the flags that set them.

    >>> as_flags("Column 'C=1' has gaps. Use missing='indicate' or firth=True, or raise max_iter.")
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


def in_file(message: str, place: Callable[[int], str], target: str | None, weight: str | None) -> str:
    """Name the file's lines and columns where a message about arrays has rows from 0, y and sample_weight.

    >>> in_file("y has 'row 1' in row 0.", lambda row: f"line {row + 2}", "paid", None)
    "The target 'paid' has 'row 1' in line 2."
    """
    names = {"y": f"the target {target!r}", "X": "the data", "sample_weight": f"the weight {weight!r}"}

    def replace(match: re.Match[str]) -> str:
        if match["row"]:
            return place(int(match["row"].replace(",", "")))
        name = names[match["array"]]
        if message[: match.start()].endswith("Every "):
            return f"value of {name}"
        opens_sentence = message[: match.start()][-2:] in ("", ". ")
        return name[0].upper() + name[1:] if opens_sentence else name

    pattern = r"\brow (?P<row>\d+(?:,\d{3})*)|(?<!\S)(?P<array>[yX](?= has | mixes )|sample_weight\b)"
    return _outside_quotes(pattern, replace, message)
