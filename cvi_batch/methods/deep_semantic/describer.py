"""The half of `deep-semantic` that sees no label: the settings that shape a store, and how a photo is described."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from cvi_batch.clinical import CONCEPTS, LegThresholds
from cvi_batch.features.backbone import PATCH, Backbone
from cvi_batch.features.weights import load_backbone, read_weights
from cvi_batch.imaging.leg import exact_mask
from cvi_batch.imaging.photo import Annotation, Photo, resize, resize_marks
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods.base import FIT, Description, Layout, Method, OneOrMore, View
from cvi_batch.methods.deep_semantic import columns, finder_training, seeing
from cvi_batch.methods.deep_semantic.finder import Finder, Found
from cvi_batch.methods.deep_semantic.frame import Frame, Framing, frame, whole_frame
from cvi_batch.methods.deep_semantic.views import leg_views
from cvi_batch.synthetic.scene import Scene

MOST_PATCHES = 500  # in one look
Area = Annotated[int, Field(ge=20, le=450)]


class Describer(Method):
    side = 1024
    describing = (
        *("blocks", "legs", "area", "turn", "merge_scales", "second_look"),
        *("surfaces", "finder", "finder_scenes", "views"),
    )
    concepts = CONCEPTS

    scales: OneOrMore[Literal[14, 28]] = (14, 28)
    """Patch sizes, in px of the framed leg. Training may use fewer than the store holds."""
    blocks: OneOrMore[Literal[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]] = (6, 8)
    """The backbone blocks whose tokens are the features."""
    legs: bool = True
    """Find the legs, and reject photos with none. Turn it off for other kinds of image."""
    area: tuple[Area, Area] = (230, 230)
    """About how many 14 px patches the legs cover: a thick close-up, and thin legs. The backbone's work follows it."""
    turn: bool = False
    """Stand the legs upright in the frame. Grades are steadier without."""
    merge_scales: bool = True
    """Make a leg's 28 px patches by averaging the 14 px ones. Off, they take a pass of the backbone of their own."""
    second_look: bool = True
    """Look at a close call again, in a mirror and at the next size, and take the mean."""
    surfaces: bool = True
    """Check each patch for leg skin, and refuse covered legs and other skin. Off, all within the outline counts."""
    finder: str = "cvi-deep"
    """The model whose leg finder to use, or `fit` to fit one on this source's cut-outs and masks."""
    finder_scenes: int = Field(6, ge=1, le=100)
    """Scenes composed from each leg when the finder is fitted."""
    views: int = Field(9, ge=0, le=50)
    """Scenes composed from each labelled leg, for training only."""
    thresholds: LegThresholds = LegThresholds()
    """When a photo is rejected, and when its grade goes to review."""

    @property
    def layout(self) -> Layout:
        names = columns.names(self.blocks, self.surfaces, self.look_count > 1)
        return Layout(self.scales, MOST_PATCHES * self.look_count, names, "float16")

    @property
    def framing(self) -> Framing:
        return Framing(PATCH, (min(self.area), max(self.area)), MOST_PATCHES, self.turn)

    @property
    def look_count(self) -> int:
        return 2 if self.second_look and self.legs else 1

    @property
    def view_count(self) -> int:
        return self.views if self.legs else 0

    @property
    def composes_scenes(self) -> bool:
        return self.view_count > 0 or self.encoder_source == FIT

    @property
    def encoder_source(self) -> str | None:
        return self.finder if self.legs else None

    def check_ready(self) -> None:
        self.runtime.check_device()
        read_weights(self.runtime.backbone)

    def _backbone(self) -> Backbone:
        return load_backbone(self.runtime.backbone, self.runtime.device)

    def encoder_example(self, photo: Photo, label: str) -> finder_training.Examples | None:
        if (mask := exact_mask(photo)) is None:
            return None
        return finder_training.examples(
            self._backbone(), photo.pixels, mask, self._people, self.framing, self.finder_scenes
        )

    def fit_encoder(self, examples: Sequence[Any]) -> Arrays:
        return finder_training.fit_finder(examples)

    def make_views(self, photo: Photo, annotation: Annotation | None, label: str, seed: int) -> Iterator[View]:
        exact = exact_mask(photo)
        mask = resize(self.locate(photo).mask, photo.size) > 0.5 if exact is None else exact
        leg = Scene.of(photo.pixels, mask, resize_marks(annotation.merged(), photo.size) if annotation else None)
        return leg_views(leg, label, exact is not None, self._people, self.view_count, seed)

    def locate(self, photo: Photo) -> Found:
        """Where the legs are. Raises `Rejected` if there is none."""
        return seeing.locate(photo, Finder.of(self.encoder, photo.pixels), self._backbone(), self.thresholds)

    def describe(self, photo: Photo) -> Description:
        return seeing.described(list(self._take_looks(photo)), self.layout)

    def _take_looks(self, photo: Photo) -> Iterator[list[seeing.Table]]:
        """For each look in turn, the patches of each scale. A training view gets one look."""
        if not self.legs:
            yield [self._look_at_whole(photo, scale) for scale in self.scales]
            return
        finder = Finder.of(self.encoder, photo.pixels)
        found = seeing.locate(photo, finder, self._backbone(), self.thresholds)
        is_checked = photo.composed  # a training view is used however poor it is
        for look in range(1 if photo.composed else self.look_count):
            tables = []
            for scale in (PATCH,) if self.merge_scales else self.scales:
                framed = frame(photo.pixels, found.mask, self.framing, PATCH / scale, second=look > 0)
                patches = self._patches(photo, found, framed, finder if self.surfaces else None)
                if not is_checked:
                    seeing.check_quality(photo, found, framed, patches)
                    is_checked = True
                features = patches.table(self.layout.features, look)
                factors = [size // PATCH for size in self.scales] if self.merge_scales else [1]
                tables += [seeing.merged(framed, features, factor) for factor in factors]
            yield tables

    def _look_at_whole(self, photo: Photo, scale: int) -> seeing.Table:
        framed = whole_frame(photo.pixels, PATCH, PATCH / scale)
        patches = self._patches(photo, Found(np.ones((1, 1), np.float32)), framed, finder=None)
        return framed.boxes, patches.table(self.layout.features, look=0)

    def _patches(self, photo: Photo, found: Found, framed: Frame, finder: Finder | None) -> columns.Patches:
        """One pass of the backbone gives the features and, with a finder that can tell them, the surfaces."""
        surface_blocks = finder.patch_blocks if finder else ()
        tokens = seeing.run_backbone(framed, self._backbone(), sorted({*self.blocks, *surface_blocks}))
        surfaces = None
        if finder and surface_blocks:
            surfaces = finder.patch_surfaces(np.hstack([tokens[block] for block in surface_blocks]))
        return seeing.patches_of(photo, found, framed, np.hstack([tokens[block] for block in self.blocks]), surfaces)

    def looks(self, description: Description) -> list[columns.Look]:
        return columns.looks(description, self.layout)

    def embed(self, description: Description) -> np.ndarray:
        """The mean and the spread of the subject's tokens."""
        pooled = []
        for patches in self.looks(description)[0].values():
            tokens = patches.tokens[columns.surest(patches.leg_share)].astype(np.float32)
            pooled += [tokens.mean(0), tokens.std(0)]
        return np.concatenate(pooled)
