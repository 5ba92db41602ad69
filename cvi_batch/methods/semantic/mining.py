"""Hard-negative mining."""

import numpy as np


def likeness_to_others(x: np.ndarray, y: np.ndarray, candidates: np.ndarray, label: int) -> np.ndarray:
    """How much each candidate of class `label` looks like another class, to a quick linear model."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    classes = np.unique(y)
    if label not in classes or not 1 < len(classes) < len(y):
        return np.zeros(len(candidates))
    mean, scale = x.mean(0), np.maximum(x.std(0), 1e-6)
    model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1, priors=np.full(len(classes), 1 / len(classes)))
    model.fit((x - mean) / scale, y)
    return 1 - model.predict_proba((candidates - mean) / scale)[:, np.searchsorted(classes, label)]
