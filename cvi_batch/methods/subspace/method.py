"""Alavi 2021: deep features of an image set -> a subspace -> distances to unlabelled images -> a multi-label forest."""

import json
import logging
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cvi_batch.errors import InputError
from cvi_batch.features.backbone import PATCH, WIDTH
from cvi_batch.features.weights import load_backbone, read_weights
from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.learning.arrays import Arrays, softmax
from cvi_batch.learning.classifier import standardised, standardiser
from cvi_batch.learning.medoids import k_medians
from cvi_batch.learning.projection import fit_kernel_ridge, projected
from cvi_batch.learning.targets import Targets
from cvi_batch.methods.base import FIT, UNLABELLED, Description, Layout, Method, Prediction, Samples
from cvi_batch.methods.subspace import finetuning
from cvi_batch.methods.subspace.forest import dependent_groups, fit_label_forests, label_forest_probabilities
from cvi_batch.methods.subspace.grassmann import geodesic_distances, subspace
from cvi_batch.methods.subspace.linear import fit_probe

FROZEN, DEPTHS = "frozen", (4, 8, 12)
# The image set: the whole picture, then shifted crops. Every other one is mirrored.
CROPS = np.array([(0, 0, 1, 1), (0, 0, 1, 1), *((x, y, x + 0.8, y + 0.8) for x in (0, 0.2) for y in (0, 0.2))])

log = logging.getLogger(__name__)
_loaded: dict[str, Any] = {}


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
    """The most K-medians representatives of the unlabelled images."""
    hide: float = Field(0, ge=0, lt=1)
    """The share of training labels to hide, for experiments on sets that have no unlabelled images."""
    oblique: bool = True
    """Let the forest split along discriminant directions of the distances. Off, it splits on single ones."""
    trees: int = Field(200, ge=1)
    """Trees in each forest."""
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
        frozen = tuple(f"block{depth}_{k}" for depth in DEPTHS for k in range(WIDTH))
        return Layout(
            (1,), len(CROPS), frozen if self.network == FROZEN else tuple(f"unit_{k}" for k in range(finetuning.UNITS))
        )

    @property
    def encoder_source(self) -> str | None:
        return None if self.network == FROZEN else FIT

    @property
    def encoder_share(self) -> float | None:
        return self.network_share

    def check_ready(self) -> None:
        self.runtime.check_device()
        read_weights(self.runtime.backbone) if self.network == FROZEN else finetuning.check_installed()

    def encoder_example(self, photo: Photo, label: str) -> Any:
        return (resize(photo.pixels, (self._side, self._side)), label) if label else None

    def fit_encoder(self, examples: Sequence[Any]) -> Arrays:
        targets = Targets(tuple(sorted({label for _, label in examples})), self.labels)
        if len(targets.classes) < 2:
            raise InputError("Fine-tuning needs labelled photos of at least two classes. Raise network_share.")
        wanted = targets.parts[[targets.classes.index(label) for _, label in examples]]
        pictures = np.array([picture for picture, _ in examples])
        encoder = finetuning.finetune(self.network, pictures, wanted, not self.labels, self.epochs, self.runtime.device)
        return encoder | {"outputs": np.frombuffer(json.dumps(targets.names).encode(), np.uint8)}

    def image_set(self, photo: Photo) -> np.ndarray:
        corners = np.rint(CROPS * np.tile(photo.size, 2)).astype(int)
        crops = (
            photo.pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
            for left, top, right, bottom in corners
        )
        return np.array(
            [resize(crop, (self._side, self._side))[:, :: -1 if n % 2 else 1] for n, crop in enumerate(crops)]
        )

    def describe(self, photo: Photo) -> Description:
        if self.network == FROZEN:
            backbone, every = (
                load_backbone(self.runtime.backbone, self.runtime.device),
                np.ones((self._side // PATCH,) * 2, bool),
            )
            middle = np.exp(-((np.indices(every.shape) / (len(every) - 1) - 0.5) ** 2).sum(0) / 0.08).ravel()
            # A wound photo has its wound in the middle, and other skin around it.
            features = (
                np.array([middle @ backbone.tokens(picture, every, DEPTHS) for picture in self.image_set(photo)])
                / middle.sum()
            )
        else:
            key = f"{self.network} {self.runtime.device} {self.encoder['head']['weight'].tobytes()!r}"
            if key not in _loaded:
                _loaded.clear()
                _loaded[key] = finetuning.load_network(self.network, self.encoder["network"], self.runtime.device)
            features = finetuning.units(_loaded[key], self.image_set(photo))
        return Description.whole(self.layout, features, CROPS)

    def embed(self, description: Description) -> np.ndarray:
        return description.features[0].mean(0)

    def fit(self, samples: Samples, seed: int) -> Arrays:
        sets = np.array([description.features[0] for description, _ in samples])
        hidden = np.isin(
            samples.groups, np.flatnonzero(np.random.default_rng(seed).random(samples.groups.max() + 1) < self.hide)
        )
        labelled = (samples.labels != UNLABELLED) & ~hidden
        y = samples.labels[labelled]
        if len(set(y)) < 2:
            raise InputError("Training needs labelled photos of at least two classes. Hide fewer.")
        parts = Targets(samples.classes, self.labels).parts
        if self.classifier == "network":  # the frozen backbone has no output of its own
            return {"head": _linear_head(sets[labelled, 0], parts[y])} if self.network == FROZEN else {}
        arrays = standardiser(sets.reshape(-1, sets.shape[2]))
        pool = sets if labelled.all() else sets[~labelled]
        chosen = pool[k_medians(standardised(arrays, pool.mean(1)), self.representatives, seed)]
        arrays["bases"] = np.array([self._subspace(arrays, vectors) for vectors in chosen])
        x = np.array([self._relations(arrays, vectors) for vectors in sets[labelled]])
        if self.oblique:
            among = np.array([geodesic_distances(basis, arrays["bases"]) for basis in arrays["bases"]])
            arrays["directions"], x = fit_kernel_ridge(self._closeness(x), self._closeness(among), parts[y], 0.5)
        groups = dependent_groups(parts[y]) if self.labels else np.zeros(parts.shape[1], int)
        return arrays | {"forests": fit_label_forests(x, y, parts, groups, self.trees, seed, self.oblique)}

    def _subspace(self, arrays: Arrays, vectors: np.ndarray) -> np.ndarray:
        """With a constant added, since a line through the origin cannot tell a centred vector from its opposite."""
        z = standardised(arrays, vectors)
        z /= np.linalg.norm(z, axis=1, keepdims=True) + 1e-9
        return subspace(np.pad(z, ((0, 0), (0, 1)), constant_values=1), self.rank)

    def _closeness(self, distances: np.ndarray) -> np.ndarray:
        return np.cos(distances / np.sqrt(self.rank))

    def _relations(self, arrays: Arrays, vectors: np.ndarray) -> np.ndarray:
        return geodesic_distances(self._subspace(arrays, vectors), arrays["bases"])

    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        vectors = description.features[0]
        if self.classifier == "forest":
            x = self._relations(arrays, vectors)
            x = projected(arrays["directions"], self._closeness(x)) if self.oblique else x
            p = label_forest_probabilities(arrays["forests"], x)
        else:
            targets, head = Targets(classes, self.labels), arrays.get("head") or self.encoder["head"]
            outputs = targets.names if self.network == FROZEN else json.loads(self.encoder["outputs"].tobytes())
            odds = dict(zip(outputs, head["weight"] @ vectors[0] + head["bias"], strict=True))
            p = softmax(targets.parts @ np.array([odds.get(name, -30.0) for name in targets.names], float))
        return Prediction(p, self.doubt(p, classes))


def _linear_head(x: np.ndarray, wanted: np.ndarray) -> Arrays:
    """The log odds of each label or class against the rest."""
    weight, bias = np.zeros((wanted.shape[1], x.shape[1])), np.where(wanted.all(0), 30.0, -30.0)
    for k in np.flatnonzero(wanted.any(0) & ~wanted.all(0)):
        probe = fit_probe(x, wanted[:, k], 0.01)
        weight[k], bias[k] = probe["weights"][:, 0], probe["bias"][0]
    return {"weight": weight, "bias": bias}
