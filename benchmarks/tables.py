"""Results as text, for the terminal and for the page."""

from benchmarks.results import OURS


def _time(timing):
    seconds = timing.seconds
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-4 else ("µs", 1e6)
    return f"{'over ' * timing.over}{float(f'{seconds * scale:.3g}'):g} {unit}"


def _gap(timing):
    return "" if timing.gap is None else "< 1e-12" if abs(timing.gap) < 1e-12 else f"{timing.gap:.1e}"


def _memory(timing):
    return "" if timing.memory is None else f"{timing.memory / 1e6:,.0f} MB"


def _ratio(peer, ours):
    return f"{'over ' * peer.over}{peer.seconds / ours.seconds:.1f}×" if ours and peer is not ours else ""


def _figure(target):
    return f"{target.what} {target.style.format(target.value)}"


def _target(target):
    bound = target.style.format(target.bound)
    verdict = "met" if target.met else "MISSED"
    return f"{_figure(target)} ({'≥' if target.at_least else '≤'} {bound}): {verdict}"


def _brief(timing):
    details = [timing.setting, _gap(timing) and f"gap {_gap(timing)}", _memory(timing)]
    return f"{timing.who} {_time(timing)} ({', '.join(filter(None, details))})".removesuffix(" ()")


def console(result):
    """One workload in full."""
    line = "  {:<38}{:>12}{:>11}{:>10}{:>10}  {}".format
    lines = [f"  {result.title}", line("", "time", "ratio", "gap", "memory", "")]
    for timing in filter(None, [result.ours, *sorted(result.peers, key=lambda peer: peer.seconds)]):
        ratio = _ratio(timing, result.ours)
        lines.append(line(timing.who, _time(timing), ratio, _gap(timing), _memory(timing), timing.setting))
    lines += [f"  skipped; in calibration: {_brief(timing)}" for timing in result.skipped]
    if result.reads is not None:
        lines.append(f"  cost: {result.passes:.3g} passes, in the time of {result.reads:,.1f} reads of X")
    lines += [f"  {text}" for text in [*map(_target, result.targets), *result.notes]]
    return "\n".join(text.rstrip() for text in lines)


def _markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def summary(results):
    """The page's table: what was measured. The targets and the slower peers are on the terminal."""
    header = ["Workload", OURS, "Fastest peer", "Ratio", "Extra memory", "Also"]
    rows = [
        [
            f"`{name}`: {result.title}",
            _time(result.ours),
            f"{result.fastest.who}, {_time(result.fastest)}" if result.peers else "",
            _ratio(result.fastest, result.ours) if result.peers else "",
            _memory(result.ours),
            "; ".join(_figure(each) for each in result.targets if _is_news(each)),
        ]
        for name, result in results.items()
    ]
    notes = [f"- `{name}`: {note}" for name, result in results.items() for note in result.notes]
    return "\n".join([_markdown(header, rows), "", *notes]).rstrip()


def _is_news(target):
    """The ratio has its own column, and the method promises the gap."""
    return target.what != "ratio" and not (target.what == "gap" and target.met)
