"""Logistic, softmax and SVM fits on each shape of data."""

from functools import partial

from benchmarks.problems import PROBLEMS
from benchmarks.race import race

ORDER = 10
WORKLOADS = {
    name: partial(race, PROBLEMS[name], title, **targets)
    for name, title, targets in [
        ("tall", "2,000,000 × 50, dense", {"ratio": 10, "memory_share": 0.25}),
        ("flights", "327,346 rows, a frame with five categoricals", {"ratio": 5}),
        ("shirts", "60,000 × 784, two classes", {"ratio": 5}),
        ("fashion", "60,000 × 784, ten classes", {"ratio": 6, "memory_share": 0.75}),
        ("nouns", "117,659 sparse texts, two classes", {"ratio": 2}),
        ("glosses", "117,659 sparse texts, 45 classes", {"ratio": 2}),
        ("nouns-svm", "squared-hinge SVM", {"ratio": 2}),
        ("factors", "5,000 × 200 with common factors, ten classes", {"ratio": 5}),
        ("genes", "1,000 × 20,000, dense", {"ratio": 3}),
        ("probe", "50,000 × 512 float32 embeddings, 100 classes", {"ratio": 5}),
        ("clicks", "2,000,000 rows, a frame with 250,000 levels", {"ratio": 5}),
        ("flights-tailnum", "with about 4,000 more levels", {"ratio": 5}),
    ]
}
