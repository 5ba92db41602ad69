"""Evaluations of the same tests -> their names, their paired differences, and which is better in a sentence."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvi_batch.evaluation.intervals import of_difference, summarise

FEW_SETTINGS = 2  # where more are varied, a row names only those in which it differs from the first
type Metrics = Mapping[str, Any]  # as `metrics.json` has them


class Figure(NamedTuple):
    title: str
    among: str | None = None  # the key of the counts that say how many patients it rests on, if not on all
    if_higher: str = ""  # what to say of the one with more, and with less
    if_lower: str = ""


FIGURES = {
    "accuracy": Figure("Accuracy"),
    "severe_missed": Figure(
        "Severe legs graded lower", "severe_missed", "misses more severe legs", "misses fewer severe legs"
    ),
    "severe_unnoticed": Figure(
        "The same, and not sent to review",
        "severe_missed",
        "lets more severe legs pass without review",
        "lets fewer severe legs pass without review",
    ),
    "false_alarms": Figure("False alarms", "false_alarms", "raises more false alarms", "raises fewer false alarms"),
    "f1_macro": Figure("Macro F1"),
    "auc_macro": Figure("Macro AUC"),
}


def names_of(measured: Sequence[Metrics], folders: Sequence[str]) -> list[str]:
    """Each by what sets it apart: its model, or its method and settings. Failing those, by its folder too."""
    names = [_name(metrics, measured) for metrics in measured]
    if len(set(names)) < len(names):
        names = [f"{name} in {place}" for name, place in zip(names, _without_shared_start(folders), strict=True)]
    return [name if names.count(name) == 1 else f"{name} (row {row})" for row, name in enumerate(names, 1)]


def _name(metrics: Metrics, measured: Sequence[Metrics]) -> str:
    if "model" in metrics:
        return metrics["model"]
    own = _flat(metrics["settings"])
    first, *others = (_flat(other["settings"]) for other in measured if other["method"] == metrics["method"])
    # An evaluation by an earlier release names fewer settings, which is no difference.
    varied = [key for key in first if any(other.get(key, first[key]) != first[key] for other in others)]
    if len(varied) > FEW_SETTINGS:
        varied = [key for key in varied if own.get(key) != first[key]]
    return " ".join([metrics["method"], *(f"{key}={json.dumps(own[key])}" for key in varied if key in own)])


def _without_shared_start(folders: Sequence[str]) -> list[str]:
    paths = [folder.split("/") for folder in folders]
    while all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    thresholds = {f"thresholds.{name}": value for name, value in settings.get("thresholds", {}).items()}
    return {key: value for key, value in settings.items() if key != "thresholds"} | thresholds


def row_of(name: str, metrics: Metrics, first_name: str, first: Metrics) -> dict[str, Any]:
    row: dict[str, Any] = {"name": name, "method": metrics["method"], "settings": metrics["settings"]}
    for figure, values in metrics["by_split"].items():
        row[figure] = summarise(np.array(values, float), metrics["test_to_train"])[0]
    if metrics is first:
        return row | {"differences": {}}
    differences = _differences(metrics, first)
    return row | {"differences": differences, "verdict": _verdict(name, first_name, differences)}


def _differences(metrics: Metrics, first: Metrics) -> dict[str, Any]:
    """From the first, paired by split."""
    differences = {}
    for key in (key for key in FIGURES if key in metrics["by_split"] and key in first["by_split"]):
        paired = np.array(metrics["by_split"][key], float) - np.array(first["by_split"][key], float)
        among = FIGURES[key].among
        patients = (first[among] if among else first).get("patients_tested", first["groups"])
        difference = of_difference(paired, first["test_to_train"], patients)
        if not np.isnan(difference.mean):
            differences[key] = difference._asdict()
    return differences


def _verdict(name: str, first: str, differences: Mapping[str, Any]) -> str:
    """More accurate is not better, if it misses more severe legs."""
    accuracy = differences["accuracy"]
    if not accuracy["interval"]:
        return f"One split, or one patient, cannot tell whether {name} or {first} is better."
    signs = {key: _sign(difference["interval"]) for key, difference in differences.items()}
    harms = [FIGURES[key].if_higher for key, sign in signs.items() if FIGURES[key].among and sign > 0]
    gains = [FIGURES[key].if_lower for key, sign in signs.items() if FIGURES[key].among and sign < 0]
    points = f"{100 * abs(accuracy['mean']):.1f} points"
    if signs["accuracy"] > 0:
        gains.insert(0, f"is more accurate by {points}")
    if signs["accuracy"] < 0:
        harms.insert(0, f"is less accurate by {points}")
    if gains and harms:
        return f"Neither is simply better: beside {first}, {name} {' and '.join(gains)}, but {' and '.join(harms)}."
    if gains or harms:
        return f"{name} is {'better' if gains else 'worse'} than {first}: it {' and '.join(gains or harms)}."
    low, high = (f"{100 * end:+.1f}" for end in accuracy["interval"])
    return (
        f"These photos cannot tell whether {name} or {first} is better: "
        f"the difference in accuracy may be from {low} to {high} points."
    )


def _sign(interval: Sequence[float] | None) -> int:
    """0 where it cannot be told."""
    return 0 if not interval else int(interval[0] > 0) - int(interval[1] < 0)
