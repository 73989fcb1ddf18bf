"""The picture of an additive model shows its table."""

import datetime as dt
from itertools import pairwise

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


def test_ticks_are_whole_and_apart_on_a_phone():
    rng = np.random.default_rng(0)
    limit, joint = rng.uniform(0, 9e5, 1200), rng.random(1200) < 0.3
    checked = rng.choice(["Not Verified", "Source Verified", "Verified"], 1200)
    y = limit / 3e5 + 4 * joint * (checked == "Verified") + rng.logistic(size=1200) > 2
    model = sx.AdditiveClassifier().fit({"limit": limit, "checked": checked, "joint": joint}, y)

    def ticks(fitted, term):
        figure = Figure((3.7, 2.9), layout="constrained")
        (panel,) = sx.plot.effects(fitted, term, ax=figure.subplots())
        figure.draw_without_rendering()
        spans = sorted(tuple(tick.get_window_extent().intervalx) for tick in panel.get_xticklabels())
        assert all(left[1] < right[0] for left, right in pairwise(spans))
        return [tick.get_text() for tick in panel.get_yticklabels()]

    ticks(model, "limit")
    assert ticks(model, "checked & joint") == ["true", "false"]
    bins = [row["bin"] for row in model.scorecard().to_dicts() if row["column"] == "limit"]
    assert ticks(model.scorecard(), "limit") == [name.replace("or (missing)", "◀") for name in bins]
