"""Read what earlier releases wrote, as today's code would have written it. Nothing else knows the old formats.

Format 1 had no settings for what was then fixed in the code. Giving them those values makes it grade as it did.
"""

import json
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from cvi_batch.clinical import Surface, urgency
from cvi_batch.dates import read_date
from cvi_batch.learning.fitted import Arrays
from cvi_batch.methods.description import Layout
from cvi_batch.patients import taken_in
from cvi_batch.redaction import carried

if TYPE_CHECKING:
    import xarray

CHANGED_SINCE_1 = {"urgency", "inputs", "taken_on", "read_on"}  # columns of scores
FORMAT_1_SETTINGS: dict[str, dict[str, Any]] = {
    "deep-semantic": {
        "views": 9,
        "area": [320, 410],
        "turn": True,
        "merge_scales": False,
        "second_look": False,
        "surfaces": False,
        "centring": 0,
        "appearance": 0,
        "view_bias": 0,
        "thresholds": {
            "possibly_severe": 0.25,
            "severe_under_mild": 0.25,
            "close_call": 0.15,
            "ulcer": 0.9,
            "ulcer_patches": 3,
            "likeness": 0.66,
            "likeness_of_close_up": 0.57,
            "close_up": 0.9,
            "filling": 1,
            "familiar": 0.68,
            "smallest_leg": 0.02,
            "bandaged": 0.06,
            "darker_skin": 0,
            "severe_on_darker_skin": 0.1,
            # Rules that format 1 did not have, at values with which they never apply.
            "settled": 0,
            "ulcer_margin": 0,
            "doubtful_skin": 1,
            "bare": 0,
            "smallest_covered_leg": 1,
            "other_skin": 1,
            "covered": 1,
            "inked": 1,
        },
    },
    "fisher": {"faint_points": False},
    "subspace": {"unlabelled": "instead", "invariant": False, "leaf": 8},
    "symbolic": {"linkage": "single", "smoothing": 0, "neighbours": 1},
}


def implied_settings(version: int, method: str) -> dict[str, Any]:
    """What a store or model of this format takes for the settings that it does not name."""
    return FORMAT_1_SETTINGS.get(method, {}) if version == 1 else {}


def format_1_patient_key(patient: str) -> str:
    """What its tombstones are hashes of. It left Unicode's several spellings of one letter apart."""
    return patient.strip().casefold()


def format_1_source_name(url: str) -> str:
    """It left out everything up to a URL's first "@", and a web address's whole query."""
    return re.sub(r"(https?://[^?]*)\?.*", r"\1", re.sub(r"://[^/@]*@", "://", url))


def migrated_encoder(version: int, method: str, encoder: Arrays) -> Arrays:
    """Format 1's leg finder had a fixed coarse pass, a linear probe for three surfaces, and no check of each patch."""
    if version > 1 or method != "deep-semantic":
        return encoder
    finder = {"cells": np.array(170), "blocks": np.array([6, 9, 12]), "level": np.array(0.6)}
    finder["patch_blocks"] = np.zeros(0, int)
    for half in (0, 1):
        finder |= {f"halves/{half}/{name}": encoder[f"{half}/{name}"] for name in ("seen", "prototypes")}
        network = _as_network(encoder[f"{half}/probe/weights"], encoder[f"{half}/probe/bias"])
        finder |= {f"halves/{half}/coarse/{name}": array for name, array in network.items()}
    return finder


def _as_network(weights: np.ndarray, bias: np.ndarray) -> Arrays:
    """The same function with a hidden layer, since z = relu(z) - relu(-z). Surfaces that it lacks never win."""
    known = len(bias)
    same = np.eye(known, len(Surface), dtype=np.float32)
    return {
        "hidden": np.hstack([weights, -weights]),
        "hidden_bias": np.concatenate([bias, -bias]),
        "out": np.vstack([same, -same]),
        "out_bias": np.where(np.arange(len(Surface)) < known, 0, -1e4).astype(np.float32),
    }


def stored_layout(version: int, layout: Layout) -> Layout:
    """A store of format 1 has no `facts`. Every patch repeats them, as its last features."""
    return replace(layout, features=layout.features + layout.facts, facts=()) if version == 1 else layout


def migrated_dataset(version: int, layout: Layout, dataset: xarray.Dataset) -> xarray.Dataset:
    """With its `facts`, from the first patch. Its features stay whole."""
    if version > 1 or not layout.facts:
        return dataset
    first_patch = dataset.features.isel(scale=0, patch=0, drop=True)
    return dataset.assign(facts=first_patch.sel(feature=list(layout.facts)).rename(feature="fact"))


def as_stored(version: int, numbers: dict[str, Any]) -> dict[str, Any]:
    """A new row's numeric values, as a store of this format holds them."""
    if version > 1 or not numbers:
        return numbers
    is_kept = ~(numbers["padding"] | numbers["background"])
    repeated = np.where(is_kept[..., None], numbers["facts"], np.nan)
    return numbers | {"features": np.concatenate([numbers["features"], repeated], axis=-1)}


def migrated_limits(limits: str | dict[str, float] | None) -> dict[str, float] | None:
    """A store of format 1 has them as text, such as `Limits(pixels=250000000.0, seconds=120)`."""
    if isinstance(limits, str):
        return {name: float(value) for name, value in re.findall(r"(\w+)=([^,)]+)", limits)}
    return limits


def migrated_schema(schema: pa.Schema) -> pa.Schema:
    return migrated_rows(schema.empty_table()).schema


def migrated_inputs(inputs: str | None) -> str | None:
    if not inputs or "://" not in inputs:
        return inputs
    return json.dumps(
        {name: carried(cell, is_path=name in ("path", "mask")) for name, cell in json.loads(inputs).items()}
    )


def migrated_rows(rows: pa.Table) -> pa.Table:
    """Format 1 kept a rank in `urgency`, a hash in `leg`, and the signatures of a manifest's URLs. It had no days."""
    if "inputs" not in rows.column_names:  # they are pictures
        return rows
    names = ("status", "reason", "label", "band")
    columns = [rows[name].to_pylist() if name in rows.column_names else [None] * len(rows) for name in names]
    inputs = list(map(migrated_inputs, rows["inputs"].to_pylist()))
    taken = (read_date(taken_in(json.loads(row or "{}"))).day() for row in inputs)
    changed = {
        "urgency": pa.array(map(urgency, *columns, strict=True), pa.string()),
        "inputs": pa.array(inputs, pa.string()),
        "taken_on": pa.array(taken, pa.date32()),
        "read_on": pa.nulls(len(rows), pa.date32()),
    }
    return pa.table({name: rows[name] for name in rows.column_names if name != "leg"} | changed)
