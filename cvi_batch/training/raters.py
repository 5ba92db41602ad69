"""Several raters' patch labels -> one, as in the CVI paper, and how far the raters agree."""

from itertools import combinations

import numpy as np


def merge(votes: np.ndarray, boxes: np.ndarray, concepts: int) -> np.ndarray:
    """`votes` is (rater, patch), with 0 where a rater left the patch unpainted, which is no vote.

    A patch takes the label of most of its voters. With no majority, it takes that of the nearest patch with one.
    """
    tally = (votes[..., None] == np.arange(1, concepts + 1)).sum(0)
    decided = 2 * tally.max(1) > tally.sum(1)
    merged = np.where(decided, tally.argmax(1) + 1, 0)
    centres = boxes[:, :2] + boxes[:, 2:]
    centres = centres / np.median(boxes[:, 2:] - boxes[:, :2], axis=0)  # boxes are shares of unequal sides
    for patch in np.flatnonzero(tally.any(1) & ~decided) if decided.any() else ():
        merged[patch] = merged[decided][np.linalg.norm(centres[decided] - centres[patch], axis=1).argmin()]
    return merged


def pair_counts(votes: np.ndarray, concepts: int) -> np.ndarray:
    """How often two raters gave one patch each pair of labels."""
    table = np.zeros((concepts + 1, concepts + 1), int)
    for first, second in combinations(votes, 2):
        np.add.at(table, (first, second), 1)
    return table[1:, 1:]


def agreement(table: np.ndarray) -> dict[str, float | None]:
    """Raters have no fixed order across photos, so chance is from their pooled labels, as in Fleiss's kappa."""
    observed = table.trace() / table.sum()
    chance = (((table.sum(0) + table.sum(1)) / (2 * table.sum())) ** 2).sum()
    kappa = float((observed - chance) / (1 - chance)) if chance < 1 else None
    return {"pairs": int(table.sum()), "agreement": float(observed), "kappa": kappa}
