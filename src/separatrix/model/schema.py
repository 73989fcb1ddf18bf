"""Every record, key and type in a model file, and the steps from earlier formats.

The names here are the file's. After renaming a field, keep its key: ``key=Key(TYPE, field="new_name")``.
A new key is ``optional``, and a new kind, choice or setting is one more entry: none needs a new format,
since an older release refuses what it does not know. Any other change needs one more of the ``MIGRATIONS``.
"""

from collections.abc import Callable
from typing import Any

from separatrix.core.column_format import ColumnFormat, FileFormat
from separatrix.core.later import Later
from separatrix.core.messages import Either, Message, Option, Row
from separatrix.core.result import FitResult, Iteration
from separatrix.encoding import (
    Bumps,
    CategoricalColumn,
    Encoding,
    Imputation,
    NumericColumn,
    OffsetColumn,
    Polynomial,
    Splines,
    TextColumn,
)
from separatrix.encoding.additive import CurveColumn, LevelBins, NumberBins, Pair
from separatrix.encoding.formula import (
    Category,
    Curve,
    Formula,
    FormulaOffset,
    FormulaTerm,
    InputColumn,
    Quantity,
)
from separatrix.encoding.formula.expression import packed, unpacked
from separatrix.model.additive import Additive, Binning
from separatrix.model.calibration import Isotonic, Sigmoids, Steps, Temperature
from separatrix.model.codec import (
    BOOLEAN,
    FLOATS,
    INTEGER,
    INTEGERS,
    JSON,
    LABELS,
    NUMBER,
    TEXT,
    Choice,
    Converted,
    DamageError,
    Key,
    Kinds,
    ListOf,
    Nullable,
    Record,
    TextOr,
    UnknownNameError,
    expect,
    optional,
)
from separatrix.model.gaussians import ClassMoments, Gaussians
from separatrix.model.inference import COVARIANCES, ErrorKind, Inference, Likelihood, Profile
from separatrix.model.left_out import LeftOut
from separatrix.model.model import Model, RegularisationPath, Source
from separatrix.model.ordinal import OrdinalScorer
from separatrix.model.profile import Histogram, PendingProfile, TrainingProfile
from separatrix.model.rules import LeastCost, Threshold
from separatrix.model.sample import MatchedSets, Sample
from separatrix.model.scorers import LdaScorer, LinearScorer, MatchedScorer, QdaScorer, VotingScorer
from separatrix.model.settings import setting_from_json, setting_to_json

_COLUMNS = "missing categorical text basis ngrams char_ngrams punctuation sublinear_tf min_count max_words"
_PENALISED = f"{_COLUMNS} tol fit_intercept class_weight standardize solver max_iter random_state n_jobs"
_SMOOTH = f"{_PENALISED} C learning_rate batch_size warm_start verbose"
_BY_TERM = "penalty_factor bounds"
_GAUSSIAN = f"{_COLUMNS} solver shrinkage priors store_covariance tol unbiased"
SETTINGS = {
    "AdditiveClassifier": "missing categorical interactions monotone class_weight n_jobs",
    "Balanced": "estimator method restore_prior random_state",
    "Calibrated": "estimator method cv",
    "GLM": "formula link baseline categorical firth interval weights trials sampling_weights strata "
    "cluster cov matched order max_iter",
    "LeastSquaresClassifier": f"{_COLUMNS} alpha class_weight",
    "LinearDiscriminantAnalysis": f"{_GAUSSIAN} n_components",
    "LinearSVC": f"{_SMOOTH} penalty loss dual multi_class intercept_scaling",
    "LogisticRegression": f"{_SMOOTH} {_BY_TERM} offset penalty l1_ratio grouped firth dual "
    "intercept_scaling",
    "LogisticRegressionCV": f"{_PENALISED} {_BY_TERM} offset Cs l1_ratios grouped cv one_standard_error "
    "scoring penalty",
    "LossClassifier": f"{_SMOOTH} offset loss",
    "OneVsOne": "estimator",
    "OneVsRest": "estimator",
    "Perceptron": f"{_COLUMNS} variant condition fit_intercept eta0 max_iter tol n_iter_no_change shuffle "
    "random_state verbose n_jobs penalty alpha",
    "ProbitRegression": f"{_SMOOTH} {_BY_TERM} offset",
    "QuadraticDiscriminantAnalysis": f"{_GAUSSIAN} reg_param",
    "Scorecard": "points odds pdo sign",
    "ZeroOneClassifier": f"{_COLUMNS} time_limit max_iter bound fit_intercept",
}
"""Each estimator, and the names that its ``settings`` may have."""

_INNER_MESSAGE = Converted(
    JSON, lambda text: MESSAGE.write(text), lambda found: MESSAGE.read(found, "message")
)
FACT = Kinds(
    row=Record(Row, index=INTEGER, place=optional(TEXT)),
    option=Record(
        Option, name=TEXT, value=optional(Converted(JSON, setting_to_json, setting_from_json), ...)
    ),
    either=Record(Either, python=_INNER_MESSAGE, command=_INNER_MESSAGE),
)
MESSAGE: Converted = Converted(
    TextOr(ListOf(TextOr(FACT))),
    pack=lambda text: str(text) if all(isinstance(p, str) for p in Message(text).parts) else text.parts,
    unpack=lambda found: found if isinstance(found, str) else Message(*found),
)

RESULT = Record(
    FitResult,
    status=Choice("converged", "separated", "max_iter", "stalled", "diverged", "converted"),
    objective=Nullable(NUMBER),
    gap=Nullable(NUMBER),
    passes=NUMBER,
    solver=TEXT,
    message=MESSAGE,
    history=ListOf(
        Record(
            Iteration,
            objective=NUMBER,
            gap=Nullable(NUMBER),
            passes=NUMBER,
            weights=Nullable(FLOATS),
            seconds=None,  # so that equal fits give equal files
        )
    ),
)

_UNIT = Choice("number", "boolean", "date", "duration")
BINS = Kinds(
    number_bins=Record(NumberBins, name=TEXT, unit=_UNIT, cuts=FLOATS, gap=INTEGER),
    level_bins=Record(LevelBins, name=TEXT, levels=ListOf(TEXT), bins=INTEGERS),
)
COLUMN = Kinds(
    **BINS.records,
    curve=Record(CurveColumn, name=TEXT, unit=_UNIT, knots=FLOATS, has_gaps=BOOLEAN),
    numeric=Record(NumericColumn, name=TEXT, unit=_UNIT),
    categorical=Record(
        CategoricalColumn,
        name=TEXT,
        levels=ListOf(TEXT),
        shares=FLOATS,
        has_missing_level=BOOLEAN,
        has_reference=BOOLEAN,
        order=None,
    ),
    text=Record(
        TextColumn,
        name=TEXT,
        vocabulary=ListOf(TEXT),
        idf=FLOATS,
        ngrams=optional(INTEGER, 1),
        char_ngrams=optional(ListOf(INTEGER), ()),
        punctuation=optional(BOOLEAN, False),
        sublinear_tf=optional(BOOLEAN, False),
    ),
    offset=Record(OffsetColumn, name=TEXT, is_negated=optional(BOOLEAN, False)),
    input=Record(InputColumn, name=TEXT, unit=TEXT, levels=optional(ListOf(TEXT), ())),
)
BASIS = Kinds(
    polynomial=Record(Polynomial, degree=INTEGER, powers=BOOLEAN, origins=FLOATS),
    splines=Record(Splines, knots=ListOf(FLOATS)),
    bumps=Record(Bumps, centres=FLOATS, widths=FLOATS),
)
EXPRESSION = Converted(JSON, packed, unpacked)
FACTOR = Kinds(
    quantity=Record(Quantity, label=TEXT, expression=EXPRESSION),
    curve=Record(Curve, label=TEXT, expression=EXPRESSION, knots=FLOATS, coefficients=FLOATS),
    category=Record(
        Category,
        label=TEXT,
        expression=EXPRESSION,
        column=COLUMN.records["categorical"],
        labels=optional(ListOf(TEXT), ()),
    ),
)
FORMULA = Record(
    Formula,
    text=TEXT,
    outcome=TEXT,
    response=EXPRESSION,
    terms=ListOf(ListOf(TEXT)),
    has_intercept=BOOLEAN,
    trials=optional(EXPRESSION),
)
DERIVED = Kinds(
    pair=Record(Pair, first=BINS, second=BINS),
    product=Record(FormulaTerm, factors=ListOf(FACTOR)),
    offset=Record(FormulaOffset, name=TEXT, expression=EXPRESSION),
)
ENCODING = Record(
    Encoding,
    n_columns=INTEGER,
    columns=Nullable(ListOf(COLUMN)),
    named=BOOLEAN,
    imputation=Nullable(Record(Imputation, means=FLOATS, indicated=INTEGERS)),
    basis=Nullable(BASIS),
    derived=optional(ListOf(DERIVED), ()),
    numbers_first=optional(BOOLEAN, False),
    formula=optional(FORMULA),
)

GAUSSIANS = Record(
    Gaussians,
    moments=Record(ClassMoments, centre=FLOATS, weights=FLOATS, means=FLOATS, roots=ListOf(FLOATS)),
    priors=FLOATS,
    kept=INTEGERS,
    recipes=Key(FLOATS, field="combinations"),
    whiteners=FLOATS,
    shrinkage=FLOATS,
)
_LINEAR: dict[str, Any] = {
    "coefficients": FLOATS,
    "bias": FLOATS,
    "link": Choice("logit", "probit", "cloglog", "none"),
    "centre": Nullable(FLOATS),
}
VOTER = Kinds(
    linear=Record(LinearScorer, **_LINEAR),
    lda=Record(LdaScorer, **_LINEAR, gaussians=GAUSSIANS),
    qda=Record(QdaScorer, gaussians=GAUSSIANS),
)
SCORER = Kinds(
    **VOTER.records,
    ordinal=Record(OrdinalScorer, **_LINEAR, cuts=FLOATS),
    matched=Record(MatchedScorer, **_LINEAR),
    voting=Record(
        VotingScorer,
        scheme=Choice("one-vs-rest", "one-vs-one", "multi-label"),
        classes=INTEGER,
        voters=ListOf(VOTER),
    ),
)

_PROFILED = Record(
    Profile, levels=ListOf(NUMBER), pairs=ListOf(ListOf(INTEGER)), p_values=FLOATS, bounds=FLOATS
)
LIKELIHOOD = Record(
    Likelihood,
    log_likelihood=NUMBER,
    null_log_likelihood=NUMBER,
    bias=FLOATS,
    root=Nullable(FLOATS),
    errors=Nullable(FLOATS),
    absent=MESSAGE,
    recoverable=BOOLEAN,
    aliased=Nullable(INTEGERS),
    held=Nullable(INTEGERS),
    directions=Nullable(FLOATS),
    unsigned=optional(INTEGERS),
    is_undetermined=BOOLEAN,
    df=optional(FLOATS),
    profile=Key(
        Converted(
            Nullable(_PROFILED),
            lambda kept: kept.get() if isinstance(kept, Later) else kept,
            lambda found: found,
        ),
        "profiled",
    ),
)
INFERENCE = Record(
    Inference,
    method=Choice("likelihood", "firth", "ridge", "lasso"),
    intercept=BOOLEAN,
    weight=NUMBER,
    weighted=BOOLEAN,
    fits=ListOf(LIKELIHOOD),
    C=NUMBER,
    standardize=BOOLEAN,
    errors=Key(
        Record(ErrorKind, cov=Choice(*COVARIANCES), clusters=ListOf(INTEGER), strata=INTEGER),
        is_optional=True,
        default=ErrorKind(),
    ),
    sampling=optional(BOOLEAN, False),
    class_weighted=optional(BOOLEAN, False),
)

COLUMN_FORMAT = Record(
    ColumnFormat,
    name=TEXT,
    kind=Choice(
        "number", "integer", "boolean", "date", "datetime", "duration", "category", "text", "empty", "sparse"
    ),
    decimal=Nullable(Choice(".", ",")),
    unit=Nullable(TEXT),
    date_order=Nullable(Choice("dmy", "mdy", "ymd")),
    separator=Nullable(TEXT),
    missing_values=Nullable(ListOf(TEXT)),
    width=Nullable(INTEGER),
    first_index=Nullable(INTEGER),
    last_year=optional(INTEGER),
)
FILE_FORMAT = Record(
    FileFormat,
    sheet=optional(TEXT),
    separator=optional(TEXT),
    quote=optional(TEXT),
    encoding=optional(TEXT),
    header=optional(BOOLEAN),
    skip_rows=optional(INTEGER),
    missing_values=optional(ListOf(TEXT)),
)
SOURCE = Record(
    Source,
    target=TEXT,
    weight=Nullable(TEXT),
    formats=ListOf(COLUMN_FORMAT),
    labels=Nullable(COLUMN_FORMAT),
    fingerprint=Nullable(TEXT),
    reading=optional(FILE_FORMAT),
    label_separator=optional(TEXT),
    positive=Nullable(INTEGER),
)

CALIBRATION = Kinds(
    temperature=Record(Temperature, slope=NUMBER, biases=FLOATS),
    sigmoids=Record(Sigmoids, slopes=FLOATS, biases=FLOATS),
    isotonic=Record(Isotonic, curves=ListOf(Record(Steps, scores=FLOATS, probabilities=FLOATS))),
)
RULE = Kinds(
    threshold=Record(Threshold, value=NUMBER, positive=INTEGER, on=Choice("probability", "score")),
    costs=Record(LeastCost, costs=FLOATS),
)
PATH = Record(
    RegularisationPath,
    Cs=FLOATS,
    coefficients=FLOATS,
    terms=INTEGERS,
    mean_loss=FLOATS,
    loss_error=FLOATS,
    chosen=NUMBER,
    l1_ratio=NUMBER,
    l1_ratios=FLOATS,
    fold_losses=FLOATS,
)

_COUNTS_BY_NAME = Converted(
    JSON, dict, lambda found: tuple(expect(found, dict, "model.left_out.columns").items())
)
BINNING = Record(
    Binning,
    columns=ListOf(BINS),
    effects=FLOATS,
    shares=FLOATS,
    bias=NUMBER,
    spread=NUMBER,
    model_auc=NUMBER,
    binned_auc=NUMBER,
)

HISTOGRAM = Record(Histogram, position=INTEGER, edges=FLOATS, levels=INTEGERS, shares=FLOATS, effect=FLOATS)
PROFILE = Record(
    TrainingProfile,
    groups=INTEGERS,
    weights=FLOATS,
    sizes=FLOATS,
    unit=NUMBER,
    columns=ListOf(HISTOGRAM),
    scores=ListOf(HISTOGRAM),
    terms=INTEGERS,
    spreads=FLOATS,
)

MODEL = Record(
    Model,
    estimator=TEXT,
    settings=JSON,
    classes=LABELS,
    training_prior=FLOATS,
    rows=INTEGER,
    mean_weight=optional(NUMBER, 1.0),
    result=RESULT,
    encoding=ENCODING,
    scorer=SCORER,
    inference=Nullable(INFERENCE),
    source=Nullable(SOURCE),
    prior=Nullable(FLOATS),
    calibration=Nullable(CALIBRATION),
    reweighting=Nullable(FLOATS),
    rule=Nullable(RULE),
    term_means=Nullable(FLOATS),
    class_sizes=Nullable(FLOATS),
    path=Nullable(PATH),
    profile=optional(Converted(Nullable(PROFILE), PendingProfile.get, PendingProfile)),
    additive=optional(Record(Additive, errors=Nullable(FLOATS), binning=Nullable(BINNING))),
    left_out=optional(Record(LeftOut, rows=INTEGER, columns=_COUNTS_BY_NAME)),
    sample=optional(
        Record(
            Sample,
            digests=Converted(
                JSON, dict, lambda found: tuple(expect(found, dict, "model.sample.digests").items())
            ),
            weightless=INTEGER,
            sets=optional(Record(MatchedSets, used=INTEGER, uniform=INTEGER, uniform_rows=INTEGER)),
            trials=Nullable(NUMBER),
            saturated=NUMBER,
            constant=NUMBER,
            observations=optional(NUMBER),
        )
    ),
    positive=optional(INTEGER, field="named_positive"),
)


def _from_format_1(document: dict[str, Any]) -> None:
    expect(document.get("encoding"), dict, "model.encoding")["numbers_first"] = True
    inference, settings = document.get("inference"), document.get("settings")
    if (
        isinstance(inference, dict)
        and isinstance(settings, dict)
        and settings.get("class_weight") is not None
    ):
        inference["class_weighted"] = inference.get("weighted")


MIGRATIONS: tuple[Callable[[dict[str, Any]], None], ...] = (_from_format_1,)
"""Each changes the JSON of one format, in place, into that of the next."""
FORMAT_VERSION = len(MIGRATIONS) + 1


def to_json(model: Model) -> dict[str, Any]:
    """The keys of ``model`` in the current format."""
    _check_settings(model.estimator, model.settings, "model")
    return dict(MODEL.write(model))


def from_json(document: dict[str, Any], version: int) -> Model:
    """The model in a document of any format up to the current one."""
    for migrate in MIGRATIONS[version - 1 :]:
        migrate(document)
    _check_settings(document.get("estimator"), JSON.read(document.get("settings"), "model.settings"), "model")
    model: Model = MODEL.read(document, "model")
    if (profile := model.training_profile) and not profile.fits(model.encoding, len(model.classes)):
        raise DamageError("model.profile does not match the columns and classes")
    return model


def _check_settings(estimator: Any, settings: Any, path: str) -> None:
    if expect(estimator, str, f"{path}.estimator") not in SETTINGS:
        raise UnknownNameError(estimator, "an estimator")
    known = SETTINGS[estimator].split()
    if unknown := expect(settings, dict, f"{path}.settings").keys() - known:
        raise UnknownNameError(min(unknown), f"a setting of {estimator}")
    if "estimator" in known:
        path += ".settings.estimator"
        wrapped = expect(settings.get("estimator"), dict, path)
        _check_settings(wrapped.get("name"), wrapped.get("settings"), path)
