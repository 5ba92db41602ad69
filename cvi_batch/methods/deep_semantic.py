"""The CVI paper's two levels on DINOv2 tokens, for photos as patients take them."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from cvi_batch.errors import InputError
from cvi_batch.features.backbone import WIDTH, Backbone
from cvi_batch.features.weights import load_backbone, read_weights
from cvi_batch.imaging.leg import exact_mask
from cvi_batch.imaging.photo import Annotation, Photo, resize
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.classifier import Classifier, probabilities
from cvi_batch.learning.novelty import fit_novelty, novelty
from cvi_batch.learning.ordinal import cascade_probabilities
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Svm
from cvi_batch.methods import cvi, deep_describe, leg_finder, patch_concepts, pooled_concepts
from cvi_batch.methods.base import UNLABELLED, Description, Layout, Method, OneOrMore, Prediction, Samples
from cvi_batch.methods.deep_describe import CONDITIONS, HAND_MADE
from cvi_batch.methods.leg_views import leg_views

BANDAGED = "bandaged", "A bandage, dressing or stocking may be hiding part of the leg."
DARKER_SKIN = ("darker_skin", "On darker skin, or in dim light, the model cannot tell pigmentation from skin tone.")

log = logging.getLogger(__name__)


class DeepSemantic(Method):
    name = "deep-semantic"
    side = 1024
    describing = ("blocks", "legs", "finder", "views")
    concepts = cvi.CONCEPTS
    columns = cvi.COLUMNS

    scales: OneOrMore[Literal[14, 28]] = (14, 28)
    """Patch sizes, in px of the framed leg. Training may use fewer than the store holds."""
    blocks: OneOrMore[Literal[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]] = (6, 8)
    """The backbone blocks whose tokens are the features."""
    legs: bool = True
    """Find the legs, and reject photos with none. Turn it off for other kinds of image."""
    finder: str = "cvi-deep"
    """The model whose leg finder to use, or `fit` to fit one on this source's cut-outs and masks."""
    views: int = Field(9, ge=0, le=50)
    """Scenes composed from each labelled leg, for training only."""
    patch_labels: bool = True
    """Learn concepts from patch labels. Without them, the SVM works on pooled tokens."""
    selection: bool = True
    """Select features at both levels."""
    svm: bool = True
    """Grade the pooled concepts with SVMs. Off, logistic regression does it."""
    c: float = Field(0.001, gt=0)
    """The severity SVM's C."""

    @property
    def layout(self) -> Layout:
        return deep_describe.layout(self.scales, self.blocks)

    @property
    def view_count(self) -> int:
        return self.views if self.legs else 0

    @property
    def encoder_source(self) -> str | None:
        return self.finder if self.legs else None

    def check_ready(self) -> None:
        self.runtime.check_device()
        read_weights(self.runtime.backbone)

    def _backbone(self) -> Backbone:
        return load_backbone(self.runtime.backbone, self.runtime.device)

    def encoder_example(self, photo: Photo, label: str) -> Any:
        mask = exact_mask(photo)
        return None if mask is None else leg_finder.examples(self._backbone(), photo, mask)

    def fit_encoder(self, examples: Sequence[Any]) -> Arrays:
        return leg_finder.fit_finder(examples)

    def describe(self, photo: Photo) -> Description:
        found = deep_describe.locate(photo, self.encoder, self._backbone()) if self.legs else None
        return deep_describe.describe(photo, found, self._backbone(), self.layout, self.blocks)

    def make_views(self, photo: Photo, annotation: Annotation | None, seed: int) -> Iterator[tuple[Photo, Annotation]]:
        mask = exact = exact_mask(photo)
        if mask is None:
            mask = resize(deep_describe.locate(photo, self.encoder, self._backbone()).mask, photo.size) > 0.5
        return leg_views(photo, mask, exact is not None, annotation, self.view_count, seed)

    def suited_to(self, samples: Samples) -> Self:
        if not self.patch_labels or (samples.annotated.any() and set(samples.classes) <= set(cvi.SEVERITIES)):
            return self
        log.warning("With no patch labels of CVI severities, the SVM works on pooled tokens in place of concepts.")
        return self.model_copy(update={"patch_labels": False})

    def fit(self, samples: Samples, seed: int) -> Arrays:
        originals = samples.views == 0
        assigned = assign_folds(samples.labels[originals], samples.groups[originals], 4, seed)
        fold_of = dict(zip(samples.groups[originals], assigned, strict=True))
        folds = np.array([fold_of[group] for group in samples.groups])
        labelled = samples.labels != UNLABELLED
        if not self.patch_labels:
            x = np.array([_pooled_tokens(description) for description, _ in samples[labelled]])
            classifier = Classifier(Svm("linear", "one-vs-all", self.c), (0.9,) if self.selection else (), tied=True)
            arrays = {"pooled": classifier.fit(x, samples.labels[labelled], folds[labelled], seed)[0]}
            return arrays | {"novelty": fit_novelty(x[:, :WIDTH], folds[labelled], shrinkage=1)}
        arrays = self._fit_concepts(samples, folds, seed)
        samples, folds, vectors, worst = samples[labelled], folds[labelled], [], []
        for fold, label, (description, marks) in zip(folds, samples.labels, samples, strict=True):
            vectors.append(self._evidence(arrays, description, None if samples.leaky else str(fold))[0])
            worst.append(cvi.worst(marks, samples.classes[label]) + 1 if marks.any() else 0)
        x, y = np.array(vectors), np.array([cvi.SEVERITIES.index(samples.classes[k]) for k in samples.labels])
        arrays["severity"] = pooled_concepts.fit_severity(x, y, folds, 0.8 if self.selection else 1, self.c, self.svm)
        return arrays | {"bands": cvi.fit_bands(x, np.array(worst), folds, seed)}

    def _fit_concepts(self, samples: Samples, folds: np.ndarray, seed: int) -> Arrays:
        rng = np.random.default_rng(seed)
        share = min(1, patch_concepts.MOST_PATCHES / 55 / len(samples))
        width, most = (len(self.layout.features) - len(CONDITIONS), patch_concepts.most_per_photo(share) * len(samples))
        # Filled in place, since joining pieces would hold them twice. Unfilled pages take no memory.
        tables = [np.empty((most, width), np.float16) for _ in self.scales]
        labels: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in self.scales]
        filled = [0] * len(self.scales)
        for fold, label, (description, marks) in zip(folds, samples.labels, samples, strict=True):
            worst = cvi.worst(marks, None if label == UNLABELLED else samples.classes[label])
            for scale, kept in enumerate(description.kept):
                x = description.features[scale, : kept.sum()]
                rows, allowed = patch_concepts.training_patches(marks[scale, kept], x[:, width], worst, share, rng)
                tables[scale][filled[scale] : filled[scale] + len(rows)] = x[rows, :width]
                labels[scale].append((allowed, np.full(len(rows), fold)))
                filled[scale] += len(rows)
        if len(set(folds)) < 2:
            raise InputError("Training needs photos of several patients.")
        arrays, keep = {}, 0.9 if self.selection else 1
        for size, count, pieces in zip(self.scales, filled, labels, strict=True):
            allowed, patch_folds = map(np.concatenate, zip(*pieces, strict=True))
            x, tokens = tables.pop(0)[:count], WIDTH * len(self.blocks)
            arrays[str(size)] = patch_concepts.fit_concepts(x, allowed, patch_folds, tokens, keep, seed)
        return arrays

    def _evidence(
        self, arrays: Arrays, description: Description, member: str | None = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The pooled vector, and each scale's map for people to read. `member` names one network, not all."""
        vectors, maps = [], []
        for size, features, kept in zip(self.scales, description.features, description.kept, strict=True):
            model, x = arrays[str(size)], features[: kept.sum(), : -len(CONDITIONS)].astype(np.float32)
            strict, lenient = patch_concepts.concept_maps(model, x, [member] if member else sorted(model["members"]))
            hand_made = dict(zip(HAND_MADE, x[:, -len(HAND_MADE) :].T, strict=True))
            gates = (hand_made[name] for name in ("brightness_near", "redness_near", "position_y"))
            vectors.append(pooled_concepts.pool(strict, *gates))
            maps.append(lenient)
        return np.concatenate(vectors), maps

    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        _, likeness, bandaged, skin_angle = description.features[0, 0, -len(CONDITIONS) :]
        covered = BANDAGED if bandaged > 0.06 else None
        if not self.patch_labels:
            vector = _pooled_tokens(description)
            p = probabilities(arrays["pooled"], vector[None], len(classes))[0]
            strange = cvi.UNFAMILIAR if novelty(arrays["novelty"], vector[:WIDTH]) > 1 else None
            return Prediction(p, self.doubt(p, classes) or covered or strange)
        vector, maps = self._evidence(arrays, description)
        p = cascade_probabilities(arrays["severity"], vector)[[cvi.SEVERITIES.index(name) for name in classes]]
        p /= p.sum()
        label = classes[p.argmax()]
        ulcer_seen = np.sort(maps[0][:, cvi.ULCER])[-3:].mean() > 0.9
        doubt = cvi.doubt(p, classes, ulcer_seen, 0.15)
        review = doubt if doubt is cvi.POSSIBLE_ULCER else covered or doubt
        if not review and not (label == "severe" and ulcer_seen):
            if skin_angle < 0 and dict(zip(classes, p, strict=True)).get("severe", 0) > 0.1:
                review = DARKER_SKIN
            elif likeness < 0.68:
                review = cvi.UNFAMILIAR
        concepts = np.zeros((*description.padding.shape, len(cvi.CONCEPTS)), np.float32)
        every = np.vstack(maps)
        concepts[description.kept] = every[:, :-1] * (every[:, -1:] < 0.5)
        on_leg = concepts[0][concepts[0].any(1)]
        return Prediction(p, review, cvi.findings(arrays["bands"], vector, label, on_leg), concepts)

    def embed(self, description: Description) -> np.ndarray:
        return _pooled_tokens(description)

    def selected(self, arrays: Arrays) -> dict[str, list[str]]:
        if not self.patch_labels:
            return {}
        names = np.array([f"{name}_{size}" for size in self.scales for name in pooled_concepts.NAMES])
        stages = zip(cvi.SEVERITIES[1:], arrays["severity"]["weights"].T, strict=True)
        return {f"evidence for {severity}": names[weights > 0].tolist() for severity, weights in stages}


def _pooled_tokens(description: Description) -> np.ndarray:
    """The mean and the spread of the subject's tokens."""
    pooled = []
    for features, kept in zip(description.features, description.kept, strict=True):
        x = features[: kept.sum()].astype(np.float32)
        on_leg = x[:, -len(CONDITIONS)]
        tokens = x[on_leg >= min(0.6, on_leg.max()), : -len(CONDITIONS) - len(HAND_MADE)]
        pooled += [tokens.mean(0), tokens.std(0)]
    return np.concatenate(pooled)
