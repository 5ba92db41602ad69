"""What one or two looks at a photo show. The grade, the band, the reason and the overlay are all read from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cvi_batch.clinical import Concept
from cvi_batch.methods.deep_semantic import appearance, pooled_concepts
from cvi_batch.methods.deep_semantic.columns import Look, finest
from cvi_batch.methods.deep_semantic.patch_concepts import CLASSES, ConceptModel
from cvi_batch.methods.description import Layout


@dataclass(frozen=True)
class Evidence:
    pooled: np.ndarray  # what the severity SVMs see
    maps: list[np.ndarray]  # for each scale, (patch, concept) probabilities, which are 0 off leg skin
    appearance: np.ndarray  # of the patches that show most skin damage
    for_lessons: np.ndarray  # the same of those that show most of any finding, and how much the leg's skin varies
    discounted: np.ndarray  # each finest patch's probability of ulcer that was left out, since it seemed not to be skin

    def ulcer(self, patches: int) -> float:
        """The mean probability of ulcer in so many of the strongest patches."""
        return _mean_of_strongest(self.maps[0][:, Concept.ULCER], patches)

    def discounted_ulcer(self, patches: int) -> float:
        """The same, where the leg was taken to be inked or dressed. A dark or pale wound can pass for those."""
        return _mean_of_strongest(self.discounted, patches)

    def concepts(self, layout: Layout) -> np.ndarray:
        """The maps as one (scale, patch, concept) array, with 0 for every patch that is more likely not leg skin."""
        concepts = np.zeros((len(layout.scales), layout.patches, len(Concept)), np.float32)
        for scale, found in enumerate(self.maps):
            concepts[scale, : len(found)] = found * (found.sum(1, keepdims=True) > 0.5)
        return concepts

    def concepts_with_discounted(self, layout: Layout, least: float) -> np.ndarray:
        """The same, with the signs of ulcer that were left out put back, where they are over `least`."""
        concepts = self.concepts(layout)
        suspects = np.flatnonzero(self.discounted > least)
        concepts[0, suspects, Concept.ULCER] += self.discounted[suspects]
        return concepts


def evidence(models: dict[int, ConceptModel], look: Look, centring: float, unseen_fold: int | None = None) -> Evidence:
    """`models` are by scale. A training photo gives its fold, so that it is judged by a network that never saw it."""
    pooled, maps, discounted = [], [], []
    for scale, patches in look.items():
        is_leg = patches.leg_share > 0.5
        matters = is_leg | (patches.leg_skin > 0)  # the networks are spared the background
        strict, lenient = np.zeros((2, len(matters), CLASSES), np.float32)
        strict[matters], lenient[matters] = models[scale].maps(patches.centred(centring)[matters], unseen_fold)
        counts = patches.leg_skin[:, None]
        brightness, redness, height = map(patches.hand_made, ("brightness_near", "redness_near", "position_y"))
        pooled.append(pooled_concepts.pool(strict * counts, brightness, redness, height))
        # An ulcer need not resemble the known ones to be worth a look.
        maps.append(lenient[:, : len(Concept)] * counts)
        discounted.append(lenient[:, Concept.ULCER] * is_leg * (1 - patches.leg_skin))
    look_of = partial(appearance.of_suspects, finest(look).inputs, maps[0])
    for_lessons = np.concatenate([look_of(Concept.RETICULAR), finest(look).spread()])
    return Evidence(np.concatenate(pooled), maps, look_of(Concept.PIGMENTATION), for_lessons, discounted[0])


def together(looks: Sequence[Evidence]) -> Evidence:
    """The mean of several looks, with the patches of them all."""
    return Evidence(
        np.mean([look.pooled for look in looks], axis=0),
        [np.vstack(scale) for scale in zip(*(look.maps for look in looks), strict=True)],
        np.mean([look.appearance for look in looks], axis=0),
        np.mean([look.for_lessons for look in looks], axis=0),
        np.concatenate([look.discounted for look in looks]),
    )


def _mean_of_strongest(probabilities: np.ndarray, count: int) -> float:
    return float(np.sort(probabilities)[-count:].mean())
