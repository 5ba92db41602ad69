"""The first level of `deep-semantic`: backbone tokens -> five concepts, or background."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvi_batch.clinical import Concept
from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.projection import unit
from cvi_batch.learning.softmax import softmax
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.methods.deep_semantic.columns import HAND_MADE, TOKENS
from cvi_batch.methods.deep_semantic.network import Network, fit_network

BACKGROUND = len(Concept)  # the class after the concepts
CLASSES = BACKGROUND + 1
NOISE = 0.5  # added in training, so that the backbone's own noise moves a finding less
HAND_MADE_GAIN = 3  # or those few columns would be drowned by the tokens
AXES, PROTOTYPES = 192, 48
# A network is sure of itself on skin unlike any it has seen: hair, tattoos, hard light. So a finding also has to
# resemble marked examples of it. For each class, these are the log odds lost per unit of cosine below RESEMBLANCE.
STRICTNESS, RESEMBLANCE = np.array([0, 0, 18, 14, 8, 0], np.float32), 0.55
STRICT_CLASSES = np.flatnonzero(STRICTNESS)


class ConceptMaps(NamedTuple):
    """(patch, class) probabilities."""

    strict: np.ndarray  # with the demand for resemblance
    lenient: np.ndarray


@dataclass(frozen=True)
class Member:
    network: Inline[Network]
    prototypes: np.ndarray  # (class, prototype, axis): directions of marked examples

    def resemblance(self, directions: np.ndarray) -> np.ndarray:
        """(patch, strict class): the cosine with its nearest prototype."""
        return (self.prototypes[STRICT_CLASSES] @ directions.T).max(1).T


@dataclass(frozen=True)
class ConceptModel:
    mean: np.ndarray
    gain: np.ndarray  # of each input. It is 0 for those that were not selected
    projection: np.ndarray  # onto the axes along which resemblance is measured
    members: dict[int, Member]  # by the fold that each was fitted without

    def maps(self, x: np.ndarray, unseen_fold: int | None = None) -> ConceptMaps:
        """From all members, or from just the one that has not seen a fold."""
        members = list(self.members.values()) if unseen_fold is None else [self.members[unseen_fold]]
        z = (x - self.mean) * self.gain
        odds = np.mean([member.network.logits(z) for member in members], axis=0)
        directions = _directions(z, self.projection)
        cosines = np.zeros_like(odds)
        cosines[:, STRICT_CLASSES] = np.mean([member.resemblance(directions) for member in members], axis=0)
        return ConceptMaps(softmax(odds + STRICTNESS * np.minimum(cosines - RESEMBLANCE, 0)), softmax(odds))

    def has_examples_of(self, concept: Concept) -> bool:
        """Of one that must resemble them. Most members must have had some, or they would be outvoted."""
        return bool(np.mean([member.prototypes[concept].any() for member in self.members.values()]) > 0.5)


def fit_concepts(x: np.ndarray, allowed: np.ndarray, folds: np.ndarray, keep: float, seed: int) -> ConceptModel:
    """`allowed` has the classes that each patch may be, and `keep` the share of tokens to select.

    `x` is overwritten, since it is the largest thing in memory.
    """
    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(x))[:8000]
    some = x[sample].astype(np.float32)
    mean, gain = _fit_gains(some, allowed[sample], keep)
    on_leg = ~allowed[sample, BACKGROUND]
    projection = _fit_projection(((some - mean) * gain)[on_leg])
    for start in range(0, len(x), 4096):
        x[start : start + 4096] = (x[start : start + 4096] - mean) * gain

    steps = int(np.clip(len(x) // 20, 300, 1000))
    members = {}
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds != fold)
        network = fit_network(x, allowed, rows, width=96, steps=steps, seed=seed + fold, noise=NOISE)
        prototypes = np.zeros((CLASSES, PROTOTYPES, AXES), np.float32)
        for concept in STRICT_CLASSES:
            marked = rng.permutation(rows[allowed[rows, concept] & _is_certain(allowed[rows])])[:2000]
            if len(marked):
                found = _cluster(_directions(x[marked], projection), seed)
                prototypes[concept, : len(found)] = found
        members[int(fold)] = Member(network, prototypes)
    return ConceptModel(mean, gain, projection, members)


def _is_certain(allowed: np.ndarray) -> np.ndarray:
    return allowed.sum(1) == 1


def _fit_gains(x: np.ndarray, allowed: np.ndarray, keep: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and what it is then multiplied by."""
    from cvi_batch.learning.selection import HighOrderSelector

    standardiser = Standardiser.of(x)
    tokens = x.shape[1] - len(HAND_MADE)
    gain = np.repeat([1, HAND_MADE_GAIN], [tokens, len(HAND_MADE)]) / standardiser.scale
    if keep < 1:
        certain = np.flatnonzero(_is_certain(allowed))[:2000]
        selector = HighOrderSelector(round(keep * tokens), depth=8)
        gain[TOKENS] *= selector.fit(x[certain, TOKENS], allowed[certain].argmax(1)).get_support()
    return standardiser.mean, gain.astype(np.float32)


def _fit_projection(z: np.ndarray) -> np.ndarray:
    """The tokens' main axes, half whitened. The hand-made columns play no part in resemblance."""
    tokens = np.ascontiguousarray(z[:, TOKENS])
    variances, axes = np.linalg.eigh(tokens.T @ tokens / len(tokens))
    projection = np.zeros((z.shape[1], AXES), np.float32)
    projection[TOKENS] = (axes * (variances + 0.3) ** -0.25)[:, -AXES:]
    return projection


def _cluster(directions: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    means = KMeans(min(PROTOTYPES, len(directions)), init="random", n_init=1, max_iter=15, random_state=seed)
    return unit(means.fit(directions).cluster_centers_)


def _directions(z: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return unit(z @ projection)
