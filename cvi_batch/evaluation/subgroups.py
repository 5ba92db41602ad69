"""Accuracy for each value of each manifest column, without naming anyone. These figures get passed around."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvi_batch.evaluation.tests import Tests
from cvi_batch.patients import patient_heading, plain_heading
from cvi_batch.review.graded import LABELLED_BY

MOST_VALUES = 40  # of one column; the rarer ones are pooled
FEWEST_PATIENTS = 3  # who must share a value for it to be shown
# With no patient column, one person's photos count as several patients. So some headings are never shown.
IDENTIFYING = re.compile(
    r"path|id|mask|annotation\d*|(first|last|full|given|family|sur|fore|user)?name|initials|dob|ssn|taken|.*date"
    r"|.*(birth|address|postcode|postalcode|zipcode|phone|mobile|email|insurance|note|comment).*"
)


def by_column(tests: Tests, inputs: np.ndarray) -> dict[str, Any]:
    """`inputs` has the manifest's row for each row."""
    records = {row: json.loads(inputs[row]) for row in tests.took_part.tolist()}
    found = {}
    for column in dict.fromkeys(name for record in records.values() for name in record):
        if IDENTIFYING.fullmatch(plain_heading(column)) or patient_heading((column,)) or column == LABELLED_BY[0]:
            continue
        value_of = {row: record.get(column, "") for row, record in records.items()}
        if shown := _shared_values(value_of, tests.groups):
            values = np.array([value_of[row] for row in tests.rows])
            chosen = {value: values == value for value in shown} | {"(all others)": ~np.isin(values, shown)}
            found[column] = {
                value: {"images": len(set(tests.rows[own])), "accuracy": tests.right[own].mean()}
                for value, own in chosen.items()
                if own.any()
            }
    return found


def _shared_values(value_of: Mapping[int, str], groups: np.ndarray) -> list[str]:
    patients = Counter(value for value, _ in dict.fromkeys((value, groups[row]) for row, value in value_of.items()))
    shared = [value for value, count in patients.most_common(MOST_VALUES) if count >= FEWEST_PATIENTS]
    return sorted(shared) if any(shared) else []
