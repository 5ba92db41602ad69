"""From a block's features to its symbols: its nearest medoid's cluster, at several cuts of a tree of the medoids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cvi_batch.learning.projection import squared_distances
from cvi_batch.methods.symbolic.medoids import clara

Linkage = Literal["ward", "single"]


@dataclass(frozen=True)
class Alphabet:
    medoids: np.ndarray
    cuts: np.ndarray  # (medoid, level): its symbol

    def symbols(self, blocks: np.ndarray) -> np.ndarray:
        """(block, level)"""
        return self.cuts[squared_distances(blocks, self.medoids).argmin(1)]


def fit_alphabet(blocks: np.ndarray, count: int, levels: Sequence[int], linkage: Linkage, seed: int) -> Alphabet:
    """Ward's rule keeps clusters compact, so a coarse cut still tells blocks apart.

    Single link chains through the dense middle of the medoids. That becomes one symbol, and the rest go to outliers.
    """
    from scipy.cluster import hierarchy

    medoids = blocks[clara(blocks, count, seed)]
    tree = hierarchy.linkage(medoids, linkage)
    cuts = np.hstack([hierarchy.cut_tree(tree, min(level, len(medoids))) for level in levels])
    return Alphabet(medoids, cuts.astype(np.int16))
