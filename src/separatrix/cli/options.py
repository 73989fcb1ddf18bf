"""The arguments and groups of flags that commands share. A parameter typed with a group gets its flags."""

import re
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.learners import LEARNERS

if TYPE_CHECKING:
    from separatrix.tables import ReadOptions


def flag(names: str, help: str, metavar: str | None = None, *, panel: str | None = None) -> Any:
    """An option whose default is told in its help. Spaces part its ``names``."""
    return typer.Option(*names.split(), help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


_reading = partial(flag, panel="Reading (found from the file unless given)")
_column = partial(flag, panel="Columns")
_text = partial(flag, panel="Text")
_model = partial(flag, panel="Model")
_solver = partial(flag, panel="Solver")
_label = partial(flag, panel="Labels")
_decision = partial(flag, panel="Decisions")
_large = partial(flag, panel="Large data")
fold_flag = partial(flag, panel="Cross-validation")

DataFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, Parquet, Excel, JSON Lines, LIBSVM, Stata, SPSS or SAS; - for standard input.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, from fit or from Python.")]
AsJson = Annotated[bool, flag("--json", "Print the result as JSON.")]
TableOutput = Annotated[
    str, flag("--output -o", "A .csv, .tsv, .parquet or .jsonl. Default: stdout.", "FILE")
]
OutputFormat = Annotated[
    str | None, flag("--output-format", "csv, tsv, parquet or jsonl, whatever the name.", "NAME")
]


def require_seed(seed: int | None) -> None:
    """Refuse a ``--seed`` that generators would."""
    if seed is not None and not 0 <= seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")


@dataclass(frozen=True, kw_only=True)
class ReadingFlags:
    """How to read a file."""

    format: Annotated[
        str | None,
        _reading("--format", "csv, tsv, parquet, excel, jsonl, libsvm, stata, spss, sas or arff.", "NAME"),
    ] = None
    sheet: Annotated[
        str | None, _reading("--sheet", "A workbook's sheet: its name, or 1, 2, ...", "NAME")
    ] = None
    separator: Annotated[
        str | None, _reading("--separator", "Between cells: a sign, tab or space.", "SIGN")
    ] = None
    quote: Annotated[str | None, _reading("--quote", "Around cells: \", ' or none.", "SIGN")] = None
    skip_rows: Annotated[int | None, _reading("--skip-rows", "The lines above the table.", "COUNT")] = None
    decimal: Annotated[str | None, _reading("--decimal", "The decimal mark: '.' or ','.", "SIGN")] = None
    encoding: Annotated[
        str | None, _reading("--encoding", "Such as utf-8, windows-1252 or gb18030.", "NAME")
    ] = None
    header: Annotated[bool | None, _reading("--header/--no-header", "Whether a row names the columns.")] = (
        None
    )
    date_order: Annotated[
        str | None, _reading("--date-order", "How to read 01/02/03: dmy, mdy or ymd.", "ORDER")
    ] = None
    last_year: Annotated[
        int | None, _reading("--last-year", "The latest year that two digits stand for.", "YEAR")
    ] = None
    zero_based: Annotated[
        bool | None, _reading("--zero-based/--no-zero-based", "Whether LIBSVM indices count from 0.")
    ] = None
    missing_values: Annotated[
        list[str] | None,
        _reading("--missing-values", "A cell that means missing. Repeat it for more.", "CELL"),
    ] = None

    def options(self, **more: Any) -> "ReadOptions":
        """These flags as the reader takes them."""
        from separatrix.tables import ReadOptions

        given: dict[str, Any] = vars(self) | {"missing_values": self.missing_values or None}
        return ReadOptions(**given, **more)


@dataclass(frozen=True, kw_only=True)
class ColumnFlags:
    """The part that each column of a training file plays."""

    target: Annotated[
        str | None, _column("--target", "The column to predict. Required, except for LIBSVM text.", "COLUMN")
    ] = None
    features: Annotated[
        list[str] | None, _column("--features", "Use just these. Default: all but identifiers.", "A,B")
    ] = None
    ignore: Annotated[list[str] | None, _column("--ignore", "Leave these out.", "A,B")] = None
    weight: Annotated[str | None, _column("--weight", "How many times each row counts.", "COLUMN")] = None
    categorical: Annotated[
        list[str] | None, _column("--categorical", "Read these as levels, even if they hold numbers.", "A,B")
    ] = None
    text: Annotated[list[str] | None, _column("--text", "Learn from the words in these.", "A,B")] = None
    missing: Annotated[
        str,
        _column(
            "--missing", "indicate (default): the mean and an indicator. drop: complete rows. error.", "HOW"
        ),
    ] = "indicate"
    basis: Annotated[
        str | None, _column("--basis", "Curve the boundary: products, poly:3, spline:5 or rbf:20.", "TERMS")
    ] = None
    ngrams: Annotated[int | None, _text("--ngrams", "The longest run of words. In fit: 2.", "COUNT")] = None
    char_ngrams: Annotated[
        str | None, _text("--char-ngrams", "Runs of a word's letters: 2,4 or none. In fit: 3,5.", "MIN,MAX")
    ] = None
    punctuation: Annotated[
        bool | None,
        _text("--punctuation/--no-punctuation", "Signs and single letters are words. In fit: yes."),
    ] = None
    sublinear_tf: Annotated[
        bool | None,
        _text("--sublinear-tf/--no-sublinear-tf", "Count n repeats of a term as 1 + ln n. In fit: yes."),
    ] = None
    min_count: Annotated[
        int | None, _text("--min-count", "The fewest rows that a term must be in. Default: 1.", "COUNT")
    ] = None
    max_words: Annotated[
        int | None, _text("--max-words", "Keep the commonest terms. In fit: 100000.", "COUNT")
    ] = None

    def word_options(self) -> dict[str, Any]:
        """The flags on text that were given, as the library takes them."""
        from separatrix.encoding.options import WORD_OPTIONS

        given = {name: value for name in WORD_OPTIONS if (value := getattr(self, name)) is not None}
        if given and not self.text:
            raise InputError(option(next(iter(given))) + " is for text columns. Name those with --text.")
        if (typed := self.char_ngrams) is not None:
            sizes = re.fullmatch(r"(\d{1,9})(?:\s*[-,:]\s*(\d{1,9}))?|none", typed.strip().lower())
            if sizes is None:
                raise InputError(f"--char-ngrams takes two lengths such as 3,5, or none, not {typed!r}.")
            given["char_ngrams"] = (int(sizes[1]), int(sizes[2] or sizes[1])) if sizes[1] else None
        return given


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """Which model to fit, and how. None stands for a flag that was not given.

    Each flag sets the learner's field of the same name, and is refused for a model that has no such field.
    """

    model: Annotated[str, _model("--model", f"{', '.join(LEARNERS)}. Default: logistic.", "NAME")] = (
        "logistic"
    )
    C: Annotated[
        str | None,
        _model(
            "--C", "Smaller penalises more; inf for none; auto to tune. Default: 1, or 30 for text.", "NUMBER"
        ),
    ] = None
    l1_ratio: Annotated[
        float | None, _model("--l1-ratio", "From 0 for an L2 penalty (default) to 1 for L1.", "NUMBER")
    ] = None
    penalty_factor: Annotated[
        list[str] | None, _model("--penalty-factor", "Scale a column's or term's penalty: dose=0.", "FACTORS")
    ] = None
    bounds: Annotated[
        list[str] | None, _model("--bounds", "Limit coefficients: age=0: or dose=-1:1.", "RANGES")
    ] = None
    grouped: Annotated[
        bool | None, _model("--grouped", "The lasso keeps or drops a column with all its levels.")
    ] = None
    firth: Annotated[bool | None, _model("--firth", "Firth's estimates, finite even under separation.")] = (
        None
    )
    class_weight: Annotated[
        list[str] | None, _model("--class-weight", "balanced, or pairs such as yes=5,no=1.", "WEIGHTS")
    ] = None
    standardize: Annotated[
        bool | None,
        _model("--standardize/--no-standardize", "Penalise numbers per standard deviation (default)."),
    ] = None
    intercept: Annotated[bool | None, _model("--intercept/--no-intercept", "Fit an intercept (default).")] = (
        None
    )
    offset: Annotated[
        str | None, _model("--offset", "For logistic and probit: add this to the score as it is.", "COLUMN")
    ] = None
    loss: Annotated[
        Literal["squared-hinge", "hinge"] | None,
        _model("--loss", "For svm: squared-hinge (default) or hinge.", "NAME"),
    ] = None
    shrinkage: Annotated[
        str | None, _model("--shrinkage", "For lda and qda: from 0 to 1, or auto.", "NUMBER")
    ] = None
    unbiased: Annotated[bool | None, _model("--unbiased", "For lda and qda: divide by rows less means.")] = (
        None
    )
    alpha: Annotated[
        float | None, _model("--alpha", "For least-squares: a ridge penalty. Default: 0.", "NUMBER")
    ] = None
    variant: Annotated[
        Literal["plain", "averaged", "pocket"] | None,
        _model("--variant", "For perceptron: plain (default), averaged or pocket.", "NAME"),
    ] = None
    monotone: Annotated[
        list[str] | None,
        _model(
            "--monotone",
            "For additive: how columns move the positive class, as income:down,debt:up.",
            "A:WAY",
        ),
    ] = None
    interactions: Annotated[
        int | None,
        _model("--interactions", "For additive: the most pairs. Default: those that pay.", "COUNT"),
    ] = None
    solver: Annotated[str | None, _solver("--solver", "auto (default), newton, gd or sgd.", "NAME")] = None
    max_iter: Annotated[int | None, _solver("--max-iter", "The most iterations to take.", "COUNT")] = None
    tol: Annotated[float | None, _solver("--tol", "Stop this close to the optimum.", "NUMBER")] = None
    learning_rate: Annotated[
        float | None, _solver("--learning-rate", "The step of the perceptron, gd or sgd.", "NUMBER")
    ] = None
    batch_size: Annotated[int | None, _solver("--batch-size", "The rows in a step of sgd.", "COUNT")] = None
    seed: Annotated[int | None, _solver("--seed", "For whatever shuffles rows. Default: 0.", "INTEGER")] = (
        None
    )


@dataclass(frozen=True, kw_only=True)
class LabelFlags:
    """Where a file holds the true classes that a fitted model is judged against."""

    target: Annotated[
        str | None, _label("--target", "The true classes. Default: as in training.", "COLUMN")
    ] = None
    map_label: Annotated[
        list[str] | None,
        _label("--map-label", "Read a label as a model's class. Repeat it for more.", "OLD=NEW"),
    ] = None
    weight: Annotated[str | None, _label("--weight", "Row weights. Default: as in training.", "COLUMN")] = (
        None
    )
    no_weight: Annotated[bool, _label("--no-weight", "Count every row once.")] = False


@dataclass(frozen=True, kw_only=True)
class DecisionFlags:
    """From probabilities to a class."""

    positive: Annotated[
        str | None,
        _decision("--positive", "The class to flag. Default: the second of two.", "CLASS"),
    ] = None
    prior: Annotated[
        list[str] | None,
        _decision(
            "--prior",
            "Correct to these class shares: fraud=0.01, uniform or, except in fit, estimate.",
            "SHARES",
        ),
    ] = None
    threshold: Annotated[
        float | None,
        _decision("--threshold", "Flag from this probability, or score, up.", "NUMBER"),
    ] = None
    costs: Annotated[
        list[str] | None,
        _decision(
            "--costs",
            "Predict the cheapest class. fraud=20 prices missing a class; TRUE:PREDICTED=20, one "
            "mistake. Others cost 1.",
            "COSTS",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class SummaryFlags:
    """The table of every coefficient."""

    summary: Annotated[
        bool | None,
        flag(
            "--summary/--no-summary",
            "List every coefficient with its uncertainty. Default: if few, or with --C inf or --firth.",
        ),
    ] = None
    reference: Annotated[
        str | None, flag("--reference", "The summary's base class. Default: the first.", "CLASS")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ImbalanceFlags:
    """What takes more than one plain fit."""

    precision: Annotated[
        float | None,
        _decision("--precision", "Set the threshold to reach this, by folds.", "SHARE"),
    ] = None
    recall: Annotated[
        float | None,
        _decision("--recall", "Set the threshold to reach this, by folds.", "SHARE"),
    ] = None
    calibrate: Annotated[
        Literal["platt", "temperature", "isotonic"] | None,
        _decision("--calibrate", "platt, temperature or isotonic, by folds.", "HOW"),
    ] = None
    balance: Annotated[
        Literal["weights", "undersample", "oversample"] | None,
        _decision("--balance", "Train balanced: weights, undersample or oversample.", "HOW"),
    ] = None
    restore_prior: Annotated[
        bool | None,
        _decision(
            "--restore-prior/--no-restore-prior", "Go back to the true shares after --balance (default)."
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class FoldFlags:
    """How rows are held out."""

    folds: Annotated[int | None, fold_flag("--folds", "Default: 5, stratified and shuffled.", "COUNT")] = None
    group: Annotated[str | None, fold_flag("--group", "Keep rows that share this in one fold.", "COLUMN")] = (
        None
    )
    time: Annotated[str | None, fold_flag("--time", "Test only on rows later in this.", "COLUMN")] = None
    time_order: Annotated[bool, fold_flag("--time-order", "Test only on rows later in the file.")] = False


@dataclass(frozen=True, kw_only=True)
class ScaleFlags:
    """Where the rows are held during a fit."""

    stream: Annotated[
        bool | None,
        _large("--stream/--no-stream", "Fit in passes over the disk. Default: if memory is too small."),
    ] = None
    cluster: Annotated[
        str | None, _large("--cluster", "Fit with Dask: local, or a scheduler's address.", "ADDRESS")
    ] = None
    checkpoint: Annotated[
        str | None, _large("--checkpoint", "Save progress here, and resume from it if it exists.", "FILE")
    ] = None
