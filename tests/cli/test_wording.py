import warnings

import pytest

from separatrix.cli.wording import FileTerms, as_flags
from separatrix.core.errors import InputError, warn
from separatrix.core.messages import Message, Row, either, option, row

TERMS = FileTerms(lambda index: f"line {index + 2}", "paid", "count")


@pytest.mark.parametrize(
    ("python", "flags"),
    [
        ("Pass " + option("categorical", ["zip code"]) + ".", "Pass --categorical 'zip code'."),
        (option("C", float("inf")) + " or " + option("fit_intercept", False), "--C inf or --no-intercept"),
        (either("LinearSVC", "--model svm") + ", or " + option("tol", None), "--model svm, or no --tol"),
        (option("loss", "squared_hinge") + " " + option("text", "a_b"), "--loss squared-hinge --text a_b"),
        (option("firth", True) + either("", " with " + option("max_iter")), "--firth with --max-iter"),
        ("The model's column 'firth=True' in row 3 of runs/C=1/max_iter.csv. y has it.",) * 2,
    ],
)
def test_arguments_become_flags_but_users_text_does_not(python, flags):
    assert as_flags(python) == TERMS.word(python) == flags


def test_arrays_and_rows_go_by_the_files_names():
    message = option("y") + " and " + option("sample_weight") + " differ in " + row(0) + ". " + option("X")
    assert TERMS.word(message) == "The target 'paid' and the weight 'count' differ in line 2. The data"
    assert TERMS.word(Message(Row(0, "b.csv, line 9"))) == "b.csv, line 9"


def test_errors_keep_their_fields_and_are_placed_once():
    other = FileTerms(lambda index: "elsewhere", "other", None)
    with pytest.raises(InputError) as raised, other.applied(), TERMS.applied():
        raise InputError("A gap in " + row(3), kind="missing", column="age")
    error = raised.value
    assert (str(error), error.kind, error.column, error.row) == ("A gap in line 5", "missing", "age", 3)


def test_warnings_are_placed():
    shown = []
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: shown.append(as_flags(message))
        with TERMS.applied():
            warn("Look at " + row(1) + ", or raise " + option("max_iter") + ".")
    assert shown == ["Look at line 3, or raise --max-iter."]
