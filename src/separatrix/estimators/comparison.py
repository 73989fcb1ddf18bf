"""Cross-validating every model on the same folds. Only ``best_estimator`` loads scikit-learn."""

import math
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import fields
from typing import Any

from separatrix.core import progress
from separatrix.core.checks import require_choice
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.text_table import TextTable
from separatrix.encoding.options import WordOptions
from separatrix.learners import LEARNERS, learner_type
from separatrix.learners.base import (
    Learner,
)
from separatrix.learners.fit import fit, prepare
from separatrix.learners.tuning.trials import FAILURES, MEASURES, Trial, baseline, cross_validate
from separatrix.model.model import Model
from separatrix.training.folds import make_folds, quiet_folds, seed_of
from separatrix.training.inputs import LabelledRows, comes_in_parts

BASELINE = "baseline"
_RARE = 0.5  # of an equal share


class Comparison:
    """The result of ``compare``. It prints as a table, best first, with notes below."""

    def __init__(
        self,
        trials: list[Trial],
        by: str | None,
        folds: int,
        learners: dict[str, Learner],
        rows: LabelledRows,
    ) -> None:
        by = by or _fair_measure(trials[-1], rows)
        self._by, self._folds, self._rows = by, folds, rows
        self._trials = sorted(trials, key=lambda trial: (self._badness(trial), trial.failure is not None))
        ranked = [trial for trial in self._trials if trial.name in learners and by in trial.measures]
        if not ranked:
            raise InputError(
                f"No model that was fitted has {MEASURES[by]} on these folds. Use "
                + option("by", "accuracy")
                + "."
            )
        self._ranked, self._learner = ranked, learners[ranked[0].name]
        self._model: Model | None = None

    @property
    def by(self) -> str:
        """The measure that ranks the models."""
        return self._by

    @property
    def best(self) -> str:
        """The name of the best model. Of equals, it is the first that was listed."""
        return self._ranked[0].name

    def best_estimator(self) -> Any:
        """The best model as an estimator, fitted on all rows at the first call."""
        from separatrix.estimators.loading import estimator_of

        return estimator_of(self.best_model())

    def best_model(self) -> Model:
        """What ``best_estimator`` wraps, for use without scikit-learn."""
        if self._model is None:
            self._model = fit(self._learner, self._rows)
        return self._model

    def to_dicts(self) -> list[dict[str, Any]]:
        """The table's rows as JSON values: each measure and its error, seconds, warnings and failure."""
        return [trial.to_dict() | {"best": trial.name == self.best} for trial in self._trials]

    def __repr__(self) -> str:
        return self._table().text(hanging="  ")

    def _table(self) -> TextTable:
        table: list[list[object]] = []
        for trial in self._trials:
            name = trial.name + (" (not fitted)" if trial.failure else " (warned)" * bool(trial.warnings))
            seconds = None if trial.seconds is None else f"{trial.seconds:.3f}"
            table.append([name, *(_spread(trial.measures.get(measure)) for measure in MEASURES), seconds])
        return TextTable(["model", *MEASURES.values(), "seconds"], table, notes=self._notes())

    def _notes(self) -> list[str]:
        best, title = self._ranked[0], MEASURES[self._by]
        reach = self._badness(best) + best.measures[self._by][1]
        close = [trial.name for trial in self._ranked[1:] if self._badness(trial) <= reach]
        verdict = f"Best by {title}: {best.name}."
        if close:
            verdict += f" Within one standard error of it: {', '.join(close)}."
        floor = next(trial for trial in self._trials if trial.name == BASELINE)
        if self._badness(best) >= self._badness(floor) - 1e-12:
            verdict += " No model beats the baseline."
        notes = [
            f"Mean ± standard error over {self._folds} folds. The baseline predicts the commonest class.",
            verdict,
        ]
        for trial in self._trials:
            notes += [f"{trial.name} was not fitted: " + trial.failure] if trial.failure else []
            notes += [f"{trial.name} warned. " + message for message in trial.warnings]
        return notes

    def _badness(self, trial: Trial) -> float:
        if self._by not in trial.measures:
            return math.inf
        return round(trial.measures[self._by][0], 12) * (1 if self._by == "log_loss" else -1)


def _fair_measure(floor: Trial, rows: LabelledRows) -> str:
    """Accuracy rewards never predicting a rare class. ``floor`` shows whether the folds allow an AUC."""
    is_uneven = rows.totals.min() < _RARE * rows.totals.mean()
    return "auc" if is_uneven and "auc" in floor.measures else "accuracy"


def _spread(pair: tuple[float, float] | None) -> str | None:
    if pair is None:
        return None
    return f"{pair[0]:.4f} ± {pair[1]:.4f}" if math.isfinite(pair[1]) else f"{pair[0]:.4f}"


def compare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    models: Any = None,
    by: str | None = None,
    cv: Any = None,
    groups: Any = None,
    random_state: Any = None,
    standardize: bool = False,
    class_weight: Any = None,
    missing: str = "error",
    categorical: Any = None,
    text: Any = None,
    basis: str | None = None,
    **words: Any,
) -> Comparison:
    """Cross-validate models on the same folds. Each fold learns its own encoding.

    Parameters
    ----------
    models : names among "logistic", "probit", "svm", "perceptron", "least-squares", "lda", "qda" and
        "additive" (all by default), or a dict from names of your own to Separatrix estimators.
    by : what ranks them: "accuracy", "balanced_accuracy", "auc" or "log_loss". None is accuracy, or the AUC
        if a class has less than half of an equal share.
    cv, groups, random_state : the folds, as in ``LogisticRegressionCV``.
    standardize, class_weight, missing, categorical, text, basis : options for the models that are named.
        ``standardize`` matters only to those with a penalty.
    words : ``ngrams`` and the other options on text, for those models too.

    The result prints as a table, and has ``to_dicts()``, ``by``, ``best`` and ``best_estimator()``. A model
    that cannot be fitted is listed with the reason.

    >>> import separatrix as sx
    >>> X, y = [[x] for x in range(-20, 21)], [abs(x) < 10 for x in range(-20, 21)]
    >>> result = sx.compare(X, y, models=["logistic", "qda"])
    >>> result.best, result.best_estimator().predict([[0], [18]]).tolist()
    ('qda', [True, False])
    """
    if by is not None:
        require_choice("by", by, MEASURES)
    if comes_in_parts(X):
        raise InputError("Comparing models needs all rows in memory. Compare them on a sample.")
    options = {"standardize": standardize, "class_weight": class_weight, "missing": missing}
    learners = _learners(
        models,
        options
        | {"categorical": categorical, "text": text, "basis": basis}
        | WordOptions(**words).word_options,
    )
    rows = LabelledRows.of(X, y, sample_weight, groups)
    folds = make_folds(cv, rows, seed=seed_of(random_state))
    trials: list[Trial] = []
    for name, learner in learners.items():
        progress.report(f"comparing: {name}")
        try:
            if class_weight is not None and learner.needs.class_weight is None:
                remedy = either("Give it priors instead.", "Use fit --prior instead.")
                raise InputError("It takes no " + option("class_weight") + ". " + remedy)
            # All rows first, so that a bad cell is named by the user's row, and each notice is given once.
            with quiet_folds() if any(not trial.failure for trial in trials) else nullcontext():
                prepare(learner, rows).require_finite()
        except FAILURES as error:
            trials.append(Trial.failed(name, error))
        else:
            trials.append(cross_validate(name, learner, rows, folds))
    if all(trial.failure for trial in trials):
        raise InputError(trials[0].failure or "")
    return Comparison([*trials, baseline(BASELINE, rows, folds)], by, len(folds), learners, rows)


def _learners(models: Any, options: dict[str, Any]) -> dict[str, Learner]:
    if isinstance(models, Mapping) and models:
        for name, value in options.items():
            if not (value is None or value is False or (name == "missing" and value == "error")):
                raise InputError(
                    option(name) + " applies only to models given by name. Set it on each estimator."
                )
        return {str(name): _learner_of(name, estimator) for name, estimator in models.items()}
    names = list(LEARNERS) if models is None else [models] if isinstance(models, str) else models
    if not (isinstance(names, Iterable) and (names := list(names))):
        raise InputError(
            option("models") + f" must be a list of names, or a dict of estimators, not {models!r}."
        )
    learners = {}
    for name in names:
        require_choice("Each of models", name, LEARNERS)
        kind = learner_type(name)
        learners[name] = kind(
            **{each.name: options[each.name] for each in fields(kind) if each.name in options}
        )
    return learners


def _learner_of(name: Any, estimator: Any) -> Learner:
    if name == BASELINE:
        raise InputError(f"The name {BASELINE!r} is taken by the commonest class. Use another.")
    if not hasattr(type(estimator), "_learner"):
        raise InputError(f"models[{name!r}] must be a Separatrix estimator, not {estimator!r}.")
    learner: Learner = estimator._learner()
    return learner
