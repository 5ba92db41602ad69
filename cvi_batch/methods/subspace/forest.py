"""Random forests as plain arrays, and a multi-label forest made of them."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from cvi_batch.learning.fitted import Inline

SMALLEST_LEAF, LARGEST_LEAF = 2, 8  # photos


@dataclass(frozen=True)
class Forest:
    """The nodes of all its trees, end to end. A leaf leads to itself."""

    roots: np.ndarray
    children: np.ndarray  # (node, 2): at most the threshold, and over it
    features: np.ndarray
    thresholds: np.ndarray
    shares: np.ndarray  # (node, class)

    def probabilities(self, row: np.ndarray) -> np.ndarray:
        """Steps down all the trees at once."""
        row = row.astype(np.float32)
        nodes = self.roots
        while True:
            is_over = row[self.features[nodes]] > self.thresholds[nodes]
            below = self.children[nodes, is_over.astype(int)]
            if np.array_equal(below, nodes):
                return self.shares[nodes].mean(0, dtype=float)
            nodes = below


def leaf_for(y: np.ndarray) -> int:
    """A quarter of the average class. Large leaves are steadier, but a class that fills none is never called."""
    return int(np.clip(np.bincount(y).mean() // 4, SMALLEST_LEAF, LARGEST_LEAF))


def fit_forest(x: np.ndarray, y: np.ndarray, trees: int, leaf: int, seed: int) -> Forest:
    """`y` counts from 0 without gaps."""
    from sklearn.ensemble import RandomForestClassifier

    fitted = RandomForestClassifier(trees, min_samples_leaf=leaf, random_state=seed).fit(x, y)
    grown = [estimator.tree_ for estimator in fitted.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in grown[:-1])])
    children = []
    for root, tree in zip(roots, grown, strict=True):
        is_leaf = tree.children_left < 0
        within_tree = np.where(is_leaf, np.arange(tree.node_count), [tree.children_left, tree.children_right])
        children.append(root + within_tree.T)
    return Forest(
        roots,
        np.concatenate(children, dtype=np.int32),
        features=np.concatenate([np.maximum(tree.feature, 0) for tree in grown], dtype=np.int32),
        thresholds=np.concatenate([tree.threshold for tree in grown]),
        shares=np.concatenate([tree.value[:, 0] for tree in grown], dtype=np.float32),
    )


@dataclass(frozen=True)
class GroupForest:
    """A forest over the combinations of one group of labels."""

    forest: Inline[Forest]
    to_classes: np.ndarray  # (combination, class): whether the class has that combination


@dataclass(frozen=True)
class LabelForests:
    forests: dict[int, GroupForest]

    def probabilities(self, row: np.ndarray) -> np.ndarray:
        """Of each class, with the groups taken to be independent."""
        by_group = [group.forest.probabilities(row) @ group.to_classes for group in self.forests.values()]
        p = np.prod(by_group, axis=0) + 1e-9
        return p / p.sum()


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
    x: np.ndarray,
    y: np.ndarray,
    parts: np.ndarray,
    groups: np.ndarray,
    trees: int,
    leaf: int | None,
    seed: int,
    column_per_label: bool,
) -> LabelForests:
    """`parts` is (class, label), and `groups` has each label's group.

    If `x` has a `column_per_label`, a forest sees only those of its own group.
    """
    forests = {}
    for group in np.unique(groups):
        combination_of_class = np.unique(parts[:, groups == group], axis=0, return_inverse=True)[1].ravel()
        seen, targets = np.unique(combination_of_class[y], return_inverse=True)
        columns = np.flatnonzero(groups == group) if column_per_label else np.arange(x.shape[1])
        forest = fit_forest(x[:, columns], targets, trees, leaf or leaf_for(targets), seed)
        forests[int(group)] = GroupForest(
            replace(forest, features=columns[forest.features]),
            to_classes=(seen[:, None] == combination_of_class).astype(np.float32),
        )
    return LabelForests(forests)
