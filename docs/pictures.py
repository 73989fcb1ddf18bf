"""Redraw the manual's pictures: ``python docs/pictures.py``.

The tour's pictures come from running the tour, so they cannot drift from the code that it shows.
"""

import io
import os
import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import separatrix as sx

DOCS = Path(__file__).resolve().parent
CODE_AND_PICTURE = re.compile(r"```python\n(.*?)```\n(?:\n!\[[^\]]*\]\((images/[^)]+)\))?", re.DOTALL)


def save(name: str, dpi: int = 90) -> None:
    """Write the current figure with a palette, which makes the file about a third of the size."""
    drawn = io.BytesIO()
    plt.savefig(drawn, dpi=dpi, bbox_inches="tight")
    plt.close("all")
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT, kmeans=2).save(
        DOCS / name, optimize=True
    )
    print(name)


def headline() -> None:
    """The picture at the top of the README."""
    penguins = sx.read_table("examples/penguins.csv").drop_nulls(["bill_length_mm", "flipper_length_mm"])
    X, y = penguins.select("flipper_length_mm", "bill_length_mm"), penguins["species"]
    _, ax = plt.subplots(figsize=(6.6, 3.8), layout="compressed")
    sx.plot.data_space(sx.LogisticRegression().fit(X, y), X, y, ax=ax)
    ax.set_title("Palmer penguins, by logistic regression", loc="left", fontsize=11)
    ax.set(xlabel="Flipper length (mm)", ylabel="Bill length (mm)", box_aspect=0.6)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelcolor="0.35", labelsize=9)
    save("images/penguins.png", dpi=120)


def run_page(page: str) -> None:
    """Run each block of a page, and save the picture that follows it."""
    names: dict[str, object] = {}
    for code, picture in CODE_AND_PICTURE.findall((DOCS / page).read_text(encoding="utf-8")):
        exec(code, names)
        if picture:
            save(picture)


if __name__ == "__main__":
    os.chdir(DOCS.parent)
    plt.switch_backend("agg")
    (DOCS / "images").mkdir(exist_ok=True)
    headline()
    run_page("tour.md")
    run_page("additive.md")
