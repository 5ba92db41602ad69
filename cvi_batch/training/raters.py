"""Several raters' patch labels -> one, as in the CVI paper, and how far the raters agree."""

import json
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from cvi_batch.clinical import UNMARKED
from cvi_batch.imaging.photo import Annotation, resize_marks

type Agreement = dict[str, float | None]  # `pairs`, `agreement` and `kappa`, as `extract` and `inspect` report them


def majority(votes: np.ndarray) -> np.ndarray:
    """The mark that over half of the votes give, if one does. `votes` is by rater first, and UNMARKED is no vote."""
    voters = (votes != UNMARKED).sum(0)
    agreed = np.full(votes.shape[1:], UNMARKED, np.uint8)
    for mark in range(UNMARKED + 1, int(votes.max(initial=UNMARKED)) + 1):
        agreed[2 * (votes == mark).sum(0) > voters] = mark
    return agreed


def merged_pixels(raters: Sequence[Annotation], size: tuple[int, int]) -> Annotation | None:
    if len(raters) < 2:
        return raters[0] if raters else None
    return Annotation.painted(majority(np.array([resize_marks(rater.merged(), size) for rater in raters])))


def merged_patches(votes: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """`votes` is (rater, patch). A patch with votes and no majority takes the mark of the nearest patch with one."""
    marks = majority(votes)
    decided = marks != UNMARKED
    if not decided.any():
        return marks
    patch_size = np.median(boxes[:, 2:] - boxes[:, :2], axis=0)  # boxes are shares of unequal sides
    centres = (boxes[:, :2] + boxes[:, 2:]) / patch_size
    for patch in np.flatnonzero(votes.any(0) & ~decided):
        marks[patch] = marks[decided][np.linalg.norm(centres[decided] - centres[patch], axis=1).argmin()]
    return marks


def pair_counts(votes: np.ndarray, concepts: int) -> np.ndarray:
    """How often two raters gave one patch each pair of labels."""
    table = np.zeros((concepts + 1, concepts + 1), int)
    for first, second in combinations(votes, 2):
        np.add.at(table, (first, second), 1)
    return table[1:, 1:]


def agreement(table: np.ndarray) -> Agreement:
    """Raters have no fixed order across photos, so chance is from their pooled labels, as in Fleiss's kappa."""
    observed = table.trace() / table.sum()
    chance = (((table.sum(0) + table.sum(1)) / (2 * table.sum())) ** 2).sum()
    kappa = float((observed - chance) / (1 - chance)) if chance < 1 else None
    return {"pairs": int(table.sum()), "agreement": float(observed), "kappa": kappa}


def overall_agreement(stored_counts: Iterable[str]) -> Agreement | None:
    """From a store's `agreement`, if any two raters labelled one patch."""
    table = np.sum([json.loads(counts) for counts in stored_counts if counts], axis=0)
    return agreement(table) if table.any() else None
