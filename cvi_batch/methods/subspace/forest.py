"""Random forests as plain arrays, and a multi-label forest made of them."""

from itertools import combinations

import numpy as np

from cvi_batch.learning.arrays import Arrays

LEAF = 8


def fit_forest(x: np.ndarray, y: np.ndarray, trees: int, seed: int) -> Arrays:
    """`y` counts from 0 without gaps. The trees' nodes lie end to end, and a leaf leads to itself."""
    from sklearn.ensemble import RandomForestClassifier

    fitted = RandomForestClassifier(trees, min_samples_leaf=LEAF, random_state=seed).fit(x, y)
    grown = [estimator.tree_ for estimator in fitted.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in grown[:-1])])
    children = [
        root + np.where(tree.children_left < 0, np.arange(tree.node_count), [tree.children_left, tree.children_right]).T
        for root, tree in zip(roots, grown, strict=True)
    ]
    return {
        "roots": roots,
        "children": np.concatenate(children, dtype=np.int32),
        "features": np.concatenate([np.maximum(tree.feature, 0) for tree in grown], dtype=np.int32),
        "thresholds": np.concatenate([tree.threshold for tree in grown]),
        "shares": np.concatenate([tree.value[:, 0] for tree in grown], dtype=np.float32),
    }


def forest_probabilities(forest: Arrays, row: np.ndarray) -> np.ndarray:
    row, nodes, before = row.astype(np.float32), forest["roots"], None
    while before is None or (nodes != before).any():
        before, nodes = (
            nodes,
            forest["children"][nodes, (row[forest["features"][nodes]] > forest["thresholds"][nodes]).astype(int)],
        )
    return forest["shares"][nodes].mean(0, dtype=float)


def dependent_groups(flags: np.ndarray) -> np.ndarray:
    """A group number for each label. Labels are joined where Fisher's exact test has p < 0.05."""
    from scipy.sparse.csgraph import connected_components
    from scipy.stats import fisher_exact

    joined = np.zeros((flags.shape[1],) * 2, bool)
    for first, second in combinations(range(flags.shape[1]), 2):
        table = np.bincount(2 * flags[:, first] + flags[:, second], minlength=4).reshape(2, 2)
        joined[first, second] = fisher_exact(table).pvalue < 0.05
    return connected_components(joined, directed=False)[1]


def fit_label_forests(
    x: np.ndarray, y: np.ndarray, parts: np.ndarray, groups: np.ndarray, trees: int, seed: int, own: bool
) -> Arrays:
    """A forest for each group of labels, over the combinations of that group. `parts` is (class, label).

    With `own`, `x` has a column for each label, and a forest sees only those of its group.
    """
    forests = {}
    for group in np.unique(groups):
        codes = np.unique(parts[:, groups == group], axis=0, return_inverse=True)[1].ravel()
        seen, targets = np.unique(codes[y], return_inverse=True)
        columns = np.flatnonzero(groups == group) if own else np.arange(x.shape[1])
        forest = fit_forest(x[:, columns], targets, trees, seed)
        forests[str(group)] = forest | {
            "features": columns[forest["features"]],
            "to_classes": (seen[:, None] == codes).astype(np.float32),
        }
    return forests


def label_forest_probabilities(forests: Arrays, row: np.ndarray) -> np.ndarray:
    """Of each class, with the groups taken to be independent."""
    p = (
        np.prod([forest_probabilities(forest, row) @ forest["to_classes"] for forest in forests.values()], axis=0)
        + 1e-9
    )
    return p / p.sum()
