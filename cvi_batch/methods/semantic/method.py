"""Shi et al. 2018: hand-made patch features -> concepts at three scales -> concept occurrence -> severity."""

import logging
from collections.abc import Iterator
from functools import cache
from typing import Literal, Self

import cv2
import numpy as np
from pydantic import Field

from cvi_batch.clinical import CONCEPTS, NORMAL, ULCER, UNFAMILIAR, UlcerThresholds
from cvi_batch.errors import InputError, Rejected
from cvi_batch.features import glcm, sift
from cvi_batch.features.context import context
from cvi_batch.imaging.canvas import HEIGHT, WIDTH, Canvas, place
from cvi_batch.imaging.grid import Grid, coverage
from cvi_batch.imaging.leg import NO_LEG, leg_mask
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.classifier import Classifier, probabilities
from cvi_batch.learning.novelty import fit_novelty, novelty
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.svm import Kernel, Strategy, Svm
from cvi_batch.methods import cvi
from cvi_batch.methods.base import UNLABELLED, Description, Layout, Method, OneOrMore, Prediction, Samples
from cvi_batch.methods.semantic import colour, edges, gradient, lbp
from cvi_batch.methods.semantic.grey_world import GREY, grey_world
from cvi_batch.methods.semantic.mining import likeness_to_others
from cvi_batch.methods.semantic.mirror import mirror_outwards
from cvi_batch.methods.semantic.vocabulary import fit_vocabulary, nearest_words

OWN = (*lbp.NAMES, *edges.NAMES, *glcm.NAMES, *sift.NAMES, *colour.NAMES, *gradient.NAMES)
CONTEXT = (
    *("lbp_r1_9", "lbp_r3_4", "lbp_r3_9", "gradient_mean", "glcm_contrast", "glcm_correlation"),
    *("y_mean", "y_variance", "cr_mean", "cr_variance", "cb_mean", "cb_variance"),
)
FEATURES = (*OWN, *(f"context_{name}" for name in CONTEXT), "leg_share", "position_x", "position_y")
CONTEXT_COLUMNS = [OWN.index(name) for name in CONTEXT]
# These span orders of magnitude, so classifiers see their logarithms.
SKEWED = np.flatnonzero([any(w in n for w in ("variance", "contrast", "dissim", "gradient")) for n in FEATURES])
EDGES = np.flatnonzero([name.startswith("edge_") for name in FEATURES])
REGIONS = ("whole", "upper", "lower")
MOST_PATCHES = 6000  # per scale: an SVM's fitting time is quadratic in them
MOST_HEALTHY_LEGS = 100
DEFAULT_WORDS = 100

log = logging.getLogger(__name__)


@cache
def grid(size: int) -> Grid:
    return Grid(WIDTH, HEIGHT, size)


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
        canvas = place(photo.pixels, leg_mask(photo))
        # The outermost pixels of a cut-out are part background.
        mask = cv2.erode(canvas.mask.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
        pixels = grey_world(canvas.pixels, mask) if self.grey_world else canvas.pixels
        return Canvas(mirror_outwards(pixels, mask, GREY), mask, canvas.to_photo)

    def describe(self, photo: Photo) -> Description:
        canvas = self.preprocess(photo)
        every_box = np.vstack([grid(size).boxes for size in self.scales])
        ends = np.cumsum([len(grid(size)) for size in self.scales])[:-1]
        share = coverage(canvas.mask, every_box)
        on_leg = np.split(share >= 0.5, ends)
        if not all(kept.any() for kept in on_leg):
            raise Rejected("no_leg", NO_LEG)
        boxes = every_box[share >= 0.5]
        grey = cv2.cvtColor(canvas.pixels, cv2.COLOR_RGB2GRAY)
        families = [family(grey, boxes) for family in (lbp.lbp, edges.edges, glcm.glcm, sift.sift)]
        own = np.hstack([*families, colour.colour(canvas.pixels, boxes), gradient.gradient(canvas.pixels, boxes)])
        position = np.column_stack([share[share >= 0.5], (boxes[:, :2] + boxes[:, 2:]) / (2 * WIDTH, 2 * HEIGHT)])
        description, start = Description.blank(self.layout), 0
        for scale, (kept, located) in enumerate(zip(on_leg, np.split(canvas.locate(every_box), ends), strict=True)):
            rows = slice(start, start := start + kept.sum())
            around = context(own[rows][:, CONTEXT_COLUMNS], kept.reshape(grid(self.scales[scale]).shape))
            description.fill(scale, located, kept, np.hstack([own[rows], around, position[rows]], dtype="f4"))
        return description

    def suited_to(self, samples: Samples) -> Self:
        if self.vocabulary or samples.annotated.any():
            return self
        log.warning(
            "These photos have no patch labels, so a K-means vocabulary of %d words stands in for the "
            "concept classifier. Set its size with vocabulary=N. Patch labels give a more accurate model.",
            DEFAULT_WORDS,
        )
        return self.model_copy(update={"vocabulary": DEFAULT_WORDS})

    def fit(self, samples: Samples, seed: int) -> Arrays:
        folds = assign_folds(samples.labels, samples.groups, 5, seed)
        arrays, without = (
            self._fit_words(samples, seed) if self.vocabulary else self._fit_concepts(samples, folds, seed)
        )
        labelled = samples.labels != UNLABELLED
        folds, vectors, worst, looks = folds[labelled], [], [], []
        for fold, (description, marks) in zip(folds, samples[labelled], strict=True):
            # The severity SVM must learn from concept maps as rough as those of a new photo.
            unseen = {key: without[key].get(fold, model) for key, model in arrays.items()}
            vectors.append(self.occurrence(description, self._maps(unseen, description)))
            worst.append(marks.max())
            looks.append(_look(description))
        x = np.array(vectors)
        # Forward search is cubic in the number of features, so it is kept for short vectors.
        keep = (0.7, 0.8, 0.9) if self.selection and x.shape[1] <= 100 else ()
        severity = Classifier(Svm(self.severity_kernel, self.strategy, self.severity_c), keep)
        arrays["severity"] = severity.fit(x, samples.labels[labelled], folds, seed)[0]
        arrays["novelty"] = fit_novelty(np.array(looks), folds)
        if not self.vocabulary:
            arrays["bands"] = cvi.fit_bands(x, np.array(worst), folds, seed)
        return arrays

    def _fit_words(self, samples: Samples, seed: int) -> tuple[Arrays, Arrays]:
        rng = np.random.default_rng(seed)
        each = -(-max(MOST_PATCHES, 10 * self.vocabulary) // len(samples))
        drawn = [[rng.permutation(x)[:each] for x in _inputs(description)] for description, _ in samples]
        words = {
            str(size): fit_vocabulary(np.vstack(x), self.vocabulary, seed)
            for size, x in zip(self.scales, zip(*drawn, strict=True), strict=True)
        }
        return words, {key: {} for key in words}

    def _fit_concepts(self, samples: Samples, folds: np.ndarray, seed: int) -> tuple[Arrays, Arrays]:
        """Per scale, the concept classifier, and the classifiers that each leave out one fold of photos."""
        rng = np.random.default_rng(seed)
        marked: list[list[np.ndarray]] = [[] for _ in self.scales]
        healthy: list[list[np.ndarray]] = [[] for _ in self.scales]
        folds, samples = folds[samples.annotated], samples[samples.annotated]
        for fold, label, (description, marks) in zip(folds, samples.labels, samples, strict=True):
            normal = not samples.leaky and label != UNLABELLED and cvi.worst(marks, samples.classes[label]) == NORMAL
            for scale, x in enumerate(_inputs(description)):
                y = marks[scale, description.kept[scale]].astype(int)
                table = np.column_stack([x, np.maximum(y - 1, NORMAL), np.full(len(y), fold)]).astype("f4")
                marked[scale].append(table[y > 0])
                if normal and len(healthy[scale]) < MOST_HEALTHY_LEGS:
                    healthy[scale].append(table[y == 0])
        svm = Svm(self.concept_kernel, self.strategy, self.concept_c)
        classifier = Classifier(svm, (0.7, 0.85, 0.95) if self.selection else (), balanced=True, whiten=0.25)
        whole, without = {}, {}
        for size, labelled, unlabelled in zip(self.scales, marked, healthy, strict=True):
            table = np.vstack(labelled) if labelled else np.empty((0, 2))
            if len(set(table[:, -2])) < 2 or len(set(table[:, -1])) < 2:
                raise InputError(
                    f"Too few patch labels at {size} px: it takes two concepts, on several photos. "
                    f"Label more, or set vocabulary={DEFAULT_WORDS} to do without."
                )
            table = np.vstack([table, *_more_normal_skin(table, unlabelled, 450 // size, rng)])
            table = rng.permutation(table)[:MOST_PATCHES]
            y, patch_folds = table[:, -2:].astype(int).T
            whole[str(size)], by_fold = classifier.fit(table[:, :-2], y, patch_folds, seed)
            without[str(size)] = {} if samples.leaky else by_fold
        return whole, without

    def _maps(self, arrays: Arrays, description: Description) -> list[np.ndarray]:
        """Per scale, how much each leg patch shows each concept or word."""
        models = (arrays[str(size)] for size in self.scales)
        return [
            np.equal.outer(nearest_words(model, x), np.arange(len(model["words"]))).astype(np.float32)
            if self.vocabulary
            else probabilities(model, x, len(CONCEPTS))
            for model, x in zip(models, _inputs(description), strict=True)
        ]

    def occurrence(self, description: Description, maps: list[np.ndarray]) -> np.ndarray:
        """The concept-occurrence vectors of the whole, upper and lower leg, for each scale in turn.

        The square root keeps a small lesion from vanishing beside all the normal skin.
        """
        vectors = []
        for features, kept, shown in zip(description.features, description.kept, maps, strict=True):
            upper = features[kept, -1] < 0.5
            regions = np.stack([np.ones_like(upper), upper, ~upper])
            vectors.append(regions @ shown**self.sharpness / np.maximum(regions.sum(1, keepdims=True), 1))
        return np.sqrt(np.concatenate(vectors, axis=None))

    def predict(self, arrays: Arrays, description: Description, classes: tuple[str, ...]) -> Prediction:
        maps = self._maps(arrays, description)
        vector = self.occurrence(description, maps)
        p = probabilities(arrays["severity"], vector[None], len(classes))[0]
        strange = UNFAMILIAR if novelty(arrays["novelty"], _look(description)) > 1 else None
        if self.vocabulary:
            return Prediction(p, cvi.doubt(p, classes, self.thresholds) or strange)
        concepts = np.zeros((*description.padding.shape, len(CONCEPTS)), np.float32)
        concepts[description.kept] = np.vstack(maps)
        band = cvi.likeliest_band(arrays["bands"], vector, classes[p.argmax()])
        ulcer_patches = sum((shown[:, ULCER] > self.thresholds.ulcer).sum() for shown in maps)
        ulcer = band == ULCER or ulcer_patches >= self.thresholds.ulcer_patches * len(maps)
        review = cvi.doubt(p, classes, self.thresholds, ulcer) or strange
        account = cvi.account(concepts, band, ulcer, review)
        return Prediction(p, review, account.columns, concepts, account.counted)

    def selected(self, arrays: Arrays) -> dict[str, list[str]]:
        if self.vocabulary:
            return {}
        vector = [f"{c}_{region}_{size}" for size in self.scales for region in REGIONS for c in CONCEPTS]
        levels = {f"{size} px patches": (arrays[str(size)], FEATURES) for size in self.scales}
        return {
            level: [names[k] for k in classifier["selected"]]
            for level, (classifier, names) in (levels | {"severity": (arrays["severity"], tuple(vector))}).items()
        }


def _inputs(description: Description) -> Iterator[np.ndarray]:
    """Per scale, the leg patches' features as the classifiers see them."""
    for features, kept in zip(description.features, description.kept, strict=True):
        x = features[kept]
        x[:, SKEWED] = np.log(np.abs(x.take(SKEWED, 1)) + 0.01)
        x[:, EDGES] = np.sqrt(x[:, EDGES])
        yield x


def _look(description: Description) -> np.ndarray:
    """The leg's average patch, which shows the camera, the light and the kind of surface."""
    x = description.features[-1, description.kept[-1]]
    return np.log(np.abs(x).mean(0) + 0.01)


def _more_normal_skin(
    marked: np.ndarray, healthy: list[np.ndarray], count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Doctors mark smooth skin as normal, but the knee, foot and shadows of a healthy leg are normal too.

    From each such leg, take the patches that look most like disease, and some at random.
    """
    if not sum(map(len, healthy)):
        return
    likeness = likeness_to_others(marked[:, :-2], marked[:, -2], np.vstack(healthy)[:, :-2], NORMAL)
    for leg, hard in zip(healthy, np.split(likeness, np.cumsum([len(leg) for leg in healthy])[:-1]), strict=True):
        yield leg[np.union1d(np.argsort(-hard)[:count], rng.permutation(len(leg))[: count // 2])]
