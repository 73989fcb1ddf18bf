"""A small table of figures, such as tests or checks, in each form that a paper or a program wants."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from separatrix.core.errors import InputError
from separatrix.core.text_table import TextTable


@dataclass(frozen=True, repr=False)
class ResultTable:
    """It prints as text, and as a table in notebooks. ``table[name]`` is the row of that term or measure.

    >>> ResultTable("Checks", (), ({"term": "age", "vif": 1.25},))["age"]["vif"]
    1.25
    """

    title: str
    notes: tuple[str, ...]
    _rows: tuple[dict[str, Any], ...]

    def to_dicts(self) -> list[dict[str, Any]]:
        """One dict for each row, with None for a figure that does not exist."""
        return [{key: None if value != value else value for key, value in row.items()} for row in self._rows]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.to_dicts())

    def __getitem__(self, name: str) -> dict[str, Any]:
        return {next(iter(row.values())): row for row in self.to_dicts()}[name]

    def to_frame(self, library: str = "polars") -> Any:
        """The rows of ``to_dicts`` as a "polars" or "pandas" data frame."""
        if library not in ("polars", "pandas"):
            raise InputError(f"library must be 'polars' or 'pandas', not {library!r}.")
        if library == "pandas":
            import pandas

            return pandas.DataFrame(self.to_dicts())
        import polars

        return polars.DataFrame(self.to_dicts())

    def to_markdown(self) -> str:
        """A pipe table."""
        return self._table().markdown()

    def to_latex(self) -> str:
        """A ``table`` environment that needs no package."""
        return self._table().latex()

    def to_html(self) -> str:
        """A fragment of HTML."""
        return self._table().html()

    _repr_html_ = to_html

    def __repr__(self) -> str:
        return self._table().text()

    def _table(self) -> TextTable:
        header = [key.replace("_", " ") for key in self._rows[0]] if self._rows else ["term"]
        return TextTable(header, [list(row.values()) for row in self.to_dicts()], 1, self.notes, self.title)
