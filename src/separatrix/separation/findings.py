"""What is wrong with a table before any model is fitted, each in one sentence with its remedy."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Floats, Ints
from separatrix.core.messages import either, option, row
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas
from separatrix.datasets import Chunk
from separatrix.encoding import CategoricalColumn, Column, EncodingOptions
from separatrix.encoding.cells import spell_days
from separatrix.separation.collinearity import Aliasing, dependency_phrase
from separatrix.separation.culprits import class_sums, level_counts
from separatrix.separation.pairs import present
from separatrix.separation.separability import Separability, centred_problem, decide, prepare_in_place
from separatrix.training.problem import Training

_FINITE_C = "finite " + option("C")
_RARE_ROWS = 5
_RARE_SHARE = 0.01
_LOPSIDED = 20  # the commonest class's weight over the rarest's
_FAR = 100.0  # in spreads of the other cells; heavy tails reach it, but not across an empty gap
_GAP = 50.0
_CODE_GAP = 2.0
_LEAST_ROWS = 30
_LEAK = 0.02  # of the errors made without the column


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


def examine(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    options: EncodingOptions | None = None,
    *,
    columns: tuple[Column, ...] | None = None,
) -> Findings:
    """Check a table in memory. ``columns`` names those of a plain matrix.

    >>> found = examine({"dose": [1, 2, 3, 4], "site": [7, 7, 7, 7]}, ["no", "yes", "no", "yes"])
    >>> found.separation, [finding.message for finding in found.findings]
    ('overlap', ["'site' is constant, so it says nothing about the target: drop it."])
    """
    options = replace(options or EncodingOptions(missing="indicate"), reference="all")
    with serial_blas():
        training = prepare_in_place(X, y, sample_weight, options)
        if columns and training.encoding.columns is None:
            training = replace(training, encoding=replace(training.encoding, columns=columns))
        training.require_finite()
        whole = training.whole("Checking a table", "a sample of its rows")
        problem = centred_problem(training, training.centre)
        answer = decide(training, problem, options)
        levels = _level_tables(training)
        identifiers = [column.name for column, counts in levels if _is_identifier(counts)]
        groups = [list(group) for group in problem.aliasing.groups(training.encoding)]
        findings = [
            *_separation(answer),
            *_numeric_findings(training, whole, problem.aliasing),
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


def _numeric_findings(training: Training, whole: Chunk, aliasing: Aliasing) -> Iterator[Finding]:
    encoding, census = training.encoding, training.census
    rows = np.flatnonzero(present(whole))
    labels = whole.labels[rows]
    terms = np.concatenate([encoding.term_map.numbers, encoding.term_map.indicators])
    for j, column in enumerate(_columns(whole.X, terms)):
        name, values = encoding.terms[terms[j]].name, column[rows]
        if not (aliasing.is_known or np.ptp(values)):
            yield _constant(name)
        if _leaks(errors := _threshold_errors(values, labels, census.classes), census.class_rows):
            yield _leak(name, errors, len(rows))
        is_real = np.ones(len(values), bool)  # an extreme cell drags the filled-in ones out with it
        if encoding.imputation and j in encoding.imputation.indicated:
            is_real = values != encoding.imputation.means[j]
        if len(extreme := _extreme_rows(values[is_real])):
            real, first = values[is_real], int(rows[is_real][extreme[0]])
            rest = np.delete(real, extreme)
            more = f" and {len(extreme) - 1:,} more like it" if len(extreme) > 1 else ""
            cell, least, most = f"{real[extreme[0]]:.15g}", f"{rest.min():.6g}", f"{rest.max():.6g}"
            if encoding.terms[terms[j]].role == "date":
                cell, least, most = map(spell_days, (real[extreme[0]], rest.min(), rest.max()))
            message = (
                f"{name!r} has {cell} in " + row(first) + f"{more}, while its other cells lie "
                f"between {least} and {most}: if that is a code or a mistake, make it a "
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
    if not (columns := training.encoding.term_map.levels()):
        return []
    by_class = training.rows.reduce(partial(class_sums, classes=training.census.classes))
    return [(column, level_counts(by_class, column, terms)) for column, terms in columns]


def _is_identifier(counts: Floats) -> bool:
    return bool(len(counts) >= 20 and len(counts) > counts.sum() / 2)


def _level_findings(column: CategoricalColumn, counts: Floats, training: Training) -> Iterator[Finding]:
    name, totals, rows = column.name, counts.sum(axis=1), int(counts.sum())
    if column.is_unused:
        yield Finding("identifier", (name,), f"No value of {name!r} recurs enough to learn from: drop it.")
    elif len(counts) == 1:
        yield _constant(name)
    elif _is_identifier(counts):
        message = (
            f"{name!r} has {len(counts):,} levels in {rows:,} rows, so it looks like an identifier: drop it."
        )
        yield Finding("identifier", (name,), message)
    else:
        if _leaks(errors := _level_errors(counts), training.census.class_rows):
            yield _leak(name, errors, rows)
        is_rare = (totals < _RARE_ROWS) & (totals < _RARE_SHARE * rows)
        if rare := [level for level, flag in zip(column.level_names, is_rare, strict=True) if flag]:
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
    is_wide = census.class_rows.sum() <= census.width
    if is_wide and not identifiers:
        message = (
            f"There are {census.width:,} terms but only {census.class_rows.sum():,} rows, so the terms are "
            "bound to be collinear: fit with a penalty."
        )
        yield Finding("collinear", (), message)
    elif not aliasing.is_known:
        message = f"{census.width:,} terms are too many to search for collinear columns: fit with a penalty."
        yield Finding("unchecked", (), message)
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


def _columns(X: Block, terms: Ints) -> Iterator[Floats]:
    """The values of these terms, made dense a few at a time."""
    step = max(4_000_000 // max(X.shape[0], 1), 1)
    for start in range(0, len(terms), step):
        yield from X.take_terms(terms[start : start + step]).to_dense().T


def _extreme_rows(values: Floats) -> Ints:
    """The rows whose cell lies beyond an empty gap far wider than the rest of the column.

    A run of nines, the usual code for "unknown", needs a narrower gap.
    """
    distinct = np.unique(values)
    is_extreme = np.zeros(len(values), bool)
    if len(distinct) < 3:
        return np.flatnonzero(is_extreme)
    distances = np.abs(distinct - distinct[(len(distinct) - 1) // 2])
    order = distances.argsort()
    distinct, distances = distinct[order], distances[order]
    for at in range(len(distinct) - min(3, len(distinct) // 3), len(distinct)):
        ordinary = distinct[:at]
        gap, spread = np.abs(ordinary - distinct[at]).min(), np.ptp(ordinary)
        if _is_code(distinct[at]):
            is_far = gap > _CODE_GAP * spread or (gap > spread and (values == distinct[at]).sum() > 2)
        else:
            is_far = at >= 8 and gap > _GAP * spread and gap > _FAR * distances[at // 2]
        if is_far:
            is_extreme = np.isin(values, distinct[at:])
            break
    return np.flatnonzero(is_extreme if 2 * is_extreme.sum() < len(values) else [])


def _is_code(value: float) -> bool:
    digits = f"{abs(value):.15g}".replace(".", "")
    return len(digits) >= 2 and set(digits) == {"9"}


def _leaks(errors: float, class_rows: Ints) -> bool:
    """Whether a rule with so many errors is too good to be true."""
    baseline = class_rows.sum() - class_rows.max()
    return bool(class_rows.sum() >= _LEAST_ROWS and baseline >= 8 and errors <= _LEAK * baseline)


def _level_errors(counts: Floats) -> float:
    """Errors of giving each row the commonest class among its level's other rows, so identifiers do badly."""
    ordered = np.sort(counts, axis=1)
    return float(counts.sum() - ordered[ordered[:, -1] - 1 > ordered[:, -2], -1].sum())


def _threshold_errors(values: Floats, labels: Ints, classes: int) -> float:
    """Errors of the best rule that gives each class one interval, in the order of the classes' medians."""
    order = values.argsort()
    values, labels = values[order], labels[order]
    ends = np.append(np.flatnonzero(np.diff(values)), len(values) - 1)
    middles = [np.median(np.flatnonzero(labels == label)) for label in range(classes)]
    best = np.zeros(len(ends) + 1)  # the most right answers up to each cut, with the classes so far
    for label in np.argsort(middles):
        seen = np.append(0, np.cumsum(labels == label)[ends])
        best = seen + np.maximum.accumulate(best - seen)
    return float(len(values) - best[-1])
