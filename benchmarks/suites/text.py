"""From raw text to a fitted model, and scoring one text, beside scikit-learn's pipeline of equal terms."""

import warnings
from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.measure import best_of, isolated
from benchmarks.results import OURS, Result, Target, Timing

ORDER = 27
PEER = "scikit-learn"
_CALLS = 200


def _model(who, kind):
    if who == OURS:
        import separatrix as sx

        words = {"ngrams": 2, "punctuation": True, "min_count": 2}
        return sx.LinearSVC(**words) if kind == "svm" else sx.LogisticRegression(C=30, **words)
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, token_pattern=r"\w+|[^\w\s]")
    return make_pipeline(words, LinearSVC() if kind == "svm" else LogisticRegression(C=30, max_iter=1000))


def _rows(count, classes):
    """So many shuffled glosses to train on, and a third as many to test on."""
    texts, y = workloads.gloss_texts()
    order = np.random.default_rng(0).permutation(len(y))[: count + count // 3]
    texts, y = [texts[at] for at in order], (y if classes > 2 else (y >= 3) & (y <= 28))[order]
    return (texts[:count], y[:count]), (texts[count:], y[count:])


def _fit(who, kind, count, classes):
    warnings.simplefilter("ignore")
    train, test = _rows(count, classes)
    seconds, memory, model = best_of(lambda: _model(who, kind).fit(*train), always_warm=who == OURS)
    return Timing(who, seconds, memory=memory), model.score(*test)


def _race(title, options, run, ratio, *problem):
    ours, accuracy = isolated(run, OURS, *problem)
    result = Result(title, ours)
    if not options.ours_only:
        peer, theirs = isolated(run, PEER, *problem)
        result.peers = [peer]
        result.expect_ratio(ratio)
        result.targets.append(Target("accuracy below the peer's", theirs - accuracy, 0.005, style="{:.4f}"))
    return result


def two_classes(options, count=30_000):
    return _race(
        f"{count:,} raw texts to a logistic model, two classes", options, _fit, 3, "logistic", count, 2
    )


def many_classes(options, count=30_000):
    return _race(f"{count:,} raw texts to an SVM, 45 classes", options, _fit, 3, "svm", count, 45)


def _score(who, count):
    train, (texts, _) = _rows(count, 2)
    model, texts = _model(who, "logistic").fit(*train), texts[:_CALLS]
    return Timing(who, best_of(lambda: [model.predict_proba([text]) for text in texts])[0] / len(texts))


def one_text(options, count=30_000):
    result = Result("the probabilities of one text", isolated(_score, OURS, count))
    result.targets.append(Target("time", result.ours.seconds * 1e6, 300, style="{:.0f} µs"))
    if not options.ours_only:
        result.peers = [isolated(_score, PEER, count)]
        result.expect_ratio(3)
    return result


def _sweep(who, count, part):
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.linear_model import SGDClassifier

    import separatrix as sx

    ((texts, y), test), hashed = _rows(count, 2), HashingVectorizer(n_features=2**18).transform
    parts = [(hashed(texts[at : at + part]), y[at : at + part]) for at in range(0, count, part)]

    def sweep():
        model = sx.LogisticRegression(solver="sgd", random_state=0)
        if who != OURS:
            model = SGDClassifier("log_loss", alpha=1 / count, random_state=0)  # the same penalty
        for rows in parts:
            model.partial_fit(*rows, classes=[False, True])
        return model

    seconds, memory, model = best_of(sweep, always_warm=True)
    return Timing(who, seconds, memory=memory), model.score(hashed(test[0]), test[1])


def hashed_parts(options, count=30_000, part=1000):
    title = f"`partial_fit` on {count:,} hashed texts, {part:,} at a time"
    return _race(title, options, _sweep, 1, count, part)


def _time_search():
    import separatrix as sx

    warnings.simplefilter("ignore")
    rows, kinds = _rows(30_000, 45)[0], (sx.LogisticRegressionCV, sx.LogisticRegression)
    return [best_of(partial(kind().fit, *rows), always_warm=True)[:2] for kind in kinds]


def search(options):
    (seconds, memory), (one, _) = isolated(_time_search)
    result = Result("choosing C on 30,000 raw texts, 45 classes", Timing(OURS, seconds, memory=memory))
    result.targets.append(Target("time over a fit's at C = 1", seconds / one, 10))
    return result


WORKLOADS = {
    "text-nouns": two_classes,
    "text-glosses": many_classes,
    "text-search": search,
    "text-parts": hashed_parts,
    "one-text": one_text,
}
