"""The half of `deep-semantic` that learns from labels: concepts for each patch, then a grade for the photo."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import Field

from cvi_batch.clinical import SEVERITIES, UNMARKED, Concept, Reason, are_severities
from cvi_batch.errors import InputError, Rejected
from cvi_batch.features.backbone import WIDTH
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.classifier import Classifier, FittedClassifier
from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.novelty import Novelty, fit_novelty
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Svm
from cvi_batch.methods import cvi
from cvi_batch.methods.base import Grounds, Prediction, plain_prediction
from cvi_batch.methods.deep_semantic import appearance, pooled_concepts, seeing, triage
from cvi_batch.methods.deep_semantic.columns import HAND_MADE, Facts
from cvi_batch.methods.deep_semantic.describer import Describer
from cvi_batch.methods.deep_semantic.evidence import Evidence, evidence, together
from cvi_batch.methods.deep_semantic.ordinal import Cascade
from cvi_batch.methods.deep_semantic.patch_concepts import ConceptModel, fit_concepts
from cvi_batch.methods.deep_semantic.training_patches import TrainingPatches
from cvi_batch.methods.description import Description
from cvi_batch.methods.samples import Samples
from cvi_batch.redaction import logger

CAUTION = 0.5  # log odds given to severe, since missing it is the worse mistake
TRUST_IN_VEINS = 0.7  # scales the log odds of moderate, which are too sure on photos from other cameras
MOST_VIEWS = 4500  # that the SVM on pooled tokens learns from. Each is 12 kB, and is held several times over

log = logger(__name__)


@dataclass(frozen=True)
class FittedOnConcepts:
    severity: Cascade
    bands: FittedClassifier
    concepts: Inline[dict[int, ConceptModel]]  # by scale


@dataclass(frozen=True)
class FittedOnTokens:
    """Without patch labels."""

    pooled: FittedClassifier
    novelty: Novelty


Fitted = FittedOnConcepts | FittedOnTokens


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
        if not self.patch_labels or (samples.annotated.any() and are_severities(samples.classes)):
            return self
        log.warning("With no patch labels of CVI severities, the SVM works on pooled tokens in place of concepts.")
        return self.model_copy(update={"patch_labels": False})

    def fit(self, samples: Samples, seed: int) -> Fitted:
        folds = _folds_of_photos(samples, seed)
        labelled, labelled_folds = samples.labelled(), folds[samples.is_labelled]
        if not self.patch_labels:
            return self._fit_on_tokens(labelled, labelled_folds, seed)
        return self._fit_grades(self._fit_concepts(samples, folds, seed), labelled, labelled_folds, seed)

    def _fit_on_tokens(self, samples: Samples, folds: np.ndarray, seed: int) -> FittedOnTokens:
        surplus_views = np.random.default_rng(seed).permutation(np.flatnonzero(samples.is_view))[MOST_VIEWS:]
        is_used = ~np.isin(np.arange(len(samples)), surplus_views)
        samples, folds = samples[is_used], folds[is_used]
        x = np.array([self.embed(description) for description in samples.descriptions()])
        classifier = Classifier(Svm("linear", "one-vs-all", self.c), (0.9,) if self.selection else (), tied=True)
        novelty = fit_novelty(x[:, :WIDTH], folds, shrinkage=1)  # of the mean token of the first block
        return FittedOnTokens(classifier.fit(x, samples.labels, folds, seed), novelty)

    def _fit_concepts(self, samples: Samples, folds: np.ndarray, seed: int) -> dict[int, ConceptModel]:
        if len(set(folds)) < 2:
            raise InputError("Training needs photos of several patients.")
        rng = np.random.default_rng(seed)
        inputs = WIDTH * len(self.blocks) + len(HAND_MADE)
        gathered: dict[int, TrainingPatches] = {scale: TrainingPatches(len(samples), inputs) for scale in self.scales}
        for (description, marks), label, fold in zip(samples, samples.label_names(), folds, strict=True):
            worst = cvi.worst(marks, label)
            for (scale, patches), own_marks in zip(self.looks(description)[0].items(), marks, strict=True):
                in_look = own_marks[: len(patches.inputs)]
                gathered[scale].add(patches.centred(self.centring), in_look, patches.leg_share, worst, fold, rng)
        keep = 0.9 if self.selection else 1
        # Each scale's patches are let go as soon as it is fitted.
        return {scale: fit_concepts(*gathered.pop(scale).arrays(), keep, seed) for scale in self.scales}

    def _fit_grades(
        self, concepts: dict[int, ConceptModel], samples: Samples, folds: np.ndarray, seed: int
    ) -> FittedOnConcepts:
        """From concept maps as rough as a new photo's: each is drawn by the network that did not see it."""
        pooled, suspects, worst_marks = [], [], []
        labels = samples.label_names()
        for (description, marks), label, fold in zip(samples, labels, folds, strict=True):
            seen = evidence(concepts, self.looks(description)[0], self.centring, None if samples.leaky else fold)
            pooled.append(seen.pooled)
            suspects.append(seen.appearance)
            worst_marks.append(cvi.worst(marks, label).mark if marks.any() else UNMARKED)
        x = np.array(pooled)
        y = np.array([SEVERITIES.index(label) for label in labels])
        severity = pooled_concepts.fit_severity(x, y, folds, 0.8 if self.selection else 1, self.c, self.svm)
        if self.appearance:
            is_severe = y == SEVERITIES.index("severe")
            severity = appearance.blended(severity, np.array(suspects), is_severe, folds, self.appearance)
        # For each stage: moderate against mild, then severe against both.
        shift = np.array([-self.view_bias * samples.is_view.mean(), CAUTION])
        trust = np.array([TRUST_IN_VEINS, 1])
        severity = Cascade(severity.weights * trust, (severity.bias + shift) * trust)
        return FittedOnConcepts(severity, cvi.fit_bands(x, np.array(worst_marks), folds, seed), concepts)

    def grade(self, fitted: Fitted, photo: Photo, classes: tuple[str, ...]) -> tuple[Description, Prediction]:
        """The second look is taken only if `predict` would use it."""
        sights = self._take_looks(photo)
        first_sight = next(sights)
        description = seeing.described([first_sight], self.layout)
        if isinstance(fitted, FittedOnTokens):
            return description, self._predict_from_tokens(fitted, description, classes)
        (first_look,) = self.looks(description)
        seen = [evidence(fitted.concepts, first_look, self.centring)]
        if self._is_unsettled(fitted, seen[0]):
            description = seeing.described([first_sight, *sights], self.layout)
            seen += [evidence(fitted.concepts, look, self.centring) for look in self.looks(description)[1:]]
        return description, self._conclude(fitted, seen, Facts.of(description, self.layout, first_look), classes)

    def predict(self, fitted: Fitted, description: Description, classes: tuple[str, ...]) -> Prediction:
        if isinstance(fitted, FittedOnTokens):
            return self._predict_from_tokens(fitted, description, classes)
        looks = self.looks(description)
        seen = [evidence(fitted.concepts, look, self.centring) for look in looks]
        return self._conclude(fitted, seen, Facts.of(description, self.layout, looks[0]), classes)

    def _severities(self, fitted: FittedOnConcepts, seen: Evidence) -> np.ndarray:
        x = np.concatenate([seen.pooled, seen.appearance]) if self.appearance else seen.pooled
        return fitted.severity.probabilities(x)

    def _is_unsettled(self, fitted: FittedOnConcepts, first: Evidence) -> bool:
        ulcer = first.ulcer(self.thresholds.ulcer_patches)
        return triage.needs_second_look(self._severities(fitted, first), ulcer, self.thresholds)

    def _conclude(
        self, fitted: FittedOnConcepts, seen: list[Evidence], facts: Facts, classes: tuple[str, ...]
    ) -> Prediction:
        looks = seen if self._is_unsettled(fitted, seen[0]) else seen[:1]
        ulcer = bool(np.mean([look.ulcer(self.thresholds.ulcer_patches) for look in looks]) > self.thresholds.ulcer)
        if refusal := triage.refusal(facts, ulcer, self.thresholds):
            raise Rejected(refusal)
        used = together(looks)
        facts = replace(facts, discounted_ulcer=used.discounted_ulcer(self.thresholds.ulcer_patches))
        p = self._severities(fitted, used)[[SEVERITIES.index(name) for name in classes]]

        def conclude(p: np.ndarray) -> Prediction:
            review = triage.review(p, classes, facts, ulcer, self.thresholds)
            band = cvi.likeliest_band(fitted.bands, used.pooled, classes[p.argmax()])
            if review is Reason.POSSIBLY_SEVERE:  # the overlay has to show the spot that a person should look at
                shown = used.concepts_with_discounted(self.layout, self.thresholds.discounted_ulcer)
            else:
                shown = used.concepts(self.layout)
            account = cvi.account(shown, band, ulcer, review)
            return Prediction(p, review, account.columns, together(seen).concepts(self.layout), account.counted)

        return Grounds(p / p.sum(), np.concatenate([used.pooled, used.for_lessons]), ulcer, conclude).prediction()

    def _predict_from_tokens(
        self, fitted: FittedOnTokens, description: Description, classes: tuple[str, ...]
    ) -> Prediction:
        vector = self.embed(description)
        facts = self.facts(description)
        p = fitted.pooled.probabilities(vector[None], len(classes))[0]
        # With no patch that could show an ulcer, a severe grade stands in for one.
        if refusal := triage.refusal(facts, classes[p.argmax()] == "severe", self.thresholds):
            raise Rejected(refusal)
        unfamiliar = Reason.UNFAMILIAR if fitted.novelty.is_novel(vector[:WIDTH]) else None
        caveat = triage.hiding(facts, self.thresholds) or unfamiliar

        def conclude(p: np.ndarray) -> Prediction:
            return Prediction(p, plain_prediction(self, p, classes).review or caveat)

        return Grounds(p, vector, ulcer=False, conclude=conclude).prediction()

    def finds_ulcers(self, fitted: Fitted) -> bool:
        """Only if some patches were marked as ulcers, or drawn so."""
        if isinstance(fitted, FittedOnTokens) or self.thresholds.ulcer >= 1:
            return False
        return fitted.concepts[min(self.scales)].has_examples_of(Concept.ULCER)

    def selected(self, fitted: Fitted) -> dict[str, list[str]]:
        if isinstance(fitted, FittedOnTokens):
            return {}
        names = np.array([f"{name}_{size}" for size in self.scales for name in pooled_concepts.NAMES])
        stages = zip(SEVERITIES[1:], fitted.severity.weights[: len(names)].T, strict=True)
        return {f"evidence for {severity}": names[weights > 0].tolist() for severity, weights in stages}


def _folds_of_photos(samples: Samples, seed: int) -> np.ndarray:
    """Folds that are balanced by the photos' own labels. A view follows its photo."""
    photos = samples.photos()
    fold_of_group = dict(zip(photos.groups, assign_folds(photos.labels, photos.groups, 4, seed), strict=True))
    return np.array([fold_of_group[group] for group in samples.groups])
