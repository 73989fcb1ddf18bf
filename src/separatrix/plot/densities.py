"""The Gaussians that a generative model has fitted, and rows drawn from them."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from separatrix.core.arrays import Floats
from separatrix.core.checks import require_count
from separatrix.core.errors import InputError
from separatrix.core.messages import either
from separatrix.model.generation import gaussians_of
from separatrix.model.model import model_of
from separatrix.plot.plane import axis_names, class_entries, draw_points, frame, numeric_positions, window_of
from separatrix.plot.style import INK, axes, colour, label, legend, line_style

_MASSES = {0.5: "-", 0.95: "--"}


def gaussians(
    model: Any, columns: Any = None, *, samples: int = 300, random_state: Any = 0, ax: Axes | None = None
) -> Axes:
    """The ellipses that hold 50% and 95% of each class of an LDA or QDA, with rows sampled from the model.

    ``columns`` defaults to the two numeric ones whose class means differ most. One column gives densities.

    >>> import separatrix as sx
    >>> X, y = [[0, 1], [1, 0], [1, 2], [5, 5], [6, 4], [7, 7]], list("aaabbb")
    >>> sx.plot.gaussians(sx.LinearDiscriminantAnalysis().fit(X, y)).get_xlabel()
    'x0'
    """
    fitted = model_of(model)
    densities, encoding = gaussians_of(fitted), fitted.encoding
    require_count("samples", samples)
    if not encoding.n_numeric:
        raise InputError(
            "Gaussians are drawn over numeric columns, and this model has none. Draw "
            + either("data_space", "--kind data-space")
            + "."
        )
    means, covariances = densities.means, densities.covariances
    if columns is None:
        within = covariances.diagonal(0, 1, 2).mean(axis=0)
        numbers = encoding.term_map.numbers
        parting = (means.var(axis=0) / np.where(within > 0, within, np.inf))[numbers]
        chosen = sorted(numbers[np.argsort(-parting, kind="stable")[:2]].tolist())
    else:
        chosen = numeric_positions(encoding, columns)
    rng, shares = np.random.default_rng(random_state), fitted.assumed_prior * (densities.moments.weights > 0)
    labels = rng.choice(len(shares), samples, p=shares / shares.sum())
    rows = densities.draw(labels, rng)[:, chosen]
    marginals = {
        k: (means[k, chosen], covariances[k % len(covariances)][np.ix_(chosen, chosen)])
        for k in np.flatnonzero(shares).tolist()
    }
    ax, entries, names = axes(ax, (7.2, 4.8)), class_entries(fitted.classes), axis_names(encoding, chosen)
    if len(chosen) == 1:
        top = _bells(ax, marginals)
        ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= top * 1.05])
        rows, names = np.c_[rows, -0.04 * top * (labels + 1)], [*names, "Density within the class"]
    else:
        entries += _ellipses(ax, marginals, rows)
    notes = [f"The {samples:,} markers are rows sampled from the model."] * bool(samples)
    notes += draw_points(ax, rows, labels, fitted.classes)[1]
    notes += ["The other columns are averaged out."] * (encoding.n_columns > len(chosen))
    title = "One covariance for all classes" if len(covariances) == 1 else "A covariance for each class"
    label(ax, title, names[0], names[1], [" ".join(notes)])
    legend(ax, entries)
    return ax


def _ellipses(
    ax: Axes, marginals: dict[int, tuple[Floats, Floats]], rows: Floats
) -> list[tuple[Artist, str]]:
    turns = np.linspace(0, 2 * np.pi, 181)
    masses = _MASSES if len(marginals) <= 6 else {0.5: "-"}  # more would be a thicket
    outlines = [rows]
    for k, (mean, covariance) in marginals.items():
        spreads = np.sqrt(covariance.diagonal())
        lag = np.arccos(np.clip(covariance[0, 1] / (spreads.prod() or 1), -1, 1))
        unit = spreads * np.c_[np.cos(turns), np.cos(turns - lag)]  # at a Mahalanobis distance of one
        for mass, dashes in masses.items():
            outlines.append(mean + np.sqrt(-2 * np.log1p(-mass)) * unit)
            ax.fill(*outlines[-1].T, color=colour(k), alpha=0.09, lw=0)
            ax.plot(*outlines[-1].T, color=colour(k), ls=dashes, lw=1.4, zorder=4, gid=f"ellipse-{k}")
    frame(ax, window_of(np.vstack(outlines)))
    return [(Line2D([], [], color=INK, ls=dashes), f"Holds {mass:.0%}") for mass, dashes in masses.items()]


def _bells(ax: Axes, marginals: dict[int, tuple[Floats, Floats]]) -> float:
    """Draw each class's density, and give the greatest height."""
    z, top = np.linspace(-4, 4, 201), 0.0
    for k, (mean, variance) in marginals.items():
        if spread := float(np.sqrt(variance[0, 0])):
            heights = np.exp(-(z**2) / 2) / (spread * np.sqrt(2 * np.pi))
            ax.plot(mean + spread * z, heights, gid=f"density-{k}", **line_style(k))
            top = max(top, heights.max())
    return top or 1.0
