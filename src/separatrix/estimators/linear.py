"""Estimators with flat boundaries: their attributes and geometry, and going on from earlier weights."""

from dataclasses import replace
from operator import attrgetter, is_
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.utils.metaestimators import available_if

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.estimators.base import Classifier
from separatrix.estimators.selection import by_column_for_selectors, importances
from separatrix.learners.base import Learner, option_names
from separatrix.learners.fit import fit
from separatrix.learners.parts import Unbuilt
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.by_class import class_position
from separatrix.model.model import Model


class _ExposedWeights(NamedTuple):
    """Copies of a model's weights, which the user holds and may edit in place."""

    model: Model
    coefficients: Floats
    intercepts: Floats


class LinearModel(Classifier):
    """An estimator whose scores are ``X @ coef_.T + intercept_``."""

    @property
    def _fitted(self) -> Model:
        """The model, after any edit such as ``coef_[0, 2] = 0``."""
        model, exposed = super()._fitted, self.__dict__.get("_exposed")
        if exposed is not None and exposed.model is model:
            is_same = np.array_equal(exposed.coefficients, model.linear.coefficients)
            if not (is_same and np.array_equal(exposed.intercepts, model.linear.intercepts)):
                model = self._model = _with_weights(model, exposed.coefficients, exposed.intercepts)
                self._exposed = exposed._replace(model=model)
        return model

    def _expose(self) -> _ExposedWeights:
        model = self._fitted
        exposed: _ExposedWeights | None = self.__dict__.get("_exposed")
        if exposed is None or exposed.model is not model:
            exposed = self._exposed = _ExposedWeights(
                model, model.linear.coefficients.copy(), model.linear.intercepts.copy()
            )
        return exposed

    @property
    def coef_(self) -> Floats:
        """Shape (1, terms) for two classes, else (classes, terms), in the units of the columns."""
        exposed = self._expose()
        return by_column_for_selectors(exposed.model.encoding, exposed.coefficients)

    @coef_.setter
    def coef_(self, coefficients: Any) -> None:
        self._model = _with_weights(self._fitted, coefficients, self.intercept_)

    @property
    def feature_importances_(self) -> Floats:
        """The size of each column's effect on the scores, shape (columns,), for feature selection.

        For a number it is the size of its coefficient, and so depends on its unit.

        >>> import separatrix as sx
        >>> X = {"city": ["a", "b", "c", "a", "b", "c"], "dose": [0, 0, 0, 1, 1, 1]}
        >>> sx.LogisticRegression().fit(X, [0, 0, 0, 1, 1, 1]).feature_importances_.round(1).tolist()
        [0.0, 1.1]
        """
        return importances(self._fitted.encoding, self._fitted.linear.coefficients)

    @property
    def intercept_(self) -> Floats:
        """Shape (1,) for two classes, else (classes,)."""
        return self._expose().intercepts

    @intercept_.setter
    def intercept_(self, intercepts: Any) -> None:
        self._model = _with_weights(self._fitted, self.coef_, intercepts)

    @property
    def n_iter_(self) -> Ints | int:
        """The number of iterations, in scikit-learn's shape."""
        return np.array([self.result_.iterations])

    def signed_distance(self, X: Any) -> Floats:
        """Each row's distance from the decision boundary, in the units of ``terms_``.

        For two classes the shape is (rows,), and ``classes_[1]`` is on the positive side. For more it is
        (rows, classes). A row's own class has its distance to the nearest boundary, and each other class
        minus the distance to the furthest of that class's boundaries that the row would have to cross.
        Where weights are all zero there is no boundary, and the distance is infinite.

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression().fit(*sx.logic_gate("and"))
        >>> model.coef_, model.intercept_ = [3, 4], -5
        >>> model.signed_distance([[0, 0], [3, 4]]).tolist()
        [-1.0, 4.0]
        """
        scores, coefficients = self._fitted.scores(X) + self._score_shifts(), self.coef_
        if len(coefficients) == 1:
            return _distances(scores, coefficients)[:, 0]
        distances = np.empty_like(scores)
        for own in range(len(coefficients)):
            apart = _distances(scores[:, own, None] - scores, coefficients[own] - coefficients)
            apart[:, own] = np.inf
            distances[:, own] = apart.min(axis=1)
        return distances

    def boundary(self, first: Any = None, second: Any = None) -> tuple[Floats, float]:
        """(w, b) such that two classes meet where ``w·x + b = 0``, with ``second`` on the positive side.

        x is in the units of ``terms_``. A model of two classes needs no arguments.

        >>> import separatrix as sx
        >>> normal, offset = sx.LogisticRegression().fit([[1], [2], [4], [5]], list("aabb")).boundary()
        >>> round(-offset / float(normal[0]), 6)
        3.0
        """
        classes = self.classes_
        if first is None and second is None and len(classes) == 2:
            j, k = 0, 1
        elif first is None or second is None:
            raise InputError(
                f"Name the two classes whose boundary you want, from {listing(classes.tolist())}."
            )
        else:
            j, k = class_position(first, classes, "first"), class_position(second, classes, "second")
        if j == k:
            raise InputError(f"A boundary lies between two classes, but both are {first!r}. Name another.")
        rows = np.column_stack([self.coef_, self.intercept_ + self._score_shifts()])
        plane = (k - j) * rows[0] if len(rows) == 1 else rows[k] - rows[j]
        return plane[:-1], float(plane[-1])

    def _score_shifts(self) -> Floats:
        """What a threshold, costs or a prior add to the scores before the largest wins."""
        model = self._fitted
        model.require_no_offset("A boundary")
        model.require_class_scores("A boundary")
        if model.score_cut is not None:
            return np.array([-model.score_cut])
        if model.rule is None and not model.is_remapped:
            return np.zeros(len(model.classes))
        if len(model.classes) == 2:
            raise InputError(
                "Under its threshold or costs this model has no boundary: it never changes class."
            )
        raise InputError(
            "With more than two classes, a threshold, costs, calibration or a probit's prior curve the "
            "boundaries. Use the model as it was fitted."
        )


def _with_weights(model: Model, coefficients: Any, intercepts: Any) -> Model:
    coefficients, bias = np.array(coefficients, float, ndmin=2), np.array(intercepts, float, ndmin=1)
    linear = model.linear
    for name, given, present in (
        ("coef_", coefficients, linear.coefficients),
        ("intercept_", bias, linear.bias),
    ):
        if given.shape != present.shape or not np.isfinite(given).all():
            raise InputError(f"{name} must be finite numbers of shape {present.shape}.")
    scorer = replace(linear, coefficients=coefficients, bias=bias, centre=None)
    return replace(model, scorer=scorer, inference=None)


def _distances(scores: Floats, normals: Floats) -> Floats:
    """Each column of scores over the length of its normal. A score of zero is on the boundary."""
    with np.errstate(divide="ignore", over="ignore"):
        lengths = np.hypot.reduce(normals, axis=1, initial=0.0)  # squares could underflow
        return np.asarray(np.divide(scores, lengths, out=np.zeros_like(scores), where=scores != 0))


def _uses_sgd(estimator: Any) -> bool:
    if estimator.solver != "sgd":
        raise AttributeError("partial_fit needs " + option("solver", "sgd") + ".")
    return True


class SmoothModel(LinearModel):
    """One that can go on from given weights, or learn from one part of the data at a time."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to an array, sparse matrix or data frame X, with labels y of any type.

        A row of weight 2 counts as that row twice, and one of weight 0 as no row. ``coef_init`` and
        ``intercept_init``, shaped like ``coef_`` and ``intercept_``, are where the solver starts.

        >>> import separatrix as sx
        >>> X, y = sx.logic_gate("and")
        >>> model = sx.LogisticRegression().fit(X, y, coef_init=[-5, -5], intercept_init=3)
        >>> model.result_.history[0].weights.tolist()
        [[3.0, -5.0, -5.0]]
        """
        learner = cast(SmoothLearner, self._learner())
        if coef_init is None and intercept_init is None:
            self._model = fit(
                learner, X, y, sample_weight, start=self._earlier if learner.warm_start else None
            )
        else:
            from separatrix.learners.incremental import fit_from

            self._model = fit_from(learner, (X, y, sample_weight), coef_init, intercept_init)
        self.__dict__.pop("_experience", None)
        return self

    def _has_options_of(self, learner: Learner) -> bool:
        """Whether it can serve again. Checking the options anew is a good share of a small step."""
        options = attrgetter(*option_names(type(learner)))
        return all(map(is_, options(self), options(learner)))

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles share nothing that ``partial_fit`` changes in place."""
        if (experience := vars(self).get("_experience")) is None:
            return dict(super().__getstate__())
        own = {"_model": self._fitted, "_experience": experience.detached()}
        return dict(super().__getstate__()) | own

    @available_if(_uses_sgd)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch over these rows, going on from the present weights. It needs ``solver="sgd"``.

        The first call lists all ``classes``, and its rows fix the levels, words and basis functions.
        A prior, threshold or costs that were set stay.

        >>> import separatrix as sx
        >>> model = sx.LogisticRegression(solver="sgd", random_state=0)
        >>> for _ in range(5):
        ...     _ = model.partial_fit([[0], [1], [4], [5]], list("aabb"), classes=["a", "b"])
        >>> model.predict([[0], [5]]).tolist()
        ['a', 'b']
        """
        from separatrix.learners.incremental import one_more_epoch

        if "_exposed" in vars(self):
            _ = self._fitted  # which takes in any edit of the weights
        earlier, past = vars(self).get("_model"), vars(self).get("_experience")
        is_unchanged = isinstance(earlier, Unbuilt) and self._has_options_of(earlier.learner)
        learner = cast(SmoothLearner, cast(Unbuilt, earlier).learner if is_unchanged else self._learner())
        self._model, self._experience = one_more_epoch(learner, earlier, past, (X, y, sample_weight), classes)
        self.__dict__.pop("_exposed", None)
        return self
