"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from urllib.parse import unquote

import pytest
from sklearn.exceptions import ConvergenceWarning

from separatrix import DataWarning, SeparationWarning
from separatrix.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"""\]\(<?([^)\s>]+)|\b(?:src|href)=["']([^"']+)|^\[[^]]+\]: +(\S+)""", re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(text):
    """Each fenced block's language and code, padded so that line numbers are the page's."""
    for fence in FENCE.finditer(text):
        code = re.sub(f"(?m)^{fence['indent']}", "", fence["code"])
        yield fence["language"], "\n" * text.count("\n", 0, fence.start("code")) + code


def commands(script):
    """The lines that run separatrix."""
    lines = [line.strip() for line in script.replace("\\\n", " ").splitlines()]
    return [line for line in lines if re.match(r"([^#]*\| *)?separatrix ", line)]


def run_command(line):
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*"|\s#.*""", "", line)
    if re.search(r"[|&;<>$`*?]", unquoted):
        program = f'separatrix() {{ {shlex.quote(sys.executable)} -m separatrix "$@"; }}'
        status = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", f"{program}; {line}"]).returncode
    else:
        status = main(shlex.split(line, comments=True)[1:])
    assert status == 0, line


def run_examples(page):
    namespace = {"__name__": "__main__"}
    with warnings.catch_warnings():
        for intended in (DataWarning, SeparationWarning, ConvergenceWarning):
            warnings.simplefilter("ignore", intended)
        warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
        for language, code in blocks(page.read_text("utf-8")):
            if language == "python":
                exec(compile(code, str(page), "exec"), namespace)
            elif language == "sh":
                for line in commands(code):
                    run_command(line)


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ +(.*)", FENCE.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    for link in map("".join, LINK.findall(prose)):
        if not re.match(r"[a-z]+:", link):
            name, _, anchor = unquote(link).partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                yield link


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    import matplotlib

    matplotlib.use("Agg")
    monkeypatch.setenv("MPLBACKEND", "Agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@each_page
def test_examples_run(page, scratch):
    run_examples(page)


@each_page
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize(
    ("example", "error"),
    [
        ("```python\nx = 0\n```\n\n- A list:\n  ```python\n  1 / x\n  ```", ZeroDivisionError),
        ("```sh\nseparatrix fit \\\n  absent.csv --target y  # no such file\n```", AssertionError),
        ("```sh\nseparatrix fit absent.csv --target y | cat\n```", AssertionError),
    ],
)
def test_a_broken_example_is_caught(example, error, scratch):
    (page := scratch / "page.md").write_text(example)
    with pytest.raises(error):
        run_examples(page)


def test_broken_links_are_caught(tmp_path):
    (page := tmp_path / "page.md").write_text(
        '# The `C` flag\n[a](page.md#the-c-flag) [b](#gone) ![c](c.png) <img src="d.svg"> `x[0](y)`'
    )
    assert list(broken_links(page)) == ["#gone", "c.png", "d.svg"]
