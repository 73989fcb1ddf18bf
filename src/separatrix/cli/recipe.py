"""A fit with all that surrounds it: tuning, balancing, calibration and a threshold, in that order."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from separatrix.cli.decisions import Decisions, require_probabilities
from separatrix.cli.fit_options import FoldFlags, ImbalanceFlags
from separatrix.cli.folding import Folding, fold_flags_given
from separatrix.cli.learner import make_learner, model_name
from separatrix.cli.options import ColumnFlags, DecisionFlags, ModelFlags
from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.checks import require_fraction
from separatrix.core.errors import InputError, warn
from separatrix.encoding import EncodingOptions, learn_encoding
from separatrix.learners.balanced import BalancedLearner
from separatrix.learners.base import Learner
from separatrix.model.model import Model
from separatrix.model.rules import Threshold
from separatrix.model.scorers import LinearScorer
from separatrix.training.folds import LabelledRows, quiet_folds

_ONLY_SCORES = ("svm", "perceptron", "least-squares")
_FEW_FLAGGED = 20


@dataclass(frozen=True)
class Recipe:
    """``learner`` does each plain fit. If ``tunes``, its C is still to be chosen."""

    learner: Learner
    extras: ImbalanceFlags
    tunes: bool
    one_se: bool
    seed: int

    @classmethod
    def of(
        cls,
        settings: ModelFlags,
        columns: ColumnFlags,
        extras: ImbalanceFlags,
        deciding: DecisionFlags,
        folds: FoldFlags,
        one_se: bool,
    ) -> "Recipe":
        """Refuse, before any data is read, the flags that contradict each other or would do nothing."""
        name, tunes = model_name(settings.model), settings.C == "auto"
        if tunes and (name != "logistic" or settings.firth):
            other = "--firth" if settings.firth else f"--model {name}"
            raise InputError(f"--C auto tunes penalised logistic regression, not {other}. Leave one out.")
        if name == "perceptron" and (extras.calibrate, extras.precision, extras.recall) != (None,) * 3:
            settings = _steadied(settings)
        shuffles = any(value is not None for value in vars(extras).values())
        learner = make_learner(replace(settings, C=None) if tunes else settings, columns, shuffles=shuffles)
        recipe = cls(learner, extras, tunes, one_se, settings.seed or 0)
        has_probabilities = name not in _ONLY_SCORES or extras.calibrate is not None
        require_probabilities(deciding, f"--model {name}", has_probabilities)
        _check_rule(extras, deciding, has_probabilities)
        _check_balance(extras, settings, name, has_probabilities)
        if one_se and not tunes:
            raise InputError("--one-se is a rule for --C auto. Add that, or leave it out.")
        if (given := fold_flags_given(folds)) and not (tunes or extras.calibrate or recipe.goal):
            raise InputError(
                f"{given[0]} is for the folds of --C auto, --calibrate, --precision or --recall. Add one of "
                "those, or leave it out."
            )
        return recipe

    @property
    def goal(self) -> tuple[Literal["precision", "recall"], float] | None:
        """What the threshold must reach."""
        if self.extras.precision is not None:
            return "precision", self.extras.precision
        return None if self.extras.recall is None else ("recall", self.extras.recall)

    @property
    def steps(self) -> list[str]:
        """The flags that need the rows before they are encoded."""
        named = ("balance", "calibrate", "precision", "recall")
        return ["--C auto"] * self.tunes + [f"--{n}" for n in named if getattr(self.extras, n) is not None]

    def fit(self, rows: LabelledRows, folding: Folding, decisions: Decisions) -> tuple[Model, dict[str, Any]]:
        """The model, and the ``tuning`` and ``reached`` that its folds found."""
        recipe, model, found = self, None, dict[str, Any]()
        if self.tunes:
            tuned = self._tune(rows, folding)
            found["tuning"] = _tuning_facts(tuned, self.one_se)
            recipe = replace(self, learner=replace(self.learner, **{"C": found["tuning"]["C"]}))
            model = None if self.extras.balance or self.extras.calibrate else tuned
        model = decisions.apply(model or recipe._fit_once(rows, folding))
        if self.goal:
            model, found["reached"] = recipe._reach(model, rows, folding, decisions)
        return model, found

    def _balanced(self) -> BalancedLearner:
        assert self.extras.balance
        restores = self.extras.restore_prior is not False
        return BalancedLearner(
            inner=self.learner, method=self.extras.balance, restore_prior=restores, random_state=self.seed
        )

    def _tune(self, rows: LabelledRows, folding: Folding) -> Model:
        from separatrix.learners.tuning.logistic_cv import LogisticCVLearner

        if self.extras.balance:  # copies are weights, so that none can fall on both sides of a fold
            self.learner.prepare(rows.X, rows.y, rows.weights).require_finite()
            kept = self._balanced().balance(replace(rows, X=np.arange(len(rows.labels))))
            rows, folding = replace(rows.take(kept.X), weights=kept.weights), folding.take(kept.X)
        own = vars(self.learner)
        tuner = LogisticCVLearner(
            cv=folding.cv,
            one_standard_error=self.one_se,
            l1_ratios=[own["l1_ratio"]] if own["l1_ratio"] else None,
            **{field.name: own[field.name] for field in fields(LogisticCVLearner) if field.name in own},
        )
        return tuner.fit(rows.X, rows.y, rows.weights, groups=folding.keys)

    def _fit_once(self, rows: LabelledRows, folding: Folding) -> Model:
        learner = self._balanced() if self.extras.balance else self.learner
        if not self.extras.calibrate:
            return learner.fit(rows.X, rows.y, rows.weights)
        from separatrix.learners.calibrated import CalibratedLearner

        model = CalibratedLearner(inner=learner, method=self.extras.calibrate, cv=folding).fit(
            rows.X, rows.y, rows.weights
        )
        return replace(model, settings=model.settings | {"cv": folding.cv})

    def _reach(
        self, model: Model, rows: LabelledRows, folding: Folding, decisions: Decisions
    ) -> tuple[Model, dict[str, Any]]:
        """Set the threshold from each row's probability under a model that never saw that row."""
        assert self.goal
        if len(model.classes) != len(rows.classes):
            raise InputError(
                f"--{self.goal[0]} needs every class, but one has no --class-weight. Give it one."
            )
        k, folds, parts = model.position_of_positive(decisions.positive), folding.folds(rows), []
        for number, fold in enumerate(folds, 1):
            progress.report(f"choosing the threshold: fold {number} of {len(folds)}")
            with quiet_folds():
                stranger = decisions.apply(self._fit_once(rows.take(fold.train), folding.take(fold.train)))
                parts.append(stranger.evidence(stranger.scores(rows.take(fold.test).X)))
        held_out, evidence = rows.take(np.concatenate([fold.test for fold in folds])), np.vstack(parts)
        weights = held_out.row_weights
        if decisions.prior is not None:  # precision depends on the shares that the model will meet
            weights = weights * model.assumed_prior[held_out.labels] / held_out.totals[held_out.labels]
        value = _threshold(model, *self.goal, evidence, held_out, weights, k)
        flagged, wanted = weights * (evidence[:, k] >= value), held_out.labels == k
        if (count := np.count_nonzero(flagged)) < _FEW_FLAGGED:
            warn(f"The threshold flags only {count} held-out row(s), so new rows may fall well short of it.")
        hits = float(flagged[wanted].sum())
        reached = {"precision": hits / flagged.sum(), "recall": hits / weights[wanted].sum()}
        return model.with_threshold(value, positive=model.classes[k]), reached | {"folds": len(folds)}


def _threshold(
    model: Model,
    measure: Literal["precision", "recall"],
    goal: float,
    evidence: Floats,
    rows: LabelledRows,
    weights: Floats,
    k: int,
) -> float:
    """``reaching`` takes one model and its X. The folds have several, so it gets one that echoes them."""
    from separatrix.evaluation.operating_point import reaching

    X = evidence[:, [k]] * (2 * k - 1) if evidence.shape[1] == 2 else evidence
    scorer = LinearScorer(np.eye(X.shape[1]), np.zeros(X.shape[1]), "none")
    encoding = learn_encoding(X, None, EncodingOptions())[0]
    echo = Model(
        model.estimator, {}, model.classes, model.training_prior, len(X), model.result, encoding, scorer
    )
    rule = reaching(echo, measure, goal, X, rows.y, weights, positive=model.classes[k]).rule
    assert isinstance(rule, Threshold)
    return rule.value


def _tuning_facts(model: Model, one_se: bool) -> dict[str, Any]:
    path = model.path
    assert path is not None
    curve = zip(path.Cs.tolist(), path.mean_loss.tolist(), path.loss_error.tolist(), strict=True)
    return {
        "C": path.chosen,
        "folds": len(path.fold_losses),
        "one_se": one_se,
        "path": [{"C": C, "log_loss": loss, "std_error": error} for C, loss, error in curve],
    }


def _steadied(settings: ModelFlags) -> ModelFlags:
    """What folds learn about scores carries over only to a model whose weights are like theirs."""
    reason = "Where classes overlap, the plain perceptron's scores differ from one fold to the next"
    if settings.variant is None:
        warn(f"{reason}, so --variant averaged was used.")
    elif settings.variant == "plain":
        warn(f"{reason}, so its probabilities or threshold may be far off. Use --variant averaged.")
    return replace(settings, variant=settings.variant or "averaged")


def _check_rule(extras: ImbalanceFlags, deciding: DecisionFlags, has_probabilities: bool) -> None:
    goals = {"--precision": extras.precision, "--recall": extras.recall}
    rules = goals | {"--threshold": deciding.threshold, "--costs": deciding.costs or None}
    if len(given := [name for name, value in rules.items() if value is not None]) > 1:
        raise InputError(f"{given[0]} and {given[1]} are two rules for one choice. Give one.")
    for name in given:
        if name in goals or (name == "--threshold" and has_probabilities):
            require_fraction(name, rules[name])
    if deciding.prior == ["estimate"]:
        raise InputError("--prior estimate works on new rows. Give it to predict or evaluate.")


def _check_balance(extras: ImbalanceFlags, settings: ModelFlags, name: str, has_probabilities: bool) -> None:
    if extras.balance is None:
        if extras.restore_prior is not None:
            raise InputError("Only --balance changes the prior, so there is none to restore. Add it.")
    elif settings.class_weight:
        raise InputError("--balance and --class-weight both weigh the classes. Give one.")
    elif name == "perceptron" and extras.balance != "undersample":
        raise InputError("The perceptron takes no weights or copies. Use --balance undersample.")
    elif extras.calibrate and extras.restore_prior is False:
        raise InputError(
            "--calibrate restores the true prior. For equal shares, add --prior uniform instead."
        )
    elif extras.restore_prior and not has_probabilities:
        raise InputError(f"--model {name} has no probabilities to restore a prior in. Add --calibrate platt.")
