"""The page as headless Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.report.pages import write_odd_table

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")

# The page has no scripts and a window is never as narrow as a phone, so it is measured within frames.
MEASURE = """<script>
const screens = () => [...document.querySelectorAll("iframe")];
onload = () => document.body.textContent = JSON.stringify(screens().map(frame => {
  const page = frame.contentDocument, width = page.documentElement.clientWidth;
  const all = selector => [...page.querySelectorAll(selector)];
  const overhang = text => {
    const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
    return Math.max(outer.left - inner.left, inner.right - outer.right, outer.top - inner.top);
  };
  return {
    overflow: page.documentElement.scrollWidth - width,
    pictures: all("svg").map(svg => svg.getBoundingClientRect().width),
    hidden: all("#coefficients [style*=right]").filter(c => c.getBoundingClientRect().right > width).length,
    clipped: all("svg text").filter(text => overhang(text) > 2).map(text => text.textContent),
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    scripts: page.scripts.length,
  };
}));
</script>"""


def chromium(page, *flags):
    quiet = "gpu quic background-networking component-update sync"
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [CHROMIUM, "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet.split())]
    command += ["--no-sandbox"] * is_root + [f"--user-data-dir={Path('profile').resolve()}"]
    command += [*flags, Path(page).resolve().as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120, encoding="utf-8").stdout


def test_it_fits_a_phone_a_desktop_and_paper(run):
    write_odd_table("odd.csv")
    run("fit", "odd.csv", "--target", "<u>y", "-o", "model.json")
    run("report", "model.json", "odd.csv")
    source = html.escape(Path("report.html").read_text("utf-8"))
    frames = "".join(f'<iframe width="{width}" srcdoc="{source}"></iframe>' for width in (360, 1280))
    Path("frames.html").write_text(f'<meta charset="utf-8">{MEASURE}<body>{frames}', "utf-8")
    measured = re.search(r"<body>(\[.*\])", chromium("frames.html", "--dump-dom"))[1]
    phone, desktop = json.loads(html.unescape(measured))
    for screen in (phone, desktop):
        assert (screen["overflow"], screen["clipped"], screen["requests"], screen["scripts"]) == (0, [], 0, 0)
        assert screen["hidden"] == 0
        assert len(screen["pictures"]) == 7
        assert min(screen["pictures"]) > 300
    chromium("report.html", f"--print-to-pdf={Path('report.pdf').resolve()}")
    assert 2 <= len(re.findall(rb"/Type /Page\b", Path("report.pdf").read_bytes())) <= 6
