"""The parts of a report, put into the page."""

from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from separatrix.cli.description import innermost, is_penalised
from separatrix.cli.report import tables, verdict
from separatrix.cli.report.pictures import effect_pictures, gallery
from separatrix.cli.report.subject import Subject
from separatrix.cli.report.tables import coefficients
from separatrix.cli.wording import FileTerms
from separatrix.core import __version__
from separatrix.core.errors import InputError
from separatrix.core.spelling import listing
from separatrix.core.text_table import printable
from separatrix.encoding import EncodingOptions
from separatrix.evaluation.text import lift_table
from separatrix.separation.findings import examine
from separatrix.training.problem import one_shot

_MOST_TERMS_CHECKED = 500


class Report(NamedTuple):
    """The page, and for ``--json``, its verdict and the kinds of picture in it."""

    html: str
    verdict: list[verdict.Point]
    pictures: list[str]


def build_report(subject: Subject, notices: list[str], *, check: bool = True) -> Report:
    """``notices`` say what was assumed while reading the file."""
    model, figures = subject.model, {} if subject.concordance else subject.evaluation.to_dict()
    points = [
        *verdict.on_drift(subject.drift),
        verdict.within_sets(*subject.concordance)
        if subject.concordance
        else verdict.against_baseline(figures),
        verdict.on_the_rows(subject.file.is_training_data),
        verdict.on_the_fit(model),
        _checked(subject) if check else verdict.Point("plain", "The file was not checked."),
    ]
    pictures, omitted = gallery(subject)
    effects = effect_pictures(model)
    html = _template().render(
        effects=effects,
        subject=subject,
        points=points,
        overall=figures and tables.overall(figures),
        by_class=figures and tables.by_class(figures),
        lift=figures and lift_table(figures),
        drift=None if subject.file.is_training_data else subject.drift,
        pictures=pictures,
        omitted=omitted,
        coefficients=coefficients(subject),
        columns=tables.columns(subject),
        notices=[notice.replace(subject.origin.name, subject.name) for notice in notices],
        about=tables.about(subject),
        version=__version__,
    )
    return Report(html, points, [picture.kind for picture in pictures + effects[:1]])


def _checked(subject: Subject) -> verdict.Point:
    """Check the columns as the model reads them. Words nearly always separate, and proving it is slow."""
    encoding = subject.model.encoding
    texts = [column for column in encoding.columns or () if column.holds == "text"]
    names = [column.name for column in texts]
    terms = encoding.width - sum(column.width for column in texts)
    if subject.model.additive is not None:  # the check is of the plain columns, not of curves and pairs
        terms = sum(len(getattr(column, "levels", ())) or 1 for column in encoding.source_columns)
    if not 0 < terms <= _MOST_TERMS_CHECKED:
        why = f"{terms:,} terms are slow to check" if terms else "A report does not check text"
        return verdict.Point("plain", "The file was not checked.", f"{why}. Run separatrix check for that.")
    levels = tuple(column.name for column in encoding.columns or () if column.holds == "categorical")
    X = subject.X.drop(names) if names else subject.X
    options, word = (
        EncodingOptions("indicate", levels),
        FileTerms(subject.place, subject.file.target, subject.file.weight).word,
    )
    try:
        with one_shot():
            findings = examine(X, subject.y, subject.weights, options, columns=encoding.columns).findings
    except InputError as error:
        return verdict.Point("plain", "The file could not be checked.", word(error.message))
    worded = [replace(finding, message=word(finding.message)) for finding in findings]
    point = verdict.on_the_data(worded, is_penalised=is_penalised(innermost(subject.model)[1]))
    aside = f" The text in {listing(names)} was not checked." if names else ""
    return point._replace(grounds=(point.grounds + aside).strip())


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    return environment.from_string(files(__package__).joinpath("page.html.j2").read_text("utf-8"))
