"""A file as the data of a formula: only its columns are read, and messages name the file's lines."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from separatrix.core.errors import InputError
from separatrix.core.messages import Row
from separatrix.core.spelling import fold
from separatrix.encoding.formula import Name
from separatrix.encoding.formula.expression import sources_of
from separatrix.model.model import Model
from separatrix.tables import Fingerprint, ReadOptions, Table, load_table
from separatrix.training.formula.binding import CONSTANTS
from separatrix.training.formula.syntax import Syntax
from separatrix.training.rows import feature_frame
from separatrix.training.study import Roles


@dataclass(frozen=True)
class StudyFile:
    """The table, with its columns spelled as the formula has them."""

    table: Table
    options: ReadOptions

    @classmethod
    def of(
        cls, path: str | os.PathLike[str], syntax: Syntax, roles: Roles, options: ReadOptions | None = None
    ) -> "StudyFile":
        """Read what a new fit needs."""
        options = replace(options or ReadOptions(), categorical=roles.named("categorical"))
        tree = syntax.response.tree
        target = tree.column if isinstance(tree, Name) and roles.trials is None else None
        names = [*syntax.columns, *roles.columns, *roles.named("categorical")]
        wanted = [name for name in names if name not in CONSTANTS]
        optional = [name for name in names if name in CONSTANTS]

        def read(options: ReadOptions) -> Table:
            return load_table(
                path, options, target=target, columns=None if syntax.has_dot else wanted, optional=optional
            )

        table = read(options)
        if table.sparse is not None:
            raise InputError(f"{table.origin.name} is LIBSVM text, and a formula needs named columns.")
        # A table should say smoke=yes, as the file does. Only a file that stays put can be read again.
        answers = [
            form.name for form in table.formats if form.kind == "boolean" and form.name != table.target
        ]
        if answers and os.path.isfile(path):
            words = load_table(path, replace(options, categorical=answers), columns=answers)
            table = _with_words(table, words)
        return cls(_respelled(table, names), options)

    @classmethod
    def for_model(cls, path: str | os.PathLike[str], model: Model, more: Sequence[str] = ()) -> "StudyFile":
        """Read a model's columns as its own file was read, and its outcome and design if they are there."""
        formula = model.encoding.formula
        assert formula is not None
        columns, roles, source = model.encoding.column_names or (), Roles.of(model), model.source
        formats = [*source.formats, *filter(None, [source.labels])] if source and source.formats else None
        others = [*sources_of(formula.response, formula.trials), *roles.columns]
        others += [name for name in more if name not in columns]
        words = [column.name for column in model.encoding.source_columns if column.holds == "categorical"]
        options = ReadOptions(categorical=() if formats else words).after(source.reading if source else None)
        target = (
            source.target
            if source and formula.trials is None and isinstance(formula.response, Name)
            else None
        )
        table = load_table(path, options, formats, target=target, columns=columns, optional=others)
        return cls(_respelled(table, [*columns, *others]), options)

    @property
    def X(self) -> pl.DataFrame:
        """The rows."""
        return feature_frame(self.table, self.table.frame.columns, self.options.categorical)

    @contextmanager
    def placing(self) -> Iterator[None]:
        """Within the block, errors name a row by its place in the file."""
        try:
            yield
        except InputError as error:
            words = error.message.reworded(
                lambda f: Row(f.index, self.table.place(f.index)) if isinstance(f, Row) else f
            )
            raise error.saying(words) from None

    def recorded(self, model: Model) -> Model:
        """The model with how the file was read, so that later files are read alike."""
        assert model.source is not None
        names, target = model.encoding.column_names or (), self.table.target
        formats = {form.name: form for form in self.table.formats}
        needed = [*(model.encoding.needed_columns or ()), *filter(None, [target])]
        has_all = self.table.frame.select(
            pl.all_horizontal(pl.lit(True), *(self.table.frame[name].is_not_null() for name in needed))
        )
        complete = self.table.filter(has_all.to_series().to_numpy()) if needed else self.table
        source = replace(
            model.source,
            formats=tuple(formats[name] for name in names),
            labels=formats.get(target or ""),
            fingerprint=Fingerprint().add(complete, names).digest() if names else None,
            reading=self.options.saved(),
        )
        return replace(model, source=source)


def _with_words(table: Table, words: Table) -> Table:
    """With the file's own two words in place of true and false, where it uses no others."""
    for form in words.formats:
        cells, truths = words.frame[form.name], table.frame[form.name]
        if (
            cells.is_null().equals(truths.is_null())
            and {*cells.drop_nulls().unique().str.to_lowercase()} <= {"no", "yes"}
            and cells.n_unique() == truths.n_unique()
        ):
            formats = tuple(form if other.name == form.name else other for other in table.formats)
            table = replace(table, frame=table.frame.with_columns(cells), formats=formats)
    return table


def _respelled(table: Table, names: Sequence[str]) -> Table:
    """The reader forgives case and spacing, and has said so."""
    typed = {fold(name): name for name in names if name not in table.frame.columns and name not in CONSTANTS}
    spelled = {
        name: typed[fold(name)] for name in table.frame.columns if fold(name) in typed and name not in names
    }
    return replace(
        table,
        frame=table.frame.rename(spelled),
        formats=tuple(replace(form, name=spelled.get(form.name, form.name)) for form in table.formats),
        target=spelled.get(table.target or "", table.target),
    )
