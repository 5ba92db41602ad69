"""Each peer's accuracy on the CVI paper's photos, on the splits of the default model's card.

ResNet-50 gets a logistic regression on its pooled features. DINOv2 gets the surgeons' patch labels too: one regression
gives each patch its concept, and another grades the strongest patches of each.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import peer_dino, peer_tuned
from cvi_batch.clinical import SEVERITIES, UNMARKED
from cvi_batch.evaluation.folds import make_splits
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.grid import Grid, coverage
from cvi_batch.methods.samples import Samples
from cvi_batch.sources.entries import Source
from cvi_batch.sources.labels import LabelColumns
from cvi_batch.sources.listing import list_labelled

REPEATS, SEED = 20, 8647
DINO_SIZES = ((112, 308), (224, 224), (168, 448))


def report(name, features_for, y, splits):
    """`features_for` gives every photo's, having learned only from some. The penalty is chosen among those too."""
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"alpha": [3, 30, 300]}, cv=3)
    truth, given = [], []
    for test in (split.test for split in splits):
        train = np.setdiff1d(np.arange(len(y)), test)
        x = features_for(train)
        given.extend(make_pipeline(StandardScaler(), search).fit(x[train], y[train]).predict(x[test]))
        truth.extend(y[test])
    truth, given = np.array(truth), np.array(given)
    severe = given[truth == SEVERITIES.index("severe")]
    lower = f"of {len(severe)} severe, {(severe == 1).sum()} called moderate and {(severe == 0).sum()} mild"
    print(f"{name}: accuracy {np.mean(truth == given):.3f}; {lower}", flush=True)


def patches_of(item, size):
    """Each one's mark, and whether it is on the leg, which lies on black."""
    photo = decode(item.file.read(), 700)
    columns, rows = size[0] // 14, size[1] // 14
    boxes = Grid(columns, rows, 1).boxes / np.tile([columns, rows], 2)
    marks = item.raters[0].read(photo).marks(14, boxes) if item.raters else np.zeros(len(boxes))
    return marks, coverage(photo.pixels.max(2) > 20, boxes * np.tile(photo.size, 2)) > 0.5


def pooled_concepts(tokens, marks, on_leg, train):
    is_marked = marks[train] != UNMARKED
    concepts = make_pipeline(StandardScaler(), LogisticRegression(alpha=300))
    concepts.fit(tokens[train][is_marked], marks[train][is_marked])
    p = concepts.predict_proba(np.concatenate(tokens)).reshape(*marks.shape, -1) * on_leg[..., None]
    this_or_worse = np.cumsum(p[..., :0:-1], axis=2)
    strongest_first = np.sort(this_or_worse, axis=1)[:, ::-1]
    tops = np.hstack([strongest_first[:, :count].mean(1) for count in (3, 12, 40)])
    return np.hstack([tops, np.log((tops + 0.01) / (1.01 - tops))])


def main():
    items = list_labelled(Source(f"{os.environ['CVI_BATCH_DATA']}/cvi"), LabelColumns())[1].items
    paths = [Path(item.file.url) for item in items]
    y, rows = np.array([SEVERITIES.index(item.label) for item in items]), np.arange(len(items))
    samples = Samples(SEVERITIES, None, rows, rows, y, groups=rows, annotated=rows < 0)
    splits = make_splits(samples, np.array([item.image for item in items]), REPEATS, None, SEED)
    # All the networks run first, since a process that has run threads cannot safely fork.
    by_size = {size: peer_dino.for_each(partial(peer_dino.tokens_of, size=size), paths) for size in DINO_SIZES}
    peer_tuned.export()
    pooled = peer_tuned.features(paths)  # these are no JPEGs, so the first peer sees the same pixels
    report("ResNet-50 at 224 px", lambda train: pooled, y, splits)
    for size, tokens in by_size.items():
        marks, on_leg = map(np.array, zip(*(patches_of(item, size) for item in items), strict=True))
        report(f"DINOv2-small at {size}", partial(pooled_concepts, tokens, marks, on_leg), y, splits)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        main()
