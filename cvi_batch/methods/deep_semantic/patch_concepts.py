"""The first level of `deep-semantic`: backbone tokens -> five concepts, or background."""

from collections.abc import Iterable

import numpy as np

from cvi_batch.clinical import CONCEPTS
from cvi_batch.learning.arrays import Arrays, softmax
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.methods.deep_semantic.network import fit_network, logits

BACKGROUND = len(CONCEPTS)
MOST_PATCHES = 100_000
# How many patches to take from one photo: marked ones of each concept, and unmarked ones by the leg's worst
# concept. Those of a varicose leg say most, since they look ill and yet are no skin damage.
MARKED, UNMARKED, OFF_LEG = 25, (40, 40, 70, 15, 6), 6
NOISE = 0.5  # added in training, so that the backbone's own noise moves a finding less
AXES, PROTOTYPES = 192, 48
# A network is sure of itself on skin unlike any it has seen: hair, tattoos, hard light. So a finding also has to
# resemble marked examples of it. These are the log odds lost per unit of cosine below RESEMBLANCE.
STRICTNESS, RESEMBLANCE = np.array([0, 0, 18, 14, 8, 0], np.float32), 0.55


def most_per_photo(share: float) -> int:
    return sum(round(count * share) or 1 for count in (*[MARKED] * BACKGROUND, max(UNMARKED), OFF_LEG))


def training_patches(
    marks: np.ndarray, on_leg: np.ndarray, worst: int, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Which of a photo's patches to learn from, and the classes that each may be."""
    classes = np.arange(BACKGROUND + 1)
    kinds = [((marks == k + 1) & (on_leg >= 0.5), classes == k, MARKED) for k in range(BACKGROUND)]
    kinds += [((marks == 0) & (on_leg >= 0.4), classes <= worst, UNMARKED[worst])]
    kinds += [(on_leg < 0.15, classes == BACKGROUND, OFF_LEG)]
    chosen = [rng.permutation(np.flatnonzero(where))[: round(count * share) or 1] for where, _, count in kinds]
    return np.concatenate(chosen), np.repeat([allowed for _, allowed, _ in kinds], list(map(len, chosen)), axis=0)


def fit_concepts(x: np.ndarray, allowed: np.ndarray, folds: np.ndarray, tokens: int, keep: float, seed: int) -> Arrays:
    """One member for each fold, fitted without it. `x` is overwritten. Its first `tokens` columns are tokens."""
    from sklearn.cluster import KMeans

    from cvi_batch.learning.selection import HighOrderSelector

    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(x))[:8000]
    some = x[sample].astype(np.float32)
    standardiser = Standardiser.of(some)
    mean = standardiser.mean
    gain = (
        np.where(np.arange(x.shape[1]) < tokens, 1, 3) / standardiser.scale
    )  # or the few hand-made columns are drowned
    if keep < 1:
        sure = np.flatnonzero(allowed[sample].sum(1) == 1)[:2000]
        selector = HighOrderSelector(round(keep * tokens), depth=8)
        gain[:tokens] *= selector.fit(some[sure, :tokens], allowed[sample][sure].argmax(1)).get_support()
    gain = gain.astype(np.float32)
    z = ((some - mean) * gain)[~allowed[sample, BACKGROUND], :tokens]
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    projection = np.zeros((x.shape[1], AXES), np.float32)
    projection[:tokens] = (axes * (variances + 0.3) ** -0.25)[:, -AXES:]
    for start in range(0, len(x), 4096):
        x[start : start + 4096] = (x[start : start + 4096] - mean) * gain
    members, steps = {}, int(np.clip(len(x) // 20, 300, 1000))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds != fold)
        member = fit_network(x, allowed, rows, width=96, steps=steps, seed=seed + fold, noise=NOISE)
        member["prototypes"] = np.zeros((BACKGROUND + 1, PROTOTYPES, AXES), np.float32)
        for k in np.flatnonzero(STRICTNESS):
            marked = rng.permutation(rows[allowed[rows, k] & (allowed[rows].sum(1) == 1)])[:2000]
            if count := min(PROTOTYPES, len(marked)):
                means = KMeans(count, init="random", n_init=1, max_iter=15, random_state=seed)
                member["prototypes"][k, :count] = _unit(means.fit(_unit(x[marked] @ projection)).cluster_centers_)
        members[str(fold)] = member
    return {"mean": mean, "gain": gain, "projection": projection, "members": members}


def _unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.sqrt(np.einsum("nd,nd->n", x, x)), 1e-6)[:, None]


def concept_maps(model: Arrays, x: np.ndarray, members: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """(patch, class) probabilities, with and without the demand for resemblance."""
    z = (x - model["mean"]) * model["gain"]
    directions, chosen = _unit(z @ model["projection"]), [model["members"][name] for name in members]
    odds = np.mean([logits(member, z) for member in chosen], axis=0)
    strict = np.flatnonzero(STRICTNESS)
    cosines = np.zeros_like(odds)
    cosines[:, strict] = np.mean([(member["prototypes"][strict] @ directions.T).max(1).T for member in chosen], axis=0)
    return softmax(odds + STRICTNESS * np.minimum(cosines - RESEMBLANCE, 0)), softmax(odds)
