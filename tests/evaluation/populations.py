import numpy as np


def gaussian_rows(rng, count, prior, *, width=3, apart=1.5):
    """Classes with unit covariance, so that logistic regression and LDA are both true models."""
    y = rng.choice(len(prior), count, p=prior)
    centres = apart / np.sqrt(2) * np.eye(len(prior), width)
    return centres[y] + rng.normal(size=(count, width)), y


def reloaded(model, folder):
    import separatrix as sx

    model.save(folder / "model.json")
    return sx.load(folder / "model.json")
