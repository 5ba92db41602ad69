"""The half of `deep-semantic` that sees no label: the settings that shape a store, and how a photo is described."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cvi_batch.clinical import CONCEPTS
from cvi_batch.features.backbone import PATCH, WIDTH
from cvi_batch.imaging.leg import exact_mask
from cvi_batch.imaging.photo import Annotation, Photo, resize, resize_marks
from cvi_batch.methods.abilities import View
from cvi_batch.methods.base import Method, OneOrMore
from cvi_batch.methods.deep_semantic import columns, seeing
from cvi_batch.methods.deep_semantic.columns import Facts, Look, Patches
from cvi_batch.methods.deep_semantic.finder import Finder, Found
from cvi_batch.methods.deep_semantic.finder_training import FinderPlan
from cvi_batch.methods.deep_semantic.frame import Frame, Framing, frame, whole_frame
from cvi_batch.methods.deep_semantic.seeing import Sight, Table
from cvi_batch.methods.deep_semantic.views import leg_views
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.equipment import Equipment
from cvi_batch.methods.thresholds import LegThresholds
from cvi_batch.synthetic.scene import Scene

MOST_PATCHES = 500  # in one look
# A view's tokens are rounded to this, which lets them compress to under a third. Training adds far more noise anyway.
VIEW_STEP = 0.25
Area = Annotated[int, Field(ge=20, le=450)]


class Describer(Method):
    side = 1024
    preparing = ("finder", "finder_scenes", "views")
    describing = ("blocks", "legs", "area", "turn", "merge_scales", "second_look", "surfaces", *preparing)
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
        names = columns.feature_names(self.blocks, self.surfaces, self.look_count > 1)
        return Layout(self.scales, MOST_PATCHES * self.look_count, names, "float16", columns.fact_names(self.surfaces))

    @property
    def framing(self) -> Framing:
        return Framing(PATCH, (min(self.area), max(self.area)), MOST_PATCHES, self.turn)

    @property
    def look_count(self) -> int:
        return 2 if self.second_look and self.legs else 1

    @property
    def view_count(self) -> int:
        return self.views if self.legs else 0

    def network_found(self) -> Equipment:
        return self.equipment.with_backbone_found()

    def encoder_plan(self) -> FinderPlan | None:
        if not self.legs:
            return None
        lender = None if self.finder == "fit" else self.finder
        return FinderPlan(lender, self.equipment, self.framing, self.finder_scenes)

    def make_views(self, photo: Photo, annotation: Annotation | None, label: str, seed: int) -> Iterator[View]:
        mask = exact_mask(photo)
        is_cut_out = mask is not None
        if mask is None:
            mask = resize(self.locate(photo).mask, photo.size) > 0.5
        marks = resize_marks(annotation.merged(), photo.size) if annotation else None
        leg = Scene.of(photo.pixels, mask, marks)
        return leg_views(leg, label, is_cut_out, self.equipment.people, self.view_count, seed)

    def locate(self, photo: Photo) -> Found:
        """Where the legs are. Raises `Rejected` if there is none."""
        return seeing.locate(photo, self._finder_for(photo), self.equipment.backbone(), self.thresholds)

    def _finder_for(self, photo: Photo) -> Finder:
        finder: Finder = self.equipment.encoder
        return finder.unacquainted_with(photo.pixels)

    def describe(self, photo: Photo) -> Description:
        description = seeing.described(list(self._take_looks(photo)), self.layout)
        if photo.composed:
            tokens = description.features[..., : WIDTH * len(self.blocks)]
            tokens[description.kept] = np.rint(tokens[description.kept].astype(np.float32) / VIEW_STEP) * VIEW_STEP
        return description

    def _take_looks(self, photo: Photo) -> Iterator[Sight]:
        """One at a time, so that the second costs nothing unless it is asked for. A training view gets one."""
        if not self.legs:
            yield self._look_at_whole(photo)
            return
        found = self.locate(photo)
        for look in range(1 if photo.composed else self.look_count):
            yield self._look_at_legs(photo, found, look)

    def _look_at_legs(self, photo: Photo, found: Found, look: int) -> Sight:
        if self.merge_scales:
            framed, features, facts = self._pass_over_legs(photo, found, look, PATCH)
            return Sight([seeing.merged(framed, features, scale // PATCH) for scale in self.scales], facts)
        passes = [self._pass_over_legs(photo, found, look, scale) for scale in self.scales]
        _, _, facts = passes[0]
        return Sight([Table(framed.boxes, features) for framed, features, _ in passes], facts)

    def _pass_over_legs(self, photo: Photo, found: Found, look: int, scale: int) -> tuple[Frame, np.ndarray, Facts]:
        """The frame at one scale, its patches' features, and the facts. The first pass rejects a poor photo."""
        framed = frame(photo.pixels, found.mask, self.framing, PATCH / scale, second=look > 0)
        patches, facts = self._patches(photo, found, framed, self._finder_for(photo) if self.surfaces else None)
        is_first_pass = look == 0 and scale <= self.scales[0]
        if is_first_pass and not photo.composed:  # a training view is used however poor it is
            seeing.check_quality(photo, found, framed, patches)
        return framed, patches.to_features(self.layout.features, look), facts

    def _look_at_whole(self, photo: Photo) -> Sight:
        everything = Found(mask=np.ones((1, 1), np.float32))
        tables, facts_by_scale = [], []
        for scale in self.scales:
            framed = whole_frame(photo.pixels, PATCH, PATCH / scale)
            patches, facts = self._patches(photo, everything, framed, finder=None)
            tables.append(Table(framed.boxes, patches.to_features(self.layout.features, look=0)))
            facts_by_scale.append(facts)
        return Sight(tables, facts_by_scale[0])

    def _patches(self, photo: Photo, found: Found, framed: Frame, finder: Finder | None) -> tuple[Patches, Facts]:
        """One pass of the backbone gives the features and, with a finder that can tell them, the surfaces."""
        surface_blocks = finder.patch_blocks if finder else ()
        tokens = seeing.run_backbone(framed, self.equipment.backbone(), sorted({*self.blocks, *surface_blocks}))
        surfaces = None
        if finder and surface_blocks:
            surfaces = finder.patch_surfaces(np.hstack([tokens[block] for block in surface_blocks]))
        return seeing.patches_of(photo, found, framed, np.hstack([tokens[block] for block in self.blocks]), surfaces)

    def looks(self, description: Description) -> list[Look]:
        return columns.looks(description, self.layout)

    def facts(self, description: Description) -> Facts:
        return Facts.of(description, self.layout, self.looks(description)[0])

    def embed(self, description: Description) -> np.ndarray:
        """The mean and the spread of the subject's tokens."""
        pooled = []
        for patches in self.looks(description)[0].values():
            tokens = patches.tokens[columns.surest(patches.leg_share)]
            pooled += [tokens.mean(0), tokens.std(0)]
        return np.concatenate(pooled)
