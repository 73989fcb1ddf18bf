from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import separatrix as sx
from separatrix.evaluation.calibration import fit_calibration
from separatrix.learners.fit import fit
from separatrix.learners.likelihood import LogisticLearner
from separatrix.learners.wrappers import BalancedLearner, CalibratedLearner
from separatrix.training.folds import make_folds
from separatrix.training.inputs import LabelledRows
from tests.evaluation.populations import gaussian_rows, reloaded

BALANCING = ["weights", "undersample", "oversample"]
CALIBRATIONS = ["platt", "temperature", "isotonic"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrapper", ["Balanced", "Calibrated"])
def test_scikit_learns_checks(wrapper):
    results = check_estimator(getattr(sx, wrapper)(sx.LogisticRegression()), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("method", BALANCING)
def test_a_balanced_fit_once_corrected_is_calibrated_at_the_true_prior(method):
    rng = np.random.default_rng(0)
    training, (X, y) = gaussian_rows(rng, 20_000, [0.98, 0.02]), gaussian_rows(rng, 50_000, [0.98, 0.02])
    model = sx.Balanced(sx.LogisticRegression(), method=method).fit(*training)
    assert model.training_prior_ == pytest.approx([0.5, 0.5])
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.02, abs=0.003)
    assert sx.evaluate(model, X, y).calibration_error < 0.004
    assert sx.evaluate(model.set_params(restore_prior=False).fit(*training), X, y).calibration_error > 0.2


def test_balancing_by_weights_is_class_weight_balanced():
    X, y = gaussian_rows(np.random.default_rng(1), 300, [0.7, 0.2, 0.1])
    weights = np.arange(300) % 4
    ours = sx.Balanced(sx.LogisticRegression(), restore_prior=False).fit(X, y, weights)
    plain = sx.LogisticRegression(class_weight="balanced").fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), plain.predict_proba(X), atol=1e-8)


def test_balancing_says_what_it_cannot_do():
    X, y = gaussian_rows(np.random.default_rng(1), 100, [0.6, 0.4])
    with pytest.warns(sx.DataWarning, match="not restored"):
        assert not hasattr(sx.Balanced(sx.LinearSVC()).fit(X, y), "predict_proba")
    with pytest.raises(sx.InputError, match="wraps a Separatrix estimator"):
        sx.Balanced(LinearSVC()).fit(X, y)
    X[row := np.flatnonzero(y)[-1], 0] = np.nan
    with pytest.raises(sx.InputError, match=f"row {row}"):
        sx.Balanced(sx.LogisticRegression(), method="undersample").fit(X, y)


@dataclass(frozen=True, kw_only=True)
class Spy(LogisticLearner):
    seen: set = field(default_factory=set)

    def train(self, training, start=None):
        self.seen.add(frozenset(int(term.value) for term in training.encoding.terms))
        return super().train(training, start)


@pytest.mark.parametrize("method", BALANCING)
def test_nothing_leaks_across_folds(method):
    """The only column names the row, so it predicts the label only through a leak."""
    X, y = {"row": [f"{row}" for row in range(200)]}, np.arange(200) % 5 == 0
    spy = Spy(C=100, categorical=["row"])
    model = fit(CalibratedLearner(inner=BalancedLearner(inner=spy, method=method)), X, y)
    assert len(spy.seen) == 6
    for fold in make_folds(5, LabelledRows.of(X, y)):
        assert sum(seen <= set(fold.train) for seen in spy.seen) == 1
    remembered = {"row": [term.value for term in model.encoding.terms]}
    assert model.probabilities(model.scores(remembered))[:, 1].max() < 0.6


def test_oversampling_outside_the_folds_leaks_nothing_either():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(150, 200)), np.arange(150) % 6 == 0
    calibrated = sx.Calibrated(sx.LogisticRegression(C=100))
    model = sx.Balanced(calibrated, method="oversample").fit(X, y)
    assert model.predict_proba(X)[y, 1].mean() < 0.6


@pytest.mark.parametrize(("method", "theirs"), [("platt", "sigmoid"), ("isotonic", "isotonic")])
def test_calibration_matches_scikit_learn(method, theirs):
    X, y = gaussian_rows(np.random.default_rng(3), 1500, [0.7, 0.3])
    folds, weights = StratifiedKFold(3), 1 + np.arange(1500) % 3
    ours = sx.Calibrated(sx.LeastSquaresClassifier(), method=method, cv=folds).fit(X, y, weights)
    peer = CalibratedClassifierCV(sx.LeastSquaresClassifier(), method=theirs, cv=folds, ensemble=False)
    np.testing.assert_allclose(ours.predict_proba(X), peer.fit(X, y, weights).predict_proba(X), atol=5e-4)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_temperature_is_the_optimum_in_any_units(scale):
    X, y = gaussian_rows(np.random.default_rng(4), 300, [0.6, 0.3, 0.1])
    doubt = 1 / (np.bincount(y)[y, None] + 2)
    targets = np.where(np.eye(3)[y], 1 - doubt, doubt / 2)
    best = minimize(lambda t: -(targets * log_softmax(t[0] * X + t[1:], axis=1)).sum(), np.zeros(4)).x
    found = fit_calibration("temperature", scale * X, y, np.ones(300)).log_probabilities(scale * X)
    np.testing.assert_allclose(found, log_softmax(best[0] * X + best[1:], axis=1), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("prior", [[0.8, 0.2], [0.5, 0.3, 0.2]])
@pytest.mark.parametrize(
    ("kind", "method"),
    [("LinearSVC", "platt"), ("Perceptron", "temperature"), ("LeastSquaresClassifier", "isotonic")],
)
def test_scores_become_good_probabilities(kind, method, prior, tmp_path):
    rng = np.random.default_rng(5)
    training, (X, y) = gaussian_rows(rng, 2000, prior), gaussian_rows(rng, 5000, prior)
    inner = getattr(sx, kind)(**{"max_iter": 5} if kind == "Perceptron" else {})
    model = sx.Calibrated(sx.Balanced(inner, method="undersample"), method=method).fit(*training)
    result = sx.evaluate(model, X, y)
    assert result.calibration_error < (0.1 if kind == "Perceptron" else 0.04)
    assert result.log_loss < result.baseline.log_loss
    loaded = reloaded(model, tmp_path)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("method", CALIBRATIONS)
def test_a_fitted_model_is_calibrated_on_held_out_rows(method, tmp_path):
    rng = np.random.default_rng(6)
    fitted = sx.QuadraticDiscriminantAnalysis().fit(*gaussian_rows(rng, 200, [0.5, 0.5]))
    X, y = gaussian_rows(rng, 2000, [0.9, 0.1])
    model = sx.Calibrated(fitted, method=method, cv="prefit").fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-3)
    assert model.prior_[1] == pytest.approx(y.mean())
    frozen = sx.Calibrated(FrozenEstimator(fitted), method=method).fit(X, y)
    np.testing.assert_array_equal(reloaded(frozen, tmp_path).predict_proba(X), model.predict_proba(X))
    with pytest.raises(sx.InputError, match="none of the classes 1"):
        model.fit(X[y == 0], y[y == 0])


@pytest.mark.parametrize("method", CALIBRATIONS)
def test_separated_scores_never_give_certainty(method):
    X, y = np.r_[0:20, 100:120][:, None], np.arange(40) >= 20
    p = sx.Calibrated(sx.LinearSVC(), method=method).fit(X, y).predict_proba(X)
    assert 0.005 < p.min() < 0.06


def test_calibrating_a_restless_perceptron_names_the_remedy():
    X, y = np.arange(20.0)[:, None], np.arange(20) % 2
    with pytest.warns(sx.ConvergenceWarning) as caught:
        sx.Calibrated(sx.Perceptron(max_iter=3)).fit(X, y)
    assert any("variant='averaged'" in str(warning.message) for warning in caught)
