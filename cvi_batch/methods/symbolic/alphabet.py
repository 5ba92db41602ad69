"""From a block's features to its symbols: its nearest medoid's cluster, at several cuts of a tree of the medoids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.projection import squared_distances
from cvi_batch.methods.symbolic.medoids import clara


@dataclass(frozen=True)
class Alphabet:
    medoids: np.ndarray
    cuts: np.ndarray  # (medoid, level): its symbol

    def symbols(self, blocks: np.ndarray) -> np.ndarray:
        """(block, level)"""
        return self.cuts[squared_distances(blocks, self.medoids).argmin(1)]


def fit_alphabet(blocks: np.ndarray, count: int, levels: Sequence[int], seed: int) -> Alphabet:
    from scipy.cluster.hierarchy import cut_tree, linkage

    medoids = blocks[clara(blocks, count, seed)]
    tree = linkage(medoids, "single")
    cuts = np.hstack([cut_tree(tree, min(level, len(medoids))) for level in levels])
    return Alphabet(medoids, cuts.astype(np.int16))
