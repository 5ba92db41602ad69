"""Describe and predict one 250 x 700 cut-out: `semantic` against the per-patch baseline, on one core."""

import argparse
import time

import cv2
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import cvi_batch
from cvi_batch.imaging.decode import decode
from cvi_batch.sources.entries import Listing, Source
from cvi_batch.sources.listing import entries_of
from cvi_batch.storage.model import load_model
from tests.oracles import baseline


def baseline_models(store):
    """SVCs fitted on the store's labelled patches, so that they have a real number of support vectors."""
    data = cvi_batch.open_store(store)
    features, concept = data.features.values, data.concept.values
    concept_models = [
        make_pipeline(StandardScaler(), SVC(kernel="poly", degree=2, coef0=1, C=0.5)).fit(
            features[:, scale][concept[:, scale] > 0], concept[:, scale][concept[:, scale] > 0] - 1
        )
        for scale in range(3)
    ]
    # One prediction of a linear SVC costs the same whatever it was fitted on.
    shares = np.random.default_rng(0).random((len(features), 45))
    return data.attrs["source"], concept_models, SVC(kernel="linear").fit(shares, data.label.values)


def seconds_each(way, photos):
    start = time.perf_counter()
    for photo in photos:
        way(photo)
    return (time.perf_counter() - start) / len(photos)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="a semantic store of the CVI data set, or of drawn legs")
    parser.add_argument("--photos", type=int, default=20)
    arguments = parser.parse_args()
    source, *models = baseline_models(arguments.store)
    model, items = load_model("cvi-semantic"), list(Listing.of(entries_of(Source(source))).items)
    photos = [decode(item.file.read(), 1400) for item in items[:: max(len(items) // arguments.photos, 1)]]

    def ours(photo):
        model.predict(model.method.describe(photo))

    def plain(photo):
        canvas = model.method.preprocess(photo)
        baseline.predict(baseline.describe(canvas.pixels, canvas.mask), *models)

    cv2.setNumThreads(1)
    with threadpool_limits(1):
        ours(photos[0])
        plain(photos[0])
        # They take turns, so that a change in the machine's pace falls on both.
        turns = [(seconds_each(ours, photos), seconds_each(plain, [photo])) for photo in photos]
    own, theirs = np.mean(turns, axis=0)
    print(
        f"{len(photos)} photos: semantic {own * 1e3:.1f} ms, baseline {theirs * 1e3:.0f} ms, ratio {theirs / own:.0f}"
    )


if __name__ == "__main__":
    main()
