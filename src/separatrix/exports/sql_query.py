"""A query built as a chain of named steps, each of which selects from the one before."""

from collections.abc import Sequence

from separatrix.exports.recipe import refusal
from separatrix.exports.sql_dialects import Dialect


class Query:
    """Users' names appear only in the first step and the last, so they cannot clash with ours."""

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
