"""What differs between databases. sqlglot spells names, text, types and functions.

It cannot know how a database reads a cell, compares text or unpacks JSON, nor its limits: those are here.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import sqlglot
from sqlglot import exp

from separatrix.exports.values import refusal

# Characters whose meaning between quotes depends on a setting, or on the program that sends the query.
_UNSAFE = re.compile(r"([\x00-\x1f\\]|\$(?=[${(]))")


@dataclass(frozen=True)
class Names:
    """What a database takes as a column's name. Those that ``fold`` makes equal are one name to it."""

    fold: Callable[[str], object] = str.casefold
    longest: float = float("inf")
    size: Callable[[str], int] = len
    banned: str = r"\0"


@dataclass(frozen=True)
class Dialect:
    """In the templates, ``{0}`` is a column.

    ``readers`` give a unit's cell as a float, with times in microseconds: NULL if it is missing, and huge if
    it is unreadable. ``text`` is a cell as text that equals only the same characters followed by ``suffix``.
    ``typed`` give a cell's value only if its type is a number, date or duration, whatever the column's is.
    ``tokens`` follows ``FROM texts``, to give a ``token`` for each item of the JSON list ``texts.list``.
    ``string`` and ``digest`` give a cell as text and a key for that, where sqlglot's do not serve.
    ``fence`` stops the planner from pasting a step's expressions into every place that uses them.
    """

    title: str
    sqlglot: str
    readers: dict[str, str]
    text: str
    typed: Mapping[str, str]
    tokens: str
    token: str = "token"
    string: str = ""
    digest: str = ""
    suffix: str = ""
    is_nan: str = ""
    float_literal: str = "{0}"
    text_literal: str = "{0}"
    character: str = "CHR({0})"
    has_nul: bool = False
    greatest: str = "GREATEST"
    truths: tuple[str, str] = ("FALSE", "TRUE")
    table: str = "(VALUES {rows}) AS vocabulary ({names})"
    row: str = "({0})"
    fence: str = ""
    raises_on_underflow: bool = False
    names: Names = field(default_factory=Names)
    max_columns: int = 100_000
    max_steps: float = float("inf")
    max_length: float = float("inf")

    def spelled(self, template: str) -> str:
        """A template in standard SQL, in this dialect."""
        return _translated(template, self.sqlglot)

    def as_text(self, column: str) -> str:
        """A cell of any type as text."""
        return (self.string or self.spelled("CAST({0} AS TEXT)")).format(column)

    def objection(self, names: Sequence[str]) -> str | None:
        """Why these cannot be the columns of one table."""
        rules, seen = self.names, dict[object, str]()
        for name in names:
            if not name:
                return "an empty name"
            if found := re.search(rules.banned, name):
                return f"{'the NUL character' if found[0] == chr(0) else repr(found[0])} in the name {name!r}"
            if rules.size(name) > rules.longest:
                return f"the name {name!r}, which is longer than its limit of {rules.longest:,}"
            if (other := seen.setdefault(rules.fold(name), name)) != name:
                return f"both {other!r} and {name!r}, as it ignores the case of column names"
        return None

    def name(self, name: str) -> str:
        """A quoted identifier."""
        return _writer(self.sqlglot)(exp.to_identifier(name, quoted=True))

    def literal(self, value: bool | int | float | str) -> str:
        """A constant of the same type. A float's exponent keeps it from being an integer or a decimal."""
        if isinstance(value, int):
            return self.truths[value] if isinstance(value, bool) else str(value)
        if isinstance(value, float):
            digits = repr(0.0 if abs(value) < 1e-307 else float(value))  # some refuse subnormal numbers
            return (
                "NULL" if digits == "nan" else self.float_literal.format(digits + "e0" * ("e" not in digits))
            )
        if "\0" in value and not self.has_nul:
            raise refusal(self.title, f"the NUL character in {value!r}", "Remove it and fit again.")
        return self._joined(_UNSAFE.split(value), 0)

    def _joined(self, pieces: list[str], first: int) -> str:
        """Pieces of text, with an unsafe character at every odd position counted from ``first``."""
        if half := len(pieces) // 2:
            halves = self._joined(pieces[:half], first), self._joined(pieces[half:], first + half)
            return f"({self.spelled('{0} || {1}').format(*halves)})"
        if first % 2:
            return self.character.format(ord(pieces[0]))
        return self.text_literal.format(_writer(self.sqlglot)(exp.Literal.string(pieces[0])))


@cache
def _writer(dialect: str) -> Callable[[exp.Expression], str]:
    generator = sqlglot.Dialect.get_or_raise(dialect).generator()
    return lambda expression: generator.generate(expression, copy=False)


@cache
def _translated(template: str, dialect: str) -> str:
    (text,) = sqlglot.transpile(template.format("slot0", "slot1"), write=dialect)
    return re.sub(r"slot(\d)", r"{\1}", text)


def _ascii_lower(name: str) -> bytes:
    return name.encode().lower()


_NAN = "CAST('NaN' AS DOUBLE PRECISION)"
_TRUTH = "WHEN lower({0}) IN ('true', 'yes') THEN 1e0 WHEN lower({0}) IN ('false', 'no') THEN 0e0"

_DUCKDB_NUMBER = f"nullif(CAST({{0}} AS DOUBLE), {_NAN})"
_DUCKDB_TIME = "CASE WHEN {0} IS NOT NULL THEN coalesce(CAST(epoch_us({0}) AS DOUBLE), 1e308) END"
_DUCKDB = Dialect(
    "DuckDB",
    "duckdb",
    readers={"number": _DUCKDB_NUMBER, "date": _DUCKDB_TIME, "duration": _DUCKDB_TIME},
    text='CAST({0} AS TEXT) COLLATE "binary"',
    typed={
        "number": "CASE WHEN typeof({0}) <> 'VARCHAR' THEN TRY_CAST(CAST({0} AS TEXT) AS DOUBLE) END",
        "date": "CASE WHEN typeof({0}) = 'TIMESTAMP WITH TIME ZONE' "
        "THEN epoch_us(TRY_CAST({0} AS TIMESTAMPTZ)) END",
        "duration": "CASE WHEN typeof({0}) IN ('INTERVAL', 'TIME') "
        "THEN epoch_us(TRY_CAST(CAST({0} AS TEXT) AS INTERVAL)) END",
    },
    tokens=", unnest(from_json_strict(texts.list, '[\"VARCHAR\"]')) AS items (token)",
    is_nan="isnan({0})",
    has_nul=True,
    names=Names(_ascii_lower),
)

# Only through text can any of its types become any other. JSON's is the same under every DateStyle.
_POSTGRES_NUMBER = (
    "CASE WHEN pg_typeof({0}) = 'boolean'::regtype THEN {0}::text::boolean::int "
    "ELSE nullif({0}::text::float8, 'NaN') END"
)
_POSTGRES_TIME = "(extract(epoch FROM {0}) * 1000000)::float8"
_POSTGRES = Dialect(
    "PostgreSQL",
    "postgres",
    readers={
        "number": _POSTGRES_NUMBER,
        "boolean": "CASE WHEN lower({0}::text) IN ('true', 't', 'yes', 'y', 'on') THEN 1 "
        "WHEN lower({0}::text) IN ('false', 'f', 'no', 'n', 'off') THEN 0 "
        "ELSE nullif({0}::text::float8, 'NaN') END",
        "date": _POSTGRES_TIME,
        "duration": _POSTGRES_TIME,
    },
    text='{0}::text COLLATE "C"',
    typed={
        "number": "CASE WHEN pg_typeof({0}) IN ('numeric'::regtype, 'real', 'float8') "
        "THEN {0}::text::float8 END",
        "date": "extract(epoch FROM CASE WHEN pg_typeof({0}) = 'timestamptz'::regtype "
        "THEN (to_json({0}) #>> ARRAY[]::text[])::timestamptz AT TIME ZONE 'UTC' "
        "WHEN pg_typeof({0}) IN ('timestamp'::regtype, 'date') "
        "THEN (to_json({0}) #>> ARRAY[]::text[])::timestamp END) * 1000000",
        "duration": "CASE WHEN pg_typeof({0}) IN ('interval'::regtype, 'time') "
        "THEN extract(epoch FROM {0}::text::interval) * 1000000 END",
    },
    tokens=", json_array_elements_text(texts.list::json) AS items (token)",
    digest="sha256(convert_to({0}, 'UTF8'))",
    is_nan="{0} = 'NaN'",
    float_literal="{0}::float8",
    fence=" OFFSET 0",
    raises_on_underflow=True,
    names=Names(str, 63, lambda name: len(name.encode())),
    max_columns=1600,
)

# SQLite casts any text to a number, mostly 0, so text is taken only if it is wholly a numeral.
_SQLITE_NUMBER = "WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) WHEN trim({0}) <> '' THEN 1e308 END"
# Its date functions round to milliseconds and know one form of offset, so those parts are read apart.
_ZONE = "ltrim(substr({0}, 12), '0123456789:.')"
_OFFSET = f"replace(trim({_ZONE}), ':', '')"
_LOCAL = f"substr({{0}}, 1, length({{0}}) - length({_ZONE}))"
_SQLITE_TIME = (
    f"CASE WHEN {{0}} GLOB '[0-9][0-9][0-9][0-9]-*' THEN (strftime('%s', substr({_LOCAL}, 1, 19)) "
    f"- CASE WHEN upper({_OFFSET}) IN ('', 'Z', 'UTC') THEN 0 "
    f"WHEN {_OFFSET} GLOB '[+-][0-9][0-9]*' AND ltrim({_OFFSET}, '+-0123456789') = '' "
    f"THEN (substr({_OFFSET}, 1, 1) || 1) * (substr({_OFFSET}, 2, 2) * 3600 + substr({_OFFSET}, 4, 2) * 60 "
    f"+ substr({_OFFSET}, 6, 2)) END) * 1e6 + round(substr({_LOCAL}, 20) * 1e6) END"
)
_SQLITE = Dialect(
    "SQLite",
    "sqlite",
    readers={
        "number": f"CASE {_SQLITE_NUMBER}",
        "boolean": f"CASE {_TRUTH} {_SQLITE_NUMBER}",
        "date": f"CASE WHEN trim({{0}}) <> '' THEN coalesce({_SQLITE_TIME}, 1e308) END",
    },
    text="CAST({0} AS TEXT) COLLATE BINARY",
    typed={"number": "CASE WHEN typeof({0}) = 'real' THEN {0} END", "date": _SQLITE_TIME},
    tokens=", json_each(texts.list) AS items",
    token="items.value",
    digest="CAST({0} AS BLOB)",
    character="char({0})",
    has_nul=True,
    greatest="max",
    table="(VALUES {rows}) AS vocabulary",
    fence=" LIMIT -1 OFFSET 0",
    names=Names(_ascii_lower),
    max_columns=2000,
)

# MySQL too casts any text to a number. Its numbers, and not its text, have the collation "binary".
_MYSQL_NUMBER = (
    "WHEN collation({0}) = 'binary' OR CONVERT({0} USING utf8mb4) "
    "REGEXP '^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)? *$' THEN CAST({0} AS DOUBLE) "
    "WHEN trim({0}) <> '' THEN 1e308 END"
)
_MYSQL_TIME = "timestampdiff(MICROSECOND, '1970-01-01', {0})"
_MYSQL = Dialect(
    "MySQL",
    "mysql",
    readers={
        "number": f"CASE {_MYSQL_NUMBER}",
        "boolean": f"CASE {_TRUTH} {_MYSQL_NUMBER}",
        "date": f"CASE WHEN {{0}} IS NOT NULL THEN coalesce(CAST({_MYSQL_TIME} AS DOUBLE), 1e308) END",
    },
    text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_0900_bin",
    typed={
        "number": "CASE WHEN json_type(json_extract(json_array({0}), '$[0]')) IN ('DOUBLE', 'DECIMAL') "
        "THEN CAST(CONVERT({0} USING utf8mb4) AS DOUBLE) END",
        "date": "CASE WHEN json_type(json_extract(json_array({0}), '$[0]')) IN ('DATETIME', 'TIMESTAMP') "
        f"THEN {_MYSQL_TIME} END",
        "duration": "CASE WHEN json_type(json_extract(json_array({0}), '$[0]')) = 'TIME' "
        "THEN time_to_sec({0}) * 1000000 + microsecond({0}) END",
    },
    tokens=", JSON_TABLE(texts.list, '$[*]' "
    "COLUMNS (token LONGTEXT CHARACTER SET utf8mb4 PATH '$')) AS items",
    string="CONVERT({0} USING utf8mb4)",
    digest="CAST(sha2({0}, 256) AS BINARY(64))",
    text_literal="_utf8mb4{0}",
    character="CHAR({0} USING utf8mb4)",
    has_nul=True,
    row="ROW({0})",
    fence=" LIMIT 18446744073709551615",
    names=Names(longest=64, banned="[\0\U00010000-\U0010ffff]| $|^ "),
    max_columns=1017,
    max_steps=60,
)

# Without a zone a time is in UTC, whatever the session's zone is.
_SPARK_TIME = (
    "CASE WHEN typeof({0}) = 'timestamp' THEN unix_micros(TRY_CAST({0} AS TIMESTAMP)) ELSE unix_micros("
    "CAST(CAST(TRY_CAST(CAST({0} AS STRING) AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP)) END"
)
_SPARK_DURATION = "CAST(CAST({0} AS INTERVAL SECOND) AS DECIMAL(24, 6)) * 1000000"
_SPARK = Dialect(
    "Spark SQL",
    "spark",
    readers={
        "number": "CASE WHEN {0} IS NOT NULL THEN nanvl(coalesce(TRY_CAST({0} AS DOUBLE), 1e308), NULL) END",
        "date": f"CASE WHEN {{0}} IS NOT NULL THEN coalesce(CAST({_SPARK_TIME} AS DOUBLE), 1e308) END",
        "duration": f"CAST({_SPARK_DURATION} AS DOUBLE)",
    },
    text="CAST(CAST(CAST({0} AS STRING) AS BINARY) AS STRING)",
    typed={
        "number": "CASE WHEN typeof({0}) NOT LIKE 'string%' THEN TRY_CAST(CAST({0} AS STRING) AS DOUBLE) END",
        "date": f"CASE WHEN typeof({{0}}) LIKE 'timestamp%' THEN {_SPARK_TIME} END",
        "duration": f"CASE WHEN typeof({{0}}) LIKE 'interval%' THEN {_SPARK_DURATION} END",
    },
    tokens=" LATERAL VIEW explode("
    "from_json(texts.list, 'array<string>', map('mode', 'FAILFAST'))) items AS token",
    is_nan="isnan({0})",
    has_nul=True,
    names=Names(banned=r"\0|\$\{"),
)

_BIGQUERY = Dialect(
    "BigQuery",
    "bigquery",
    readers={
        "number": "IF(IS_NAN(CAST({0} AS FLOAT64)), NULL, CAST({0} AS FLOAT64))",
        "boolean": "CASE CAST({0} AS STRING) WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 WHEN 'nan' THEN NULL "
        "ELSE CAST(CAST({0} AS STRING) AS FLOAT64) END",
        "date": "CAST(UNIX_MICROS(CAST({0} AS TIMESTAMP)) AS FLOAT64)",
    },
    text="COLLATE(CAST({0} AS STRING), '')",
    typed={
        "number": "IF(TYPEOF({0}) = 'STRING', NULL, SAFE_CAST(CAST({0} AS STRING) AS FLOAT64))",
        "date": "IF(TYPEOF({0}) = 'STRING', NULL, UNIX_MICROS(SAFE_CAST(CAST({0} AS STRING) AS TIMESTAMP)))",
    },
    tokens=", UNNEST(JSON_VALUE_ARRAY(PARSE_JSON(texts.list))) AS token",
    is_nan="IS_NAN({0})",
    table="UNNEST(ARRAY<STRUCT<{types}>>[{rows}]) AS vocabulary",
    names=Names(longest=300, banned=r"""[\0-\x1f!"$()*,./;?@\[\\\]^`{}~]"""),
    max_columns=10_000,
    max_length=1_024_000,
)

_SNOWFLAKE = Dialect(
    "Snowflake",
    "snowflake",
    readers={
        "number": "NULLIF({0}::FLOAT, 'NaN'::FLOAT)",
        "boolean": f"CASE {_TRUTH} ELSE NULLIF({{0}}::VARCHAR::FLOAT, 'NaN'::FLOAT) END",
        "date": "DATE_PART(EPOCH_MICROSECOND, {0})::FLOAT",
    },
    text="COLLATE({0}::VARCHAR, 'utf8')",
    typed={
        "number": "CASE WHEN TYPEOF(TO_VARIANT({0})) IN ('DOUBLE', 'DECIMAL') "
        "THEN TO_VARIANT({0})::FLOAT END",
        "date": "CASE WHEN TYPEOF(TO_VARIANT({0})) IN ('TIMESTAMP_TZ', 'TIMESTAMP_LTZ') "
        "THEN DATE_PART(EPOCH_MICROSECOND, TO_VARIANT({0})::TIMESTAMP_TZ) "
        "WHEN TYPEOF(TO_VARIANT({0})) IN ('TIMESTAMP_NTZ', 'DATE') "
        "THEN DATE_PART(EPOCH_MICROSECOND, TO_VARIANT({0})::TIMESTAMP_NTZ) END",
    },
    tokens=", LATERAL FLATTEN(INPUT => PARSE_JSON(texts.list)) AS items",
    token="items.value",
    is_nan="{0} = 'NaN'::FLOAT",
    float_literal="{0}::FLOAT",
    names=Names(str, 255),
)

# Every collation of SQL Server ignores trailing spaces, so a stop is put after them.
_SQL_SERVER_TIME = "DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIMEOFFSET), {0})"
_SQL_SERVER = Dialect(
    "SQL Server",
    "tsql",
    readers={
        "number": "CAST({0} AS FLOAT)",
        "date": f"CAST({_SQL_SERVER_TIME.format('CAST({0} AS DATETIMEOFFSET)')} AS FLOAT)",
    },
    text="(CAST({0} AS NVARCHAR(MAX)) + N'.') COLLATE Latin1_General_100_BIN2",
    suffix=".",
    typed={
        "number": "CASE WHEN CAST({0} AS NVARCHAR(MAX)) NOT LIKE N'0[0-9]%' "
        "AND CAST({0} AS NVARCHAR(MAX)) <> N'' THEN TRY_CAST({0} AS FLOAT) END",
        "date": _SQL_SERVER_TIME.format("TRY_CAST({0} AS DATETIMEOFFSET)"),
        "duration": "DATEDIFF_BIG(MICROSECOND, CAST('00:00' AS TIME), TRY_CAST({0} AS TIME))",
    },
    tokens=" CROSS APPLY OPENJSON(texts.list) AS items",
    token="items.value",
    string="CAST({0} AS NVARCHAR(MAX))",
    text_literal="N{0}",
    character="NCHAR({0})",
    truths=("CAST(0 AS BIT)", "CAST(1 AS BIT)"),
    names=Names(
        longest=128, size=lambda name: len(name.encode("utf-16-le")) // 2, banned=r"[\0\r\n]|\$\(| $"
    ),
    max_columns=4096,
)

DIALECTS = {
    "duckdb": _DUCKDB,
    "postgresql": _POSTGRES,
    "sqlite": _SQLITE,
    "mysql": _MYSQL,
    "spark": _SPARK,
    "bigquery": _BIGQUERY,
    "snowflake": _SNOWFLAKE,
    "sqlserver": _SQL_SERVER,
}
