"""The picture of an additive model shows its table."""

import datetime as dt

import numpy as np
import pytest
from matplotlib.figure import Figure

import separatrix as sx


@pytest.mark.parametrize("classes", [2, 3])
def test_panels_are_ranked_and_draw_the_effects(classes):
    rng = np.random.default_rng(0)
    x, days, level = rng.lognormal(0, 3, 900), rng.integers(0, 700, 900), rng.choice(["$a^$", "b"], 900)
    score = 4 * (x > 1) * (level == "b") + days / 200 + rng.logistic(size=900)
    X = {
        "x": np.where(days % 9, x, np.nan),
        "day": [dt.date(2020, 1, 1) + dt.timedelta(int(n)) for n in days],
    }
    y = np.quantile(score, np.arange(1, classes) / classes).searchsorted(score)
    model, figure = sx.AdditiveClassifier().fit(X | {"level": level}, y), Figure()
    panels, effects = sx.plot.effects(model, ax=figure.subplots(2, 3)), model.effects()
    figure.draw_without_rendering()
    by_name = {panel.get_title("left").split("\n")[0]: panel for panel in panels}
    assert list(by_name) == list(effects.importances)
    assert "x & level" in by_name
    listed = [row["effect"] for row in effects.to_dicts() if row["term"] == "x" and row["value"] is not None]
    drawn = [line.get_ydata() for line in by_name["x"].lines if line.get_gid() == "curve"]
    np.testing.assert_allclose(np.hstack(drawn), listed)
    with pytest.raises(sx.InputError, match="'z'"):
        sx.plot.effects(model, ["z"])
