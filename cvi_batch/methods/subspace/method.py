"""The settings of `subspace`, and its way from a set of crops to labels."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cvi_batch.errors import InputError
from cvi_batch.features.backbone import PATCH, WIDTH
from cvi_batch.imaging.photo import Photo, in_pixels, resize
from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.projection import Projection
from cvi_batch.learning.standardising import Scaling
from cvi_batch.learning.targets import Targets
from cvi_batch.methods.base import Method, Prediction, plain_prediction
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.equipment import Equipment
from cvi_batch.methods.samples import Samples
from cvi_batch.methods.subspace import finetuning
from cvi_batch.methods.subspace.forest import LabelForests, dependent_groups, fit_label_forests
from cvi_batch.methods.subspace.framing import fit_framing
from cvi_batch.methods.subspace.grassmann import Representatives, fit_representatives
from cvi_batch.methods.subspace.linear import Head, fit_head, fit_kernel_ridge

FROZEN, DEPTHS = "frozen", (4, 8, 12)
# The image set: the whole picture, then shifted crops. Every other one is mirrored.
CROPS = np.array([(0, 0, 1, 1), (0, 0, 1, 1), *((x, y, x + 0.8, y + 0.8) for x in (0, 0.2) for y in (0, 0.2))])
RIDGE_PENALTY = 0.5


@dataclass(frozen=True)
class FittedForest:
    representatives: Inline[Representatives]
    directions: Projection | None  # if it is oblique: from closeness to the representatives, to a score for each label
    forests: Inline[LabelForests]

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        x = self.representatives.distances(vectors)
        if self.directions:
            x = self.directions(self.representatives.closeness(x))
        return self.forests.probabilities(x)


@dataclass(frozen=True)
class FittedBaseline:
    head: Head | None  # a fine-tuned network has its own


class Subspace(Method):
    name = "subspace"
    side = 512
    describing = ("network", "size", "epochs", "network_share")

    network: str = FROZEN
    """`xception` or any timm name, fine-tuned with the torch extra. `frozen` is the default backbone as it is."""
    size: int | None = Field(None, ge=28, le=512)
    """The network's input side in px: 140 for `frozen`, and 299 for the others, unless set."""
    epochs: tuple[int, int] = (10, 40)
    """Epochs for the new layers alone, then for the whole network."""
    network_share: float = Field(0.5, gt=0, le=1)
    """The share of labelled patients that the network is fine-tuned on. They are never tested."""
    rank: int = Field(1, ge=1, le=len(CROPS))
    """The dimension of each image set's subspace."""
    representatives: int = Field(200, ge=1)
    """The most K-medians representatives of the labelled photos, and again of the unlabelled ones."""
    unlabelled: Literal["added", "instead", "ignored"] = "added"
    """Whether unlabelled photos add representatives, give the only ones as in the paper, or are not used at all."""
    invariant: bool = True
    """Play down what differs between the crops of one photo. Unlabelled photos help to learn that."""
    hide: float = Field(0, ge=0, lt=1)
    """The share of training labels to hide, for experiments on sets that have no unlabelled images."""
    oblique: bool = True
    """Let the forest split along discriminant directions of the distances. Off, it splits on single ones."""
    trees: int = Field(200, ge=1)
    """Trees in each forest."""
    leaf: int | None = Field(None, ge=1)
    """The fewest photos in a tree's leaf. Unless set it is 8, or as few as 2 where labels are scarce."""
    classifier: Literal["forest", "network"] = "forest"
    """`network` is the paper's baseline: the network's own output, or a linear layer on the frozen one."""

    @model_validator(mode="after")
    def _whole_patches(self) -> Self:
        if self.network == FROZEN and self._side % PATCH:
            raise ValueError(f"size must be a multiple of {PATCH} for the frozen backbone")
        return self

    @property
    def _side(self) -> int:
        return self.size or (140 if self.network == FROZEN else 299)

    @property
    def layout(self) -> Layout:
        if self.network == FROZEN:
            names = [f"block{depth}_{k}" for depth in DEPTHS for k in range(WIDTH)]
        else:
            names = [f"unit_{k}" for k in range(finetuning.UNITS)]
        return Layout((1,), len(CROPS), tuple(names))

    def network_found(self) -> Equipment:
        if self.network == FROZEN:
            return self.equipment.with_backbone_found()
        finetuning.import_timm()  # so that its absence is reported before any work
        return self.equipment

    def encoder_plan(self) -> finetuning.FineTuning | None:
        if self.network == FROZEN:
            return None
        device = self.equipment.device
        return finetuning.FineTuning(self.network, self._side, self.epochs, self.labels, device, self.network_share)

    def image_set(self, photo: Photo) -> np.ndarray:
        pictures = []
        for number, (left, top, right, bottom) in enumerate(np.rint(in_pixels(CROPS, photo.size)).astype(int)):
            crop = photo.pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
            picture = resize(crop, (self._side, self._side))
            pictures.append(picture[:, ::-1] if number % 2 else picture)
        return np.array(pictures)

    def describe(self, photo: Photo) -> Description:
        pictures = self.image_set(photo)
        if self.network == FROZEN:
            features = self._pooled_tokens(pictures)
        else:
            features = finetuning.units(self.network, self.equipment.encoder, self.equipment.device, pictures)
        return Description.of_one_scale(self.layout, features, CROPS)

    def _pooled_tokens(self, pictures: np.ndarray) -> np.ndarray:
        """Each picture's mean token. The middle weighs most, since a wound photo has its wound there."""
        every_patch = np.ones((self._side // PATCH,) * 2, bool)
        from_middle = np.indices(every_patch.shape) / (len(every_patch) - 1) - 0.5
        weights = np.exp(-(from_middle**2).sum(0) / 0.08).ravel()
        backbone = self.equipment.backbone()
        sums = [weights @ backbone.tokens(picture, every_patch, DEPTHS) for picture in pictures]
        return np.array(sums) / weights.sum()

    def embed(self, description: Description) -> np.ndarray:
        return description.features[0].mean(0)

    def fit(self, samples: Samples, seed: int) -> FittedForest | FittedBaseline:
        sets = np.array([description.features[0] for description in samples.descriptions()])
        is_hidden = np.random.default_rng(seed).random(samples.groups.max() + 1) < self.hide
        labelled = samples.is_labelled & ~is_hidden[samples.groups]
        y = samples.labels[labelled]
        if len(set(y)) < 2:
            raise InputError("Training needs labelled photos of at least two classes. Hide fewer.")
        parts = Targets(samples.classes, self.labels).parts
        if self.classifier == "network":
            return FittedBaseline(fit_head(sets[labelled, 0], parts[y]) if self.network == FROZEN else None)

        representatives = self._fit_representatives(sets, labelled, seed)
        x = np.array([representatives.distances(vectors) for vectors in sets[labelled]])
        directions = None
        if self.oblique:
            closeness, among = representatives.closeness(x), representatives.closeness_to_each_other()
            directions, x = fit_kernel_ridge(closeness, among, parts[y], RIDGE_PENALTY)
        groups = dependent_groups(parts[y]) if self.labels else np.zeros(parts.shape[1], int)
        forests = fit_label_forests(x, y, parts, groups, self.trees, self.leaf, seed, column_per_label=self.oblique)
        return FittedForest(representatives, directions, forests)

    def _fit_representatives(self, sets: np.ndarray, labelled: np.ndarray, seed: int) -> Representatives:
        """Distances to n photos show only n directions, so a few unlabelled ones cannot stand for the labelled too."""
        if self.unlabelled == "ignored" or labelled.all():
            sets = standard = sets[labelled]
            pools = [sets]
        elif self.unlabelled == "instead":
            standard = sets
            pools = [sets[~labelled]]
        else:
            standard = sets[labelled]  # unlabelled photos may be of anything, and must not move the centre
            pools = [standard, sets[~labelled]]
        scaling = Scaling.of(standard.reshape(-1, sets.shape[2]))
        framing = fit_framing(sets, scaling) if self.invariant else None
        return fit_representatives(scaling, framing, pools, self.representatives, self.rank, seed)

    def predict(
        self, fitted: FittedForest | FittedBaseline, description: Description, classes: tuple[str, ...]
    ) -> Prediction:
        vectors = description.features[0]
        targets = Targets(classes, self.labels)
        if isinstance(fitted, FittedForest):
            p = fitted.probabilities(vectors)
        elif fitted.head:
            p = fitted.head.probabilities(vectors[0], targets.names, targets)
        else:
            network: finetuning.FineTuned = self.equipment.encoder
            p = network.head.probabilities(vectors[0], network.output_names, targets)
        return plain_prediction(self, p, classes)
