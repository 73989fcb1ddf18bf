"""A model as values: its scores, its probabilities, its choice of class and the reasons for a score."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from separatrix.core.arrays import Array
from separatrix.encoding.cells import spell
from separatrix.encoding.limits import MAX_MAGNITUDE
from separatrix.exports.links import between_cuts, both_signs, calibrated, linked, log_chances, normalised
from separatrix.exports.terms import Terms
from separatrix.exports.values import Value, apply, concat, exp, is_missing, refusal, total, where
from separatrix.model.explanation import explainable
from separatrix.model.gaussians import Gaussians
from separatrix.model.model import Model
from separatrix.model.ordinal import OrdinalScorer
from separatrix.model.reasons import LEAST_CONTRIBUTION
from separatrix.model.rules import LeastCost, Threshold
from separatrix.model.scorecard import SCORECARD, points_of
from separatrix.model.scorers import LinearScorer, MatchedScorer, QdaScorer, Scorer, VotingScorer, contests

Labels: TypeAlias = list[bool] | list[int] | list[float] | list[str]

_MOST_SHARES = 50_000_000  # of terms in columns, which reasons hold as a dense table


class Plan:
    """What an export computes. A refusal names the format as ``target``.

    ``values`` are the probabilities, or else the scores, and ``choice`` is the position of the predicted
    class. In a row that ``predict`` would refuse they are missing, and -1. Matched sets have only scores.
    A multi-label model's ``choice`` is 1 or 0 for each label.
    """

    def __init__(self, model: Model, target: str) -> None:
        self.model, self._target = model, target
        voters = voters_of(model.scorer)
        self._forms = forms = linear_forms(voters)
        centre = np.zeros(model.encoding.width) if forms.centre is None else forms.centre
        is_squared = any(isinstance(voter, QdaScorer) for voter in voters)
        self._terms = Terms(model.encoding, centre, MAX_MAGNITUDE ** (0.5 if is_squared else 1), target)
        weights, parts = forms.coefficients.T, self._terms.parts
        self._sums = [part.times(weights[part.terms]) for part in parts]
        bias = forms.bias + sum((part.origins - centre[part.terms]) @ weights[part.terms] for part in parts)
        # The bias comes last, as in the library, so that a large one rounds the sum only once.
        summed = apply("add", *self._sums, bias)
        scores = _tallied(model.scorer, _margins(voters, summed) if is_squared else summed)
        self._scores = total([scores, *(offset for _, offset in self._terms.offsets)])
        self._is_refused = is_missing(concat(self._terms.checks or [self._scores]).row_sum())
        is_matched = isinstance(model.scorer, MatchedScorer)
        self.has_probabilities = model.has_probabilities and not is_matched
        self.values = where(
            self._is_refused, np.nan, self._evidence if self.has_probabilities else self._scores
        )
        self.choice = None if is_matched else where(self._is_refused, -1, self._decided)

    @cached_property
    def points(self) -> Value | None:
        """Each row's points, if the model is a scorecard."""
        if self.model.estimator != SCORECARD:
            return None
        points = points_of(self.model).astype(float)[:, None]
        return where(
            self._is_refused, np.nan, total([part.times(points[part.terms]) for part in self._terms.parts])
        )

    def reasons(self, count: int, positive: int | None) -> list[tuple[Value, Value]]:
        """The columns that most raise the score of ``positive``, or else of each row's prediction.

        Each reason is a position in X and a contribution, or -1 and missing where no more raise it.
        """
        width, left = self.model.encoding.n_columns, self._contributions(positive)
        reasons = []
        for _ in range(min(count, width)):
            at, size = left.argmax(), left.row_max()
            size = where(self._is_refused, np.nan, where(size > LEAST_CONTRIBUTION, size, np.nan))
            reasons.append((where(is_missing(size), -1, at), size))
            left = where(apply("equal", at, np.arange(width)), 0.0, left)
        return reasons

    @cached_property
    def _log_probabilities(self) -> Value:
        model, scores = self.model, self._scores
        if model.calibration is not None:
            logs = calibrated(model.calibration, scores)
        elif isinstance(model.scorer, OrdinalScorer):
            logs = between_cuts(model.scorer.link, model.scorer.cuts, scores)
        elif model.is_multilabel:
            links = (getattr(voter, "link", "logit") for voter in voters_of(model.scorer))
            logs = concat([log_chances(link, scores.take([at])) for at, link in enumerate(links)])
        elif isinstance(model.scorer, VotingScorer) and scores.width > 1:
            logs = normalised(log_chances(self._forms.link, scores))
        else:
            logs = linked(self._forms.link, scores)
        return logs if model.reweighting is None else normalised(logs + model.reweighting)

    @cached_property
    def _evidence(self) -> Value:
        if self.model.has_probabilities:
            return exp(self._log_probabilities)
        return both_signs(self._scores) if self._scores.width == 1 else self._scores

    @cached_property
    def _decided(self) -> Value:
        model, rule = self.model, self.model.rule
        if model.is_multilabel:
            return where(self._scores > 0.0, 1, 0)
        # On the score, since a flat stretch of probabilities may lie within rounding of a threshold.
        if model.score_cut is not None:
            return where(self._scores > model.score_cut, 1, 0)
        if isinstance(rule, LeastCost):
            return (self._evidence @ -rule.costs).argmax()
        if isinstance(rule, Threshold):
            others = np.delete(np.arange(len(model.classes)), rule.positive)
            best = self._evidence.take(others).argmax()
            is_reached = self._evidence.take([rule.positive]) >= float(rule.value)
            return where(is_reached, rule.positive, where(best < rule.positive, best, best + 1))
        has_own_order = model.is_remapped or not model.has_class_scores
        return (self._log_probabilities if has_own_order else self._scores).argmax()

    def _contributions(self, positive: int | None) -> Value:
        """Each column's effect on the score, against that of an average training row."""
        scorer, means = explainable(self.model)
        term_map, outputs = self.model.encoding.term_map, len(scorer.bias)
        effects: list[list[Value]] = [[] for _ in range(len(term_map))]
        for part, summed in zip(self._terms.parts, self._sums, strict=True):
            shares = term_map.shares[part.terms]
            columns = np.unique(shares.indices)
            if len(part.terms) * len(columns) * outputs > _MOST_SHARES:
                raise refusal(
                    self._target, f"reasons among {len(columns):,} columns", "Leave the reasons out."
                )
            split = shares[:, columns].toarray()[:, :, None] * scorer.coefficients.T[part.terms, None]
            weights = split.reshape(len(split), -1)
            sums = summed if len(columns) == 1 else part.times(weights)
            sums += (part.origins - means[part.terms]) @ weights
            for at, column in enumerate(columns.tolist()):
                effects[column].append(sums.take(range(at * outputs, (at + 1) * outputs)))
        for names, offset in self._terms.offsets:
            for name in names:
                effects[term_map.position(name)].append(offset / float(len(names)))
        nothing = self._scores @ np.zeros((outputs, outputs))
        by_column = [total(effect or [nothing]) for effect in effects]
        if outputs == 1:
            return concat(by_column) * (-1.0 if positive == 0 else 1.0)
        if positive is not None:
            return concat([effect.take([positive]) for effect in by_column])
        is_chosen = apply("equal", self._decided, np.arange(outputs))
        return concat([where(is_chosen, effect, 0.0).row_sum() for effect in by_column])


def voters_of(scorer: Scorer) -> Sequence[LinearScorer | QdaScorer]:
    """The scorers that vote, or the scorer itself."""
    return scorer.voters if isinstance(scorer, VotingScorer) else [scorer]


def linear_forms(voters: Sequence[LinearScorer | QdaScorer]) -> LinearScorer:
    """The linear forms that the voters are made of as one scorer, measured from the first one's centre."""
    each = [_whitened(voter.gaussians) if isinstance(voter, QdaScorer) else voter for voter in voters]
    centres = [np.zeros(one.coefficients.shape[1]) if one.centre is None else one.centre for one in each]
    biases = [one.bias + one.coefficients @ (centres[0] - c) for one, c in zip(each, centres, strict=True)]
    return LinearScorer(
        np.vstack([one.coefficients for one in each]), np.hstack(biases), each[0].link, centres[0]
    )


def _whitened(gaussians: Gaussians) -> LinearScorer:
    """Each class's independent unit deviations."""
    moments, kept, whiteners = gaussians.moments, gaussians.kept, gaussians.whiteners
    coefficients = np.zeros((len(whiteners), max(len(kept), 1), len(moments.centre)))
    coefficients[:, : len(kept), kept] = whiteners.transpose(0, 2, 1)
    bias = -np.einsum("kfd,kd->kf", coefficients, moments.means).ravel()
    return LinearScorer(coefficients.reshape(len(bias), -1), bias, "logit", moments.centre)


def _margins(voters: Sequence[LinearScorer | QdaScorer], forms: Value) -> Value:
    """The scores of each voter, where some are quadratic."""
    scores, start = [], 0
    for voter in voters:
        if isinstance(voter, QdaScorer):
            gaussians = voter.gaussians
            peaks = np.log(gaussians.whiteners.diagonal(0, 1, 2)).sum(axis=1) + gaussians.log_priors
            halves = np.repeat(np.eye(len(peaks)), max(len(gaussians.kept), 1), axis=0) / 2
            own = forms.take(range(start, start + len(halves)))
            joint = peaks - apply("square", own) @ halves
            scores.append(joint.take([1]) - joint.take([0]) if len(peaks) == 2 else joint)
        else:
            scores.append(own := forms.take([start]))
        start += own.width
    return concat(scores)


def _tallied(scorer: Scorer, margins: Value) -> Value:
    """One against one, a score is the class's wins plus its summed margins squeezed into (−⅓, ⅓)."""
    if not isinstance(scorer, VotingScorer) or scorer.scheme != "one-vs-one" or scorer.classes == 2:
        return margins
    negative, positive = np.eye(scorer.classes)[np.array(contests(scorer.scheme, scorer.classes)).T]
    wins: Value = where(margins > 0.0, 1.0, 0.0) @ (positive - negative) + negative.sum(axis=0)
    sums: Value = margins @ (positive - negative)
    return wins + sums / (abs(sums) + 1.0) / 3.0


def plain_labels(classes: Array) -> Labels:
    """Booleans, 64-bit integers or floats if all the labels are such, else their text."""
    labels = (classes.astype("M8[us]") if classes.dtype.kind == "M" else classes).tolist()
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]  # as the command line writes them
    if {type(label) for label in labels} in ({bool}, {int}, {float}) and all(abs(n) < 2**63 for n in labels):
        return list(labels)
    return [spell(label) for label in labels]
