"""What is wrong with a table before any model is fitted, each in one sentence with its remedy."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.messages import either, option, row
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas
from separatrix.datasets import Chunk
from separatrix.encoding import CategoricalColumn, EncodingOptions
from separatrix.separation import suspects
from separatrix.separation.collinearity import Aliasing, dependency_phrase
from separatrix.separation.culprits import class_sums, level_counts, level_names, level_terms
from separatrix.separation.pairs import present
from separatrix.separation.separability import Separability, centred_problem, decide
from separatrix.training.problem import Training, prepare

_FINITE_C = "finite " + option("C")
_RARE_ROWS = 5
_RARE_SHARE = 0.01
_LOPSIDED = 20  # the commonest class's weight over the rarest's


@dataclass(frozen=True)
class Finding:
    """``kind`` is "separation", "leak", "extreme", "collinear", "constant", "identifier", "rare",
    "balance" or "unchecked". ``row`` is the position of the first cell at fault, where there is one.
    """

    kind: str
    columns: tuple[str, ...]
    message: str
    row: int | None = None


@dataclass(frozen=True)
class Findings:
    """``separation`` and ``columns`` are as in ``separability``; ``collinear`` lists groups of columns."""

    separation: str
    columns: list[str]
    collinear: list[list[str]]
    findings: tuple[Finding, ...]

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        findings = [asdict(finding) | {"columns": list(finding.columns)} for finding in self.findings]
        return asdict(self) | {"findings": findings}


def examine(X: Any, y: Any, sample_weight: Any = None, options: EncodingOptions | None = None) -> Findings:
    """Check a table in memory.

    >>> found = examine({"dose": [1, 2, 3, 4], "site": [7, 7, 7, 7]}, ["no", "yes", "no", "yes"])
    >>> found.separation, [finding.message for finding in found.findings]
    ('overlap', ["'site' is constant, so it says nothing about the target: drop it."])
    """
    options = replace(options or EncodingOptions(missing="indicate"), reference="all")
    with serial_blas():
        training = prepare(X, y, sample_weight, options)
        training.require_finite()
        whole = training.whole("Checking a table", "a sample of its rows")
        problem = centred_problem(training, training.centre)
        answer = decide(training, problem, options)
        levels = _level_tables(training)
        identifiers = [column.name for column, counts in levels if _is_identifier(counts)]
        groups = [list(group) for group in problem.aliasing.groups(training.encoding)]
        findings = [
            *_separation(answer),
            *_numeric_findings(training, whole),
            *(found for column, counts in levels for found in _level_findings(column, counts, training)),
            *_dependencies(problem.aliasing, training, identifiers),
            *_balance(training),
        ]
    collinear = [group for group in groups if len(group) > 1]
    return Findings(answer.kind, answer.columns, collinear, tuple(findings))


def _separation(answer: Separability) -> Iterator[Finding]:
    if answer.kind == "undetermined":
        message = "Whether the classes are separated could not be determined: fit with a penalty (a "
        yield Finding("unchecked", (), message + _FINITE_C + ").")
    elif answer.kind != "overlap":
        remedy = "fit with a " + _FINITE_C + ", or with " + either("Firth's method", "--firth")
        yield Finding("separation", tuple(answer.columns), f"{answer.message}: " + remedy + ".")


def _numeric_findings(training: Training, whole: Chunk) -> Iterator[Finding]:
    encoding, census = training.encoding, training.census
    rows = np.flatnonzero(present(whole))
    labels = whole.labels[rows]
    count = encoding.n_numeric + (len(encoding.imputation.indicated) if encoding.imputation else 0)
    for j, column in enumerate(suspects.numeric_values(whole.X, count)):
        name, values = encoding.terms[j].name, column[rows]
        if suspects.leaks(
            errors := suspects.threshold_errors(values, labels, census.classes), census.class_rows
        ):
            yield _leak(name, errors, len(rows))
        is_real = np.ones(len(values), bool)  # an extreme cell drags the filled-in ones out with it
        if encoding.imputation and j in encoding.imputation.indicated:
            is_real = values != encoding.imputation.means[j]
        if len(extreme := suspects.extreme_rows(values[is_real])):
            real, first = values[is_real], int(rows[is_real][extreme[0]])
            rest = np.delete(real, extreme)
            more = f" and {len(extreme) - 1:,} more like it" if len(extreme) > 1 else ""
            message = (
                f"{name!r} has {real[extreme[0]]:.15g} in "
                + row(first)
                + f"{more}, while its other cells lie "
                f"between {rest.min():.6g} and {rest.max():.6g}: if that is a code or a mistake, make it a "
                "missing value."
            )
            yield Finding("extreme", (name,), message, first)


def _leak(name: str, errors: float, rows: int) -> Finding:
    message = (
        f"{name!r} alone gives the target in {rows - errors:,.0f} of {rows:,} rows, so it may leak the "
        "answer: drop it unless it is known before the target is."
    )
    return Finding("leak", (name,), message)


def _level_tables(training: Training) -> list[tuple[CategoricalColumn, Floats]]:
    if not (columns := level_terms(training.encoding)):
        return []
    by_class = training.rows.reduce(partial(class_sums, classes=training.census.classes))
    return [(column, level_counts(by_class, column, terms)) for column, terms in columns]


def _is_identifier(counts: Floats) -> bool:
    return bool(len(counts) >= 20 and len(counts) > counts.sum() / 2)


def _level_findings(column: CategoricalColumn, counts: Floats, training: Training) -> Iterator[Finding]:
    name, totals, rows = column.name, counts.sum(axis=1), int(counts.sum())
    if len(counts) == 1:
        yield _constant(name)
    elif _is_identifier(counts):
        message = (
            f"{name!r} has {len(counts):,} levels in {rows:,} rows, so it looks like an identifier: drop it."
        )
        yield Finding("identifier", (name,), message)
    else:
        if suspects.leaks(errors := suspects.level_errors(counts), training.census.class_rows):
            yield _leak(name, errors, rows)
        is_rare = (totals < _RARE_ROWS) & (totals < _RARE_SHARE * rows)
        if rare := [level for level, flag in zip(level_names(column), is_rare, strict=True) if flag]:
            has, it = ("has", "it") if len(rare) == 1 else ("each have", "them")
            message = (
                f"{listing(rare)} {has} fewer than {_RARE_ROWS} rows, too few to estimate an effect from: "
                f"merge {it} with other levels, or fit with a penalty."
            )
            yield Finding("rare", tuple(rare), message)


def _constant(name: str) -> Finding:
    return Finding(
        "constant", (name,), f"{name!r} is constant, so it says nothing about the target: drop it."
    )


def _dependencies(aliasing: Aliasing, training: Training, identifiers: list[str]) -> Iterator[Finding]:
    census, encoding = training.census, training.encoding
    if not aliasing.is_known:
        message = f"{census.width:,} terms are too many to search for collinear columns: fit with a penalty."
        yield Finding("unchecked", (), message)
        return
    is_wide = census.class_rows.sum() <= census.width
    if is_wide and not identifiers:
        message = (
            f"There are {census.width:,} terms but only {census.class_rows.sum():,} rows, so the terms are "
            "bound to be collinear: fit with a penalty."
        )
        yield Finding("collinear", (), message)
    several = {column.name for column in encoding.source_columns} - {
        column.name for column in encoding.numeric_columns
    }
    for group, aliased in aliasing.groups(encoding).items():
        if len(group) == 1 and group[0] not in several:
            yield _constant(group[0])
        elif not (is_wide or set(group) & set(identifiers)):
            phrase = dependency_phrase(group, aliased)
            remedy = "drop that term" if set(group) <= several and len(aliased) == 1 else "drop one"
            message = (
                f"{phrase[0].upper()}{phrase[1:]}, so {listing(aliased, 3)} cannot be "
                f"estimated apart from the rest: {remedy}, or fit with a penalty."
            )
            yield Finding("collinear", group, message)


def _balance(training: Training) -> Iterator[Finding]:
    census = training.census
    rarest = int(census.class_weights.argmin())
    if census.class_weights.max() > _LOPSIDED * census.class_weights[rarest]:
        rows = census.class_rows[rarest]
        message = (
            f"Class {training.classes.tolist()[rarest]!r} is only {100 * census.prior[rarest]:.2g}% of the "
            f"data ({rows:,} row{'s' * int(rows != 1)}), so accuracy will mislead: judge by log loss or "
            "recall, and set the threshold from your costs."
        )
        yield Finding("balance", (), message)
