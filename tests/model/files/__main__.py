"""Write one file for each kind of thing that the current format can hold."""

import json
import os
import subprocess
import sys
import warnings

import separatrix as sx
from separatrix.model.file import FORMAT_VERSION
from tests.model.files import FOLDER, PENGUINS, outputs, penguins, probes

INF = float("inf")


def models():
    table = penguins()
    known = table.drop_nulls()
    X, species, sex = known["bill_length_mm", "bill_depth_mm"], known["species"], known["sex"]
    mixed = sx.LogisticRegression(missing="indicate", text=["note"], standardize=True)
    yield "mixed", mixed.fit(table["body_mass_g", "sex", "note", "day"], table["species"])
    yield "separated", sx.LogisticRegression(C=INF).fit(known["island", "bill_depth_mm"], species)
    yield "firth", sx.LogisticRegression(firth=True).fit(X, sex)
    yield "tuned", sx.LogisticRegressionCV(Cs=3, cv=2).fit(X, sex).with_costs([[0, 1], [4, 0]])
    yield "probit", sx.ProbitRegression().fit(X, species).with_prior([0.2, 0.3, 0.5])
    yield "svm", sx.LinearSVC(loss="hinge", basis="poly:2").fit(X, sex).with_threshold(0.25)
    yield "perceptron", sx.Perceptron(max_iter=3).fit(X, species)
    yield "zero-one", sx.ZeroOneClassifier(max_iter=0).fit(X, sex)
    yield "loss", sx.LossClassifier("squared", basis="rbf:3").fit(X, sex == "male")
    yield "least-squares", sx.LeastSquaresClassifier(basis="spline:3").fit(X, known["year"])
    yield "lda", sx.LinearDiscriminantAnalysis().fit(X, species)
    yield "qda", sx.QuadraticDiscriminantAnalysis().fit(X, species)
    yield "one-vs-rest", sx.OneVsRest(sx.LogisticRegression()).fit(X, species)
    yield "one-vs-one", sx.OneVsOne(sx.QuadraticDiscriminantAnalysis()).fit(X, species)
    yield "balanced", sx.Balanced(sx.LogisticRegression()).fit(X, species)
    for method in ("platt", "isotonic", "temperature"):
        yield method, sx.Calibrated(sx.QuadraticDiscriminantAnalysis(), method=method).fit(X, species)


def main():
    folder = FOLDER / f"version_{FORMAT_VERSION}"
    folder.mkdir()
    warnings.simplefilter("ignore")
    for name, model in models():
        model.save(folder / f"{name}.json.gz")
    fit = ["fit", os.path.relpath(PENGUINS), "--target", "sex", "--features", "body_mass_g,species"]
    subprocess.run([sys.executable, "-m", "separatrix", *fit, "-o", folder / "command.json"], check=True)
    expected = {path.name: outputs(sx.load(path), probes()) for path in sorted(folder.iterdir())}
    folder.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
