"""What a learner is: its options, what it needs of the data, and its own step. ``fit.py`` does the rest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, Self

from separatrix.core.arrays import Floats
from separatrix.core.messages import Message, either, option
from separatrix.core.result import FitResult
from separatrix.encoding import Encoding, EncodingOptions
from separatrix.encoding.options import WORD_OPTIONS, WordOptions
from separatrix.model.additive import Additive
from separatrix.model.inference import Inference
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, Scorer
from separatrix.model.settings import settings_to_json
from separatrix.training.inputs import LabelledRows
from separatrix.training.problem import Training

# What messages advise, in the words of Python and of the command line.
LOGISTIC = either("LogisticRegression", "--model logistic")
SVM = either("LinearSVC", "--model svm")
SEPARABILITY = either("separability(X, y)", "`separatrix check`")
AUTO_SOLVER = option("solver", "auto")
FINITE_C = "a finite " + option("C")


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What ``fit`` must see to before a learner's own step.

    Attributes
    ----------
    rows_in_memory : the refusal of a scan or a Dask collection; "" if passes suffice.
    unweighted_rows : the refusal of weights; "" if they are taken.
    two_classes : more are fitted each against the rest.
    concurrent : such fits may run at once, since none warns, prints or draws on a shared generator.
    finite_cells : False if the step itself notices NaN and infinity, which saves a pass.
    moments : each term's mean and spread, which a stream can measure in its first pass.
    class_weight : to be multiplied into the rows' weights.
    n_jobs : the most threads.
    """

    rows_in_memory: str = ""
    unweighted_rows: str = ""
    two_classes: bool = False
    concurrent: bool = False
    finite_cells: bool = True
    moments: bool = False
    class_weight: Any = None
    n_jobs: int | None = None


class Totals(NamedTuple):
    """The rows behind a model: each class's weight, their count, and each class's effective size."""

    weights: Floats
    rows: int
    class_sizes: Floats | None


@dataclass(frozen=True, eq=False)
class Estimate:
    """What a learner's step found, as fields of a ``Model``.

    ``term_means`` and ``totals`` are measured from the training rows unless the step gives them.
    ``encoding`` is there if the step chose terms of its own.
    """

    scorer: Scorer
    result: FitResult
    inference: Inference | None = None
    prior: Floats | None = None
    term_means: Floats | None = None
    totals: Totals | None = None
    encoding: Encoding | None = None
    additive: Additive | None = None


@dataclass(frozen=True, kw_only=True)
class Learner(WordOptions, ABC):
    """A subclass adds its options as fields, checks them in ``__post_init__``, and declares its ``needs``."""

    estimator: ClassVar[str]
    """The name of the public class."""

    has_probabilities: ClassVar[bool] = True
    """The usual answer of ``gives_probabilities``, for when there are no checked options to ask."""

    has_coefficients: ClassVar[bool] = True

    chooses_terms: ClassVar[bool] = False
    """Whether its model has other terms than the rows that it was given."""

    missing: str = "error"
    categorical: Any = None
    text: Any = None
    basis: str | None = None

    def __post_init__(self) -> None:
        _ = self.column_options

    @cached_property
    def column_options(self) -> EncodingOptions:
        """``encoding_options``, made and checked once."""
        return self.encoding_options()

    @property
    @abstractmethod
    def needs(self) -> Needs:
        """What it needs of the data, with these options."""

    @property
    def gives_probabilities(self) -> bool:
        """Whether its model will have probabilities."""
        return self.has_probabilities

    @property
    def is_resumable(self) -> bool:
        """Whether it writes a checkpoint, and goes on from one."""
        return False

    @property
    def unsteadiness(self) -> str:
        """A warning, if the scores of its fits that did not converge cannot be compared across folds."""
        return ""

    @property
    def reference_levels(self) -> str:
        """Which categorical columns leave out their first level: see ``EncodingOptions``."""
        return "none"

    def encoding_options(self) -> EncodingOptions:
        """How columns become terms."""
        return EncodingOptions(
            self.missing, self.categorical, self.text, self.basis, self.reference_levels, **self.word_options
        )

    def settings(self) -> dict[str, Any]:
        """The public estimator's arguments, as a model file holds them."""
        options = vars(self)
        own = {name: options[name] for name in option_names(type(self)) if name not in WORD_OPTIONS}
        return settings_to_json(own | self.word_options)

    def with_columns(self, **options: Any) -> Self:
        """With other options on columns, such as ``categorical``."""
        return replace(self, **options)

    def for_fold(self, groups: int | None) -> Self:
        """The learner for one fold's training rows, among which only so many ``groups`` are left."""
        return self


@dataclass(frozen=True, kw_only=True)
class OffsetLearner(Learner):
    """One whose solvers all add a column of X, its ``offset``, to the scores."""

    offset: str | int | None = None

    def encoding_options(self) -> EncodingOptions:
        options = super().encoding_options()
        return options if self.offset is None else replace(options, offset=self.offset)


@dataclass(frozen=True, kw_only=True)
class TermLearner(Learner):
    """One whose step is on encoded rows."""

    @abstractmethod
    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        """Solve and diagnose, on rows that meet ``needs``. ``start`` has their shape."""


@dataclass(frozen=True, kw_only=True)
class RowLearner(Learner):
    """One that cuts, weighs or chooses the user's rows before they are encoded, and has others fit them."""

    @abstractmethod
    def fit_rows(self, rows: LabelledRows) -> Model:
        """The model of these rows. The fits within have given their own warnings."""


@cache
def option_names(learner: type[Learner]) -> tuple[str, ...]:
    """Its fields, which are the public estimator's arguments."""
    return tuple(field.name for field in fields(learner))


def refusal_of_streams(estimator: str) -> Message:
    """For ``Needs.rows_in_memory``, where no option would help."""
    return f"{estimator} needs all rows in memory. Use " + LOGISTIC + " or " + SVM + " instead."


def at_most(cv: Any, groups: int | None) -> Any:
    """``cv``, but no more folds than there are ``groups`` to hold out."""
    return min(cv, max(groups, 2)) if groups is not None and isinstance(cv, int) else cv
