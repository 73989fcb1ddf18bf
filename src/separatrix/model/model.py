"""A fitted classifier, free of the code that fitted it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from separatrix.blocks import Block
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.column_format import ColumnFormat, FileFormat
from separatrix.core.errors import InputError, warn
from separatrix.core.later import MayWait
from separatrix.core.messages import Message, Row, either, option
from separatrix.core.result import FitResult
from separatrix.encoding import Encoding, check_weights, match_labels
from separatrix.encoding.alignment import in_row_order
from separatrix.model.additive import Additive
from separatrix.model.by_class import class_position, read_costs, read_prior, require_one_label_a_row
from separatrix.model.calibration import Calibration
from separatrix.model.inference import Inference
from separatrix.model.left_out import LeftOut
from separatrix.model.one_row import RowScorer
from separatrix.model.profile import PendingProfile, TrainingProfile
from separatrix.model.rules import LeastCost, Rule, Threshold
from separatrix.model.sample import Sample
from separatrix.model.scorers import LinearScorer, Scorer, normalised

_CALIBRATE = "Fit it with --calibrate platt."


@dataclass(frozen=True)
class Source:
    """How the training file was read, so that later files are read alike.

    ``formats`` describes the columns that the model uses, and ``labels`` the target's.
    ``fingerprint`` recognises the training rows (see ``tables.Fingerprint``) and reveals none of them.
    ``positive`` is where format 1 keeps the class that ``fit --positive`` named.
    """

    target: str
    weight: str | None = None
    formats: tuple[ColumnFormat, ...] = ()
    labels: ColumnFormat | None = None
    fingerprint: str | None = None
    positive: int | None = None
    reading: FileFormat | None = None  # the options that were given
    label_separator: str | None = None  # between a row's labels


@dataclass(frozen=True, eq=False)
class RegularisationPath:
    """The fits at each C, for the chosen ``l1_ratio``.

    Attributes
    ----------
    Cs : the values tried, rising.
    coefficients : shape (Cs, outputs, terms), fitted on all rows, in the units of the columns.
    terms : the positions in ``terms_`` that ``coefficients`` covers. That is all of them unless the model
        is very wide; then it is those with the largest coefficients at the chosen C.
    mean_loss, loss_error : the held-out log loss of a row at each C, and its standard error over the folds.
    chosen, l1_ratio : the C and the mix that the model was fitted with.
    l1_ratios : the mixes tried.
    fold_losses : every held-out log loss, with shape (folds, l1_ratios, Cs).
    """

    Cs: Floats
    coefficients: Floats
    terms: Ints
    mean_loss: Floats
    loss_error: Floats
    chosen: float
    l1_ratio: float
    l1_ratios: Floats
    fold_losses: Floats

    def __post_init__(self) -> None:
        if not (
            self.Cs.ndim == self.terms.ndim == self.l1_ratios.ndim == 1
            and self.Cs.shape == self.mean_loss.shape == self.loss_error.shape
            and self.coefficients.ndim == 3
            and self.coefficients.shape[::2] == (len(self.Cs), len(self.terms))
            and self.fold_losses.shape[1:] == (len(self.l1_ratios), len(self.Cs))
            and self.chosen in self.Cs
        ):
            raise ValueError("the parts of the path do not match")

    def fits(self, width: int) -> bool:
        """Whether this can belong to a model of so many terms."""
        return bool(np.all((self.terms >= 0) & (self.terms < width)))


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that a model file holds.

    ``estimator`` names the public class and ``settings`` holds its arguments as JSON values.
    ``training_prior`` is each class's weighted share of the ``rows`` training rows, of ``mean_weight``.

    Scores become probabilities through ``calibration`` if there is one, else through the scorer's link.
    ``reweighting`` is then added to their logarithms: it is a change of prior that no bias could hold.
    ``prior`` is the class shares that the probabilities assume, where those are not the training prior.
    ``rule`` chooses a class; without one the likeliest is chosen.

    ``term_means`` is the average training row, which explanations measure from. ``class_sizes`` is how
    many rows of each class the probabilities were learned from. ``path`` is how C was chosen, if it was.
    ``left_out`` counts the rows with a gap, in a fit that drops those. A formula keeps its ``sample``.
    ``named_positive`` is the position of the class that the user named as the one of interest.
    """

    estimator: str
    settings: dict[str, Any]
    classes: Array
    training_prior: Floats
    rows: int
    result: FitResult
    encoding: Encoding
    scorer: Scorer
    inference: Inference | None = None
    source: Source | None = None
    prior: Floats | None = None
    calibration: Calibration | None = None
    reweighting: Floats | None = None
    rule: Rule | None = None
    term_means: MayWait[Floats | None] = MayWait(None)
    class_sizes: Floats | None = None
    path: RegularisationPath | None = None
    left_out: LeftOut | None = None
    sample: Sample | None = None
    named_positive: int | None = None
    profile: PendingProfile | None = None
    additive: Additive | None = None
    mean_weight: float = 1.0

    def __post_init__(self) -> None:
        if (
            self.classes.ndim != 1
            or len(set(self.classes.tolist())) != len(self.classes)
            or len(self.classes) < 2
        ):
            raise ValueError("a model needs two or more distinct classes")
        if self.training_prior.shape != self.classes.shape or not (self.training_prior > 0).all():
            raise ValueError("the training prior does not match the classes")
        if not self.mean_weight > 0:
            raise ValueError("the rows have no weight")
        if not self.scorer.fits(self.encoding.width, len(self.classes)):
            raise ValueError("the coefficients do not match the columns and classes")
        if self.path is not None and not self.path.fits(self.encoding.width):
            raise ValueError("the path does not match the columns")
        if self.encoding.offset is not None and len(self.classes) > 2 and self.has_class_scores:
            raise ValueError("an offset needs two classes")
        self._check_adjustments()
        self._spare_design()

    def _spare_design(self) -> None:
        """A record may hold the target and the design without a notice."""
        if self.source is not None:
            design = [self.settings.get(role) for role in ("matched", "strata", "cluster")]
            named = np.hstack(
                [np.array(each, object) for each in (self.source.target, self.source.weight, *design)]
            )
            self.encoding.spare_keys.update(filter(None, named))

    def _check_adjustments(self) -> None:
        count = len(self.classes)
        lengths = {
            "prior": count,
            "class_sizes": count,
            "reweighting": count,
            "term_means": self.encoding.width,
        }
        for name, length in lengths.items():
            values, least = vars(self)[name], {"prior": 0, "class_sizes": -1e-300}.get(name, -np.inf)
            if isinstance(values, np.ndarray) and not (
                values.shape == (length,) and values.min(initial=1) > least and values.max(initial=1) < np.inf
            ):
                raise ValueError(f"{name} does not match the columns and classes")
        errors = None if self.additive is None else self.additive.errors
        if errors is not None and errors.shape != self.linear.coefficients.shape:
            raise ValueError("the bands do not match the coefficients")
        if self.calibration is not None and not self.calibration.fits(count):
            raise ValueError("the calibration does not match the classes")
        if self.rule is not None and not self.rule.fits(count, self.has_probabilities):
            raise ValueError("the decision rule does not match the model")
        if self.positive not in range(count):
            raise ValueError("the positive class is not among the classes")

    @property
    def has_probabilities(self) -> bool:
        """Whether ``probabilities`` is available."""
        return self.calibration is not None or self.scorer.has_probabilities

    @property
    def is_multilabel(self) -> bool:
        """Whether ``classes`` are labels, of which a row has all whose scores are above zero."""
        return getattr(self.scorer, "scheme", None) == "multi-label"

    @property
    def label_separator(self) -> str:
        """What parts a row's labels in a file."""
        return (self.source and self.source.label_separator) or ";"

    @property
    def has_class_scores(self) -> bool:
        """False if the one score is of an ordinal outcome or of matched sets, and so decides no class."""
        return not isinstance(self.scorer, LinearScorer) or self.scorer.has_class_scores

    @property
    def training_profile(self) -> TrainingProfile | None:
        """What the training rows looked like, if that was recorded."""
        return None if self.profile is None else self.profile.get()

    @property
    def assumed_prior(self) -> Floats:
        """The class shares that the probabilities assume."""
        return self.training_prior if self.prior is None else self.prior

    @property
    def is_remapped(self) -> bool:
        """Whether the probabilities differ from the scorer's own."""
        return self.calibration is not None or self.reweighting is not None

    @property
    def costs(self) -> Floats | None:
        """The cost matrix that predictions minimise, if any."""
        return self.rule.costs if isinstance(self.rule, LeastCost) else None

    @property
    def chosen_positive(self) -> int | None:
        """The position of the class that the user named, or else that the threshold flags."""
        if self.named_positive is not None:
            return self.named_positive
        if isinstance(self.rule, Threshold):
            return self.rule.positive
        return self.source.positive if self.source else None

    @property
    def positive(self) -> int:
        """The position of the class that results are shown for: the second, unless another was chosen."""
        return 1 if (chosen := self.chosen_positive) is None else chosen

    @property
    def positive_sign(self) -> int:
        """What turns the scores and coefficients of two classes towards the positive one."""
        return -1 if len(self.classes) == 2 and self.positive == 0 else 1

    @property
    def negative_class(self) -> Any:
        """Of two classes, the label that the positive one is set against. None for more."""
        return self.classes.tolist()[1 - self.positive] if len(self.classes) == 2 else None

    @property
    def linear(self) -> LinearScorer:
        """The scorer, for uses that need a flat boundary."""
        if not isinstance(self.scorer, LinearScorer):
            raise InputError(
                f"This {self.estimator} has no single set of linear coefficients. Use a linear model."
            )
        return self.scorer

    def scores(self, X: Any, first_row: int = 0) -> Floats:
        """Encode and score rows: shape (N, 1) for two classes, else (N, K)."""
        if type(X) is not np.ndarray and (quick := self._row_scorer) and (record := quick.record(X)):
            if (scores := quick.scores(record)) is not None:
                return scores
            X = X if isinstance(record, dict) else record  # so that a frame is not read again
        block, offset = self.encoding.encode_with_offsets(X, first_row, owner=self.estimator)
        try:
            return self.encoded_scores(block, offset)
        except InputError as error:  # a scorer counts rows from the start of its block
            placed = error.message.reworded(lambda f: Row(first_row + f.index) if isinstance(f, Row) else f)
            raise error.saying(placed) from None

    def encoded_scores(self, block: Block, offset: Floats | None) -> Floats:
        """The scores of encoded rows, with each row's offset if the model has one."""
        known, unseen = block.without_unseen() if isinstance(self.scorer, LinearScorer) else (block, None)
        scores = self.scorer.scores(known)
        if unseen is not None:
            scores += unseen @ self.unseen_scores
        return scores if offset is None else scores + offset[:, None]

    @cached_property
    def unseen_scores(self) -> Floats:
        """What an unseen level of each coded column adds to linear scores, which takes all levels to find."""
        return np.asarray(self.encoding.blends @ self.linear.coefficients.T[self.encoding.coded_terms])

    @cached_property
    def _row_scorer(self) -> RowScorer | None:
        return RowScorer.of(self.encoding, self.scorer)

    def with_profile(self, profile: PendingProfile) -> "Model":
        """Unlike ``replace``, this neither checks the other fields again nor works out those that wait."""
        model = object.__new__(Model)
        vars(model).update(vars(self), profile=profile)
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._spare_design()

    def labelled_scores(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[Floats, Ints, Floats | None]:
        """The scores of X, the positions of y among the classes, and the checked weights."""
        scores, (y, sample_weight) = self.scores(X), in_row_order(X, y, sample_weight)
        weights = check_weights(sample_weight, len(scores))
        require_one_label_a_row(y, len(scores))
        return scores, match_labels(y, self.classes, weights), weights

    def log_probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K), from ``scores``."""
        if not self.has_probabilities:
            raise InputError(
                f"{self.estimator} gives scores, not probabilities. "
                + either("Calibrate it to get them.", _CALIBRATE)
            )
        logs = (self.calibration or self.scorer).log_probabilities(scores)
        return logs if self.reweighting is None else normalised(logs + self.reweighting)

    def probabilities(self, scores: Floats) -> Floats:
        """Shape (N, K), from ``scores``."""
        return np.exp(self.log_probabilities(scores))

    def evidence(self, scores: Floats) -> Floats:
        """What a rule reads, shape (N, K): the probabilities if there are any, else each class's score."""
        if self.has_probabilities:
            return self.probabilities(scores)
        return scores * (-1.0, 1.0) if scores.shape[1] == 1 else scores

    def final_scores(self, scores: Floats) -> Floats:
        """``scores``, moved so as to agree with the probabilities where those were remapped."""
        if not self.is_remapped:
            return scores
        logs = self.log_probabilities(scores)
        if scores.shape[1] > 1:
            return logs
        odds = logs[:, 1:] - logs[:, :1]
        if self.calibration is None and getattr(self.scorer, "link", None) == "probit":
            from scipy.special import ndtri_exp

            return np.asarray(-np.sign(odds) * ndtri_exp(logs.min(axis=1, keepdims=True)))
        if self.calibration is None and getattr(self.scorer, "link", None) == "cloglog":
            return np.where(odds < -30, odds, np.log(np.maximum(-logs[:, :1], 1e-300)))
        return odds

    def decide(self, scores: Floats) -> Ints:
        """Each row's predicted position in ``classes``. Without a rule, a tie goes to the earlier class."""
        if self.rule is not None:
            return self.rule.decide(self.evidence(scores))
        if self.is_remapped or not self.has_class_scores:
            scores = self.log_probabilities(scores)
        return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)

    @cached_property
    def score_cut(self) -> float | None:
        """The score above which the second of two classes is predicted; None if there is no such score."""
        if len(self.classes) != 2:
            return None
        if self.rule is None and not self.is_remapped:
            return 0.0
        low, high = -1e100, 1e100
        if self.decide(np.array([[low], [high]])).tolist() != [0, 1]:
            return None
        for _ in range(400):
            middle = (low + high) / 2
            low, high = (low, middle) if self.decide(np.array([[middle]]))[0] else (middle, high)
        return low

    def with_prior(self, prior: Any) -> "Model":
        """The model for a population with these class shares: see ``read_prior``."""
        self.require_probabilities("A prior")
        self.require_prior("Correcting the prior")
        self.require_class_scores("Correcting the prior")
        shares = read_prior(prior, self.classes, self.assumed_prior)
        shift = np.log(shares) - np.log(self.assumed_prior)
        scorer = self.scorer
        if not self.is_remapped and isinstance(scorer, LinearScorer) and scorer.link == "logit":
            bias = scorer.bias + (np.diff(shift) if len(shift) == 2 else shift)
            return replace(self, scorer=replace(scorer, bias=bias), prior=shares)
        earlier = 0 if self.reweighting is None else self.reweighting
        return replace(self, reweighting=earlier + shift, prior=shares)

    def with_positive(self, positive: Any) -> "Model":
        """The model whose results are shown for this class. It predicts the same. None changes nothing."""
        if positive is None:
            return self
        return replace(self, named_positive=class_position(positive, self.classes, "positive"))

    def with_threshold(self, threshold: Any, *, positive: Any = None) -> "Model":
        """The model that predicts ``positive`` from this probability, or score, up. None removes any rule."""
        if threshold is None:
            return replace(self.with_positive(positive), rule=None)
        is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
        if not (is_number and np.isfinite(value := float(threshold))):
            raise InputError(option("threshold") + f" must be a finite number, not {threshold!r}.")
        if self.has_probabilities and not 0 <= value <= 1:
            raise InputError(
                option("threshold") + f" is a probability for this model, so give 0 to 1, not {value:g}."
            )
        rule = Threshold(
            value, self.position_of_positive(positive), "probability" if self.has_probabilities else "score"
        )
        return replace(
            self, rule=rule, named_positive=self.named_positive if positive is None else rule.positive
        )

    def with_costs(self, costs: Any) -> "Model":
        """The model that predicts the class of least expected cost. None removes any rule."""
        if costs is None:
            return replace(self, rule=None)
        self.require_probabilities("A cost matrix")
        return replace(self, rule=LeastCost(read_costs(costs, self.classes)))

    def position_of_positive(self, positive: Any) -> int:
        """Where the class that the user wants flagged is. Only two classes have a default."""
        if positive is not None:
            return class_position(positive, self.classes, "positive")
        if (chosen := self.chosen_positive) is not None:
            return chosen
        if len(self.classes) > 2:
            raise InputError(
                f"With {len(self.classes):,} classes, say which one the threshold is for, such as "
                + option("positive", self.classes.tolist()[-1])
                + "."
            )
        if self.assumed_prior[1] > 0.8:
            rare, common = self.classes.tolist()
            warn(
                f"The threshold is for the second class, {common!r}, which is by far the commoner. Say "
                + option("positive", rare)
                + " to flag the rare class, or "
                + option("positive", common)
                + " to silence this."
            )
        return self.positive

    def require_prior(self, user: str) -> None:
        """Refuse on behalf of ``user`` if the model was converted without its class shares."""
        if self.rows == 0 and self.prior is None:
            raise InputError(
                f"{user} needs the class shares that this converted model was trained on. "
                "Convert it again with from_sklearn(model, training_prior=...)."
            )

    def require_class_scores(self, user: str) -> None:
        """Refuse on behalf of ``user``, such as "A boundary", for an ordinal outcome or matched sets."""
        if not self.has_class_scores:
            raise InputError(
                f"{user} needs the classes' own scores, which a model with "
                + option("order" if len(self.classes) > 2 else "matched")
                + " does not have. Fit without that."
            )

    def require_no_offset(self, user: str) -> None:
        """Refuse on behalf of ``user``, such as "A boundary", if the terms alone do not settle the score."""
        if (name := self.encoding.offset) is not None:
            raise InputError(
                f"{user} is in the space of the terms, but the offset {name!r} moves this model's boundary "
                f"from row to row. Fit {name!r} as an ordinary column instead.",
                kind="offset",
                column=name,
            )

    def require_probabilities(self, user: str) -> None:
        """Refuse on behalf of ``user``, such as "A prior", if there are only scores."""
        if not self.has_probabilities:
            raise InputError(
                f"{user} needs probabilities, but {self.estimator} gives only scores. "
                + either("Calibrate it first.", _CALIBRATE)
            )


def refusal_of_labels(subject: str) -> Message:
    """For whatever needs one class a row."""
    return f"{subject} is a multi-label model, and this needs one class a row. " + either(
        "Use its own methods predict, evaluate and save, or export it or check its drift. estimators_ holds "
        "each label's own model, for reasons and thresholds.",
        "It works with predict, evaluate, export and drift.",
    )


def model_of(fitted: Any, *, multilabel: bool = False) -> Model:
    """The model inside a fitted estimator, or the model itself. A ``multilabel`` one only on request."""
    if isinstance(fitted, Model):
        return fitted
    if not hasattr(type(fitted), "_fitted"):
        raise InputError(
            f"Expected a fitted Separatrix model, not a {type(fitted).__name__}. "
            "Convert a scikit-learn model with from_sklearn, and read a model file with load."
        )
    model: Model = (multilabel and getattr(fitted, "_labelling", None)) or fitted._fitted
    return model
