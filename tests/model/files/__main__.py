"""Write one file for each kind of thing that the format can hold, through the public interface alone."""

import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import separatrix as sx
from separatrix.cli import main as command
from separatrix.model.file import FORMAT_VERSION
from tests.model.files import FOLDER, PENGUINS, penguins, read, recorded

LAST_RELEASED = 1
INF = float("inf")
TABLE = penguins()
KNOWN = TABLE.drop_nulls()
X, SPECIES, SEX = KNOWN["bill_length_mm", "bill_depth_mm"], KNOWN["species"], KNOWN["sex"]
LEVELS_FIRST = KNOWN["island", "bill_length_mm", "heavy", "bill_depth_mm"]
QDA = sx.QuadraticDiscriminantAnalysis()

MODELS = {
    "mixed": lambda: sx.LogisticRegression(missing="indicate", text=["note"], standardize=True).fit(
        TABLE["body_mass_g", "sex", "note", "day"], TABLE["species"]
    ),
    "separated": lambda: sx.LogisticRegression(C=INF).fit(KNOWN["island", "bill_depth_mm"], SPECIES),
    "firth": lambda: sx.LogisticRegression(firth=True).fit(X, SEX),
    "tuned": lambda: sx.LogisticRegressionCV(Cs=3, cv=2).fit(X, SEX).with_costs([[0, 1], [4, 0]]),
    "probit": lambda: sx.ProbitRegression().fit(X, SPECIES).with_prior([0.2, 0.3, 0.5]),
    "svm": lambda: sx.LinearSVC(loss="hinge", basis="poly:2").fit(X, SEX).with_threshold(0.25),
    "perceptron": lambda: sx.Perceptron(max_iter=3).fit(X, SPECIES),
    "zero-one": lambda: sx.ZeroOneClassifier(max_iter=0).fit(X, SEX),
    "loss": lambda: sx.LossClassifier("squared", basis="rbf:3").fit(X, SEX == "male"),
    "least-squares": lambda: sx.LeastSquaresClassifier(basis="spline:3").fit(X, KNOWN["year"]),
    "lda": lambda: sx.LinearDiscriminantAnalysis().fit(X, SPECIES),
    "qda": lambda: QDA.fit(X, SPECIES),
    "one-vs-rest": lambda: sx.OneVsRest(sx.LogisticRegression()).fit(X, SPECIES),
    "one-vs-one": lambda: sx.OneVsOne(QDA).fit(X, SPECIES),
    "multi-label": lambda: sx.OneVsRest(
        sx.LogisticRegression(text=["note"], ngrams=2, char_ngrams=(3, 3))
    ).fit(KNOWN["note", "bill_depth_mm", "heavy"], [list(row) for row in KNOWN["species", "sex"].rows()]),
    "balanced": lambda: sx.Balanced(sx.LogisticRegression()).fit(X, SPECIES),
    "platt": lambda: sx.Calibrated(QDA, method="platt").fit(X, SPECIES),
    "isotonic": lambda: sx.Calibrated(QDA, method="isotonic").fit(X, SPECIES),
    "temperature": lambda: sx.Calibrated(QDA, method="temperature").fit(X, SPECIES),
    "levels-covariance": lambda: sx.LogisticRegression(C=INF).fit(LEVELS_FIRST, SEX),
    "levels-profile": lambda: sx.LogisticRegression(firth=True).fit(LEVELS_FIRST, SEX),
    "levels-path": lambda: sx.LogisticRegressionCV(Cs=3, cv=2, l1_ratios=[0, 1]).fit(LEVELS_FIRST, SEX),
    "levels-lasso": lambda: sx.LogisticRegression(l1_ratio=1, C=0.1).fit(LEVELS_FIRST, SEX),
    "levels-lda": lambda: sx.LinearDiscriminantAnalysis().fit(LEVELS_FIRST, SPECIES),
    "levels-qda": lambda: sx.QuadraticDiscriminantAnalysis(shrinkage=0.2).fit(LEVELS_FIRST, SEX),
    "levels-voting": lambda: sx.OneVsRest(sx.LinearDiscriminantAnalysis()).fit(LEVELS_FIRST, SPECIES),
    "levels-products": lambda: sx.LogisticRegression(missing="indicate", basis="products").fit(
        TABLE["sex", "bill_length_mm", "island", "bill_depth_mm"], TABLE["species"] == "Adelie"
    ),
    "text-first": lambda: sx.LogisticRegression(text=["note"], basis="spline:3").fit(
        KNOWN["note", "species", "bill_depth_mm"], SEX
    ),
    "aliased": lambda: sx.LogisticRegression(C=INF).fit(KNOWN["species", "year", "day", "body_mass_g"], SEX),
    "dates": lambda: sx.ProbitRegression(C=INF).fit(KNOWN["species", "day", "moult", "stamp"], SEX),
    "class-weights": lambda: sx.LogisticRegression(class_weight={"male": 3}).fit(LEVELS_FIRST, SEX),
    "row-weights": lambda: sx.LogisticRegression(C=INF).fit(LEVELS_FIRST, SEX, KNOWN["year"] - 2006),
    "unconverged": lambda: sx.LogisticRegression(solver="gd", max_iter=2).fit(LEVELS_FIRST, SEX),
    "nested": lambda: (
        sx.Calibrated(sx.Balanced(sx.LinearSVC()))
        .fit(LEVELS_FIRST, SEX)
        .with_threshold(0.3, positive="female")
    ),
    "stream": lambda: sx.LogisticRegression(missing="indicate").fit(
        sx.scan(PENGUINS, target="species", columns=["sex", "body_mass_g"])
    ),
    "array": lambda: sx.LogisticRegression().fit(X.to_numpy() / 10, (SEX == "male").cast(float)),
    "too-wide-to-keep": lambda: sx.LogisticRegression(C=INF, fit_intercept=False).fit(
        sp.vstack([sp.eye_array(1001)] * 3, format="csr"), np.arange(3003) // 1001 % 2
    ),
    "offset": lambda: sx.LogisticRegression(C=INF, offset="bill_depth_mm").fit(LEVELS_FIRST, SEX),
    "complete-cases": lambda: sx.LogisticRegression(C=INF, missing="drop", class_weight="balanced").fit(
        TABLE["sex", "bill_length_mm"], TABLE["species"] == "Adelie"
    ),
    "formula": lambda: sx.glm(
        "sex ~ species * log(body_mass_g) + ns(bill_depth_mm, 2) + offset(bill_length_mm / 50)",
        TABLE,
        link="cloglog",
    ),
    "formula-ordinal": lambda: sx.glm(
        "species ~ I(bill_depth_mm > 17) + sex", TABLE, order=["Adelie", "Chinstrap", "Gentoo"]
    ),
    "formula-matched": lambda: sx.glm("sex ~ body_mass_g", TABLE, matched="flipper_length_mm"),
    "additive": lambda: sx.AdditiveClassifier(interactions=[("bill_length_mm", "island")]).fit(
        TABLE["bill_length_mm", "island", "sex", "day", "body_mass_g"],
        (TABLE["bill_length_mm"].fill_null(0) > 45) ^ (TABLE["island"] == "Biscoe"),
    ),
    "additive-classes": lambda: sx.AdditiveClassifier().fit(LEVELS_FIRST, SPECIES),
    "scorecard": lambda: sx.AdditiveClassifier().fit(KNOWN["species", "bill_depth_mm"], SEX).scorecard(),
    "converted": lambda: sx.from_sklearn(LogisticRegression().fit(X.to_numpy(), SEX)),
}

# The text of a file, and the flags that fit it.
COMMANDS = {
    "command.json": (PENGUINS.read_text(), "--target sex --features body_mass_g,species"),
    "command-formats.json.gz": (
        KNOWN.select(
            "island",
            "sex",
            day=KNOWN["day"].dt.offset_by("20d").dt.to_string("%d/%m/%Y"),
            bill_depth_mm=KNOWN["bill_depth_mm"].cast(str).str.replace(".", ",", literal=True) + " %",
            count=KNOWN["year"] - 2006,
        ).write_csv(separator=";"),
        "--target sex --weight count --positive female --missing-values ?",
    ),
    "command-reading.json.gz": (
        "Trial\nwait~born~ill\n06:30~25/03/40~no\n07:00~25/03/61~yes\n09:15~25/03/55~no\n08:00~25/03/72~yes\n",
        "--target ill --separator ~ --skip-rows 1",
    ),
    "command-labels.json.gz": (
        KNOWN.select("island", "body_mass_g", tags=KNOWN["species"] + "|" + KNOWN["sex"]).write_csv(),
        "--target tags --split-labels |",
    ),
    "command-libsvm.json.gz": ("1 1:0.5 3:1\n-1 2:1\n1 1:2\n-1 2:0.5 3:1\n", ""),
}


def fit_by_command(text, flags, path):
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.csv" if flags else "data.libsvm")
        data.write_text(text)
        assert command(["fit", str(data), *flags.split(), "-o", str(path)]) == 0


def main():
    folder = FOLDER / f"version_{FORMAT_VERSION}"
    record = folder.with_suffix(".jsonl")
    if sys.argv[1:] == ["--again"]:
        assert FORMAT_VERSION > LAST_RELEASED, "users have files of this format"
        shutil.rmtree(folder)
        record.unlink()
    folder.mkdir(exist_ok=True)
    record.touch()
    warnings.simplefilter("ignore")
    for name, fit in MODELS.items():
        if not (path := folder / f"{name}.json.gz").exists():
            fit().save(path)
    for name, (text, flags) in COMMANDS.items():
        if not (folder / name).exists():
            fit_by_command(text, flags, folder / name)
    with record.open("a") as lines:
        for name in sorted({path.name for path in folder.iterdir()} - set(recorded(folder))):
            print(json.dumps([name, read(sx.load(folder / name))]), file=lines)


if __name__ == "__main__":
    main()
