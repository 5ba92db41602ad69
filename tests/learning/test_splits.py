"""Groups and folds."""

import numpy as np
from sklearn.datasets import make_classification

from cvi_batch.learning.splits import assign_folds, link

X, Y = make_classification(240, 8, n_informative=5, n_classes=4, n_clusters_per_class=1, random_state=0)


def test_groups_join_through_any_shared_key_and_stay_in_one_fold():
    groups = link(["a", "a", "", "", "b", ""], ["1", "2", "2", "3", "4", "5"])
    assert groups[0] == groups[1] == groups[2]
    assert len(set(groups)) == 4
    groups = np.random.default_rng(0).integers(60, size=len(Y))
    folds = assign_folds(Y, groups, 3, 0)
    assert all(len(set(folds[groups == group])) == 1 for group in set(groups))
    assert all(abs((Y[folds == fold] == 0).mean() - 0.25) < 0.08 for fold in range(3))
