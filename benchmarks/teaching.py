"""What `train --base cvi-deep` gains on the web photos, what it keeps of the rest, and how long it takes.

The web photos guided the design, so these are development estimates. Their labels had no clinical review, and their
patients and the open ulcers are model-labelled.
"""

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd

import cvi_batch
from benchmarks.measure import as_command, as_function
from benchmarks.photos import labelled_photos
from cvi_batch.errors import Rejected
from cvi_batch.storage.store import Store
from tests.oracles.teaching import at_random, open_ulcers, split_by_patient, web_photos

BASE = "cvi-deep"
SEEDS = range(8101, 8106)  # tuning used others


def extracted(source, name, work):
    if isinstance(source, pd.DataFrame):
        source.to_csv(work / f"{name}.csv", index=False)
        source = work / f"{name}.csv"
    cvi_batch.extract(source, work / f"{name}.zarr", base=BASE)
    return work / f"{name}.zarr"


def graded(model, path):
    """The row that `score` gives each photo of a store, beside its `truth`."""
    store = Store(str(path))
    photos = store.photos.isel(image=store.photos.status.values == "described")
    places = (store.photos.status.values == "described").nonzero()[0]
    rows = []
    for description, _ in store.read(places, model.method.layout):
        try:
            rows.append(model.row_of(model.predict(description)))
        except Rejected as rejection:
            rows.append(model.row_of_fault(rejection.reason, rejection.message))
    return pd.DataFrame(rows, index=photos.image.values).assign(truth=photos.label.values)


def kept(model, stores):
    ulcers, paper, shoes = (graded(model, stores[name]) for name in ("ulcers", "paper", "shoes"))
    severe = paper[paper.truth == "severe"]
    return (
        f"ulcers with their urgency {(ulcers.urgency == 'ulcer').sum()} of {len(ulcers)}; "
        f"the paper's severe legs {(severe.label == 'severe').sum()} of {len(severe)}, "
        f"and all its legs right {(paper.label == paper.truth).sum()} of {len(paper)}; "
        f"healthy legs in shoes graded mild {(shoes.label == 'mild').sum()} of {len(shoes)}"
    )


def accuracy(data, work):
    web, ulcers = web_photos(data), open_ulcers(data)
    sources = {"web": web, "ulcers": ulcers, "paper": data / "cvi", "shoes": data / "everyday_scenes/healthy_in_shoes"}
    stores = {name: extracted(source, name, work) for name, source in sources.items()}
    base = cvi_batch.load_model(BASE)
    before = graded(base, stores["web"])
    print(f"The base: {kept(base, stores)}", flush=True)

    def teach(rows, name):
        model = cvi_batch.train(extracted(rows, name, work), work / f"{name}.model", base=BASE)
        print(f"{name}, {len(rows)} photos, {model.figures['finding']}: {kept(model, stores)}", flush=True)
        return model

    for seed in SEEDS:
        lessons, others = split_by_patient(web, 70, seed)
        after = graded(teach(lessons, f"Seed {seed}"), stores["web"])
        for name, rows in (("base", before.loc[others.path]), ("taught", after.loc[others.path])):
            errors, alarms = (rows.label != rows.truth).sum(), rows.urgency.isin(["ulcer", "severe"]).sum()
            review = (rows.status == "review").sum()
            print(f"  On the other {len(rows)}, {name}: errors {errors}; alarms {alarms}; review {review}", flush=True)
    mistakes = web[web.path.isin(before.index[before.label != before.truth])]
    teach(mistakes.sample(15, random_state=SEEDS[0]), "Corrections")
    teach(at_random(web, 60, SEEDS[0]), "Random labels")
    lessons, _ = split_by_patient(web, 70, SEEDS[0])
    teach(pd.concat([lessons, ulcers.assign(label="mild")]), "Every ulcer called mild")
    some_severe = ulcers.drop_duplicates("patient").head(6)
    mislabelled = ulcers[~ulcers.patient.isin(some_severe.patient)].head(10).assign(label="mild")
    teach(pd.concat([lessons, some_severe, mislabelled]), "Six ulcers called severe, and ten mild")


def speed(data, work):
    """Each step as a command, and then as a function in this process, which has made its imports."""
    for count in (20, 500):
        photos = labelled_photos(work / f"{count}", count, SEEDS[0])
        times = {}
        for way in ("command", "function"):
            store, model, trial = (work / f"{count}-{way}-{name}" for name in ("store", "model", "trial"))
            for step, source, options in (
                ("evaluate", photos, {"model": BASE, "out": trial}),
                ("extract", photos, {"base": BASE, "store": store}),
                ("train", store, {"base": BASE, "out": model}),
            ):
                run = as_command if way == "command" else as_function
                times.setdefault(step, []).append(f"{way} {run(step, source, **options)}")
        for step, both in times.items():
            print(f"{count} photos, {step}: {'; '.join(both)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("accuracy", "speed"))
    with tempfile.TemporaryDirectory() as folder:
        globals()[parser.parse_args().what](Path(os.environ["CVI_BATCH_DATA"]), Path(folder))
