"""The parts of a report, put into the page."""

import re
from dataclasses import replace
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from separatrix._version import __version__
from separatrix.cli.console import printable
from separatrix.cli.wording import as_flags, in_file
from separatrix.encoding import CategoricalColumn, EncodingOptions, TextColumn
from separatrix.errors import InputError
from separatrix.learners.training import one_shot
from separatrix.report import tables, verdict
from separatrix.report.coefficients import coefficients
from separatrix.report.gallery import gallery
from separatrix.report.subject import Subject
from separatrix.stats.findings import Finding, examine


class Report(NamedTuple):
    """The page, and for ``--json``, its verdict and the kinds of picture in it."""

    html: str
    verdict: list[verdict.Point]
    pictures: list[str]


def build_report(subject: Subject, notices: list[str], *, check: bool = True) -> Report:
    """``notices`` say what was assumed while reading the file."""
    model, figures = subject.model, subject.evaluation.to_dict()
    points = [
        verdict.against_baseline(figures),
        verdict.on_the_rows(subject.file.is_training_data),
        verdict.on_the_fit(model),
        _checked(subject) if check else verdict.Point("plain", "The file was not checked."),
    ]
    pictures, omitted = gallery(subject)
    html = _template().render(
        subject=subject,
        file=PurePath(subject.file.name).name,
        points=points,
        overall=tables.overall(figures),
        by_class=tables.by_class(figures),
        pictures=pictures,
        omitted=map(as_flags, omitted),
        coefficients=coefficients(subject),
        columns=tables.columns(subject),
        notices=notices,
        about=tables.about(subject),
        version=__version__,
    )
    return Report(html, points, [picture.kind for picture in pictures])


def _checked(subject: Subject) -> verdict.Point:
    """Check the columns as the model reads them."""
    encoding = subject.model.encoding
    categorical, text = (
        tuple(column.name for column in encoding.columns or () if isinstance(column, kind))
        for kind in (CategoricalColumn, TextColumn)
    )
    options = EncodingOptions("indicate", categorical, text)
    try:
        with one_shot():
            findings = examine(subject.X, subject.y, subject.weights, options).findings
    except InputError as error:
        return verdict.Point("plain", "The file could not be checked.", _in_file_terms(str(error), subject))
    worded: list[Finding] = [replace(f, message=_in_file_terms(f.message, subject)) for f in findings]
    is_penalised = tables.penalty(subject.model) not in (None, "none", "hard margin", "Firth's")
    return verdict.on_the_data(worded, is_penalised=is_penalised)


def _in_file_terms(message: str, subject: Subject) -> str:
    columns = subject.model.encoding.columns
    if columns and not hasattr(subject.X, "columns"):
        message = re.sub(r"\bx(\d+)\b", lambda match: columns[int(match[1])].name, message)
    return as_flags(in_file(message, subject.place, subject.file.target, subject.file.weight))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    return environment.from_string(files(__package__).joinpath("page.html.j2").read_text("utf-8"))
