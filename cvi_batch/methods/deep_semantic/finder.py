"""Tell leg skin from everything else: in a coarse pass over the whole photo, then patch by patch in the frame.

The finder learns from outlines alone, and never sees a grade or a patch label. It has two halves, fitted on
different legs, and a leg that one half has seen is given to the other. So it can be used in evaluation.
"""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.clinical import LEG, Surface
from cvi_batch.features.backbone import PATCH, WIDTH, Backbone
from cvi_batch.imaging.photo import resize
from cvi_batch.learning.arrays import Arrays, softmax
from cvi_batch.methods.deep_semantic.frame import cells_for, small_mask
from cvi_batch.methods.deep_semantic.network import logits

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
class Finder:
    cells: int  # in the coarse pass
    blocks: tuple[int, ...]  # whose tokens the coarse pass uses
    level: float  # the probability at which the leg's outline is drawn
    patch_blocks: tuple[int, ...]  # whose tokens tell surfaces apart in the frame. With none, the outline alone does
    halves: tuple[Arrays, ...] = ()

    @classmethod
    def of(cls, encoder: Arrays, pixels: np.ndarray) -> "Finder":
        """The halves of a fitted finder that have not seen this photo."""
        photo = fingerprint(pixels)
        halves = tuple(half for half in encoder["halves"].values() if photo not in half["seen"])
        blocks, patch_blocks = (tuple(encoder[name].tolist()) for name in ("blocks", "patch_blocks"))
        return cls(int(encoder["cells"]), blocks, float(encoder["level"]), patch_blocks, halves)

    def coarse_tokens(self, backbone: Backbone, pixels: np.ndarray) -> np.ndarray:
        columns, rows = cells_for(pixels.shape, self.cells)
        small = resize(pixels, (columns * PATCH, rows * PATCH))
        return backbone.tokens(small, np.ones((rows, columns), bool), self.blocks)

    def find(self, backbone: Backbone, pixels: np.ndarray) -> Found:
        tokens = self.coarse_tokens(backbone, pixels)
        p = self._surfaces("coarse", tokens)
        on_leg = p[:, LEG].sum(1)
        deepest, prototypes = tokens[:, -WIDTH:], np.vstack([half["prototypes"] for half in self.halves])
        nearest = (deepest @ prototypes.T).max(1) / np.linalg.norm(deepest, axis=1) * (on_leg > 0.3)
        # Faint probabilities all over a picture would add up to a false area.
        areas = (p * np.clip(4 * p - 0.5, 0, 1)).mean(0)
        leg = areas[LEG].sum() + 1e-6
        return Found(
            _outline(on_leg.reshape(cells_for(pixels.shape, self.cells)[::-1]), pixels.shape, self.level),
            likeness=float(np.sort(nearest)[-8:].mean()),
            skin=float(np.sort(p[:, Surface.LEG_SKIN])[-10:].mean()),
            bandaged=float((p[:, Surface.DRESSING] > 0.5).sum() / max((on_leg > 0.5).sum(), 1)),
            covered=float(areas[Surface.LEGWEAR] / (areas[Surface.LEGWEAR] + leg)),
            other_skin=float(areas[Surface.OTHER_SKIN] / (areas[Surface.OTHER_SKIN] + leg)),
            legwear=float(areas[Surface.LEGWEAR] + areas[Surface.FOOTWEAR]),
        )

    def patch_surfaces(self, tokens: np.ndarray) -> np.ndarray:
        """(patch, surface) shares, from the frame's tokens of `patch_blocks`."""
        return self._surfaces("patch", tokens)

    def _surfaces(self, network: str, tokens: np.ndarray) -> np.ndarray:
        return np.mean([softmax(logits(half[network], tokens)) for half in self.halves], axis=0)

    def roughen(self, mask: np.ndarray) -> np.ndarray:
        """An exact mask as the finder would have drawn it, so that a leg is framed the same either way."""
        return _outline(resize(mask.astype(np.float32), cells_for(mask.shape, self.cells)), mask.shape, ROUGH_LEVEL)


def _outline(coarse: np.ndarray, shape: tuple[int, ...], level: float) -> np.ndarray:
    """The larger shapes, with every hole filled: whatever lies within a leg is part of it."""
    inside = small_mask(coarse, (shape[1], shape[0])) > level
    outlines = cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = max(map(cv2.contourArea, outlines), default=0)
    kept = [outline for outline in outlines if cv2.contourArea(outline) >= 0.1 * largest]
    return cv2.drawContours(np.zeros(inside.shape, np.float32), kept, -1, 1, cv2.FILLED)


def fingerprint(pixels: np.ndarray) -> int:
    return zlib.crc32(pixels[::4, ::4].tobytes())
