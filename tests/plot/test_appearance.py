import io
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure

import separatrix as sx
from separatrix.plot import style
from tests.plot.reading import legend_words

NAMES = ["$5 to $10", "$\\nosuch$", "_hidden"]
PICTURES = {
    "roc": sx.plot.roc,
    "precision_recall": sx.plot.precision_recall,
    "reliability": sx.plot.reliability,
    "confusion": sx.plot.confusion,
    "data_space": sx.plot.data_space,
    "coefficients": lambda model, X, y: sx.plot.coefficients(model),
    "gaussians": lambda model, X, y: sx.plot.gaussians(model),
    "hulls": lambda model, X, y: sx.plot.hulls(X, y),
    "multiclass": lambda model, X, y: sx.plot.multiclass(X, y)[-1],
    "weight_space": lambda model, X, y: sx.plot.weight_space(X, y == NAMES[0]),
    "lifted": lambda model, X, y: sx.plot.lifted(X, y == NAMES[0]),
}


@pytest.mark.parametrize("name", PICTURES)
def test_awkward_names_render_and_nothing_is_cut_off(pair, name):
    X = {"$\\bad$ price": pair[0][:, 0], "_cost in $^$": pair[0][:, 1]}
    y = np.array(NAMES)[np.unique(pair[1], return_inverse=True)[1]]
    before = dict(mpl.rcParams)
    ax = PICTURES[name](sx.LinearDiscriminantAnalysis().fit(X, y), X, y)
    ax.figure.draw_without_rendering()  # this raises if a name is read as mathematics
    box, size = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
    assert (box.min > -0.01).all()
    assert (box.max < size + 0.01).all()
    assert all([ax.get_xlabel(), ax.get_ylabel(), ax.get_title("left")])
    assert dict(mpl.rcParams) == before
    if name in ("data_space", "gaussians", "hulls", "multiclass"):
        assert legend_words(ax)[:3] == NAMES


def chinese_picture():
    X, y = {"长度": [0, 1, 2, 3]}, ["企鹅", "企鹅", "海豹", "海豹"]
    return sx.plot.data_space(sx.LogisticRegression().fit(X, y), X, y, ax=Figure().subplots())


def test_chinese_finds_a_font():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no CJK font is installed")
    ax = chinese_picture()
    for kind in ("png", "svg", "pdf"):
        ax.figure.savefig(io.BytesIO(), format=kind)  # a missing glyph warns, which is an error here
    assert ax.get_xlabel() == "长度"


def test_without_a_font_the_warning_says_what_to_install(monkeypatch):
    latin = [font for font in font_manager.fontManager.ttflist if font.name.startswith("DejaVu")]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", latin)
    with pytest.warns(sx.DataWarning, match="Noto Sans CJK"):
        chinese_picture()


def test_classes_differ_in_look():
    assert len({style.marker(k) for k in range(13)}) == 13
    assert len({(style.colour(k), style.marker(k)) for k in range(156)}) == 156


def test_a_bare_model_draws_without_scikit_learn_or_pyplot():
    script = """
import sys
from matplotlib.figure import Figure
import separatrix as sx
from separatrix.learners.fit import fit
from separatrix.learners.likelihood import LogisticLearner
X, y = {"a": [0, 1, 2, 3, 4, 5], "b": list("uvvuuv")}, [0, 0, 1, 0, 1, 1]
model = fit(LogisticLearner(), X, y)
for draw in (sx.plot.roc, sx.plot.confusion, sx.plot.data_space):
    ax = Figure().subplots()
    assert draw(model, X, y, ax=ax) is ax
sx.plot.coefficients(model, ax=Figure().subplots())
assert not {"sklearn", "numba", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
