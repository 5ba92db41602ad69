"""Which patches the concept networks learn from, and which classes each of them may be."""

import numpy as np

from cvi_batch.clinical import UNMARKED, Concept
from cvi_batch.methods.deep_semantic.patch_concepts import BACKGROUND, CLASSES

MOST_PATCHES = 100_000  # at each scale. With more photos, fewer are taken from each
USUALLY_TAKEN = 55  # from one photo, when the counts below apply in full
# How many patches to take from one photo: marked ones of each concept, ones off the leg, and unmarked ones by the
# leg's worst concept. Those of a varicose leg say most, since they look ill and yet are no skin damage.
MARKED, OFF_LEG = 25, 6
UNMARKED_BY_WORST = (40, 40, 70, 15, 6)


class TrainingPatches:
    """Those of one scale, gathered photo by photo."""

    def __init__(self, photos: int, features: int) -> None:
        self._share = min(1, MOST_PATCHES / USUALLY_TAKEN / photos)
        most_from_each = sum(map(self._quota, [MARKED] * len(Concept) + [max(UNMARKED_BY_WORST), OFF_LEG]))
        # Filled in place, since joining pieces would hold them twice. Unfilled pages take no memory.
        self._x = np.empty((photos * most_from_each, features), np.float16)
        self._allowed: list[np.ndarray] = []
        self._folds: list[int] = []

    def add(
        self,
        inputs: np.ndarray,
        marks: np.ndarray,
        leg_share: np.ndarray,
        worst: Concept,
        fold: int,
        rng: np.random.Generator,
    ) -> None:
        """Some of one photo's patches. An unmarked one is no worse than the `worst` that its leg may show."""
        classes = np.arange(CLASSES)

        def take(candidates: np.ndarray, count: int, allowed: np.ndarray) -> None:
            rows = rng.permutation(np.flatnonzero(candidates))[: self._quota(count)]
            filled = len(self._folds)
            self._x[filled : filled + len(rows)] = inputs[rows]
            self._allowed += [allowed] * len(rows)
            self._folds += [fold] * len(rows)

        for concept in Concept:
            take((marks == concept.mark) & (leg_share >= 0.5), MARKED, allowed=classes == concept)
        take((marks == UNMARKED) & (leg_share >= 0.4), UNMARKED_BY_WORST[worst], allowed=classes <= worst)
        take(leg_share < 0.15, OFF_LEG, allowed=classes == BACKGROUND)

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inputs, the allowed classes and the folds."""
        return self._x[: len(self._folds)], np.array(self._allowed), np.array(self._folds)

    def _quota(self, count: int) -> int:
        return max(round(count * self._share), 1)
