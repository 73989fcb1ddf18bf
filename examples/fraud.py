"""What rebalancing does to a fraud model's probabilities and costs, on simulated payments.

Run it as ``python examples/fraud.py``. docs/decisions.md discusses what it prints.
"""

import numpy as np
import polars as pl

import separatrix as sx

FRAUD_RATE = 0.01
COSTS = {("fraud", "ok"): 20, ("ok", "fraud"): 1}  # (true, predicted): a missed fraud, a false alarm
REPEATS = 10


def payments(count, rng, fraud_rate=FRAUD_RATE):
    """Columns and labels. Frauds are larger, later, farther from home and on newer cards."""
    fraud = rng.random(count) < fraud_rate

    def pick(names, if_fraud, if_ok):
        codes = np.where(fraud, rng.choice(3, count, p=if_fraud), rng.choice(3, count, p=if_ok))
        return pl.Series(names).gather(codes)

    table = {
        "log_amount": rng.normal(3.5 + 1.0 * fraud, 1.0),
        "log_km_from_home": rng.normal(2.0 + 1.3 * fraud, 1.2),
        "card_age_days": rng.exponential(np.where(fraud, 400, 900)).round(),
        "tries_today": rng.poisson(np.where(fraud, 1.6, 0.8)),
        "channel": pick(["shop", "web", "phone"], [0.25, 0.6, 0.15], [0.6, 0.35, 0.05]),
        "time": pick(["day", "evening", "night"], [0.4, 0.3, 0.3], [0.6, 0.3, 0.1]),
        "merchant": "m" + pl.Series(rng.integers(20, size=count)).cast(str),
    }
    return pl.DataFrame(table), pl.Series(["ok", "fraud"]).gather(fraud.astype(int))


def strategies(X, y):
    """Fitted models by name."""
    logistic = sx.LogisticRegression(standardize=True)
    sampled = sx.Balanced(logistic, method="undersample", restore_prior=False).fit(X, y)
    calibrated = sx.Balanced(sx.Calibrated(logistic), method="undersample")
    return {
        "balanced sample, uncorrected": sampled,
        "balanced sample, corrected": sampled.with_prior({"fraud": (y == "fraud").mean()}),
        "balanced sample, calibrated, corrected": calibrated.fit(X, y),
        "balanced weights, corrected": sx.Balanced(logistic).fit(X, y),
        "no rebalancing": logistic.fit(X, y),
    }


def trial(seed):
    """Train on 20,000 payments, then act on 50,000 new ones at the least expected cost."""
    rng = np.random.default_rng(seed)
    training, (X, y) = payments(20_000, rng), payments(50_000, rng)
    for name, model in strategies(*training).items():
        result = sx.evaluate(model.with_costs(COSTS), X, y)
        mean_probability = result.to_dict()["per_class"][0]["mean_probability"]
        yield seed, name, mean_probability, result.auc, result.expected_cost * len(y)
    yield seed, "flag nothing", None, None, result.baseline.expected_cost * len(y)


def main():
    rows = [row for seed in range(REPEATS) for row in trial(seed)]
    trials = pl.DataFrame(rows, ["seed", "strategy", "probability", "auc", "cost"], orient="row")
    trials = trials.with_columns(wins=pl.col("cost") == pl.col("cost").min().over("seed"))
    summary = trials.group_by("strategy", maintain_order=True).agg(
        pl.mean("probability", "auc", "cost"), pl.sum("wins")
    )
    print(f"| Strategy | Mean p(fraud) | AUC | Cost | Cheapest in {REPEATS} trials |\n|---|---|---|---|---|")
    for name, probability, auc, cost, wins in summary.rows():
        figures = "- | -" if auc is None else f"{probability:.2%} | {auc:.3f}"
        print(f"| {name} | {figures} | {cost:,.0f} | {wins} |")


if __name__ == "__main__":
    main()
