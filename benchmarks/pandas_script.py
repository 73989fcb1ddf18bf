"""What ``separatrix fit`` does, as a pandas and scikit-learn user would write it.

Usage: python pandas_script.py FILE TARGET OUTPUT SOLVER TOLERANCE
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression


def encode(table):
    """The design matrix, and (column, level, centre, scale) for each of its columns.

    The level is None for a number, and "" for the indicator of a missing value.
    """
    blocks, terms = [], []
    for name, column in table.items():
        missing = column.isna().to_numpy()
        if pd.api.types.is_numeric_dtype(column):
            filled = column.fillna(column.mean()).to_numpy(float)
            centre, scale = filled.mean(), filled.std()
            blocks.append(((filled - centre) / scale)[:, None])
            terms.append((name, None, centre, scale))
        else:
            dummies = pd.get_dummies(column)
            blocks.append(dummies.to_numpy())
            terms += [(name, level, 0.0, 1.0) for level in dummies.columns]
        if missing.any():
            blocks.append(missing[:, None])
            terms.append((name, "", 0.0, 1.0))
    if len(terms) > 4 * table.shape[1]:
        return sp.hstack([sp.csr_matrix(block, dtype=float) for block in blocks], format="csr"), terms
    return np.hstack(blocks, dtype=float), terms


def main(file, target, output, solver, tolerance):
    table = pd.read_csv(file)
    y = table.pop(target)
    model = LogisticRegression(solver=solver, tol=float(tolerance), max_iter=10_000).fit(encode(table)[0], y)
    Path(output).write_text(
        json.dumps({"coef": model.coef_.tolist(), "intercept": model.intercept_.tolist()})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
