"""Writing the results into the documentation: the tables, the machine and the plot."""

import json
import os
import platform
import re
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path

from benchmarks import tables
from benchmarks.measure import ROOT
from benchmarks.results import OURS, Result
from benchmarks.scoring import ACCURACY
from separatrix.core.atomic import atomic_write

START, END = "<!-- results start -->", "<!-- results end -->"
IMAGE = "images/gap-against-time.png"
PLOTTED = ("tall", "flights", "shirts", "fashion", "nouns", "glosses")
PACKAGES = ("separatrix", "scikit-learn", "glum", "liblinear-official", "numpy", "scipy", "numba", "pandas")


def publish(fresh, order, root=ROOT):
    """Put ``fresh`` results on the page, keeping the stored ones of the other workloads in ``order``."""
    store, page = root / "benchmarks" / "results.json", root / "docs" / "benchmarks.md"
    text = page.read_text(encoding="utf-8")
    if START not in text or END not in text:
        raise ValueError(f"{page} needs the lines {START} and {END} around the results.")
    stored = json.loads(store.read_text(encoding="utf-8")) if store.exists() else {}
    stored |= {name: {"machine": _machine(), "result": asdict(result)} for name, result in fresh.items()}
    stored = {name: stored[name] for name in order if name in stored}
    _write(store, json.dumps(stored, indent=1) + "\n")
    results = {name: Result.from_dict(row["result"]) for name, row in stored.items()}
    parts = [tables.summary(results), _machines(stored)]
    if plotted := {name: results[name] for name in PLOTTED if name in results}:
        _plot(plotted, page.parent / IMAGE)
        parts.append(f"![Gap to the optimum against time, for each contender]({IMAGE})")
    _write(page, "\n\n".join([text[: text.index(START)] + START, *parts, text[text.index(END) :]]))


def _write(path, text):
    with atomic_write(path) as stream:
        stream.write(text.encode())


def _machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    installed = {package.name.lower(): package.version for package in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    return (
        f"{cores} cores of {model[1] if model else platform.machine()} with {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}, {versions}"
    )


def _machines(stored):
    names = {}
    for name, row in stored.items():
        names.setdefault(row["machine"], []).append(f"`{name}`")
    *others, commonest = sorted(names, key=lambda machine: len(names[machine]))
    lines = [f"{', '.join(names[machine])}: measured on {machine}." for machine in others]
    return "\n\n".join([*lines, f"{'The rest were' if others else 'All were'} measured on {commonest}."])


def _plot(results, path):
    from matplotlib.figure import Figure

    columns = min(3, len(results))
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(4.2 * columns, 3.3 * rows), layout="constrained")
    colours = {OURS: "black"}
    for index, (name, result) in enumerate(results.items(), 1):
        axes = figure.add_subplot(rows, columns, index, title=name, xlabel="seconds", ylabel="relative gap")
        for timing in [result.ours, *result.peers]:
            points = timing.curve or [(timing.seconds, timing.gap)]
            points = [(seconds, max(gap, 1e-12)) for seconds, gap in points if gap is not None]
            colour = colours.setdefault(timing.who, f"C{len(colours) - 1}")
            axes.semilogy(*zip(*points, strict=True), "o-", color=colour, markersize=3, label=timing.who)
        axes.axhline(ACCURACY, color="grey", linestyle=":")
        axes.set_xlim(left=0)
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(
        [lines[who] for who in colours], colours, loc="outside lower center", ncols=3, frameon=False
    )
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
