"""Find legs, and bandages on them, in any photo: a linear probe on a coarse pass of the backbone.

It learns from leg masks alone, in composed scenes, and never sees a grade or a patch label. It has two halves,
fitted on different legs, and a leg that one half has seen is given to the other. So it can be used in evaluation.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cvi_batch.errors import InputError
from cvi_batch.features.backbone import PATCH, WIDTH, Backbone
from cvi_batch.imaging import skin
from cvi_batch.imaging.backdrops import backdrop
from cvi_batch.imaging.frame import cells_for, small_mask
from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.imaging.scenes import Scene, compose, photograph
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.linear import fit_probe, probed

TOKENS = 170
DEPTHS = (6, 9, 12)
BACKGROUND, SKIN, BANDAGE = range(3)
PROTOTYPES, MOST_LEGS = 96, 400
Examples = tuple[int, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Found:
    mask: np.ndarray  # a `small_mask`, 0 or 1
    likeness: float  # how near the most leg-like tokens come to those of real legs, as a cosine
    skin: float  # the probability of skin in the ten surest tokens
    bandaged: float  # the share of the leg that is covered


def _grid(shape: tuple[int, ...]) -> tuple[int, int]:
    return cells_for(shape, TOKENS)


def _tokens(backbone: Backbone, pixels: np.ndarray) -> np.ndarray:
    columns, rows = _grid(pixels.shape)
    return backbone.tokens(resize(pixels, (columns * PATCH, rows * PATCH)), np.ones((rows, columns), bool), DEPTHS)


def find(finder: Arrays, backbone: Backbone, pixels: np.ndarray) -> Found:
    tokens = _tokens(backbone, pixels)
    key = _key(pixels)
    halves = [half for half in finder.values() if key not in half["seen"]]
    p = np.mean([probed(half["probe"], tokens) for half in halves], axis=0)
    last, prototypes = tokens[:, -WIDTH:], np.vstack([half["prototypes"] for half in halves])
    nearest = (last @ prototypes.T).max(1) / np.linalg.norm(last, axis=1) * (p[:, BACKGROUND] < 0.7)
    on_leg = 1 - p[:, BACKGROUND]
    return Found(
        _outline(on_leg.reshape(_grid(pixels.shape)[::-1]), pixels.shape, 0.6),
        float(np.sort(nearest)[-8:].mean()),
        float(np.sort(p[:, SKIN])[-10:].mean()),
        float((p[:, BANDAGE] > 0.5).sum() / max((on_leg > 0.5).sum(), 1)),
    )


def roughen(mask: np.ndarray) -> np.ndarray:
    """An exact mask as the finder would have drawn it, so that a leg is framed the same either way."""
    return _outline(resize(mask.astype(np.float32), _grid(mask.shape)), mask.shape, 0.35)


def _outline(coarse: np.ndarray, shape: tuple[int, ...], level: float) -> np.ndarray:
    """The larger shapes, with every hole filled: whatever lies within a leg is part of it."""
    inside = small_mask(coarse, (shape[1], shape[0])) > level
    outlines = cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = max(map(cv2.contourArea, outlines), default=0)
    kept = [outline for outline in outlines if cv2.contourArea(outline) >= 0.1 * largest]
    return cv2.drawContours(np.zeros(inside.shape, np.float32), kept, -1, 1, cv2.FILLED)


def _key(pixels: np.ndarray) -> int:
    return zlib.crc32(pixels[::4, ::4].tobytes())


def examples(backbone: Backbone, photo: Photo, mask: np.ndarray) -> Examples:
    """Tokens and their kinds, from scenes of one leg: plain, wounded, bandaged and absent."""
    key = _key(photo.pixels)
    x, y = map(np.concatenate, zip(*_scenes(backbone, photo.pixels, mask, np.random.default_rng(key)), strict=True))
    return key, x.astype(np.float16), y


def _scenes(
    backbone: Backbone, pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for change in (None, None, skin.wound, skin.bandage):
        changed, where = change(pixels.astype(np.float32), mask, rng) if change else (pixels, mask)
        scene = compose(Scene(changed, mask, where.view(np.uint8)), rng, 320)
        grid = _grid(scene.mask.shape)
        leg = resize(scene.mask.astype(np.float32), grid).ravel()
        covered = resize(scene.marks.astype(np.float32), grid).ravel() * (change is skin.bandage)
        clear = rng.permutation(np.flatnonzero(((leg < 0.3) | (leg > 0.6)) & ((covered < 0.1) | (covered > 0.6))))
        chosen = np.concatenate([clear[leg[clear] < 0.5][:30], clear[leg[clear] > 0.5][:30]])
        yield _tokens(backbone, scene.pixels)[chosen], ((leg > 0.5).astype(int) + (covered > 0.5))[chosen]
    empty = _tokens(backbone, photograph(backdrop(rng, (300, 300)), rng))
    yield rng.permutation(empty)[:25], np.full(25, BACKGROUND)


def fit_finder(legs: Sequence[Examples]) -> Arrays:
    from sklearn.cluster import MiniBatchKMeans

    distinct = sorted({leg[0]: leg for leg in legs}.values(), key=lambda leg: leg[0])[:MOST_LEGS]
    if len(distinct) < 2:
        raise InputError("Fitting a leg finder takes at least two cut-outs or photos with masks.")
    finder = {}
    for half in (0, 1):
        seen, tokens, kinds = zip(*distinct[half::2], strict=True)
        x, y = np.concatenate(tokens, dtype=np.float32), np.concatenate(kinds)
        last = x[y != BACKGROUND, -WIDTH:]
        centres = MiniBatchKMeans(min(PROTOTYPES, len(last)), n_init=1, random_state=0).fit(last).cluster_centers_
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        finder[str(half)] = {"probe": fit_probe(x, y, 0.002), "prototypes": centres, "seen": np.array(seen)}
    return finder
