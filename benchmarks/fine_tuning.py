"""A fine-tuned `subspace` store against other stores of the same source, on photos that its network never saw."""

import argparse

import numpy as np
import pandas as pd

from cvi_batch.cluster.bags import Element
from cvi_batch.evaluation.figures import PAIRED, figures
from cvi_batch.evaluation.folds import Evaluating, make_splits, run_split
from cvi_batch.evaluation.resampled import photos_to_split
from cvi_batch.evaluation.tests import Tests
from cvi_batch.learning.targets import Targets
from cvi_batch.storage import files
from cvi_batch.storage.samples import prepare
from cvi_batch.storage.store import Store


def unseen_by_network(store):
    method, every_row = prepare(store, {})
    return photos_to_split(every_row, store, method)[0]


def measured(store, classifier, unseen, splits):
    method, every_row = prepare(store, {"classifier": classifier})
    run = Evaluating(store.url, method, every_row.groups, published=False)
    results = [run_split(Element(split, run)) for split in splits]
    tests = Tests(results, every_row.labels, every_row.groups, unseen.rows, Targets(every_row.classes, method.labels))
    metrics = figures(tests, method, store.dataset.inputs.values)
    return {name: metrics[name] for name in PAIRED}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="+", help="the fine-tuned one first")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--seed", type=int, default=4111)
    arguments = parser.parse_args()
    stores = {path: Store(files.url_of(path)) for path in arguments.stores}
    first, *others = stores.values()
    images, unseen = first.dataset.image.values, unseen_by_network(first)
    for other in others:
        if not np.array_equal(other.dataset.image.values, images):
            parser.error(f"{other.name} does not hold the photos of {first.name}.")
        if not np.isin(unseen.rows, unseen_by_network(other).rows).all():
            parser.error(f"The network of {other.name} saw some of the test photos.")
    splits = make_splits(unseen, images[unseen.rows], arguments.repeats, None, arguments.seed)
    rows = {
        (path, classifier): measured(store, classifier, unseen, splits)
        for path, store in stores.items()
        for classifier in ("forest", "network")
    }
    print(f"A third of {len(unseen)} photos is tested, {len(splits)} times.")
    print(pd.DataFrame(rows).T.round(3))


if __name__ == "__main__":
    main()
