"""A model as one SQL query."""

from collections.abc import Sequence
from typing import Any

from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.exports.plan import (
    FURTHEST,
    TAIL_SCALE,
    Link,
    plain_labels,
    plan_of,
    refusal,
    tail_polynomial,
)
from separatrix.exports.sql_query import DIALECTS, Dialect, Query, case, joined, minus, number
from separatrix.exports.sql_scores import class_scores
from separatrix.model.model import Model, model_of
from separatrix.model.rules import LeastCost, Threshold

# PostgreSQL raises an error on underflow. This leaves room for what the result is then multiplied by.
_SMALLEST_EXPONENT = -600


def to_sql(
    model: Any,
    *,
    dialect: str = "duckdb",
    table: str = "data",
    schema: str | None = None,
    keep: str | Sequence[str] = (),
) -> str:
    """A query that scores each row of ``table``, in the dialect "duckdb", "postgresql" or "sqlite".

    It gives the columns in ``keep``, such as an id, then ``prediction`` and ``p_<class>`` for each class, or
    scores if the model has no probabilities. A row that ``predict`` would refuse gets NULL.

    >>> import sqlite3, separatrix as sx
    >>> model = sx.LogisticRegression().fit({"age": [20, 30, 50, 60]}, ["no", "no", "yes", "yes"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE people AS SELECT 7 AS id, 55 AS age")
    >>> database.execute(sx.to_sql(model, dialect="sqlite", table="people", keep="id")).fetchall()
    [(7, 'yes', 0.00..., 0.99...)]
    >>> database.close()
    """
    fitted = model_of(model)
    if dialect not in DIALECTS:
        raise InputError(f"There is no SQL dialect {dialect!r}. Choose from {listing(list(DIALECTS))}.")
    spoken, plan = DIALECTS[dialect], plan_of(fitted, "SQL")
    _require_distinct([column.name for column in fitted.encoding.source_columns], spoken)
    kept = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    query = Query(spoken, [table] if schema is None else [schema, table], kept)
    evidence = class_scores(query, plan)
    if plan.link:
        evidence = _probabilities(query, fitted, plan.link, evidence)
    prediction = _prediction(query, fitted, evidence)
    names = [f"{'p' if plan.link else 'score'}_{label}" for label in plain_labels(fitted.classes)]
    shown = list(zip(names, evidence, strict=True))
    outputs = [("prediction", prediction), *(shown if plan.link or len(shown) > 2 else [("score", "s1")])]
    if clashes := [name for name, _ in outputs if name in kept]:
        raise InputError(f"The query has its own column {clashes[0]!r}, so it cannot keep one. Leave it out.")
    return query.finished(outputs)


def _require_distinct(names: list[str], dialect: Dialect) -> None:
    seen: dict[bytes, str] = {}
    for name in names if dialect.ignores_case else ():
        # Only ASCII letters are folded, by these databases as by bytes.lower.
        if (other := seen.setdefault(name.encode().lower(), name)) != name:
            feature = f"both {other!r} and {name!r}, as it ignores the case of column names"
            raise refusal(dialect.title, feature, "Rename one and fit again.")


def _exp(exponent: str) -> str:
    return f"CASE WHEN {exponent} < {_SMALLEST_EXPONENT} THEN 0e0 ELSE exp({exponent}) END"


def _probabilities(query: Query, model: Model, link: Link, scores: list[str]) -> list[str]:
    """Add the steps to the probabilities. Without a rule, ``likeliest`` is carried beside them."""
    carry = []
    if model.rule is None and not model.is_remapped:
        query.step("best_score", {"best": query.dialect.largest(scores)}, scores)
        carry = query.step("likeliest", {"likeliest": _label_of("best", scores, query, model)}, scores)
    curved = _curved(query, link, scores, carry)
    scaled = curved if link.slope == 1 else [f"{number(link.slope)} * ({value})" for value in curved]
    logs = [minus(value, -offset) for value, offset in zip(scaled, link.offsets, strict=True)]
    if logs != scores:
        logs = query.numbered("logs", "g", logs, carry)
    query.step("top", {"top": query.dialect.largest(logs)}, [*carry, *logs])
    weights = {f"w{at}": _exp(f"{log} - top") for at, log in enumerate(logs)}
    if model.rule is None and model.is_remapped:
        query.step("weights", weights | {"likeliest": _label_of("top", logs, query, model)})
        carry = ["likeliest"]
    else:
        query.step("weights", weights, carry)
    query.step("total", {"total": joined(" + ", list(weights))}, [*carry, *weights])
    return query.numbered("probabilities", "p", [f"{weight} / total" for weight in weights], carry)


def _curved(query: Query, link: Link, scores: list[str], carry: list[str]) -> list[str]:
    if link.curve == "identity":
        return scores
    if link.curve == "log_sigmoid":
        return [f"CASE WHEN {s} < 0 THEN {s} ELSE 0e0 END - ln(1e0 + {_exp(f'-abs({s})')})" for s in scores]
    far, scale = number(FURTHEST), number(TAIL_SCALE)
    held = [f"CASE WHEN abs({s}) > {far} THEN {far} ELSE abs({s}) END" for s in scores]
    distances = query.numbered("distances", "a", held, [*carry, *scores])
    squeezed = [f"2e0 * {scale} / ({scale} + {a}) - 1e0" for a in distances]
    arguments = query.numbered("arguments", "u", squeezed, [*carry, *scores, *distances])
    tails = [
        f"{_horner(u)} + ln({scale} / ({scale} + {a})) - 0.5e0 * {a} * {a}"
        for a, u in zip(distances, arguments, strict=True)
    ]
    pairs = zip(scores, query.numbered("tails", "q", tails, [*carry, *scores]), strict=True)
    return [f"CASE WHEN {s} < 0 THEN {q} ELSE ln(1e0 - {_exp(q)}) END" for s, q in pairs]


def _horner(argument: str) -> str:
    total, *coefficients = map(number, tail_polynomial())
    for coefficient in coefficients:
        total = f"({total} * {argument} + {coefficient})"
    return total


def _label_of(best: str, values: Sequence[str], query: Query, model: Model, without: int = -1) -> str:
    """The first class whose value equals ``best``."""
    pairs = zip(values, map(query.dialect.literal, plain_labels(model.classes)), strict=True)
    return case(best, (pair for at, pair in enumerate(pairs) if at != without))


def _prediction(query: Query, model: Model, evidence: list[str]) -> str:
    """The predicted label. ``evidence`` is the columns of probabilities, or else of scores."""
    rule, dialect = model.rule, query.dialect
    if isinstance(rule, LeastCost):
        sums = [
            joined(" + ", [f"{number(-cost)} * {p}" for cost, p in zip(costs, evidence, strict=True)])
            for costs in rule.costs.T
        ]
        gains = query.numbered("gains", "gain", sums, evidence)
        query.step("choice", {"best": dialect.largest(gains)}, [*evidence, *gains])
        return _label_of("best", gains, query, model)
    if isinstance(rule, Threshold):
        others = [value for at, value in enumerate(evidence) if at != rule.positive]
        query.step("choice", {"best": dialect.largest(others)}, evidence)
        flagged = dialect.literal(plain_labels(model.classes)[rule.positive])
        otherwise = _label_of("best", evidence, query, model, rule.positive)
        return (
            f"CASE WHEN {evidence[rule.positive]} >= {number(rule.value)} THEN {flagged} ELSE {otherwise} END"
        )
    if model.has_probabilities:
        return "likeliest"
    query.step("choice", {"best": dialect.largest(evidence)}, evidence)
    return _label_of("best", evidence, query, model)
