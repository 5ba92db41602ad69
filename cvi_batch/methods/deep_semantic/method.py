"""The half of `deep-semantic` that learns from labels: concepts for each patch, then a grade for the photo."""

import logging
from typing import Self

import numpy as np
from pydantic import Field

from cvi_batch.clinical import SEVERITIES, UNFAMILIAR
from cvi_batch.errors import InputError, Rejected
from cvi_batch.features.backbone import WIDTH
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.classifier import Classifier, probabilities
from cvi_batch.learning.novelty import fit_novelty, novelty
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Svm
from cvi_batch.methods import cvi
from cvi_batch.methods.base import UNLABELLED, Description, Prediction, Samples
from cvi_batch.methods.deep_semantic import appearance, patch_concepts, pooled_concepts, seeing, triage
from cvi_batch.methods.deep_semantic.columns import HAND_MADE, Facts, facts_of
from cvi_batch.methods.deep_semantic.describer import Describer
from cvi_batch.methods.deep_semantic.evidence import Evidence, evidence, together
from cvi_batch.methods.deep_semantic.ordinal import cascade_probabilities

CAUTION = 0.5  # log odds given to severe, since missing it is the worse mistake
TRUST_IN_VEINS = 0.7  # scales the log odds of moderate, which are too sure on photos from other cameras

log = logging.getLogger(__name__)


class DeepSemantic(Describer):
    name = "deep-semantic"
    columns = cvi.COLUMNS

    patch_labels: bool = True
    """Learn concepts from patch labels. Without them, the SVM works on pooled tokens."""
    centring: float = Field(0.5, ge=0, le=1)
    """The share of the leg's mean token that is taken from each patch, so that findings stand out from their leg."""
    appearance: float = Field(0.5, ge=0, lt=1)
    """The say that the look of the most suspect patches has in a severe grade, beside the pooled concepts."""
    view_bias: float = Field(0.9, ge=0)
    """Log odds taken from moderate, times the views' share of training. Views blur veins, so it learns to guess."""
    selection: bool = True
    """Select features at both levels."""
    svm: bool = True
    """Grade the pooled concepts with SVMs. Off, logistic regression does it."""
    c: float = Field(0.001, gt=0)
    """The severity SVM's C."""

    def suited_to(self, samples: Samples) -> Self:
        if not self.patch_labels or (samples.annotated.any() and set(samples.classes) <= set(SEVERITIES)):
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
            x = np.array([self.embed(description) for description, _ in samples[labelled]])
            classifier = Classifier(Svm("linear", "one-vs-all", self.c), (0.9,) if self.selection else (), tied=True)
            arrays = {"pooled": classifier.fit(x, samples.labels[labelled], folds[labelled], seed)[0]}
            return arrays | {"novelty": fit_novelty(x[:, :WIDTH], folds[labelled], shrinkage=1)}
        arrays = self._fit_concepts(samples, folds, seed)
        return arrays | self._fit_grades(arrays, samples[labelled], folds[labelled], seed)

    def _fit_grades(self, concepts: Arrays, samples: Samples, folds: np.ndarray, seed: int) -> Arrays:
        """From concept maps as rough as a new photo's: each is drawn by the network that did not see it."""
        pooled, suspects, worst = [], [], []
        for fold, label, (description, marks) in zip(folds, samples.labels, samples, strict=True):
            seen = evidence(concepts, self.looks(description)[0], self.centring, None if samples.leaky else str(fold))
            pooled.append(seen.pooled)
            suspects.append(seen.appearance)
            worst.append(cvi.worst(marks, samples.classes[label]) + 1 if marks.any() else 0)
        x, y = np.array(pooled), np.array([SEVERITIES.index(samples.classes[k]) for k in samples.labels])
        severity = pooled_concepts.fit_severity(x, y, folds, 0.8 if self.selection else 1, self.c, self.svm)
        if self.appearance:
            is_severe = y == SEVERITIES.index("severe")
            severity = appearance.blended(severity, np.array(suspects), is_severe, folds, self.appearance)
        severity["bias"] += (-self.view_bias * np.mean(samples.views > 0), CAUTION)
        severity["weights"][:, 0] *= TRUST_IN_VEINS
        severity["bias"][0] *= TRUST_IN_VEINS
        return {"severity": severity, "bands": cvi.fit_bands(x, np.array(worst), folds, seed)}

    def _fit_concepts(self, samples: Samples, folds: np.ndarray, seed: int) -> Arrays:
        rng = np.random.default_rng(seed)
        share = min(1, patch_concepts.MOST_PATCHES / 55 / len(samples))
        width = WIDTH * len(self.blocks) + len(HAND_MADE)
        most = patch_concepts.most_per_photo(share) * len(samples)
        # Filled in place, since joining pieces would hold them twice. Unfilled pages take no memory.
        tables = [np.empty((most, width), np.float16) for _ in self.scales]
        labels: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in self.scales]
        filled = [0] * len(self.scales)
        for fold, label, (description, marks) in zip(folds, samples.labels, samples, strict=True):
            worst = cvi.worst(marks, None if label == UNLABELLED else samples.classes[label])
            for scale, patches in enumerate(self.looks(description)[0].values()):
                marked = marks[scale, : len(patches.inputs)]
                rows, allowed = patch_concepts.training_patches(marked, patches.leg_share, worst, share, rng)
                tables[scale][filled[scale] : filled[scale] + len(rows)] = patches.centred(self.centring)[rows]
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

    def grade(self, arrays: Arrays, photo: Photo, classes: tuple[str, ...]) -> tuple[Description, Prediction]:
        """The second look is taken only if `predict` would use it."""
        taking = self._take_looks(photo)
        tables = [next(taking)]
        description = seeing.described(tables, self.layout)
        if not self.patch_labels:
            return description, self._predict_from_tokens(arrays, description, classes)
        (first,) = self.looks(description)
        seen = [evidence(arrays, first, self.centring)]
        if self._is_unsettled(arrays, seen[0]):
            description = seeing.described([*tables, *taking], self.layout)
            seen += [evidence(arrays, look, self.centring) for look in self.looks(description)[1:]]
        return description, self._conclude(arrays, seen, facts_of(first), classes)

    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        if not self.patch_labels:
            return self._predict_from_tokens(arrays, description, classes)
        looks = self.looks(description)
        seen = [evidence(arrays, look, self.centring) for look in looks]
        return self._conclude(arrays, seen, facts_of(looks[0]), classes)

    def _severities(self, arrays: Arrays, seen: Evidence) -> np.ndarray:
        x = np.concatenate([seen.pooled, seen.appearance]) if self.appearance else seen.pooled
        return cascade_probabilities(arrays["severity"], x)

    def _is_unsettled(self, arrays: Arrays, first: Evidence) -> bool:
        ulcer = first.ulcer(self.thresholds.ulcer_patches)
        return triage.needs_second_look(self._severities(arrays, first), ulcer, self.thresholds)

    def _conclude(self, arrays: Arrays, seen: list[Evidence], facts: Facts, classes: tuple[str, ...]) -> Prediction:
        looks = seen if self._is_unsettled(arrays, seen[0]) else seen[:1]
        ulcer = bool(np.mean([look.ulcer(self.thresholds.ulcer_patches) for look in looks]) > self.thresholds.ulcer)
        if refusal := triage.refusal(facts, ulcer, self.thresholds):
            raise Rejected(*refusal)
        used = together(looks)
        p = self._severities(arrays, used)[[SEVERITIES.index(name) for name in classes]]
        p /= p.sum()
        review = triage.review(p, classes, facts, ulcer, self.thresholds)
        band = cvi.likeliest_band(arrays["bands"], used.pooled, classes[p.argmax()])
        account = cvi.account(used.concepts(self.layout), band, ulcer, review)
        return Prediction(p, review, account.columns, together(seen).concepts(self.layout), account.counted)

    def _predict_from_tokens(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        vector, facts = self.embed(description), facts_of(self.looks(description)[0])
        p = probabilities(arrays["pooled"], vector[None], len(classes))[0]
        # With no patch that could show an ulcer, a severe grade stands in for one.
        if refusal := triage.refusal(facts, classes[p.argmax()] == "severe", self.thresholds):
            raise Rejected(*refusal)
        strange = UNFAMILIAR if novelty(arrays["novelty"], vector[:WIDTH]) > 1 else None
        return Prediction(p, self.doubt(p, classes) or triage.hiding(facts, self.thresholds) or strange)

    def selected(self, arrays: Arrays) -> dict[str, list[str]]:
        if not self.patch_labels:
            return {}
        names = np.array([f"{name}_{size}" for size in self.scales for name in pooled_concepts.NAMES])
        stages = zip(SEVERITIES[1:], arrays["severity"]["weights"][: len(names)].T, strict=True)
        return {f"evidence for {severity}": names[weights > 0].tolist() for severity, weights in stages}
