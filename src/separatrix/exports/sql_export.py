"""A model as one SQL query."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from separatrix.core.checks import require_count
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.exports.plan import Plan, plain_labels
from separatrix.exports.sql_cells import WordRanking, cell
from separatrix.exports.sql_dialects import DIALECTS, Dialect
from separatrix.exports.sql_query import Expression, Query
from separatrix.exports.sql_values import Writer
from separatrix.exports.tokens import input_names
from separatrix.exports.values import Value, apply, refusal, where
from separatrix.model.by_class import class_position
from separatrix.model.explanation import explainable
from separatrix.model.model import Model, model_of
from separatrix.model.words import text_terms


def to_sql(
    model: Any,
    *,
    dialect: str = "duckdb",
    table: str = "data",
    schema: str | Sequence[str] | None = None,
    keep: str | Sequence[str] = (),
    reasons: int = 0,
    label: Any = None,
    numbered: bool = False,
) -> str:
    """A query that scores each row of ``table``.

    It gives the columns in ``keep``, such as an id, then ``prediction`` and ``p_<class>`` for each class, or
    scores if the model has no probabilities. A row that ``predict`` would refuse gets NULL. A text column is
    read as its tokens: see ``to_tokens``. A multi-label model's ``prediction`` lists the labels, as ``a;b``.

    Parameters
    ----------
    dialect : "duckdb", "postgresql", "sqlite", "mysql", "spark", "bigquery", "snowflake" or "sqlserver".
    schema : one name, or several, such as a project and its data set.
    reasons : how many of the columns that most raised the score of the class ``label`` to name, each as
        ``reason_<n>``, ``reason_<n>_value`` and ``reason_<n>_contribution``. The class is as in ``explain``.
    numbered : whether ``<class>`` is a position in ``classes_``, for labels that the database cannot have in
        names.

    >>> import sqlite3, separatrix as sx
    >>> model = sx.LogisticRegression().fit({"age": [20, 30, 50, 60]}, ["no", "no", "yes", "yes"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE people AS SELECT 7 AS id, 55 AS age")
    >>> database.execute(sx.to_sql(model, dialect="sqlite", table="people", keep="id")).fetchall()
    [(7, 'yes', 0.00..., 0.99...)]
    >>> database.close()
    """
    fitted = model_of(model, multilabel=True)
    if dialect not in DIALECTS:
        raise InputError(f"There is no SQL dialect {dialect!r}. Choose from {listing(list(DIALECTS))}.")
    require_count("reasons", reasons)
    spoken, place = DIALECTS[dialect], [*([schema] if isinstance(schema, str) else schema or ()), table]
    kept = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    for name in place:
        _require_names(spoken, [name], "Give the table and its schema apart, each as one name.")
    query = Query(spoken, place)
    query.require("columns", fitted.encoding.n_columns, spoken.max_columns)
    _require_names(spoken, input_names(fitted.encoding), "Rename the column and fit again.")
    plan, writer = (
        Plan(fitted, "SQL"),
        Writer(query, fitted.encoding, _ranking(fitted, label) if reasons else None),
    )
    outputs = (
        [] if plan.choice is None else [("prediction", _prediction(writer, spoken, fitted, plan.choice))]
    )
    outputs += zip(_value_names(plan, spoken, numbered), writer.columns(plan.values), strict=True)
    if plan.points is not None:
        outputs.append(("points", writer.integer(plan.points)))
    if reasons:
        outputs += _reasons(query, writer, plan, reasons, label)
    ours = {spoken.names.fold(name) for name, _ in outputs}
    if clashes := [name for name in kept if spoken.names.fold(name) in ours]:
        raise InputError(f"The query has its own column {clashes[0]!r}, so it cannot keep one. Leave it out.")
    _require_names(spoken, kept, "Leave it out of " + option("keep") + ".")
    return query.finished([*((name, cell(query.column(name))) for name in kept), *outputs])


def _require_names(dialect: Dialect, names: Sequence[str], remedy: str) -> None:
    if objection := dialect.objection(names):
        raise refusal(dialect.title, objection, remedy)


def _prediction(writer: Writer, dialect: Dialect, model: Model, choice: Value) -> Expression:
    """The class; or all the labels, parted as the command line parts them."""
    labels = plain_labels(model.classes)
    if not model.is_multilabel:
        return writer.chosen(choice, map(dialect.literal, labels))
    is_later = apply("less", choice.argmax(), np.arange(len(labels)))
    forms = where(is_later, where(choice > 0, 2, choice), choice)
    texts = (("", str(label), f"{model.label_separator}{label}") for label in labels)
    return writer.joined(
        [writer.chosen(forms.take([at]), map(dialect.literal, each)) for at, each in enumerate(texts)]
    )


def _value_names(plan: Plan, dialect: Dialect, numbered: bool) -> list[str]:
    if plan.values.width == 1:
        return ["score"]
    labels = range(plan.values.width) if numbered else plain_labels(plan.model.classes)
    names = [f"{'p' if plan.has_probabilities else 'score'}_{label}" for label in labels]
    _require_names(dialect, names, "Use " + option("numbered", True) + " to name the classes by position.")
    return names


def _explained(model: Model, label: Any) -> int | None:
    """An ordinal score sets the highest class against the lowest."""
    classes = model.classes if model.has_class_scores else model.classes[[0, -1]]
    if label is not None:
        return class_position(label, classes, "label")
    if len(classes) < len(model.classes):
        return 1
    return model.positive if len(classes) == 2 else model.chosen_positive


def _ranking(model: Model, label: Any) -> WordRanking:
    if model.is_multilabel:
        raise refusal("SQL", "reasons for a multi-label model", "Leave the reasons out.")
    (scorer, means), explained = explainable(model), _explained(model, label)
    if len(scorer.bias) == 1:
        outputs, sign = [0], -1 if explained == 0 else 1
    else:
        outputs, sign = list(range(len(scorer.bias))) if explained is None else [explained], 1
    return WordRanking(
        {column.name: means[terms] for column, terms in text_terms(model.encoding)}, outputs, sign
    )


def _reasons(
    query: Query, writer: Writer, plan: Plan, count: int, label: Any
) -> Iterator[tuple[str, Expression]]:
    columns, dialect = plan.model.encoding.source_columns, query.dialect
    names = [dialect.literal(column.name) for column in columns]
    cells = [
        writer.leading_words(c.name, plan.choice)
        if c.holds == "text"
        else cell(dialect.as_text(query.column(c.name)))
        for c in columns
    ]
    for rank, (position, size) in enumerate(plan.reasons(count, _explained(plan.model, label)), 1):
        yield f"reason_{rank}", writer.chosen(position, names)
        yield f"reason_{rank}_value", writer.chosen(position, cells)
        yield f"reason_{rank}_contribution", writer.columns(size)[0]
