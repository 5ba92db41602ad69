"""Stratified splits that keep each group on one side."""

import warnings
from collections.abc import Sequence

import numpy as np


def link(*keys: Sequence[str] | np.ndarray) -> np.ndarray:
    """Group numbers for rows that share any non-empty key, directly or through other rows."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(keys[0])
    edges = []
    for column in keys:
        first: dict[str, int] = {}
        edges += [(row, first.setdefault(key, row) if key else row) for row, key in enumerate(column)]
    return connected_components(coo_array((np.ones(len(edges)), np.transpose(edges)), (count, count)))[1]


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """The fold of each row. There are fewer folds than asked for where groups or classes are too small."""
    from sklearn.model_selection import StratifiedGroupKFold

    folds = min(folds, len(np.unique(groups)), np.unique(labels, return_counts=True)[1].max())
    assigned = np.zeros(len(labels), int)
    if folds > 1:
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class misses some folds
            for fold, (_, test) in enumerate(splitter.split(labels, labels, groups)):
                assigned[test] = fold
    return assigned
