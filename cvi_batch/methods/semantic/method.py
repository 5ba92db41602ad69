"""The settings of `semantic`, and its two levels: a concept for each patch, then a grade for the leg."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Literal, Self

import numpy as np
from pydantic import Field

from cvi_batch.clinical import CONCEPTS, Concept, Reason
from cvi_batch.imaging.canvas import HEIGHT, Canvas
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.classifier import Classifier, FittedClassifier
from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.novelty import Novelty, fit_novelty
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Kernel, Strategy, Svm
from cvi_batch.methods import cvi
from cvi_batch.methods.base import Grounds, Method, OneOrMore, Prediction
from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.samples import Samples
from cvi_batch.methods.semantic import patch_features
from cvi_batch.methods.semantic.patch_features import FEATURES, average_patch, classifier_inputs, grid
from cvi_batch.methods.semantic.training_patches import MOST_PATCHES, training_patches
from cvi_batch.methods.semantic.vocabulary import DEFAULT_WORDS, Vocabulary, fit_vocabulary
from cvi_batch.methods.thresholds import UlcerThresholds, doubt
from cvi_batch.redaction import logger

REGIONS = ("whole", "upper", "lower")
POSITION_Y = FEATURES.index("position_y")
PatchModels = dict[int, FittedClassifier | Vocabulary]  # by scale

log = logger(__name__)


@dataclass(frozen=True)
class FittedSemantic:
    patch_models: Inline[PatchModels]
    severity: FittedClassifier
    novelty: Novelty
    bands: FittedClassifier | None  # a vocabulary knows no concepts, so it gives no band


class Semantic(Method):
    name = "semantic"
    side = 2 * HEIGHT
    describing = ("grey_world",)
    concepts = CONCEPTS
    columns = cvi.COLUMNS

    scales: OneOrMore[Literal[15, 25, 50]] = (15, 25, 50)
    """Patch sizes in px. Training may use fewer than the store holds."""
    grey_world: bool = True
    """Normalise colour and exposure over the leg."""
    selection: bool = True
    """Select features for the concept and the severity classifiers."""
    concept_kernel: Kernel = "quadratic"
    """The kernel of the concept SVMs."""
    severity_kernel: Kernel = "linear"
    """The kernel of the severity SVM."""
    strategy: Strategy = "one-vs-one"
    """How two-class SVMs are combined, at both levels."""
    concept_c: float = Field(0.5, gt=0)
    """The concept SVMs' C."""
    severity_c: float = Field(0.03, gt=0)
    """The severity SVM's C. Kernels other than linear want about 1."""
    vocabulary: int = Field(0, ge=0)
    """The number of K-means words to use in place of concepts. 0 uses concepts, which need patch labels."""
    sharpness: float = Field(4, gt=0)
    """A patch counts towards a concept by its probability to this power."""
    thresholds: UlcerThresholds = UlcerThresholds(close_call=0.2, ulcer=0.8, ulcer_patches=1)
    """When a grade goes to review."""

    @property
    def layout(self) -> Layout:
        return Layout(self.scales, len(grid(min(self.scales))), FEATURES)

    def preprocess(self, photo: Photo) -> Canvas:
        return patch_features.preprocess(photo, self.grey_world)

    def describe(self, photo: Photo) -> Description:
        return patch_features.describe(self.preprocess(photo), self.layout)

    def suited_to(self, samples: Samples) -> Self:
        if self.vocabulary or samples.annotated.any():
            return self
        log.warning(
            "These photos have no patch labels, so a K-means vocabulary of %d words stands in for the "
            "concept classifier. Set its size with vocabulary=N. Patch labels give a more accurate model.",
            DEFAULT_WORDS,
        )
        return self.model_copy(update={"vocabulary": DEFAULT_WORDS})

    def fit(self, samples: Samples, seed: int) -> FittedSemantic:
        folds = assign_folds(samples.labels, samples.groups, 5, seed)
        patch_models, without_fold = self._fit_patch_models(samples, folds, seed)

        folds, samples = folds[samples.is_labelled], samples.labelled()
        vectors, worst_marks, average_patches = [], [], []
        for (description, marks), fold in zip(samples, folds, strict=True):
            # The severity SVM must learn from concept maps as rough as those of a new photo.
            unacquainted = patch_models | without_fold.get(fold, {})
            vectors.append(self.occurrence(description, self._maps(unacquainted, description)))
            worst_marks.append(marks.max())
            average_patches.append(average_patch(description))
        x = np.array(vectors)
        # Forward search is cubic in the number of features, so it is kept for short vectors.
        keep = (0.7, 0.8, 0.9) if self.selection and x.shape[1] <= 100 else ()
        severity = Classifier(Svm(self.severity_kernel, self.strategy, self.severity_c), keep)
        return FittedSemantic(
            patch_models,
            severity.fit(x, samples.labels, folds, seed),
            fit_novelty(np.array(average_patches), folds),
            bands=None if self.vocabulary else cvi.fit_bands(x, np.array(worst_marks), folds, seed),
        )

    def _fit_patch_models(
        self, samples: Samples, folds: np.ndarray, seed: int
    ) -> tuple[PatchModels, dict[int, PatchModels]]:
        """Those that are fitted on all photos, and for each fold those that have not seen its patch labels."""
        if self.vocabulary:
            return self._fit_vocabularies(samples, seed), {}
        svm = Svm(self.concept_kernel, self.strategy, self.concept_c)
        classifier = Classifier(svm, (0.7, 0.85, 0.95) if self.selection else (), balanced=True, whiten=0.25)
        whole: PatchModels = {}
        without_fold: dict[int, PatchModels] = {}
        for size, patches in training_patches(samples, folds, self.scales, seed).items():
            whole[size], by_fold = classifier.fit_with_folds(patches.x, patches.concepts, patches.folds, seed)
            for fold, unacquainted in by_fold.items():
                without_fold.setdefault(fold, {})[size] = unacquainted
        return whole, {} if samples.leaky else without_fold

    def _fit_vocabularies(self, samples: Samples, seed: int) -> PatchModels:
        rng = np.random.default_rng(seed)
        from_each_photo = ceil(max(MOST_PATCHES, 10 * self.vocabulary) / len(samples))
        drawn: dict[int, list[np.ndarray]] = {size: [] for size in self.scales}
        for description in samples.descriptions():
            for size, x in zip(self.scales, classifier_inputs(description), strict=True):
                drawn[size].append(rng.permutation(x)[:from_each_photo])
        return {size: fit_vocabulary(np.vstack(drawn[size]), self.vocabulary, seed) for size in self.scales}

    def _maps(self, patch_models: PatchModels, description: Description) -> list[np.ndarray]:
        """Per scale, how much each leg patch shows each concept or word."""
        maps = []
        for size, x in zip(self.scales, classifier_inputs(description), strict=True):
            model = patch_models[size]
            maps.append(model.nearest(x) if isinstance(model, Vocabulary) else model.probabilities(x, len(Concept)))
        return maps

    def occurrence(self, description: Description, maps: list[np.ndarray]) -> np.ndarray:
        """The concept-occurrence vectors of the whole, upper and lower leg, for each scale in turn.

        The square root keeps a small lesion from vanishing beside all the normal skin.
        """
        vectors = []
        for features, kept, shown in zip(description.features, description.kept, maps, strict=True):
            upper = features[kept, POSITION_Y] < 0.5
            regions = np.stack([np.ones_like(upper), upper, ~upper])
            vectors.append(regions @ shown**self.sharpness / np.maximum(regions.sum(1, keepdims=True), 1))
        return np.sqrt(np.concatenate(vectors, axis=None))

    def predict(self, fitted: FittedSemantic, description: Description, classes: tuple[str, ...]) -> Prediction:
        maps = self._maps(fitted.patch_models, description)
        vector = self.occurrence(description, maps)
        p = fitted.severity.probabilities(vector[None], len(classes))[0]
        unfamiliar = Reason.UNFAMILIAR if fitted.novelty.is_novel(average_patch(description)) else None
        bands = fitted.bands
        if not bands:
            return Grounds(
                p, vector, False, lambda p: Prediction(p, doubt(p, classes, self.thresholds) or unfamiliar)
            ).prediction()

        def band_at(p: np.ndarray) -> Concept:
            return cvi.likeliest_band(bands, vector, classes[p.argmax()])

        ulcer_patches = sum(int((shown[:, Concept.ULCER] > self.thresholds.ulcer).sum()) for shown in maps)
        ulcer = band_at(p) is Concept.ULCER or ulcer_patches >= self.thresholds.ulcer_patches * len(maps)
        concepts = np.zeros((*description.padding.shape, len(Concept)), np.float32)
        concepts[description.kept] = np.vstack(maps)

        def conclude(p: np.ndarray) -> Prediction:
            review = doubt(p, classes, self.thresholds, ulcer) or unfamiliar
            account = cvi.account(concepts, band_at(p), ulcer, review)
            return Prediction(p, review, account.columns, concepts, account.counted)

        return Grounds(p, vector, ulcer, conclude).prediction()

    def finds_ulcers(self, fitted: FittedSemantic) -> bool:
        """Only if some patches were marked as ulcers."""
        finest = fitted.patch_models[min(self.scales)]
        return isinstance(finest, FittedClassifier) and Concept.ULCER in finest.calibration.classes

    def selected(self, fitted: FittedSemantic) -> dict[str, list[str]]:
        if self.vocabulary:
            return {}
        occurrences = [
            f"{concept}_{region}_{size}" for size in self.scales for region in REGIONS for concept in CONCEPTS
        ]
        kept = {f"{size} px patches": _kept_by(fitted.patch_models[size], FEATURES) for size in self.scales}
        return kept | {"severity": _kept_by(fitted.severity, occurrences)}


def _kept_by(classifier: FittedClassifier | Vocabulary, names: Sequence[str]) -> list[str]:
    assert isinstance(classifier, FittedClassifier)
    assert classifier.scaling
    return [names[column] for column in classifier.scaling.selected]
