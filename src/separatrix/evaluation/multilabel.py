"""How well a multi-label model does: F1 over all labels and for each, and precision at k."""

from typing import Any

import numpy as np

from separatrix.core.arrays import Bools, Floats
from separatrix.core.text_table import TextTable

_RANKS = (1, 3, 5)


class LabelTally:
    """Counts that add up over batches. A ratio with nothing to divide by is 0, as in scikit-learn.

    >>> tally = LabelTally(["canvas", "oil"])
    >>> tally.add(np.array([[2.0, -1.0]]), np.array([[True, True]]), None)
    >>> tally.figures()["macro_f1"], tally.figures()["precision_at_1"]
    (0.5, 1.0)
    """

    def __init__(self, labels: list[Any]) -> None:
        self._labels, self._rows = labels, 0
        self._hits, self._predicted, self._true = np.zeros((3, len(labels)))
        self._hits_by_rank = np.zeros(min(len(labels), _RANKS[-1]))
        self._weight = self._exact = 0.0

    def add(self, scores: Floats, truth: Bools, weights: Floats | None) -> None:
        """Count some rows. Both matrices have a column for each label."""
        weights, predicted = np.ones(len(scores)) if weights is None else weights, scores > 0
        self._rows += len(scores)
        self._weight += weights.sum()
        self._exact += weights @ (predicted == truth).all(axis=1)
        self._hits += weights @ (predicted & truth)
        self._predicted += weights @ predicted
        self._true += weights @ truth
        leading = np.argsort(-scores, axis=1, kind="stable")[:, : _RANKS[-1]]
        self._hits_by_rank += weights @ np.take_along_axis(truth, leading, axis=1)

    def figures(self) -> dict[str, Any]:
        """As JSON values. Precision at k is the share of a row's k highest labels that it has."""
        hits, predicted, true = self._hits, self._predicted, self._true
        each = {
            "share": _ratio(true, self._weight),
            "precision": _ratio(hits, predicted),
            "recall": _ratio(hits, true),
            "f1": _ratio(2 * hits, predicted + true),
        }
        at_rank = _ratio(self._hits_by_rank.cumsum(), self._weight)
        return {
            "rows": self._rows,
            "micro_f1": float(_ratio(2 * hits.sum(), (predicted + true).sum())),
            "macro_f1": float(each["f1"].mean()),
            "exact_match": float(_ratio(self._exact, self._weight)),
            **{f"precision_at_{k}": float(at_rank[k - 1] / k) for k in _RANKS if k <= len(at_rank)},
            "per_label": [
                {"label": label, **{name: float(values[at]) for name, values in each.items()}}
                for at, label in enumerate(self._labels)
            ],
        }


def _ratio(part: Any, whole: Any) -> Floats:
    return np.asarray(part / np.where(whole > 0, whole, 1))


def label_text(figures: dict[str, Any]) -> str:
    """The report for ``LabelTally.figures()``."""
    titles = {"micro_f1": "micro F1", "macro_f1": "macro F1", "exact_match": "all labels right"}
    titles |= {f"precision_at_{k}": f"precision at {k}" for k in _RANKS}
    overall = TextTable(None, [(title, figures[key]) for key, title in titles.items() if key in figures])
    lines = [[str(entry["label"]), *list(entry.values())[1:]] for entry in figures["per_label"]]
    return f"{overall.text()}\n\n{TextTable(['label', 'share', 'precision', 'recall', 'F1'], lines).text()}"
