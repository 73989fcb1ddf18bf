"""Writing SQL: how each database spells names, values and the reading of a cell, and a query in steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from separatrix.exports.plan import refusal

# SQLite allows 127 arguments and expressions 1,000 deep, and a chain of sums is as deep as it is long.
_GROUP = 50


@dataclass(frozen=True)
class Dialect:
    """In the templates, ``{0}`` is a column.

    ``readers`` give a unit's cell as a float: NULL if it is missing, and infinite if it is unreadable.
    ``level_text`` is a cell's text, and ``level_number`` its value if its type is numeric.
    ``fence`` stops the planner from pasting a step's expressions into every place that uses them.
    """

    title: str
    readers: Mapping[str, str]
    level_text: str
    level_number: str
    nan: str | None
    nul: str | None
    greatest: str
    fence: str
    max_columns: int
    ignores_case: bool = True
    has_escapes: bool = False

    def name(self, name: str) -> str:
        """A quoted identifier."""
        if not name or "\0" in name:
            raise refusal(self.title, f"the name {name!r}", "Use one that is not empty and has no NUL.")
        return '"' + name.replace('"', '""') + '"'

    def literal(self, value: bool | int | float | str) -> str:
        """A constant of the same type."""
        if isinstance(value, int):
            return str(value).upper()
        if isinstance(value, float):
            return number(value)
        if "\0" in value:
            if self.nul is None:
                raise refusal(self.title, f"the NUL character in {value!r}", "Remove it and fit again.")
            return joined(
                " || ", [p for text in value.split("\0") for p in (self.nul, self.literal(text))][1:]
            )
        quoted = "'" + value.replace("'", "''") + "'"
        # An escape string means the same whatever standard_conforming_strings is set to.
        return "E" + quoted.replace("\\", "\\\\") if self.has_escapes and "\\" in value else quoted

    def largest(self, values: Sequence[str]) -> str:
        """The largest of values that are all NULL or all numbers."""
        while len(values) > 1:
            values = [f"{self.greatest}({', '.join(g)})" if len(g) > 1 else g[0] for g in _groups(values)]
        return values[0]


def number(value: float) -> str:
    """A float with all its digits. The exponent keeps it from being read as an integer or a decimal."""
    text = repr(float(value))
    return "NULL" if text == "nan" else text if "e" in text else f"{text}e0"


def case(subject: str, branches: Iterable[tuple[object, object]], otherwise: object = None) -> str:
    """The result of the first branch whose value equals ``subject``."""
    whens = " ".join(f"WHEN {value} THEN {result}" for value, result in branches)
    if not whens:
        return str(otherwise)
    return f"CASE {subject} {whens}{'' if otherwise is None else f' ELSE {otherwise}'} END"


def minus(value: str, amount: float) -> str:
    """``value − amount``, written as people would."""
    return f"{value} {'-' if amount > 0 else '+'} {number(abs(amount))}" if amount else value


def joined(operator: str, parts: Sequence[str]) -> str:
    """``parts`` around an associative operator, bracketed into a shallow tree."""
    while len(parts) > _GROUP:
        parts = [f"({operator.join(group)})" for group in _groups(parts)]
    return operator.join(parts)


def _groups(parts: Sequence[str]) -> list[Sequence[str]]:
    return [parts[start : start + _GROUP] for start in range(0, len(parts), _GROUP)]


# SQLite casts any text to a number, mostly 0, so text is taken only if it is wholly a numeral.
_SQLITE_NUMBER = (
    "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) WHEN trim({0}) <> '' THEN 9e999 END"
)
_SQLITE_BOOLEAN = (
    "CASE WHEN lower({0}) IN ('true', 'yes') THEN 1e0 WHEN lower({0}) IN ('false', 'no') THEN 0e0 "
    + _SQLITE_NUMBER.removeprefix("CASE ")
)
# Its date functions round to milliseconds, so the fraction of a second is cut out and read apart.
_SQLITE_DATE = (
    "CASE WHEN {0} GLOB '[0-9][0-9][0-9][0-9]-*' THEN coalesce(CASE substr({0}, 20, 1) WHEN '.' THEN "
    "strftime('%s', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789')) "
    "+ CAST(substr({0}, 20) AS REAL) ELSE strftime('%s', {0}) END / 86400e0, 9e999) "
    "WHEN trim({0}) <> '' THEN 9e999 END"
)
_NAN = "CAST('NaN' AS DOUBLE PRECISION)"
_NUMBER = f"nullif(CAST({{0}} AS DOUBLE PRECISION), {_NAN})"
_DUCKDB_DAYS = "CASE WHEN {0} IS NOT NULL THEN coalesce(epoch({0}) / 86400e0, 1e308) END"
_POSTGRES_DAYS = "CAST(extract(epoch FROM {0}) AS DOUBLE PRECISION) / 86400e0"

DIALECTS = {
    "duckdb": Dialect(
        title="DuckDB",
        readers={"number": _NUMBER, "boolean": _NUMBER, "date": _DUCKDB_DAYS, "duration": _DUCKDB_DAYS},
        level_text="CAST({0} AS TEXT)",
        level_number="CASE WHEN typeof({0}) <> 'VARCHAR' THEN TRY_CAST(CAST({0} AS TEXT) AS DOUBLE) END",
        nan=_NAN,
        nul="chr(0)",
        greatest="greatest",
        fence="",
        max_columns=100_000,
    ),
    "postgresql": Dialect(
        title="PostgreSQL",
        readers={
            "number": _NUMBER,
            "boolean": "CAST(CAST(CAST({0} AS BOOLEAN) AS INTEGER) AS DOUBLE PRECISION)",
            "date": _POSTGRES_DAYS,
            "duration": _POSTGRES_DAYS,
        },
        level_text="CAST({0} AS TEXT)",
        level_number="CASE WHEN CAST(pg_typeof({0}) AS TEXT) IN ('numeric', 'real', 'double precision') "
        "THEN CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION) END",
        nan=_NAN,
        nul=None,
        greatest="greatest",
        fence=" OFFSET 0",
        max_columns=1664,
        ignores_case=False,
        has_escapes=True,
    ),
    "sqlite": Dialect(
        title="SQLite",
        readers={"number": _SQLITE_NUMBER, "boolean": _SQLITE_BOOLEAN, "date": _SQLITE_DATE},
        level_text="CAST({0} AS TEXT) COLLATE BINARY",
        level_number="CASE WHEN typeof({0}) = 'real' THEN {0} END",
        nan=None,
        nul="char(0)",
        greatest="max",
        fence=" LIMIT -1 OFFSET 0",
        max_columns=2000,
    ),
}


class Query:
    """A chain of named steps, each of which selects from the one before.

    Users' names appear only in the first step and the last, so they cannot clash with ours.
    """

    def __init__(self, dialect: Dialect, table: Sequence[str], keep: Sequence[str]) -> None:
        self.dialect, self._keep = dialect, keep
        self._from = ".".join(map(dialect.name, table)) + " AS source"
        self._prefix = "step_" if table[-1].lower().startswith("sx_") else "sx_"
        self._kept = [self.column(name) for name in keep]
        self._steps: list[str] = []

    def column(self, name: str) -> str:
        """A column of the table. Unqualified, SQLite would read a name that it lacks as a string."""
        return f"source.{self.dialect.name(name)}"

    def step(self, title: str, columns: dict[str, str], carry: Sequence[str] = ()) -> list[str]:
        """Compute named ``columns``, pass on the earlier ones in ``carry``, and return the new names."""
        kept = [f"keep{at}" for at in range(len(self._keep))]
        passed = dict(zip(kept, self._kept, strict=True)) | {name: name for name in carry}
        items = [
            name if name == value else f"{value} AS {name}" for name, value in (passed | columns).items()
        ]
        name = self._prefix + title
        self._steps.append(f"{name} AS (\n{self._select(items)}{self.dialect.fence}\n)")
        self._from, self._kept = name, kept
        return list(columns)

    def numbered(self, title: str, stem: str, values: Sequence[str], carry: Sequence[str] = ()) -> list[str]:
        """A step whose columns are called ``stem`` and a number."""
        return self.step(title, {f"{stem}{at}": value for at, value in enumerate(values)}, carry)

    def finished(self, outputs: Sequence[tuple[str, str]]) -> str:
        """The whole statement, giving the kept columns and then these names and values."""
        pairs = [*zip(self._keep, self._kept, strict=True), *outputs]
        items = [f"{value} AS {self.dialect.name(name)}" for name, value in pairs]
        return "WITH " + ",\n".join(self._steps) + f"\n{self._select(items)}\n"

    def _select(self, items: list[str]) -> str:
        if len(items) > (most := self.dialect.max_columns):
            feature = f"a step of {len(items):,} columns (its limit is {most:,})"
            raise refusal(self.dialect.title, feature, "Fit fewer columns or classes, or export to ONNX.")
        return "  SELECT\n    " + ",\n    ".join(items) + f"\n  FROM {self._from}"
