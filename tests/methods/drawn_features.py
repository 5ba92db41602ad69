"""Features that are drawn directly, for tests of what a method learns from them."""

import numpy as np

from cvi_batch.methods.description import Description, Layout
from cvi_batch.methods.samples import Sample, Samples


def samples_of(features, labels):
    """`features` is (photo, patch, feature), and each photo is a patient of its own."""
    photos, patches, width = features.shape
    layout = Layout((1,), patches, tuple(map(str, range(width))))
    held = [Sample(Description.of_one_scale(layout, one, np.zeros((patches, 4))), None) for one in features]
    classes, rows = tuple(map(str, range(labels.max() + 1))), np.arange(photos)
    return Samples(classes, lambda chosen: (held[row] for row in chosen), rows, rows, labels, rows, rows < 0)


def accuracy(method, training, testing):
    fitted = method.fit(training, 0)
    p = [method.predict(fitted, description, testing.classes).probabilities for description in testing.descriptions()]
    return np.mean(np.argmax(p, axis=1) == testing.labels)
