"""Tell leg skin from everything else: in a coarse pass over the whole photo, then patch by patch in the frame.

The finder learns from outlines alone, and never sees a grade or a patch label. It has two halves, fitted on
different legs, and a leg that one half has seen is given to the other. So it can be used in evaluation.
"""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from cvi_batch.clinical import LEG, Surface
from cvi_batch.features.backbone import PATCH, WIDTH, Backbone
from cvi_batch.imaging.photo import resize, size_of
from cvi_batch.learning.softmax import softmax
from cvi_batch.methods.deep_semantic.frame import cells_for, small_mask
from cvi_batch.methods.deep_semantic.network import Network

ROUGH_LEVEL = 0.35  # a coarse cell with this much of an exact mask is leg


@dataclass(frozen=True)
class Found:
    mask: np.ndarray  # a `small_mask` of the legs, 0 or 1
    likeness: float = 1  # how near the most leg-like tokens come to those of real legs, as a cosine
    skin: float = 1  # the probability of leg skin in the ten surest tokens
    bandaged: float = 0  # the share of the leg that is under a dressing
    covered: float = 0  # the share of the legs that is under clothing
    other_skin: float = 0  # the share of the skin in view that is not a leg's
    legwear: float = 0  # the share of the photo that shows covered legs or shoes


@dataclass(frozen=True)
class Half:
    seen: np.ndarray  # the fingerprints of the legs that it was fitted on
    prototypes: np.ndarray  # directions of the deepest tokens of those legs
    coarse: Network
    patch: Network | None


@dataclass(frozen=True)
class Finder:
    cells: int  # in the coarse pass
    blocks: tuple[int, ...]  # whose tokens the coarse pass uses
    level: float  # the probability at which the leg's outline is drawn
    patch_blocks: tuple[int, ...]  # whose tokens tell surfaces apart in the frame. With none, the outline alone does
    halves: dict[int, Half]

    def unacquainted_with(self, pixels: np.ndarray) -> Self:
        """With only the halves that have not seen this photo."""
        photo = fingerprint(pixels)
        return replace(self, halves={number: half for number, half in self.halves.items() if photo not in half.seen})

    def coarse_tokens(self, backbone: Backbone, pixels: np.ndarray) -> np.ndarray:
        columns, rows = cells_for(pixels.shape, self.cells)
        small = resize(pixels, (columns * PATCH, rows * PATCH))
        return backbone.tokens(small, np.ones((rows, columns), bool), self.blocks)

    def find(self, backbone: Backbone, pixels: np.ndarray) -> Found:
        tokens = self.coarse_tokens(backbone, pixels)
        p = _mean_probabilities([half.coarse for half in self.halves.values()], tokens)
        on_leg = p[:, LEG].sum(1)
        columns, rows = cells_for(pixels.shape, self.cells)
        # Faint probabilities all over a picture would add up to a false area.
        areas = (p * np.clip(4 * p - 0.5, 0, 1)).mean(0)
        leg = areas[LEG].sum() + 1e-6
        return Found(
            _outline(on_leg.reshape(rows, columns), pixels, self.level),
            likeness=_mean_of_highest(self._likeness(tokens) * (on_leg > 0.3), 8),
            skin=_mean_of_highest(p[:, Surface.LEG_SKIN], 10),
            bandaged=float((p[:, Surface.DRESSING] > 0.5).sum() / max(int((on_leg > 0.5).sum()), 1)),
            covered=float(areas[Surface.LEGWEAR] / (areas[Surface.LEGWEAR] + leg)),
            other_skin=float(areas[Surface.OTHER_SKIN] / (areas[Surface.OTHER_SKIN] + leg)),
            legwear=float(areas[Surface.LEGWEAR] + areas[Surface.FOOTWEAR]),
        )

    def _likeness(self, tokens: np.ndarray) -> np.ndarray:
        """Each token's cosine with its nearest prototype."""
        deepest = tokens[:, -WIDTH:]
        prototypes = np.vstack([half.prototypes for half in self.halves.values()])
        return (deepest @ prototypes.T).max(1) / np.linalg.norm(deepest, axis=1)

    def patch_surfaces(self, tokens: np.ndarray) -> np.ndarray:
        """(patch, surface) shares, from the frame's tokens of `patch_blocks`."""
        return _mean_probabilities([half.patch for half in self.halves.values() if half.patch], tokens)

    def roughen(self, mask: np.ndarray) -> np.ndarray:
        """An exact mask as the finder would have drawn it, so that a leg is framed the same either way."""
        return _outline(resize(mask.astype(np.float32), cells_for(mask.shape, self.cells)), mask, ROUGH_LEVEL)


def _mean_probabilities(networks: list[Network], tokens: np.ndarray) -> np.ndarray:
    return np.mean([softmax(network.logits(tokens)) for network in networks], axis=0)


def _mean_of_highest(values: np.ndarray, count: int) -> float:
    return float(np.sort(values)[-count:].mean())


def _outline(coarse: np.ndarray, picture: np.ndarray, level: float) -> np.ndarray:
    """The larger shapes, with every hole filled: whatever lies within a leg is part of it."""
    inside = small_mask(coarse, size_of(picture)) > level
    outlines = cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = max(map(cv2.contourArea, outlines), default=0)
    kept = [outline for outline in outlines if cv2.contourArea(outline) >= 0.1 * largest]
    return cv2.drawContours(np.zeros(inside.shape, np.float32), kept, -1, 1, cv2.FILLED)


def fingerprint(pixels: np.ndarray) -> int:
    return zlib.crc32(pixels[::4, ::4].tobytes())
