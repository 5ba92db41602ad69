"""What one or two looks at a photo show. The grade, the band, the reason and the overlay are all read from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvi_batch.clinical import CONCEPTS, ULCER
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods.base import Layout
from cvi_batch.methods.deep_semantic import appearance, patch_concepts, pooled_concepts
from cvi_batch.methods.deep_semantic.columns import Look


@dataclass(frozen=True)
class Evidence:
    pooled: np.ndarray  # what the severity SVMs see
    maps: list[np.ndarray]  # for each scale, (patch, concept) probabilities, which are 0 off leg skin
    appearance: np.ndarray  # of the patches that show most skin damage

    def ulcer(self, patches: int) -> float:
        """The mean probability of ulcer in so many of the strongest patches."""
        return float(np.sort(self.maps[0][:, ULCER])[-patches:].mean())

    def concepts(self, layout: Layout) -> np.ndarray:
        """The maps as one (scale, patch, concept) array, with 0 for every patch that is more likely not leg skin."""
        concepts = np.zeros((len(layout.scales), layout.patches, len(CONCEPTS)), np.float32)
        for scale, found in enumerate(self.maps):
            concepts[scale, : len(found)] = found * (found.sum(1, keepdims=True) > 0.5)
        return concepts


def evidence(arrays: Arrays, look: Look, centring: float, member: str | None = None) -> Evidence:
    """`member` names one concept network, not all."""
    pooled, maps = [], []
    for scale, patches in look.items():
        model = arrays[str(scale)]
        members = [member] if member else sorted(model["members"])
        strict, lenient = patch_concepts.concept_maps(model, patches.centred(centring), members)
        gates = map(patches.hand_made, ("brightness_near", "redness_near", "position_y"))
        pooled.append(pooled_concepts.pool(strict * patches.leg_skin[:, None], *gates))
        # An ulcer need not resemble the known ones to be worth a look.
        maps.append(lenient[:, : patch_concepts.BACKGROUND] * patches.leg_skin[:, None])
    return Evidence(np.concatenate(pooled), maps, appearance.of_suspects(look[min(look)].inputs, maps[0]))


def together(looks: Sequence[Evidence]) -> Evidence:
    """The mean of several looks, with the patches of them all."""
    return Evidence(
        np.mean([look.pooled for look in looks], axis=0),
        [np.vstack(scale) for scale in zip(*(look.maps for look in looks), strict=True)],
        np.mean([look.appearance for look in looks], axis=0),
    )
