"""``separatrix glm``."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import typer

from separatrix.cli.coefficient_table import TableFlags, show_coefficients
from separatrix.cli.console import complain, working
from separatrix.cli.files import paths_of, require_model_file, require_writable
from separatrix.cli.options import DataFile, ReadingFlags, flag
from separatrix.core.errors import InputError

_model = partial(flag, panel="Model")
_design = partial(flag, panel="Rows and standard errors")
_Column = str | None


@dataclass(frozen=True, kw_only=True)
class GlmFlags:
    """Each sets the argument of ``sx.glm`` that has its name."""

    link: Annotated[
        Literal["logit", "probit", "cloglog"], _model("--link", "logit (default), probit or cloglog.", "NAME")
    ] = "logit"
    baseline: Annotated[
        list[str] | None, _model("--baseline", "A reference level. Repeat it for more.", "COLUMN=LEVEL")
    ] = None
    categorical: Annotated[
        list[str] | None, _model("--categorical", "Read these as levels, as C() does.", "A,B")
    ] = None
    trials: Annotated[_Column, _model("--trials", "The outcome counts successes out of these.", "COLUMN")] = (
        None
    )
    order: Annotated[
        list[str] | None, _model("--order", "An ordinal outcome's classes, from the lowest.", "A,B,C")
    ] = None
    matched: Annotated[
        _Column, _model("--matched", "Matched sets, for the conditional likelihood.", "COLUMN")
    ] = None
    firth: Annotated[bool, _model("--firth", "Firth's estimates, finite even under separation.")] = False
    max_iter: Annotated[int | None, _model("--max-iter", "The most iterations to take.", "COUNT")] = None
    weights: Annotated[
        _Column, _design("--weights --weight", "How many times each row occurred.", "COLUMN")
    ] = None
    sampling_weights: Annotated[_Column, _design("--sampling-weights", "A survey's weights.", "COLUMN")] = (
        None
    )
    strata: Annotated[_Column, _design("--strata", "A survey's strata.", "COLUMN")] = None
    cluster: Annotated[
        list[str] | None,
        _design("--cluster", "One or two columns of groups that are not independent.", "A,B"),
    ] = None
    cov: Annotated[str | None, _design("--cov", "Sandwich errors: HC0, HC1, HC2 or HC3.", "NAME")] = None
    interval: Annotated[
        Literal["wald", "profile"] | None,
        _design("--interval", "wald, or profile (the default with --firth).", "KIND"),
    ] = None

    def arguments(self) -> dict[str, Any]:
        """As the learner takes them."""
        lists = {name: _listed(getattr(self, name)) for name in ("categorical", "order", "cluster")}
        pairs = [pair.partition("=") for pair in self.baseline or ()]
        if odd := [column for column, _, level in pairs if not level]:
            raise InputError(f"--baseline {odd[0]!r} must be COLUMN=LEVEL, such as race=white.")
        return (
            vars(self)
            | lists
            | {"baseline": {column.strip(): level.strip() for column, _, level in pairs} or None}
        )


def _listed(given: list[str] | None) -> list[str] | None:
    """One value is cut at its commas. Names that hold commas are given by repeating the flag."""
    return [name.strip() for name in (given[0].split(",") if len(given) == 1 else given)] if given else None


def glm(
    file: DataFile,
    formula: Annotated[
        str, typer.Argument(metavar="FORMULA", help="In quotes, such as 'low ~ age * smoke + race'.")
    ],
    *,
    output: Annotated[str | None, flag("--output -o", "Save the model here.", "FILE")] = None,
    drop1: Annotated[bool, flag("--drop1", "Also test each term that no interaction contains.")] = False,
    checks: Annotated[
        bool, flag("--checks", "Also give variance inflation, calibration, optimism and influential rows.")
    ] = False,
    resamples: Annotated[
        int | None, flag("--resamples", "Of the bootstrap in --checks. Default: 200; 0 skips it.", "COUNT")
    ] = None,
    residuals: Annotated[
        str | None, flag("--residuals", "Write each row's residuals, leverage and influence here.", "FILE")
    ] = None,
    showing: TableFlags,
    settings: GlmFlags,
    reading: ReadingFlags,
) -> None:
    """Fit a formula to the complete rows of a file, without a penalty, and print its table."""
    from separatrix.cli.formula_checks import checks_of, write_residuals
    from separatrix.learners.glm import GlmLearner, drop_each, fit_file, reprofiled
    from separatrix.model.file import save_model
    from separatrix.training.problem import one_shot

    if output is not None:
        require_model_file(output, file)
    if residuals is not None:
        require_writable(residuals, file)
        if residuals in ("-", output):
            raise InputError("--residuals needs a file of its own. Name one, such as residuals.csv.")
    if resamples is not None and (resamples < 0 or not checks):
        raise InputError("--resamples is for the bootstrap of --checks. Give both, with a count from 0.")
    path, *others = paths_of(file)
    if others:
        raise InputError(f"{file} is {len(others) + 1:,} files, but a formula needs one in memory. Name one.")
    learner = GlmLearner(formula=formula, **settings.arguments())
    with one_shot(), working("Fitting"):
        model, study, rows = fit_file(learner, path, reading.options())
        shown = reprofiled(model, study, showing.level)
        tables: dict[str, Any] = {"drop1": drop_each(model, study) if drop1 else None}
        if checks:
            tables |= checks_of(model, study, rows.lines, 200 if resamples is None else resamples)
        if residuals is not None:
            write_residuals(model, study, rows.lines, residuals)
    if output is not None:
        save_model(model, output)
    show_coefficients(shown, showing, tables, file=file, output=output)
    if output is not None and not showing.as_json:
        complain("notice", f"Saved the model to {output}.")
