"""The methods of estimators that maximise a likelihood."""

from typing import Any

from separatrix.core.arrays import Floats
from separatrix.estimators.linear import LinearModel
from separatrix.inference.marginal_effects import marginal_effects
from separatrix.inference.probability_intervals import probability_intervals
from separatrix.inference.summary import Summary, summarise


class LikelihoodModel(LinearModel):
    """A linear model with standard errors."""

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        level: float = 0.95,
        reference: Any = None,
        cov: str = "model",
        groups: Any = None,
    ) -> Summary:
        """Each coefficient with its standard error, p-value, interval and odds ratio.

        A penalised fit has Laplace posterior intervals and no p-values. Weights count as frequencies.

        Parameters
        ----------
        X, y, sample_weight : the training rows, which the model does not keep. Robust errors need them, and
            so does a large fit that went without its intervals.
        level : the coverage of the intervals.
        reference : the class that the others are set against; the first by default.
        cov : "model" for the inverse information, "sandwich", or "cluster".
        groups : for "cluster", each row's group, or the name of the column of X that holds it.

        >>> import separatrix as sx
        >>> X, y = {"dose": [0, 0, 0, 1, 1, 1]}, ["ill", "ill", "well", "ill", "well", "well"]
        >>> print(sx.LogisticRegression(C=float("inf")).fit(X, y).summary())
        LogisticRegression (maximum likelihood): 'well' against 'ill'
        <BLANKLINE>
        term        estimate  std error      z      p  lower 95%  upper 95%  odds ratio
        intercept  -0.693147      1.225  -0.57  0.571    -3.0936     1.7073         0.5
        dose         1.38629      1.732   0.80  0.423    -2.0085     4.7811           4
        ...
        """
        return summarise(
            self._fitted,
            X,
            y,
            sample_weight=sample_weight,
            level=level,
            reference=reference,
            cov=cov,
            groups=groups,
        )

    def marginal_effects(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        level: float = 0.95,
        cov: str = "model",
        groups: Any = None,
    ) -> Summary:
        """Each column's effect on the probabilities, averaged over the rows of X.

        A number's effect is a slope, and a level's is the change from the column's first level. Give y only
        with the training rows, where ``summary`` would need them; the other arguments are as there.

        >>> import separatrix as sx
        >>> X, y = {"arm": ["a", "a", "a", "b", "b", "b"]}, [0, 0, 1, 0, 1, 1]
        >>> [row] = sx.LogisticRegression(C=float("inf")).fit(X, y).marginal_effects(X).to_dicts()
        >>> row["term"], round(row["estimate"], 4)
        ('arm=b', 0.3333)
        """
        return marginal_effects(
            self._fitted, X, y, sample_weight=sample_weight, level=level, cov=cov, groups=groups
        )

    def predict_proba_interval(
        self, X: Any, *, level: float = 0.95, training: Any = None
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds for ``predict_proba``, each of its shape.

        A large fit that went without its covariance needs ``training=(X, y)`` or ``(X, y, sample_weight)``.

        >>> import separatrix as sx
        >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
        >>> model = sx.LogisticRegression(C=float("inf")).fit(X, y)
        >>> lower, upper = model.predict_proba_interval([[1]])
        >>> lower.round(2), upper.round(2)
        (array([[0.04, 0.15]]), array([[0.85, 0.96]]))
        """
        return probability_intervals(self._fitted, X, level=level, training=training)
