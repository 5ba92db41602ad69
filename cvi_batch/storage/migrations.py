"""Read what earlier releases wrote, as today's code would have written it. Nothing else knows the old formats.

Format 1 had no settings for what was then fixed in the code. Giving them those values makes it grade as it did.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from cvi_batch.clinical import Surface, urgency
from cvi_batch.learning.arrays import Arrays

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
    }
}


def implied_settings(version: int, method: str) -> dict[str, Any]:
    """What a store or model of this format takes for the settings that it does not name."""
    return FORMAT_1_SETTINGS.get(method, {}) if version == 1 else {}


def migrated_encoder(version: int, method: str, encoder: Arrays) -> Arrays:
    """Format 1's leg finder had a fixed coarse pass, a linear probe for three surfaces, and no check of each patch."""
    if version > 1 or method != "deep-semantic" or not encoder:
        return encoder
    halves = {
        name: {"seen": half["seen"], "prototypes": half["prototypes"], "coarse": _as_network(half["probe"])}
        for name, half in encoder.items()
    }
    design = {"cells": 170, "blocks": [6, 9, 12], "level": 0.6, "patch_blocks": np.zeros(0, int)}
    return {name: np.array(value) for name, value in design.items()} | {"halves": halves}


def _as_network(probe: Arrays) -> Arrays:
    """The same function with a hidden layer, since z = relu(z) - relu(-z). Surfaces that it lacks never win."""
    known = len(probe["bias"])
    same = np.eye(known, len(Surface), dtype=np.float32)
    return {
        "hidden": np.hstack([probe["weights"], -probe["weights"]]),
        "hidden_bias": np.concatenate([probe["bias"], -probe["bias"]]),
        "out": np.vstack([same, -same]),
        "out_bias": np.where(np.arange(len(Surface)) < known, 0, -1e4).astype(np.float32),
    }


def migrated_schema(schema: pa.Schema) -> pa.Schema:
    """Format 1 of results kept a rank for the report in `urgency`. Now that column holds the urgency's name."""
    place = schema.get_field_index("urgency")
    return schema if place < 0 else schema.set(place, pa.field("urgency", pa.string()))


def migrated_rows(rows: pa.Table) -> pa.Table:
    if "urgency" not in rows.column_names:
        return rows
    names = ("status", "reason", "label", "band")
    columns = [rows[name].to_pylist() if name in rows.column_names else [None] * len(rows) for name in names]
    urgencies = pa.array(map(urgency, *columns), pa.string())
    return rows.set_column(rows.column_names.index("urgency"), "urgency", urgencies)
