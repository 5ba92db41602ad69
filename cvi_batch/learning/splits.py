"""Stratified splits that keep each group on one side."""

import warnings
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike


def link(*keys: Sequence[Hashable] | np.ndarray, pairs: Iterable[tuple[int, int]] = ()) -> np.ndarray:
    """Group numbers for rows that share any non-empty key or are one of the `pairs`, directly or through other rows."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = list(pairs)
    for column in keys:
        first_row_with: dict[Hashable, int] = {}
        for row, key in enumerate(column):
            edges.append((row, first_row_with.setdefault(key, row) if key else row))
    count = len(keys[0])
    graph = coo_array((np.ones(len(edges)), np.transpose(edges)), (count, count))
    return connected_components(graph)[1]


def checked_groups(groups: ArrayLike | None, y: np.ndarray) -> np.ndarray | None:
    """The `groups` that a user gave an estimator, as an array with one for each row."""
    import pandas as pd

    if groups is None:
        return None
    if np.shape(groups) != y.shape:
        raise ValueError(f"groups has the shape {np.shape(groups)}, but there are {len(y)} rows.")
    groups = np.asarray(groups)
    if pd.isna(groups).any():
        raise ValueError("groups has missing values. Give each row with no patient a group of its own.")
    return groups


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """The fold of each row. There are fewer folds than asked for where groups or classes are too small."""
    from sklearn.model_selection import StratifiedGroupKFold

    largest_class = int(np.unique(labels, return_counts=True)[1].max())
    folds = min(folds, len(np.unique(groups)), largest_class)
    assigned = np.zeros(len(labels), int)
    if folds > 1:
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class misses some folds
            for fold, (_, test) in enumerate(splitter.split(labels, labels, groups)):
                assigned[test] = fold
    return assigned


def folds_to_test(folds: np.ndarray, y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test rows of each fold that leaves at least two classes to train on."""
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    return [(train, test) for train, test in splits if len(set(y[train])) > 1]
