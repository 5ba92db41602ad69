"""Labels to teach the default model: true ones, and ones that could harm it. For tests and benchmarks."""

import numpy as np
import pandas as pd

SEVERITY = {"normal": "mild", "varicose": "moderate"}


def manifest(folder):
    rows = pd.read_csv(folder / "manifest.csv", dtype=str)
    return rows.assign(path=[str(folder / path) for path in rows.path]).filter(["path", "label", "patient"])


def web_photos(data):
    rows = manifest(data / "leg_photos_web")
    return rows.assign(label=rows.label.map(SEVERITY))


def open_ulcers(data):
    rows = pd.concat(manifest(data / name) for name in ("leg_ulcers_medetec", "ankle_ulcers_fuseg"))
    return rows[rows.path.str.contains("/open_ulcer/")].assign(label="severe")


def split_by_patient(rows, count, seed):
    """Whole patients, until there are `count` photos. And the other photos."""
    sizes, chosen = rows.patient.value_counts(), []
    for patient in np.random.default_rng(seed).permutation(sorted(sizes.index)):
        if sizes[[*chosen, patient]].sum() <= count:
            chosen.append(patient)
    return rows[rows.patient.isin(chosen)], rows[~rows.patient.isin(chosen)]


def at_random(rows, count, seed):
    labels = np.random.default_rng(seed).choice(["mild", "moderate", "severe"], count)
    return rows.sample(count, random_state=seed).assign(label=labels)
