"""Linear and quadratic discriminant analysis."""

import sys
from typing import Any, Self, cast

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import _check_feature_names_in

from separatrix.core.arrays import Array, Floats
from separatrix.encoding.series import is_from
from separatrix.estimators.base import Classifier
from separatrix.estimators.linear import LinearModel
from separatrix.learners.closed_form.gaussian import GaussianLearner, LdaLearner, QdaLearner
from separatrix.model import generation
from separatrix.model.gaussians import Gaussians


class GaussianClassifier(Classifier):
    """An estimator with a Gaussian for each class."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to an array, sparse matrix or data frame X, with labels y of any type.

        A row of weight 2 counts as that row twice, and one of weight 0 as no row.
        """
        super().fit(X, y, sample_weight)
        self._likes_pandas = is_from("pandas", X, "DataFrame")
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one ``fit`` on all the rows so far, also after ``load``.

        The first call fixes the classes (give ``classes`` if it lacks some) and how columns are encoded.
        A class has probability zero until its first row arrives.

        >>> import separatrix as sx
        >>> model = sx.LinearDiscriminantAnalysis().partial_fit([[0], [2]], ["a", "a"], classes=["a", "b"])
        >>> model.partial_fit([[5], [9]], ["b", "b"]).means_.tolist()
        [[1.0], [7.0]]
        """
        learner = cast(GaussianLearner, self._learner())
        self._model = learner.update(self.__dict__.get("_model"), (X, y, sample_weight), classes)
        self._likes_pandas = is_from("pandas", X, "DataFrame")
        return self

    def sample(self, n: int = 1, random_state: Any = None, *, label: Any = None) -> tuple[Any, Array]:
        """Draw ``n`` new rows X and their classes y: in the shares ``priors_``, or all of class ``label``.

        After a fit on named columns X is a frame: pandas if the fit's was, else Polars.

        >>> import separatrix as sx
        >>> model = sx.LinearDiscriminantAnalysis().fit([[0], [2], [50], [52]], ["a", "a", "b", "b"])
        >>> X, y = model.sample(1000, random_state=0, label="b")
        >>> X.shape, round(X.mean()), set(y.tolist())
        ((1000, 1), 51, {'b'})
        """
        values, labels = generation.sample(self._fitted, n, random_state, label)
        if (names := self._fitted.encoding.column_names) is None:
            return values, labels
        if self.__dict__.get("_likes_pandas") and "pandas" in sys.modules:
            return sys.modules["pandas"].DataFrame(values, columns=list(names)), labels
        import polars as pl

        return pl.DataFrame(values, schema=list(names), orient="row"), labels

    def class_log_density(self, X: Any) -> Floats:
        """ln p(x | class), of shape (rows, classes). Constant and repeated columns do not count."""
        block = self._fitted.encoding.encode(X, owner=self._fitted.estimator)
        return np.where(self._gaussians.moments.weights > 0, self._gaussians.log_densities(block), -np.inf)

    @property
    def means_(self) -> Floats:
        """Each class's mean, of shape (classes, terms)."""
        return self._gaussians.means

    @property
    def priors_(self) -> Floats:
        """The class shares that the probabilities assume."""
        return self._fitted.assumed_prior

    @property
    def _gaussians(self) -> Gaussians:
        return generation.gaussians_of(self._fitted)


class LinearDiscriminantAnalysis(TransformerMixin, GaussianClassifier, LinearModel):  # type: ignore[misc]
    """Gaussian classes that share one covariance, and so have flat boundaries.

    The results do not depend on the columns' units or offsets. Constant and repeated columns change
    nothing. A singular covariance is reported, and shrunk.

    Parameters
    ----------
    solver, store_covariance, tol : accepted for scikit-learn's sake. They change nothing.
    shrinkage : None, or how far to shrink the correlations towards zero: from 0 to 1, or "auto".
    priors : each class's share, as a list or a dict. None takes the weighted shares of the training rows.
    n_components : the number of columns that ``transform`` gives. None gives min(terms, classes − 1).
    unbiased : divide the scatter by N − K, as textbooks and R do, instead of by N.
    missing, categorical, text, basis : as in ``LogisticRegression``.

    Attributes
    ----------
    means_, covariance_, priors_ : the Gaussians.
    coef_, intercept_ : the scores.
    scalings_, xbar_, explained_variance_ratio_ : Fisher's projection.

    >>> import separatrix as sx
    >>> X, y = [[0, 1], [1, 3], [2, 2], [5, 1], [6, 3], [7, 2]], ["a", "a", "a", "b", "b", "b"]
    >>> model = sx.LinearDiscriminantAnalysis().fit(X, y)
    >>> model.predict([[1, 2], [6, 2]]).tolist(), model.transform(X).shape
    (['a', 'b'], (6, 1))
    """

    _learner_type = LdaLearner

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        *,
        unbiased: bool = False,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
        **words: Any,
    ) -> None:
        self._remember(locals())

    def transform(self, X: Any) -> Floats:
        """Fisher's projection: the coordinates that best part the classes, with unit variance within them."""
        gaussians, block = self._gaussians, self._fitted.encoding.encode(X, owner=self._fitted.estimator)
        directions = self.scalings_[:, : self._components]
        return np.asarray(
            block.shifted(gaussians.moments.centre).times(directions) - gaussians.middle @ directions
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns of ``transform``, which are scikit-learn's."""
        count = len(self.explained_variance_ratio_)
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.array([f"lineardiscriminantanalysis{at}" for at in range(count)], dtype=object)

    @property
    def covariance_(self) -> Floats:
        """The shared covariance, after any shrinkage."""
        return np.asarray(self._gaussians.covariances[0])

    @property
    def shrinkage_(self) -> float:
        """The shrinkage that was applied."""
        return float(self._gaussians.shrinkage[0])

    @property
    def scalings_(self) -> Floats:
        """Fisher's directions, one in each column: ``transform`` is ``(X − xbar_) @ scalings_``."""
        return self._gaussians.fisher[0]

    @property
    def xbar_(self) -> Floats:
        """The mean of the class means, weighted by the priors of the fit."""
        return self._gaussians.moments.centre + self._gaussians.middle

    @property
    def explained_variance_ratio_(self) -> Floats:
        """Each component's share of the variance between classes."""
        return self._gaussians.fisher[1][: self._components]

    @property
    def _components(self) -> int | None:
        count: int | None = self._fitted.settings.get("n_components")
        return count


class QuadraticDiscriminantAnalysis(GaussianClassifier):
    """Gaussian classes with a covariance each, and so with curved boundaries.

    The results do not depend on the columns' units or offsets. Constant and repeated columns change
    nothing. A class whose covariance is singular is named, and the covariances are then shrunk.

    Parameters
    ----------
    shrinkage : None, or how far to shrink each class's correlations towards zero: from 0 to 1, or "auto".
        At 1 this is Gaussian naive Bayes.
    priors : each class's share, as a list or a dict. None takes the weighted shares of the training rows.
    unbiased : divide each scatter by its class's N − 1, as textbooks and R do, instead of by N.
    reg_param : scikit-learn's ``(1 − reg_param)·Σ + reg_param·I``. Unlike ``shrinkage``, it depends on units.
    solver, store_covariance, tol : accepted for scikit-learn's sake. They change nothing.
    missing, categorical, text, basis : as in ``LogisticRegression``.

    Attributes
    ----------
    means_, covariance_, priors_ : the Gaussians.
    rotations_, scalings_ : their principal axes, and the variance along each.

    >>> import separatrix as sx
    >>> X, y = [[-1], [0], [1], [-9], [0], [9]], ["tight"] * 3 + ["wide"] * 3
    >>> sx.QuadraticDiscriminantAnalysis().fit(X, y).predict([[-5], [0], [5]]).tolist()
    ['wide', 'tight', 'wide']
    """

    _learner_type = QdaLearner

    def __init__(
        self,
        *,
        shrinkage: float | str | None = None,
        priors: Any = None,
        unbiased: bool = False,
        reg_param: float = 0.0,
        solver: str = "svd",
        store_covariance: bool = False,
        tol: float = 1e-4,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
        **words: Any,
    ) -> None:
        self._remember(locals())

    @property
    def covariance_(self) -> Floats:
        """Each class's covariance after any shrinkage, of shape (classes, terms, terms)."""
        return self._gaussians.covariances

    @property
    def rotations_(self) -> Floats:
        """Each class's principal axes, one in each column, the longest first."""
        return np.asarray(np.linalg.eigh(self.covariance_).eigenvectors[:, :, ::-1])

    @property
    def scalings_(self) -> Floats:
        """Each class's variance along its principal axes."""
        return np.asarray(np.maximum(np.linalg.eigvalsh(self.covariance_)[:, ::-1], 0))

    @property
    def shrinkage_(self) -> Floats:
        """The shrinkage, or ``reg_param``, that was applied to each class."""
        return self._gaussians.shrinkage
