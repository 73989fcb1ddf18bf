"""An additive model at a glance: a panel for each column and pair, the most important first."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import EngFormatter, MaxNLocator

from separatrix.core.arrays import Floats, Ints
from separatrix.core.checks import require_count
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.encoding.additive import Bins, CurveColumn, NumberBins, Pair
from separatrix.encoding.record import MISSING
from separatrix.model.by_class import class_position
from separatrix.model.effects import Effect, Effects, effects_of
from separatrix.model.model import model_of
from separatrix.plot.style import FAINT, as_typed, colour, legend, line_style, marker, name_of, open_frame

_PANEL = (3.7, 2.9)  # inches: one panel fills the width of a phone
_MOST_LEVELS, _LONGEST_TICK, _LETTERS_ACROSS = 12, 18, 24
_DENSITY_HEIGHT = 0.16
_LONG_TAIL = 6  # times the size of most values, beyond which the axis turns logarithmic
_JOINED_GAP = f" or {MISSING}"


def effects(
    model: Any, terms: Any = None, *, top: int = 12, level: float = 0.95, label: Any = None, ax: Any = None
) -> list[Axes]:
    """Each curve with its band and the training rows' density, and a heat map for each pair.

    ``terms`` names those to draw, such as ``["age", "age & sex"]``; by default they are the ``top`` most
    important. All curves share one scale. With more than two classes, ``label`` is the one to draw, and a
    pair shows by default the class that it moves most.

    >>> import separatrix as sx
    >>> X = {"age": list(range(18, 78)) * 5}
    >>> model = sx.AdditiveClassifier().fit(X, [age < 25 or age > 70 for age in X["age"]])
    >>> [panel.get_xlabel() for panel in sx.plot.effects(model)]
    ['age']
    """
    require_count("top", top, 1)
    fitted = model_of(model)
    found = effects_of(fitted, level)
    scores = list(range(len(found.labels)))
    if label is not None and len(scores) > 1:
        scores = [class_position(label, fitted.classes, "label")]
    elif label is not None:
        found = effects_of(fitted.with_positive(label), level)
    shown = _chosen(found, terms, top)
    singles = [term for term in found.terms if not isinstance(term.group, Pair)]
    low = min(float(term.effects[scores].min()) for term in singles)
    high = max(float(term.effects[scores].max()) for term in singles)
    pad = 0.08 * max(high - low, 0.5)
    subject = name_of(found.labels[scores[0]]) if len(scores) == 1 else "each class"
    has_key_panel = ax is None and len(scores) > 3 and len(shown) > 1
    panels = _panels(ax, len(shown) + has_key_panel)
    key_panel = panels.pop() if has_key_panel else None
    for panel, term in zip(panels, shown, strict=True):
        if isinstance(term.group, Pair):
            _heat_map(panel, term, term.group, found, scores)
        elif isinstance(term.group, CurveColumn):
            _curve(panel, term, term.group, scores)
            panel.set_ylim(low - pad - _DENSITY_HEIGHT * (high - low + 2 * pad), high + pad)
            across = name_of(term.name) + ", in days" * (term.group.unit == "duration")
            as_typed(panel.set_xlabel(across), panel.set_ylabel(f"Effect on {subject}"))
        else:
            _levels(panel, term, scores)
            panel.set_xlim(low - pad, high + pad)
            as_typed(panel.set_xlabel(f"Effect on {subject}"))
        name = (" & " if len(term.name) <= 28 else " &\n").join(_short(s, 28) for s in term.group.sources)
        title = f"{name}\nimportance {term.importance:.2f}{_gap_note(term)}"
        as_typed(panel.set_title(title, loc="left", fontsize=10))
        panel.tick_params(labelsize=9)
    keyed = [panel for panel, term in zip(panels, shown, strict=True) if not isinstance(term.group, Pair)]
    if len(scores) > 1 and keyed:
        inside = "best" if len(scores) <= 3 else None  # a longer one would hide a curve
        keys = [keyed[0].plot([], [], marker=marker(k), ms=4, **line_style(k))[0] for k in scores]
        box = legend(key_panel or keyed[0], list(zip(keys, map(name_of, found.labels), strict=True)), inside)
        if key_panel is not None:
            box.set(bbox_to_anchor=(0, 1), in_layout=False)
    if key_panel is not None:
        key_panel.set_axis_off()
    return panels


def _chosen(found: Effects, terms: Any, top: int) -> list[Effect]:
    if terms is None:
        return [term for term in found.terms[:top] if term.importance] or [found.terms[0]]
    by_name = {term.name: term for term in found.terms}
    names = [terms] if isinstance(terms, str) else list(terms)
    if unknown := [name for name in names or [None] if name not in by_name]:
        raise InputError(
            option("terms")
            + f" lists {unknown[0]!r}, which is not a term. They are {listing(list(by_name))}.",
            kind="unknown-column",
        )
    return [by_name[name] for name in names]


def _panels(ax: Any, count: int) -> list[Axes]:
    if ax is None:
        from matplotlib import pyplot

        across = 2 if count == 4 else min(count, 3)
        down = -(-count // across)
        figure = pyplot.figure(figsize=(_PANEL[0] * across, _PANEL[1] * down), layout="constrained")
        return [figure.add_subplot(down, across, at + 1) for at in range(count)]
    given = list(np.ravel(np.asarray(ax, object)))
    if len(given) < count or not all(isinstance(one, Axes) for one in given):
        raise InputError(f"This picture has {count} panels. Pass so many Matplotlib Axes as ax.")
    return given[:count]


def _curve(ax: Axes, term: Effect, column: CurveColumn, scores: list[int]) -> None:
    knots, shares = column.knots, term.shares[:-1]
    for k in scores:
        values, margins = term.effects[k, :-1], term.margins[k, :-1]
        ax.fill_between(
            knots, values - margins, values + margins, color=colour(k), alpha=0.18, lw=0, gid="band"
        )
        ax.plot(knots, values, gid="curve", marker="o" if len(knots) < 6 else "", ms=4, **line_style(k))
    ax.axhline(0, color=FAINT, lw=0.8, zorder=1)
    open_frame(ax)
    sizes = np.abs(knots)
    usual, most = np.quantile(sizes, [0.5, 0.9], weights=shares * (sizes > 0) + 1e-12, method="inverted_cdf")
    if column.unit == "date":
        ax.xaxis_date()
        dates = ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(dates)
    elif len(knots) < 4:
        ax.set_xticks(knots, term.labels[:-1])
    elif len(knots) > 5 and 0 < _LONG_TAIL * most < sizes.max():
        ax.set_xscale("symlog", linthresh=10 ** np.rint(np.log10(max(usual, most / 100) / 3)), linscale=0.6)
        ax.xaxis.get_major_locator().set_params(numticks=6)  # type: ignore[call-arg]
        ax.xaxis.set_major_formatter(lambda value, _: _brief(value))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=bool((knots == np.rint(knots)).all())))
        if np.ptp(knots) > max(1e4, sizes.max() / 10):
            ax.xaxis.set_major_formatter(lambda value, _: _brief(value))
    scale, place = ax.xaxis.get_transform(), ax.get_xaxis_transform()
    heights, edges = _density(scale.transform(knots), shares)
    heights, edges = heights * _DENSITY_HEIGHT * 0.9, scale.inverted().transform(edges)
    ax.stairs(heights, edges, fill=True, color="0.78", transform=place, gid="density")
    for k in scores if column.has_gaps else ():
        beside = {"transform": ax.get_yaxis_transform(), "clip_on": False, "gid": "gap"}
        ax.plot(0.98, term.effects[k, -1], "<", color=colour(k), scalex=False, **beside)  # type: ignore[arg-type]


def _brief(value: float) -> str:
    """A round number in few letters.

    >>> [_brief(value) for value in (0.01, 500, 250_000, 1.5e6)]
    ['0.01', '500', '250k', '1.5M']
    """
    return EngFormatter(sep="")(value) if 1e3 <= abs(value) < 1e12 else f"{value:g}".replace("-", "\u2212", 1)


def _gap_note(term: Effect) -> str:
    if isinstance(term.group, NumberBins) and term.group.gap <= len(term.group.cuts):
        return "\n◀ also missing"
    has_gaps = isinstance(term.group, CurveColumn) and term.group.has_gaps
    return f"; ◀ missing ({term.shares[-1]:.1%})" if has_gaps else ""


def _density(knots: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The rows between the midpoints of the knots, smoothed into even bars of height at most 1."""
    if len(knots) < 2:
        return np.ones(1), knots[0] + np.array([-0.5, 0.5])
    ends = np.r_[knots[0], (knots[1:] + knots[:-1]) / 2, knots[-1]]
    if len(knots) < 5 or (len(knots) < 60 and (np.diff(knots) == 1).all()):  # a bar for each value
        return shares / max(shares.max(), 1e-300), ends
    edges = np.linspace(knots[0], knots[-1], 31)
    heights = np.diff(np.interp(edges, ends, np.r_[0, np.cumsum(shares)]))
    return heights / max(heights.max(), 1e-300), edges


def _levels(ax: Axes, term: Effect, scores: list[int]) -> None:
    shown: Ints = np.array(term.shown())
    if len(shown) > _MOST_LEVELS:
        weights = (np.abs(term.effects[scores]).sum(axis=0) * np.sqrt(term.shares))[shown]
        as_typed(ax.set_ylabel(f"{_MOST_LEVELS} of {len(shown):,} levels"))
        shown = shown[np.argsort(-weights, kind="stable")[:_MOST_LEVELS]]
    if not isinstance(term.group, NumberBins):
        shown = shown[np.argsort(-term.effects[scores[0], shown], kind="stable")]
    rows, labels = np.arange(len(shown)), term.labels
    widths = term.shares[shown] / term.shares[shown].max() * _DENSITY_HEIGHT
    ax.barh(rows, widths, 0.7, color="0.85", transform=ax.get_yaxis_transform(), gid="density")
    for at, k in enumerate(scores):
        heights = rows + 0.7 * ((at + 0.5) / len(scores) - 0.5)
        values, margins = term.effects[k, shown], term.margins[k, shown]
        ax.hlines(heights, values - margins, values + margins, colour(k), lw=1.4, gid="band")
        ax.plot(values, heights, marker(k), color=colour(k), ms=4.5, gid="curve")
    ax.axvline(0, color=FAINT, lw=0.8, zorder=1)
    if isinstance(term.group, NumberBins):  # a cut that lost digits would be another cut
        ax.set_yticks(rows, [labels[at].replace(_JOINED_GAP, " ◀") for at in shown])
    else:
        ax.set_yticks(rows, [_tick(labels[at], 2 if len(shown) <= 7 else 1) for at in shown])
    as_typed(*ax.get_yticklabels())
    ax.set_ylim(len(shown) - 0.5, -0.5)
    open_frame(ax)


def _heat_map(ax: Axes, term: Effect, pair: Pair, found: Effects, scores: list[int]) -> None:
    k = max(scores, key=lambda k: np.abs(term.effects[k]) @ term.shares)
    shares = term.shares.reshape(pair.first.width, -1).T
    down, across = np.flatnonzero(shares.any(axis=1)), np.flatnonzero(shares.any(axis=0))
    table = term.effects[k].reshape(pair.first.width, -1).T[np.ix_(down, across)]
    x = _ticks(ax.xaxis, pair.first, across, shares.sum(axis=0)[across])
    y = _ticks(ax.yaxis, pair.second, down, shares.sum(axis=1)[down])
    largest = max(float(np.abs(table).max()), 0.1)
    mesh = ax.pcolormesh(x, y, table, cmap=colormaps["RdBu_r"], vmin=-largest, vmax=largest, rasterized=True)
    bar = ax.figure.colorbar(mesh, ax=ax, pad=0.03)
    bar.ax.tick_params(labelsize=9)
    bar.set_label(f"Effect on {name_of(found.labels[k])}")
    as_typed(
        bar.ax.yaxis.label,
        ax.set_xlabel(_short(pair.first.name, 36)),
        ax.set_ylabel(_short(pair.second.name, 28)),
    )


def _ticks(axis: Any, side: Bins, seen: Ints, shares: Floats) -> Floats:
    """Label one side of a heat map, and return its edges. A bin's width grows with its share of the rows."""
    edges = np.r_[0, np.cumsum(shares + 0.3 / len(seen))] / 1.3
    marks = [
        ((edges[at] + edges[at + 1]) / 2, _short(side.labels[j], 14)) for at, j in enumerate(seen.tolist())
    ]
    if isinstance(side, NumberBins) and len(side.cuts) > 1:
        cuts = [
            (edges[at], side.spelled(side.cuts[j - 1]))
            for at, j in enumerate(seen)
            if 0 < j <= len(side.cuts)
        ]
        marks = [*cuts, *[(marks[-1][0], "missing")] * int(seen[-1] > len(side.cuts))]
    is_across = axis.axis_name == "x"
    letters = max(len(words) for _, words in marks)
    tightest = np.diff([place for place, _ in marks]).min(initial=1)
    room = (letters + 1) / _LETTERS_ACROSS
    is_turned = is_across and room > tightest and (letters > 4 or len(marks) <= 6)
    room = room if is_across and not is_turned else 0.085
    kept: list[tuple[float, str]] = []
    for mark in reversed(marks):
        kept += [mark] if not kept or kept[-1][0] - mark[0] >= room else []
    axis.set_ticks([place for place, _ in kept], [words for _, words in kept], rotation=90 * is_turned)
    as_typed(*axis.get_ticklabels())
    return np.asarray(edges)


def _tick(text: str, lines: int) -> str:
    wrapped = textwrap.wrap(name_of(text), _LONGEST_TICK)
    return "\n".join(wrapped) if 0 < len(wrapped) <= lines else _short(text, _LONGEST_TICK)


def _short(text: str, most: int) -> str:
    text = name_of(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
