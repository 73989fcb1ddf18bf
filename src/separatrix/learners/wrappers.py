"""Learners around another: training on balanced classes, and calibrating on held-out scores."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.checks import require_choice, require_flag, require_random_state
from separatrix.core.errors import InputError, warn, warn_unconverged
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.datasets import Response
from separatrix.encoding import EncodingOptions
from separatrix.encoding.alignment import in_row_order
from separatrix.evaluation.calibration import METHODS, fit_calibration
from separatrix.learners.base import Learner, Needs, RowLearner, at_most
from separatrix.learners.fit import fit, prepare
from separatrix.model.calibration import Temperature
from separatrix.model.model import Model
from separatrix.model.rules import Threshold
from separatrix.model.scorers import LinearScorer
from separatrix.model.settings import settings_to_json
from separatrix.training.folds import THIN_FOLDS, Fold, make_folds, quiet_folds
from separatrix.training.inputs import LabelledRows, read_response

BALANCING = ("weights", "undersample", "oversample")


@dataclass(frozen=True, kw_only=True)
class WrapperLearner(RowLearner):
    """The options on columns are those of ``inner``, which encodes whatever rows it is given."""

    arguments: ClassVar[tuple[str, ...]]
    """Those of the public class, after its estimator."""

    inner: Learner

    @property
    def needs(self) -> Needs:
        return replace(self.inner.needs, rows_in_memory=self._refusal_of_streams())

    @abstractmethod
    def _refusal_of_streams(self) -> str: ...

    @property
    def gives_probabilities(self) -> bool:
        return self.inner.gives_probabilities

    def encoding_options(self) -> EncodingOptions:
        return self.inner.encoding_options()

    def with_columns(self, **options: Any) -> Self:
        return replace(self, inner=self.inner.with_columns(**options))

    def for_fold(self, groups: int | None) -> Self:
        return replace(self, inner=self.inner.for_fold(groups))

    def wrap(self, model: Model) -> Model:
        """``model`` under this learner's name, with its own name and settings kept as ``estimator``."""
        own = settings_to_json({name: getattr(self, name) for name in self.arguments})
        inner = {"name": model.estimator, "settings": model.settings}
        return replace(model, estimator=self.estimator, settings={"estimator": inner, **own})


def fit_folds(
    learner: Learner, rows: LabelledRows, folds: list[Fold], purpose: str
) -> list[tuple[Fold, Model]]:
    """Each fold with its model. All that ``learner`` tunes or learns, it learns from the training rows.

    A fold is left out if those are too few to be cut again, as the first in time may be.
    """
    fitted = []
    for number, fold in enumerate(folds, 1):
        progress.report(f"{purpose}: fold {number} of {len(folds)}")
        train = rows.take(fold.train)
        groups = None if train.groups is None else len(np.unique(train.groups))
        try:
            with quiet_folds():
                fitted.append((fold, fit(learner.for_fold(groups), train)))
        except InputError as error:
            if error.kind != THIN_FOLDS or (number == len(folds) and not fitted):
                raise
    return fitted


@dataclass(frozen=True, kw_only=True)
class BalancedLearner(WrapperLearner):
    """The options of ``Balanced``."""

    estimator = "Balanced"
    arguments = ("method", "restore_prior", "random_state")

    method: str = "weights"
    restore_prior: bool = True
    random_state: Any = 0

    def __post_init__(self) -> None:
        require_choice("method", self.method, BALANCING)
        require_flag("restore_prior", self.restore_prior)
        require_random_state(self.random_state)

    def _refusal_of_streams(self) -> str:
        return either(
            "Balancing needs all rows in memory. On a stream or a cluster, fit with "
            "class_weight='balanced' and then set the true prior.",
            "--balance needs all rows in memory. Use --class-weight balanced, with the true shares in "
            "--prior.",
        )

    def fit_rows(self, rows: LabelledRows) -> Model:
        try:
            model = fit(self.inner, self.balance(rows))
        except InputError:
            if self.method == "undersample":  # name a bad cell by its row in the user's data
                prepare(self.inner, rows).require_finite()
            raise
        if self.restore_prior and model.has_probabilities:
            model = model.with_prior(rows.totals / rows.totals.sum())
        elif self.restore_prior:
            warn(
                f"{model.estimator} gives no probabilities, so the true prior was not restored: it "
                "predicts as if the classes were equally common. "
                + either("Calibrate it, or say ", "Add --calibrate platt, or ")
                + option("restore_prior", False)
                + "."
            )
        return self.wrap(model)

    def balance(self, rows: LabelledRows) -> LabelledRows:
        """Rows in which every class has the same weight.

        Copies of a row become its weight, so that no later split can put them on both sides.
        """
        totals = rows.totals
        target = {"undersample": totals.min(), "oversample": totals.max()}.get(self.method, totals.mean())
        if self.method != "weights":
            copies = self._copies(rows, target / totals)
            rows = (
                rows.take(np.flatnonzero(copies)) if self.method == "undersample" else rows.reweighted(copies)
            )
        return rows.reweighted((target / rows.totals)[rows.labels])

    def _copies(self, rows: LabelledRows, growth: Floats) -> Floats:
        seed = self.random_state
        generator = np.random.default_rng(int(seed) if isinstance(seed, Integral) else seed)
        copies, counts = np.zeros(len(rows.labels)), rows.row_weights > 0
        for k, factor in enumerate(growth):
            members = np.flatnonzero((rows.labels == k) & counts)
            size, wanted = len(members), int(np.clip(np.round(len(members) * factor), 1, 2.0**53))
            if wanted < size:
                copies[generator.choice(members, wanted, replace=False)] = 1
            else:
                copies[members] = 1 + generator.multinomial(wanted - size, np.full(size, 1 / size))
        return copies


@dataclass(frozen=True, kw_only=True)
class CalibratedLearner(WrapperLearner):
    """The options of ``Calibrated``."""

    estimator = "Calibrated"
    arguments = ("method", "cv")

    method: str = "platt"
    cv: Any = 5
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)

    def _refusal_of_streams(self) -> str:
        return either(
            "Calibration by folds needs all rows in memory. Fit the model first, then calibrate it on "
            "held-out rows that fit in memory.",
            "--calibrate needs all rows in memory. Fit a sample, or use --model logistic as it is.",
        )

    @property
    def gives_probabilities(self) -> bool:
        return True

    def for_fold(self, groups: int | None) -> Self:
        return replace(super().for_fold(groups), cv=at_most(self.cv, groups))

    def fit_rows(self, rows: LabelledRows) -> Model:
        folds = make_folds(self.cv, rows, seed=self.seed)
        inner = self.inner
        if isinstance(inner, BalancedLearner):  # calibration restores the prior itself
            inner = replace(inner, restore_prior=False)
        model = fit(inner, rows)
        if len(model.classes) != len(rows.classes):
            raise InputError(
                "A class has a "
                + option("class_weight")
                + " of zero, so it cannot be calibrated. Drop its rows."
            )
        if isinstance(self.inner, BalancedLearner):
            model = replace(
                model, settings=model.settings | {"restore_prior": bool(self.inner.restore_prior)}
            )
        if inner.unsteadiness and not model.result.converged:
            warn_unconverged(inner.unsteadiness)
        fitted = fit_folds(inner, rows, folds, "calibrating")
        with quiet_folds():
            scores = [each.scores(rows.take(fold.test).X) for fold, each in fitted]
        tested = np.concatenate([fold.test for fold, _ in fitted])
        if len(lone := np.flatnonzero(np.bincount(rows.labels, rows.row_weights > 0) == 1)):
            warn(
                f"The classes {listing(rows.classes[lone].tolist())} have one row each, which cannot be held "
                "out, so their probabilities are optimistic. Collect more rows, or merge them with others."
            )
            extra = np.setdiff1d(np.flatnonzero(np.isin(rows.labels, lone) & (rows.row_weights > 0)), tested)
            if len(extra):
                tested, scores = np.r_[tested, extra], [*scores, model.scores(rows.take(extra).X)]
        return self.wrap(_calibrated(model, self.method, np.vstack(scores), rows.response.take(tested)))


def calibrate(model: Model, X: Any, y: Any, sample_weight: Any = None, *, method: str = "platt") -> Model:
    """An already fitted model, calibrated on rows that it has not seen."""
    require_choice("method", method, METHODS)
    scores, (y, sample_weight) = model.scores(X), in_row_order(X, y, sample_weight)
    _, response = read_response(y, sample_weight, classes=model.classes, rows=len(scores))
    kept = np.flatnonzero(response.row_weights)
    if isinstance(model.rule, Threshold):
        warn("The model's threshold was chosen before calibration, so it was removed. Set it again.")
        model = replace(model, rule=None)
    return replace(
        _calibrated(model, method, scores[kept], response.take(kept)),
        estimator=CalibratedLearner.estimator,
        settings={"estimator": {"name": model.estimator, "settings": model.settings}, "method": method},
    )


def _calibrated(model: Model, method: str, scores: Floats, response: Response) -> Model:
    totals = response.totals(len(model.classes))
    if not totals.all():
        raise InputError(
            f"The held-out rows have none of the classes {listing(model.classes[totals == 0].tolist())}. "
            "Calibrate on rows of every class.",
            kind=THIN_FOLDS,
        )
    calibration, scorer = fit_calibration(method, scores, response.labels, response.row_weights), model.scorer
    model = replace(
        model,
        calibration=calibration,
        reweighting=None,
        prior=totals / totals.sum(),
        inference=None,
        class_sizes=response.effective_sizes(len(totals)),
    )
    if not (isinstance(calibration, Temperature) and isinstance(scorer, LinearScorer)):
        return model
    if model.encoding.offset is not None:  # the slope scales that too, and it has no coefficient
        return model
    # A softmax of linear scores is a softmax model, which can be explained and exported like any other.
    slope, biases = calibration.slope, calibration.biases
    scorer = LinearScorer(slope * scorer.coefficients, slope * scorer.bias + biases, "logit", scorer.centre)
    return replace(model, scorer=scorer, calibration=None)
